//! Taking a workload through batches by its partition, which keeps some pods on the old template.

use serde_json::{Value, json};

use crate::api::value::Budget;
use crate::model::{Progress, Refusal, WorkloadState};
use crate::workloads::object::{Edit, Fields, Object, Write};
use crate::workloads::pods;

use super::marks::{BATCH, CLAIMED_BY, STASHED_PARTITION, SUSPENDED_BY};
use super::{Subject, missed_deadline, percentage, small};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

pub trait Partitioned {
    /// The pointer to a field of its update strategy.
    fn field(&self, set: &Object, name: &str) -> String;

    /// How many pods a partition lets update.
    fn admits(&self, partition: &Value, set: &Object) -> i64;

    /// The partition that lets one batch through.
    fn partition_for(&self, batch: Budget, set: &Object) -> Value;

    /// The partition that holds every pod, however many there come to be.
    fn closed(&self) -> Value;

    /// The partition that holds none, while the claim stands.
    fn open(&self) -> Value {
        json!(0)
    }

    /// It must also be paused for as long as its partition holds every pod.
    fn pauses_when_closed(&self) -> bool {
        false
    }
}

pub fn partition<'a>(kind: &dyn Partitioned, set: &'a Object) -> &'a Value {
    set.at(&kind.field(set, "partition"))
}

/// How many pods a batch has.
pub fn size(batch: Budget, set: &Object) -> i64 {
    set.replicas().min(batch.of(set.replicas().try_into().unwrap_or(0)).try_into().unwrap_or(i64::MAX))
}

/// `available` of its pods run the present template and are available.
pub fn progress(kind: &dyn Partitioned, subject: &Subject, available: i64) -> Progress {
    let Subject { own: set, batches, .. } = subject;
    let (claimed, admitted) = (subject.has_own(CLAIMED_BY), kind.admits(partition(kind, set), set));
    let (state, message) = if !set.is_observed() {
        (WorkloadState::Stale, "")
    } else if subject.kind.has_converged(set) {
        (WorkloadState::Done, "")
    } else if set.is_true(&kind.field(set, "paused")) && !subject.has_own(SUSPENDED_BY) {
        (WorkloadState::Held, "")
    } else if let Some(failure) = missed_deadline(set) {
        (WorkloadState::Failed, failure)
    } else if admitted == set.replicas() || available < admitted || refit(kind, subject).is_some() {
        (WorkloadState::Moving, "")
    } else if claimed && admitted < kind.admits(&last_partition(kind, set), set) {
        (WorkloadState::Waiting, "")
    } else {
        (WorkloadState::Held, "its own partition keeps pods on the old template")
    };
    // A batch that the next does not enlarge is passed together with that one.
    let size_of = |index: usize| batches.get(index).map_or(set.replicas(), |batch| size(*batch, set));
    let pauses = (0..batches.len()).filter(|&index| size_of(index) < size_of(index + 1));
    Progress {
        state,
        step: small(if claimed { step(kind, subject) } else { 0 }),
        steps: small(batches.len()),
        pauses: pauses.map(|index| small(index + 1)).collect(),
        weight: percentage(admitted, set.replicas()).filter(|_| claimed),
        message: message.to_owned(),
        way_on: Some(way_on(kind, set)),
        refusal: refusal(kind, set).filter(|_| !batches.is_empty()),
        misread_by_argo: subject.kind.is_misread(set),
        ..Progress::default()
    }
}

fn way_on(kind: &dyn Partitioned, set: &Object) -> String {
    let edit = set.edit().set(&kind.field(set, "partition"), 0).clear(&kind.field(set, "paused"));
    let mut patch = json!({"spec": edit.write().map(|write| write.patch["spec"].clone())});
    // Or the end of the claim would bring the partition back.
    if kind.admits(&stashed(set), set) < set.replicas() {
        patch["metadata"]["annotations"][STASHED_PARTITION] = Value::Null;
    }
    let id = &set.id;
    format!("kubectl patch {} {} -n {} --type merge -p '{patch}'", id.kind.kind.to_lowercase(), id.name, id.namespace)
}

/// How many batches echelon has let through. Scaling changes what a partition admits, and not this.
fn step(kind: &dyn Partitioned, Subject { own, batches, .. }: &Subject) -> usize {
    // A claim that an earlier version made has only its partition to say so.
    let by_partition = || match partition(kind, own) {
        partition if *partition == kind.closed() => 0,
        partition => batches.iter().take_while(|batch| size(**batch, own) <= kind.admits(partition, own)).count(),
    };
    own.annotation(BATCH).and_then(|batch| batch.parse().ok()).unwrap_or_else(by_partition)
}

/// What the last sync applied is all that can be known of the next one's manifest.
fn refusal(kind: &dyn Partitioned, set: &Object) -> Option<Refusal> {
    let mut options = set.annotation(SYNC_OPTIONS).unwrap_or_default().split(',');
    if options.any(|option| option.trim() == "Replace=true") {
        let message = format!("its annotation {SYNC_OPTIONS} has Replace=true: remove that, in Git and in the cluster");
        return Some(Refusal { message, can_be_ignored: false });
    }
    let applied: Value = set.annotation(LAST_APPLIED).and_then(|json| json.parse().ok()).unwrap_or_default();
    let is_stated = |field: &String| {
        let owned = format!("/fieldsV1{}", field.replace('/', "/f:"));
        let mut managers = set.items("/metadata/managedFields").iter();
        applied.has(field) || managers.any(|manager| manager.text("/operation") == "Apply" && manager.has(&owned))
    };
    let field = ["partition", "paused"].into_iter().map(|name| kind.field(set, name)).find(is_stated)?;
    let message = format!(
        "its manifest states {field}, which a sync resets: list that under ignoreDifferences, with the sync option \
         RespectIgnoreDifferences=true"
    );
    Some(Refusal { message, can_be_ignored: true })
}

/// A second claim holds every pod again, for the next template.
pub fn claim(kind: &dyn Partitioned, subject: &Subject) -> Option<Write> {
    let set = &subject.own;
    let mut edit = claimed(kind, subject, set.edit(), kind.closed(), 0);
    let paused = kind.field(set, "paused");
    if kind.pauses_when_closed() && (!set.is_true(&paused) || is_paused_by_the_claim(set)) {
        edit = edit.set(&paused, true).annotate(SUSPENDED_BY, Some(&subject.rollout));
    }
    edit.write()
}

/// The first claim's stash is kept, even if that was an earlier rollout's.
fn claimed<'a>(kind: &dyn Partitioned, subject: &Subject, edit: Edit<'a>, partition: Value, step: usize) -> Edit<'a> {
    let set = &subject.own;
    let edit = edit.set(&kind.field(set, "partition"), partition).annotate(BATCH, Some(&step.to_string()));
    match set.annotation(CLAIMED_BY) {
        Some(_) => edit,
        None => edit.annotate(STASHED_PARTITION, Some(&self::partition(kind, set).to_string())),
    }
    .annotate(CLAIMED_BY, Some(&subject.rollout))
}

pub fn approve(kind: &dyn Partitioned, subject: &Subject) -> Option<Write> {
    let (Subject { own: set, batches, .. }, step) = (subject, step(kind, subject));
    let later = batches.get(step..).unwrap_or_default();
    let Some(next) = later.first().map(|batch| size(*batch, set)) else {
        return open(kind, subject, set.edit()).write();
    };
    let alike = later.iter().take_while(|batch| size(**batch, set) <= next).count();
    let partition = kind.partition_for(*later.first()?, set);
    if kind.admits(&partition, set) >= kind.admits(&last_partition(kind, set), set) {
        return open(kind, subject, set.edit()).write();
    }
    claimed(kind, subject, unpaused(kind, set, set.edit()), partition, step + alike).write()
}

/// Lets the last batch through.
pub fn open<'a>(kind: &dyn Partitioned, subject: &Subject, edit: Edit<'a>) -> Edit<'a> {
    let set = &subject.own;
    match subject.has_own(CLAIMED_BY) {
        true => claimed(kind, subject, unpaused(kind, set, edit), last_partition(kind, set), subject.batches.len()),
        false => edit,
    }
}

/// The template is the good one, so neither its own partition nor anyone's pause may keep a pod from it.
pub fn open_for_good<'a>(kind: &dyn Partitioned, subject: &Subject, edit: Edit<'a>) -> Edit<'a> {
    let set = &subject.own;
    let edit = edit.clear(&kind.field(set, "paused")).annotate(SUSPENDED_BY, None);
    let is_open = *partition(kind, set) == kind.open() || (partition(kind, set).is_null() && kind.open() == 0);
    match is_open && set.annotation(CLAIMED_BY).is_none() {
        true => edit,
        false => claimed(kind, subject, edit, kind.open(), subject.batches.len()),
    }
}

pub fn finish(kind: &dyn Partitioned, subject: &Subject) -> Option<Write> {
    let set = &subject.own;
    if subject.kind.has_converged(set) {
        return release(kind, subject);
    }
    let is_kept_on_purpose = set.annotation(CLAIMED_BY).is_none()
        && kind.admits(partition(kind, set), set) < set.replicas()
        && !is_returning(set);
    open_for_good(kind, subject, set.edit()).write().filter(|_| set.is_observed() && !is_kept_on_purpose)
}

/// Scaling down can take every pod of a batch away, and then the step would prove nothing.
pub fn refit(kind: &dyn Partitioned, subject: &Subject) -> Option<Write> {
    let set = &subject.own;
    let is_empty = subject.has_own(CLAIMED_BY) && set.replicas() > 0 && kind.admits(partition(kind, set), set) == 0;
    let step = Some(subject).filter(|_| is_empty && *partition(kind, set) != kind.closed()).map(|it| step(kind, it))?;
    let batch = subject.batches.get(step.checked_sub(1)?).filter(|_| pods::of(subject).all(|pod| !pod.is_new))?;
    let partition = Some(kind.partition_for(*batch, set)).filter(|it| kind.admits(it, set) < set.replicas());
    // A batch that would now be every pod is left for the next approval.
    claimed(kind, subject, set.edit(), partition?, step).write()
}

/// An app has one rollout at a time, so any claim may be given back.
pub fn release(kind: &dyn Partitioned, subject: &Subject) -> Option<Write> {
    let set = &subject.own;
    set.annotation(CLAIMED_BY).filter(|_| set.is_observed())?;
    // Its own partition would now keep pods of the bad template, so those go first.
    if is_returning(set) && kind.admits(&stashed(set), set) < set.replicas() {
        return open_for_good(kind, subject, set.edit()).write();
    }
    unclaimed(unpaused(kind, set, set.edit()).set(&kind.field(set, "partition"), stashed(set))).write()
}

/// The partition stays. So does the pause, unless another controller now needs the workload to move.
pub fn disowned<'a>(kind: &dyn Partitioned, subject: &'a Subject) -> Edit<'a> {
    let set = &subject.own;
    unclaimed(if super::controller_of(set).is_some() { unpaused(kind, set, set.edit()) } else { set.edit() })
}

fn unclaimed(edit: Edit<'_>) -> Edit<'_> {
    edit.annotate(CLAIMED_BY, None).annotate(STASHED_PARTITION, None).annotate(BATCH, None)
}

/// Without the pause that came with the claim. Anyone else's stays.
fn unpaused<'a>(kind: &dyn Partitioned, set: &Object, edit: Edit<'a>) -> Edit<'a> {
    match is_paused_by_the_claim(set) {
        true => edit.clear(&kind.field(set, "paused")).annotate(SUSPENDED_BY, None),
        false => edit,
    }
}

fn is_paused_by_the_claim(set: &Object) -> bool {
    set.annotation(CLAIMED_BY).is_some() && set.annotation(SUSPENDED_BY) == set.annotation(CLAIMED_BY)
}

/// The stable template is back, and some pods still run another.
fn is_returning(set: &Object) -> bool {
    set.text("/status/currentRevision") == set.text("/status/updateRevision")
        && set.number("/status/updatedReplicas") < set.number("/status/replicas")
}

/// The partition that it had before it was claimed.
fn stashed(set: &Object) -> Value {
    set.annotation(STASHED_PARTITION).and_then(|stash| stash.parse().ok()).unwrap_or_default()
}

/// No batch goes below the workload's own partition.
fn last_partition(kind: &dyn Partitioned, set: &Object) -> Value {
    let own = stashed(set);
    if kind.admits(&own, set) < set.replicas() && !is_returning(set) { own } else { kind.open() }
}

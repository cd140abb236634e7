//! A Kruise CloneSet, stepped by its partition: the number of pods that stay on the old template.
//!
//! The partition is also the only record of the step, so nothing can be lost between two writes.

use serde_json::{Value, json};

use crate::api::value::Budget;
use crate::model::WorkloadState;
use crate::workloads::history::{Past, TEMPLATE, hash_of};
use crate::workloads::object::{Edit, Fields, Object, Write};

use super::{CLAIMED_BY, Kind, Progress, STASHED_PARTITION, SUSPENDED_BY, Subject, deployment, kruise_rollout, small};

const HOLD_ALL: &str = "100%";

pub struct CloneSet;

impl Kind for CloneSet {
    fn name(&self) -> &'static str {
        "CloneSet"
    }

    fn api_versions(&self) -> &'static [&'static str] {
        &["apps.kruise.io/v1alpha1", "apps.kruise.io/v1beta1"]
    }

    fn stands_aside(&self, set: &Object) -> Option<String> {
        kruise_rollout::note_on_control(set)
    }

    fn progress(&self, subject: &Subject) -> Progress {
        let set = &subject.own;
        let claimed = subject.has_own(CLAIMED_BY);
        let paused = set.is_true(&strategy(set, "paused"));
        let admitted = admits(partition(set), set);
        let (state, message) = if !set.is_observed() {
            (WorkloadState::Stale, "")
        } else if has_converged(set) {
            (WorkloadState::Done, "")
        } else if paused && !subject.has_own(SUSPENDED_BY) {
            (WorkloadState::Held, "")
        } else if let Some(failure) = deployment::missed_deadline(set) {
            (WorkloadState::Failed, failure)
        } else if admitted == set.replicas() || updated_and_available(set) < admitted {
            (WorkloadState::Moving, "")
        } else if claimed && admitted < admits(&last_partition(set), set) {
            (WorkloadState::Waiting, "")
        } else {
            let cure = "its own partition keeps pods on the old template: lower it";
            (WorkloadState::Held, cure)
        };
        Progress {
            state,
            step: small(if claimed { step(subject) } else { 0 }),
            steps: small(if claimed { subject.batches.len() } else { 0 }),
            message: message.to_owned(),
            misread_by_argo: paused || !(partition(set).is_null() || *partition(set) == 0),
        }
    }

    fn approve(&self, subject: &Subject) -> Option<Write> {
        let set = &subject.own;
        let last = last_partition(set);
        let batch = subject.batches.get(step(subject));
        let next = batch.map(|batch| partition_for(*batch, set));
        let next = next.filter(|next| admits(next, set) < admits(&last, set));
        let edit = unpaused(subject);
        edit.set(&strategy(set, "partition"), next.unwrap_or(last)).write()
    }

    /// A second claim holds every pod again, for the next template, and keeps the first one's stash,
    /// even if that was an earlier rollout's.
    ///
    /// It also pauses the set until the first batch. Argo CD's health script fails on a running set
    /// whose partition holds every pod, and Argo CD then refuses to sync the app.
    fn claim(&self, subject: &Subject) -> Result<Option<Write>, String> {
        let set = &subject.own;
        let mut edit = set.edit().set(&strategy(set, "partition"), HOLD_ALL);
        let is_inherited =
            set.annotation(CLAIMED_BY).is_some() && set.annotation(SUSPENDED_BY) == set.annotation(CLAIMED_BY);
        if !set.is_true(&strategy(set, "paused")) || is_inherited {
            edit = edit.set(&strategy(set, "paused"), true);
            edit = edit.annotate(SUSPENDED_BY, Some(&subject.rollout));
        }
        match set.annotation(CLAIMED_BY) {
            Some(uid) if uid == subject.rollout => Ok(edit.write()),
            Some(_) => Ok(edit.annotate(CLAIMED_BY, Some(&subject.rollout)).write()),
            None => Ok(edit
                .annotate(CLAIMED_BY, Some(&subject.rollout))
                .annotate(STASHED_PARTITION, Some(&partition(set).to_string()))
                .write()),
        }
    }

    fn release(&self, subject: &Subject) -> Option<Write> {
        let set = &subject.own;
        if !subject.has_own(CLAIMED_BY) || !set.is_observed() {
            return None;
        }
        let (field, own) = (strategy(set, "partition"), stashed(set));
        // Its own partition would now keep pods of the bad template, so those go first.
        if is_returning(set) && admits(&own, set) < set.replicas() {
            return unpaused(subject).set(&field, 0).write();
        }
        let edit = unpaused(subject).set(&field, own).annotate(CLAIMED_BY, None);
        edit.annotate(STASHED_PARTITION, None).write()
    }

    fn restore(&self, Subject { own, .. }: &Subject, past: &Past) -> Option<Write> {
        let edit = own.edit().set(TEMPLATE, past.template.clone());
        let edit = edit.set(&strategy(own, "partition"), 0);
        edit.clear(&strategy(own, "paused")).write()
    }

    fn stable<'a>(&self, subject: &'a Subject) -> Option<&'a str> {
        Some(hash_of(subject.own.text("/status/currentRevision")))
    }
}

/// Without the pause that came with the claim. Anyone else's stays.
fn unpaused(subject: &Subject) -> Edit<'_> {
    let (set, edit) = (&subject.own, subject.own.edit());
    match subject.has_own(SUSPENDED_BY) {
        true => edit.clear(&strategy(set, "paused")).annotate(SUSPENDED_BY, None),
        false => edit,
    }
}

pub fn has_converged(set: &Object) -> bool {
    set.counts_all(&["replicas", "updatedReplicas"]) && updated_and_available(set) == set.replicas()
}

/// Older versions of Kruise lack the counter, and all of them leave it out when it is 0. But if
/// more pods are available than are old, the rest must be updated ones.
fn updated_and_available(set: &Object) -> i64 {
    let count = |counter| set.number(&format!("/status/{counter}"));
    let old = count("replicas").saturating_sub(count("updatedReplicas"));
    count("updatedAvailableReplicas").max(count("availableReplicas").saturating_sub(old))
}

/// The stable template is back, and some pods still run another.
fn is_returning(set: &Object) -> bool {
    set.text("/status/currentRevision") == set.text("/status/updateRevision")
        && set.number("/status/updatedReplicas") < set.number("/status/replicas")
}

fn strategy(set: &Object, field: &str) -> String {
    match set.text("/apiVersion").ends_with("/v1alpha1") {
        true => format!("/spec/updateStrategy/{field}"),
        false => format!("/spec/updateStrategy/rollingUpdate/{field}"),
    }
}

fn partition(set: &Object) -> &Value {
    set.at(&strategy(set, "partition"))
}

/// The partition that it had before it was claimed.
fn stashed(set: &Object) -> Value {
    let stash = set.annotation(STASHED_PARTITION).unwrap_or_default();
    serde_json::from_str(stash).unwrap_or_default()
}

/// No batch goes below the CloneSet's own partition.
fn last_partition(set: &Object) -> Value {
    let own = stashed(set);
    match admits(&own, set) < set.replicas() && !is_returning(set) {
        true => own,
        false => json!(0),
    }
}

/// How many pods a partition lets update, as Kruise counts: of 10, "85%" and "99%" both let 1.
fn admits(partition: &Value, set: &Object) -> i64 {
    let replicas = set.replicas();
    let held = match partition.as_str() {
        None => partition.as_i64().unwrap_or(0),
        Some(text) => {
            let percent = text.trim_end_matches('%').parse::<u16>().unwrap_or(100);
            let held = (i64::from(percent) * replicas + 99) / 100;
            held - i64::from(held == replicas && replicas > 1 && text != HOLD_ALL)
        }
    };
    replicas - held.clamp(0, replicas)
}

fn size(batch: Budget, set: &Object) -> i64 {
    let pods = batch.of(set.replicas().try_into().unwrap_or(0));
    set.replicas().min(pods.try_into().unwrap_or(i64::MAX))
}

/// Always a percentage, which keeps its meaning when the set is scaled: a partition of 8 lets 2 of
/// 10 pods update, but 12 of 20.
fn partition_for(batch: Budget, set: &Object) -> Value {
    let most = match batch {
        Budget::Percent(percent) => 100_u32.saturating_sub(percent),
        Budget::Count(_) => 99,
    };
    let mut partitions = (1..=most).rev().map(|percent| json!(format!("{percent}%")));
    let enough = partitions.find(|partition| admits(partition, set) >= size(batch, set));
    enough.unwrap_or(json!(0))
}

/// How many batches the partition has let through.
fn step(Subject { own, batches, .. }: &Subject) -> usize {
    let admitted = admits(partition(own), own);
    let through = |batch: &&Budget| partition(own) != HOLD_ALL && size(**batch, own) <= admitted;
    batches.iter().take_while(through).count()
}

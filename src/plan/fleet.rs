//! The apps that a rollout governs, each joined with its cluster, its record and its entry.

use std::borrow::Cow;
use std::sync::Arc;

use crate::api::status::Concern;
use crate::api::strategy::{Stage, Strategy};
use crate::model::ledger::{Cause, Entry, Standing};
use crate::model::{
    App, Cluster, Health, OperationPhase, Pins, Record, Roster, Snapshot, SyncStatus, Target, WorkloadKind,
    fingerprint, is_skipped,
};

use super::output::Output;

pub struct Fleet<'a> {
    /// `None` if there is none yet, or it is lost.
    pub roster: Option<&'a Roster>,
    pub members: Vec<Member<'a>>,
    pub absent: Vec<Entry>,
}

pub struct Member<'a> {
    pub app: &'a Arc<App>,
    pub cluster: Option<&'a Arc<Cluster>>,
    /// Its cluster's position among all clusters, which is their order by name.
    pub site: usize,
    /// Its position in the stored roster.
    pub slot: Option<usize>,
    /// False for a new app until it is written into the roster.
    pub enrolled: bool,
    pub record: Cow<'a, Record>,
    pub entry: Entry,
    /// Where the latest run takes it. `None` if one of its sources has no pin.
    pub target: Option<Target>,
    /// Its sync status, not counting resources that only await pruning.
    pub status: SyncStatus,
    pub skipped: bool,
    /// The first and the last leg that select it.
    pub first: Option<usize>,
    pub home: Option<usize>,
    /// One of the stages that select it calls its cluster drained.
    pub drained_somewhere: bool,
    /// It keeps a place in this run that its labels no longer give it.
    pub relabelled: bool,
}

pub fn gather<'a>(
    snapshot: &Snapshot<'a>,
    strategy: &Strategy,
    stored: Option<(&'a Roster, Vec<Entry>)>,
    out: &mut Output,
) -> Fleet<'a> {
    let (roster, mut entries) = stored.map_or((None, Vec::new()), |(roster, entries)| (Some(roster), entries));
    let records = roster.map_or(&[][..], |roster| &roster.records);
    let mut unmatched = records.iter().enumerate().peekable();
    let mut targets = Targets::default();
    let mut members = Vec::with_capacity(snapshot.apps.len());
    for app in snapshot.apps.iter().filter(|app| !app.deleting) {
        // Both lists are in order of name, so one pass joins them.
        while unmatched.next_if(|(_, record)| record.app < app.name).is_some() {}
        let known = unmatched.next_if(|(_, record)| record.app == app.name);
        let known = known.filter(|(_, record)| record.uid == uid_mark(app));
        // One that is labelled out of the rollout is treated as skipped for as long as it holds a slot.
        let is_claimed = app.is_claimed_by(&strategy.claim);
        let flight = known.and_then(|(slot, _)| entries.get(slot)?.flight);
        if !is_claimed && flight.is_none() {
            continue;
        }
        if let Some(elder) = snapshot.elders.iter().find(|elder| app.is_claimed_by(&elder.claim)) {
            out.note(Concern::Claimed, None, || {
                let (app, elder) = (&app.name, &elder.name);
                format!("app {app} belongs to the older rollout {elder}: narrow the applicationSelector of one of them")
            });
            continue;
        }
        let status = app.comparison.status(strategy.prune);
        let record = known.map_or_else(|| Cow::Owned(first_sight(app, status)), |(_, record)| Cow::Borrowed(record));
        let slot = known.map(|(slot, _)| slot);
        let found = snapshot.clusters.find(&app.destination);
        members.push(Member {
            app,
            cluster: found.map(|(_, cluster)| cluster),
            site: found.map_or(usize::MAX, |(site, _)| site),
            slot,
            enrolled: slot.is_some(),
            entry: slot.and_then(|slot| entries.get_mut(slot)).map(std::mem::take).unwrap_or_default(),
            target: roster.and_then(|roster| targets.of(&record, &roster.pins)),
            record,
            status,
            skipped: !is_claimed
                || is_skipped(&app.labels)
                || found.is_some_and(|(_, cluster)| is_skipped(&cluster.labels)),
            first: None,
            home: None,
            drained_somewhere: false,
            relabelled: false,
        });
    }
    Fleet { roster, members, absent: entries }
}

fn uid_mark(app: &App) -> u32 {
    (fingerprint([&app.uid]) >> 32) as u32
}

fn first_sight(app: &App, status: SyncStatus) -> Record {
    let synced = app.comparison.target.clone().filter(|_| status == SyncStatus::Synced);
    let deployed = synced.or_else(|| app.last_sync.as_ref().map(|sync| sync.target.clone()));
    Record {
        app: app.name.clone(),
        uid: uid_mark(app),
        cluster: String::new(),
        region: String::new(),
        sources: app.sources.clone(),
        good: deployed.clone().filter(|_| is_at_ease(app)),
        deployed,
        sync_mark: app.sync_mark(),
        failed_in: None,
        restless: false,
    }
}

/// Healthy, or Suspended by something that is not a release, such as a CronJob.
pub fn is_at_ease(app: &App) -> bool {
    app.health == Health::Healthy || (app.health == Health::Suspended && !has_steps(app))
}

pub fn has_steps(app: &App) -> bool {
    app.workloads.iter().any(|object| object.kind.has_steps())
}

/// Pins sources. Neighbours nearly always use the same keys, and then share one list of revisions.
#[derive(Default)]
pub struct Targets {
    last: Option<Target>,
}

impl Targets {
    pub fn of(&mut self, record: &Record, pins: &Pins) -> Option<Target> {
        if self.last.as_ref().is_none_or(|last| last.sources.keys() != record.sources.keys()) {
            self.last = Target::pinned(&record.sources, pins);
        }
        Some(Target { sources: record.sources.clone(), revisions: self.last.as_ref()?.revisions.clone() })
    }
}

impl<'a> Member<'a> {
    pub fn cluster_name(&self) -> &'a str {
        self.cluster.map_or(&self.app.name, |cluster| &cluster.name)
    }

    /// "app web-eu on cluster eu".
    pub fn title(&self) -> String {
        format!("app {} on cluster {}", self.app.name, self.cluster_name())
    }

    /// False while nothing at all may be asked of it.
    pub fn is_in_play(&self) -> bool {
        self.enrolled && !self.skipped && !self.entry.undone && self.cluster.is_some()
    }

    /// True if the stages that select it count it among their clusters.
    pub fn is_in_stages(&self) -> bool {
        self.is_in_play() && !self.entry.late
    }

    pub fn is_drained(&self, stage: &Stage) -> bool {
        let both = stage.requeue.as_ref().zip(self.cluster);
        both.is_some_and(|(requeue, cluster)| requeue.selector.matches(&cluster.labels))
    }

    /// What is wrong with the app or its cluster secret.
    pub fn problem(&self) -> Option<&'a str> {
        self.app.problem.as_deref().or(self.cluster.and_then(|cluster| cluster.problem.as_deref()))
    }

    pub fn has_clone_set(&self) -> bool {
        self.app.workloads.iter().any(|object| object.kind == WorkloadKind::CloneSet)
    }

    /// An operation that waits behind a step which nobody will approve would wait for ever.
    pub fn waits_at_a_step(&self) -> bool {
        self.app.health == Health::Suspended && has_steps(self.app)
    }

    /// The target that Argo CD last compared it with.
    pub fn reported(&self) -> Option<&'a Target> {
        self.app.comparison.target.as_ref()
    }

    pub fn is_synced_at(&self, target: Option<&Target>) -> bool {
        self.status == SyncStatus::Synced && target.is_some() && self.reported() == target
    }

    pub fn sources_changed(&self) -> bool {
        self.app.problem.is_none() && self.app.sources != self.record.sources
    }

    /// Argo CD would render a `ref` source with the values of whatever the spec's one source names.
    pub fn can_be_pinned_to(&self, target: &Target) -> bool {
        !target.sources.has_ref() || self.app.sources.is_multiple() || self.app.problem.is_some()
    }

    /// Where a successful full sync has taken it since its record was written.
    pub fn newly_synced_to(&self) -> Option<&'a Target> {
        let sync = self.app.last_sync.as_ref().filter(|_| self.app.sync_mark() != self.record.sync_mark);
        sync.map(|sync| &sync.target)
    }

    pub fn deployed(&self) -> Option<&Target> {
        self.newly_synced_to().or(self.record.deployed.as_ref()).filter(|_| !self.entry.unsettled)
    }

    /// It runs something that no successful run has left it at.
    pub fn is_unproven(&self) -> bool {
        self.entry.marked || self.record.good.is_none() || self.deployed() != self.record.good.as_ref()
    }

    /// Someone else's full sync to this target is its last operation, and it worked.
    pub fn was_synced_for_us(&self, target: Option<&Target>) -> bool {
        let operation = self.app.operation.as_ref();
        operation.is_some_and(|op| {
            op.phase == OperationPhase::Succeeded && op.target.is_some() && op.target.as_ref() == target
        })
    }

    /// OutOfSync at a target where it had been Synced, with no sync since.
    pub fn has_drifted(&self) -> bool {
        let Some(reported) = self.reported().filter(|_| self.status == SyncStatus::OutOfSync) else {
            return false;
        };
        let rested = self.app.seen.rested_at.as_ref() == Some(reported);
        rested || (self.deployed() == Some(reported) && self.entry.was_synced && !self.app.is_busy())
    }

    /// Its sync hung until the deadline, and Argo CD cannot compare it. Unknown alone may be a commit that does not render.
    pub fn went_silent(&self) -> bool {
        let hung = self.entry.standing == Standing::Failed(Cause::Deadline) && self.entry.unsettled;
        hung && self.status == SyncStatus::Unknown
    }

    /// It failed in a stage, as opposed to while it caught up.
    pub fn failed_a_stage(&self) -> bool {
        self.entry.has_failed() && !self.entry.late
    }

    pub fn is_pending(&self) -> bool {
        self.entry.standing == Standing::Pending
    }

    pub fn leg(&self) -> Option<usize> {
        self.entry.stage.map(usize::from)
    }

    pub fn join_leg(&mut self, leg: usize) {
        self.entry.stage = u16::try_from(leg).ok();
    }
}

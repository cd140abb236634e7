//! The apps that a rollout governs, each joined with its cluster, its record and its entry.

use std::borrow::Cow;
use std::sync::Arc;

use crate::api::status::Concern;
use crate::api::strategy::{Stage, Strategy};
use crate::model::ledger::{Cause, Entry, Flight, Standing, Step};
use crate::model::{App, Cluster, Health, OperationPhase, Record, Roster, Snapshot, SyncStatus, Target, WorkloadKind};

use super::link::{StageSet, uid_mark};
use super::memo::Memo;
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
    /// [`App::sync_mark`].
    pub sync_mark: u64,
    /// Its sync status, not counting resources that only await pruning.
    pub status: SyncStatus,
    pub skipped: bool,
    /// The stages whose selectors match its labels and its cluster's.
    pub selected_by: StageSet,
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
    stored: Option<(&'a Arc<Roster>, Vec<Entry>)>,
    memo: &mut Memo,
    out: &mut Output,
) -> Fleet<'a> {
    let (roster, mut entries) = stored.map_or((None, Vec::new()), |(roster, entries)| (Some(roster), entries));
    let records = roster.map_or(&[][..], |roster| &roster.records);
    let mut members = Vec::with_capacity(snapshot.apps.len());
    for (app, link) in snapshot.apps.iter().zip(memo.links(snapshot, strategy, roster)) {
        let entry = link.slot.and_then(|slot| entries.get_mut(slot));
        // One that is labelled out of the rollout is treated as skipped for as long as it holds a slot.
        let holds_a_slot = entry.as_ref().is_some_and(|entry| entry.flight.is_some());
        if app.deleting || !(link.is_claimed || holds_a_slot) {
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
        let record = link.slot.and_then(|slot| records.get(slot));
        members.push(Member {
            app,
            cluster: link.site.and_then(|site| snapshot.clusters.all().get(site)),
            site: link.site.unwrap_or(usize::MAX),
            slot: link.slot,
            enrolled: record.is_some(),
            record: record.map_or_else(|| Cow::Owned(first_sight(app, status)), Cow::Borrowed),
            entry: entry.map(std::mem::take).unwrap_or_default(),
            target: link.target.clone(),
            sync_mark: link.sync_mark,
            status,
            skipped: !link.is_claimed || link.is_skipped,
            selected_by: link.selected_by,
            first: None,
            home: None,
            drained_somewhere: false,
            relabelled: false,
        });
    }
    Fleet { roster: roster.map(Arc::as_ref), members, absent: entries }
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
        let sync = self.app.last_sync.as_ref().filter(|_| self.sync_mark != self.record.sync_mark);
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

    /// A sync to something other than the release is running, or has succeeded since the run began.
    pub fn is_synced_elsewhere(&self) -> bool {
        match self.app.operation.as_ref().filter(|operation| !operation.has_ended()) {
            Some(running) => running.target != self.target,
            None => self.newly_synced_to().is_some_and(|target| Some(target) != self.target.as_ref()),
        }
    }

    /// It was Synced at the pin, and not just in a comparison from before its last sync.
    pub fn has_rested_at_pin(&self) -> bool {
        self.entry.vouches && (self.status == SyncStatus::Synced || self.app.seen.rested_at.is_some())
    }

    /// Its sync is admitted, and no operation has shown since: the request is on its way, or was never sent.
    pub fn awaits_its_request(&self) -> bool {
        let is_unseen = |flight: Flight| match flight.step {
            Step::Admitted { before } => before == self.app.operation_mark(),
            _ => false,
        };
        self.entry.flight.is_some_and(is_unseen)
    }

    /// Its last operation is echelon's, and failed: it may have applied a part.
    pub fn failed_for_us(&self) -> bool {
        self.app.operation.as_ref().is_some_and(|op| op.id.is_some() && op.phase == OperationPhase::Failed)
    }

    /// OutOfSync at a target where it had been Synced, with no sync since.
    pub fn has_drifted(&self) -> bool {
        let Some(reported) = self.reported().filter(|_| self.status == SyncStatus::OutOfSync) else {
            return false;
        };
        let rested = self.app.seen.rested_at.as_ref() == Some(reported);
        rested || (self.entry.was_synced && !self.app.is_busy() && self.deployed() == Some(reported))
    }

    /// Its sync hung until the deadline, and Argo CD cannot compare it, for another cause than a commit that does not render.
    pub fn went_silent(&self) -> bool {
        let hung = self.entry.standing == Standing::Failed(Cause::Deadline) && self.entry.unsettled;
        hung && self.status == SyncStatus::Unknown && !self.app.fails_to_render()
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

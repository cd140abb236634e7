//! What a decider may look at: the facts and the state, both read-only.

use chrono::TimeDelta;
use typed_index_collections::TiSlice;

use super::facts::Facts;
use super::facts::app::GovernedApp;
use super::facts::layout::{Group, Leg};
use super::facts::position::{AppIndex, LaneIndex};
use super::state::{Lane, Run, Shared, State};
use super::text::shell_word;
use crate::api::status::{Outcome, StageState, StageStatus, UndoStatus};
use crate::api::strategy::{Stage, Strategy};
use crate::model::state::Purpose;
use crate::model::{OperationId, Snapshot, SyncStatus, Target, Time};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub facts: &'a Facts<'a>,
    /// The run that is being decided on, with its view of the apps.
    pub state: &'a Lane<'a>,
    pub shared: &'a Shared,
    pub lane: LaneIndex,
    whole: &'a State<'a>,
    pub snapshot: &'a Snapshot<'a>,
    pub strategy: &'a Strategy,
    pub apps: &'a TiSlice<AppIndex, GovernedApp<'a>>,
    pub run: &'a Run,
    pub now: Time,
    /// An app was found unchanged only at a later revision, so one that still reports the pin may be stale.
    pins_may_be_reverted: bool,
}

impl<'a> Context<'a> {
    pub fn new(whole: &'a State<'a>, lane: LaneIndex) -> Self {
        Self::about(whole, lane, &whole.lanes[lane])
    }

    /// For putting into words the ending of a run that has just gone into the history.
    pub fn of_retired(whole: &'a State<'a>, retired: &'a Lane<'a>) -> Self {
        Self::about(whole, LaneIndex::from(0), retired)
    }

    fn about(whole: &'a State<'a>, lane: LaneIndex, state: &'a Lane<'a>) -> Self {
        let (facts, apps, run) = (state.facts, &state.apps, state.run());
        let missed_pins = |app: &GovernedApp<'_>| app.state.is_unchanged() && !app.state.known.vouches;
        let pins_may_be_reverted = run.is_under_way() && apps.iter().any(missed_pins);
        Self {
            facts,
            state,
            shared: &whole.shared,
            lane,
            whole,
            snapshot: facts.snapshot,
            strategy: facts.strategy,
            apps,
            run,
            now: facts.now,
            pins_may_be_reverted,
        }
    }

    /// Every run that has stages, this one included. Oldest first.
    pub fn lanes(&self) -> &'a TiSlice<LaneIndex, Lane<'a>> {
        &self.whole.lanes
    }

    /// The runs that are ahead of this one. Oldest first.
    pub fn older(&self) -> &'a TiSlice<LaneIndex, Lane<'a>> {
        &self.whole.lanes[..self.lane]
    }

    /// The same of each run that has stages, oldest first.
    pub fn each(&self) -> impl DoubleEndedIterator<Item = Self> + use<'a> {
        let this = *self;
        self.whole.lanes.keys().map(move |lane| this.of(lane))
    }

    pub fn of(&self, lane: LaneIndex) -> Self {
        if lane == self.lane { *self } else { Self::new(self.whole, lane) }
    }

    pub fn is_latest(&self) -> bool {
        self.lane == self.whole.latest()
    }

    /// The app as each run that has stages sees it.
    pub fn views_of<'s>(&self, app: &'s GovernedApp<'_>) -> impl Iterator<Item = &'a GovernedApp<'a>> + use<'a, 's> {
        let name = app.live.name.as_str();
        self.whole.lanes.iter().filter_map(move |lane| lane.app_named(name))
    }

    /// The number of the latest run that succeeded and was not rolled back, and when it ended.
    pub fn last_standing(&self) -> Option<(u32, Option<Time>)> {
        self.state.last_standing(self.shared)
    }

    /// The rollout's name.
    pub fn name(&self) -> &'a str {
        self.snapshot.rollout.metadata.name.as_deref().unwrap_or_default()
    }

    /// Paused or stalled: it only watches and reports.
    pub fn only_watches(&self) -> bool {
        self.facts.paused || self.is_stalled()
    }

    pub fn is_stalled(&self) -> bool {
        self.shared.stall.is_some()
    }

    /// A rollback that a person asks for must wait neither for a resume nor for a check's Secret.
    pub fn may_act(&self, purpose: Purpose) -> bool {
        let is_asked_for =
            purpose == Purpose::Rollback && self.run.rollback().is_some_and(|rollback| rollback.requested);
        is_asked_for || !self.only_watches()
    }

    /// False of a flight that carries the release of a run which has failed or been superseded.
    pub fn is_wanted(&self, purpose: Purpose) -> bool {
        match purpose {
            Purpose::Release => self.run.is_under_way(),
            Purpose::CatchUp => self.run.is_under_way() || self.run.stands(),
            _ => true,
        }
    }

    pub fn current_leg(&self) -> Option<&'a Leg<'a>> {
        Some(&self.facts.legs[self.state.current_leg()?])
    }

    /// The current leg, unless the run still waits to enter it.
    pub fn open_leg(&self) -> Option<&'a Leg<'a>> {
        self.current_leg().filter(|leg| self.status_of(leg).state != StageState::Pending)
    }

    pub fn leg_of(&self, app: &GovernedApp<'_>) -> &'a Leg<'a> {
        self.facts.leg_of(app)
    }

    pub fn stage_of(&self, app: &GovernedApp<'_>) -> &'a Stage {
        self.leg_of(app).stage
    }

    pub fn status_of(&self, leg: &Leg<'_>) -> &'a StageStatus {
        &self.run.stages()[leg.index]
    }

    /// An expedited run skips bakes.
    pub fn bake_of(&self, leg: &Leg<'_>) -> TimeDelta {
        if self.run.is_expedited() { TimeDelta::zero() } else { leg.stage.bake }
    }

    pub fn rollback_prunes(&self) -> bool {
        self.run.rollback().and_then(|rollback| rollback.prune).unwrap_or(self.strategy.rollback_prunes)
    }

    /// The latest run stands, and no lost roster has put its release in doubt.
    pub fn has_good_release(&self) -> bool {
        self.run.stands() && self.state.release.good_pins.is_some()
    }

    /// The apps that failed the latest run, if it has failed.
    pub fn failed_apps(&self) -> impl Iterator<Item = &'a GovernedApp<'a>> + use<'a> {
        let has_failed = self.run.outcome() == Some(Outcome::Failed);
        self.apps.iter().filter(move |app| has_failed && app.state.failed_a_stage())
    }

    /// While every failed app is still Synced, no commit has changed what failed.
    pub fn may_be_fixed(&self) -> bool {
        self.failed_apps().next().is_none()
            || self.failed_apps().any(|app| app.status == SyncStatus::OutOfSync && !app.skipped)
    }

    /// Since when this process has followed the app without a gap, and could have read its cluster.
    pub fn followed_since(&self, app: &GovernedApp<'_>) -> Time {
        app.watched_since().max(self.snapshot.taken_up_at)
    }

    pub fn is_undoing(&self) -> bool {
        self.shared.undos.iter().any(UndoStatus::is_under_way)
            || self.apps.iter().any(|app| app.state.in_cluster.owes_undo)
    }

    /// From when a refresh would make the app's status tell of this release. `None` if it does already.
    pub fn refresh_due(&self, app: &GovernedApp<'_>) -> Option<Time> {
        app.refresh_due(self.run.started_at()?, self.pins_may_be_reverted, self.now)
    }

    pub fn apps_of(&self, group: &'a Group) -> impl Iterator<Item = &'a GovernedApp<'a>> + Clone + use<'a> {
        let apps = self.apps;
        group.apps.iter().map(move |&index| &apps[index])
    }

    pub fn apps_in(&self, leg: &'a Leg<'a>) -> impl Iterator<Item = &'a GovernedApp<'a>> + Clone + use<'a> {
        let apps = self.apps;
        leg.apps().map(move |index| &apps[index])
    }

    /// Those of the cluster's apps that the stages count.
    pub fn in_stages(&self, group: &'a Group) -> impl Iterator<Item = &'a GovernedApp<'a>> + Clone + use<'a> {
        self.apps_of(group).filter(|app| app.is_in_stages())
    }

    pub fn destination(&self, app: &GovernedApp<'_>, purpose: Purpose) -> Option<Target> {
        match purpose {
            Purpose::Release | Purpose::CatchUp => app.target.clone(),
            Purpose::Join => Target::pinned(&app.record.sources, self.state.release.good_pins.as_ref()?),
            Purpose::Repair => app.deployed().cloned(),
            Purpose::Rollback => app.record.good.clone(),
            Purpose::Earlier => None,
        }
    }

    pub fn operation_id(&self, app: &GovernedApp<'_>) -> OperationId {
        OperationId { rollout: self.facts.uid.clone(), run: self.run.number(), attempt: app.state.attempt }
    }

    /// A command of echelon's for this very run. `words` are its verb and then its flags.
    pub fn command(&self, words: &str) -> String {
        let (verb, flags) = words.split_at(words.find(' ').unwrap_or(words.len()));
        // What stops this run must not take the sound ones ahead of it along.
        let is_confined = matches!(verb, "abort" | "rollback") && !self.older().is_empty() && !flags.contains("--to");
        let only = if is_confined { " --only" } else { "" };
        format!("echelon {verb} {}{flags} --run {}{only}", self.name(), self.run.number())
    }

    /// The same for one cluster.
    pub fn command_for(&self, verb: &str, cluster: &str) -> String {
        self.command(&format!("{verb} --cluster {}", shell_word(cluster)))
    }

    /// A command of Argo CD's for this app. Without the namespace, `argocd` would look for it in its own.
    pub fn argocd_command(&self, verb: &str, app: &GovernedApp<'_>) -> String {
        let namespace = self.snapshot.rollout.metadata.namespace.as_deref().unwrap_or_default();
        format!("argocd app {verb} {namespace}/{}", app.live.name)
    }
}

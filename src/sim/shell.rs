//! The controller around the planner: it plans when something has changed or a plan has asked to
//! be woken, and at no other time. Then it writes the roster, the status, the finalizer and the effects.

use std::sync::Arc;

use chrono::TimeDelta;

use super::agenda::{Due, RolloutId};
use super::cache::{Cache, Notice};
use super::hub::Stored;
use super::visits::Visits;
use super::{Action, Fact, World};
use crate::api::spec::ProgressiveRollout;
use crate::api::status::RolloutStatus;
use crate::api::validate;
use crate::model::{App, AppSet, CheckLog, FINALIZER, LogCursor, OlderRollout, Plan, Snapshot, StateWrite, Time};
use crate::plan::{self, Arbiter, Memo};

/// How long a status that nothing rests on may wait, and how long a write that failed does.
const PATIENCE: TimeDelta = TimeDelta::seconds(1);

/// What goes wrong with one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The process dies just before it, and is back after so long.
    Crash(TimeDelta),
    Refused,
    /// It lands, and the controller is told that it failed.
    ReplyLost,
}

/// Everything that a crash loses.
pub struct Controller {
    pub cache: Cache,
    pub reconcilers: Vec<Reconciler>,
    pub arbiter: Arbiter,
    started_at: Time,
}

pub struct Reconciler {
    /// The rollout, as the watch or the reply to a write last showed it.
    pub known: Stored,
    /// The last plan's, stored or not.
    pub status: Arc<RolloutStatus>,
    pub visits: Visits,
    pub checks: CheckLog,
    memo: Memo,
    reported: LogCursor,
    /// When to plan next.
    due: Option<Time>,
    /// Changes are gathered until then.
    gathering: Time,
    stored_at: Time,
}

impl Reconciler {
    fn new(known: Stored) -> Self {
        Self {
            status: known.status.clone(),
            known,
            visits: Visits::default(),
            checks: CheckLog::default(),
            memo: Memo::default(),
            reported: LogCursor::default(),
            due: None,
            gathering: Time::default(),
            stored_at: Time::default(),
        }
    }

    pub fn wake(&mut self, at: Time) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }
}

impl Controller {
    pub fn wake_all(&mut self, now: Time) {
        for reconciler in &mut self.reconcilers {
            reconciler.wake(now);
        }
    }

    /// False if it is only the echo of a write of its own.
    pub fn take_rollout(&mut self, id: RolloutId, stored: Stored) -> bool {
        let Some(reconciler) = self.reconcilers.get_mut(id) else {
            self.reconcilers.push(Reconciler::new(stored));
            return true;
        };
        let news = stored.version > reconciler.known.version;
        if news && stored.uid() != reconciler.known.uid() {
            *reconciler = Reconciler::new(stored);
        } else if news {
            if stored.status_version != reconciler.known.status_version {
                reconciler.status = stored.status.clone();
            }
            reconciler.known = stored;
        }
        news
    }

    pub fn next_due(&self) -> Option<(Time, RolloutId)> {
        let reconcilers = self.reconcilers.iter().enumerate();
        reconcilers
            .filter(|(_, reconciler)| !reconciler.known.deleted)
            .filter_map(|(id, reconciler)| Some((reconciler.due?.max(reconciler.gathering), id)))
            .min()
    }

    pub(super) fn apps_of(&self, rollout: &ProgressiveRollout) -> Vec<Arc<App>> {
        let set = rollout.spec.source_ref.as_ref().map(|set| set.name.as_str());
        let apps = self.cache.apps.values();
        apps.filter(|app| set.is_none() || app.set.as_deref() == set).cloned().collect()
    }
}

impl World {
    pub fn start_controller(&mut self) {
        if self.controller.is_some() {
            return;
        }
        self.process += 1;
        let mut cache = Cache::default();
        cache.surroundings = self.surroundings();
        let rollouts = self.hub.rollouts.iter().cloned();
        let reconcilers = rollouts.map(read_back).map(Reconciler::new).collect();
        let controller = self.controller.insert(Controller {
            cache,
            reconcilers,
            arbiter: Arbiter::default(),
            started_at: self.agenda.now,
        });
        controller.configure_arbiter(self.agenda.now);
        self.receive(Notice::Relist);
        self.record(Fact::Started);
    }

    pub(super) fn crash(&mut self, down: TimeDelta) {
        if self.controller.is_some() {
            self.deceased = self.controller.take();
            self.record(Fact::Crashed);
            self.agenda.after(down, Due::Restart);
        }
    }

    pub(super) fn reconciler(&mut self, id: RolloutId) -> Option<&mut Reconciler> {
        self.controller.as_mut()?.reconcilers.get_mut(id)
    }

    /// What the planner would decide now. `None` while the controller is down.
    pub fn plan(&self, id: RolloutId, memo: &mut Memo) -> Option<Plan> {
        let controller = self.controller.as_ref()?;
        let reconciler = controller.reconcilers.get(id)?;
        let (rollout, status) = (&*reconciler.known.object, &*reconciler.status);
        let others = controller.rollouts();
        let older_rollouts = others.clone().take_while(|other| other.uid() != reconciler.known.uid());
        let older_rollouts: Vec<_> = older_rollouts
            .filter_map(|older| {
                let claim = validate::claim(&older.object.spec)?;
                Some(OlderRollout { name: older.name().to_owned(), claim })
            })
            .collect();
        let surroundings = &controller.cache.surroundings;
        let past = plan::roster_wanted(rollout, status).and_then(|names| self.hub.roster(names));
        let earlier_rosters =
            Vec::from_iter(status.earlier_runs.iter().map(|earlier| self.hub.roster(&earlier.run.roster).cloned()));
        let snapshot = Snapshot {
            rollout,
            status,
            roster: self.hub.roster_of(status),
            earlier_rosters: &earlier_rosters,
            past_roster: past.map(Arc::as_ref),
            policy: self.hub.own_policies.get(&id).or(surroundings.policy.as_deref()),
            set: rollout.spec.source_ref.as_ref().map(|_| AppSet::default()),
            apps: &controller.apps_of(rollout),
            clusters: &surroundings.clusters,
            projects: &surroundings.projects,
            older_rollouts: &older_rollouts,
            peers: &self.peers(controller, &reconciler.known),
            readings: &reconciler.visits.readings,
            checks: &reconciler.checks,
            obstacles: &[],
            taken_up_at: controller.started_at,
        };
        Some(plan::replan(&snapshot, memo, self.agenda.now))
    }

    /// `None` if a write failed or the process died, so that the rest was dropped.
    pub(super) fn reconcile(&mut self, id: RolloutId) -> Option<()> {
        let mut memo = std::mem::take(&mut self.reconciler(id)?.memo);
        let (mut plan, share) = self.plan_in_turn(id, &mut memo)?;
        let now = self.agenda.now;
        let gather = TimeDelta::milliseconds(self.agenda.timing.gather);
        let reconciler = self.reconciler(id)?;
        (reconciler.memo, reconciler.due) = (memo, None);
        if plan.in_flight > 1 {
            reconciler.gathering = now + gather;
        }

        let (writes, known) = (plan.writes(&reconciler.known.object), reconciler.known.status.clone());
        // If a write fails, nothing of the plans since the last stored one stands.
        reconciler.status = known;
        self.report_log(id)?;
        let mut status = Arc::new(std::mem::take(&mut plan.status));
        for write in writes {
            match write {
                StateWrite::Annotations(annotations) => {
                    self.update_rollout(id, |stored| {
                        Arc::make_mut(&mut stored.object)
                            .metadata
                            .annotations
                            .get_or_insert_default()
                            .extend(annotations)
                    })?;
                }
                StateWrite::Roster(number, roster) => {
                    let name = format!("roster-{}", self.hub.next_version());
                    self.write(id, |world| Some(world.hub.rosters.insert(name.clone(), roster)))?;
                    if let Some(run) = Arc::make_mut(&mut status).run_mut(number) {
                        run.roster = vec![name];
                    }
                }
                StateWrite::Status => self.store_status(id, status.clone(), true)?,
                StateWrite::StatusLater => self.store_status(id, status.clone(), false)?,
                StateWrite::Finalizer(is_wanted) => {
                    self.update_rollout(id, |stored| {
                        let metadata = &mut Arc::make_mut(&mut stored.object).metadata;
                        metadata.finalizers = is_wanted.then(|| vec![FINALIZER.to_owned()]);
                        stored.deleted = !is_wanted && metadata.deletion_timestamp.is_some();
                    })?;
                    self.reconciler(id)?.wake(now);
                }
            }
        }
        self.settle(id, share.as_ref().zip(plan.demand.as_ref()));
        if let Some(wake) = plan.wake {
            self.reconciler(id)?.wake(wake);
        }
        self.observe(id, plan.observe, &plan.effects)?;
        self.report_log(id)?;
        for effect in plan.effects {
            self.carry_out(id, effect);
        }
        Some(())
    }

    fn report_log(&mut self, id: RolloutId) -> Option<()> {
        let now = self.agenda.now;
        let Reconciler { known, reported, .. } = self.reconciler(id)?;
        let news = reported.advance(&known.status.log, now).0.to_vec();
        news.into_iter().for_each(|event| self.record(Fact::Event { rollout: id, event: Box::new(event) }));
        Some(())
    }

    fn store_status(&mut self, id: RolloutId, status: Arc<RolloutStatus>, first: bool) -> Option<()> {
        let now = self.agenda.now;
        let reconciler = self.reconciler(id)?;
        if status != reconciler.known.status {
            let allowed = reconciler.stored_at + PATIENCE;
            if first || allowed <= now {
                self.update_rollout(id, |stored| {
                    stored.status = status.clone();
                    stored.status_version = stored.version;
                })?;
                let controller = self.controller.as_mut()?;
                controller.reconcilers[id].stored_at = now;
                for follower in &mut controller.reconcilers {
                    if follower.known.object.spec.awaited().next().is_some() {
                        follower.wake(now);
                    }
                }
            } else {
                reconciler.wake(allowed);
            }
        }
        let reconciler = self.reconciler(id)?;
        reconciler.checks.keep_runs(&Vec::from_iter(status.lanes().filter_map(|lane| Some(lane.run?.number))));
        reconciler.status = status;
        Some(())
    }

    /// A write to the rollout, under its resourceVersion.
    fn update_rollout(&mut self, id: RolloutId, edit: impl FnOnce(&mut Stored)) -> Option<()> {
        let known = self.reconciler(id)?.known.version;
        self.write(id, |world| (world.hub.rollouts[id].version == known).then(|| world.edit_rollout(id, edit)))?;
        let stored = self.hub.rollouts[id].clone();
        let is_gone = stored.deleted;
        self.reconciler(id)?.known = stored;
        if is_gone {
            let controller = self.controller.as_mut()?;
            controller.configure_arbiter(self.agenda.now);
            controller.wake_all(self.agenda.now);
        }
        Some(())
    }

    pub(super) fn edit_rollout(&mut self, id: RolloutId, edit: impl FnOnce(&mut Stored)) {
        let version = self.hub.next_version();
        let stored = &mut self.hub.rollouts[id];
        stored.version = version;
        edit(stored);
        let stored = stored.clone();
        if stored.status_version == version {
            let status = stored.status.clone();
            self.record(Fact::Status { rollout: id, status });
        }
        if stored.deleted
            && let Some(name) = self.hub.successors.remove(&id)
        {
            self.act_after(TimeDelta::zero(), Action::ApplyRollout(id, name));
        }
        self.notify(Notice::Rollout(id, stored));
    }

    /// Makes one write, mishaps permitting. `land` gives `None` for a conflict, which the watch then explains.
    pub(super) fn write<T>(&mut self, id: RolloutId, land: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.controller.as_ref()?;
        self.writes += 1;
        match self.mishaps.remove(&self.writes) {
            None => return land(self),
            Some(Mishap::Crash(down)) => self.crash(down),
            Some(Mishap::ReplyLost) => drop(land(self)),
            Some(Mishap::Refused) => {}
        }
        self.withdraw(id);
        let again = self.agenda.now + PATIENCE;
        self.reconciler(id)?.wake(again);
        None
    }
}

/// A new process gets the status from its JSON, so whatever that drops is lost here too.
fn read_back(mut stored: Stored) -> Stored {
    let json = serde_json::to_value(&stored.status).unwrap_or_default();
    stored.status = serde_json::from_value(json).unwrap_or_default();
    stored
}

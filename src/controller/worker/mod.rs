//! One rollout's loop: wait for a reason, take a view, plan, store, act.
//!
//! Each rollout has one task, so it is never planned twice at once, and delays no other.

mod commit;
mod turns;
mod wait;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Shell;
use super::cache::{RolloutId, Touch, Urgency, View};
use super::calls::Calls;
use super::inputs::{Inputs, Planned};
use super::pace::Busy;
use super::rosters::Rosters;
use super::writes::Writes;
use crate::api::status::{RolloutStatus, Transition, TransitionKind};
use crate::hub::{HubError, Kind};
use crate::model::{Demand, Effect, LogCursor, Obstacle, Time};
use crate::plan::Memo;
use crate::quote::excerpt;
use crate::store::{self, Rollout};
use crate::task::backoff;
use crate::telemetry::Reconciled;
use crate::workloads::{Change, Observer};

/// A status that no effect rests on is stored at most this often.
const LAZY_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// A view that has waited this long for a check's Secret is taken again.
const VIEW_LIFE: Duration = Duration::from_millis(250);
const LEASE_RETRY: chrono::TimeDelta = chrono::TimeDelta::seconds(1);

pub struct Worker {
    shell: Arc<Shell>,
    id: RolloutId,
    touch: Touch,
    rosters: Rosters,
    memo: Memo,
    writes: Writes,
    observer: Observer,
    calls: Calls,
    unstored: Option<Unstored>,
    /// The earliest time for the next status that no effect rests on.
    lazy_at: Instant,
    /// How long the last status write took.
    write_time: Duration,
    last: LastPlan,
    setback: Option<Setback>,
    /// The last version that was reported to the metrics or the log.
    observed: u64,
    reported: LogCursor,
    turns: turns::Turns,
    /// The time of its first plan.
    taken_up_at: Option<Time>,
}

/// A planned status that has yet to be written.
struct Unstored {
    status: Arc<RolloutStatus>,
    /// The stored rollout that it follows from.
    base: Arc<Rollout>,
}

struct LastPlan {
    at: Instant,
    cost: Duration,
    in_flight: usize,
    wake: Option<Time>,
    _busy: Option<Busy>,
}

/// The last pass could not be carried out.
struct Setback {
    count: u32,
    retry_at: Instant,
    /// A refusal that the status can still report. Plans go on with it until `retry_at`.
    obstacle: Option<Obstacle>,
}

impl Worker {
    pub fn new(shell: Arc<Shell>, id: RolloutId, touch: Touch) -> Self {
        let now = Instant::now();
        touch.raise(Urgency::Edit);
        let news = touch.clone();
        let wake = move |change| match change {
            Change::Counts => news.raise(Urgency::Routine),
            Change::Progress => news.raise(Urgency::Progress),
        };
        Self {
            observer: shell.members.observer(&id.namespace, &id.uid, wake),
            calls: Calls::new(shell.clone()),
            taken_up_at: None,
            writes: Writes::new(shell.clone(), &id.namespace),
            shell,
            id,
            touch,
            rosters: Rosters::default(),
            memo: Memo::default(),
            unstored: None,
            lazy_at: now,
            last: LastPlan { at: now, cost: Duration::ZERO, in_flight: 0, wake: None, _busy: None },
            write_time: Duration::ZERO,
            setback: None,
            observed: 0,
            reported: LogCursor::default(),
            turns: Default::default(),
        }
    }

    pub async fn run(mut self) {
        loop {
            self.wait().await;
            let began = Instant::now();
            let outcome = match self.pass().await {
                Ok(()) => Reconciled::Done,
                Err(error) => self.recover(error).await,
            };
            self.shell.metrics.reconciled(outcome, began.elapsed());
            tokio::task::yield_now().await;
        }
    }

    async fn pass(&mut self) -> Result<(), HubError> {
        self.writes.collect();
        self.calls.collect();
        let touched = self.touch.take();
        let standing = self.standing();
        let Some(mut inputs) = self.inputs(standing.clone()).await? else {
            self.stand_still();
            return Ok(());
        };
        let viewed = Instant::now();
        let unmet = self.calls.obstacle(&inputs.snapshot(), &self.id.namespace).await;
        if viewed.elapsed() > VIEW_LIFE {
            self.touch.raise(Urgency::Edit);
            return Ok(());
        }
        inputs.obstacles.extend(unmet);
        let (rollout, now) = (inputs.view.rollout.clone(), inputs.view.now);
        let (apps, clusters) = (inputs.view.apps.clone(), inputs.view.clusters.clone());
        let (access, share) = (inputs.view.access.clone(), inputs.view.peers.share.clone());
        let reported = self.writes.obstacle();
        let Planned { mut plan, memo, cost } = inputs.plan(std::mem::take(&mut self.memo), &self.shell.threads).await;
        // At rest it would only keep old versions of the apps alive.
        if plan.in_flight > 0 || !plan.effects.is_empty() {
            self.memo = memo;
        }
        tracing::debug!(?cost, effects = plan.effects.len(), plan.store_first, plan.in_flight, "planned");
        let turn = share.zip(plan.demand.take());
        if turn.as_ref().is_some_and(|(seen, demand)| !self.reserve(seen, demand, rollout.version)) {
            return Ok(());
        }
        let freed_at = self.slot_freed_at(touched);
        let _busy = self.shell.cache.traffic.enter(plan.in_flight, self.observer.is_following());
        self.last = LastPlan { at: Instant::now(), cost, in_flight: plan.in_flight, wake: plan.wake, _busy };

        let effects = std::mem::take(&mut plan.effects);
        let observe = std::mem::take(&mut plan.observe);
        let committed = self.commit(rollout, plan).await?;
        if let Some((seen, demand)) = &turn {
            self.settle(seen, demand, committed.rollout.version);
        }
        self.calls.follow(&committed.rollout.status);
        // The clients refuse a write once the Lease has lapsed, but a check has none of them.
        let leads = self.shell.leadership.holds();
        let (mut actions, mut writes) = (Vec::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Check(_) if !leads => self.last.wake = Some(now + LEASE_RETRY),
                Effect::Workload(action) => actions.push(action),
                Effect::Check(call) => self.calls.start(call, now),
                write => writes.push(write),
            }
        }
        let find = |name: &str| match apps.binary_search_by(|app| app.name.as_str().cmp(name)) {
            Ok(position) => apps.get(position).cloned(),
            Err(_) => self.shell.cache.app(&self.id.namespace, name),
        };
        match observe {
            Some(observe) => self.observer.update(&observe, &actions, find, &clusters, &access),
            None => self.observer.call_off(),
        }
        if self.writes.submit(writes, viewed)
            && let Some(freed_at) = freed_at
        {
            self.shell.metrics.handed_off(freed_at.elapsed());
        }
        if self.writes.obstacle() != reported {
            self.touch.raise(Urgency::Routine);
        }
        self.finish(committed).await?;
        if standing.is_none() {
            self.setback = None;
        }
        Ok(())
    }

    /// `None` if there is nothing that may be planned.
    async fn inputs(&mut self, standing: Option<Obstacle>) -> Result<Option<Inputs>, HubError> {
        loop {
            let Some(mut view) = self.shell.cache.view(&self.id) else {
                return Ok(None);
            };
            if self.read_back(&view).await? {
                continue;
            }
            if let Some(error) = &view.rollout.status_error {
                self.leave_alone(&view, error);
                return Ok(None);
            }
            // An edit of the spec or an annotation leaves the plan's status valid. Another writer's does not.
            self.unstored.take_if(|unstored| {
                !Arc::ptr_eq(&unstored.base, &view.rollout) && unstored.base.status != view.rollout.status
            });
            let unstored = self.unstored.as_ref().map(|unstored| unstored.status.clone());
            let status = unstored.as_deref().unwrap_or(&view.rollout.status);
            let own = roster_of(status);
            let past = crate::plan::roster_wanted(&view.rollout.object, status).unwrap_or_default();
            let wanted = [(own, &view.apps[..]), (past, &view.apps[..])];
            let earlier = status.earlier_runs.iter().map(|earlier| (&earlier.run.roster[..], &view.apps[..]));
            let theirs = view
                .peers
                .dependencies
                .iter()
                .flat_map(|it| rosters_of(it.status()).map(|names| (names, &it.apps[..])));
            let upstream = view.peers.upstreams.iter().map(|it| (roster_of(it.status()), &it.apps[..]));
            let all = Vec::from_iter(wanted.into_iter().chain(earlier.clone()).chain(theirs).chain(upstream));
            let stalled = standing.as_ref().is_some_and(|obstacle| obstacle.stalls);
            match self.rosters.load(&self.shell.hub, &self.id.namespace, &all).await {
                // The view has aged meanwhile.
                Ok(true) => continue,
                Err(error) if !stalled => return Err(error),
                Ok(false) | Err(_) => {}
            }
            let [roster, past_roster] = wanted.map(|(names, _)| self.rosters.get(names));
            let earlier_rosters = Vec::from_iter(earlier.map(|(names, _)| self.rosters.get(names)));
            if self
                .shell
                .cache
                .note_rosters(&self.id, roster.iter().chain(earlier_rosters.iter().flatten()).cloned().collect())
            {
                continue;
            }
            for dependency in &mut view.peers.dependencies {
                dependency.rosters = rosters_of(dependency.status()).map(|names| self.rosters.get(names)).collect();
            }
            for upstream in &mut view.peers.upstreams {
                upstream.rosters = vec![self.rosters.get(roster_of(upstream.status()))];
            }
            let trouble = [standing, self.rosters.obstacle(), self.writes.obstacle()];
            return Ok(Some(Inputs {
                obstacles: undecodable(&view).chain(trouble.into_iter().flatten()).collect(),
                taken_up_at: *self.taken_up_at.get_or_insert(view.now),
                view,
                unstored,
                roster,
                earlier_rosters,
                past_roster,
                readings: self.observer.readings(),
                checks: self.calls.log(),
            }));
        }
    }

    /// The status cannot say why nothing happens, so an Event and the metrics do.
    fn leave_alone(&mut self, View { rollout, now, peers, .. }: &View, why: &str) {
        // Nothing is synced for it, so the others of its budget need not wait until it is counted.
        if let Some(seen) = &peers.share {
            self.settle(seen, &Demand::default(), rollout.version);
        }
        if std::mem::replace(&mut self.observed, rollout.version) != rollout.version {
            let message = format!("this rollout is left alone: {why}");
            self.shell.events.report(rollout, &Transition::new(TransitionKind::Stalled, 0, *now, message));
            self.shell.metrics.left_alone(rollout.namespace(), rollout.name());
        }
    }

    fn standing(&self) -> Option<Obstacle> {
        let setback = self.setback.as_ref().filter(|setback| Instant::now() < setback.retry_at);
        setback?.obstacle.clone()
    }

    /// The cache touches the rollout when it can be planned again.
    fn stand_still(&mut self) {
        self.withdraw();
        self.writes.call_off();
        self.calls.forget_preflight();
        self.observer.stop();
        self.last.wake = None;
        self.unstored = None;
        self.setback = None;
    }

    /// Nothing of the plan stands. The next starts from what is stored.
    async fn recover(&mut self, error: HubError) -> Reconciled {
        self.writes.call_off();
        self.observer.call_off();
        self.unstored = None;
        self.touch.raise(Urgency::Edit);
        let count = self.setback.as_ref().map_or(1, |setback| setback.count.saturating_add(1));
        let mut wait = backoff(count, FIRST_RETRY, LONGEST_RETRY);
        let outdated = error.kind == Kind::ROLLOUT && (error.is_conflict() || error.is_not_found());
        if outdated {
            tracing::debug!("planning again: {error}");
            let RolloutId { namespace, name, .. } = &self.id;
            if let Ok(Some(rollout)) = store::read_rollout(&self.shell.hub, namespace, name).await {
                self.shell.cache.fold_rollout(Arc::new(rollout));
                wait = if count == 1 { Duration::ZERO } else { wait };
            }
        } else {
            self.withdraw();
            tracing::warn!("{}", excerpt(&error.to_string()));
        }
        // A status that is itself refused can report nothing.
        let reportable = error.is_refusal() && error.verb != "update" && self.standing().is_none();
        let obstacle = reportable.then(|| Obstacle {
            message: format!(
                "{}; check echelon's role, quotas and the admission webhooks",
                excerpt(&error.to_string())
            ),
            stalls: true,
        });
        self.setback = Some(Setback { count, retry_at: Instant::now() + wait, obstacle });
        if outdated { Reconciled::Conflict } else { Reconciled::Error }
    }
}

fn roster_of(status: &RolloutStatus) -> &[String] {
    status.run.as_ref().map_or(&[], |run| &run.roster)
}

/// One for each run that has stages, newest first.
fn rosters_of(status: &RolloutStatus) -> impl Iterator<Item = &[String]> {
    status.lanes().map(|lane| lane.run.map_or(&[][..], |run| &run.roster))
}

fn undecodable(view: &View) -> impl Iterator<Item = Obstacle> {
    let of_policy = view.policy.iter().filter_map(|policy| policy.0.as_ref().err()).flatten();
    let errors = view.rollout.spec_errors.iter().chain(of_policy);
    errors.map(|error| Obstacle { message: error.clone(), stalls: true })
}

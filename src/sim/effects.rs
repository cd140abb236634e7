//! Carrying out a plan's effects on Applications, members and checks.

use chrono::TimeDelta;

use super::agenda::{AppId, Due, RolloutId};
use super::cache::Notice;
use super::git::Flaw;
use super::operation::Order;
use super::{Fact, World};
use crate::api::status::Verdict;
use crate::model::{App, CheckAnswer, CheckCall, Effect, SyncRequest};

const DEFAULT_RETRIES: i64 = 2;
const WIPED_AFTER: TimeDelta = TimeDelta::milliseconds(30);

impl World {
    pub(super) fn carry_out(&mut self, rollout: RolloutId, effect: Effect) -> Option<()> {
        match effect {
            Effect::Sync(request) => {
                let seen = request.app.clone();
                self.write_guarded(rollout, &seen, |world, app| world.sync(app, request))
            }
            Effect::DryRun(request) => {
                let seen = request.app.clone();
                self.write_guarded(rollout, &seen, |world, app| world.request_dry_run(app, request))
            }
            Effect::Terminate(seen) => self.write_guarded(rollout, &seen, |world, app| {
                world.record(Fact::Terminated { app });
                world.terminate(app);
            }),
            Effect::Refresh(seen) => self.refresh(rollout, &seen),
            // A scenario or a trial says when the hydration ends.
            Effect::Hydrate(app) => self.write(rollout, |world| {
                let app = *world.app_ids.get(&app.name)?;
                world.apps[app].object.hydration.as_mut()?.is_pending = true;
                world.publish(app);
                Some(())
            }),
            Effect::MarkRequeue { app, attempt } => self.write(rollout, |world| {
                let app = *world.app_ids.get(&app.name)?;
                let attempt = attempt.map(|(attempt, _)| attempt);
                world.record(Fact::Marked { app, attempt });
                world.apps[app].object.has_requeue_marks = attempt.is_some();
                world.publish(app);
                if world.wipes_annotations {
                    world.agenda.after(WIPED_AFTER, Due::Wipe(app));
                }
                Some(())
            }),
            Effect::Workload(action) => self.write(rollout, |world| world.drive(rollout, action)),
            Effect::Check(call) => self.check(rollout, &call),
        }
    }

    /// The reply goes into the cache, ahead of the watch.
    fn write_guarded(&mut self, rollout: RolloutId, seen: &App, write: impl FnOnce(&mut Self, AppId)) -> Option<()> {
        let reply = self.write(rollout, |world| {
            let app = *world.app_ids.get(&seen.name)?;
            (world.apps[app].object.version == seen.version).then(|| {
                write(world, app);
                world.apps[app].object.clone()
            })
        })?;
        let controller = self.controller.as_mut()?;
        controller.cache.take(reply, false, self.agenda.now);
        controller.wake_all(self.agenda.now);
        Some(())
    }

    fn sync(&mut self, app: AppId, request: SyncRequest) {
        self.record(Fact::SyncRequested {
            app,
            id: request.id.clone(),
            target: request.target.clone(),
            replaces: self.apps[app].is_occupied(),
        });
        let order = Order {
            id: Some(request.id),
            purpose: Some(request.purpose),
            target: Some(request.target),
            prune: request.prune,
            runs_hooks: request.runs_hooks,
            retries: request.retry.and_then(|retry| retry.limit).unwrap_or(DEFAULT_RETRIES),
            partial: false,
        };
        self.request_sync(app, order);
    }

    fn refresh(&mut self, rollout: RolloutId, seen: &App) -> Option<()> {
        if self.controller.as_ref()?.cache.refreshes.contains_key(&seen.name) {
            return Some(());
        }
        let version = self.write(rollout, |world| {
            let app = *world.app_ids.get(&seen.name)?;
            world.record(Fact::Refreshed { app });
            world.ask_refresh(app);
            Some(world.apps[app].object.version)
        })?;
        let now = self.agenda.now;
        let cache = &mut self.controller.as_mut()?.cache;
        cache.refreshes.insert(seen.name.clone(), (version, now));
        // If the annotation was there already, no event will follow.
        cache.take(seen.clone(), false, now);
        Some(())
    }

    fn check(&mut self, rollout: RolloutId, call: &CheckCall) -> Option<()> {
        let now = self.agenda.now;
        self.reconciler(rollout)?.checks.begin(&call.key, now);
        let clusters = match &call.cluster {
            Some(cluster) => std::slice::from_ref(&cluster.name),
            None => call.context.clusters.as_slice(),
        };
        let members = clusters.iter().filter_map(|name| self.cluster_ids.get(name));
        let mut apps = members.flat_map(|cluster| &self.members[*cluster].apps);
        let bad = apps.any(|&id| {
            let app = &self.apps[id];
            let mut workloads = app.live.workloads.iter();
            call.app.as_ref().is_none_or(|name| *name == app.object.name)
                && workloads.any(|workload| self.has_flaw(id, workload.serving(), Flaw::BadMetric))
        });
        let (verdict, value) = match (self.checks_answer, bad && self.checks_see_flaws) {
            (false, _) => (Verdict::NoAnswer, "no data"),
            (true, true) => (Verdict::Fail, "1"),
            (true, false) => (Verdict::Pass, "0"),
        };
        self.record(Fact::Checked { call: Box::new(call.clone()), verdict });
        let answer = CheckAnswer { verdict, value: value.to_owned() };
        let delay = self.agenda.draw(|timing| &timing.call);
        self.answer_after(delay, Notice::Checked(rollout, call.key.clone(), answer));
        Some(())
    }
}

//! How Argo CD carries out a sync, pass by pass.

use chrono::TimeDelta;

use super::agenda::{AppId, Due};
use super::argocd::Depth;
use super::git::{Flaw, Manifest};
use super::{Fact, Reach, World};
use crate::model::state::Purpose;
use crate::model::{Applied, Blocked, FullSync, Health, Operation, OperationId, OperationPhase, Target};

const SLOW_HOOK: TimeDelta = TimeDelta::minutes(1);
const FIRST_BACKOFF: TimeDelta = TimeDelta::seconds(10);

/// What is written to an Application's `operation`.
pub struct Order {
    pub id: Option<OperationId>,
    pub purpose: Option<Purpose>,
    /// `None` takes whatever Git holds when the sync starts, reported or not.
    pub target: Option<Target>,
    pub prune: bool,
    pub runs_hooks: bool,
    pub retries: i64,
    /// It names some resources only, and the workload is not among them.
    pub partial: bool,
}

pub struct Running {
    order: Order,
    manifest: Manifest,
    wave: Wave,
    tries: u32,
    /// The pass under way hangs on a silent member.
    hanging: bool,
    pub prune_confirmed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wave {
    PreSync,
    Apply,
    PostSync,
}

impl World {
    pub(super) fn request_sync(&mut self, id: AppId, order: Order) {
        let app = &mut self.apps[id];
        (app.object.dry_run, app.rehearsing) = (None, None);
        app.object.operation = Some(Operation {
            id: order.id.clone(),
            purpose: order.purpose,
            changed: false,
            phase: OperationPhase::Requested,
            started: None,
            finished: None,
            message: String::new(),
            target: order.target.clone(),
            blocked: None,
            applied: Vec::new(),
            is_void: false,
            left_behind: None,
        });
        app.running = Some(Running {
            order,
            manifest: Manifest::default(),
            wave: Wave::PreSync,
            tries: 0,
            hanging: false,
            prune_confirmed: false,
        });
        self.publish(id);
        self.pass_after(id, TimeDelta::zero());
    }

    pub(super) fn terminate(&mut self, id: AppId) {
        self.terminate_dry_run(id);
        if self.operation_phase(id) == Some(OperationPhase::Running) {
            self.edit_operation(id, |operation| operation.phase = OperationPhase::Terminating);
            if self.apps[id].running.as_ref().is_some_and(|running| !running.hanging) {
                self.pass_after(id, TimeDelta::zero());
            }
        }
    }

    /// Wakes an operation that may be waiting for health or for a person.
    pub(super) fn nudge_operation(&mut self, id: AppId) {
        let running = self.apps[id].running.as_ref();
        if running.is_some_and(|running| running.wave == Wave::PostSync && !running.hanging) {
            self.pass_after(id, TimeDelta::zero());
        }
    }

    pub(super) fn pass(&mut self, id: AppId, number: u32) {
        let app = &mut self.apps[id];
        let current = app.passes == number && !app.deleted;
        let Some(mut running) = app.running.take_if(|_| current) else {
            return;
        };
        match self.work(id, &mut running) {
            None => self.apps[id].running = Some(running),
            Some(outcome) => self.finish(id, running, outcome),
        }
    }

    /// One pass. `Some` ends the operation.
    fn work(&mut self, id: AppId, running: &mut Running) -> Option<Result<(), &'static str>> {
        let phase = self.operation_phase(id)?;
        if phase == OperationPhase::Requested {
            self.begin(id, running);
            return None;
        }
        let reach = self.member_of(id).reach;
        if std::mem::take(&mut running.hanging) {
            // The pass writes back the phase that it read before it hung.
            self.edit_operation(id, |operation| operation.phase = OperationPhase::Running);
            if reach != Reach::Up {
                self.pass_after(id, TimeDelta::seconds(1));
                return None;
            }
        } else if let Some(opens) = self.hub.sync_window_opens(self.agenda.now) {
            // A closed window also freezes later waves, and termination.
            self.edit_operation(id, |operation| operation.blocked = Some(Blocked::SyncWindow));
            self.pass_after(id, opens - self.agenda.now);
            return None;
        } else if phase == OperationPhase::Terminating {
            return Some(Err("Operation terminated"));
        }
        let failure = match reach {
            Reach::Up => match self.run_wave(id, running)? {
                Ok(()) => return Some(Ok(())),
                Err(failure) => failure,
            },
            Reach::Refusing => "connection refused",
            Reach::Silent => {
                running.hanging = true;
                let hangs = TimeDelta::seconds(self.agenda.random.i64(10..=90));
                self.pass_after(id, hangs);
                return None;
            }
        };
        if i64::from(running.tries) == running.order.retries {
            return Some(Err(failure));
        }
        self.pass_after(id, FIRST_BACKOFF * (1 << running.tries.min(4)));
        running.tries += 1;
        running.wave = Wave::PreSync;
        None
    }

    /// `Running` is stored before any contact with the member.
    fn begin(&mut self, id: AppId, running: &mut Running) {
        let object = &self.apps[id].object;
        let head = || self.git.head(&object.sources);
        let target = running.order.target.get_or_insert_with(head).clone();
        // With a single source in the spec, Argo CD takes a `ref` source's values from the newest commit.
        running.manifest = match target.sources.has_ref() && !object.sources.is_multiple() {
            true => self.git.render(&object.name, &self.git.head(&target.sources)),
            false => self.git.render(&object.name, &target),
        };
        let (started, partial) = (self.agenda.argo_seconds(), running.order.partial);
        self.edit_operation(id, |operation| {
            operation.phase = OperationPhase::Running;
            operation.started = Some(started);
            operation.target = Some(target).filter(|_| !partial);
        });
        self.pass_after(id, TimeDelta::zero());
    }

    fn run_wave(&mut self, id: AppId, running: &mut Running) -> Option<Result<(), &'static str>> {
        let has = |flaw| self.has_flaw(id, running.manifest, flaw);
        let target = running.order.target.as_ref()?;
        if has(Flaw::DoesNotRender) || !self.git.has(target, self.agenda.now) {
            return Some(Err("ComparisonError: failed to load target state"));
        }
        if running.order.partial {
            return Some(Ok(()));
        }
        if running.wave == Wave::PreSync && !running.order.runs_hooks {
            running.wave = Wave::Apply;
        } else if running.wave == Wave::PreSync {
            if has(Flaw::PreSyncFails) || (has(Flaw::FailsOnce) && running.tries == 0) {
                return Some(Err("the PreSync hook failed"));
            }
            running.wave = Wave::Apply;
            if has(Flaw::SlowPreSync) {
                self.pass_after(id, SLOW_HOOK);
                return None;
            }
        }
        let app = &self.apps[id];
        let hook_fails = running.order.runs_hooks && has(Flaw::PostSyncFails);
        let unconfirmed =
            running.order.prune && has(Flaw::PruneConfirm) && !app.live.pruned && !running.prune_confirmed;
        if running.wave == Wave::Apply || running.prune_confirmed {
            running.wave = Wave::PostSync;
            let changed = self.apply(id, running.manifest, running.order.prune && !unconfirmed);
            let is_empty = self.has_flaw(id, running.manifest, Flaw::Empties);
            let is_void = is_empty && self.apps[id].live.workload.is_some();
            let objects = self.apps[id].object.workloads.clone();
            let applied =
                objects.iter().filter(|_| !is_empty).map(|object| Applied { object: object.clone(), changed });
            self.edit_operation(id, |operation| {
                (operation.changed, operation.is_void) = (operation.changed || changed, is_void);
                if operation.applied.is_empty() {
                    operation.applied.extend(applied);
                }
            });
        }
        let blocked = unconfirmed.then_some(Blocked::PruneConfirmation);
        self.edit_operation(id, |operation| operation.blocked = blocked);
        let cached = &self.apps[id].cached;
        match cached.health {
            _ if unconfirmed => None,
            // Health is awaited only before a hook: Succeeded means applied, and no more.
            _ if !hook_fails => Some(Ok(())),
            _ if cached.manifest != Some(running.manifest) => None,
            Health::Healthy | Health::Degraded => Some(Err("the PostSync hook failed")),
            _ => None,
        }
    }

    fn finish(&mut self, id: AppId, running: Running, outcome: Result<(), &'static str>) {
        let finished = self.agenda.argo_seconds();
        let object = &mut self.apps[id].object;
        let started = object.operation.as_ref().and_then(|operation| operation.started);
        let full = running.order.target.filter(|_| !running.order.partial);
        if let (Ok(()), Some(target), Some(started)) = (outcome, full.clone(), started) {
            // The history is written first, by itself.
            object.last_sync = Some(FullSync { started, target });
            self.publish(id);
        }
        self.edit_operation(id, |operation| {
            operation.phase = match outcome {
                Ok(()) => OperationPhase::Succeeded,
                Err(_) => OperationPhase::Failed,
            };
            operation.message = outcome.err().unwrap_or_default().to_owned();
            operation.finished = Some(finished);
            operation.blocked = None;
        });
        self.record(Fact::SyncEnded { app: id, id: running.order.id, target: full, succeeded: outcome.is_ok() });
        self.compare(id, Depth::Git);
    }

    fn operation_phase(&self, id: AppId) -> Option<OperationPhase> {
        Some(self.apps[id].object.operation.as_ref()?.phase)
    }

    fn edit_operation(&mut self, id: AppId, edit: impl FnOnce(&mut Operation)) {
        let Some(operation) = &mut self.apps[id].object.operation else {
            return;
        };
        let before = operation.clone();
        edit(operation);
        if *operation != before {
            self.publish(id);
        }
    }

    fn pass_after(&mut self, id: AppId, wait: TimeDelta) {
        self.apps[id].passes += 1;
        let delay = wait + self.agenda.draw(|timing| &timing.pass);
        self.agenda.after(delay, Due::Pass(id, self.apps[id].passes));
    }
}

//! How Argo CD carries out a sync, pass by pass.

use chrono::TimeDelta;

use super::agenda::{AppId, Due};
use super::argocd::Depth;
use super::git::{Flaw, Manifest};
use super::workloads::Workload;
use super::{Blueprint, Fact, Reach, Shape, World};
use crate::model::state::Purpose;
use crate::model::{Applied, Blocked, FullSync, Health, Operation, OperationId, OperationPhase, Target};

const SLOW_HOOK: TimeDelta = TimeDelta::minutes(1);
const UNHEALTHY: &str = "one or more synchronization tasks completed unsuccessfully";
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
    ran_hook: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wave {
    PreSync,
    Apply,
    /// The first workloads are applied, and the others wait for their health.
    Later,
    PostSync,
}

/// A retry keeps what the first try said of an object.
fn list_applied(operation: &mut Operation, mut applied: Vec<Applied>) {
    applied.retain(|new| operation.applied.iter().all(|listed| listed.object != new.object));
    operation.applied.extend(applied);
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
            unpruned: Vec::new(),
            is_void: false,
            has_stumbled: false,
            ran_a_post_sync_hook: false,
            left_behind: None,
        });
        app.running = Some(Running {
            order,
            manifest: Manifest::default(),
            wave: Wave::PreSync,
            tries: 0,
            hanging: false,
            prune_confirmed: false,
            ran_hook: false,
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
        if running.is_some_and(|running| matches!(running.wave, Wave::Later | Wave::PostSync) && !running.hanging) {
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
        // Only steps wait on this, so the Application of a plain Deployment is spared the write.
        if self.apps[id].blueprints.iter().any(|blueprint| blueprint.shape != Shape::Deployment) {
            self.edit_operation(id, |operation| operation.has_stumbled = true);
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
        let (hook_fails, is_empty) = (has(Flaw::PostSyncFails), has(Flaw::Empties));
        let has_hook = running.order.runs_hooks && (hook_fails || (self.has_hook && !is_empty));
        let has_later_wave = !is_empty && app.blueprints.iter().any(|blueprint| blueprint.is_in_later_wave);
        let unconfirmed =
            running.order.prune && has(Flaw::PruneConfirm) && !app.live.pruned && !running.prune_confirmed;
        if running.wave == Wave::Apply || running.prune_confirmed {
            if running.wave == Wave::Apply {
                running.wave = if has_later_wave { Wave::Later } else { Wave::PostSync };
            }
            let before = self.templates(id);
            let changed = self.apply(id, running.manifest, running.order.prune && !unconfirmed);
            let is_void = is_empty && self.apps[id].live.manifest().is_some();
            let applied = if is_empty { Vec::new() } else { self.applied(id, false, changed.then_some(&before)) };
            self.edit_operation(id, |operation| {
                (operation.changed, operation.is_void) = (operation.changed || changed, is_void);
                list_applied(operation, applied);
            });
        }
        let blocked = unconfirmed.then_some(Blocked::PruneConfirmation);
        self.edit_operation(id, |operation| operation.blocked = blocked);
        let cached = &self.apps[id].cached;
        let is_seen = cached.manifest == Some(running.manifest);
        match cached.health {
            _ if unconfirmed => None,
            _ if running.wave == Wave::Later => is_seen.then(|| self.run_later_wave(id, running))?,
            // Health is awaited only before a hook: Succeeded means applied, and no more.
            _ if !has_hook => Some(Ok(())),
            _ if !is_seen || (has_later_wave && cached.edited && !self.apps[id].live.mutated) => None,
            Health::Healthy | Health::Degraded => {
                running.ran_hook |= cached.health == Health::Healthy;
                let passes = !hook_fails && cached.health == Health::Healthy;
                Some(if passes { Ok(()) } else { Err(if hook_fails { "the PostSync hook failed" } else { UNHEALTHY }) })
            }
            _ => None,
        }
    }

    fn run_later_wave(&mut self, id: AppId, running: &mut Running) -> Option<Result<(), &'static str>> {
        match self.apps[id].cached.early_health {
            Health::Healthy => running.wave = Wave::PostSync,
            Health::Degraded => return Some(Err(UNHEALTHY)),
            _ => return None,
        }
        let before = self.templates(id);
        let changed = self.apply_wave(id, running.manifest, true);
        let applied = self.applied(id, true, changed.then_some(&before));
        self.edit_operation(id, |operation| {
            operation.changed |= changed;
            list_applied(operation, applied);
        });
        self.pass_after(id, TimeDelta::zero());
        None
    }

    /// Those of its workloads, unless a sync would put new ones into another namespace.
    fn templates(&self, id: AppId) -> Vec<Manifest> {
        let app = &self.apps[id];
        let is_in_place = *app.live.namespace == app.object.destination.namespace;
        app.live.workloads.iter().filter(|_| is_in_place).map(Workload::template).collect()
    }

    /// What Argo CD says of the objects of a wave. `before` is `None` if it changed nothing.
    fn applied(&self, id: AppId, is_later: bool, before: Option<&Vec<Manifest>>) -> Vec<Applied> {
        let (app, after) = (&self.apps[id], self.templates(id));
        let wave = app.blueprints.iter().enumerate().filter(|(_, blueprint)| blueprint.is_in_later_wave == is_later);
        let of_workload = |(position, blueprint): (usize, &Blueprint)| {
            let (name, holder) = (app.workload_name(position), blueprint.shape.kinds().last());
            let changed = before.is_some_and(|before| before.get(position) != after.get(position));
            let is_new = before.is_some_and(|before| position >= before.len());
            app.object.workloads.iter().filter(move |object| object.name == name).map(move |object| Applied {
                object: object.clone(),
                changed: changed && (is_new || Some(&object.kind) == holder),
            })
        };
        wave.flat_map(of_workload).collect()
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
            (operation.blocked, operation.has_stumbled) = (None, false);
            operation.ran_a_post_sync_hook = running.ran_hook;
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

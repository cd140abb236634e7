//! In-cluster rollouts. Each app has one goal, and one decision moves all its workloads toward it.
//!
//! [`records`] first brings what is stored of each workload up to date with the reading. The goals
//! then decide on those records, never on what a workload merely looks like.

mod back;
mod before;
mod forward;
mod gates;
mod holding;
mod idle;
pub mod letting_go;
mod reading;
mod records;
mod showing;

pub use self::back::hasten;
pub use self::before::{prepare, refuse};
pub use self::gates::approve;
use self::holding::Grip;
pub use self::holding::park;
pub use self::idle::tend;
pub use self::reading::{act_on, is_driven, read};
use self::records::Tracked;
use crate::api::status::WaitReason;
use crate::model::state::{AppEvent, Cause, Flight, FlightPhase, Print, Purpose};
use crate::model::{AtAStep, ObjectRef, Reading, Workload, WorkloadState};
use crate::plan::facts::evidence::Steps;
use crate::plan::text::aside;
use crate::plan::{Context, Decision, GovernedApp};

/// The fourth, letting go, is for what has left the rollout, and so has no flight.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Forward,
    Hold(Grip),
    Back,
}

/// An app in flight, with all that is known of its workloads.
struct Scene<'s, 'a> {
    cx: &'s Context<'a>,
    app: &'s GovernedApp<'a>,
    flight: Flight,
    reading: &'a Reading,
    workloads: Vec<Tracked<'a>>,
}

pub fn drive<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>, flight: Flight) -> Steps {
    if !is_driven(cx, app) {
        return Steps::NotDriven;
    }
    let Some(reading) = reading::read_whole(cx, out, app, app.operated_at()) else {
        return Steps::Moving;
    };
    let Some(workloads) = records::track(cx, out, app, Some(flight), reading) else {
        return Steps::Changed;
    };
    let (scene, effects) = (Scene { cx, app, flight, reading, workloads }, out.effects.len());
    showing::show(cx, out, app, Some(flight), &scene.workloads);
    if let Some(cause) = scene.failure(out) {
        return Steps::Failed(cause);
    }
    let (goal, mut steps) = (goal(cx, app, flight), Steps::NotDriven);
    for tracked in &scene.workloads {
        steps = steps.and(match goal {
            Goal::Forward => forward::advance(&scene, out, tracked),
            Goal::Hold(grip) => holding::hold(&scene, out, tracked, grip),
            Goal::Back => back::bring_back(&scene, out, tracked),
        });
    }
    letting_go::free(out, &app.live.name, &cx.facts.uid, &reading.strays, app.live.is_busy());
    if out.effects.len() == effects && idle::note_marks(cx, out, app, reading) {
        return Steps::Changed;
    }
    scene.conclude(out, steps)
}

fn goal(cx: &Context<'_>, app: &GovernedApp<'_>, Flight { purpose, .. }: Flight) -> Goal {
    let is_out_of_reach = app.is_drained(cx.stage_of(app)) || (cx.is_stalled() && !cx.may_act(purpose));
    let is_stopped =
        (cx.facts.paused && purpose != Purpose::Rollback) || (purpose.carries_the_release() && cx.run.is_halted());
    match purpose {
        _ if is_stopped && !is_out_of_reach => Goal::Hold(Grip::Everything),
        _ if is_out_of_reach || !cx.is_wanted(purpose) || !cx.may_act(purpose) => Goal::Hold(Grip::Gates),
        Purpose::Rollback => Goal::Back,
        _ => Goal::Forward,
    }
}

impl<'a> Scene<'_, 'a> {
    fn is_settling(&self) -> bool {
        self.flight.phase == FlightPhase::Settling
    }

    /// What fails the app whatever its goal, and whatever it waits for.
    fn failure(&self, out: &mut Decision<'a>) -> Option<Cause> {
        let (stage, is_back) = (self.cx.stage_of(self.app), self.flight.purpose == Purpose::Rollback);
        let mut has_failed = |tracked: &Tracked<'_>| {
            let Tracked { workload, record, .. } = tracked;
            let account = self.app.account_of(record.debt, stage, self.cx.now);
            account.turning_points().for_each(|time| _ = out.reached(time));
            let is_degraded = workload.state() == WorkloadState::Failed && !(is_back && workload.can_be_finished);
            let degraded_at = is_degraded.then(|| workload.since.max(self.app.operated_at()) + stage.max_degraded);
            let is_aborted = workload.progress.has_given_up && !record.may_retry && !is_back;
            is_aborted || out.has_come(degraded_at) || out.has_come(account.fails_at(false))
        };
        let mut released = self.workloads.iter().filter(|tracked| tracked.has_the_release());
        (released.any(&mut has_failed) || self.has_lost_hold_of_its_batches())
            .then_some(Cause::Workload)
            .or(self.has_lost_its_pods(|_| true).then_some(Cause::NoPods))
    }

    /// One that was claimed is no longer the app's to step. It keeps its partition, and Argo CD would call it Healthy.
    fn has_lost_hold_of_its_batches(&self) -> bool {
        let is_lost = |stray: &Workload| {
            let is_driven = self.reading.workloads.iter().any(|driver| driver.template_holder == stray.object);
            let is_hidden = stray.object.kind.reads_at_a_step == AtAStep::Healthy && !stray.is_finished();
            is_hidden && stray.claimed_by.is_some() && !is_driven
        };
        self.flight.purpose.carries_the_release() && self.reading.strays.iter().any(is_lost)
    }

    fn wants_no_pods(&self) -> bool {
        self.workloads.iter().all(|tracked| tracked.workload.pods.wanted == 0)
    }

    /// What had the pods is gone, and nothing has taken its place. One that was scaled to zero is still there.
    fn has_lost_its_pods(&self, is_there: impl Fn(&ObjectRef) -> bool) -> bool {
        let there = self.app.live.workloads.iter().filter(|object| is_there(object));
        let is_gone = |had: Print| there.clone().all(|object| self.app.print_of(object) != had);
        self.is_settling()
            && self.flight.purpose.carries_the_release()
            && !self.cx.strategy.allow_empty
            && self.wants_no_pods()
            && self.app.state.workloads.iter().filter_map(|record| record.had_pods).any(is_gone)
    }

    /// What the workloads together make of the app.
    fn conclude(&self, out: &mut Decision<'a>, steps: Steps) -> Steps {
        // Until the app stops listing it, it may have been deleted by someone else, and not by the release.
        if self.has_lost_its_pods(|object| !self.reading.missing.contains(object)) {
            out.wait_in_flight(self.cx, self.app, WaitReason::Health, || "has lost what ran its pods".to_owned());
            return Steps::Moving;
        }
        let Steps::Done { misread, .. } = steps else {
            return if steps == Steps::Pending { Steps::Moving } else { steps };
        };
        // Where Argo CD's health is set aside, the plain workloads must answer for themselves.
        let mut workloads = self.workloads.iter().map(|tracked| tracked.workload);
        if let Some(workload) = workloads.find(|it| misread && (!it.is_finished() || it.pods.are_lacking())) {
            return self.wait_for(out, workload);
        }
        if self.app.state.in_cluster.marked {
            let message = || "waits until its cluster shows that echelon's marks are gone".to_owned();
            out.wait_in_flight(self.cx, self.app, WaitReason::Step, message);
            return Steps::Moving;
        }
        let proves_nothing = self.is_settling() && self.flight.purpose == Purpose::Release && self.wants_no_pods();
        if proves_nothing && !self.app.state.known.bystander {
            out.tell(self.app, AppEvent::FoundEmpty);
            return Steps::Changed;
        }
        steps
    }

    fn wait_for(&self, out: &mut Decision<'a>, workload: &Workload) -> Steps {
        out.wait_in_flight(self.cx, self.app, WaitReason::Step, || {
            format!("has {}{}", showing::place(workload), aside(&workload.progress.message))
        });
        Steps::Moving
    }

    /// `None` if the workload is known to have the template that this flight brings. Otherwise no step is its to approve.
    fn await_the_release(&self, out: &mut Decision<'a>, tracked: &Tracked<'_>) -> Option<Steps> {
        let (Self { cx, app, .. }, object) = (self, &tracked.workload.object);
        if !tracked.is_applied {
            if self.is_settling() && !app.live.is_busy() {
                match records::is_orphaned(app, self.flight, tracked.workload) {
                    true => out.wait_in_flight(cx, app, WaitReason::Health, || {
                        format!("no longer has {object} in its release, so no step of that is approved: delete it")
                    }),
                    false => out.wait_in_flight(cx, app, WaitReason::OtherOperation, || {
                        format!("was synced by someone else since, so no step of {object} is approved")
                    }),
                }
            }
            return Some(Steps::Pending);
        }
        if tracked.workload.state() == WorkloadState::Stale {
            return Some(self.wait_for(out, tracked.workload));
        }
        (!tracked.has_the_release()).then(|| {
            out.wait_in_flight(cx, app, WaitReason::Health, || {
                format!("has a template in {object} that its sync did not bring, so no step is approved: put it back")
            });
            Steps::Moving
        })
    }
}

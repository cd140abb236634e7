//! Everything that can happen to an app in a run, and the one function that applies it.
//!
//! `ARCHITECTURE.md` has the table of these transitions.

use std::sync::Arc;

use chrono::{DurationRound, TimeDelta};

use super::FlightPhase::{Ending, Queued, Settling, Syncing};
use super::{
    AppFields, AppState, Attempts, Cause, Contents, Custody, Excuse, Flight, FlightPhase, InCluster, Known, Presence,
    Progress, Purpose, Role, Watch, WayBack, WorkloadRecord,
};
use crate::model::{ObjectRef, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum AppEvent {
    // Its Application, and its place in the stages.
    Enrolled {
        role: Role,
        attempt: u32,
    },
    RoleChanged(Role),
    StageChanged(Option<u16>),
    Vanished,
    /// It is there again, or has yet to finish being deleted.
    Present,
    Remade,
    /// Argo CD has compared an app that was remade. `in_turn` says that its stage is under way.
    Recounted {
        has_resources: bool,
        in_turn: bool,
    },

    // What is found out about it.
    Observed {
        vouches: bool,
        was_synced: bool,
        contents: Contents,
    },
    Differs(bool),
    /// It is known again what it runs: its sync was never sent, or another has succeeded.
    Settled,

    // Its workloads.
    /// Some of these may be about to get a mark.
    Marked(Arc<[ObjectRef]>),
    Unmarked,
    Recorded {
        workloads: Vec<WorkloadRecord>,
        part_way: bool,
    },
    /// It has no pods, so it proves nothing.
    FoundEmpty,

    // Its progress.
    FoundUnchanged,
    PassedOver(Attempts),
    TakenUpAgain,
    Watched(Watch),
    /// The check at this position has failed for it.
    Struck(usize),
    StrikesCleared,
    Failed(Cause),

    // Its flight.
    Admitted {
        flight: Flight,
        is_bystander: bool,
    },
    RepairsCounted(u32),
    Requested {
        before: u16,
        is_synced: bool,
    },
    SyncSeen,
    /// Its sync is over, or it needs none. `has_arrived` says that a sync to its destination has succeeded.
    SyncOver {
        has_arrived: bool,
    },
    TurnedSynced,
    Requeued,
    ClockStopped,
    /// With `credit`, the deadline moves on by the time for which the clock stood still.
    ClockStarted {
        credit: bool,
    },
    /// It is healthy on what it was synced to. A `false` says that this proves less than was hoped:
    /// the release turned out not to change it, or the rollback could not move it back.
    Landed {
        excuse: Excuse,
        in_full: bool,
    },
    /// Its operation has yet to end, and it holds its slot until then.
    Aborted,
    /// Its flight is given up, and this is what stays of it.
    GivenUp(Option<Flight>),

    // Its way back.
    CalledBack {
        can_return: bool,
        one_step_from_good: bool,
    },
    /// It waits for a slot again, or for a rollback to another run.
    WayBackReset(WayBack),
    RollbackFailed {
        cause: Cause,
        owes_undo: bool,
    },
    UndoQueued,
    Undone,

    // From one run to the next.
    /// An older run is under way, and keeps all that is known of its cluster.
    Awaited,
    /// A newer run takes it, with its flight and its workloads.
    HandedOn,
    Overtaken,
    /// This run takes it, and with it what is true of its cluster in this state.
    TakenOver(Box<AppState>),
    /// This run answers for what one that has ended did to it. With `stage` in this run's numbering.
    Inherited {
        progress: Progress,
        stage: Option<u16>,
        attempt: u32,
    },
    RunBegan {
        left_over: Option<Flight>,
        unsettled: bool,
        is_synced: bool,
        is_absent: bool,
        role: Role,
    },
    Rebuilt {
        marked: bool,
        unsettled: bool,
        attempt: u32,
    },
}

/// The event cannot happen in the state that the app is in. The state is left as it was.
#[derive(Debug, PartialEq)]
pub struct Illegal;

impl AppState {
    pub fn apply(&mut self, event: AppEvent, now: Time) -> Result<(), Illegal> {
        use AppEvent as E;
        let app = Arc::make_mut(&mut self.0);
        match (event, app.progress, app.flight) {
            (E::Enrolled { role, attempt }, ..) => {
                (app.role, app.attempt, app.known.newcomer) = (role, attempt, role != Role::InStages);
            }
            (E::RoleChanged(role), ..) => app.role = role,
            (E::StageChanged(stage), ..) => app.stage = stage,
            (E::Vanished, ..) => (app.presence, app.flight) = (Presence::Gone(whole_second(now)), None),
            (E::Present, ..) => app.presence = Presence::Here,
            (E::Remade, ..) => app.remake(now),
            (E::Recounted { has_resources, in_turn }, ..) if app.presence == Presence::Remade => {
                app.presence = Presence::Here;
                if !has_resources {
                    app.lose_resources(in_turn);
                }
            }

            (E::Observed { vouches, was_synced, contents }, ..) => {
                app.known = Known { vouches, was_synced, contents, ..app.known };
            }
            (E::Differs(differs), ..) => app.known.differs = differs,
            (E::Settled, ..) => app.known.unsettled = false,

            (E::Marked(among), ..) => (app.in_cluster.marked, app.marked_among) = (true, Some(among)),
            (E::Unmarked, ..) => (app.in_cluster.marked, app.marked_among) = (false, None),
            (E::Recorded { workloads, part_way }, ..) => {
                (app.workloads, app.in_cluster.part_way) = (workloads, part_way)
            }
            (E::FoundEmpty, ..) => app.known.bystander = true,

            (E::FoundUnchanged, Progress::Pending | Progress::PassedOver(_), _) => app.progress = Progress::Unchanged,
            (E::PassedOver(attempts), Progress::Pending | Progress::PassedOver(_), _) => {
                app.progress = Progress::PassedOver(attempts);
            }
            (E::TakenUpAgain, Progress::PassedOver(_), _) => app.progress = Progress::Pending,
            (E::Watched(watch), Progress::Done(_), _) => app.progress = Progress::Done(watch),
            (E::Struck(check), ..) => {
                app.strikes.resize(app.strikes.len().max(check + 1), 0);
                app.strikes[check] = app.strikes[check].saturating_add(1);
            }
            (E::StrikesCleared, ..) => app.strikes.clear(),
            (E::Failed(cause), ..) => {
                app.progress = Progress::Failed(cause);
                // Its stage may have opened meanwhile, but what failed is not the run's release.
                if app.flies_for(Purpose::Join) && app.role == Role::InStages {
                    app.role = Role::Late;
                }
            }

            (E::Admitted { flight, is_bystander }, progress, _) => {
                app.attempt = app.attempt.saturating_add(u32::from(flight.phase == Queued));
                (app.flight, app.known.bystander) = (Some(flight), is_bystander);
                if flight.purpose != Purpose::Earlier {
                    app.workloads.retain_mut(WorkloadRecord::take_off);
                }
                if let Progress::PassedOver(_) = progress {
                    app.progress = Progress::Pending;
                }
            }
            (E::RepairsCounted(count), ..) => app.repairs = Some(Attempts { count, at: now }),
            (E::Requested { before, is_synced }, _, Some(flight @ Flight { phase: Queued, purpose, .. })) => {
                let (phase, flight) = (FlightPhase::Requested { before }, flight.with_clock_running(now));
                app.flight = Some(Flight { phase, began_synced: is_synced, turned_synced: is_synced, ..flight });
                app.known.unsettled |= purpose != Purpose::Repair;
                app.known.placed |= purpose.carries_the_release() || purpose == Purpose::Join;
                app.known.bystander = false;
                app.in_cluster.part_way |= !app.workloads.is_empty();
                app.workloads.iter_mut().for_each(|record| record.awaits_release = true);
            }
            (E::SyncSeen, _, Some(flight)) if flight.phase != Ending => {
                app.flight = Some(Flight { phase: Syncing, ..flight });
            }
            (E::SyncOver { has_arrived }, _, Some(flight)) if flight.phase != Ending => {
                app.end_sync(flight, has_arrived, now);
            }
            (E::TurnedSynced, _, Some(flight)) => app.flight = Some(Flight { turned_synced: true, ..flight }),
            (E::Requeued, _, Some(flight)) => app.flight = Some(Flight { phase: Queued, ..flight }),
            (E::ClockStopped, _, Some(flight @ Flight { clock_stopped: None, .. })) => {
                app.flight = Some(Flight { clock_stopped: Some(now), ..flight });
            }
            (E::ClockStarted { credit: true }, _, Some(flight)) => app.flight = Some(flight.with_clock_running(now)),
            (E::ClockStarted { .. }, _, Some(flight)) => app.flight = Some(Flight { clock_stopped: None, ..flight }),
            (E::Landed { excuse, in_full }, _, Some(Flight { phase: Settling, purpose, .. })) => {
                app.land(purpose, excuse, in_full, now);
            }
            (E::Aborted, _, Some(flight)) => app.flight = Some(flight.restarted(Ending, now)),
            (E::GivenUp(left_over), _, Some(_)) => app.flight = left_over,

            (E::CalledBack { can_return, one_step_from_good }, ..) => {
                app.way_back = if can_return { WayBack::Due } else { WayBack::NoTarget };
                app.in_cluster.one_step_from_good = one_step_from_good;
            }
            (E::WayBackReset(way_back), ..) => app.way_back = way_back,
            (E::RollbackFailed { cause, owes_undo }, _, Some(Flight { purpose: Purpose::Rollback, .. })) => {
                (app.way_back, app.in_cluster.owes_undo) = (WayBack::Failed(cause), owes_undo);
            }
            (E::UndoQueued, ..) => app.in_cluster.owes_undo = false,
            (E::Undone, _, flight) => {
                (app.in_cluster.undone, app.way_back) = (true, WayBack::No);
                let running = flight.filter(|flight| flight.phase != Queued);
                app.flight =
                    running.map(|flight| Flight { purpose: Purpose::Earlier, ..flight.restarted(Ending, now) });
            }

            (E::Awaited, ..) => app.let_go(Custody::Awaited),
            (E::HandedOn, ..) if app.is_kept() => app.let_go(Custody::HandedOn),
            (E::Overtaken, ..) if app.has_moved_on() => app.custody = Custody::Overtaken,
            (E::TakenOver(older), _, None) if app.custody == Custody::Awaited => {
                app.take_over(Arc::unwrap_or_clone(older.0))
            }
            (E::Inherited { progress, stage, attempt }, ..) => {
                (app.progress, app.stage, app.attempt) = (progress, stage, app.attempt.max(attempt));
                app.known.bystander = true;
            }
            (E::RunBegan { left_over, unsettled, is_synced, is_absent, role }, ..) => {
                let lost_sync = app.known.lost_sync || (app.known.unsettled && is_absent);
                *app = AppFields {
                    flight: left_over,
                    role,
                    presence: app.presence,
                    custody: app.custody,
                    known: Known { unsettled, lost_sync, was_synced: is_synced, ..Known::default() },
                    in_cluster: app.in_cluster.lasting(),
                    ..app.with_only_its_workloads()
                };
            }
            (E::Rebuilt { marked, unsettled, attempt }, ..) => {
                let in_cluster = InCluster { marked: marked || app.in_cluster.marked, ..app.in_cluster.lasting() };
                *app = AppFields {
                    attempt,
                    known: Known { unsettled, ..Known::default() },
                    in_cluster,
                    ..app.with_only_its_workloads()
                };
            }
            _ => return Err(Illegal),
        }
        Ok(())
    }
}

impl InCluster {
    /// What is true of the cluster, whichever run it is.
    fn lasting(self) -> Self {
        Self { marked: self.marked, part_way: self.part_way, ..Self::default() }
    }
}

impl AppFields {
    fn with_only_its_workloads(&self) -> Self {
        Self { workloads: self.workloads.clone(), marked_among: self.marked_among.clone(), ..Self::default() }
    }

    fn let_go(&mut self, custody: Custody) {
        (self.custody, self.flight, self.workloads, self.marked_among) = (custody, None, Vec::new(), None);
        self.in_cluster = InCluster { undone: self.in_cluster.undone, ..InCluster::default() };
        self.known.unsettled = false;
    }

    fn take_over(&mut self, older: Self) {
        (self.custody, self.flight) = (Custody::Kept, older.flight);
        (self.workloads, self.marked_among) = (older.workloads, older.marked_among);
        self.in_cluster = InCluster { undone: self.in_cluster.undone, ..older.in_cluster };
        (self.known.unsettled, self.known.lost_sync) = (older.known.unsettled, older.known.lost_sync);
    }

    fn remake(&mut self, now: Time) {
        self.presence = Presence::Remade;
        self.known.lost_sync |= self.known.unsettled;
        // A sync that was under way is asked for again, under a new id.
        let is_cut_short = |flight: &Flight| flight.is_requested() || flight.phase == Syncing;
        if let Some(flight) = self.flight.filter(|flight| is_cut_short(flight) && flight.purpose != Purpose::Earlier) {
            self.attempt = self.attempt.saturating_add(1);
            self.flight = Some(flight.restarted(Queued, now));
        }
    }

    /// It needs everything again: in its stage if that is under way, and otherwise as if it had just joined.
    fn lose_resources(&mut self, in_turn: bool) {
        if self.way_back == WayBack::Returned {
            self.way_back = WayBack::Due;
        }
        if self.has_failed() || self.way_back != WayBack::No || self.is_in_phase(Queued) {
            return;
        }
        let stays = in_turn && !self.is_late();
        *self = Self {
            role: if self.role == Role::InStages && !stays { Role::Late } else { self.role },
            custody: self.custody,
            stage: self.stage.filter(|_| stays),
            attempt: if stays { self.attempt } else { 0 },
            known: Known { newcomer: self.known.newcomer || !stays, ..Known::default() },
            in_cluster: InCluster { undone: self.in_cluster.undone, ..InCluster::default() },
            ..Self::default()
        };
    }

    fn end_sync(&mut self, flight: Flight, has_arrived: bool, now: Time) {
        self.flight = Some(Flight { phase: Settling, ..flight });
        if has_arrived {
            (self.known.unsettled, self.known.lost_sync) = (false, false);
            self.known.vouches |= flight.purpose.carries_the_release();
        }
        // A rollback that was overdue has been synced at last, and gets a new deadline to become healthy.
        if let WayBack::Failed(_) = self.way_back {
            (self.flight, self.way_back) = (Some(flight.restarted(Settling, now)), WayBack::Due);
        }
    }

    fn land(&mut self, purpose: Purpose, excuse: Excuse, in_full: bool, now: Time) {
        (self.flight, self.in_cluster.part_way) = (None, false);
        self.workloads.iter_mut().for_each(|record| *record = record.at_rest());
        let watch = Watch { done_at: Some(whole_second(now)), excuse, ..Watch::default() };
        match (purpose, in_full) {
            (Purpose::Release, false) => self.progress = Progress::Unchanged,
            (Purpose::Release | Purpose::CatchUp, _) => self.progress = Progress::Done(watch),
            (Purpose::Rollback, true) => self.way_back = WayBack::Returned,
            (Purpose::Rollback, false) => self.way_back = WayBack::NoTarget,
            (Purpose::Join | Purpose::Repair | Purpose::Earlier, _) => {}
        }
    }
}

/// Some times are stored in seconds. Rounding up makes no wait shorter.
fn whole_second(time: Time) -> Time {
    time.duration_round_up(TimeDelta::seconds(1)).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Health;

    #[test]
    fn an_event_that_cannot_happen_is_refused_and_changes_nothing() {
        let now = Time::UNIX_EPOCH;
        let queued = Flight::new(Purpose::Release, Queued, Health::Healthy, now);
        let admitted = AppEvent::Admitted { flight: queued, is_bystander: false };
        let landed = AppEvent::Landed { excuse: Excuse::None, in_full: true };
        let cases = [
            ("nothing lands that does not fly", vec![], landed.clone()),
            ("or whose sync is not over", vec![admitted.clone()], landed),
            ("a failure is final", vec![AppEvent::Failed(Cause::Sync)], AppEvent::FoundUnchanged),
            (
                "a sync is requested once",
                vec![admitted.clone(), AppEvent::SyncSeen],
                AppEvent::Requested { before: 0, is_synced: false },
            ),
            (
                "an aborted flight goes no further",
                vec![admitted, AppEvent::Aborted],
                AppEvent::SyncOver { has_arrived: true },
            ),
        ];
        for (rule, history, event) in cases {
            let mut app = AppState::default();
            history.into_iter().for_each(|event| app.apply(event, now).unwrap());
            let before = app.clone();
            assert_eq!((app.apply(event, now), app), (Err(Illegal), before), "{rule}");
        }
    }
}

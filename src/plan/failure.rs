//! What follows when an app fails, and how its flight ends.

use crate::api::status::{Verdict, WaitReason};
use crate::api::value::span;
use crate::model::ledger::{Back, Cause, Flight, Purpose, Standing, Step};
use crate::model::{Effect, EventKind, STALE_STATUS, SyncStatus};

use super::Planner;
use super::checks::describe_check;
use super::evidence::Aftermath;
use super::output::aside;

impl Planner<'_> {
    pub(super) fn fail_app(&mut self, i: usize, cause: Cause) {
        self.out.store_first = true;
        let member = &mut self.members[i];
        let flight = member.entry.flight;
        match flight.map_or(Purpose::Release, |flight| flight.purpose) {
            Purpose::Rollback => return self.fail_rollback(i, cause),
            // The app keeps its standing, and the repair its backoff.
            Purpose::Repair if member.entry.standing != Standing::Done || cause.is_about_a_sync() => {}
            _ => {
                // Its stage may have opened meanwhile, but what failed is not the run's release.
                member.entry.late |= member.entry.flies_for(Purpose::Join);
                member.entry.standing = Standing::Failed(cause);
                let message = self.describe_failure(i);
                self.out.event(EventKind::ClusterFailed, message);
            }
        }
        if let Some(flight) = flight {
            let ending = Flight { step: Step::Ending, since: self.now, held: None, ..flight };
            // A queued app may have waited for an earlier run's sync, which must end too.
            let is_running = flight.step != Step::Queued || self.own_running(i).is_some();
            self.members[i].entry.flight = Some(ending).filter(|_| is_running);
            self.out.withdraw_steps(|app| app == self.members[i].app.name);
        }
    }

    /// A skipped app is judged no more, but holds its slot while its operation runs.
    pub(super) fn abandon(&mut self, i: usize) {
        self.members[i].entry.flight = self.left_over(i);
        if let Some(flight) = self.members[i].entry.flight {
            self.wind_down(i, flight);
        }
    }

    /// What stays of a flight that is given up. A queued one may have taken over the slot of a sync that still runs.
    pub(super) fn left_over(&self, i: usize) -> Option<Flight> {
        let member = &self.members[i];
        let flight = Flight { purpose: Purpose::Earlier, ..member.entry.flight? };
        // Its request was repeated until it was held, or until now, and the last may still be on its way.
        if member.awaits_its_request() && !member.entry.flies_for(Purpose::Earlier) {
            return Some(Flight { since: flight.held.unwrap_or(self.now), held: None, ..flight });
        }
        match flight.step {
            Step::Queued => self.own_running(i).map(|_| Flight { step: Step::Syncing, held: None, ..flight }),
            _ => Some(flight),
        }
    }

    /// Ends a flight that no longer counts for anything, once its cluster has come to rest.
    pub(super) fn wind_down(&mut self, i: usize, flight: Flight) {
        let (member, stage) = (&self.members[i], self.stage_of(i));
        let skipped = member.skipped;
        let untouchable = skipped || member.drained_somewhere;
        let is_ending = flight.step == Step::Ending;
        let is_late = self.out.reached(flight.since + stage.progress_deadline);
        let is_at_rest = if self.own_running(i).is_some() {
            let is_stuck = self.members[i].waits_at_a_step();
            let wanted =
                is_late || is_stuck || (is_ending && self.members[i].entry.standing != Standing::Failed(Cause::Check));
            if self.members[i].entry.undone || (wanted && !untouchable && !self.only_watches()) {
                self.terminate(i);
            }
            untouchable && is_late
        } else if member.awaits_its_request() {
            let never_sent = self.out.reached(flight.since + STALE_STATUS);
            let member = &mut self.members[i];
            member.entry.unsettled &= !never_sent || member.failed_for_us();
            never_sent
        } else {
            let (aftermath, rests_at) = (member.aftermath(), member.comes_to_rest_at());
            self.members[i].entry.unsettled &= aftermath == Aftermath::Unknown;
            let is_moving = aftermath == Aftermath::OurSync && !(is_ending || is_late || skipped);
            !is_moving || rests_at.is_some_and(|time| self.out.reached(time))
        };
        let is_parked = !is_ending || untouchable || self.members[i].entry.undone || self.park_steps(i, flight);
        let member = &mut self.members[i];
        if is_at_rest && is_parked {
            member.entry.flight = None;
        } else if !is_at_rest {
            let until = Some(flight.since + stage.progress_deadline).filter(|_| !is_late);
            self.out.wait(WaitReason::EarlierRun, Some(member.cluster_name()), until, || {
                format!("{} holds a slot until its last sync has run its course", member.title())
            });
        }
    }

    /// Argo CD may overwrite the request, so it is made whenever the operation reads Running.
    pub(super) fn terminate(&mut self, i: usize) {
        if self.own_running(i).is_some_and(|running| running.can_be_terminated) || self.members[i].has_dry_run_to_end()
        {
            self.out.effects.push(Effect::Terminate(self.members[i].app.clone()));
        }
    }

    pub(super) fn describe_failure(&self, i: usize) -> String {
        let (member, stage) = (&self.members[i], self.stage_of(i));
        let ((Back::Failed(cause), _) | (_, Standing::Failed(cause))) = (member.entry.back, member.entry.standing)
        else {
            return member.title();
        };
        let said = aside(member.sync_trouble().unwrap_or_default());
        let predicate = match cause {
            Cause::Sync => format!("failed to sync{said}"),
            Cause::Degraded => "turned Degraded".to_owned(),
            Cause::Unwell => {
                let (limit, health) = (span(stage.progress_deadline), member.app.health);
                format!("was done, and then unwell for {limit}: it is {health:?}")
            }
            Cause::Unreachable => {
                format!("was done, and then its cluster did not answer for {}", span(stage.progress_deadline))
            }
            Cause::Deadline => {
                format!("was not done within {}{}", span(stage.progress_deadline), self.where_it_stuck(i))
            }
            Cause::Replaced => "was synced elsewhere by another operation".to_owned(),
            Cause::NotComparable if member.status == SyncStatus::Unknown || member.problem().is_some() => {
                format!("could not be compared within {}. {}", span(stage.progress_deadline), Self::why_unknown(member))
            }
            Cause::NotComparable => format!("could not be compared within {}", span(stage.progress_deadline)),
            Cause::Workload => format!("has a failed in-cluster rollout{}", self.workload_trouble(i)),
            Cause::Undone => "was undone".to_owned(),
            Cause::Check => {
                let mut checks = self.status.stages[self.leg_of(i)].checks.iter();
                let failed = checks.find(|check| check.verdict == Verdict::Fail);
                return format!("{}: {}", member.title(), failed.map_or("a check failed".to_owned(), describe_check));
            }
        };
        format!("{} {predicate}", member.title())
    }

    fn where_it_stuck(&self, i: usize) -> String {
        let (member, trouble) = (&self.members[i], self.workload_trouble(i));
        match member.sync_trouble() {
            _ if !trouble.is_empty() => trouble,
            _ if member.is_busy_for_others() => {
                format!(": someone else's operation was still running (to end it: {})", self.terminate_hint(i))
            }
            Some(said) => format!(": its sync did not finish (is the cluster reachable?){}", aside(said)),
            None => match member.dry_run_trouble() {
                Some(said) => format!(": its dry run did not succeed (is the cluster reachable?){}", aside(said)),
                None => format!(": it is {:?}", member.app.health),
            },
        }
    }
}

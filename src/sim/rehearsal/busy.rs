//! A branch that gets a commit at a steady rate, and when each stage passes each commit.
//!
//! The commits of a first period are measured. Commits go on landing after it, since a stage that is starved would
//! otherwise get its release as soon as the branch fell quiet.

use chrono::TimeDelta;

use super::Rehearsal;
use super::approver::Approver;
use crate::api::spec::OnNewRelease;
use crate::api::status::{RolloutStatus, Run};
use crate::api::strategy::Strategy;
use crate::model::Time;
use crate::sim::{Action, Change, Fact, Fleet, World};
use crate::view::Lane;

/// Pushes times apps that one mode can afford, and the fewest and the most pushes that it gets anyway.
const AFFORDABLE: usize = 12_000;
const FEWEST_PUSHES: usize = 40;
const MOST_PUSHES: usize = 600;
/// The fewest commits that are measured.
const SAMPLE: i64 = 10;
/// With windows, the period covers every day of the week.
const WEEK: TimeDelta = TimeDelta::days(7);
const LONG_WEEKEND: TimeDelta = TimeDelta::days(4);

/// When commits land. Of too many, several land in one push, at the time of the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    pub every: TimeDelta,
    pub commits_per_push: i64,
    /// The first so many pushes are measured, of at most `pushes`.
    pub measured: i64,
    pub pushes: i64,
}

/// What one stage got of the commits that are measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Service {
    /// How many it passed as a release of their own.
    pub releases: i64,
    /// How many it passed, by themselves or inside a later release.
    pub arrived: i64,
    /// From the commit until then. `None` if none arrived.
    pub mean_lead: Option<TimeDelta>,
    pub longest_lead: Option<TimeDelta>,
}

impl Branch {
    /// `alone` is how long one release takes on a quiet branch.
    pub fn new(every: TimeDelta, alone: TimeDelta, strategy: &Strategy, apps: usize) -> Self {
        let has_windows = strategy.stages.iter().any(|stage| !stage.windows.is_empty());
        let (period, slack) = if has_windows { (WEEK, LONG_WEEKEND) } else { Default::default() };
        // A commit may wait for a whole run to end before its own begins.
        let (period, after) = (period.max(alone * 6), slack + alone * 5 / 2);
        let commits_in = |length: TimeDelta| length.num_milliseconds() / every.num_milliseconds().max(1) + 1;
        let (measured, more) = (commits_in(period).max(SAMPLE), commits_in(after));
        let affordable = (AFFORDABLE / apps.max(1)).clamp(FEWEST_PUSHES, MOST_PUSHES) as i64;
        let commits_per_push = (measured + more - 1) / affordable + 1;
        let pushes = |commits: i64| (commits - 1) / commits_per_push + 1;
        Self { every, commits_per_push, measured: pushes(measured), pushes: pushes(measured) + pushes(more) }
    }

    pub fn measured_commits(self) -> i64 {
        self.measured * self.commits_per_push
    }

    /// So many intervals between two commits.
    pub fn time_of(self, commits: i64) -> TimeDelta {
        TimeDelta::try_milliseconds(self.every.num_milliseconds().saturating_mul(commits)).unwrap_or(TimeDelta::MAX)
    }

    /// Pushes are numbered from 1, and the first lands at once.
    fn lands(self, push: i64) -> TimeDelta {
        self.time_of((push - 1) * self.commits_per_push)
    }

    /// `passed` has each push that a stage passed as a release, in order, and when.
    fn service(self, passed: &[(i64, TimeDelta)]) -> Service {
        let lead = |push| passed.iter().find(|(later, _)| *later >= push).map(|(_, at)| *at - self.lands(push));
        let leads: Vec<_> = (1..=self.measured).filter_map(lead).collect();
        // The first commit of a push has waited this long for the last.
        let gathering = self.time_of(self.commits_per_push - 1);
        Service {
            releases: passed.iter().filter(|(push, _)| *push <= self.measured).count() as i64,
            arrived: leads.len() as i64 * self.commits_per_push,
            mean_lead: leads.iter().sum::<TimeDelta>().checked_div(leads.len() as i32).map(|it| it + gathering / 2),
            longest_lead: leads.iter().max().map(|it| *it + gathering),
        }
    }
}

impl Rehearsal<'_> {
    /// One for each stage, under this mode in place of the rollout's own.
    pub fn play_busy(&self, fleet: Fleet, branch: Branch, mode: OnNewRelease) -> Vec<Service> {
        let mut spec = self.spec.clone();
        spec.settings.on_new_release = Some(mode);
        let mut tally = Tally {
            world: Rehearsal { spec: &spec, ..*self }.world(fleet),
            approver: Approver::new(self.strategy),
            strategy: self.strategy,
            passed: vec![Vec::new(); self.strategy.stages.len()],
        };
        // The controller first records the fleet as it finds it.
        tally.play_until(self.start + TimeDelta::minutes(1));
        tally.world.began = tally.world.now();
        for push in 1..=branch.pushes {
            tally.world.act(Action::Commit(Change { branch: None, ..Change::to(&format!("{PUSH}{push}")) }));
            let Some(next) = tally.world.began.checked_add_signed(branch.lands(push + 1)) else { break };
            tally.play_until(next);
            if tally.passed.iter().all(|passed| passed.last().is_some_and(|(push, _)| *push >= branch.measured)) {
                break;
            }
        }
        tally.passed.iter().map(|passed| branch.service(passed)).collect()
    }
}

/// How the name of a push's revision begins. Its number follows.
const PUSH: &str = "push-";

struct Tally<'a> {
    world: World,
    approver: Approver<'a>,
    strategy: &'a Strategy,
    /// For each stage, the pushes that it has passed, and when.
    passed: Vec<Vec<(i64, TimeDelta)>>,
}

impl Tally<'_> {
    fn play_until(&mut self, end: Time) {
        while self.world.step(end) {
            for (at, fact) in std::mem::take(&mut self.world.timeline) {
                if let Fact::Status { status, .. } = fact {
                    self.note(&status, at - self.world.began);
                    self.approver.look_at(&status, at, &mut self.world);
                }
            }
        }
        self.world.agenda.now = end;
    }

    fn note(&mut self, status: &RolloutStatus, at: TimeDelta) {
        let push_of = |run: &Run| run.pins.iter().filter_map(|pin| pin.revision.strip_prefix(PUSH)?.parse().ok()).min();
        for (stage, passed) in self.strategy.stages.iter().zip(&mut self.passed) {
            // An earlier run that has passed its last stage is in the history already.
            let through = status.history.iter().rev().filter(|run| run.stands());
            let past_it = Lane::all(status).rev().filter(|lane| lane.has_passed(&stage.name)).map(|lane| lane.run);
            for push in through.chain(past_it).filter_map(push_of) {
                if passed.last().is_none_or(|(last, _)| *last < push) {
                    passed.push((push, at));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_arrives_with_the_first_release_that_holds_it() {
        let minutes = TimeDelta::minutes;
        let branch = Branch { every: minutes(10), commits_per_push: 1, measured: 4, pushes: 9 };
        // The commits land at 0, 10, 20 and 30, and so take 25, 50, 40 and 70.
        let passed = [(1, minutes(25)), (3, minutes(60)), (6, minutes(100))];
        let want =
            Service { releases: 2, arrived: 4, mean_lead: Some(minutes(185) / 4), longest_lead: Some(minutes(70)) };
        assert_eq!(branch.service(&passed), want);
        assert_eq!(branch.service(&passed[..2]).arrived, 3);
        assert_eq!(branch.service(&[]), Service { releases: 0, arrived: 0, mean_lead: None, longest_lead: None });
    }
}

//! How long changes are gathered before a rollout is planned again.
//!
//! It counts from the last plan, not from the last change, so a busy fleet cannot put a plan off.

use std::sync::Arc;
use std::time::Duration;

use super::cache::Urgency;

const LONGEST: Duration = Duration::from_millis(250);
/// Chatter mostly changes the counts, which are stored no more often than this.
const LONGEST_FOR_CHATTER: Duration = Duration::from_secs(1);
/// With 50 clusters in flight, their admissions share four writes a second.
const PER_CLUSTER: Duration = Duration::from_millis(5);
/// A step can take two plans, one to ask for a fresh reading and one to approve, and has 250 ms in all.
const LONGEST_FOR_A_STEP: Duration = Duration::from_millis(40);

/// `cost` and `in_flight` are those of the last plan.
pub fn gather(urgency: Urgency, cost: Duration, in_flight: usize) -> Duration {
    // A rollout spends about one part in `share` on planning.
    let (share, longest) = match urgency {
        Urgency::Chatter => (500, LONGEST_FOR_CHATTER),
        Urgency::Routine => (100, LONGEST),
        Urgency::Progress | Urgency::Edit => (25, LONGEST),
    };
    let rest = cost.saturating_mul(share);
    let wait = match (urgency, in_flight) {
        (Urgency::Edit, _) | (Urgency::Progress, 0 | 1) => Duration::ZERO,
        (_, 0 | 1) => rest,
        _ => rest.max(PER_CLUSTER.saturating_mul(in_flight.try_into().unwrap_or(u32::MAX))),
    };
    wait.min(longest)
}

/// As [`gather`], for a rollout that follows workloads. It still spends no more than a fifth of its time on planning.
pub fn gather_between_steps(urgency: Urgency, cost: Duration, in_flight: usize) -> Duration {
    let wait = gather(urgency, cost, in_flight);
    match urgency {
        Urgency::Progress => wait.min(cost.saturating_mul(4).max(LONGEST_FOR_A_STEP)),
        _ => wait,
    }
}

/// Waking for one event costs more than reading it, so the watch of the apps may let them gather for this long.
const WATCH_REST: Duration = Duration::from_millis(50);

/// Counts the rollouts that have clusters in flight. Each holds a [`Busy`] for as long as it has.
#[derive(Default)]
pub struct Traffic {
    /// Its news is gathered for the longest time anyway.
    patient: Arc<()>,
    eager: Arc<()>,
}

pub struct Busy {
    _counted: Arc<()>,
}

impl Traffic {
    pub fn enter(&self, in_flight: usize, follows_workloads: bool) -> Option<Busy> {
        let is_patient = !follows_workloads && gather(Urgency::Progress, Duration::ZERO, in_flight) == LONGEST;
        (in_flight > 0).then(|| Busy { _counted: if is_patient { &self.patient } else { &self.eager }.clone() })
    }

    pub fn busy_rollouts(&self) -> usize {
        Arc::strong_count(&self.patient) + Arc::strong_count(&self.eager) - 2
    }

    /// For how long the watch of the apps may rest once it has nothing more to read. One canary in flight ends that.
    pub fn watch_rest(&self) -> Option<Duration> {
        (Arc::strong_count(&self.patient) > 1 && Arc::strong_count(&self.eager) == 1).then_some(WATCH_REST)
    }
}

/// Up to so many rollouts may have clusters in flight before any of them slows down for the others.
const CROWD: usize = 20;

/// What a rollout adds to its waits while many are busy and its writes are slow. Each plan is cheap by itself, so
/// otherwise a backlog would spread out every rollout's news, and each piece would get a plan and a write of its own.
#[derive(Clone, Copy, Default)]
pub struct Backlog(Duration);

impl Backlog {
    /// `write` is how long the rollout's last status write took.
    pub fn new(busy_rollouts: usize, write: Duration) -> Self {
        Self(if busy_rollouts > CROWD { write.min(Duration::from_secs(1)) } else { Duration::ZERO })
    }

    pub fn before_a_plan(self, urgency: Urgency, in_flight: usize) -> Duration {
        match (urgency, in_flight) {
            (Urgency::Edit, _) | (Urgency::Progress, 0 | 1) => Duration::ZERO,
            (Urgency::Chatter, _) => self.0 * 8,
            _ => self.0 * 4,
        }
    }

    /// Before a status that no effect rests on is stored.
    pub fn before_a_lazy_write(self) -> Duration {
        self.0 * 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_slows_only_a_crowd_and_neither_a_person_nor_a_canary() {
        let cases = [
            (20, 500, Urgency::Progress, 5, 0),
            (21, 500, Urgency::Progress, 5, 2_000),
            (200, 500, Urgency::Progress, 1, 0),
            (200, 500, Urgency::Edit, 5, 0),
            (200, 18_000, Urgency::Chatter, 5, 8_000),
        ];
        for (busy, write, urgency, in_flight, want) in cases {
            let wait = Backlog::new(busy, Duration::from_millis(write)).before_a_plan(urgency, in_flight);
            assert_eq!(wait.as_millis(), want, "{busy} rollouts, {urgency:?}");
        }
    }

    #[test]
    fn the_watch_rests_only_while_every_busy_rollout_has_many_clusters_in_flight() {
        let traffic = Traffic::default();
        let _idle = traffic.enter(0, false);
        assert_eq!((traffic.busy_rollouts(), traffic.watch_rest()), (0, None));
        let _wide = traffic.enter(50, false);
        assert_eq!((traffic.busy_rollouts(), traffic.watch_rest()), (1, Some(WATCH_REST)));
        for (in_flight, follows_workloads) in [(1, false), (49, false), (100, true)] {
            let _eager = traffic.enter(in_flight, follows_workloads);
            assert_eq!((traffic.busy_rollouts(), traffic.watch_rest()), (2, None), "{in_flight}");
        }
        assert_eq!(traffic.watch_rest(), Some(WATCH_REST));
    }

    #[test]
    fn only_what_can_wait_is_gathered() {
        let cases = [
            ("a canary is never kept waiting", Urgency::Progress, 40, 1, 0),
            ("nor is a person", Urgency::Edit, 40, 1000, 0),
            ("bystanders wait for the cost", Urgency::Chatter, 1, 1, 500),
            ("and a second at most", Urgency::Chatter, 40, 1000, 1000),
            ("a drain does not wait as long", Urgency::Routine, 40, 1000, 250),
            ("a few clusters wait a little", Urgency::Progress, 0, 3, 15),
            ("a costly plan waits longer", Urgency::Progress, 4, 3, 100),
            ("but never above the limit", Urgency::Progress, 40, usize::MAX, 250),
        ];
        for (rule, urgency, cost, in_flight, want) in cases {
            let wait = gather(urgency, Duration::from_millis(cost), in_flight);
            assert_eq!(wait.as_millis(), want, "{rule}");
        }
    }

    #[test]
    fn a_step_waits_little_however_many_clusters_are_in_flight() {
        let wait = |urgency, cost| gather_between_steps(urgency, Duration::from_millis(cost), 100).as_millis();
        assert_eq!(
            [wait(Urgency::Progress, 2), wait(Urgency::Progress, 30), wait(Urgency::Routine, 2)],
            [40, 120, 250]
        );
    }
}

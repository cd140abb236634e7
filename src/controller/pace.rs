//! How long changes are gathered before a rollout is planned again.
//!
//! It counts from the last plan, not from the last change, so a busy fleet cannot put a plan off.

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

#[cfg(test)]
mod tests {
    use super::*;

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

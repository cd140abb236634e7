//! A good release on a fleet that keeps scaling. It must not fail, and must not take much longer.

use chrono::TimeDelta;
use serde_json::json;

use super::rehearsal::invent;
use super::{Action, Change, Timing, World};
use crate::api::status::Outcome;
use crate::api::validate;
use crate::model::Time;

/// Each cluster is Progressing this long, once an hour.
const SCALING: TimeDelta = TimeDelta::seconds(60);
const HOURS: i32 = 8;
/// The most that scaling may slow the release down.
const SLOWDOWN: f64 = 1.5;

/// Prints both durations for each budget. False if the release fails, or is slowed down too much.
pub fn holds(clusters: usize) -> bool {
    let mut holds = true;
    for budget in ["5", "10%"] {
        let (still, scaling) = (release(clusters, budget, false), release(clusters, budget, true));
        let ratio = still.zip(scaling).map(|(still, scaling)| scaling.as_seconds_f64() / still.as_seconds_f64());
        let [still, scaling] =
            [still, scaling].map(|it| it.map_or("no success".to_owned(), |it| format!("{} s", it.num_seconds())));
        println!("{clusters} clusters, maxUnavailable {budget}: {still} when still, {scaling} when scaling");
        holds &= ratio.is_some_and(|ratio| ratio <= SLOWDOWN);
    }
    holds
}

/// How long the run took, in simulated time. `None` unless it succeeded while the fleet was still scaling.
fn release(clusters: usize, budget: &str, scales: bool) -> Option<TimeDelta> {
    let stage =
        |name: &str, share: &str| json!({"name": name, "maxClusters": share, "maxUnavailable": budget, "bake": "30m"});
    let stages = [stage("canary", "1"), stage("a tenth", "10%"), stage("everywhere", "100%")];
    let spec = serde_json::from_value(json!({"sourceRef": {"name": "web"}, "stages": stages})).ok()?;
    let fleet = invent::fleet(&validate::resolve(&spec, None).ok()?, clusters, 1);
    let timing = Timing { gather: 250, ..Timing::default() };
    let mut world = World::new(fleet, timing, Time::UNIX_EPOCH + TimeDelta::days(21_000), 0);
    world.add_rollout("web", spec);
    world.act_after(TimeDelta::minutes(1), Action::Commit(Change::to("v2")));
    let mut random = fastrand::Rng::with_seed(1);
    for app in world.app_ids.keys().filter(|_| scales).cloned().collect::<Vec<_>>() {
        let first = TimeDelta::seconds(random.i64(10..3_610));
        for hour in 0..HOURS {
            world.act_after(first + TimeDelta::hours(1) * hour, Action::Scale(app.clone(), SCALING));
        }
    }
    while world.step(world.began + TimeDelta::hours(1) * HOURS) {
        world.timeline.clear();
        let run = world.hub.rollouts[0].status.run.as_ref().filter(|run| run.number == 2);
        if let Some((run, ended_at)) = run.and_then(|run| Some((run, run.ended_at?))) {
            return (run.outcome == Some(Outcome::Succeeded)).then(|| ended_at - run.started_at);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_good_release_on_a_fleet_that_keeps_scaling_succeeds_in_good_time() {
        assert!(super::holds(60));
    }
}

//! `onNewRelease: Pipeline`: stages that select the same clusters, and so share them between runs.

use super::pipeline::ramp;
use super::*;

#[test]
fn a_busy_canary_does_not_keep_the_only_slot_from_the_last_stage() {
    for (first, waves) in [("maxClusters: 1", 4), ("maxClusters: 2, maxUnavailable: 2", 2)] {
        let mut s = ramp(&format!("{{name: a, minHealthy: 5m, {first}}}, {{name: b, minHealthy: 5m}}"));
        s.release("v2").until(|s| s.stages()[0] == StageState::Passed && s.run_number() == 2);
        for minute in 0..waves * 6 {
            s.release(&format!("v{}", minute + 3)).run("1m");
        }
        assert_eq!(s.outcome_of(2), Some(crate::api::status::Outcome::Succeeded), "{first}");
    }
}

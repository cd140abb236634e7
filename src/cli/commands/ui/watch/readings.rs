//! The recent values of each check. A status holds only the latest, so these are the ones that this process has seen.

use std::collections::BTreeMap;

use crate::api::status::{CheckStatus, StageStatus};
use crate::view::Rollout;

const KEPT: usize = 24;

/// By run, stage and check. Oldest first.
#[derive(Default)]
pub struct Readings(BTreeMap<(u32, String, String), Vec<CheckStatus>>);

impl Readings {
    /// Those of runs that have left their stages are dropped.
    pub fn after(before: Option<&Self>, rollout: &Rollout) -> Self {
        let mut all = BTreeMap::new();
        for lane in rollout.lanes() {
            for (stage, check) in lane.stages.iter().flat_map(|stage| stage.checks.iter().map(move |it| (stage, it))) {
                let mut seen = before.map_or(&[][..], |before| before.of(lane.number(), stage, check)).to_vec();
                if !check.value.is_empty() && seen.last() != Some(check) {
                    seen.push(check.clone());
                    seen.drain(..seen.len().saturating_sub(KEPT));
                }
                all.insert((lane.number(), stage.title(), check.name.clone()), seen);
            }
        }
        Self(all)
    }

    pub fn of(&self, run: u32, stage: &StageStatus, check: &CheckStatus) -> &[CheckStatus] {
        self.0.get(&(run, stage.title(), check.name.clone())).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{rollout, run};

    #[test]
    fn a_check_keeps_its_last_few_values_and_a_new_run_begins_without_any() {
        let mut readings = Readings::default();
        let mut see = |number, value: usize| {
            let stages = json!([{"name": "canary", "checks": [{"name": "errors", "value": value.to_string()}]}]);
            let rollout = rollout(json!({"run": run(number, &[]), "stages": stages}));
            readings = Readings::after(Some(&readings), &rollout);
            assert_eq!(readings.0.len(), 1);
            let stage = &rollout.status.stages[0];
            Vec::from_iter(readings.of(number, stage, &stage.checks[0]).iter().map(|it| it.value.clone()))
        };
        assert_eq!([1, 1, 2].map(|value| see(7, value).join(" ")), ["1", "1", "1 2"]);
        assert_eq!((0..100).map(|value| see(7, value).len()).max(), Some(KEPT));
        assert_eq!(see(8, 5), ["5"]);
    }
}

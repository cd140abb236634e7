//! Which of several runs an approval or a promotion is for, when `--run` does not say.

use anyhow::{Result, bail};

use super::flags::require_run;
use crate::view::{Lane, Rollout};

/// The run that waits for this approval. For a stage that none waits at, the run that will come to it first.
pub fn to_approve<'a>(
    rollout: &'a Rollout,
    run: Option<u32>,
    stage: Option<&str>,
    cluster: Option<&str>,
) -> Result<Lane<'a>> {
    if let Some(lane) = named(rollout, run)? {
        return Ok(lane);
    }
    let oldest_first = || rollout.lanes().rev().filter(|lane| lane.is_under_way());
    let waits_at = |lane: Lane<'a>| {
        let at_a_step = lane.waiting_steps().any(|it| cluster.is_none_or(|cluster| cluster == it.cluster));
        let of_step = lane.current_stage().filter(|_| at_a_step).map(|it| it.name.as_str());
        let at = of_step.or(lane.stage_to_approve().filter(|_| cluster.is_none()))?;
        stage.is_none_or(|stage| stage == at).then_some((lane, at))
    };
    let waiting: Vec<_> = oldest_first().filter_map(waits_at).collect();
    match (waiting.as_slice(), stage) {
        ([(lane, _)], _) | ([(lane, _), ..], Some(_)) => Ok(*lane),
        ([], _) => {
            // The status may have no room to list the cluster's step.
            let has_steps = oldest_first().find(|lane| stage.is_none() && lane.waiting_steps().next().is_some());
            let is_next = stage.and_then(|stage| oldest_first().find(|lane| !lane.has_passed(stage)));
            has_steps.or(is_next).map_or_else(|| rollout.latest_lane(), Ok)
        }
        (several, None) => {
            let each = several.iter().map(|(lane, stage)| format!("run {} at stage {stage}", lane.number()));
            let each = Vec::from_iter(each).join(", ");
            bail!("several runs of {} wait for approval ({each}): choose with --stage or --run", rollout.name)
        }
    }
}

/// The run that is in this stage, or else the latest.
pub fn to_promote<'a>(rollout: &'a Rollout, run: Option<u32>, stage: &str) -> Result<Lane<'a>> {
    let is_in_it = |lane: &Lane| lane.is_under_way() && lane.open_stage().is_some_and(|open| open.name == stage);
    named(rollout, run)?.or(rollout.lanes().find(is_in_it)).map_or_else(|| rollout.latest_lane(), Ok)
}

fn named(rollout: &Rollout, run: Option<u32>) -> Result<Option<Lane<'_>>> {
    rollout.latest_run()?;
    run.map_or(Ok(()), |run| require_run(rollout, run))?;
    Ok(run.and_then(|run| rollout.lane(run)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::pipeline;

    fn told(lane: Result<Lane>) -> String {
        lane.map_or_else(|error| error.to_string(), |lane| format!("is {}", lane.number()))
    }

    #[test]
    fn an_approval_goes_to_the_run_that_waits_for_it() {
        let queue = pipeline(&[(8, "canary", "Bake"), (7, "prod", "Turn"), (5, "prod", "Approval")]);
        let two = pipeline(&[(8, "canary", "Bake"), (7, "staging", "Approval"), (5, "prod", "Approval")]);
        let failed = pipeline(&[(7, "canary", "Failed"), (5, "prod", "Approval")]);
        let baking = pipeline(&[(7, "canary", "Bake"), (5, "staging", "Bake")]);
        let mut steps = pipeline(&[(7, "canary", "StepApproval"), (5, "prod", "StepApproval")]);
        let step = |cluster, run: Option<u32>| json!({"cluster": cluster, "run": run, "object": "", "state": "", "needsApproval": true});
        steps.status.workloads = serde_json::from_value(json!([step("a", None), step("b", Some(5))])).unwrap();
        let cases = [
            ("the one that has the stage", &queue, None, None, None, "is 5"),
            ("the same, by its stage", &queue, None, Some("prod"), None, "is 5"),
            ("the one behind it, by number", &queue, Some(7), None, None, "is 7"),
            (
                "never one that was superseded",
                &queue,
                Some(6),
                None,
                None,
                "latest run of web is 8 (under way: 5, 7, 8)",
            ),
            ("no guess between two stages", &two, None, None, None, "(run 5 at stage prod, run 7 at stage staging)"),
            ("the stage tells them apart", &two, None, Some("staging"), None, "is 7"),
            ("one that outlives the latest", &failed, None, None, None, "is 5"),
            ("ahead of time, the next to come", &baking, None, Some("prod"), None, "is 5"),
            ("an earlier run's step", &steps, None, None, Some("b"), "is 5"),
            ("the latest run's step", &steps, None, None, Some("a"), "is 7"),
            ("no guess between two runs' steps", &steps, None, None, None, "choose with --stage or --run"),
        ];
        for (rule, rollout, run, stage, cluster, want) in cases {
            let got = told(to_approve(rollout, run, stage, cluster));
            assert!(got.contains(want), "{rule}: {got}");
        }
    }

    #[test]
    fn a_promotion_goes_to_the_run_that_is_in_the_stage() {
        let rollout = pipeline(&[(8, "canary", "Bake"), (7, "prod", "Turn"), (5, "prod", "Bake")]);
        let chosen = |run, stage| told(to_promote(&rollout, run, stage));
        assert_eq!([chosen(None, "prod"), chosen(None, "canary"), chosen(Some(7), "prod")], ["is 5", "is 8", "is 7"]);
    }
}

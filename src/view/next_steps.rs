//! The commands to suggest, the one that fits best first.

use super::invocation::Invocation;
use super::lane::Lane;
use super::rollout::Rollout;
use crate::api::status::{Outcome, Phase, Run, WaitReason};

/// Each names its run, so that it is refused if it is pasted after that run has given way.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub verb: &'static str,
    pub run: u32,
    pub stage: Option<&'a str>,
    pub only: bool,
}

pub fn commands(rollout: &Rollout, invocation: &Invocation) -> Vec<String> {
    let command = |Step { verb, run, stage, only }| {
        let run = run.to_string();
        let stage = stage.into_iter().flat_map(|stage| ["--stage", stage]);
        invocation.command(verb, rollout, &Vec::from_iter(stage.chain(["--run", &run]).chain(only.then_some("--only"))))
    };
    steps(rollout).into_iter().map(command).collect()
}

pub fn steps(rollout: &Rollout) -> Vec<Step<'_>> {
    let status = &rollout.status;
    let step = |verb, run| Step { verb, run, stage: None, only: false };
    let mut steps = Vec::new();
    if rollout.is_paused_by_request() {
        let run = rollout.paused_run().filter(|run| rollout.is_under_way(*run));
        steps.push(step("resume", run.unwrap_or(rollout.run_number())));
    }
    let is_stopped = rollout.wait_reason() == Some(WaitReason::Retry) || status.phase == Phase::Failed;
    if let Some(run) = status.run.as_ref().filter(|_| is_stopped) {
        // Without `--only`, taking back the run that failed would also take back the older ones, which have not.
        let only = |verb| verb == "rollback" && !status.earlier_runs.is_empty();
        steps
            .extend(after_a_stop(rollout, run).iter().map(|&verb| Step { only: only(verb), ..step(verb, run.number) }));
    }
    for lane in rollout.lanes().rev() {
        let stage = lane.stage_to_approve().or_else(|| lane.unapproved_ahead().and_then(Lane::stage_to_approve));
        if stage.is_some() || waits_at_a_step(lane) {
            steps.push(Step { stage, ..step("approve", lane.number()) });
        }
    }
    steps
}

fn waits_at_a_step(lane: Lane) -> bool {
    lane.wait_reason() == Some(WaitReason::StepApproval)
}

/// Until a newer release has landed, `retry` would send out the one that failed again.
fn after_a_stop(rollout: &Rollout, run: &Run) -> &'static [&'static str] {
    let has_newer = rollout.status.newer_release;
    match &run.rollback {
        Some(rollback) if rollback.failed > 0 => &["rollback", "retry"],
        None if run.outcome == Some(Outcome::Failed) => match has_newer {
            true => &["retry", "rollback"],
            false => &["rollback", "retry"],
        },
        _ if has_newer => &["retry"],
        _ => &["history", "retry"],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::view::fixtures::{at, invocation, pipeline, rollout, run};

    #[test]
    fn retry_comes_first_only_once_a_newer_release_has_landed() {
        let back = |failed: u32| json!({"startedAt": at(0), "endedAt": at(0), "failed": failed});
        let cases = [
            ("it failed", json!({}), false, "rollback retry"),
            ("it was aborted, and is fixed", json!({"held": true}), true, "retry rollback"),
            ("it was rolled back", json!({"held": true, "rollback": back(0)}), false, "history retry"),
            ("it was rolled back, and is fixed", json!({"held": true, "rollback": back(0)}), true, "retry"),
            ("its rollback failed", json!({"held": true, "rollback": back(1)}), false, "rollback retry"),
        ];
        for (rule, fields, has_newer, verbs) in cases {
            let rollout = rollout(json!({
                "newerRelease": has_newer, "waitingOn": {"reason": "Retry", "since": at(0)},
                "run": run(7, &[json!({"outcome": "Failed"}), fields]),
            }));
            let want = Vec::from_iter(verbs.split(' ').map(|verb| format!("echelon {verb} web --run 7")));
            assert_eq!(commands(&rollout, &invocation()), want, "{rule}");
        }
    }

    #[test]
    fn an_approval_is_for_the_stage_that_waits_even_if_it_has_passed() {
        let suggested = |stage: Value| {
            let rollout = rollout(json!({
                "waitingOn": {"reason": "Approval", "since": at(0), "stage": stage}, "run": run(7, &[]),
                "stages": [{"name": "canary", "state": "Unchanged"}, {"name": "prod", "state": "Progressing"}],
            }));
            commands(&rollout, &invocation())
        };
        assert_eq!(suggested(json!("canary")), ["echelon approve web --stage canary --run 7"]);
        assert_eq!(suggested(Value::Null), ["echelon approve web --stage prod --run 7"]);
    }

    #[test]
    fn each_command_names_the_run_that_it_is_for() {
        let suggested = |lanes: &[_]| commands(&pipeline(lanes), &invocation()).join("; ").replace("echelon ", "");
        assert_eq!(
            suggested(&[(8, "canary", "Bake"), (7, "prod", "Turn"), (5, "prod", "Approval")]),
            "approve web --stage prod --run 5; approve web --stage prod --run 7"
        );
        assert_eq!(suggested(&[(7, "prod", "Turn"), (5, "prod", "Bake")]), "");
        assert_eq!(
            suggested(&[(7, "canary", "Failed"), (5, "prod", "Approval")]),
            "rollback web --run 7 --only; retry web --run 7; approve web --stage prod --run 5"
        );
    }

    #[test]
    fn the_pause_of_one_run_is_lifted_by_its_number_and_holds_the_later_ones_once_it_has_ended() {
        let mut rollout = pipeline(&[(7, "canary", "Bake"), (5, "prod", "Resume")]);
        for (pause, want) in [("5/only", ["echelon resume web --run 5"]), ("4/only", ["echelon resume web --run 7"])] {
            rollout.annotations.insert("echelon.dev/pause".into(), pause.into());
            assert_eq!(commands(&rollout, &invocation()), want);
        }
    }
}

//! The commands to suggest, the one that fits best first.

use super::invocation::Invocation;
use super::rollout::Rollout;
use crate::api::status::{Outcome, Phase, Run, WaitReason};

/// Each names the run, so that it is refused if it is pasted after another has begun.
pub fn commands(rollout: &Rollout, invocation: &Invocation) -> Vec<String> {
    let status = &rollout.status;
    let command = |verb: &str, arguments: &[&str]| invocation.command_for_run(verb, rollout, arguments);
    let mut commands = Vec::new();
    if rollout.is_paused_by_request() {
        commands.push(command("resume", &[]));
    }
    match (rollout.wait_reason(), rollout.stage_to_approve()) {
        (_, Some(stage)) => commands.push(command("approve", &["--stage", stage])),
        (Some(WaitReason::StepApproval), _) => commands.push(command("approve", &[])),
        (reason, _) if reason == Some(WaitReason::Retry) || status.phase == Phase::Failed => {
            let verbs = status.run.iter().flat_map(|run| after_a_stop(rollout, run));
            commands.extend(verbs.map(|verb| command(verb, &[])));
        }
        _ => {}
    }
    commands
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
    use crate::view::fixtures::{at, invocation, rollout, run};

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
}

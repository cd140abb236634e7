//! The health check and the actions of `examples/argocd`, run by Argo CD's own Lua.

use std::collections::BTreeMap;

use serde_json::Value;
use testbed::chart::ROOT;
use testbed::json_api::{APPLICATION, ROLLOUT, parse_yaml, text};
use testbed::manifests::{self, merged, stage};
use testbed::{Fleet, NAMESPACE, run};

use crate::chart::until_app;
use crate::prelude::*;

const SERVER: &str = "system:serviceaccount:argocd:argocd-server";

fn settings() -> String {
    format!("{ROOT}/examples/argocd/argocd-cm.yaml")
}

/// What `argocd admin settings resource-overrides COMMAND ROLLOUT ARGS` prints.
async fn overrides(test: &Test, command: &str, rollout: &Value, args: &[&str]) -> Result<String> {
    let sandbox = &test.bed.hub.sandbox;
    let mut argocd = sandbox.command("argocd");
    argocd.args(["admin", "settings", "resource-overrides", command]);
    argocd.arg(sandbox.file("rollout.yaml", rollout.to_string())?);
    argocd.args(args).args(["--argocd-cm-path", &settings()]);
    run(argocd, "").await?.success()
}

/// The annotations that an action adds or changes, and as `null` those it removes. It must change nothing else.
async fn action(test: &Test, rollout: &Value, name: &str) -> Result<Value> {
    let diff = overrides(test, "run-action", rollout, &[name]).await?;
    let mut annotations = BTreeMap::new();
    for line in diff.lines() {
        let Some((side @ ("<" | ">"), entry)) = line.split_once(' ') else {
            continue;
        };
        if entry.trim() == "annotations:" {
            continue;
        }
        assert!(entry.trim().starts_with("echelon.dev/"), "{name} changes more:\n{diff}");
        for (key, value) in parse_yaml(entry.trim())?[0].as_object().into_iter().flatten() {
            let slot = annotations.entry(key.clone()).or_insert(Value::Null);
            if side == ">" {
                *slot = value.clone();
            }
        }
    }
    Ok(json!(annotations))
}

async fn enabled_buttons(test: &Test, rollout: &Value) -> Result<String> {
    let table = overrides(test, "list-actions", rollout, &[]).await?;
    let enabled = table.lines().filter_map(|row| Some(row.trim().strip_suffix("false")?.trim()));
    Ok(enabled.collect::<Vec<_>>().join(" "))
}

fn rollout(status: Value) -> Value {
    // An empty object is what Lua is apt to hand back as a list.
    let spec = json!({"stages": [{"name": "prod", "clusters": {"selector": {}}}]});
    let usual = json!({"observedGeneration": 2, "message": "the message", "run": {"number": 7}});
    let stored = json!({"metadata": {"generation": 2, "resourceVersion": "41"}, "status": merged(usual, &status)});
    merged(manifests::rollout("web", &spec), &stored)
}

#[test]
fn every_phase_has_its_health_and_its_buttons() {
    shared(async |test| {
        let phase = |phase| json!({"phase": phase});
        let waiting = |reason| json!({"phase": "Waiting", "waitingOn": {"reason": reason}});
        let ended = |phase, outcome| json!({"phase": phase, "run": {"outcome": outcome}});
        let stalled = json!({"phase": "Initial", "run": null, "conditions": [{"type": "Stalled", "status": "True"}]});
        for (status, health, buttons) in [
            (json!({"phase": "Initial", "run": null}), "Progressing", "pause"),
            (stalled, "Degraded", "pause"),
            (ended("Healthy", "Succeeded"), "Healthy", "pause rollback"),
            (phase("Progressing"), "Progressing", "abort pause rollback"),
            (waiting("Bake"), "Progressing", "abort pause promote rollback"),
            (
                merged(waiting("Bake"), &json!({"waitingOn": {"cluster": "a"}})),
                "Progressing",
                "abort pause promote rollback",
            ),
            (waiting("Approval"), "Suspended", "abort approve pause rollback"),
            (waiting("Dependency"), "Suspended", "abort pause rollback"),
            (phase("Paused"), "Suspended", "abort resume rollback"),
            (ended("Failed", "Failed"), "Degraded", "pause retry rollback"),
            (ended("RollingBack", "Failed"), "Degraded", "pause"),
            (ended("RolledBack", "Failed"), "Degraded", "pause retry"),
            (json!({"phase": "Terminating", "run": null}), "Progressing", "pause"),
        ] {
            let mut rollout = rollout(status.clone());
            if status["phase"] == "Paused" {
                rollout["metadata"]["annotations"] = json!({"echelon.dev/pause": "7"});
            }
            let printed = overrides(test, "health", &rollout, &[]).await?;
            assert_eq!(printed.trim(), format!("STATUS: {health}\nMESSAGE: the message"), "{status}");
            assert_eq!(enabled_buttons(test, &rollout).await?, buttons, "{status}");
        }
        let mut asked = rollout(waiting("Approval"));
        asked["metadata"]["annotations"] = json!({"echelon.dev/rollback": "7/3", "echelon.dev/approve": "6/prod"});
        asked["status"]["requests"] = json!([{"verb": "approve", "value": "6/prod"}]);
        assert_eq!(enabled_buttons(test, &asked).await?, "abort approve pause", "a rollback has no answer yet");

        let stale = rollout(json!({"phase": "Healthy", "observedGeneration": 1}));
        for unread in [merged(stale.clone(), &json!({"status": null})), stale] {
            assert!(overrides(test, "health", &unread, &[]).await?.contains("STATUS: Progressing"));
            assert!(overrides(test, "list-actions", &unread, &[]).await?.contains("pause"));
        }
        Ok(())
    });
}

#[test]
fn an_approval_names_the_open_stage_and_the_earliest_waiting_step() {
    shared(async |test| {
        let rollout = rollout(json!({
            "waitingOn": {"reason": "StepApproval"},
            "stages": [{"name": "dev", "state": "Skipped"}, {"name": "canary", "state": "Passed"}, {"name": "prod EU", "state": "Progressing"}, {"name": "rest"}],
            "workloads": [{"step": 3, "needsApproval": true}, {"step": 2, "needsApproval": true}, {"step": 1}],
        }));
        let expected = json!({
            "echelon.dev/approve": "7/prod EU/step/2",
            "echelon.dev/approve-by": SERVER,
            "echelon.dev/approve-id": "41",
            "echelon.dev/approve-reason": "Argo CD action",
        });
        assert_eq!(action(test, &rollout, "approve").await?, expected);
        let catching_up = merged(rollout, &json!({"status": {"waitingOn": {"reason": "Approval", "stage": "canary"}}}));
        assert_eq!(action(test, &catching_up, "approve").await?["echelon.dev/approve"], "7/canary");
        Ok(())
    });
}

#[test]
fn with_several_runs_the_buttons_act_on_the_one_that_waits() {
    shared(async |test| {
        let earlier = |number: u32, reason: &str, state: &str| {
            json!({
                "run": {"number": number}, "message": format!("run {number} waits"), "waitingOn": {"reason": reason},
                "stages": [{"name": "canary", "state": "Passed"}, {"name": "prod", "state": state}],
            })
        };
        let behind = |reason, state, latest: Value| {
            let status = json!({
                "phase": "Waiting", "waitingOn": {"reason": reason, "run": 5},
                "stages": [{"name": "canary", "state": "Baking"}, {"name": "prod"}],
                "earlierRuns": [earlier(6, "Turn", "Pending"), earlier(5, reason, state)],
                "workloads": [{"step": 1, "needsApproval": true}, {"step": 3, "needsApproval": true, "run": 5}],
            });
            rollout(merged(status, &latest))
        };
        let failed =
            json!({"phase": "RolledBack", "run": {"outcome": "Failed"}, "waitingOn": {"reason": "Retry", "run": null}});
        let outlives = behind("Approval", "Progressing", failed);
        for (rollout, buttons, verb, request) in [
            (&behind("Approval", "Progressing", json!({})), "abort approve pause rollback", "approve", "5/prod"),
            (
                &behind("StepApproval", "Progressing", json!({})),
                "abort approve pause rollback",
                "approve",
                "5/prod/step/3",
            ),
            (&behind("Bake", "Baking", json!({})), "abort pause promote rollback", "promote", "5/prod"),
            (&outlives, "abort approve pause retry rollback", "approve", "5/prod"),
        ] {
            assert_eq!(enabled_buttons(test, rollout).await?, buttons, "{rollout}");
            assert_eq!(action(test, rollout, verb).await?[format!("echelon.dev/{verb}")], request, "{rollout}");
        }
        let health = overrides(test, "health", &outlives, &[]).await?;
        assert_eq!(health.trim(), "STATUS: Degraded\nMESSAGE: the message. Meanwhile run 5 waits");

        let mut one_paused = behind("Resume", "Progressing", json!({}));
        one_paused["metadata"]["annotations"] = json!({"echelon.dev/pause": "5/only"});
        assert_eq!(enabled_buttons(test, &one_paused).await?, "abort pause resume rollback");
        assert_eq!(action(test, &one_paused, "pause").await?["echelon.dev/pause"], "7");
        Ok(())
    });
}

/// Does what Argo CD's server does on a click: runs the action on the live object, and patches it in its own name.
async fn click(test: &Test, fleet: &Fleet, button: &str) -> Result<()> {
    let live = fleet.hub().get(ROLLOUT, NAMESPACE, &fleet.name).await?;
    let patch = json!({"metadata": {"annotations": action(test, &live, button).await?}}).to_string();
    let mut args = vec!["patch", "progressiverollouts.echelon.dev", &fleet.name, "--type=merge", "--patch", &patch];
    args.extend(["--as", SERVER, "--as-group=system:masters"]);
    test.bed.hub.server.kubectl(&args, "").await?.success().map(drop)
}

#[test]
fn a_rollout_that_argo_cd_manages_is_driven_to_its_end_by_the_buttons() {
    shared(async |test| {
        test.echelon().await?;
        let hub = &test.bed.hub;
        let stages =
            json!({"stages": [stage("canary", json!({})), stage("prod", json!({"approval": "Manual", "bake": "1h"}))]});
        let fleet = test.fleet_without_rollout(FleetSpec::small().rollout(stages)).await?;
        let git = testbed::GitRepo::create(&hub.sandbox, "rollouts").await?;
        git.write("rollout.json", fleet.rollout_manifest())?;
        git.commit("Add the rollout").await?;
        let manager = format!("manager-of-{}", fleet.name);
        let app = json!({
            "apiVersion": APPLICATION.0, "kind": APPLICATION.1, "metadata": {"name": manager, "namespace": NAMESPACE},
            "spec": {
                "project": "default",
                "source": {"repoURL": git.url(), "targetRevision": "main", "path": "."},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": NAMESPACE},
                "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
            },
        });
        hub.api.create(&app).await?;
        let until_reads = async |phase: &str, health: &str| {
            fleet.until_phase(phase).await?;
            let reads = |app: &Value| {
                text(app, "/status/health/status") == health && text(app, "/status/sync/status") == "Synced"
            };
            until_app(hub, &manager, &format!("Argo CD reads {health}"), reads).await
        };
        until_reads("Healthy", "Healthy").await?;
        // Argo CD may sync twice here, since it can compare again before its cache has the new rollout.
        let is_at_rest =
            |app: &Value| app["operation"].is_null() && text(app, "/status/operationState/phase") == "Succeeded";
        let installed = until_app(hub, &manager, "Argo CD has installed the rollout", is_at_rest).await?;

        fleet.release("v2").await?;
        let until_asked = || {
            fleet.until("prod awaits approval", |seen| seen.rollout()["status"]["waitingOn"]["reason"] == "Approval")
        };
        until_asked().await?;
        until_reads("Waiting", "Suspended").await?;
        click(test, &fleet, "pause").await?;
        fleet.until_phase("Paused").await?;
        click(test, &fleet, "resume").await?;
        until_asked().await?;
        click(test, &fleet, "abort").await?;
        until_reads("Failed", "Degraded").await?;
        click(test, &fleet, "retry").await?;
        until_asked().await?;
        fleet.record().await?.assert_untouched(&["prod-1"]);
        click(test, &fleet, "approve").await?;
        fleet.until("prod bakes", |seen| seen.waits_for() == "Bake").await?;
        click(test, &fleet, "promote").await?;
        fleet.until_released("v2").await?.assert_sequence("v2", &["canary", "prod-1"]);
        until_reads("Healthy", "Healthy").await?;
        click(test, &fleet, "rollback").await?;
        let app = until_reads("RolledBack", "Degraded").await?;

        let seen = fleet.record().await?;
        assert!(seen.runs("canary", "v1") && seen.runs("prod-1", "v1") && seen.reports(SERVER));
        assert_eq!(app["status"]["operationState"], installed["status"]["operationState"], "self-heal stepped in");
        hub.api.delete(APPLICATION, NAMESPACE, &manager).await
    });
}

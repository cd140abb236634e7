//! Bakes and checks, against the real Prometheus and a webhook of the test's own.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use testbed::json_api::{SECRET, text};
use testbed::manifests::stage;
use testbed::{Echelon, Fleet, Gauge, NAMESPACE, Record, User, Webhook, wait};

use crate::prelude::*;

/// A canary with `gates`, then production, under a controller of its own that may call `url`.
async fn gated(test: &Test, url: &str, gates: Value) -> Result<(Arc<Fleet>, Echelon)> {
    test.echelon().await?;
    let stages = [stage("canary", gates), stage("prod", json!({}))];
    let spec = FleetSpec::small().rollout(json!({"onFailure": "RollbackAll", "stages": stages}));
    let fleet = test.fleet_without_rollout(spec).await?;
    let kubeconfig = test.bed.hub.server.kubeconfig(User::Echelon)?;
    let flags = ["--shard", &fleet.name, "--allow-check-url", url];
    let echelon = Echelon::spawn(&test.bed.hub, test.binary, &kubeconfig, &flags, &[])?;
    let mut rollout = fleet.rollout_manifest();
    rollout["metadata"]["labels"] = json!({"echelon.dev/shard": fleet.name});
    fleet.hub().create(&rollout).await?;
    Ok((fleet, echelon))
}

fn canary(seen: &Record) -> &Value {
    &seen.rollout()["status"]["stages"][0]
}

/// Waits until the canary's check has no answer, for a reason that contains `words`.
async fn until_unanswered(fleet: &Fleet, words: &str) -> Result<()> {
    let unanswered = |seen: &Record| {
        let check = &canary(seen)["checks"][0];
        check["verdict"] == "NoAnswer" && text(check, "/value").contains(words)
    };
    fleet.until(&format!("the check says {words:?}"), unanswered).await
}

#[test]
fn only_a_good_error_rate_passes_and_a_bad_one_is_rolled_back() {
    shared(async |test| {
        let gauge = Gauge::start(&test.bed.hub.sandbox).await?;
        let prometheus = &gauge.prometheus;
        let gates = |query: &str| {
            let prometheus = json!({"url": prometheus.url, "query": query, "max": 0.01});
            json!({"checks": [{"name": "errors", "interval": "1s", "prometheus": prometheus}]})
        };
        let (fleet, echelon) = gated(test, &prometheus.url, gates("error_ratio >")).await?;
        let series = format!(r#"error_ratio{{cluster="{}"}}"#, fleet.full_name("canary"));
        fleet.until_phase("Healthy").await?;
        fleet.forget_history().await?;

        fleet.release("v2").await?;
        until_unanswered(&fleet, "query").await?;
        let mended = stage("canary", gates(r#"error_ratio{cluster="${cluster}"}"#));
        fleet.edit_rollout(json!({"stages": [mended, stage("prod", json!({}))]})).await?;
        gauge.set(r#"error_ratio{cluster="another"}"#, "0").await?;
        until_unanswered(&fleet, "no data").await?;
        gauge.set(&series, "NaN").await?;
        until_unanswered(&fleet, "NaN").await?;
        prometheus.process.kill();
        until_unanswered(&fleet, "the call failed").await?;
        fleet.record().await?.assert_untouched(&["prod-1"]);

        prometheus.process.start()?;
        gauge.set(&series, "0.002").await?;
        let seen = fleet.until_released("v2").await?;
        let check = &canary(&seen)["checks"][0];
        assert_eq!(check["verdict"], "Pass");
        assert!(text(check, "/value").contains("0.002"), "{check}");
        assert!(text(check, "/threshold").contains("0.01"), "{check}");

        gauge.set(&series, "0.31").await?;
        fleet.release("v3").await?;
        let seen = fleet.until_phase("RolledBack").await?;
        assert_eq!(seen.versions("canary"), ["v2", "v3", "v2"]);
        assert!(text(seen.rollout(), "/status/run/message").contains("0.31"));

        // With the bad version gone the metric is good again, which must not acquit it.
        gauge.set(&series, "0").await?;
        echelon.process.restart()?;
        echelon.until_ready().await?;
        let seen = fleet.settle().await?;
        assert_eq!(seen.phase(), "RolledBack");
        assert_eq!(canary(&seen)["checks"][0]["verdict"], "Fail");
        assert_eq!(seen.reached("v3"), ["canary"]);
        Ok(())
    });
}

#[test]
fn a_bake_starts_when_the_cluster_is_done_and_outlasts_commits_and_a_crash() {
    const BAKE: Duration = Duration::from_secs(8);
    shared(async |test| {
        let webhook = Webhook::start("Pass").await?;
        let check = json!({"name": "smoke", "interval": "1s", "webhook": {"url": webhook.url}});
        let gates = json!({"bake": format!("{}s", BAKE.as_secs()), "checks": [check]});
        let (fleet, echelon) = gated(test, &webhook.url, gates).await?;
        fleet.until_phase("Healthy").await?;
        fleet.forget_history().await?;

        fleet.release("v2").await?;
        let has_baked =
            |seen: &Record| seen.rollout()["status"]["run"]["number"] == 2 && canary(seen)["doneAt"].is_string();
        fleet.until("the canary bakes", has_baked).await?;
        let began = canary(&fleet.record().await?)["doneAt"].clone();
        fleet.unrelated_commit().await?;
        echelon.process.restart()?;
        fleet.unrelated_commit().await?;

        let seen = fleet.until_released("v2").await?;
        assert_eq!(seen.rollout()["status"]["run"]["number"], 2);
        assert_eq!(canary(&seen)["doneAt"], began, "the bake began again");
        let time = |pointer| text(seen.rollout(), pointer).parse::<chrono::DateTime<chrono::Utc>>();
        let done = time("/status/stages/0/doneAt")?;
        assert!(done > time("/status/run/startedAt")?, "v1's health was counted");
        assert!((time("/status/stages/1/startedAt")? - done).to_std()? >= BAKE);
        seen.assert_sequence("v2", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_webhook_needs_its_secret_is_told_of_the_run_and_decides() {
    shared(async |test| {
        let webhook = Webhook::start("Pending").await?;
        let call = json!({"url": webhook.url, "secretRef": {"name": "gate-token"}});
        let gates = json!({"checks": [{"name": "smoke", "interval": "1s", "webhook": call}]});
        let (fleet, echelon) = gated(test, &webhook.url, gates).await?;
        let seen = fleet.until_says("spec.stages[0].checks[0].webhook.secretRef").await?;
        assert_eq!(seen.condition("Stalled")["status"], "True");

        let labels = json!({"echelon.dev/secret-type": "check"});
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "stringData": {"token": "marked-token"},
            "metadata": {"name": "gate-token", "namespace": NAMESPACE, "labels": labels},
        });
        fleet.hub().apply(&secret).await?;
        fleet.until_phase("Healthy").await?;
        let commit = fleet.release("v2").await?;
        wait::until("it has been asked twice", || webhook.calls().len() >= 2).await?;
        fleet.record().await?.assert_untouched(&["prod-1"]);
        let call = webhook.calls().remove(0);
        assert_eq!(call.authorization.as_deref(), Some("Bearer marked-token"));
        assert_eq!(call.body["rollout"], *fleet.name);
        assert_eq!((&call.body["run"], &call.body["stage"]), (&json!(2), &json!("canary")));
        assert_eq!(call.body["pins"][0]["revision"], commit);
        assert_eq!(call.body["clusters"], json!([fleet.full_name("canary")]));

        webhook.answer("Fail");
        let seen = fleet.until_phase("RolledBack").await?;
        assert_eq!(seen.reached("v2"), ["canary"]);
        assert!(!seen.reports("marked-token") && !echelon.process.log().contains("marked-token"));
        fleet.hub().delete(SECRET, NAMESPACE, "gate-token").await
    });
}

#[test]
fn a_gate_that_cannot_work_is_named_and_stays_shut() {
    shared(async |test| {
        let webhook = Webhook::start("Pass").await?;
        let fleet = test.fleet(FleetSpec::small()).await?;
        let check = |url: &str| json!({"checks": [{"name": "smoke", "webhook": {"url": url}}]});
        let window = |schedule: &str, zone: &str| json!({"windows": [{"kind": "Allow", "schedule": schedule, "duration": "1h", "timeZone": zone}]});
        // The shared controller is allowed no URL at all.
        let cases = [
            (check(&webhook.url), "checks[0].webhook.url", "--allow-check-url"),
            (check("gate"), "checks[0].webhook.url", "http"),
            (check(&format!("{}/${{clutser}}", webhook.url)), "checks[0].webhook.url", "${cluster}"),
            (window("0 25 * * *", "UTC"), "windows[0].schedule", "minute, hour"),
            (window("0 9 * * *", "Europe/Lundon"), "windows[0].timeZone", "IANA time zone"),
        ];
        for (number, (gates, field, words)) in cases.into_iter().enumerate() {
            let edit = json!({"stages": [stage("canary", gates), stage("prod", json!({}))]});
            let field = format!("spec.stages[0].{field}");
            let names_it = |text: &str| text.contains(&field) && text.contains(words);
            match fleet.edit_rollout(edit).await {
                Err(refusal) => assert!(names_it(&format!("{refusal:#}")), "{refusal:#}"),
                Ok(()) => fleet.until(&format!("{field} is named"), |seen| names_it(seen.message())).await?,
            }
            if number == 0 {
                fleet.release("v2").await?;
            }
        }
        let seen = fleet.settle().await?;
        assert_eq!(seen.condition("Stalled")["status"], "True");
        seen.assert_syncs_each(0);
        assert!(webhook.calls().is_empty());
        Ok(())
    });
}

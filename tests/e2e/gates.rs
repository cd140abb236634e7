//! Approvals, windows, policies, split stages, and rollouts that follow one another.

use serde_json::Value;
use testbed::json_api::{APP_PROJECT, DEPLOYMENT, ROLLOUT, items, text};
use testbed::manifests::{self, merged, stage};
use testbed::{Fleet, Kind, NAMESPACE, Record};

use crate::prelude::*;

const POLICY: Kind = Kind("echelon.dev/v1alpha1", "RolloutPolicy");

pub async fn until_waiting(fleet: &Fleet, reason: &str) -> Result<Record> {
    let waits = |seen: &Record| text(seen.rollout(), "/status/waitingOn/reason") == reason;
    fleet.until(&format!("the rollout waits for {reason}"), waits).await?;
    fleet.record().await
}

/// Approves by the annotation alone, and returns the controller's answer.
async fn approve(fleet: &Fleet, value: &str) -> Result<Value> {
    fleet.annotate_rollout(json!({"echelon.dev/approve": value})).await?;
    let answer = |seen: &Record| {
        let mut answers = items(seen.rollout(), "/status/requests").iter();
        answers.find(|answer| answer["value"] == value).cloned()
    };
    fleet.until("it is answered", |seen| answer(seen).is_some()).await?;
    Ok(answer(&fleet.record().await?).unwrap_or_default())
}

#[test]
fn an_approval_opens_one_stage_of_one_run() {
    shared(async |test| {
        let split = json!({"splitBy": {"key": "region", "order": ["us"]}});
        let prod = stage("prod", json!({"approval": "Manual", "clusters": split}));
        let spec = FleetSpec::small()
            .cluster("prod-1", json!({"region": "eu"}))
            .cluster("prod-2", json!({"region": "us"}))
            .rollout(json!({"stages": [stage("canary", json!({})), prod]}));
        let (fleet, echelon) = (test.fleet(spec).await?, test.echelon().await?);
        fleet.release("v2").await?;
        until_waiting(&fleet, "Approval").await?;
        for (value, words) in [("1/prod", "for run 1"), ("3/prod", "for run 3"), ("2/prdo", "prdo")] {
            let answer = approve(&fleet, value).await?;
            assert_eq!(answer["accepted"], false, "{answer}");
            assert!(text(&answer, "/message").contains(words), "{answer}");
        }
        fleet.unrelated_commit().await?;
        fleet.settle().await?.assert_untouched(&["prod-1", "prod-2"]);

        assert_eq!(approve(&fleet, "2/prod").await?["accepted"], true);
        fleet.unrelated_commit().await?;
        let seen = fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &["canary", "prod-2", "prod-1"]);
        let parts = items(seen.rollout(), "/status/stages").iter();
        assert_eq!(Vec::from_iter(parts.map(|it| text(it, "/split"))), ["", "us", "eu"]);

        // The annotation is still there, and opens nothing for the next run.
        let commit = fleet.release("v3").await?;
        fleet.until_runs("canary", "v3").await?;
        until_waiting(&fleet, "Approval").await?.assert_never_ran("v3", &["prod-1", "prod-2"]);
        let misspelt = echelon.cli(&["approve", &fleet.name, "--stage", "prdo"]).await?;
        assert!(misspelt.failure()?.contains("the nearest are: prod, canary"));
        let approved = echelon.cli(&["approve", &fleet.name]).await?;
        for shown in ["run 3", &commit[..7], "canary: Passed", &fleet.full_name("prod-2")] {
            assert!(approved.stderr.contains(shown), "{approved:#?}");
        }
        assert!(!approved.stderr.contains(&fleet.full_name("canary")), "{approved:#?}");
        approved.success()?;
        fleet.until_released("v3").await.map(drop)
    });
}

#[test]
fn drift_behind_a_waiting_approval_is_repaired_to_the_old_release() {
    shared(async |test| {
        let stages = [stage("canary", json!({"approval": "Manual"})), stage("prod", json!({}))];
        let spec = FleetSpec::small().rollout(json!({"drift": "Repair", "stages": stages}));
        let fleet = test.fleet(spec).await?;
        let old = fleet.git.head().await?;
        fleet.commit_version("v2").await?;
        fleet.refresh(&["canary"]).await?;
        until_waiting(&fleet, "Approval").await?;

        let (cluster, drift) = (fleet.full_name("prod-1"), json!({"spec": {"replicas": 2}}));
        fleet.member().patch(DEPLOYMENT, &cluster, "web", &drift).await?;
        let repaired = |seen: &Record| seen.syncs_of("prod-1").iter().any(|it| it.ended.is_some());
        fleet.until("the drift is repaired", repaired).await?;
        let seen = fleet.record().await?;
        assert_eq!(seen.syncs_of("prod-1")[0].pins(), [old]);
        seen.assert_never_ran("v2", &["prod-1"]);
        let live = fleet.member().get(DEPLOYMENT, &cluster, "web").await?;
        assert_eq!(live["spec"]["replicas"], 1);
        Ok(())
    });
}

#[test]
fn a_policys_freeze_holds_at_once_and_expedite_passes_it_for_one_run() {
    shared(async |test| {
        let echelon = test.echelon().await?;
        let own = json!({"policyRef": {"name": "freezing"}, "stages": null, "windows": []});
        let fleet = test.fleet_without_rollout(FleetSpec::small().rollout(own)).await?;
        fleet.create_rollout().await?;
        fleet.until_says("spec.policyRef.name").await?;
        let stages = [stage("canary", json!({})), stage("prod", json!({"bake": "1h"}))];
        let policy = json!({
            "apiVersion": POLICY.0, "kind": POLICY.1, "spec": {"stages": stages},
            "metadata": {"name": "freezing", "namespace": NAMESPACE},
        });
        fleet.hub().apply(&policy).await?;
        fleet.until_phase("Healthy").await?;

        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        let until = (chrono::Utc::now() + chrono::TimeDelta::days(3)).format("%Y-%m-%dT00:00:00Z");
        let freeze = json!({"kind": "Deny", "until": until.to_string(), "reason": "peak trading"});
        let frozen = merged(policy, &json!({"spec": {"windows": [freeze]}}));
        fleet.hub().apply(&frozen).await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        let seen = until_waiting(&fleet, "Window").await?;
        assert!(seen.message().contains("peak trading"), "{}", seen.message());
        assert_eq!(seen.rollout()["status"]["waitingOn"]["until"], freeze["until"]);
        seen.assert_untouched(&["prod-1"]);

        assert_eq!(echelon.cli(&["expedite", &fleet.name]).await?.code, Some(2));
        let expedite = ["expedite", &fleet.name, "--reason", "checkout is down"];
        echelon.cli(&expedite).await?.success()?;
        fleet.until_released("v2").await?;
        fleet.release("v3").await?;
        until_waiting(&fleet, "Window").await?.assert_never_ran("v3", &["canary", "prod-1"]);
        fleet.hub().delete(POLICY, NAMESPACE, "freezing").await
    });
}

#[test]
fn a_projects_closed_window_holds_even_an_expedited_run() {
    shared(async |test| {
        let (hub, echelon) = (&test.bed.hub.api, test.echelon().await?);
        hub.apply(&manifests::project("windowed")).await?;
        let spec = FleetSpec::small().template(json!({"project": "windowed"}));
        let fleet = test.fleet(spec).await?;
        let set_windows = async |windows: Value| {
            let patch = json!({"spec": {"syncWindows": windows}});
            hub.patch(APP_PROJECT, NAMESPACE, "windowed", &patch).await
        };
        let always = json!({"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*-prod-1-*"]});
        set_windows(json!([always])).await?;

        fleet.release("v2").await?;
        let seen = until_waiting(&fleet, "Window").await?;
        assert!(seen.message().contains("windowed"), "{}", seen.message());
        echelon.cli(&["expedite", &fleet.name, "--reason", "urgent"]).await?.success()?;
        let expedited = |seen: &Record| seen.rollout()["status"]["run"]["expedited"] == true;
        fleet.until("the run is expedited", expedited).await?;
        until_waiting(&fleet, "Window").await?.assert_untouched(&["prod-1"]);

        set_windows(Value::Null).await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn production_takes_only_what_staging_has_completed_and_a_cycle_is_named() {
    shared(async |test| {
        test.echelon().await?;
        let only = |app: &str| json!({"matchLabels": {"app": app}});
        let spec = FleetSpec::default().clusters(&["canary"]).apps(&["staging", "web"]);
        let spec = spec.rollout(json!({"applicationSelector": only("web"), "stages": [{"name": "all"}]}));
        let fleet = test.fleet_without_rollout(spec).await?;
        let staging = format!("{}-staging", fleet.name);
        // Staging hears of v3 when its sync ends, and must complete v2 all the same.
        let stages = json!([{"name": "all", "approval": "Manual"}]);
        let gated = json!({"applicationSelector": only("staging"), "onNewRelease": "Finish", "stages": stages});
        let rename = json!({"metadata": {"name": staging}, "spec": gated});
        fleet.hub().create(&merged(fleet.rollout_manifest(), &rename)).await?;
        let follow = json!({"spec": {"after": {"rollout": staging}}});
        fleet.hub().create(&merged(fleet.rollout_manifest(), &follow)).await?;
        let staging_is = |phase: &'static str| {
            let staging = &staging;
            move |seen: &Record| text(seen.rollout_named(staging), "/status/phase") == phase
        };
        fleet.until("staging is Healthy", staging_is("Healthy")).await?;
        fleet.until_phase("Healthy").await?;

        let completed = fleet.release("v2").await?;
        fleet.until("staging waits", staging_is("Waiting")).await?;
        let seen = until_waiting(&fleet, "Upstream").await?;
        assert!(seen.message().contains(&staging), "{}", seen.message());
        seen.assert_syncs_each(0);

        // Nobody has heard of v3, so only a pin that came from Git's head would be it.
        fleet.commit_version("v3").await?;
        let approval = json!({"metadata": {"annotations": {"echelon.dev/approve": "2/all"}}});
        fleet.hub().patch(ROLLOUT, NAMESPACE, &staging, &approval).await?;
        fleet.until("both are synced", |seen| seen.syncs().len() >= 2).await?;
        let seen = fleet.record().await?;
        let (first, second) = (seen.syncs()[0], seen.syncs()[1]);
        assert!(first.app.ends_with("staging") && second.app.ends_with("web"));
        assert!(first.ended.is_some_and(|ended| ended < second.requested));
        assert_eq!(second.pins(), [completed]);

        let cycle = json!({"spec": {"after": {"rollout": fleet.name}}});
        fleet.hub().patch(ROLLOUT, NAMESPACE, &staging, &cycle).await?;
        let seen = fleet.until_says("wait for each other").await?;
        assert_eq!(seen.condition("Stalled")["status"], "True");
        assert!(seen.message().contains(&staging), "{}", seen.message());
        Ok(())
    });
}

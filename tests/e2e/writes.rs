//! The controller's own writes: their order, what happens when they are refused, and what they leave behind.

use anyhow::ensure;
use kube::api::Patch;
use serde_json::Value;
use testbed::json_api::{APPLICATION, CONFIG_MAP, CONTROLLER_REVISION, ROLLOUT, condition, items, text};
use testbed::wait::{eventually, until};
use testbed::{Fleet, Kind, NAMESPACE, manifests};

use crate::prelude::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const REFUSAL: &str = "refused by the platform team";

/// Has the API server refuse writes to the fleet's objects of one resource, where `when` holds.
async fn refuse(fleet: &Fleet, group: &str, resource: &str, when: &str) -> Result<()> {
    let rule = |group, resource| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    let refused =
        format!("request.name.startsWith('{}') && (request.resource.resource == 'configmaps' || {when})", fleet.name);
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule(group, resource), rule("", "configmaps")]},
        "validations": [{"expression": format!("!({refused})"), "message": REFUSAL}],
    });
    let binding = json!({"policyName": fleet.name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let object = json!({"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": fleet.name}, "spec": spec});
        fleet.hub().create(&object).await?;
    }
    let mut probe = manifests::config_map(&fleet.name, "probe");
    probe["metadata"]["namespace"] = NAMESPACE.into();
    eventually("the policy is in force", || async {
        let answer = fleet.hub().apply(&probe).await;
        ensure!(answer.is_err_and(|error| error.to_string().contains(REFUSAL)), "it lets a write through");
        Ok(())
    })
    .await
}

async fn allow(fleet: &Fleet) -> Result<()> {
    for kind in ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"] {
        fleet.hub().delete(Kind(ADMISSION, kind), "", &fleet.name).await?;
    }
    Ok(())
}

async fn rosters(fleet: &Fleet) -> Result<Vec<Value>> {
    let mut all = fleet.hub().list(CONTROLLER_REVISION, NAMESPACE, "").await?;
    all.retain(|roster| text(roster, "/metadata/ownerReferences/0/name") == fleet.name);
    Ok(all)
}

#[test]
fn a_refused_sync_shows_in_the_status_and_is_sent_once_it_is_allowed() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        refuse(&fleet, "argoproj.io", "applications", "has(object.operation)").await?;
        fleet.release("v2").await?;
        let seen = fleet.until_reports(REFUSAL).await?;
        assert!(seen.reports(&format!("cannot sync Application {}", fleet.app_name("canary"))));
        assert_eq!(condition(seen.rollout(), "Stalled")["status"], "False");

        allow(&fleet).await?;
        let seen = fleet.until_released("v2").await?;
        seen.assert_syncs_each(1);
        assert!(!seen.reports(REFUSAL));
        Ok(())
    });
}

#[test]
fn no_sync_is_sent_while_the_roster_is_refused() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        refuse(&fleet, "apps", "controllerrevisions", "true").await?;
        fleet.release("v2").await?;
        fleet.until_says("cannot create controllerrevisions").await?;
        fleet.settle().await?.assert_syncs_each(0);

        allow(&fleet).await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn no_sync_is_sent_while_the_status_that_admits_it_is_refused() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        refuse(&fleet, "echelon.dev", "progressiverollouts/status", "object.status.run.number > 1").await?;
        fleet.release("v2").await?;
        let echelon = &test.echelon().await?.process;
        until("the log has the refusal", || {
            echelon.tail(&fleet.name, 50).contains("cannot update progressiverollouts")
        })
        .await?;
        fleet.settle().await?.assert_syncs_each(0);

        allow(&fleet).await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_roster_is_deleted_when_its_run_leaves_the_history() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().rollout(json!({"historyLimit": 1}))).await?;
        let first = text(&rosters(&fleet).await?[0], "/metadata/name").to_owned();
        for version in ["v2", "v3"] {
            fleet.release(version).await?;
            fleet.until_released(version).await?;
        }
        eventually("the stored rosters are those that the status names", || async {
            let rollout = fleet.hub().get(ROLLOUT, NAMESPACE, &fleet.name).await?;
            let named =
                ["/status/run/roster", "/status/history/0/roster"].into_iter().flat_map(|run| items(&rollout, run));
            let mut named: Vec<_> = named.filter_map(Value::as_str).collect();
            named.sort_unstable();
            let stored = rosters(&fleet).await?;
            let stored: Vec<_> = stored.iter().map(|roster| text(roster, "/metadata/name")).collect();
            ensure!(stored == named && !stored.contains(&first.as_str()), "{stored:?} are stored, and {named:?} named");
            Ok(())
        })
        .await
    });
}

#[test]
fn a_roster_of_a_newer_format_stalls_the_rollout_and_a_lost_one_is_rebuilt() {
    exclusive(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let echelon = &test.echelon().await?.process;
        let kind = json!({"apiVersion": CONTROLLER_REVISION.0, "kind": CONTROLLER_REVISION.1});
        let mut roster = manifests::merged(rosters(&fleet).await?.remove(0), &kind);
        let name = text(&roster, "/metadata/name").to_owned();
        roster["metadata"]["resourceVersion"].take();
        roster["data"] = json!({"format": 3});
        fleet.hub().delete(CONTROLLER_REVISION, NAMESPACE, &name).await?;
        fleet.hub().create(&roster).await?;
        echelon.restart()?;
        let seen = fleet.until_says("newer echelon").await?;
        assert_eq!(seen.rollout()["status"]["run"]["roster"], json!([name]));

        fleet.hub().delete(CONTROLLER_REVISION, NAMESPACE, &name).await?;
        echelon.restart()?;
        fleet.until_phase("Healthy").await?;
        until("the log says so", || echelon.tail(&fleet.name, 50).contains("rebuilt")).await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}

/// A null removes a chart's default. A merge patch, ours or Argo CD's, would lose it.
#[test]
fn a_null_among_helm_values_is_synced_as_it_is_written() {
    shared(async |test| {
        let config = manifests::config_map("values", "{{ .Values.extra | default `removed` }}");
        let spec = FleetSpec::small()
            .clusters(&["canary"])
            .file("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n")
            .file("web/values.yaml", "extra: kept\n")
            .file("web/templates/config.json", config)
            .file("web/templates/app.json", r#"{{ .Files.Get "deployment.yaml" }}"#)
            .set(json!({"ignoreApplicationDifferences": [{"jsonPointers": ["/spec/source/helm"]}]}));
        let fleet = test.fleet(spec).await?;
        let helm = json!({"valuesObject": {"extra": null, "other": 1}});
        let edit = serde_json::from_value(json!([{"op": "add", "path": "/spec/source/helm", "value": helm}]))?;
        let apps = fleet.hub().api(APPLICATION, NAMESPACE);
        apps.patch(&fleet.app_name("canary"), &Default::default(), &Patch::<()>::Json(edit)).await?;

        let succeeded =
            |seen: &testbed::Record| seen.phase() == "Healthy" && seen.rollout()["status"]["run"]["number"] == 2;
        fleet.until("the edit has been released", succeeded).await?;
        let live = fleet.member().get(CONFIG_MAP, &fleet.full_name("canary"), "values").await?;
        assert_eq!(live["data"]["value"], "removed");
        fleet.settle().await?.assert_syncs_each(1);
        Ok(())
    });
}

use std::io::Write;

use serde_json::{Value, json};

use super::report::Report;
use super::*;
use crate::cli::commands::preview::fixtures::{manifest, proposal};
use crate::cli::fixtures::drawn;

const SPEC: &str = r#"
  requeue: {selector: {matchLabels: {drained: "true"}}}
  stages:
    - name: canary
      maxClusters: 1
      clusters: {selector: {matchLabels: {env: prod}}}
      bake: 30m
      checks: [{name: errors, webhook: {url: "https://ci.example.com/gate"}}]
    - name: prod
      approval: Manual
      maxUnavailable: 2
      windows: [{kind: Allow, schedule: "0 9 * * MON-THU", duration: 7h}]
      clusters: {selector: {matchLabels: {env: prod}}, splitBy: {key: region, order: [us]}}"#;

/// A cluster secret and its Application, as `kubectl get -o json` prints them.
fn objects(cluster: &str, mut labels: Value) -> [Value; 2] {
    labels["argocd.argoproj.io/secret-type"] = json!("cluster");
    let server = format!("https://{cluster}.example.com");
    let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": "web", "uid": "1", "controller": true});
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": cluster, "labels": labels},
        "stringData": {"name": cluster, "server": server, "config": "{}"},
    });
    let app = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"name": format!("{cluster}-web"), "ownerReferences": [owner]},
        "spec": {"project": "default", "destination": {"server": server}, "source": {"repoURL": "https://git.example.com/web"}},
    });
    [secret, app]
}

fn fleet() -> Vec<Value> {
    let prod = |region: &str| json!({"env": "prod", "region": region});
    let many = (1..=20).map(|number| objects(&format!("us-{number:02}"), prod("us")));
    let few = [
        objects("eu-1", json!({"env": "prod", "region": "eu", "drained": "true"})),
        objects("eu-2", prod("eu")),
        objects("eu-3", prod("eu")),
        objects("eu-4", json!({"env": "prod", "region": "eu", "echelon.dev/skip": "true"})),
        objects("lab", json!({"env": "test"})),
    ];
    many.chain(few).flatten().collect()
}

fn plan(text: &str, items: &[Value]) -> Result<Report> {
    let mut file = tempfile::NamedTempFile::new()?;
    write!(file, "{}", json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
    let proposal = proposal(text)?;
    report(&proposal, &proposal.read_fleet(file.path())?)
}

#[test]
fn a_plan_shows_waves_gates_and_what_is_left_out() {
    let report = plan(&manifest(SPEC), &fleet()).unwrap();
    insta::assert_snapshot!(drawn(|page| draw::page(&report, page)));
}

#[test]
fn the_json_keeps_its_shape() {
    let report = plan(&manifest(SPEC), &fleet()[38..]).unwrap();
    insta::assert_snapshot!(serde_json::to_string_pretty(&report).unwrap());
}

#[test]
fn what_would_stall_the_rollout_is_a_warning() {
    let mut automated = fleet();
    automated[1]["spec"]["syncPolicy"] = json!({"automated": {}});
    let cases = [
        (manifest(SPEC), automated, "automated sync"),
        (manifest(&SPEC.replacen("env: prod", "env: prd", 1)), fleet(), "first stage"),
    ];
    for (text, fleet, warning) in cases {
        let warnings = plan(&text, &fleet).unwrap().warnings;
        assert!(warnings.iter().any(|text| text.contains(warning)), "{warnings:?}");
    }
}

#[test]
fn a_policy_may_stand_in_the_same_file() {
    let policy = "apiVersion: echelon.dev/v1alpha1\nkind: RolloutPolicy\nmetadata: {name: standard}";
    let text = format!("{}\n---\n{policy}\nspec:{SPEC}", manifest("\n  policyRef: {name: standard}"));
    assert_eq!(plan(&text, &fleet()).unwrap().stages.len(), 3);
}

#[test]
fn bad_input_is_named_with_its_cure() {
    let cases = [
        (manifest(&SPEC.replace("bake: 30m", "bake: soon")), ":11: spec.stages[0].bake"),
        (manifest("\n  policyRef: {name: standard}"), "RolloutPolicy standard was not found"),
        (manifest(SPEC).replace("echelon.dev", "deployment.example.com"), "echelon import"),
        (format!("{0}\n---\n{0}", manifest(SPEC)), "several rollouts"),
        (manifest(SPEC).replace("Ref: {name: web}", "Ref: {name: shop}"), "ApplicationSet shop"),
    ];
    for (text, want) in cases {
        let error = plan(&text, &fleet()).err().unwrap().to_string();
        assert!(error.contains(want), "{error}");
    }
}

#[test]
fn a_fleet_without_applications_is_not_blamed_on_the_rollout() {
    let [secret, mut app] = objects("eu-1", json!({"env": "prod"}));
    let error = |text: &str, items: &[Value]| plan(text, items).err().unwrap().to_string();
    let said = error(&manifest(SPEC), &[secret]);
    assert!(said.contains("has no Applications: it must hold") && !said.contains("sourceRef"), "{said}");
    app["metadata"]["namespace"] = "argocd".into();
    let said = error(&manifest(SPEC).replace("metadata: {", "metadata: {namespace: shop, "), &[app]);
    assert!(said.ends_with("in the rollout's namespace, shop, and has some in argocd"), "{said}");
}

#[test]
fn apps_that_an_older_rollout_governs_are_not_planned_for() {
    let rollout = |name: &str, created: &str| {
        let metadata = json!({"name": name, "creationTimestamp": created});
        let spec = json!({"sourceRef": {"name": "web"}, "stages": [{"name": "all"}]});
        json!({"apiVersion": "echelon.dev/v1alpha1", "kind": "ProgressiveRollout", "metadata": metadata, "spec": spec})
    };
    let with = |rollouts: &[Value]| plan(&manifest(SPEC), &[&fleet()[..], rollouts].concat());
    let (first, own) = (rollout("first", "2026-01-01T00:00:00Z"), rollout("web", "2026-02-01T00:00:00Z"));
    let mut misspelt = first.clone();
    misspelt["spec"]["stages"][0]["aproval"] = "Manual".into();
    for rollouts in [vec![misspelt], vec![first.clone()], vec![first, own.clone()]] {
        let refusal = with(&rollouts).err().unwrap().to_string();
        assert!(refusal.contains("belongs to the older rollout first"), "{refusal}");
    }
    assert!(with(&[own, rollout("later", "2026-03-01T00:00:00Z")]).is_ok());
}

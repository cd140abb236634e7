use super::*;
use crate::api::status::Phase;
use crate::cli::commands::preview::{plan, simulate};
use crate::cli::fixtures::drawn;
use crate::model::Time;

const STAGES: &str = "stages: [{name: canary, clusters: {selector: {matchLabels: {env: canary}}}, bake: 10m},
    {name: prod, clusters: {selector: {matchLabels: {env: prod}}}, maxUnavailable: 100%}]";

fn object(kind: &str, metadata: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: echelon.dev/v1alpha1, kind: {kind}, metadata: {{name: {metadata}}}, spec: {{{spec}}}}}\n"
    )
}

fn rollout(name: &str, spec: &str) -> String {
    object("ProgressiveRollout", name, &format!("sourceRef: {{name: {name}}}, {spec}"))
}

/// The dependent comes first in the file.
fn add_ons() -> String {
    rollout("ingress", &format!("dependsOn: [{{rollout: certs}}], {STAGES}")) + &rollout("certs", STAGES)
}

fn ensemble(text: &str) -> Result<Ensemble> {
    Ok(Ensemble::pick(&Catalog::from_text(text))?.expect("there are several"))
}

fn flags(clusters: u32, fail: &[&str]) -> simulate::FleetFlags {
    let fail = fail.iter().map(ToString::to_string).collect();
    simulate::FleetFlags { clusters, regions: 2, fleet: None, fail, drain: Vec::new() }
}

fn start() -> Time {
    "2027-01-04T08:00:00Z".parse().unwrap()
}

fn simulated(text: &str, flags: &simulate::FleetFlags) -> Result<simulate::together::Report> {
    simulate::together::report(&ensemble(text)?, flags, start())
}

#[test]
fn a_dependent_follows_on_each_cluster_and_a_budget_adds_to_the_time() {
    let free = simulated(&add_ons(), &flags(4, &[])).unwrap();
    let limited =
        simulated(&(add_ons() + &object("RolloutBudget", "one", "maxUnavailable: 1")), &flags(4, &[])).unwrap();
    // Six syncs of production, of 35 s each, go one by one instead of three at a time.
    assert!(limited.seconds >= free.seconds + 4 * 35, "{} against {}", limited.seconds, free.seconds);
    insta::assert_snapshot!(drawn(|page| simulate::together::page(&limited, page)));
}

#[test]
fn a_dependency_that_fails_leaves_its_dependent_waiting() {
    let report = simulated(&add_ons(), &flags(4, &["cluster-1"])).unwrap();
    let ends = Vec::from_iter(report.order.iter().map(|it| (&*it.rollout, it.phase, it.first_sync_seconds.is_some())));
    assert_eq!(ends, [("certs", Phase::Failed, true), ("ingress", Phase::Waiting, false)]);
}

#[test]
fn a_drained_cluster_ends_the_simulation_once_nothing_else_moves() {
    let requeue = "requeue: {selector: {matchLabels: {drained: 'true'}}, interval: 1s}";
    let text = rollout("a", &format!("{requeue}, stages: [{{name: all}}]")) + &rollout("b", STAGES);
    let report = simulated(&text, &simulate::FleetFlags { drain: vec!["cluster-2".into()], ..flags(4, &[]) }).unwrap();
    assert_eq!(Vec::from_iter(report.order.iter().map(|it| it.phase)), [Phase::Waiting, Phase::Healthy]);
}

#[test]
fn each_rollout_keeps_its_own_policy_and_gets_its_own_approvals() {
    let of = |name: &str, bake: &str| {
        let stages = format!("stages: [{{name: all, maxUnavailable: 100%, approval: Manual, bake: {bake}}}]");
        rollout(name, &format!("policyRef: {{name: {name}}}")) + &object("RolloutPolicy", name, &stages)
    };
    let report = simulated(&(of("a", "1h") + &of("b", "2h")), &flags(2, &[])).unwrap();
    assert_eq!(Vec::from_iter(report.order.iter().map(|it| it.end_seconds.map(|end| end / 3_600))), [Some(1), Some(2)]);
}

#[test]
fn a_plan_gives_the_order_and_the_time_without_pods_and_windows() {
    let closed = "windows: [{kind: Allow, schedule: '0 9 * * SUN', duration: 1h}]";
    let last =
        rollout("apps", &format!("after: {{rollout: ingress}}, dependsOn: [{{rollout: dns}}], {closed}, {STAGES}"));
    let nothing =
        object("RolloutBudget", "edge", "clusters: {selector: {matchLabels: {env: edge}}}, maxUnavailable: 1");
    let fleet = flags(3, &[]).shared_fleet(&ensemble(&(add_ons() + &last)).unwrap()).unwrap();
    let mut report =
        plan::together::report(&ensemble(&(add_ons() + &last + &nothing)).unwrap(), &fleet, start()).unwrap();
    assert_eq!(std::mem::take(&mut report.rollouts).len(), 3);
    insta::assert_snapshot!(drawn(|page| plan::together::page(&report, page)));
}

#[test]
fn what_cannot_be_played_is_refused_with_its_place() {
    let cycle = rollout("a", &format!("dependsOn: [{{rollout: b}}], {STAGES}"))
        + &rollout("b", &format!("after: {{rollout: a}}, {STAGES}"));
    let cases = [
        (cycle, 4, "spec.dependsOn[0].rollout: is a cycle (a after b after a)"),
        (add_ons() + &object("RolloutBudget", "none", "maxUnavailable: 0"), 4, "spec.maxUnavailable: "),
        (add_ons() + &rollout("certs", STAGES), 4, "ProgressiveRollout certs twice"),
        (
            add_ons().replacen("name: ingress", "name: ingress, namespace: a", 1)
                + &object("RolloutBudget", "b, namespace: b", ""),
            4,
            "different namespaces",
        ),
        (add_ons() + &object("RolloutBudget", "one", "maxUnavailable: 1"), 1_100, "too much to play together"),
    ];
    for (text, clusters, words) in cases {
        let error = simulated(&text, &flags(clusters, &[])).err().map(|it| it.to_string()).unwrap_or_default();
        assert!(error.contains(words), "{words}: {error}");
    }
}

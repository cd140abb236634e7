//! Each common shape goes out, fails, comes back, takes a fix and is undone.

use testbed::doubles::manifests::service;

use super::prelude::*;

async fn out_and_back(
    test: &Test,
    clusters: &[(&'static str, impl Into<App> + Clone)],
    steps: fn(&str) -> Value,
) -> Result<()> {
    let fleet = Mixed::start(test, clusters, steps("Manual")).await?;
    fleet.release_to_first_steps("v2").await?;
    fleet.holds_first_steps(1, "v2").await?;
    fleet.edit_rollout(steps("Auto")).await?;
    fleet.until_all("v2", "Healthy").await?.assert_syncs_each(1);
    fleet.until_unmarked().await?;

    fleet.release("v3-bad").await?;
    fleet.until_each_has(1, "v3-bad").await?;
    fleet.let_the_deadline_pass().await?;
    fleet.roll_back_to("v2").await?;
    fleet.ensure_first_steps_held("v3-bad")?;
    fleet.until_unmarked().await?;

    fleet.release("v4").await?;
    ask(&fleet, "retry", "").await?;
    fleet.until_all("v4", "Healthy").await?;

    fleet.undo_to("v2").await?;
    fleet.ensure_first_steps_held("v3-bad")?;
    fleet.until_unmarked().await
}

fn resume(resume: &str) -> Value {
    all_at_once(json!({"resume": resume}))
}

#[test]
fn argo_rollouts_and_a_clone_set_go_out_and_back() {
    let clusters = [
        ("prod-canary", Runs::Argo.app()),
        ("prod-blue", Runs::ArgoBlueGreen.app().beside(|_| service())),
        ("prod-ref", Runs::ArgoWorkloadRef.app()),
        ("prod-set", Runs::CloneSet.app()),
    ];
    shared(async |test| out_and_back(test, &clusters, resume).await);
}

#[test]
fn kruise_rollouts_go_out_and_back() {
    let clusters = [
        ("prod-partition", Runs::Kruise),
        ("prod-canary", Runs::KruiseCanary),
        ("prod-blue", Runs::KruiseBlueGreen),
        ("prod-set", Runs::KruiseCloneSet),
        ("prod-stateful", Runs::KruiseStatefulSet),
    ];
    shared(async |test| out_and_back(test, &clusters, resume).await);
}

#[test]
fn a_stateful_set_and_a_clone_set_go_out_and_back_in_batches() {
    let clusters = [("prod-stateful", Runs::StatefulSet), ("prod-set", Runs::CloneSet)];
    shared(async |test| out_and_back(test, &clusters, in_batches).await);
}

#[test]
fn traffic_routing_an_older_manifest_and_updates_in_place_go_out_and_back() {
    let clusters = [
        ("prod-ingress", Runs::KruiseIngress),
        ("prod-alpha", Runs::KruiseAlpha),
        ("prod-place", Runs::CloneSetInPlace),
    ];
    real_only(shared, async |test| out_and_back(test, &clusters, resume).await);
}

//! Settings and moments that would let a template past its steps.

use testbed::doubles::manifests::{kruise_rollout, service};
use testbed::json_api::DEPLOYMENT;

use super::prelude::*;

fn replaced() -> Value {
    annotated("argocd.argoproj.io/sync-options", "Replace=true")
}

/// A release gets no sync, and the status names the cause.
async fn is_refused(fleet: &Mixed, cause: &str) -> Result<()> {
    fleet.release("v2").await?;
    fleet.until("the release is refused", |seen| seen.waits_for() == "InCluster" || !seen.syncs().is_empty()).await?;
    let seen = fleet.settle().await?;
    ensure!(seen.syncs().is_empty(), "it was synced despite {cause}, and has {}", fleet.pods("prod-1"));
    ensure!(seen.message().contains(cause), "{cause} is not named: {}", seen.message());
    fleet.until_unmarked().await
}

/// Each has a fleet of its own, since a rollout waits on one thing at a time.
async fn each_is_refused(test: &Test, rollout: Value, cases: [(&str, App); 3]) -> Result<()> {
    let refuse =
        async |(cause, app)| is_refused(&Mixed::start(test, &[("prod-1", app)], rollout.clone()).await?, cause).await;
    try_join_all(cases.map(refuse)).await.map(drop)
}

#[test]
fn batches_are_refused_if_the_sync_would_erase_their_claim() {
    let stating = |fields: Value| Runs::CloneSet.app().with(json!({"spec": {"updateStrategy": fields}}));
    let cases = [
        ("Replace=true", Runs::CloneSet.app().with(replaced())),
        ("partition", stating(json!({"partition": 0, "paused": false}))),
        ("paused", stating(json!({"paused": false}))),
    ];
    shared(async |test| each_is_refused(test, manual(), cases).await);
}

#[test]
fn batches_are_refused_in_an_app_that_replaces_everything() {
    shared(async |test| {
        let fleet = Mixed::start(test, &[("prod-1", Runs::CloneSet)], manual()).await?;
        let policy = json!({"syncOptions": ["Validate=false", "Replace=true"]});
        fleet.edit_template(json!({"syncPolicy": policy})).await?;
        fleet.until("the app has the option", |seen| seen.app("prod-1")["spec"]["syncPolicy"] == policy).await?;
        is_refused(&fleet, "Replace=true").await
    });
}

#[test]
fn batches_of_a_stateful_set_are_refused_where_its_partition_would_hold_nothing_back() {
    let set = || Runs::StatefulSet.app();
    let cases = [
        ("wave", set().before_a_later_wave()),
        ("PostSync", set().before_a_hook()),
        ("OnDelete", set().with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}))),
    ];
    shared(async |test| each_is_refused(test, in_batches("Manual"), cases).await);
}

/// Whether or not its steps have held the canary, production waits for a person. Returns what was seen by then.
async fn a_person_is_asked(test: &Test, app: App) -> Result<Record> {
    let rollout = canary_first(&json!({"resume": "Manual"}));
    let fleet = Mixed::start(test, &[("canary", app.clone()), ("prod-1", app)], rollout).await?;
    fleet.release("v2").await?;
    let is_asked = |seen: &Record| ["StepApproval", "InCluster"].contains(&seen.waits_for());
    fleet.until("a person is asked", |seen| is_asked(seen) || prod_is_untouched(seen).is_err()).await?;
    fleet.throughout(2, prod_is_untouched).await?;

    let asked = fleet.record().await?;
    if asked.waits_for() == "StepApproval" {
        fleet.command("approve", &[]).await?.success()?;
        fleet.until("production follows", |seen| prod_is_untouched(seen).is_err()).await?;
    }
    Ok(asked)
}

#[test]
fn a_kruise_rollout_that_comes_with_the_image_does_not_spare_the_approval() {
    let app = Runs::Deployment.app().edited(|version, objects| {
        objects.extend((version != "v1").then(|| kruise_rollout(DEPLOYMENT, "canary")));
    });
    shared(async |test| {
        let asked = a_person_is_asked(test, app).await?;
        assert!(asked.syncs().is_empty() || asked.reports("skipped"), "{}", asked.message());
        Ok(())
    });
}

#[test]
fn replacing_a_blue_greens_service_does_not_spare_the_approval() {
    let app = Runs::ArgoBlueGreen.app().beside(|_| merged(service(), &replaced()));
    shared(async |test| a_person_is_asked(test, app).await.map(drop));
}

/// A version waits for a person at its first step, and from there can still go to its end.
async fn is_gated_as_usual(fleet: &Mixed, version: &str) -> Result<()> {
    fleet.until_first_steps(version).await?;
    fleet.holds_first_steps(2, version).await?;
    fleet.edit_rollout(automatic()).await?;
    fleet.until_all(version, "Healthy").await.map(drop)
}

#[test]
fn a_release_that_lands_while_kruise_finishes_the_last_waits_at_its_first_step() {
    shared(async |test| {
        let app = Runs::KruiseCanary.app().with_steps(json!([{"replicas": 1}]));
        let fleet = at_first_steps(test, &[("prod-1", app)]).await?;
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        ask(&fleet, "approve", "prod/step/1").await?;
        fleet.until_kruise_is("prod-1", &["Finalising"]).await?;

        fleet.release("v3").await?;
        fleet.settle().await?;
        fleet.set_fate("prod-1", "v2", Fate::Works).await?;
        is_gated_as_usual(&fleet, "v3").await
    });
}

#[test]
fn a_retry_while_kruise_cancels_waits_at_the_first_step() {
    shared(async |test| {
        let fleet = at_first_steps(test, &[("prod-1", Runs::KruiseCanary)]).await?;
        ask(&fleet, "undo", &fleet.full_name("prod-1")).await?;
        fleet.until_kruise_is("prod-1", &["Cancelling", "Completed"]).await?;
        fleet.until_phase("Failed").await?;
        ask(&fleet, "retry", "").await?;

        fleet.until("it is synced again", |seen| seen.syncs().get(1).is_some_and(|sync| sync.ended.is_some())).await?;
        fleet.until_kruise_is("prod-1", &["InRolling"]).await?;
        is_gated_as_usual(&fleet, "v2").await
    });
}

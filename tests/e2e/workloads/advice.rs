//! When only a person can help, the status names the cause, and suggests no command that would be refused.

use super::prelude::*;

async fn until_needs_a_person(fleet: &Mixed, cause: &str) -> Result<()> {
    let is_named = |seen: &Record| seen.waits_for() == "InCluster" && seen.message().to_lowercase().contains(cause);
    fleet.until(&format!("the status says {cause:?}"), is_named).await?;
    let status = fleet.status().await?;
    ensure!(!status.contains("echelon approve"), "{status}");
    Ok(())
}

#[test]
fn an_inconclusive_analysis_is_named() {
    shared(async |test| {
        let app = Runs::Argo.app().with_steps(json!([{"setWeight": 25}, analysis("once")]));
        let fleet = Mixed::start(test, &[("prod-1", app)], automatic()).await?;
        fleet.verdicts.answer("Pending");
        fleet.release("v2").await?;
        until_needs_a_person(&fleet, "inconclusive").await?;
        fleet.roll_back_to("v1").await?;
        fleet.ensure_first_steps_held("v2")
    });
}

#[test]
fn a_third_version_in_a_kruise_blue_green_asks_for_a_rollback_that_works() {
    shared(async |test| {
        let fleet = at_first_steps(test, &[("prod-1", Runs::KruiseBlueGreen)]).await?;
        fleet.release("v3").await?;
        until_needs_a_person(&fleet, "rollback").await?;
        fleet.roll_back_to("v1").await
    });
}

#[test]
fn an_edit_of_the_steps_that_kruise_refuses_is_quoted() {
    shared(async |test| {
        let longer = canary(json!({"steps": [{"replicas": 1}, {"replicas": "50%"}, {"replicas": "75%"}]}));
        let app = Runs::Kruise.app().with_in(|version| version == "v3", longer);
        let fleet = at_first_steps(test, &[("prod-1", app)]).await?;
        // While Argo CD retries the sync, the status must not speak only of the step.
        fleet.edit_rollout(json!({"sync": {"retry": {"limit": -1}}})).await?;
        fleet.release("v3").await?;
        fleet.until_reports("steps are immutable").await?;
        fleet.roll_back_to("v1").await
    });
}

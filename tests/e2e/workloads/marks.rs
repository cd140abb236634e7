//! echelon leaves no mark in a cluster, and letting go of a release ships none of it.

use testbed::NAMESPACE;
use testbed::json_api::{CONTROLLER_REVISION, items, text};

use super::prelude::*;

async fn is_let_go(fleet: &Mixed) -> Result<()> {
    fleet.until_unmarked().await?;
    fleet.holds_first_steps(2, "v2").await?;
    fleet.record().await?.assert_syncs_each(1);
    Ok(())
}

#[test]
fn deleting_the_rollout_removes_its_marks_and_ships_nothing() {
    shared(async |test| {
        let timed = Runs::Argo.app().with_steps(json!([{"setWeight": 25}, {"pause": {"duration": "1h"}}]));
        let mut clusters = THREE_KINDS.map(|(name, runs)| (name, runs.app())).to_vec();
        clusters.push(("prod-timed", timed));
        let fleet = at_first_steps(test, &clusters).await?;
        let is_held = |rollout: &Value| text(rollout, "/status/pauseConditions/0/startTime") > "2100";
        fleet.until_object("prod-timed", "the pause is held", is_held).await?;
        assert_eq!(items(fleet.record().await?.rollout(), "/metadata/finalizers"), ["echelon.dev/workloads"]);

        fleet.delete_rollout().await?;
        is_let_go(&fleet).await?;
        assert!(is_held(&fleet.object("prod-timed").await?));
        Ok(())
    });
}

#[test]
fn a_claim_is_removed_when_its_app_leaves_the_rollout() {
    shared(async |test| {
        let fleet = at_first_steps(test, &[("prod-leaves", Runs::CloneSet), ("prod-stays", Runs::CloneSet)]).await?;
        fleet.edit_rollout(json!({"applicationSelector": {"matchLabels": {"cluster": "prod-stays"}}})).await?;
        fleet.until_unmarked_in("prod-leaves").await?;
        fleet.holds_first_steps(2, "v2").await
    });
}

#[test]
fn a_claim_is_removed_from_a_clone_set_that_asks_to_be_left_alone() {
    shared(async |test| {
        let fleet = at_first_steps(test, &[("prod-1", Runs::CloneSet)]).await?;
        fleet.edit_object("prod-1", annotated("echelon.dev/skip-resume", "true")).await?;
        is_let_go(&fleet).await
    });
}

#[test]
fn a_claim_is_found_and_removed_after_the_roster_is_lost() {
    shared(async |test| {
        let fleet = Mixed::start_apart(test, &[("prod-1", Runs::CloneSet)], manual()).await?;
        fleet.release_to_first_steps("v2").await?;
        fleet.echelon().process.kill();
        for roster in fleet.hub().list(CONTROLLER_REVISION, NAMESPACE, "").await? {
            if text(&roster, "/metadata/ownerReferences/0/name") == fleet.name {
                fleet.hub().delete(CONTROLLER_REVISION, NAMESPACE, text(&roster, "/metadata/name")).await?;
            }
        }
        fleet.hub().delete(testbed::json_api::ROLLOUT, NAMESPACE, &fleet.name).await?;
        fleet.echelon().process.start()?;

        fleet.until("the rollout is gone", |seen| seen.rollout().is_null()).await?;
        let annotations = fleet.object("prod-1").await?["metadata"]["annotations"].to_string();
        ensure!(!annotations.contains("echelon.dev/"), "the claim has outlived the rollout: {annotations}");
        is_let_go(&fleet).await
    });
}

//! A cluster that dies while idle reads Healthy for ever, so a bake ends with a dry run.

use testbed::Record;
use testbed::json_api::items;

use super::{BAKE, DEADLINE, baking, has_waited_for, release_into_bake, seconds, sparing, until_stopped_at_canary};
use crate::prelude::*;

fn has_a_dry_run_ended(seen: &Record) -> bool {
    seen.dry_runs_of("canary").iter().any(|dry_run| dry_run.ended.is_some())
}

#[test]
fn a_bake_ends_with_a_dry_run_that_leaves_no_history() {
    shared(async |test| {
        let fleet = test.fleet(baking(json!({"bake": "2s"}))).await?;
        let history = |seen: &Record| items(seen.app("canary"), "/status/history").len();
        let before = history(&fleet.record().await?);
        let sha = fleet.release("v2").await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_syncs_each(1);
        let [dry_run] = seen.dry_runs_of("canary")[..] else {
            panic!("the canary had {} dry runs", seen.dry_runs_of("canary").len());
        };
        assert_eq!((dry_run.pins(), dry_run.outcome.as_str()), (vec![sha.as_str()], "Succeeded"));
        assert_eq!(dry_run.operation["initiatedBy"]["username"], "echelon");
        assert!(dry_run.ended.is_some_and(|ended| ended < seen.syncs_of("prod-1")[0].requested));
        assert!(has_waited_for(&seen, "SignOfLife", 0));
        assert_eq!(history(&seen), before + 1, "only the sync adds to the app's history");
        assert_eq!(seen.dry_runs_of("prod-1").len(), 0, "production has no bake");
        Ok(())
    });
}

#[test]
fn a_canary_that_stops_answering_in_its_bake_fails() {
    shared(async |test| {
        let fleet = test.fleet(baking(json!({"progressDeadline": seconds(DEADLINE)}))).await?;
        release_into_bake(&fleet).await?;
        fleet.port("canary").black_hole().await?;

        // Argo CD may take over a minute to give up, so this wait has its patience to itself.
        let is_over = |seen: &Record| has_a_dry_run_ended(seen) || seen.phase() == "Failed";
        sparing(&fleet, &["prod-1"], "a dry run ends", is_over).await?;
        let seen = until_stopped_at_canary(&fleet).await?;
        assert!(!seen.dry_runs_of("canary").is_empty());
        assert_eq!(seen.syncs_of("canary").len(), 1);
        Ok(())
    });
}

#[test]
fn a_canary_that_answers_again_is_asked_again_and_passes() {
    shared(async |test| {
        let fleet = test.fleet(baking(json!({}))).await?;
        release_into_bake(&fleet).await?;
        fleet.port("canary").close().await;
        let has_noticed = |seen: &Record| has_a_dry_run_ended(seen) && seen.waits_for() == "Health";
        sparing(&fleet, &["prod-1"], "a dry run has failed", has_noticed).await?;

        fleet.port("canary").open().await?;
        let seen = fleet.until_released("v2").await?;
        seen.assert_syncs_each(1);
        seen.assert_baked("v2", "canary", BAKE);
        let answer = seen.dry_runs_of("canary").into_iter().find(|dry_run| dry_run.outcome == "Succeeded");
        let answered = answer.and_then(|dry_run| dry_run.ended);
        assert!(answered.is_some_and(|answered| answered < seen.syncs_of("prod-1")[0].requested));
        Ok(())
    });
}

//! A release goes on only on evidence that it works, and never for want of bad news.

mod emptied;
mod freezes;
mod health;
mod recreated;
mod releases;
mod signs_of_life;

use std::time::Duration;

use serde_json::Value;
use testbed::json_api::text;
use testbed::manifests::{merged, stage};
use testbed::{Fleet, Record};

use crate::prelude::*;

/// Long enough for a test to strike within it, and for the news to reach echelon, on a busy machine.
const BAKE: Duration = Duration::from_secs(12);

/// Long enough for an ordinary sync on a busy machine, since it is held to the same deadline.
const DEADLINE: Duration = Duration::from_secs(20);

fn seconds(time: Duration) -> String {
    format!("{}s", time.as_secs())
}

/// A canary that bakes for [`BAKE`], with `fields` merged over its stage, and then `prod-1`.
fn baking(fields: Value) -> FleetSpec {
    let canary = stage("canary", merged(json!({"bake": seconds(BAKE)}), &fields));
    FleetSpec::small().rollout(json!({"stages": [canary, stage("prod", json!({}))]}))
}

/// Releases `v2`, and waits until the canary is done with it. Returns the commit.
async fn release_into_bake(fleet: &Fleet) -> Result<String> {
    let sha = fleet.release("v2").await?;
    fleet.until("the canary bakes", |seen| seen.runs("canary", "v2") && seen.waits_for() == "Bake").await?;
    Ok(sha)
}

/// Waits until `condition` holds, and a little longer. Fails as soon as one of `spared` is synced.
async fn sparing(fleet: &Fleet, spared: &[&str], what: &str, condition: impl Fn(&Record) -> bool) -> Result<Record> {
    let is_touched = |seen: &Record| spared.iter().any(|cluster| !seen.syncs_of(cluster).is_empty());
    fleet.until(what, |seen| condition(seen) || is_touched(seen)).await?;
    let seen = fleet.settle().await?;
    seen.assert_untouched(spared);
    Ok(seen)
}

/// Waits until the run has failed at the canary, with `prod-1` untouched.
async fn until_stopped_at_canary(fleet: &Fleet) -> Result<Record> {
    let seen = sparing(fleet, &["prod-1"], "the run fails", |seen| seen.phase() == "Failed").await?;
    assert_eq!(seen.phase(), "Failed");
    assert!(!seen.concern("Failed", "canary").is_null(), "the canary is not listed as failed");
    Ok(seen)
}

/// Whether the rollout has waited for `reason` at some time after `revision`.
fn has_waited_for(seen: &Record, reason: &str, revision: u64) -> bool {
    let mut since = seen.rollout_history().into_iter().filter(|change| change.revision > revision);
    since.any(|change| text(&change.object, "/status/waitingOn/reason") == reason)
}

fn run_number(seen: &Record) -> u64 {
    seen.rollout()["status"]["run"]["number"].as_u64().unwrap_or_default()
}

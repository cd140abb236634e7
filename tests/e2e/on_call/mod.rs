//! What a person on call does in an incident, through the command line.

mod brakes;
mod hotfixes;
mod incident;
mod overrides;
mod requests;
mod rollbacks;
mod several_runs;

use serde_json::Value;
use testbed::json_api::ROLLOUT;
use testbed::manifests::stage;
use testbed::{Fleet, NAMESPACE, Output, Record};

use crate::cli::{assert_ends, on};
use crate::prelude::*;

/// `canary` and `prod`, each with these fields.
fn stages(canary: Value, prod: Value) -> Value {
    json!({"stages": [stage("canary", canary), stage("prod", prod)]})
}

/// Pastes the command of this verb that status suggests now.
async fn as_suggested(test: &Test, fleet: &Fleet, verb: &str) -> Result<Output> {
    let echelon = test.echelon().await?;
    echelon.paste(&echelon.suggestion(&fleet.name, verb).await?).await
}

/// The command exits 1 with these words, having promised nothing and written nothing.
async fn assert_refused_at_once(test: &Test, fleet: &Fleet, line: &str, words: &str) -> Result<()> {
    let before = annotations(fleet).await?;
    let output = on(test, fleet, line).await?;
    assert_ends(&output, 1, words);
    assert!(output.stdout.is_empty() && output.stderr.lines().count() == 1, "{output:#?}");
    assert_eq!(annotations(fleet).await?, before, "{line}");
    Ok(())
}

async fn annotations(fleet: &Fleet) -> Result<Value> {
    Ok(fleet.hub().get(ROLLOUT, NAMESPACE, &fleet.name).await?["metadata"]["annotations"].take())
}

async fn until_run_waits(fleet: &Fleet, run: u32, reason: &str) -> Result<Record> {
    let waits = |seen: &Record| seen.rollout()["status"]["run"]["number"] == run && seen.waits_for() == reason;
    fleet.until(&format!("run {run} waits for {reason}"), waits).await?;
    fleet.record().await
}

#[track_caller]
fn assert_all_run(fleet: &Fleet, seen: &Record, version: &str) {
    for cluster in fleet.clusters() {
        assert!(seen.runs(&cluster, version), "{cluster} has {}, not {version}", seen.version(&cluster));
    }
}

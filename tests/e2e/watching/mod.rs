//! What a person on call and a pipeline are told, and what goes on behind a release that waits.

mod outputs;
mod parents;
mod unattended;

use serde_json::Value;
use testbed::{Fleet, Output};

use crate::prelude::*;

/// `echelon VERB ROLLOUT ARGUMENTS…`, from `VERB ARGUMENTS…`.
async fn cli(test: &Test, fleet: &Fleet, line: &str) -> Result<Output> {
    let mut words: Vec<_> = line.split(' ').collect();
    words.insert(1, &fleet.name);
    let output = test.echelon().await?.cli(&words).await?;
    // The runner shows this only if the test fails.
    println!("$ echelon {}\n{}{}", words.join(" "), output.stderr, output.stdout);
    Ok(output)
}

async fn json_of(test: &Test, fleet: &Fleet, line: &str) -> Result<Value> {
    Ok(serde_json::from_str(&cli(test, fleet, line).await?.success()?)?)
}

/// However the lines are wrapped and the columns padded.
#[track_caller]
fn assert_ends(output: &Output, code: i32, phrases: &[&str]) {
    let all = format!("{} {}", output.stdout, output.stderr);
    let unwrapped = Vec::from_iter(all.split_whitespace()).join(" ");
    assert_eq!(output.code, Some(code), "{output:#?}");
    for phrase in phrases {
        assert!(unwrapped.contains(phrase), "wanted {phrase:?}: {output:#?}");
    }
}

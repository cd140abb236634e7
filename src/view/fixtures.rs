//! Rollouts and runs for unit tests.

use chrono::{DateTime, TimeDelta};
use serde_json::{Value, json};

use super::invocation::Invocation;
use super::rollout::Rollout;
use crate::model::Time;

/// Seconds from the moment at which a test looks.
pub fn at(seconds: i64) -> Time {
    DateTime::from_timestamp(1_800_000_000, 0).unwrap() + TimeDelta::seconds(seconds)
}

pub fn invocation() -> Invocation {
    Invocation { program: "echelon", kubeconfig: None, context: None, namespace: "argocd".into() }
}

/// `web`, with this status.
pub fn rollout(status: Value) -> Rollout {
    Rollout {
        name: "web".into(),
        namespace: "argocd".into(),
        status: serde_json::from_value(status).unwrap(),
        ..Rollout::default()
    }
}

/// The commit of a run, unless a test gives it another.
pub fn commit(run: u32) -> String {
    format!("{run}f2a1bc{}", "0".repeat(33))
}

/// A run that began ten minutes ago, with the fields of each patch set over it.
pub fn run(number: u32, patches: &[Value]) -> Value {
    let pin =
        json!({"repository": "https://git.example.com/shop.git", "targetRevision": "main", "revision": commit(number)});
    let mut run = json!({"number": number, "startedAt": at(-600), "pins": [pin]});
    for (key, value) in patches.iter().flat_map(|patch| patch.as_object().unwrap()) {
        run[key] = value.clone();
    }
    run
}

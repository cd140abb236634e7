//! What the commands' unit tests are given.

use chrono::{DateTime, TimeDelta};
use serde_json::{Value, json};

use super::output::Page;
use super::prompt::Prompt;
use super::rollout::Rollout;
use crate::model::Time;

/// Seconds from the moment at which a test looks.
pub fn at(seconds: i64) -> Time {
    DateTime::from_timestamp(1_800_000_000, 0).unwrap() + TimeDelta::seconds(seconds)
}

pub fn prompt() -> Prompt {
    Prompt { program: "echelon", kubeconfig: None, context: None, namespace: "argocd".into() }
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

/// The page at 80 and at 200 columns, neither of which it may overflow.
pub fn drawn(draw: impl Fn(&mut Page)) -> String {
    let at_width = |width| {
        let mut page = Page::new(width);
        draw(&mut page);
        let text = page.render(false);
        assert!(text.lines().all(|line| line.chars().count() <= width), "{text}");
        format!("{:=^width$}\n{text}", format!(" {width} columns "))
    };
    at_width(80) + &at_width(200)
}

pub fn proposal(text: &str) -> anyhow::Result<super::proposal::Proposal> {
    super::proposal::Proposal::pick(&super::files::from_text(text), None)
}

/// The rollout `web`, for the ApplicationSet `web`, with these further lines of its spec.
pub fn manifest(spec: &str) -> String {
    let head = "apiVersion: echelon.dev/v1alpha1\nkind: ProgressiveRollout\nmetadata: {name: web}";
    format!("{head}\nspec:\n  sourceRef: {{name: web}}{spec}")
}

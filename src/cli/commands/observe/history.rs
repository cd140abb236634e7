//! `echelon history`: each run, how it ended, and who did what to it.

use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;
use serde::Serialize;

use crate::api::status::{Acknowledgement, Outcome, Run};
use crate::cli::args::{RolloutName, examples};
use crate::cli::client::{Connection, rollouts};
use crate::cli::output::{FormatFlag, Line, Page, Tone, styled};
use crate::model::Time;
use crate::view::Rollout;
use crate::view::wording::{self, span};

/// Show a rollout's runs, and who approved, paused or rolled back each, and why
#[derive(clap::Args)]
#[command(after_help = examples(&[("Find the run to return to", "history web")]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    #[command(flatten)]
    format: FormatFlag,
}

#[derive(Serialize)]
struct History<'a> {
    namespace: &'a str,
    name: &'a str,
    runs: Vec<&'a Run>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let rollout = rollouts::get(&connection.open().await?, &args.rollout.name).await?;
    let draw = |history: &History, page: &mut Page| history.draw(Utc::now(), page);
    args.format.show(&History::of(&rollout), draw)?;
    Ok(ExitCode::SUCCESS)
}

impl<'a> History<'a> {
    fn of(rollout: &'a Rollout) -> Self {
        Self { namespace: &rollout.namespace, name: &rollout.name, runs: rollout.runs().collect() }
    }

    fn draw(&self, now: Time, page: &mut Page) {
        if self.runs.is_empty() {
            page.text(format!("{} has had no run yet.", self.name));
        }
        for run in &self.runs {
            let took = span(run.ended_at.unwrap_or(now) - run.started_at);
            let mut facts = format!("  {}, {took}", wording::time(run.started_at));
            facts.extend(run.expedited.then_some(", expedited"));
            let returned_to = run.rollback.as_ref().and_then(|back| back.to);
            facts.extend(returned_to.map(|to| format!(", back to run {to}")));
            let title = Line::toned(Tone::Strong, format!("Run {}  ", run.number));
            page.gap();
            page.text(title.and(styled::outcome(run)).and(facts));
            for pin in &run.pins {
                page.hanging("  ", styled::pin(pin));
            }
            if !run.message.is_empty() && run.outcome != Some(Outcome::Succeeded) {
                page.hanging("  ", &run.message);
            }
            for action in &run.actions {
                let time = format!("  {}  ", wording::time(action.at));
                page.hanging(Line::toned(Tone::Faint, time), describe(action));
            }
        }
    }
}

/// `approve prod, by oncall: "dashboards are clean"`.
fn describe(action: &Acknowledgement) -> Line {
    let argument = action.value.split_once('/').map(|(_, argument)| argument);
    let mut text: String = argument.iter().map(|it| format!(" {it}")).collect();
    text.extend(action.by.iter().map(|by| format!(", by {by}")));
    text.extend(action.reason.iter().map(|why| format!(": \"{why}\"")));
    let line = Line::toned(Tone::Strong, &action.verb).and(text);
    match action.accepted {
        true => line,
        false => line.and_toned(Tone::Warn, format!(" (refused: {})", action.message)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cli::fixtures::drawn;
    use crate::view::fixtures::{at, rollout, run};

    #[test]
    fn history_says_who_did_what_and_why() {
        let ended = |number, outcome: &str, more| {
            let end = json!({"outcome": outcome, "endedAt": at(-60)});
            run(number, &[end, more])
        };
        let rollout = rollout(json!({
            "run": run(4, &[json!({"expedited": true, "actions": [
                {"verb": "expedite", "value": "3", "by": "oncall", "reason": "fixes the checkout", "at": at(-600), "accepted": true, "message": ""},
                {"verb": "approve", "value": "3/prod", "at": at(-90), "accepted": false, "message": "it names run 3, and the latest is run 4"},
            ]})]),
            "history": [
                ended(3, "Failed", json!({
                    "message": "Check errors failed in eu-1: 0.31 is above 0.01.",
                    "rollback": {"to": 1, "startedAt": at(-60), "endedAt": at(-30), "total": 1, "returned": 1},
                })),
                ended(2, "Superseded", json!({})),
                ended(1, "Succeeded", json!({"actions": [
                    {"verb": "approve", "value": "1/prod", "by": "release-manager", "at": at(-300), "accepted": true, "message": ""},
                ]})),
            ],
        }));
        insta::assert_snapshot!(drawn(|page| History::of(&rollout).draw(at(0), page)));
    }
}

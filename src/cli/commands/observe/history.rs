//! `echelon history`: each run, how it ended and who did what to it, or the timeline of one.

use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;
use serde::Serialize;

use crate::api::status::{Outcome, Run};
use crate::cli::args::{RolloutName, examples};
use crate::cli::client::{Connection, rollouts};
use crate::cli::output::{FormatFlag, Line, Page, Tone, styled};
use crate::model::Time;
use crate::view::links::{self, LinkedRun};
use crate::view::wording::{self, span};
use crate::view::{Rollout, timeline};

/// Show a rollout's runs: why each started, what it changed, and who did what to it
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Find the run to return to", "history web"),
    ("See what happened in one run", "history web --run 7"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// Show the timeline of this run: its stages, failures, skips, joins and requests
    #[arg(long, value_name = "N")]
    run: Option<u32>,
    #[command(flatten)]
    format: FormatFlag,
}

#[derive(Serialize)]
struct History<'a> {
    #[serde(skip)]
    rollout: &'a Rollout,
    namespace: &'a str,
    name: &'a str,
    runs: Vec<LinkedRun<'a>>,
    /// Of the one run that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeline: Option<Vec<timeline::Entry>>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let rollout = rollouts::get(&connection.open().await?, &args.rollout.name).await?;
    let history = match args.run {
        Some(number) => History::of_run(&rollout, number)?,
        None => History::of(&rollout),
    };
    args.format.show(&history, |history, page| history.draw(Utc::now(), page))?;
    Ok(ExitCode::SUCCESS)
}

impl<'a> History<'a> {
    fn of(rollout: &'a Rollout) -> Self {
        let runs = rollout.runs().map(LinkedRun).collect();
        Self { rollout, namespace: &rollout.namespace, name: &rollout.name, runs, timeline: None }
    }

    fn of_run(rollout: &'a Rollout, number: u32) -> Result<Self> {
        let run = timeline::find_run(rollout, number)?;
        Ok(Self { runs: vec![LinkedRun(run)], timeline: Some(timeline::of(rollout, run)), ..Self::of(rollout) })
    }

    fn draw(&self, now: Time, page: &mut Page) {
        if self.runs.is_empty() {
            page.text(format!("{} has had no run yet.", self.name));
        }
        for LinkedRun(run) in &self.runs {
            heading(run, self.place_of(run), now, page);
            match &self.timeline {
                Some(entries) => draw_timeline(run, entries, page),
                None => self.summarise(run, page),
            }
        }
    }

    /// Where a run under way has got to, if it is one of several.
    fn place_of(&self, run: &Run) -> Option<String> {
        let lane = self.rollout.lane(run.number).filter(|_| !self.rollout.status.earlier_runs.is_empty())?;
        let stage = lane.current_stage().filter(|_| lane.is_under_way())?.title();
        Some(format!("{} stage {stage}", if lane.open_stage().is_some() { "in" } else { "waiting for" }))
    }

    fn summarise(&self, run: &Run, page: &mut Page) {
        if let Some(cause) = timeline::cause(self.rollout, run) {
            page.hanging("  ", format!("Started by {cause}"));
        }
        if !run.message.is_empty() && run.outcome != Some(Outcome::Succeeded) {
            page.hanging("  ", &run.message);
        }
        for action in &run.actions {
            dated(action.at, !action.accepted, &wording::request(action), page);
        }
    }
}

fn heading(run: &Run, place: Option<String>, now: Time, page: &mut Page) {
    let took = span(run.ended_at.unwrap_or(now) - run.started_at);
    let mut facts = format!("  {}, {took}{}", wording::time(run.started_at), wording::manner(run));
    facts.extend(place.map(|place| format!(", {place}")));
    facts.extend(run.stopped_by.map(|failed| format!(", stopped by run {failed}")));
    facts.extend(run.same_as.map(|earlier| format!(", changed nothing since run {earlier}")));
    let returned_to = run.rollback.as_ref().and_then(|back| back.to);
    facts.extend(returned_to.map(|to| format!(", back to run {to}")));
    let title = Line::toned(Tone::Strong, format!("Run {}  ", run.number));
    page.gap();
    page.text(title.and(styled::outcome(run)).and(facts));
    for pin in &run.pins {
        page.hanging("  ", styled::pin(pin));
        if let Some(link) = links::compare(pin) {
            page.line(format!("  {link}"));
        }
    }
}

fn draw_timeline(run: &Run, entries: &[timeline::Entry], page: &mut Page) {
    page.gap();
    for entry in entries {
        dated(entry.at, entry.kind.is_warning(), &entry.message, page);
    }
    if run.timeline_omits > 0 {
        let omitted = wording::count(run.timeline_omits as usize, "more event");
        page.hanging("  ", Line::toned(Tone::Faint, format!("and {omitted}, for which the status had no room")));
    }
}

fn dated(at: Time, is_warning: bool, text: &str, page: &mut Page) {
    let time = Line::toned(Tone::Faint, format!("  {}  ", wording::time(at)));
    page.hanging(time, Line::toned(if is_warning { Tone::Warn } else { Tone::Plain }, text));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cli::fixtures::drawn;
    use crate::view::fixtures::{at, commit, pipeline, rollout, run};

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

    fn incident() -> Rollout {
        let asked = |verb: &str, value: &str, second| json!({"verb": verb, "value": value, "by": "oncall", "reason": "INC-7", "at": at(second), "accepted": true, "message": ""});
        let happened = |kind: &str, second, message: &str| json!({"kind": kind, "at": at(second), "message": message});
        let pin = json!({"repository": "git@github.com:acme/shop.git", "revision": commit(9), "from": commit(1)});
        rollout(json!({
            "run": run(9, &[json!({
                "trigger": "Request", "hotfix": true, "expedited": true, "firstStage": "prod", "pins": [pin],
                "outcome": "Failed", "endedAt": at(-100), "message": "eu-2 is Degraded",
                "rollback": {"startedAt": at(-100), "endedAt": at(-40)},
                "actions": [asked("skip", "9/eu-3", -400)],
                "timeline": [
                    happened("StageSkipped", -600, "stage canary was left out"),
                    happened("ClusterJoined", -300, "eu-4 has joined"),
                    happened("ClusterFailed", -100, "eu-2 is Degraded"),
                    happened("RollbackStarted", -100, "rolling back 2 apps"),
                    happened("RolledBack", -40, "2 apps have returned"),
                ],
                "timelineOmits": 2,
            })]),
            "history": [run(8, &[json!({"actions": [asked("expedite", "8", -601)]})]), run(7, &[]), run(1, &[])],
        }))
    }

    #[test]
    fn a_timeline_has_the_stages_failures_and_requests_in_order() {
        let rollout = incident();
        let history = History::of_run(&rollout, 9).unwrap();
        insta::assert_snapshot!(drawn(|page| history.draw(at(0), page)));
        let json = json!(history);
        assert_eq!(json["timeline"][2]["kind"], "RequestAccepted");
        assert_eq!(
            json["runs"][0]["pins"][0]["compare"],
            "https://github.com/acme/shop/compare/1f2a1bc00000...9f2a1bc00000"
        );
    }

    #[test]
    fn an_unknown_run_is_refused_with_the_nearest() {
        let refusal = |number| History::of_run(&incident(), number).err().unwrap().to_string();
        assert_eq!(refusal(2), "web has no run 2 in its history; the nearest are: 1, 7, 8");
        assert!(refusal(90).ends_with("9, 8, 7"));
    }

    #[test]
    fn runs_are_listed_by_number_whether_or_not_they_have_ended() {
        let mut rollout = pipeline(&[(9, "canary", "Failed"), (7, "prod", "Turn"), (5, "prod", "Bake")]);
        rollout.status.run.as_mut().unwrap().stopped_by = Some(8);
        let ended = |number, outcome: &str| run(number, &[json!({"outcome": outcome, "endedAt": at(-60)})]);
        let history = json!([ended(8, "Failed"), ended(6, "Superseded"), ended(4, "Succeeded")]);
        rollout.status.history = serde_json::from_value(history).unwrap();
        let text = |history: History| {
            let mut page = Page::new(200);
            history.draw(at(0), &mut page);
            page.render(false).replace("2027-01-15 07:50:00Z, ", "")
        };
        assert_eq!(
            Vec::from_iter(text(History::of(&rollout)).lines().filter(|line| line.starts_with("Run "))),
            [
                "Run 9  Failed  8m20s, stopped by run 8",
                "Run 8  Failed  9m",
                "Run 7  Under way  10m, waiting for stage prod",
                "Run 6  Superseded  9m",
                "Run 5  Under way  10m, in stage prod",
                "Run 4  Succeeded  9m",
            ]
        );
        assert!(text(History::of_run(&rollout, 5).unwrap()).starts_with("Run 5  Under way"));
        assert!(text(History::of_run(&rollout, 9).unwrap()).contains("failed: stopped by the failure of run 8"));
    }
}

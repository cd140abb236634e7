//! All that is stored of one run, in the order in which it happened.

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::rollout::Rollout;
use super::wording;
use crate::api::request::Verb;
use crate::api::status::{Acknowledgement, Outcome, Run, TransitionKind as Kind, Trigger};
use crate::model::Time;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub at: Time,
    pub kind: Kind,
    pub message: String,
}

/// Refuses a number that is no stored run's, and names the nearest that are.
pub fn find_run(rollout: &Rollout, number: u32) -> Result<&Run> {
    rollout.latest_run()?;
    rollout.runs().find(|run| run.number == number).ok_or_else(|| {
        let mut known: Vec<_> = rollout.runs().map(|run| run.number).collect();
        known.sort_by_key(|known| known.abs_diff(number));
        let nearest = Vec::from_iter(known.iter().take(3).map(u32::to_string)).join(", ");
        anyhow!("{} has no run {number} in its history; the nearest are: {nearest}", rollout.name)
    })
}

/// Why the run started, such as `a commit`, or `a request: retry, by oncall`.
pub fn cause(rollout: &Rollout, run: &Run) -> Option<String> {
    let words = match run.trigger? {
        Trigger::FirstSight => "the rollout's first sight of its apps",
        Trigger::Commit => "a commit",
        Trigger::Chart => "a chart version",
        Trigger::TemplateEdit => "an edit of the apps' template",
        Trigger::Repeat => "the same release, sent again",
        Trigger::Request => {
            // The request was made of the run before, and is stored there.
            let before = rollout.runs().filter(|other| other.number.checked_add(1) == Some(run.number));
            let starts_a_run =
                |it: &&Acknowledgement| it.accepted && [Verb::Retry.name(), Verb::Expedite.name()].contains(&&*it.verb);
            let asked = before.flat_map(|before| &before.actions).filter(starts_a_run).last();
            return Some(asked.map_or("a request".to_owned(), |it| format!("a request: {}", wording::request(it))));
        }
    };
    Some(words.to_owned())
}

pub fn of(rollout: &Rollout, run: &Run) -> Vec<Entry> {
    let started = cause(rollout, run).map_or("started".to_owned(), |cause| format!("started by {cause}"));
    let mut entries = vec![Entry { at: run.started_at, kind: Kind::RunStarted, message: started }];
    entries.extend(run.actions.iter().map(|action| Entry {
        at: action.at,
        kind: if action.accepted { Kind::RequestAccepted } else { Kind::RequestRefused },
        message: wording::request(action),
    }));
    entries.extend(run.timeline.iter().map(|it| Entry { at: it.at, kind: it.kind, message: it.message.clone() }));
    entries.extend(run.outcome.zip(run.ended_at).map(|(outcome, at)| {
        let (kind, message) = match outcome {
            Outcome::Succeeded => (Kind::RunSucceeded, "succeeded".to_owned()),
            Outcome::Failed => (Kind::RunFailed, format!("failed: {}", wording::ending(run))),
            Outcome::Superseded => (Kind::RunSuperseded, format!("superseded: {}", run.message)),
        };
        Entry { at, kind, message }
    }));
    // One plan can answer a request, end the run and begin its rollback, all at the same instant.
    entries
        .sort_by_key(|it| (it.at, matches!(it.kind, Kind::RollbackStarted | Kind::RolledBack | Kind::RollbackFailed)));
    entries
}

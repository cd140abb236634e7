//! Puts what has happened in this plan into words, for the rollout's log.

use std::collections::HashMap;

use super::words;
use crate::api::status::{Outcome, RolloutStatus, StageState, Transition, TransitionKind as Kind};
use crate::model::append_to_log;
use crate::plan::Context;
use crate::plan::state::Happening;
use crate::plan::text::{and_more, counted};

/// A thousand clusters that fail at once make no more entries than this.
const LOGGED_OF_EACH_KIND: usize = 5;

pub fn write(cx: &Context<'_>, status: &mut RolloutStatus) {
    let mut counts = HashMap::new();
    let has_room = |entry: &Transition| {
        let count = counts.entry(std::mem::discriminant(&entry.kind)).or_insert(0);
        *count += 1;
        *count <= LOGGED_OF_EACH_KIND || entry.request.is_some()
    };
    let happenings = cx.state.this_plan().happenings.iter();
    let transitions = happenings.filter_map(|happening| describe(cx, status, happening)).filter(has_room).collect();
    append_to_log(&mut status.log, transitions);
}

fn describe(cx: &Context<'_>, status: &RolloutStatus, happening: &Happening) -> Option<Transition> {
    let new = |kind, message| Transition::new(kind, cx.run.number(), cx.now, message);
    Some(match happening {
        Happening::RunStarted { run, first_pin, pins } => Transition {
            run: *run,
            ..new(Kind::RunStarted, format!("run {run} started at {first_pin}{}", and_more(*pins)))
        },
        Happening::RunEnded { run, outcome, why } => {
            let (kind, predicate) = match (outcome, cx.apps.iter().filter(|app| app.state.is_done()).count()) {
                (Outcome::Failed, _) => (Kind::RunFailed, format!("failed: {why}")),
                (Outcome::Superseded, _) => (Kind::RunSuperseded, format!("was superseded: {why}")),
                (Outcome::Succeeded, 0) => (Kind::RunSucceeded, "succeeded: no app needed a sync".to_owned()),
                (Outcome::Succeeded, done) => {
                    (Kind::RunSucceeded, format!("succeeded: the release reached {}", counted(done, "app")))
                }
            };
            Transition { run: *run, ..new(kind, format!("run {run} {predicate}")) }
        }
        Happening::StageCleared(leg) => {
            // A fleet that is found at rest opens no stage.
            let stage = status.stages.get(usize::from(*leg)).filter(|stage| stage.started_at.is_some())?;
            let (kind, predicate) = match stage.state {
                StageState::Passed => {
                    (Kind::StagePassed, format!("passed on {}", counted(stage.done as usize, "cluster")))
                }
                StageState::Empty => (Kind::StageEmpty, stage.message.clone()),
                _ => return None,
            };
            Transition { stage: Some(stage.title()), ..new(kind, format!("stage {} {predicate}", stage.title())) }
        }
        Happening::AppFailed(index) => {
            let app = &cx.apps[*index];
            let (stage, cluster) = (Some(cx.status_of(cx.leg_of(app)).title()), Some(app.cluster_name().to_owned()));
            Transition { stage, cluster, ..new(Kind::ClusterFailed, words::failure(cx, app)) }
        }
        Happening::RollbackStarted { apps } => {
            new(Kind::RollbackStarted, format!("run {}: rolling back {}", cx.run.number(), counted(*apps, "app")))
        }
        Happening::RollbackEnded => {
            let has_failed = cx.run.rollback().is_some_and(|rollback| rollback.failed > 0);
            new(if has_failed { Kind::RollbackFailed } else { Kind::RolledBack }, words::rollback(cx))
        }
        Happening::Answered(answer) => {
            let who = answer.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
            let why = answer.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            let (kind, outcome) =
                if answer.accepted { (Kind::RequestAccepted, "") } else { (Kind::RequestRefused, " refused") };
            let asked = format!("{} {}", answer.verb, answer.value);
            let message = format!("{}{who}{why}{outcome}: {}", asked.trim_end(), answer.message);
            Transition { request: Some(answer.clone()), ..new(kind, message) }
        }
        Happening::RosterRebuilt(why) => new(Kind::RosterRebuilt, why.clone()),
    })
}

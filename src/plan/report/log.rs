//! Puts what has happened in this plan into words, for the rollout's log.

use std::collections::HashMap;

use super::words;
use crate::api::status::{Milestone, Outcome, Run, StageState, StageStatus, Transition, TransitionKind as Kind};
use crate::model::count_fitting;
use crate::plan::Context;
use crate::plan::state::Happening;
use crate::plan::text::{and_more, clip, counted, to_u32};

/// A thousand clusters that fail at once make no more entries than this.
const LOGGED_OF_EACH_KIND: usize = 5;
const TIMELINE_BYTES: usize = 3 * 1024;

/// Returns the run's new entries, and adds the milestones among them to its timeline. `stages` are its own, counted.
pub fn write(cx: &Context<'_>, stages: &[StageStatus], run: Option<&mut Run>) -> Vec<Transition> {
    let mut counts = HashMap::new();
    let has_room = |entry: &Transition| {
        let count = counts.entry(std::mem::discriminant(&entry.kind)).or_insert(0);
        *count += 1;
        *count <= LOGGED_OF_EACH_KIND || entry.request.is_some()
    };
    let happenings = cx.state.this_plan.happenings.iter();
    let (logged, dropped): (Vec<_>, Vec<_>) = happenings.filter_map(|it| describe(cx, stages, it)).partition(has_room);
    if let Some(run) = run.filter(|_| !logged.is_empty()) {
        // The run's own fields have its beginning, its end and what people asked for.
        let is_milestone = |entry: &&Transition| {
            entry.request.is_none()
                && !matches!(entry.kind, Kind::RunStarted | Kind::RunSucceeded | Kind::RunFailed | Kind::RunSuperseded)
        };
        let milestone =
            |it: &Transition| Milestone { at: it.at, kind: it.kind, message: clip(it.message.clone(), 250) };
        run.timeline.extend(logged.iter().filter(is_milestone).map(milestone));
        let omitted = dropped.iter().filter(is_milestone).count() + thin_out(&mut run.timeline);
        run.timeline_omits = run.timeline_omits.saturating_add(to_u32(omitted));
    }
    logged
}

/// Drops the latest entries of the commonest kind until the rest fit, and returns how many.
fn thin_out(timeline: &mut Vec<Milestone>) -> usize {
    let before = timeline.len();
    while count_fitting(timeline.iter(), TIMELINE_BYTES) < timeline.len() {
        let alike = |position: &usize| timeline.iter().filter(|other| other.kind == timeline[*position].kind).count();
        timeline.remove((0..timeline.len()).max_by_key(alike).unwrap_or_default());
    }
    before - timeline.len()
}

fn describe(cx: &Context<'_>, stages: &[StageStatus], happening: &Happening) -> Option<Transition> {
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
            let stage = stages
                .get(usize::from(*leg))
                .filter(|it| it.started_at.is_some() || it.state == StageState::Skipped)?;
            let (kind, predicate) = match stage.state {
                StageState::Passed => {
                    (Kind::StagePassed, format!("passed on {}", counted(stage.done as usize, "cluster")))
                }
                StageState::Empty => (Kind::StageEmpty, stage.message.clone()),
                StageState::Skipped => (Kind::StageSkipped, stage.message.clone()),
                _ => return None,
            };
            Transition { stage: Some(stage.title()), ..new(kind, format!("stage {} {predicate}", stage.title())) }
        }
        Happening::AppFailed(index) => {
            let app = &cx.apps[*index];
            let (stage, cluster) = (Some(cx.status_of(cx.leg_of(app)).title()), Some(app.cluster_name().to_owned()));
            Transition { stage, cluster, ..new(Kind::ClusterFailed, words::failure(cx, app)) }
        }
        Happening::AppJoined(index) => {
            let app = &cx.apps[*index];
            let message =
                format!("{} has {}", app.title(), if app.state.known.newcomer { "joined" } else { "caught up" });
            Transition { cluster: Some(app.cluster_name().to_owned()), ..new(Kind::ClusterJoined, message) }
        }
        Happening::AppRemoved { app, cluster } => Transition {
            cluster: Some(cluster.clone()),
            ..new(Kind::AppRemoved, format!("app {app} on cluster {cluster} {}", words::REMOVED))
        },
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
        Happening::LeftHeld(message) => new(Kind::LeftHeld, message.clone()),
        Happening::MarksLeft(place) => new(Kind::MarksLeft, words::marks_left(place)),
        Happening::RosterRebuilt(why) => new(Kind::RosterRebuilt, why.clone()),
    })
}

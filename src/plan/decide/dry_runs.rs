//! The two things that a run asks by a dry run: does a cluster still answer, and would the release empty an app?

use super::flight::{self, FlightResult};
use crate::api::status::{StageState, WaitReason};
use crate::model::state::{AppEvent, Contents, Known, Purpose};
use crate::model::{Blocked, DryRunId, DryRunRequest, Effect, Time, fingerprint};
use crate::plan::admission::gates;
use crate::plan::facts::evidence::{Answer, Question};
use crate::plan::text::aside;
use crate::plan::{Context, Decision, GovernedApp, Leg};

/// Of a larger stage, this many clusters must show a sign of life.
const ASKED_FOR_LIFE: usize = 10;
const ABOUT_CONTENTS: u32 = 0;

fn question(cx: &Context<'_>, number: u32) -> Question {
    Question { rollout: cx.facts.uid.clone(), run: cx.run.number(), number }
}

/// `None` unless the leg has a bake under way, or has only time to go by. A bake that begins again needs a new answer.
fn question_of_life(cx: &Context<'_>, leg: &Leg<'_>) -> Option<Question> {
    let status = cx.status_of(leg);
    let is_baking = status.state == StageState::Baking && (status.judged_by_time || !cx.bake_of(leg).is_zero());
    let done_at = status.done_at.filter(|_| is_baking)?.timestamp_millis().to_le_bytes();
    let mark = fingerprint([status.title().as_bytes(), status.hash.as_bytes(), &done_at]);
    Some(question(cx, ((mark >> 32) as u32).max(ABOUT_CONTENTS + 1)))
}

/// One app for each of the first clusters that have the release, those that got it in this leg first.
fn asked_for_life<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> Vec<&'a GovernedApp<'a>> {
    let speaker = |group| {
        let apps = cx.apps_of(group).filter(|app| app.is_watched() && !app.is_drained(leg.stage));
        apps.min_by_key(|app| (app.problem().is_some(), app.state.known.bystander))
    };
    let mut speakers: Vec<_> = leg.groups.iter().filter_map(speaker).collect();
    speakers.sort_by_key(|app| (app.state.known.bystander, app.leg() != Some(leg.index)));
    speakers.truncate(ASKED_FOR_LIFE);
    speakers
}

/// The apps whose clusters have failed to show a sign of life, and are still being asked for one.
pub fn unreachable<'a>(cx: &Context<'a>, out: &mut Decision<'a>) -> Vec<&'a GovernedApp<'a>> {
    let leg = cx.current_leg().filter(|_| !cx.only_watches());
    let Some((leg, question)) = leg.and_then(|leg| Some((leg, question_of_life(cx, leg)?))) else {
        return Vec::new();
    };
    let mut apps = asked_for_life(cx, leg);
    apps.retain(|app| {
        out.has_come(app.is_unreachable_at(&question)) && gates::project_window(cx, app, Purpose::Release).is_none()
    });
    apps
}

/// True once the leg's clusters have answered. Without `may_begin`, only those that were asked before are asked again.
pub fn shows_life<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>, may_begin: bool) -> bool {
    let Some(question) = question_of_life(cx, leg) else {
        return true;
    };
    let (answered, silent): (Vec<_>, Vec<_>) =
        asked_for_life(cx, leg).into_iter().partition(|app| matches!(app.answer(&question), Answer::Given(_)));
    let stale: Vec<_> = answered.into_iter().filter(|app| !app.was_compared_after_its_dry_run()).collect();
    for app in &stale {
        out.refresh(app);
        out.wait(WaitReason::SignOfLife, Some(app.cluster_name()), None, || {
            format!("{}, and Argo CD has yet to look again at the health of {}", occasion(cx), app.title())
        });
    }
    for app in silent.iter().filter(|app| may_begin || app.was_asked(&question)) {
        if gates::has_open_window(cx, out, app, Purpose::Release, None) {
            ask_for_life(cx, out, app, app.answer(&question));
        }
    }
    silent.is_empty() && stale.is_empty()
}

fn occasion(cx: &Context<'_>) -> &'static str {
    match cx.current_leg().is_some_and(|leg| cx.bake_of(leg).is_zero()) {
        true => "Argo CD has shown no change since the sync",
        false => "the bake is over",
    }
}

fn ask_for_life(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, answer: Answer<'_>) {
    let way_out = format!("; if it cannot succeed, {}", cx.command("abort"));
    let (reason, detail) = match (answer, app.problem()) {
        (_, Some(problem)) => (WaitReason::Comparison, format!(", and cannot be asked: {problem}")),
        _ if app.is_busy_for_others() => (
            WaitReason::OtherOperation,
            format!(", after another operation; to end that: {}", cx.argocd_command("terminate-op", app)),
        ),
        _ if is_answering_an_older_run(cx, app) => (WaitReason::Turn, ", once an older run has its answer".to_owned()),
        (Answer::Due { id, at, failure }, _) => {
            request(out, app, id, at);
            (
                WaitReason::SignOfLife,
                failure.map(|said| format!(", which failed{}{way_out}", aside(said))).unwrap_or_default(),
            )
        }
        (Answer::Awaited { blocked: Some(Blocked::PruneConfirmation), .. }, _) => (
            WaitReason::PruneConfirmation,
            format!(", which waits for a person: {}", cx.argocd_command("confirm-deletion", app)),
        ),
        (Answer::Awaited { has_failed_before: true, .. }, _) => {
            (WaitReason::SignOfLife, format!(", which is being tried again{way_out}"))
        }
        _ => (WaitReason::SignOfLife, String::new()),
    };
    out.wait(reason, Some(app.cluster_name()), None, || {
        format!("{}, and {} must show by a dry run that its cluster still answers{detail}", occasion(cx), app.title())
    });
}

/// An app holds one dry run, so two runs that both asked would replace each other's answers for ever.
fn is_answering_an_older_run(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    cx.older().keys().map(|lane| cx.of(lane)).any(|older| {
        let question = older.current_leg().and_then(|leg| question_of_life(&older, leg));
        question.is_some_and(|it| app.was_asked(&it))
            && older.state.counterpart(app).is_some_and(GovernedApp::is_watched)
    })
}

fn request(out: &mut Decision<'_>, app: &GovernedApp<'_>, id: DryRunId, due: Time) {
    if let Some(target) = app.target.clone().filter(|_| out.reached(due)) {
        out.effects.push(Effect::DryRun(DryRunRequest { app: app.live.clone(), id, target }));
    }
}

/// What keeps a queued sync of the release from pruning every resource of its app.
pub fn hold_if_emptying(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> Option<FlightResult> {
    let Known { vouches, was_synced, contents: known, .. } = app.state.known;
    let answer = match app.compared_contents().unwrap_or(known) {
        _ if cx.strategy.allow_empty => return None,
        // Without pruning such a sync harms nothing, and its result tells.
        Contents::Unknown if !cx.strategy.prune => return None,
        Contents::Unknown => app.answer(&question(cx, ABOUT_CONTENTS)),
        contents => Answer::Given(contents),
    };
    let failure = match answer {
        Answer::Given(contents) if contents != known => {
            out.tell(app, AppEvent::Observed { vouches, was_synced, contents });
            return Some(FlightResult::Changed);
        }
        Answer::Given(Contents::Nothing) => {
            out.wait_in_flight(cx, app, WaitReason::Configuration, || {
                let harm = if cx.strategy.prune { "would prune all its resources" } else { "has no resources for it" };
                format!("is not synced, since the release {harm}: restore its manifests, or set spec.sync.allowEmpty to true")
            });
            return Some(FlightResult::Waiting);
        }
        Answer::Given(_) => return None,
        Answer::Awaited { blocked: Some(blocked), .. } => {
            return Some(flight::wait_while_blocked(cx, out, app, blocked));
        }
        Answer::Awaited { .. } => None,
        Answer::Due { id, at, failure } => {
            request(out, app, id, at);
            failure
        }
    };
    out.wait_in_flight(cx, app, WaitReason::Sync, || {
        format!("waits for a dry run to show that the release does not empty it{}", aside(failure.unwrap_or("")))
    });
    Some(FlightResult::Going)
}

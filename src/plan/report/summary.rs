//! The phase, the message and the conditions: a whole plan in one sentence.

use super::{needs, words};
use crate::api::status::{
    Concern, Condition, Outcome, Phase, RolloutStatus, Transition, TransitionKind, WaitReason, WaitingOn,
};
use crate::model::state::WayBack;
use crate::model::{Plan, Snapshot, SyncStatus, Time, append_to_log, has_finalizer};
use crate::plan::facts::pause;
use crate::plan::text::{and_more, clip, counted};
use crate::plan::{Context, Decision, GovernedApp};

const MESSAGE_LENGTH: usize = 800;

#[derive(Clone)]
pub struct Summary {
    pub phase: Phase,
    pub message: String,
    pub waiting_on: Option<WaitingOn>,
}

/// The plan for a rollout that cannot be planned at all. What it has stored is kept, and every run waits for the cure.
pub fn unusable(snapshot: &Snapshot<'_>, message: String, now: Time) -> Plan {
    let out = Decision::new(snapshot.status.waiting_on.as_ref(), now);
    let summary = Summary::waiting(&out, Phase::Waiting, WaitReason::Configuration, message);
    let mut status = RolloutStatus { latest_message: None, latest_waiting_on: None, ..snapshot.status.clone() };
    for earlier in &mut status.earlier_runs {
        (earlier.message, earlier.waiting_on) =
            (clip(summary.message.clone(), MESSAGE_LENGTH), summary.waiting_on.clone());
    }
    Plan { finalizer: has_finalizer(snapshot.rollout), ..summary.into_plan(snapshot, status, Vec::new(), out, now) }
}

impl Summary {
    pub fn waiting(out: &Decision<'_>, phase: Phase, reason: WaitReason, message: String) -> Self {
        let waiting_on = WaitingOn {
            reason,
            cluster: None,
            stage: None,
            rollout: None,
            budget: None,
            run: None,
            since: out.waiting_since(reason, None),
            until: None,
        };
        Self { phase, message, waiting_on: Some(waiting_on) }
    }

    /// `news` go into the log with its own entries in one go, since a second append could push out the first.
    pub fn into_plan(
        self,
        snapshot: &Snapshot<'_>,
        mut status: RolloutStatus,
        mut news: Vec<Transition>,
        mut out: Decision<'_>,
        now: Time,
    ) -> Plan {
        let before = snapshot.status;
        let reason = self.waiting_on.as_ref().map(|wait| wait.reason);
        let misconfigured = reason == Some(WaitReason::Configuration);
        let stalled = misconfigured || matches!(self.phase, Phase::Failed | Phase::RolledBack);
        let ready = self.phase == Phase::Healthy;
        status.observed_generation = snapshot.rollout.metadata.generation.unwrap_or_default();
        status.message = clip(self.message, MESSAGE_LENGTH);
        if misconfigured && status.message != before.message {
            let run = status.run.as_ref().map_or(0, |run| run.number);
            news.push(Transition::new(TransitionKind::Stalled, run, now, status.message.clone()));
            out.store_first = true;
        }
        let reason = match reason {
            Some(reason) if self.phase == Phase::Waiting => format!("{reason:?}"),
            _ => format!("{:?}", self.phase),
        };
        let condition = |(kind, holds): (&str, bool)| {
            let message = if holds || kind == "Ready" { status.message.clone() } else { String::new() };
            Condition::after(&before.conditions, (kind, holds), &reason, message, status.observed_generation, now)
        };
        status.conditions =
            [("Ready", ready), ("Reconciling", !ready && !stalled), ("Stalled", stalled)].map(condition).into();
        (status.phase, status.waiting_on) = (self.phase, self.waiting_on);
        news.extend(needs::note(before, &mut status, now));
        append_to_log(&mut status.log, news);
        Plan {
            store_first: out.store_first
                || (status.phase, status.observed_generation) != (before.phase, before.observed_generation),
            status,
            rosters: Vec::new(),
            annotations: pause::annotations(snapshot),
            finalizer: false,
            effects: out.effects,
            observe: Some(out.observe.into_values().collect()),
            wake: out.wake,
            in_flight: 0,
            demand: None,
        }
    }
}

pub fn summarise(cx: &Context<'_>, out: &mut Decision<'_>) -> Summary {
    let wait = out.wait.take();
    let waiting = |phase, reason, message| Summary::waiting(out, phase, reason, message);
    let rollback = cx.run.rollback();
    let is_asked_back = rollback.is_some_and(|rollback| rollback.requested && rollback.ended_at.is_none());
    if let Some(stall) = cx.shared.stall.as_ref().filter(|_| !is_asked_back) {
        return waiting(Phase::Waiting, WaitReason::Configuration, stall.clone());
    }
    if cx.apps.is_empty() {
        return summarise_emptiness(cx, out);
    }
    if let Some(rollback) =
        rollback.filter(|rollback| rollback.ended_at.is_none() && (rollback.requested || !cx.facts.paused))
    {
        let (waiting_on, detail) = wait.map(|(wait, detail)| (wait, format!(": {detail}"))).unzip();
        let message = format!(
            "rolling back run {}, {} of {} apps returned{}",
            cx.run.number(),
            rollback.returned,
            rollback.total,
            detail.unwrap_or_default()
        );
        return Summary { phase: Phase::RollingBack, message, waiting_on };
    }
    let has_left_any = || cx.apps.iter().any(|app| matches!(app.state.way_back, WayBack::NoTarget | WayBack::Due));
    let is_stopped = cx.run.is_halted() && cx.shared.next_run.is_none();
    if is_stopped && (!cx.facts.paused || rollback.is_none_or(|rollback| rollback.ended_at.is_some())) {
        let phase = if rollback.is_some_and(|rollback| {
            rollback.failed == 0 && (rollback.returned > 0 || (rollback.requested && !has_left_any()))
        }) {
            Phase::RolledBack
        } else {
            Phase::Failed
        };
        let silence = wait.filter(|(wait, _)| wait.reason == WaitReason::Refresh && out.is_argo_silent);
        let remark = match silence {
            _ if cx.facts.paused => "; it is also paused, and starts nothing until it is resumed".to_owned(),
            Some((_, detail)) => format!("; {detail}"),
            None => String::new(),
        };
        return waiting(phase, WaitReason::Retry, describe_stop(cx) + &remark);
    }
    if cx.facts.paused {
        let cure = if cx.snapshot.rollout.spec.paused == Some(true) {
            "set spec.paused to false".to_owned()
        } else {
            cx.command("resume")
        };
        let place = match cx.current_leg() {
            Some(leg) => format!(" in stage {} of run {}", cx.status_of(leg).title(), cx.run.number()),
            None if rollback.is_some_and(|rollback| rollback.ended_at.is_none()) => {
                format!(" after run {} failed, and rolls back once it is resumed", cx.run.number())
            }
            None if wait.is_some() => " with a release waiting".to_owned(),
            None => String::new(),
        };
        let bypass = out.attention.iter().find(|attention| attention.kind == Concern::Configuration);
        let bypass = bypass.map(|attention| format!("; before that, {}", attention.message)).unwrap_or_default();
        return waiting(Phase::Paused, WaitReason::Resume, format!("paused{place}: {cure}{bypass}"));
    }
    match wait.filter(|(wait, _)| !(cx.run.stands() && wait.reason == WaitReason::EarlierRun)) {
        Some((wait, detail)) => summarise_wait(cx, wait, detail),
        None if cx.run.stands() && cx.shared.next_run.is_none() => summarise_rest(cx, out),
        None => Summary { phase: Phase::Progressing, message: format!("{}moving on", place(cx)), waiting_on: None },
    }
}

/// The most urgent of the runs speaks for the rollout, and the others are named. A stop is always the most urgent.
/// Also returns the latest run's summary, if another speaks.
pub fn of_all_runs(
    cx: &Context<'_>,
    latest: Summary,
    earlier: Vec<(Context<'_>, Summary)>,
) -> (Summary, Option<Summary>) {
    let is_stopped = matches!(latest.phase, Phase::Failed | Phase::RollingBack | Phase::RolledBack);
    let urgency = |summary: &Summary| summary.waiting_on.as_ref().map_or(WaitReason::Sync, |wait| wait.reason);
    let mut others = Vec::from_iter(std::iter::once((*cx, latest)).chain(earlier));
    let first = (0..others.len()).min_by_key(|&at| urgency(&others[at].1)).filter(|_| !is_stopped);
    let (speaker, mut summary) = others.remove(first.unwrap_or_default());
    if let Some(wait) = summary.waiting_on.as_mut().filter(|_| !speaker.is_latest()) {
        wait.run = Some(speaker.run.number());
    }
    let place = |(cx, _): &(Context<'_>, Summary)| {
        let leg = cx.status_of(cx.current_leg()?);
        let how = if cx.run.has_begun(&leg.name) { "in" } else { "before" };
        Some(format!("run {} {how} stage {}", cx.run.number(), leg.title()))
    };
    let places = Vec::from_iter(others.iter().filter_map(place));
    let places = (!places.is_empty()).then(|| format!("also under way: {}", places.join(", ")));
    for remark in [places, words::starvation(cx)].into_iter().flatten() {
        summary.message = format!("{}; {remark}", summary.message);
    }
    (summary, others.into_iter().find(|(cx, _)| cx.is_latest()).map(|(_, latest)| latest))
}

fn summarise_emptiness(cx: &Context<'_>, out: &Decision<'_>) -> Summary {
    let claimed = out.attention.iter().find(|attention| attention.kind == Concern::Claimed);
    let (phase, reason, message) = match (claimed, &cx.strategy.claim.set) {
        (Some(claimed), _) => (Phase::Waiting, WaitReason::Configuration, claimed.message.clone()),
        (None, Some(set)) if cx.snapshot.set.is_none() => (
            Phase::Initial,
            WaitReason::Source,
            format!(
                "spec.sourceRef: ApplicationSet {set} does not exist in this namespace; create it, or correct the name"
            ),
        ),
        (None, Some(set)) => (
            Phase::Initial,
            WaitReason::Source,
            format!(
                "ApplicationSet {set} has no Application for this rollout yet: check its generators, and spec.applicationSelector"
            ),
        ),
        (None, None) => (
            Phase::Initial,
            WaitReason::Source,
            "spec.applicationSelector matches no Application in this namespace".to_owned(),
        ),
    };
    Summary::waiting(out, phase, reason, message)
}

/// "run 3, stage canary: ", while a run is under way.
fn place(cx: &Context<'_>) -> String {
    let leg = cx.current_leg();
    leg.map(|leg| format!("run {}, stage {}: ", cx.run.number(), cx.status_of(leg).title())).unwrap_or_default()
}

fn summarise_wait(cx: &Context<'_>, wait: WaitingOn, detail: String) -> Summary {
    use WaitReason::{EarlierRun, Health, Refresh, Step, Sync, TemplateEdits};
    let is_moving = matches!(wait.reason, Sync | Health | Step | Refresh | TemplateEdits | EarlierRun);
    let phase = if is_moving { Phase::Progressing } else { Phase::Waiting };
    Summary { phase, message: format!("{}{detail}", place(cx)), waiting_on: Some(wait) }
}

pub fn has_newer_release(cx: &Context<'_>) -> bool {
    cx.run.is_halted() && cx.run.is_held() && cx.state.covered().any(GovernedApp::reports_another_release)
}

fn describe_stop(cx: &Context<'_>) -> String {
    let (retry, has_newer) = (cx.command("retry"), has_newer_release(cx));
    let unreturned = cx.apps.iter().find(|app| matches!(app.state.way_back, WayBack::Failed(_)));
    let has_spread = cx.run.rollback().is_none() && cx.apps.iter().any(|app| app.state.attempt > 0);
    let back = if has_spread { format!("{} takes it back; ", cx.command("rollback")) } else { String::new() };
    let cure = if let Some(app) = unreturned {
        format!(
            "once that is mended, {}; or without Argo CD, {}",
            cx.command("rollback"),
            cx.command_for("undo", app.cluster_name())
        )
    } else if cx.run.is_held() {
        let fix = if has_newer { "a newer release has landed, and" } else { "push a fix;" };
        format!("{back}{fix} no commit starts a run until {retry}")
    } else if cx.may_be_fixed() {
        format!("{back}push a fix, or {retry}")
    } else if cx.apps.iter().all(|app| app.skipped || !app.state.failed_a_stage()) {
        format!("{back}the failed apps are skipped, so no commit counts as a fix: {retry}")
    } else {
        format!("{back}push a fix that changes the failed app, or {retry}")
    };
    let why = cx.run.stored().map(|run| run.message).unwrap_or_default();
    let failure = match cx.run.outcome() {
        Some(Outcome::Failed) if cx.run.stopped_by().is_some() => {
            format!("run {} is stopped, since {}", cx.run.number(), why.trim_end_matches('.'))
        }
        Some(Outcome::Failed) => format!("run {} failed: {}", cx.run.number(), why.trim_end_matches('.')),
        _ => format!("run {} was taken back", cx.run.number()),
    };
    let rollback = cx.run.rollback().map(|_| format!("; {}", words::rollback(cx))).unwrap_or_default();
    // The cure must survive the cut.
    format!("{}; {cure}", clip(failure + &rollback, MESSAGE_LENGTH.saturating_sub(cure.len() + 2)))
}

fn summarise_rest(cx: &Context<'_>, out: &Decision<'_>) -> Summary {
    // Manifests that do not render leave every app Unknown, with no revision: a release that nobody can see.
    let covered = || cx.apps.iter().filter(|app| app.is_in_play() && app.last_leg.is_some() && !app.drained_somewhere);
    let is_unrendered = |app: &&GovernedApp<'_>| {
        app.status == SyncStatus::Unknown && app.reported().is_none() && app.live.error.is_some()
    };
    if let Some(app) = covered().filter(is_unrendered).min_by_key(|app| app.first_leg) {
        let message = format!(
            "{}{} cannot be compared. {}",
            app.title(),
            and_more(covered().filter(is_unrendered).count()),
            app.why_unknown()
        );
        return Summary::waiting(out, Phase::Waiting, WaitReason::Comparison, message);
    }
    let total: u32 = out.totals.values().sum();
    let first = out.attention.iter().min_by_key(|attention| attention.kind);
    let remark = first.map(|first| {
        let subject = first.app.as_ref().map(|app| format!("app {app}: ")).unwrap_or_default();
        format!(
            "; {} a look: {subject}{}",
            if total == 1 { "1 thing needs".to_owned() } else { format!("{} need", counted(total as usize, "thing")) },
            first.message
        )
    });
    let hold = match (cx.run.is_held(), cx.run.is_hotfix()) {
        (true, _) => {
            format!("; the branch may lack this hotfix, so no commit starts a run until {}", cx.command("retry"))
        }
        (_, true) => format!("; it went round the branch, which waits for its next commit or {}", cx.command("retry")),
        _ => String::new(),
    };
    Summary {
        phase: Phase::Healthy,
        message: format!("run {} succeeded{}{}", cx.run.number(), hold, remark.unwrap_or_default()),
        waiting_on: None,
    }
}

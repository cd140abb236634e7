//! Clusters that a stage passes over: drained ones, and those that Argo CD cannot compare.

use super::choose::Choice;
use super::outlook::{self, Outlook};
use super::{flight, stops};
use crate::api::spec::OnExhausted;
use crate::api::status::WaitReason;
use crate::api::strategy::Requeue;
use crate::model::Effect;
use crate::model::state::{AppEvent, Attempts, Cause, Role};
use crate::plan::text::counted;
use crate::plan::{Context, Decision, GovernedApp, Leg};

/// Counts attempts, and ends the waits that have run out.
pub fn pass_over<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>, choice: &Choice<'a>) {
    let awaited = choice.awaited.iter().map(|candidate| (candidate, true));
    for (&(group, outlook), is_awaited) in awaited.chain(choice.replaced.iter().map(|candidate| (candidate, false))) {
        let apps: Vec<_> = cx.in_stages(group).filter(|app| app.state.is_pending()).collect();
        let Some(requeue) = leg.stage.requeue.as_ref().filter(|_| outlook == Outlook::Drained) else {
            apps.into_iter().for_each(|app| await_comparison(cx, out, leg, app, is_awaited));
            continue;
        };
        let is_exhausted = apps.iter().filter(|app| count_attempt(cx, out, leg, app, requeue)).count() > 0;
        match requeue.on_exhausted {
            _ if !is_awaited => {}
            OnExhausted::Fail if is_exhausted => {
                let (name, attempts) =
                    (&group.cluster.name, counted(requeue.attempts.unwrap_or(0) as usize, "attempt"));
                return stops::fail_stage(cx, out, leg, format!("cluster {name} was still drained after {attempts}"));
            }
            // Going on before any cluster has passed would leave the next stage without a canary.
            OnExhausted::Skip if is_exhausted && choice.done > 0 => {
                apps.iter().for_each(|app| out.tell(app, AppEvent::RoleChanged(Role::Late)));
            }
            _ => apps.first().into_iter().for_each(|app| wait_for_drained(cx, out, app, requeue)),
        }
    }
}

fn set_aside(cx: &Context<'_>, out: &mut Decision<'_>, leg: &Leg<'_>, app: &GovernedApp<'_>, count: u32) {
    out.tell(app, AppEvent::PassedOver(Attempts { count, at: cx.now }));
    out.tell(app, AppEvent::StageChanged(leg.index.stored()));
}

/// True once the last attempt's interval has run out.
fn count_attempt(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    leg: &Leg<'_>,
    app: &GovernedApp<'_>,
    requeue: &Requeue,
) -> bool {
    let so_far = app.state.passed_over().filter(|attempts| attempts.count > 0);
    if so_far.is_some_and(|attempts| !out.reached(attempts.at + requeue.interval)) {
        return false;
    }
    let count = so_far.map_or(0, |attempts| attempts.count);
    let is_exhausted = requeue.attempts.is_some_and(|limit| count >= limit);
    if !is_exhausted {
        set_aside(cx, out, leg, app, count.saturating_add(1));
    }
    is_exhausted
}

fn wait_for_drained(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, requeue: &Requeue) {
    let Some(Attempts { count, at }) = app.state.passed_over() else {
        return;
    };
    let left = requeue.attempts.and_then(|limit| i32::try_from(limit.saturating_sub(count) + 1).ok());
    let until = left.and_then(|left| at.checked_add_signed(requeue.interval.checked_mul(left)?));
    out.wait(WaitReason::Drained, Some(app.cluster_name()), until.filter(|until| *until > cx.now), || {
        let (name, limit) =
            (app.cluster_name(), requeue.attempts.map(|limit| format!(" of {limit}")).unwrap_or_default());
        format!(
            "cluster {name} is drained ({}), attempt {count}{limit}: undrain it, or {}",
            requeue.selector,
            cx.command_for("skip", name)
        )
    });
}

fn await_comparison(cx: &Context<'_>, out: &mut Decision<'_>, leg: &Leg<'_>, app: &GovernedApp<'_>, is_awaited: bool) {
    if outlook::of_app(cx, out, app) != Outlook::Unknown {
        return;
    }
    let Some(waiting) = app.state.passed_over().filter(|attempts| attempts.count == 0) else {
        return set_aside(cx, out, leg, app, 0);
    };
    // A broken secret says nothing about the release: its apps wait until it is mended.
    let has_deadline = app.cluster.is_none_or(|cluster| cluster.problem.is_none());
    let deadline = has_deadline.then(|| waiting.at + leg.stage.progress_deadline);
    if is_awaited && out.has_come(deadline) {
        flight::fail(cx, out, app, Cause::NotComparable);
    } else if is_awaited {
        out.wait(WaitReason::Comparison, Some(app.cluster_name()), deadline, || {
            format!("{} gets no sync until it can be compared. {}", app.title(), app.why_unknown())
        });
    }
}

/// Ends the waits that no stage keeps any more, and copies the count of attempts to the apps' annotations.
pub fn tidy_up<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    for app in cx.apps {
        if let Some(attempts) = app.state.passed_over() {
            let is_open =
                cx.run.is_under_way() && app.leg().is_some_and(|leg| !cx.run.stages()[leg].state.is_cleared());
            // A pause stops the deadline of one that cannot be compared, and it begins again.
            if !is_open || !app.is_in_stages() || (attempts.count == 0 && cx.only_watches()) {
                out.tell(app, AppEvent::TakenUpAgain);
            }
        } else if app.glance.has_requeue_marks
            && !cx.only_watches()
            && app.state.is_kept()
            && cx.views_of(app).all(|it| it.state.passed_over().is_none())
            && !app.state.flight.is_some_and(|it| it.is_requested())
        {
            // Beside a request, this write would move the resourceVersion that guards the sync.
            out.effects.push(Effect::MarkRequeue { app: app.live.clone(), attempt: None });
        }
    }
    for app in cx.state.this_plan.passed_over.iter().map(|&index| &cx.apps[index]) {
        let mark = |Attempts { count, at }| Effect::MarkRequeue { app: app.live.clone(), attempt: Some((count, at)) };
        out.effects.extend(app.state.passed_over().map(mark));
    }
}

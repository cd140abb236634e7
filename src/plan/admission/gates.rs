//! What may forbid a sync, whatever the budgets say: a pause, a drain, a window, an approval.
//!
//! They are asked when a cluster is admitted, and again just before each of its syncs is requested.

use super::bid::Bid;
use crate::api::status::WaitReason;
use crate::model::state::Purpose;
use crate::plan::decide::custody;
use crate::plan::facts::windows::Closed;
use crate::plan::text::{clock, shell_word};
use crate::plan::{Context, Decision, GovernedApp, Leg};

pub fn are_open(cx: &Context<'_>, out: &mut Decision<'_>, bid: &Bid<'_>) -> bool {
    bid.apps.iter().all(|(app, _)| is_open(cx, out, app, bid.purpose, bid.leg))
}

pub fn is_open(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    app: &GovernedApp<'_>,
    purpose: Purpose,
    leg: &Leg<'_>,
) -> bool {
    is_reachable(cx, app, purpose, leg)
        && has_open_window(cx, out, app, purpose, Some(leg))
        && (!purpose.carries_the_release() || custody::may_overtake(cx, out, app))
}

/// The gates that hold even a cluster that is down.
pub fn is_reachable(cx: &Context<'_>, app: &GovernedApp<'_>, purpose: Purpose, leg: &Leg<'_>) -> bool {
    cx.may_act(purpose) && !is_set_aside(app, purpose, leg)
}

/// It is skipped, undone or drained. A sync outside the stages heeds each stage that selects the app.
pub fn is_set_aside(app: &GovernedApp<'_>, purpose: Purpose, leg: &Leg<'_>) -> bool {
    let is_on_the_side = !matches!(purpose, Purpose::Release | Purpose::Rollback);
    !app.is_in_play() || app.is_drained(leg.stage) || (is_on_the_side && app.drained_somewhere)
}

/// By its project's windows, and by those of `leg` if they apply to this kind of sync.
pub fn has_open_window(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    app: &GovernedApp<'_>,
    purpose: Purpose,
    leg: Option<&Leg<'_>>,
) -> bool {
    let Some(cluster) = app.cluster else {
        return false;
    };
    let obeys_stage = match purpose {
        Purpose::Release => !cx.run.is_expedited(),
        Purpose::CatchUp => !(app.state.known.newcomer && cx.run.stands()),
        Purpose::Repair => true,
        Purpose::Join | Purpose::Rollback | Purpose::Earlier => false,
    };
    // A repair is admitted by the last stage that selects the app, whichever took it.
    let leg =
        leg.map(|leg| app.last_leg.filter(|_| purpose == Purpose::Repair).map_or(leg, |last| &cx.facts.legs[last]));
    let by_stage = |leg: &Leg<'_>| cx.facts.calendar.borrow_mut().stage_closed(&leg.stage.windows, cluster);
    let Some(closed) = leg.filter(|_| obeys_stage).and_then(by_stage).or_else(|| project_window(cx, app, purpose))
    else {
        return true;
    };
    out.has_come(closed.until);
    if matches!(purpose, Purpose::Release | Purpose::Rollback) {
        out.wait(WaitReason::Window, Some(&cluster.name), closed.until, || {
            let opens = closed.until.map(|until| format!("; it opens at {}", clock(until))).unwrap_or_default();
            format!("cluster {} waits for a window: {}{opens}", cluster.name, closed.why)
        });
    }
    false
}

/// An operation requested in a closed project window would start by itself later, so those hold every one.
/// A window's `manualSync` is a way round for people, so only a rollback and an expedited run take it.
pub fn project_window(cx: &Context<'_>, app: &GovernedApp<'_>, purpose: Purpose) -> Option<Closed> {
    let is_manual = purpose == Purpose::Rollback || (purpose == Purpose::Release && cx.run.is_expedited());
    cx.facts.calendar.borrow_mut().project_closed(cx.snapshot.projects, app.live, app.cluster?, is_manual)
}

pub fn awaits_approval(cx: &Context<'_>, leg: &Leg<'_>) -> bool {
    leg.stage.needs_approval && cx.status_of(leg).approved_at.is_none()
}

/// A gate of the stage as a whole. Only the run's release waits for it.
pub fn has_approval(cx: &Context<'_>, out: &mut Decision<'_>, leg: &Leg<'_>) -> bool {
    let is_approved = !awaits_approval(cx, leg);
    if !is_approved {
        out.wait(WaitReason::Approval, None, None, || {
            // The summary names the stage that is under way.
            let stage = &leg.stage.name;
            let subject =
                if cx.state.current_leg() == Some(leg.index) { "it".to_owned() } else { format!("stage {stage}") };
            format!("{subject} needs an approval: {}", cx.command(&format!("approve --stage {}", shell_word(stage))))
        });
        if let Some((wait, _)) = out.wait.as_mut().filter(|(wait, _)| wait.reason == WaitReason::Approval) {
            wait.stage.get_or_insert_with(|| leg.stage.name.clone());
        }
    }
    is_approved
}

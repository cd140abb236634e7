//! Watching the apps that are done: keeping their debts, and failing those that do not stay well.

use super::{debts, dry_runs, flight, pipeline};
use crate::model::Health;
use crate::model::state::{AppEvent, Cause, Excuse, Watch};
use crate::plan::{Context, Decision, Event, GovernedApp, RunEvent};

pub fn watch_done_apps<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if !cx.run.is_under_way() {
        return;
    }
    let unreachable = dry_runs::unreachable(cx, out);
    let mut latest_change = cx.run.health_seen();
    let speaks =
        |app: &&GovernedApp<'_>| !app.state.is_late() && !app.is_overtaken() && !pipeline::leaves_to_the_next(cx, app);
    for app in cx.apps.iter().filter(speaks) {
        if let Some(&watch) = app.state.watch() {
            latest_change = latest_change.max(app.live.health_changed);
            keep_watch(cx, out, app, watch, unreachable.iter().any(|other| other.index == app.index));
        }
    }
    if latest_change > cx.run.health_seen() {
        out.emit(Event::Run(RunEvent::HealthSeen(latest_change)));
    }
}

/// `is_unreachable` says that its cluster has failed to show a sign of life.
fn keep_watch(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, watch: Watch, is_unreachable: bool) {
    let (stage, health) = (cx.stage_of(app), app.live.health);
    if !app.skipped && health == Health::Degraded && !app.reads_degraded_while_updating() {
        return flight::fail(cx, out, app, Cause::Degraded);
    }
    if !app.skipped && app.was_taken_back() {
        return flight::fail_outright(out, app, Cause::Replaced);
    }
    let account = app.account(stage, cx.now);
    let debt = account.after(&app.vitals(stage, is_unreachable, cx.run.health_seen(), cx.now));
    let next = Watch {
        debt,
        faltered: watch.faltered || debt.is_some(),
        // Progressing may only have been the last of its update.
        excuse: if health == Health::Progressing { watch.excuse } else { watch.excuse.min(Excuse::Suspended) },
        // Dropping a time that no rule needs any more is not worth a write of its own.
        done_at: watch.done_at.filter(|&done_at| !cx.shared.store_first || cx.now <= done_at + stage.max_degraded),
    };
    if next != watch {
        return out.tell(app, AppEvent::Watched(next));
    }
    if debt.is_some() {
        account.turning_points().for_each(|time| _ = out.reached(time));
    }
    if debt.is_some() && out.has_come(debts::fails_at(cx, app)) {
        let cause = match health {
            Health::Degraded => Cause::Degraded,
            _ if is_unreachable => Cause::Unreachable,
            _ => Cause::Unwell,
        };
        flight::fail(cx, out, app, cause);
    }
}

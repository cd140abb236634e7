//! Sentences that say why something failed or is stalled. Deciders pass them on, and never read them.

use std::collections::BTreeSet;

use crate::api::spec::OnNewRelease;
use crate::api::status::{CheckStatus, Verdict, good_runs};
use crate::api::value::span;
use crate::model::state::{Cause, Print, Purpose, WayBack};
use crate::model::{Reading, SyncStatus, Workload, WorkloadState};
use crate::plan::text::{and_more, aside, clip, counted, short};
use crate::plan::{Context, GovernedApp};

pub const REMOVED: &str = "was deleted or has left the rollout, which no stage holds back";

/// What would send a release round the stages, and the line to remove.
pub fn bypass(cx: &Context<'_>) -> Option<String> {
    if cx.snapshot.set.is_some_and(|set| set.rolling_sync) {
        let set = cx.strategy.claim.set.as_deref().unwrap_or_default();
        return Some(format!(
            "ApplicationSet {set} has the RollingSync strategy, which would bypass the stages: remove its spec.strategy"
        ));
    }
    let first = *cx.facts.automated.first()?;
    let place = first.set.as_ref().map_or("spec.syncPolicy.automated".to_owned(), |set| {
        format!("spec.template.spec.syncPolicy.automated from ApplicationSet {set}")
    });
    let more = and_more(cx.facts.automated.len());
    Some(format!("app {}{more} has automated sync, which would bypass the stages: remove {place}", first.name))
}

pub fn failure(cx: &Context<'_>, app: &GovernedApp<'_>) -> String {
    failure_with(cx, app, cx.snapshot.readings.get(&app.live.name))
}

/// `reading` is what its cluster last said of its workloads.
pub fn failure_with(cx: &Context<'_>, app: &GovernedApp<'_>, reading: Option<&Reading>) -> String {
    let Some(cause) = app.state.failure() else {
        return app.title();
    };
    let (limit, trouble) =
        (span(cx.stage_of(app).progress_deadline), reading.and_then(|reading| workload_trouble(app, reading)));
    let left_alone = || reading.filter(|reading| !reading.strays.is_empty())?.notes.first().cloned();
    let predicate = match cause {
        Cause::Sync => format!("failed to sync{}", app.with_cure(app.sync_trouble().unwrap_or_default())),
        Cause::Degraded => format!("turned Degraded{}", culprit(cx, app)),
        Cause::Unwell => {
            format!("was done, and then unwell for {limit}: it is {:?}{}", app.live.health, culprit(cx, app))
        }
        Cause::Unreachable => format!("was done, and then its cluster did not answer for {limit}"),
        Cause::Deadline => {
            let trouble = trouble.filter(|_| !app.is_busy_for_others());
            format!("was not done within {limit}: {}", trouble.unwrap_or_else(|| where_it_stuck(cx, app)))
        }
        Cause::Replaced => "was synced elsewhere by another operation".to_owned(),
        Cause::NotComparable if app.status == SyncStatus::Unknown || app.problem().is_some() => {
            format!("could not be compared within {limit}. {}", app.why_unknown())
        }
        Cause::NotComparable => format!("could not be compared within {limit}"),
        Cause::Workload => format!("has a failed in-cluster rollout{}", aside(&trouble.or_else(left_alone).unwrap_or_default())),
        Cause::Emptied => "was synced to a revision that has no resources for it: restore its manifests, or set spec.sync.allowEmpty to true".to_owned(),
        Cause::NoPods => "had pods, and the release has left it none: give its workload replicas, or set spec.sync.allowEmpty to true".to_owned(),
        Cause::Undone => "was undone".to_owned(),
        Cause::Check => {
            let failed = cx.status_of(cx.leg_of(app)).checks.iter().find(|check| check.verdict == Verdict::Fail);
            return format!("{}: {}", app.title(), failed.map_or("a check failed".to_owned(), check_failure));
        }
    };
    format!("{} {predicate}", app.title())
}

/// The resource that is in bad health, or else the command that shows it.
fn culprit(cx: &Context<'_>, app: &GovernedApp<'_>) -> String {
    let command = || format!(" ({} shows the resource)", cx.argocd_command("get", app));
    app.live.degraded.as_deref().map_or_else(command, aside)
}

pub fn check_failure(status: &CheckStatus) -> String {
    let threshold = status.threshold.as_ref().map(|bounds| format!(", must be {bounds}")).unwrap_or_default();
    format!("check {} failed ({}{threshold})", status.name, status.value)
}

fn where_it_stuck(cx: &Context<'_>, app: &GovernedApp<'_>) -> String {
    match (app.sync_trouble(), app.dry_run_trouble()) {
        _ if app.is_busy_for_others() => {
            format!(
                "someone else's operation was still running (to end it: {})",
                cx.argocd_command("terminate-op", app)
            )
        }
        (Some(said), _) => format!("its sync did not finish (is the cluster reachable?){}", aside(said)),
        (_, Some(said)) => format!("its dry run did not succeed (is the cluster reachable?){}", aside(said)),
        _ => {
            let hint = app.live.workloads.iter().find_map(|object| object.kind.when_stuck);
            let hint = hint.filter(|_| app.state.way_back != WayBack::No).map(|hint| format!("; {hint}"));
            format!("it is {:?}{}{}", app.live.health, culprit(cx, app), hint.unwrap_or_default())
        }
    }
}

/// The run has failed by the time that this is read, so the command is for the next.
const IN_FULL: &str = "after a retry, echelon promote --full skips its steps";

fn workload_trouble(app: &GovernedApp<'_>, reading: &Reading) -> Option<String> {
    let is_foreign = |workload: &Workload| {
        let record = app.state.workloads.iter().find(|record| record.key == app.print_of(&workload.template_holder));
        record.is_some_and(|it| {
            !it.awaits_release && it.release.is_some_and(|it| it != Print::of_template(&workload.template))
        })
    };
    let is_unsent = app.state.attempt > 0 && !app.state.known.placed;
    let stuck = |workload: &Workload| {
        let (Workload { object, progress, pods, .. }, new) = (workload, workload.pods.of_template());
        let place = if progress.steps > 0 {
            format!(" at step {} of {}", progress.step, progress.steps)
        } else {
            String::new()
        };
        let how = match progress.state {
            _ if is_foreign(workload) => "has a template that its sync did not bring".to_owned(),
            _ if progress.has_given_up => "is aborted".to_owned(),
            WorkloadState::Failed => format!("is Failed{place}"),
            _ if progress.is_closing && is_unsent => {
                format!("cannot end its last release, and would gate no other ({IN_FULL})")
            }
            _ if pods.are_lacking() => {
                format!("has {} of {} new pods ready{place}", new.ready, new.count.max(pods.expected))
            }
            _ if workload.waits_for_old_pods() && !app.state.flies_for(Purpose::Rollback) => {
                format!("waits{place} for old pods that are not ready ({IN_FULL})")
            }
            state => format!("is {state:?}{place}"),
        };
        format!("{object} {how}{}", aside(&progress.message))
    };
    let gravity = |it: &&Workload| {
        (
            it.waits_for_old_pods() || (it.progress.is_closing && is_unsent),
            is_foreign(it) || it.progress.has_given_up || it.state() == WorkloadState::Failed,
            it.pods.are_lacking(),
            !it.is_finished(),
        )
    };
    let worst =
        || reading.workloads.iter().rev().max_by_key(gravity).filter(|it| gravity(it) != Default::default()).map(stuck);
    reading.read_error.clone().or(reading.write_error.clone()).or_else(worst)
}

/// Why a request for this run is refused.
pub fn another_run(cx: &Context<'_>, named: u32) -> String {
    let under_way = cx.lanes().iter().map(|lane| lane.run()).filter(|run| run.is_under_way());
    let under_way = Vec::from_iter(under_way.map(|run| run.number().to_string())).join(", ");
    let others = if cx.older().is_empty() { String::new() } else { format!("; under way: {under_way}") };
    format!("it is meant for run {named}, and the latest run is {}{others}", cx.run.number())
}

/// Commits come faster than the stages pass them, and each sends the release back to the first.
pub fn starvation(cx: &Context<'_>) -> Option<String> {
    const RUNS_IN_A_ROW: u32 = 3;
    let is_starved = cx.strategy.on_new_release == OnNewRelease::Restart
        && cx.run.restarts() >= RUNS_IN_A_ROW
        && !cx.run.is_halted()
        && !cx.run.has_reached_its_last_stage();
    let last = &cx.strategy.stages.last().filter(|_| is_starved)?.name;
    Some(format!(
        "stage {last} is starved: {} runs in a row were superseded before it; set spec.onNewRelease to Pipeline",
        cx.run.restarts()
    ))
}

pub fn marks_left(place: &str) -> String {
    format!("{place} did not answer: remove the echelon.dev annotations from its workloads by hand")
}

pub fn rollback(cx: &Context<'_>) -> String {
    let with = |is_meant: fn(WayBack) -> bool| cx.apps.iter().filter(move |app| is_meant(app.state.way_back));
    let failed: BTreeSet<_> = with(|way| matches!(way, WayBack::Failed(_))).map(GovernedApp::cluster_name).collect();
    if !failed.is_empty() {
        let named: Vec<_> = failed.iter().take(3).copied().collect();
        let cause = with(|way| matches!(way, WayBack::Failed(_))).next().map(|app| failure_with(cx, app, None));
        let more = and_more(failed.len() + 1 - named.len());
        return format!("the rollback failed on {}{more}: {}", named.join(", "), clip(cause.unwrap_or_default(), 250));
    }
    let left = with(|way| way == WayBack::NoTarget).count();
    let left =
        if left > 0 { format!(", and left {} with no good target", counted(left, "app")) } else { String::new() };
    let skipped = with(|way| way == WayBack::Due).count();
    let left = if skipped > 0 { format!("{left}, and left {} skipped", counted(skipped, "app")) } else { left };
    let returned = with(|way| way == WayBack::Returned);
    let unpruned =
        returned.clone().find_map(GovernedApp::left_behind).map(|first| format!(", and did not prune {first}"));
    format!("rolled back {}{left}{}", counted(returned.count(), "app"), unpruned.unwrap_or_default())
}

/// "from 3f2a1c9 to 88b01d4 (run 4)". `to` is the run that was named or chosen.
pub fn way_back(cx: &Context<'_>, to: Option<u32>) -> String {
    if !cx.older().is_empty() {
        return format!("from run {} to the newest release that has passed on each", cx.run.number());
    }
    let release = &cx.state.release;
    let run = to.or(cx.last_standing().map(|(run, _)| run));
    let whither = run.map_or("their good targets".to_owned(), |run| format!("run {run}"));
    let good = release.good_pins.iter().flatten();
    let mut changes = good.filter_map(|(key, good)| Some((release.pins.get(key).filter(|bad| *bad != good)?, good)));
    match changes.next() {
        Some((bad, good)) => {
            format!("from {} to {}{}, as in {whither}", short(bad), short(good), and_more(changes.count() + 1))
        }
        None => format!("from run {} to {whither}", cx.run.number()),
    }
}

pub fn nothing_to_take_back(cx: &Context<'_>) -> String {
    let mut standing = good_runs(&cx.shared.history);
    let earlier = standing.next().and_then(|good| standing.find(|run| run.number < good.release()));
    let further = earlier.map(|run| cx.command(&format!("rollback --to {}", run.number)));
    let further = further.map(|command| format!("; to take back the release before it: {command}")).unwrap_or_default();
    format!("run {} is stopped, and had changed no app, so nothing goes back{further}", cx.run.number())
}

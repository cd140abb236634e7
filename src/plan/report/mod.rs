//! The status and its prose, worked out last from the final state. Nothing here decides anything.

mod concerns;
mod log;
mod needs;
mod releases;
mod summary;
pub mod words;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::summary::{Summary, unusable};
use super::decision::MESSAGE_LENGTH;
use super::state::{Happening, State};
use super::text::{clip, to_u32};
use crate::api::status::{EarlierRun, RolloutStatus, Run, StageState, StageStatus, Transition, WORKLOADS_LISTED};
use crate::model::state::{AppState, WayBack};
use crate::model::{Plan, Record, Roster};
use crate::plan::{Context, Decision, GovernedApp, Leg};
use crate::store::packed;

const ATTENTION_LISTED: usize = 24;
const REGION_LABELS: [&str; 2] = ["region", "topology.kubernetes.io/region"];

/// What is stored of one run.
struct Stored {
    run: Option<Run>,
    stages: Vec<StageStatus>,
    stage: Option<String>,
    packed: String,
}

/// What all runs add to, oldest first.
#[derive(Default)]
struct Writes {
    log: Vec<Transition>,
    rosters: Vec<(u32, Arc<Roster>)>,
}

/// `decisions` are those of each run's last round, oldest first.
pub fn plan<'a>(state: &'a State<'a>, mut decisions: Vec<(Context<'a>, Decision<'a>)>) -> Plan {
    let (mut writes, mut history) = (Writes::default(), state.shared.history.clone());
    for retired in &state.retired {
        let told = store(&Context::of_retired(state, retired), &mut writes).run.unwrap_or_default();
        if let Some(kept) = history.iter_mut().find(|run| run.number == told.number) {
            (kept.timeline, kept.timeline_omits) = (told.timeline, told.timeline_omits);
        }
    }
    let latest = decisions.pop();
    let (cx, mut out) = latest.unwrap_or_else(|| (Context::new(state, state.latest()), Decision::default()));
    if state.retired.iter().any(|ended| ended.facts.paused) {
        out.plan_afresh();
    }
    concerns::note_all(&cx, &mut out);
    let summary = summary::summarise(&cx, &mut out);
    let (mut earlier_runs, mut summaries) = (Vec::new(), Vec::new());
    for (cx, mut theirs) in decisions {
        concerns::note_all(&cx, &mut theirs);
        let summary = summary::summarise(&cx, &mut theirs);
        let Stored { run, stages, stage, packed } = store(&cx, &mut writes);
        let (message, waiting_on) = (clip(summary.message.clone(), MESSAGE_LENGTH), summary.waiting_on.clone());
        earlier_runs.insert(0, EarlierRun { run: run.unwrap_or_default(), stages, stage, message, waiting_on, packed });
        summaries.insert(0, (cx, summary));
        out.absorb(theirs);
    }
    let (summary, of_the_latest) = summary::of_all_runs(&cx, summary, summaries);
    let Stored { run, stages, stage, packed } = store(&cx, &mut writes);
    out.attention.sort_by_key(|attention| attention.kind);
    out.attention.truncate(ATTENTION_LISTED);
    out.workloads.sort_by_key(|workload| !workload.needs_approval);
    out.workloads.truncate(WORKLOADS_LISTED);
    let status = RolloutStatus {
        latest_message: of_the_latest.as_ref().map(|it| clip(it.message.clone(), MESSAGE_LENGTH)),
        latest_waiting_on: of_the_latest.and_then(|it| it.waiting_on),
        stage,
        progress: cx.run.has_started().then(|| progress(&cx)),
        run,
        attention: std::mem::take(&mut out.attention),
        attention_totals: out.totals.iter().map(|(kind, total)| (format!("{kind:?}"), *total)).collect(),
        workloads: std::mem::take(&mut out.workloads),
        newer_release: summary::has_newer_release(&cx),
        releases: releases::count(&cx),
        skips: cx.shared.skips.clone(),
        looking_since: cx.shared.looking_since,
        undos: cx.shared.undos.clone(),
        history,
        requests: cx.shared.requests.clone(),
        next_run: cx.shared.next_run.clone(),
        spec_hash: cx.shared.spec_hash.clone(),
        log: cx.snapshot.status.log.clone(),
        stages,
        earlier_runs,
        packed,
        ..RolloutStatus::default()
    };
    out.store_first |= cx.shared.store_first;
    let apps = state.lanes.iter().flat_map(|lane| &lane.apps);
    let flying = apps.clone().filter(|app| app.state.flight.is_some());
    let in_flight = flying.map(|app| app.cluster_index).collect::<BTreeSet<_>>().len();
    let absent = state.lanes.iter().flat_map(|lane| &lane.absent).map(|it| &it.state);
    let finalizer = apps.map(|app| &app.state).chain(absent).any(|state| state.in_cluster.marked);
    let demand = super::admission::shared::demand(&cx, &mut out);
    Plan {
        rosters: writes.rosters,
        finalizer,
        in_flight,
        demand,
        ..summary.into_plan(cx.snapshot, status, writes.log, out, cx.now)
    }
}

fn store(cx: &Context<'_>, writes: &mut Writes) -> Stored {
    let (packed, roster) = store_apps(cx);
    if let Some(mut roster) = roster {
        let stored = cx.snapshot.lanes().filter_map(|(_, roster)| roster);
        stored.chain(writes.rosters.last().map(|(_, roster)| roster)).for_each(|it| roster.share_records_with(it));
        writes.rosters.push((cx.run.number(), Arc::new(roster)));
    }
    let oddities = Oddities {
        has_skips: cx.apps.iter().any(|app| app.skipped),
        has_failures: cx.run.is_under_way() && cx.apps.iter().any(|app| app.state.failed_a_stage()),
    };
    let stages: Vec<_> = cx.facts.legs.iter().map(|leg| count(cx, leg, oddities)).collect();
    let stopped_in =
        stages.iter().find(|stage| !stage.state.is_cleared()).filter(|_| cx.run.has_started() && !cx.run.stands());
    let (stage, mut run) = (stopped_in.map(StageStatus::title), cx.run.stored());
    writes.log.extend(log::write(cx, &stages, run.as_mut()));
    Stored { run, stages, stage, packed }
}

/// Without these, only a leg that is open has to be counted cluster by cluster.
#[derive(Clone, Copy)]
struct Oddities {
    has_skips: bool,
    has_failures: bool,
}

/// A leg keeps the counts that it passed with, but for failures since.
fn count<'a>(cx: &Context<'a>, leg: &'a Leg<'a>, oddities: Oddities) -> StageStatus {
    let mut status = cx.status_of(leg).clone();
    let clusters = |is_meant: &dyn Fn(&GovernedApp<'_>) -> bool| {
        to_u32(leg.groups.iter().filter(|group| cx.apps_of(group).any(is_meant)).count())
    };
    let has_failed = |app: &GovernedApp<'_>| app.state.failed_a_stage() && app.leg() == Some(leg.index);
    let is_news = |happening: &Happening| matches!(happening, Happening::StageCleared(index) if *index == leg.index);
    if status.state == StageState::Pending {
        let matched = if oddities.has_skips { clusters(&|app| !app.skipped) } else { to_u32(leg.groups.len()) };
        return StageStatus { matched, ..status };
    }
    if status.state.is_cleared() && !cx.state.this_plan.happenings.iter().any(is_news) {
        return StageStatus {
            failed: status.failed.max(if oddities.has_failures { clusters(&has_failed) } else { 0 }),
            ..status
        };
    }
    let mut counts = [0; 6];
    for group in leg.groups.iter() {
        let (mut is_counted, mut is_through, mut is_done, mut is_flying, mut is_passed_over) =
            (false, true, false, false, false);
        for app in cx.in_stages(group) {
            (is_counted, is_through, is_done) =
                (true, is_through && app.state.is_through(), is_done || app.state.is_done());
            is_flying |= app.state.is_getting_the_release() && app.leg() == Some(leg.index);
            is_passed_over |= app.state.passed_over().is_some();
        }
        let is_unchanged = is_counted && is_through && !is_done;
        let facts = [
            is_counted,
            is_through && is_done,
            is_unchanged,
            is_flying,
            cx.apps_of(group).any(has_failed),
            is_passed_over,
        ];
        counts.iter_mut().zip(facts).for_each(|(count, fact)| *count += u32::from(fact));
    }
    [status.matched, status.done, status.unchanged, status.in_flight, status.failed, status.deferred] = counts;
    status
}

fn progress(cx: &Context<'_>) -> String {
    let mut clusters = vec![None; cx.snapshot.clusters.all().len()];
    for app in cx.state.covered() {
        *clusters[usize::from(app.cluster_index)].get_or_insert(true) &=
            app.state.is_through() && app.state.way_back != WayBack::Returned;
    }
    let clusters = clusters.iter().flatten();
    format!("{}/{}", clusters.clone().filter(|has_it| **has_it).count(), clusters.count())
}

/// Packs the apps' states, in step with the stored roster or with the new one that it returns.
fn store_apps(cx: &Context<'_>) -> (String, Option<Roster>) {
    if !cx.run.has_started() {
        return (String::new(), None);
    }
    let (present, absent) = (cx.apps.iter().filter(|app| app.enrolled), cx.state.absent.iter());
    if !cx.state.this_plan.roster_changed {
        // Both are in the roster's order, and between them they fill it.
        let mut absent = absent.peekable();
        let mut states: Vec<&AppState> = Vec::with_capacity(cx.apps.len());
        for app in present {
            states.extend(
                std::iter::from_fn(|| absent.next_if(|it| Some(it.record_index) < app.record_index))
                    .map(|it| &it.state),
            );
            states.push(&app.state);
        }
        return (packed::pack(states.into_iter().chain(absent.map(|it| &it.state))), None);
    }
    let keys = cx
        .strategy
        .stages
        .iter()
        .flat_map(|stage| stage.split_by.iter().map(|split| &split.key).chain(&stage.topology_key));
    let keys: Vec<_> = keys.map(String::as_str).chain(REGION_LABELS).collect();
    let record = |app: &GovernedApp<'_>| {
        let region = keys.iter().find_map(|key| app.cluster?.labels.get(*key)).map_or("", String::as_str);
        let (cluster, record) = (app.cluster_name(), app.record.shared());
        match record.cluster == cluster && record.region == region {
            true => record.clone(),
            false => {
                Arc::new(Record { cluster: cluster.to_owned(), region: region.to_owned(), ..Record::clone(record) })
            }
        }
    };
    let remembered = absent.filter(|it| it.is_remembered(cx.now)).map(|it| (it.record.shared().clone(), &it.state));
    let mut stored: Vec<_> = present.map(|app| (record(app), &app.state)).chain(remembered).collect();
    // Of two with one name, the one that is present comes first, and stays.
    stored.sort_by(|(a, _), (b, _)| a.app.cmp(&b.app));
    stored.dedup_by(|(a, _), (b, _)| a.app == b.app);
    let (records, states): (Vec<_>, Vec<_>) = stored.into_iter().unzip();
    (packed::pack(states), Some(Roster { records, ..cx.state.release.without_records() }))
}

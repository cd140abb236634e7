//! What must be true of an app's workloads, and be stored of them, before a release is synced.

use chrono::TimeDelta;

use super::gates;
use super::reading::{act_on, is_ours, read, read_whole};
use super::records::Tracked;
use crate::api::status::WaitReason;
use crate::model::state::{Flight, Good, Print, Purpose, WorkloadRecord};
use crate::model::{AtAStep, Workload, WorkloadState, WorkloadVerb};
use crate::plan::decide::flight::FlightResult;
use crate::plan::{Context, Decision, GovernedApp};

/// A workload whose controller has not caught up by then may need the sync in order to.
const STALE_PATIENCE: TimeDelta = TimeDelta::seconds(10);

/// Holds a sync that would take a template past its batches. Only a person can end this wait.
pub fn refuse<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    flight: Flight,
) -> Option<FlightResult> {
    let workloads = cx.snapshot.readings.get(&app.live.name)?.workloads.iter();
    let mut batched = workloads.filter(|workload| is_batched(flight, workload));
    let (workload, why) = batched.find_map(|workload| Some((workload, refusal(app, workload)?)))?;
    read(cx, out, app, app.operated_at());
    let message = || format!("is not synced, since no batch of {} would hold: {why}", workload.object);
    out.wait_in_flight(cx, app, WaitReason::InCluster, message);
    Some(FlightResult::Waiting)
}

/// `None` once the sync may go. [`refuse`] has been asked first.
pub fn prepare<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    flight: Flight,
) -> Option<FlightResult> {
    if !matches!(flight.purpose, Purpose::Release | Purpose::CatchUp | Purpose::Join) {
        return None;
    }
    if !app.is_stepped_by(cx.stage_of(app)) {
        return (!app.state.has_unfinished_workloads()).then(|| store(out, app, Vec::new()))?;
    }
    let Some(reading) = read_whole(cx, out, app, flight.since) else {
        return Some(FlightResult::Going);
    };
    let batched = reading.workloads.iter().filter(|workload| is_batched(flight, workload));
    let mut is_unready = |workload: &&Workload| {
        (workload.progress.is_closing && !gates::are_waived(cx, app, flight))
            || (workload.state() == WorkloadState::Stale && !out.reached(flight.since + STALE_PATIENCE))
    };
    if let Some(Workload { object, progress, .. }) = reading.workloads.iter().find(|workload| is_unready(workload)) {
        out.wait_in_flight(cx, app, WaitReason::Step, || match progress.is_closing {
            true => format!("waits until {object} has ended its last release, since it would gate no other until then"),
            false => format!("waits for the controller of {object}"),
        });
        return Some(FlightResult::Going);
    }
    let records = reading.workloads.iter().map(|workload| record(app, &Tracked::of(cx, app, None, workload)));
    if let Some(changed) = store(out, app, records.collect()) {
        return Some(changed);
    }
    // One left part-way by an earlier run is claimed again, or the sync would skip its first batches.
    let mut result = None;
    for workload in batched.filter(|workload| !is_ours(cx, &workload.claimed_by) || workload.progress.step > 0) {
        act_on(out, app, workload, WorkloadVerb::Claim);
        out.wait_in_flight(cx, app, WaitReason::Step, || format!("waits until {} is claimed", workload.object));
        result = Some(FlightResult::Going);
    }
    result
}

/// True if this flight takes the workload through the stage's batches.
pub fn is_batched(flight: Flight, workload: &Workload) -> bool {
    flight.purpose == Purpose::Release && !workload.object.kind.has_own_steps && workload.progress.steps > 0
}

fn store(out: &mut Decision<'_>, app: &GovernedApp<'_>, workloads: Vec<WorkloadRecord>) -> Option<FlightResult> {
    (workloads != app.state.workloads).then(|| {
        out.tell(app, app.state.recording(workloads));
        FlightResult::Changed
    })
}

/// While the app is off its good target, what was noted when it left stays.
fn record(app: &GovernedApp<'_>, tracked: &Tracked<'_>) -> WorkloadRecord {
    let (Tracked { workload, record, .. }, target) = (*tracked, app.record.good.as_ref());
    let present = Some(tracked.template()).filter(|_| workload.state() != WorkloadState::Stale);
    let is_good = app.rests_on_good() && !workload.is_part_way() && !workload.progress.has_given_up;
    let good = present.filter(|_| is_good).or(record.good_for(target));
    let is_first_sight =
        record.release.or(record.proved).is_none() && workload.is_finished() && !workload.progress.has_given_up;
    // Someone has taken it off the last release, as by an undo. If that returns, its steps begin again.
    let record = if present == record.release { record } else { record.before_any_step() };
    WorkloadRecord {
        release: present.filter(|_| workload.progress.has_given_up).or(record.release),
        good: good.map(|template| Good { template, target: Print::of_target(target) }),
        proved: present.filter(|_| is_good || is_first_sight).or(record.proved),
        had_pods: (!workload.pods.versions.is_empty()).then(|| app.print_of(&workload.object)),
        may_retry: workload.progress.has_given_up,
        ..record
    }
}

/// Why the sync would take the template past the batches, and the cure.
fn refusal(app: &GovernedApp<'_>, workload: &Workload) -> Option<String> {
    let own = workload.progress.refusal.as_ref();
    let own = own.filter(|own| !(own.can_be_ignored && app.live.has_sync_option("RespectIgnoreDifferences=true")));
    let reads_healthy = workload.object.kind.reads_at_a_step == AtAStep::Healthy;
    let hurried = |what: &str, cure: &str| {
        format!(
            "Argo CD calls it Healthy at the first, and would then run {what}: {cure}, or take `batches` off the stage"
        )
    };
    match own {
        Some(own) => Some(own.message.clone()),
        None if app.live.has_sync_option("Replace=true") => {
            Some("the sync option Replace=true would wipe its partition: remove it from the Application".to_owned())
        }
        None if app.live.before_a_wave.contains(&workload.object) => {
            Some(hurried("a later wave", "put it in the last wave"))
        }
        None if reads_healthy && app.ran_a_post_sync_hook() => Some(hurried(
            "a PostSync hook",
            "remove that hook, and sync the app by hand to a commit that changes nothing else",
        )),
        None => None,
    }
}

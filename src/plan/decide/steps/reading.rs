//! Reading an app's workloads in its cluster, and writing to them.

use crate::api::status::{Concern, WaitReason};
use crate::model::state::{AppEvent, Flight, Purpose};
use crate::model::{Effect, Observe, Reading, Time, Workload, WorkloadAction, WorkloadState, WorkloadVerb};
use crate::plan::facts::app::has_steps;
use crate::plan::{Context, Decision, GovernedApp};

pub fn is_driven(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    has_steps(app.live) && (cx.stage_of(app).workloads.is_some() || app.state.in_cluster.marked)
}

pub fn is_finished(workload: &Workload) -> bool {
    matches!(workload.state, WorkloadState::Done | WorkloadState::RolledBack)
}

pub fn is_ours(cx: &Context<'_>, mark: &Option<String>) -> bool {
    mark.as_deref() == Some(&cx.facts.uid)
}

pub fn has_applied(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Flight, workload: &Workload) -> bool {
    app.has_applied(
        flight,
        &cx.operation_id(app),
        cx.destination(app, flight.purpose).as_ref(),
        &workload.template_holder,
    )
}

pub fn waits_for_approval(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Flight, workload: &Workload) -> bool {
    let waits = workload.state == WorkloadState::Waiting && workload.step > flight.approved_step;
    waits && flight.purpose == Purpose::Release && has_applied(cx, app, flight, workload)
}

/// Keeps the app's cluster observed, and returns its reading if that is fresh enough.
pub fn read<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    fresh_after: Time,
    revisions: bool,
) -> Option<&'a Reading> {
    let name = &app.live.name;
    let batches =
        || cx.stage_of(app).workloads.as_ref().map(|workloads| workloads.clone_set_batches.clone()).unwrap_or_default();
    let observe = out.observe.entry(name).or_insert_with(|| Observe {
        app: name.clone(),
        fresh_after,
        batches: batches(),
        revisions,
    });
    observe.fresh_after = observe.fresh_after.max(fresh_after);
    observe.revisions |= revisions;
    cx.snapshot.readings.get(name).filter(|reading| reading.read_at >= fresh_after)
}

/// As [`read`], for a flight that cannot go on without the whole of it.
pub fn read_whole<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    fresh_after: Time,
) -> Option<&'a Reading> {
    let reading = read(cx, out, app, fresh_after, false);
    let trouble = reading.and_then(|reading| reading.read_error.as_ref().or(reading.write_error.as_ref()));
    for note in trouble.into_iter().chain(reading.iter().flat_map(|reading| &reading.notes)) {
        out.note(Concern::Member, Some(app), || note.clone());
    }
    match (trouble, reading) {
        (Some(trouble), _) => {
            out.wait_in_flight(cx, app, WaitReason::Member, || format!("cannot be stepped: {trouble}"))
        }
        (_, None) => out.wait_in_flight(cx, app, WaitReason::Step, || "waits for its cluster to answer".to_owned()),
        _ => {}
    }
    reading.filter(|reading| reading.read_error.is_none())
}

pub fn act_on(out: &mut Decision<'_>, app: &GovernedApp<'_>, workload: &Workload, verb: WorkloadVerb) {
    if matches!(verb, WorkloadVerb::Suspend | WorkloadVerb::Claim) && !app.state.in_cluster.marked {
        out.tell(app, AppEvent::Marked(true));
    }
    // Whatever allowed this write (an approval, a mark to clean up later) must outlive a crash.
    out.store_first = true;
    let (app, object, template) = (app.live.name.clone(), workload.object.clone(), workload.template.clone());
    out.effects.push(Effect::Workload(WorkloadAction { app, object, template, verb }));
}

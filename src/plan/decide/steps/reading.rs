//! Reading an app's workloads in its cluster, and writing to them.

use crate::api::status::{Concern, WaitReason};
use crate::model::state::{AppEvent, Purpose};
use crate::model::{Effect, Observe, Reading, Time, Workload, WorkloadAction, WorkloadVerb};
use crate::plan::{Context, Decision, GovernedApp};

pub fn is_driven(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    let stage = cx.stage_of(app);
    // On the way back, a workload that could have had batches may be what is stuck.
    let may_be_stuck = || stage.workloads.is_some() && app.live.workloads.iter().any(|object| object.kind.can_wait());
    app.is_stepped_by(stage)
        || app.state.has_unfinished_workloads()
        || (app.state.flies_for(Purpose::Rollback) && may_be_stuck())
}

pub fn is_ours(cx: &Context<'_>, mark: &Option<String>) -> bool {
    mark.as_deref() == Some(&cx.facts.uid)
}

/// Keeps the app's cluster observed, and returns its reading if that is fresh enough.
pub fn read<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    fresh_after: Time,
) -> Option<&'a Reading> {
    let name = &app.live.name;
    let observe = out.observe.entry(name).or_insert_with(|| Observe {
        app: name.clone(),
        left_in: None,
        objects: app.live.workloads.clone(),
        fresh_after,
        batches: cx.stage_of(app).workloads.as_ref().map(|settings| settings.batches.clone()).unwrap_or_default(),
    });
    observe.fresh_after = observe.fresh_after.max(fresh_after);
    cx.snapshot.readings.get(name).filter(|reading| reading.read_at >= fresh_after)
}

/// As [`read`], for a flight that cannot go on without the whole of it.
pub fn read_whole<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    fresh_after: Time,
) -> Option<&'a Reading> {
    let reading = read(cx, out, app, fresh_after);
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
    let kind = workload.object.kind;
    let may_mark = match verb {
        WorkloadVerb::Suspend | WorkloadVerb::Claim | WorkloadVerb::HoldPause => true,
        WorkloadVerb::Undo { .. } | WorkloadVerb::Finish => kind.can_wait() && !kind.has_own_steps,
        _ => false,
    };
    if may_mark && !app.state.in_cluster.marked {
        out.tell(app, AppEvent::Marked(app.live.workloads.clone()));
    }
    write(out, &app.live.name, workload, verb);
}

pub fn write(out: &mut Decision<'_>, app: &str, workload: &Workload, verb: WorkloadVerb) {
    // Whatever allowed this write (an approval, a mark to clean up later) must outlive a crash.
    out.store_first = true;
    let (app, object, template) = (app.to_owned(), workload.object.clone(), workload.template.clone());
    out.effects.push(Effect::Workload(WorkloadAction { app, object, template, verb }));
}

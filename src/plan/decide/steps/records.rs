//! Keeps the record of each workload in step with what its cluster shows.

use super::gates;
use crate::model::state::{AppEvent, Debt, Flight, Good, Print, Purpose, Stand, Trend, WorkloadRecord};
use crate::model::{Progress, Reading, Workload, WorkloadState};
use crate::plan::facts::evidence::Vitals;
use crate::plan::{Context, Decision, GovernedApp};

/// A workload with its record.
#[derive(Clone, Copy)]
pub struct Tracked<'a> {
    pub workload: &'a Workload,
    pub record: WorkloadRecord,
    /// The app's flight has come as far as this workload, and nobody has synced it elsewhere since.
    pub is_applied: bool,
    /// The app had pods before the sync. A first install has no steps to skip.
    had_pods: bool,
}

impl<'a> Tracked<'a> {
    /// As it is stored.
    pub fn of(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Option<Flight>, workload: &'a Workload) -> Self {
        let key = app.print_of(&workload.template_holder);
        let stored = app.state.workloads.iter().find(|record| record.key == key).copied();
        let is_applied = flight.is_some_and(|flight| {
            let destination = cx.destination(app, flight.purpose);
            app.has_applied(flight, &cx.operation_id(app), destination.as_ref(), &workload.template_holder)
                && !is_orphaned(app, flight, workload)
        });
        let record = stored.unwrap_or(WorkloadRecord { key, awaits_release: true, ..WorkloadRecord::default() });
        Self { workload, record, is_applied, had_pods: app.state.workloads.iter().any(|it| it.had_pods.is_some()) }
    }

    pub fn template(&self) -> Print {
        Print::of_template(&self.workload.template)
    }

    pub fn has_the_release(&self) -> bool {
        self.is_applied && !self.record.awaits_release && self.record.release == Some(self.template())
    }

    /// The last pause that it has left behind without their gates having opened.
    fn passed_unasked(&self) -> Option<u16> {
        let (Progress { step, pauses, has_given_up, .. }, template) = (&self.workload.progress, Some(self.template()));
        let is_proved = self.record.proved == template || self.record.good.map(|good| good.template) == template;
        let is_behind = |pause: &u16| self.workload.is_finished() || pause < step;
        let last = pauses.iter().copied().rfind(is_behind).filter(|pause| *pause > self.record.passed);
        last.filter(|_| self.had_pods && self.workload.pods.wanted > 0 && !is_proved && !has_given_up)
    }

    /// The step whose gates it must pass now: the one that it waits at, or else its last, if it has run past that.
    pub fn gate(&self) -> Option<u16> {
        match self.workload.state() {
            WorkloadState::Waiting => Some(self.workload.progress.step),
            _ if self.workload.is_finished() && self.record.has_skipped => self.passed_unasked(),
            _ => None,
        }
    }
}

/// It stands in the middle of an earlier release, which may have failed, and this one has no template for it.
pub fn is_orphaned(app: &GovernedApp<'_>, flight: Flight, workload: &Workload) -> bool {
    flight.purpose != Purpose::Rollback && workload.is_part_way() && app.was_left_out(&workload.template_holder)
}

/// `None` if the records have changed, so that the next round decides on the new ones.
pub fn track<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    flight: Option<Flight>,
    reading: &'a Reading,
) -> Option<Vec<Tracked<'a>>> {
    let all = Vec::from_iter(reading.workloads.iter().map(|workload| Tracked::of(cx, app, flight, workload)));
    let mut workloads = app.state.workloads.clone();
    // A release that nothing saw begin is taken up for all its workloads at once.
    let is_stale = |tracked: &Tracked<'_>| tracked.workload.state() == WorkloadState::Stale;
    let is_taken_up = workloads.is_empty() && all.iter().any(|tracked| tracked.is_applied);
    let is_too_soon = is_taken_up && all.iter().any(is_stale);
    for tracked in all.iter().filter(|tracked| !is_stale(tracked) && !is_too_soon) {
        let record = brought_up_to_date(cx, app, flight, tracked);
        match workloads.iter_mut().find(|stored| stored.key == record.key) {
            Some(stored) => *stored = record,
            None if tracked.is_applied => workloads.push(record),
            None if is_taken_up && tracked.workload.is_finished() => {
                let had_pods = Some(app.print_of(&tracked.workload.object));
                workloads.push(WorkloadRecord { proved: Some(tracked.template()), had_pods, ..record });
            }
            None => {}
        }
    }
    // Until its flight is over, a sync may yet bring a template.
    let may_move = app.state.flight.is_some() || app.live.is_busy();
    let is_unknown = |workload: &Workload| may_move || workload.state() == WorkloadState::Stale;
    let was_part_way = app.state.in_cluster.part_way && (may_move || reading.workloads.iter().any(is_unknown));
    let part_way = was_part_way || reading.workloads.iter().any(Workload::is_part_way);
    if (&workloads, part_way) == (&app.state.workloads, app.state.in_cluster.part_way) {
        return Some(all);
    }
    out.tell(app, AppEvent::Recorded { workloads, part_way });
    None
}

/// It takes one round for a new template, and the next for where that stands.
fn brought_up_to_date(
    cx: &Context<'_>,
    app: &GovernedApp<'_>,
    flight: Option<Flight>,
    tracked: &Tracked<'_>,
) -> WorkloadRecord {
    let Tracked { workload, mut record, .. } = *tracked;
    if let Some(flight) = flight.filter(|_| tracked.is_applied && record.awaits_release) {
        return with_the_release(cx, app, flight, tracked);
    }
    if record.release != Some(tracked.template()) {
        // If the release's template returns, its steps begin again.
        return record.before_any_step();
    }
    let Progress { state, step, has_given_up, .. } = workload.progress;
    if has_given_up || (state == WorkloadState::Waiting && step < record.passed) {
        (record.stand, record.allowed, record.passed, record.debt) = (None, 0, 0, None);
    }
    record.may_retry &= has_given_up || record.awaits_release;
    let stand = match state {
        WorkloadState::Waiting => Some(Stand::Step(step)),
        _ => (workload.is_finished() && !has_given_up).then_some(Stand::End),
    };
    if let Some(stand) = stand.filter(|stand| record.stand.is_none_or(|(before, _)| before != *stand)) {
        (record.stand, record.pods_changed) = (Some((stand, cx.now)), workload.pods.changed);
    }
    let is_judged = tracked.has_the_release() && flight.is_some_and(|flight| flight.purpose != Purpose::Rollback);
    if is_judged && !has_given_up {
        record.debt = debt(cx, app, workload, &record);
        record.pods_changed = workload.pods.changed.filter(|_| record.stand.is_some());
        let is_gated = flight.is_some_and(|flight| gates::are_asked_of(cx, app, flight));
        record.has_skipped = is_gated && (record.has_skipped || tracked.passed_unasked().is_some());
    }
    record
}

fn with_the_release(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Flight, tracked: &Tracked<'_>) -> WorkloadRecord {
    let (Tracked { workload, record, .. }, template) = (*tracked, tracked.template());
    // An app that needs no sync has had no look beforehand. Only a person's request starts it again.
    let is_asked_again = app.state.attempt == 0 && cx.run.was_requested() && workload.progress.has_given_up;
    let may_retry = (record.may_retry && record.release == Some(template)) || is_asked_again;
    let taken = WorkloadRecord { release: Some(template), awaits_release: false, debt: None, may_retry, ..record };
    let fresh = taken.before_any_step();
    if flight.purpose == Purpose::Rollback {
        // The sync back leaves a workload as it is if the good version lacks it, or if its image is ignored.
        let known = record.good_for(app.record.good.as_ref());
        let is_untouched = || app.was_workload_changed(&workload.template_holder).is_none();
        let is_bad = known.map_or_else(is_untouched, |good| good != template && record.release == Some(template));
        if is_bad && !workload.is_finished() {
            return WorkloadRecord { release: known, ..fresh };
        }
        let good = Good { template, target: Print::of_target(app.record.good.as_ref()) };
        return WorkloadRecord { good: Some(good), ..fresh };
    }
    if app.state.workloads.is_empty() {
        // Nothing saw this release begin, so it answers only for the steps that are still ahead.
        let is_under_way = workload.is_part_way();
        return WorkloadRecord {
            had_pods: is_under_way.then(|| app.print_of(&workload.object)),
            proved: workload.is_finished().then_some(template),
            passed: if is_under_way { workload.progress.step.saturating_sub(1) } else { 0 },
            allowed: flight.approved_step,
            ..fresh
        };
    }
    // The step that an earlier run left it at is held, checked and approved anew.
    let before = workload.progress.step.saturating_sub(1);
    match record.release == Some(template) {
        true if !workload.is_finished() => WorkloadRecord { stand: None, passed: record.passed.min(before), ..taken },
        true => taken,
        false => fresh,
    }
}

/// Pods that are starting owe nothing. Once a workload stands, each that is not ready does.
fn debt(cx: &Context<'_>, app: &GovernedApp<'_>, workload: &Workload, record: &WorkloadRecord) -> Option<Debt> {
    let (stage, Progress { state, step, .. }) = (cx.stage_of(app), &workload.progress);
    let stands = record.has_ended() || record.pause().is_some_and(|(pause, _)| pause == *step);
    let is_rising = record.debt.is_some_and(|debt| debt.trend == Trend::Rising);
    let is_due = stands || is_rising || matches!(state, WorkloadState::Waiting | WorkloadState::Analysing);
    let trend = match workload.pods.are_lacking() && is_due {
        _ if app.is_drained(stage) => Trend::Still,
        true => Trend::Rising,
        false => Trend::Falling,
    };
    let has_unseen_change = stands && trend == Trend::Falling && workload.pods.changed > record.pods_changed;
    let vitals =
        Vitals { trend, changed: workload.pods.changed, unwell_since: None, has_unseen_change, is_fresh: false };
    app.account_of(record.debt, stage, cx.now).after(&vitals)
}

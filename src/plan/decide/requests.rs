//! Carries out what people ask through annotations, each once, and answers it.

use super::{rollback, steps, stops, undo};
use crate::api::request::{Approval, RESUME, Signature, Verb, split_run};
use crate::api::spec::ProgressiveRollout;
use crate::api::status::{Acknowledgement, NextRun, Outcome, RolloutStatus};
use crate::model::state::{AppEvent, FlightPhase};
use crate::plan::text::{clip, counted};
use crate::plan::{Context, Decision, Event, StageEvent};

const VALUE_LENGTH: usize = 400;
const TEXT_LENGTH: usize = 200;

/// What was done, or why not. `None` if it cannot be said yet, so that the request is looked at again.
type Answer = Result<Option<String>, String>;

pub fn value_of(rollout: &ProgressiveRollout, verb: Verb) -> Option<&str> {
    rollout.metadata.annotations.as_ref()?.get(verb.annotation()).map(String::as_str)
}

/// The roster of an earlier run that a pending rollback returns to.
pub fn roster_wanted<'a>(rollout: &ProgressiveRollout, status: &'a RolloutStatus) -> Option<&'a [String]> {
    let (_, argument) = split_run(pending(rollout, &status.requests, Verb::Rollback)?)?;
    Some(&rollback::run_to_return_to(status, argument).ok()??.roster)
}

fn signature(rollout: &ProgressiveRollout, annotation: &str) -> Signature {
    let Signature { by, reason, id } =
        rollout.metadata.annotations.as_ref().map(|all| Signature::read(annotation, all)).unwrap_or_default();
    let [by, reason, id] = [by, reason, id].map(|text| text.map(|text| clip(text, TEXT_LENGTH)));
    Signature { by, reason, id }
}

fn last_answer<'a>(answers: &'a [Acknowledgement], verb: &str) -> Option<&'a Acknowledgement> {
    answers.iter().find(|answer| answer.verb == verb)
}

/// The value of a request that has not been answered.
fn pending<'a>(rollout: &'a ProgressiveRollout, answers: &[Acknowledgement], verb: Verb) -> Option<&'a str> {
    let value = value_of(rollout, verb)?;
    let is_same = |answer: &Acknowledgement| {
        answer.value == clip(value.to_owned(), VALUE_LENGTH) && answer.id == signature(rollout, verb.annotation()).id
    };
    (!last_answer(answers, verb.name()).is_some_and(is_same)).then_some(value)
}

/// One request in each round, so that each sees what the one before it did.
pub fn answer<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let (rollout, answers) = (cx.snapshot.rollout, cx.state.requests());
    for (verb, value) in Verb::ALL.into_iter().filter_map(|verb| Some((verb, pending(rollout, answers, verb)?))) {
        if let Some(answer) = carry_out(cx, out, verb, value).transpose() {
            acknowledge(cx, out, (verb.name(), value), signature(rollout, verb.annotation()), answer);
        }
        if !out.events.is_empty() {
            return;
        }
    }
    let resume = signature(rollout, RESUME);
    let is_new = resume.id.is_some() && last_answer(answers, "resume").is_none_or(|answer| answer.id != resume.id);
    if value_of(rollout, Verb::Pause).is_none() && (is_new || last_answer(answers, "pause").is_some()) {
        let answer = if cx.facts.paused { "spec.paused still holds it: set that to false" } else { "resumed" };
        // A signature that was there before belongs to an earlier resume.
        let resume = if is_new { resume } else { Signature { id: resume.id, ..Signature::default() } };
        acknowledge(cx, out, ("resume", ""), resume, Ok(answer.to_owned()));
    }
}

fn acknowledge(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    (verb, value): (&str, &str),
    signature: Signature,
    answer: Result<String, String>,
) {
    let (Signature { by, reason, id }, accepted) = (signature, answer.is_ok());
    let (value, message) =
        (clip(value.to_owned(), VALUE_LENGTH), clip(answer.unwrap_or_else(|refusal| refusal), VALUE_LENGTH));
    out.emit(Event::Answered(Acknowledgement {
        verb: verb.to_owned(),
        value,
        id,
        by,
        reason,
        at: cx.now,
        accepted,
        message,
    }));
}

fn carry_out<'a>(cx: &Context<'a>, out: &mut Decision<'a>, verb: Verb, value: &str) -> Answer {
    if verb == Verb::Pause {
        return Ok(Some("paused: nothing more is admitted, and in-cluster steps are held".to_owned()));
    }
    let latest = cx.run.number();
    let (run, argument) = split_run(value)
        .ok_or_else(|| format!("{} must begin with the run's number, which is {latest}", verb.annotation()))?;
    if run != latest {
        return Err(format!("it is meant for run {run}, and the latest run is {latest}"));
    }
    match verb {
        Verb::Retry | Verb::Expedite => ask_for_run(cx, out, verb == Verb::Expedite).map(Some),
        _ if !cx.run.has_started() => Err("no run has started yet".to_owned()),
        Verb::Abort => abort(cx, out).map(Some),
        Verb::Rollback => rollback::on_request(cx, out, argument),
        Verb::Undo => undo::on_request(cx, out, argument).map(Some),
        Verb::Approve | Verb::Pause => approve(cx, out, argument),
    }
}

fn ask_for_run(cx: &Context<'_>, out: &mut Decision<'_>, expedited: bool) -> Result<String, String> {
    let (number, is_owed) = (cx.run.number(), cx.state.next_run().is_some_and(|next| next.requested));
    if expedited && !is_owed && cx.run.is_held() {
        return Err(format!("run {number} holds the next one until echelon retry {}", cx.name()));
    }
    match (cx.run.is_under_way(), expedited) {
        (true, false) => return Err(format!("run {number} is still under way: let it end, or abort it")),
        (true, true) => stops::end_run(out, Outcome::Superseded, "an expedited run was asked for".to_owned()),
        (false, _) => {}
    }
    out.emit(Event::NextRunChanged(Some(NextRun { since: cx.now, requested: true, expedited })));
    let haste = if expedited { ", and skips bakes and echelon's windows" } else { "" };
    let when = if cx.facts.paused { " once the rollout is resumed" } else { "" };
    Ok(format!("run {} starts on the newest release{when}{haste}", number.saturating_add(1)))
}

fn abort(cx: &Context<'_>, out: &mut Decision<'_>) -> Result<String, String> {
    let number = cx.run.number();
    if !cx.run.is_under_way() && cx.state.next_run().is_none() {
        return Err(format!("run {number} has ended already"));
    }
    out.emit(Event::NextRunChanged(None));
    match cx.run.outcome() {
        _ if cx.run.stands() => return Ok("the run that was asked for is called off".to_owned()),
        None | Some(Outcome::Superseded) => stops::hold(out, "it was aborted".to_owned()),
        Some(_) => out.emit(Event::Run(crate::plan::state::RunEvent::Held)),
    }
    Ok(format!("run {number} admits nothing more; operations in flight finish"))
}

fn approve<'a>(cx: &Context<'a>, out: &mut Decision<'a>, argument: &str) -> Answer {
    let stages = &cx.strategy.stages;
    let Some(approval) = Approval::parse(argument, |name| stages.iter().any(|stage| stage.name == name)) else {
        let names: Vec<_> = stages.iter().map(|stage| stage.name.as_str()).collect();
        return Err(format!("{argument:?} names no stage; write RUN/STAGE with one of: {}", names.join(", ")));
    };
    if !cx.run.is_under_way() && !cx.run.stands() {
        return Err(format!("run {} has ended", cx.run.number()));
    }
    if let Some(step) = approval.step {
        return approve_step(cx, out, &approval, step);
    }
    if !stages.iter().any(|stage| stage.name == approval.stage && stage.needs_approval) {
        return Err(format!("stage {} has no `approval: Manual`", approval.stage));
    }
    let legs = cx.facts.legs.iter().filter(|leg| leg.stage.name == approval.stage);
    legs.for_each(|leg| out.emit(Event::stage(leg.index, StageEvent::Approved)));
    Ok(Some(format!("stage {} is approved for run {}", approval.stage, cx.run.number())))
}

/// Lets through what the clusters show to be waiting. After a restart, that has to be read first.
fn approve_step<'a>(cx: &Context<'a>, out: &mut Decision<'a>, approval: &Approval, step: u16) -> Answer {
    let mut approved = Vec::new();
    for app in cx.apps.iter().filter(|app| app.state.is_getting_the_release() && app.is_in_play()) {
        let is_meant = cx.stage_of(app).name == approval.stage
            && approval.cluster.as_deref().is_none_or(|name| name == app.cluster_name());
        let is_stepping =
            |phase| matches!(phase, FlightPhase::Syncing | FlightPhase::Settling) && steps::is_driven(cx, app);
        let Some(flight) = app.state.flight.filter(|flight| is_meant && is_stepping(flight.phase)) else {
            continue;
        };
        let Some(reading) = cx.snapshot.readings.get(&app.live.name) else {
            return Ok(None);
        };
        let waiting = reading.workloads.iter().filter(|workload| steps::waits_for_approval(cx, app, flight, workload));
        approved.extend(
            waiting.map(|workload| workload.step).filter(|waiting| *waiting <= step).max().map(|step| (app, step)),
        );
    }
    if approved.is_empty() {
        return Err(format!("nothing there waits at step {step}: echelon status {} shows what does", cx.name()));
    }
    approved.iter().for_each(|&(app, step)| out.tell(app, AppEvent::StepApproved(step)));
    Ok(Some(format!("step {step} is approved for {}", counted(approved.len(), "app"))))
}

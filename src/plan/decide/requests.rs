//! Carries out what people ask through annotations, each once, and answers it.

use super::{expedite, overrides, pipeline, rollback, steps, stops, undo};
use crate::api::request::{Approval, RESUME, Signature, Verb, as_stored, only_run, split_run};
use crate::api::status::{Acknowledgement, NextRun, Outcome};
use crate::plan::report::words;
use crate::plan::{Context, Decision, Event, StageEvent};

/// What was done, or why not. `None` if it cannot be said yet, so that the request is looked at again.
pub type Answer = Result<Option<String>, String>;

fn pending<'a>(cx: &Context<'a>) -> impl Iterator<Item = (Verb, &'a str)> + Clone + use<'a> {
    let (annotations, answers) = (cx.snapshot.annotations(), &cx.shared.requests);
    Verb::ALL.into_iter().filter_map(move |verb| Some((verb, verb.pending_in(annotations, answers)?)))
}

/// One request in each round, so that each sees what the one before it did.
pub fn answer<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let (annotations, answers) = (cx.snapshot.annotations(), &cx.shared.requests);
    if cx.shared.looking_since.is_some() && pending(cx).all(|(verb, _)| verb != Verb::Expedite) {
        return out.emit(Event::Looking(false));
    }
    for (verb, value) in pending(cx) {
        if let Some(answer) = carry_out(cx, out, verb, value).transpose() {
            acknowledge(cx, out, (verb.name(), value), Signature::read(verb.annotation(), annotations), answer);
        }
        if !out.events.is_empty() {
            return;
        }
    }
    let (resume, last) =
        (Signature::read(RESUME, annotations), |verb| answers.iter().find(|answer| answer.verb == verb));
    let is_new = resume.id.is_some() && last("resume").is_none_or(|answer| answer.id != resume.id);
    if (is_new || last("pause").is_some()) && !crate::plan::pause::stands(cx.snapshot) {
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
    Signature { by, reason, id }: Signature,
    answer: Result<String, String>,
) {
    let (verb, accepted, at) = (verb.to_owned(), answer.is_ok(), cx.now);
    let [value, message] = [value, &answer.unwrap_or_else(|refusal| refusal)].map(as_stored);
    out.emit(Event::Answered(Acknowledgement { verb, value, id, by, reason, at, accepted, message }));
}

fn carry_out<'a>(cx: &Context<'a>, out: &mut Decision<'a>, verb: Verb, value: &str) -> Answer {
    let only = only_run(value);
    if verb == Verb::Pause {
        let is_under_way = |run| pipeline::named(cx, run).is_some_and(|named| named.run.is_under_way());
        return Ok(Some(match only {
            Some(run) if is_under_way(run) => format!("run {run} is paused, and the runs behind it wait for its stage"),
            Some(run) if run <= cx.run.number() => format!("run {run} has ended, so the runs after it are paused"),
            _ => "paused: nothing more is admitted, and in-cluster steps are held".to_owned(),
        }));
    }
    let latest = cx.run.number();
    let (run, argument) = split_run(value)
        .ok_or_else(|| format!("{} must begin with the run's number, which is {latest}", verb.annotation()))?;
    // A brake takes several rounds, in which the run that it names fails.
    let has_failed = || cx.shared.history.iter().any(|it| it.number == run && it.outcome == Some(Outcome::Failed));
    let was_under_way = || cx.snapshot.status.runs_under_way().any(|it| it.number == run);
    let has_begun = || verb == Verb::Rollback && was_under_way() && has_failed();
    let Some(named) = pipeline::named(cx, run).or(has_begun().then_some(*cx)) else {
        return Err(words::another_run(cx, run));
    };
    // Nothing says which of two waiting requests was made first, so the safer one wins.
    let is_a_brake = matches!(verb, Verb::Abort | Verb::Rollback);
    let voided: Vec<_> = pending(cx).filter(|(other, _)| is_a_brake && other.moves_a_release_on()).collect();
    for &(other, value) in &voided {
        let refusal = format!("a request for {} was waiting too, and the safer one wins", verb.name());
        acknowledge(
            cx,
            out,
            (other.name(), value),
            Signature::read(other.annotation(), cx.snapshot.annotations()),
            Err(refusal),
        );
    }
    match verb {
        Verb::Retry => retry(cx, out),
        Verb::Expedite => expedite::on_request(cx, out, argument),
        Verb::Skip => overrides::skip(cx, out, argument),
        Verb::Unskip => overrides::unskip(cx, out, argument),
        Verb::Abort => abort(cx, out, only, !voided.is_empty()),
        _ if !cx.run.has_started() => Err("no run has started yet".to_owned()),
        Verb::Rollback => rollback::on_request(cx, out, run, argument),
        Verb::Undo => undo::on_request(cx, out, argument).map(Some),
        Verb::Promote => out.about(&named, |cx, out| overrides::promote(cx, out, argument)),
        Verb::Approve | Verb::Pause => out.about(&named, |cx, out| approve(cx, out, argument)),
    }
}

fn retry(cx: &Context<'_>, out: &mut Decision<'_>) -> Answer {
    if cx.run.is_under_way() {
        return Err(format!("run {} is still under way: let it end, or abort it", cx.run.number()));
    }
    ask_for_run(cx, out, NextRun::default(), "the newest release")
}

pub fn ask_for_run(cx: &Context<'_>, out: &mut Decision<'_>, next: NextRun, release: &str) -> Answer {
    let haste = if next.expedited { ", and skips bakes and echelon's windows" } else { "" };
    let when = match () {
        () if cx.facts.paused => " once the rollout is resumed",
        () if cx.run.is_rolling_back() => " once the rollback has ended",
        () => "",
    };
    out.emit(Event::NextRunChanged(Some(NextRun { since: cx.now, requested: true, ..next })));
    Ok(Some(format!("run {} starts on {release}{when}{haste}", cx.run.number().saturating_add(1))))
}

fn abort<'a>(cx: &Context<'a>, out: &mut Decision<'a>, only: Option<u32>, has_voided: bool) -> Answer {
    let number = cx.run.number();
    if let Some(first) = pipeline::first_to_stop(cx, only) {
        out.about(&first, |cx, out| stops::stop_for_good(cx, out, "it was aborted"));
        let first = first.run.number();
        return Ok(Some(format!("run {first} and every later one admit nothing more; operations in flight finish")));
    }
    if !cx.run.has_started() {
        return Err("no run has started yet".to_owned());
    }
    if !cx.run.is_under_way() && cx.shared.next_run.is_none() && !has_voided {
        return Err(format!("run {number} has ended already"));
    }
    stops::stop_for_good(cx, out, "it was aborted");
    Ok(Some(match cx.run.stands() {
        true => "the run that was asked for is called off".to_owned(),
        false => format!("run {number} admits nothing more; operations in flight finish"),
    }))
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
        return steps::approve(cx, out, &approval, step);
    }
    if !stages.iter().any(|stage| stage.name == approval.stage && stage.needs_approval) {
        return Err(format!("stage {} has no `approval: Manual`", approval.stage));
    }
    let legs = cx.facts.legs.iter().filter(|leg| leg.stage.name == approval.stage);
    legs.for_each(|leg| out.emit(Event::stage(leg.index, StageEvent::Approved)));
    Ok(Some(format!("stage {} is approved for run {}", approval.stage, cx.run.number())))
}

//! When checks are called, and what their answers mean.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{flight, stops};
use crate::api::check::Check;
use crate::api::status::{CheckStatus, Verdict, WaitReason};
use crate::model::state::{AppEvent, Cause};
use crate::model::{Answered, CheckCall, CheckContext, CheckKey, Effect, Time, fingerprint};
use crate::plan::report::words;
use crate::plan::text::clip;
use crate::plan::{Context, Decision, Event, GovernedApp, Group, Leg, StageEvent};

/// A call without an answer is repeated this soon, if the check's interval is longer.
const RETRY_SILENCE: TimeDelta = TimeDelta::seconds(10);

/// What one series of calls is about: an app that stands for itself or its cluster, or the whole leg.
type Subject<'a> = Option<(&'a Group, &'a GovernedApp<'a>)>;

fn has_release(app: &GovernedApp<'_>) -> bool {
    app.is_watched() || (app.state.is_getting_the_release() && app.is_in_stages())
}

fn subjects<'a>(cx: &Context<'a>, check: &Check, groups: &'a [Group]) -> Vec<Subject<'a>> {
    if !check.per_cluster() {
        return vec![None];
    }
    let (per_app, mut subjects) = (check.per_app(), Vec::new());
    for group in groups {
        let mut apps = cx.apps_of(group).filter(|app| has_release(app));
        if per_app {
            subjects.extend(apps.map(|app| Some((group, app))));
        } else if apps.next().is_some() {
            subjects.extend(cx.apps_of(group).next().map(|app| Some((group, app))));
        }
    }
    subjects
}

fn key(cx: &Context<'_>, leg: &Leg<'_>, check: &Check, subject: Subject<'_>) -> CheckKey {
    CheckKey {
        run: cx.run.number(),
        check: fingerprint([&leg.stage.name, leg.split.as_deref().unwrap_or(""), &leg.stage.hash, &check.name]),
        subject: subject.map(|(_, app)| app.live.name.clone()).unwrap_or_default(),
    }
}

/// Counts the failures that have come in, and shows each check's worst answer.
pub fn tally<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let Some(leg) = cx.current_leg().filter(|leg| !leg.stage.checks.is_empty()) else {
        return;
    };
    let (stored, checks) = (&cx.status_of(leg).checks, &leg.stage.checks);
    let blank = |check: &Check| CheckStatus {
        name: check.name.clone(),
        threshold: check.threshold(),
        ..CheckStatus::default()
    };
    let before = if stored.len() == checks.len() { stored.clone() } else { checks.iter().map(blank).collect() };
    let mut after = before.clone();
    // What one check fails, the next must not count again, so the others wait for the next round.
    let mut positions = after.iter_mut().enumerate();
    let fatal = positions
        .find_map(|(number, status)| Some((tally_one(cx, out, leg, number, status)?, words::check_failure(status))));
    if after != before {
        out.emit(Event::stage(leg.index, StageEvent::Checked(after)));
    }
    let Some((subjects, cause)) = fatal else {
        return;
    };
    let is_failed = |group: &&Group| {
        subjects.iter().any(|subject| subject.is_none_or(|(own, _)| own.cluster_index == group.cluster_index))
    };
    for app in leg.groups.iter().filter(is_failed).flat_map(|group| cx.apps_of(group)).filter(|app| has_release(app)) {
        out.tell(app, AppEvent::StageChanged(leg.index.stored()));
        flight::fail(cx, out, app, Cause::Check);
    }
    if subjects.iter().any(Option::is_none) {
        stops::fail_stage(cx, out, leg, cause);
    }
}

/// Returns the subjects that the check fails, if there are any.
fn tally_one<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    leg: &'a Leg<'a>,
    number: usize,
    status: &mut CheckStatus,
) -> Option<Vec<Subject<'a>>> {
    let check = &leg.stage.checks[number];
    let last = |subject| Some((subject, cx.snapshot.checks.last(&key(cx, leg, check, subject))?));
    let answers: Vec<_> = subjects(cx, check, &leg.groups).into_iter().filter_map(last).collect();
    let show = |status: &mut CheckStatus, subject: Subject<'_>, verdict, value: String| {
        (status.verdict, status.value) = (verdict, clip(value, 200));
        status.cluster = subject.map(|(group, _)| group.cluster.name.clone());
    };
    let (limit, counted_until, mut fatal) = (u32::from(check.failure_limit), status.failed_at, Vec::new());
    let &(subject, worst) = answers.iter().rev().max_by_key(|(_, last)| last.answer.verdict)?;
    // A cluster that has failed is called no more, and its verdict must not be painted over.
    if status.verdict != Verdict::Fail || status.failures <= limit {
        show(status, subject, worst.answer.verdict, worst.answer.value.clone());
    }
    for (subject, last) in answers {
        let is_fatal = if last.answer.verdict == Verdict::Fail && Some(last.answered) > counted_until {
            (status.failures, status.failed_at) =
                (status.failures.saturating_add(1), status.failed_at.max(Some(last.answered)));
            out.emit(Event::CheckFailed);
            subject.inspect(|(_, app)| out.tell(app, AppEvent::Struck(number)));
            let strikes =
                |app: &GovernedApp<'_>| app.state.strikes.get(number).map_or(0, |count| u32::from(*count)) + 1;
            subject.map_or(status.failures, |(_, app)| strikes(app)) > limit
        } else {
            last.silent_since.is_some_and(|since| last.answered >= since + leg.stage.progress_deadline)
        };
        if is_fatal {
            let silence = if last.silent_since.is_some() { "no answer by the progressDeadline: " } else { "" };
            show(status, subject, Verdict::Fail, format!("{silence}{}", last.answer.value));
            status.failures = status.failures.max(limit + 1);
            fatal.push(subject);
        }
    }
    Some(fatal).filter(|fatal| !fatal.is_empty())
}

/// Calls the checks on these clusters at their intervals until `end`. True once each has passed after that.
pub fn have_passed<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    leg: &'a Leg<'a>,
    groups: &'a [Group],
    end: Time,
) -> bool {
    let mut have_passed = true;
    for check in &leg.stage.checks {
        let mut shared = None;
        for subject in subjects(cx, check, groups) {
            let key = key(cx, leg, check, subject);
            let last = cx.snapshot.checks.last(&key);
            if last.is_some_and(|last| last.asked >= end && last.answer.verdict == Verdict::Pass) {
                continue;
            }
            have_passed = false;
            wait_for_check(out, leg, check, subject, last);
            let due = last.map_or(cx.now, |last| next_call(check, last, end));
            if cx.snapshot.checks.is_running(&key) || !out.reached(due) || !out.first_call(&key) {
                continue;
            }
            let (check, context) =
                shared.get_or_insert_with(|| (Arc::new(check.clone()), Arc::new(context(cx, leg, subject)))).clone();
            let (cluster, app) = subject.map(|(group, app)| (group.cluster.clone(), app.live.name.clone())).unzip();
            let context = match &cluster {
                Some(cluster) => Arc::new(CheckContext { clusters: vec![cluster.name.clone()], ..(*context).clone() }),
                None => context,
            };
            let app = app.filter(|_| check.per_app());
            out.effects.push(Effect::Check(CheckCall { key, check, context, cluster, app }));
        }
    }
    have_passed
}

fn wait_for_check(out: &mut Decision<'_>, leg: &Leg<'_>, check: &Check, subject: Subject<'_>, last: Option<&Answered>) {
    let cluster = subject.map(|(group, _)| group.cluster.name.as_str());
    let until = last.and_then(|last| last.silent_since).map(|since| since + leg.stage.progress_deadline);
    out.wait(WaitReason::Check, cluster, until, || {
        let place = cluster.map(|name| format!(" on cluster {name}")).unwrap_or_default();
        let answer = last.filter(|last| last.answer.verdict != Verdict::Pass);
        let answer = answer.map(|last| format!("; its last answer: {}", last.answer.value)).unwrap_or_default();
        format!("waiting for check {} to pass{place}{answer}", check.name)
    });
}

fn context<'a>(cx: &Context<'a>, leg: &'a Leg<'a>, subject: Subject<'_>) -> CheckContext {
    let groups = if subject.is_none() { &leg.groups[..] } else { &[] };
    let released = groups.iter().filter(|group| cx.apps_of(group).any(has_release));
    CheckContext {
        namespace: cx.snapshot.rollout.metadata.namespace.clone().unwrap_or_default(),
        rollout: cx.name().to_owned(),
        run: cx.run.number(),
        stage: leg.stage.name.clone(),
        split: leg.split.clone(),
        pins: cx.state.release.pins.iter().map(|(key, revision)| key.at(revision)).collect(),
        clusters: released.map(|group| group.cluster.name.clone()).collect(),
    }
}

fn next_call(check: &Check, last: &Answered, end: Time) -> Time {
    let pause =
        if last.answer.verdict == Verdict::NoAnswer { check.interval.min(RETRY_SILENCE) } else { check.interval };
    if last.asked < end { end.min(last.asked + pause) } else { last.asked + pause }
}

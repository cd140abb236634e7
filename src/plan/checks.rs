//! When checks are called, and what their answers mean.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::api::check::Check;
use crate::api::status::{CheckStatus, Pin, Verdict, WaitReason};
use crate::model::ledger::{Cause, Purpose, Standing};
use crate::model::{Answered, CheckCall, CheckContext, CheckKey, Effect, PinKey, Time, fingerprint};

use super::Planner;
use super::layout::Group;
use super::output::clip;

/// A call without an answer is repeated this soon, if the check's interval is longer.
const RETRY_SILENCE: TimeDelta = TimeDelta::seconds(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Open,
    Closed,
}

/// What one series of calls is about: a member that stands for its app or cluster, or the whole leg.
type Subject<'a> = Option<(&'a Group<'a>, usize)>;

impl<'a> Planner<'a> {
    fn has_release(&self, i: usize) -> bool {
        let entry = &self.members[i].entry;
        let has_it = entry.standing == Standing::Done
            || (entry.standing == Standing::Pending && entry.flies_for(Purpose::Release));
        has_it && self.members[i].is_in_stages()
    }

    fn subjects(&self, check: &Check, groups: &'a [Group<'a>]) -> Vec<Subject<'a>> {
        if !check.per_cluster() {
            return vec![None];
        }
        let per_app = check.per_app();
        let mut subjects = Vec::new();
        for group in groups {
            let mut apps = group.apps.iter().copied().filter(|&i| self.has_release(i));
            if per_app {
                subjects.extend(apps.map(|i| Some((group, i))));
            } else if apps.next().is_some() {
                subjects.extend(group.apps.first().map(|&i| Some((group, i))));
            }
        }
        subjects
    }

    fn key(&self, at: usize, check: &Check, subject: Subject<'_>) -> CheckKey {
        let leg = &self.legs[at];
        CheckKey {
            run: self.run_number(),
            check: fingerprint([&leg.stage.name, leg.split.as_deref().unwrap_or(""), &leg.stage.hash, &check.name]),
            subject: subject.map(|(_, i)| self.members[i].app.name.clone()).unwrap_or_default(),
        }
    }

    /// Counts the failures that have come in, and shows each check's worst answer.
    pub(super) fn tally_checks(&mut self, at: usize) {
        let leg = &self.legs[at];
        let blank = |check: &Check| CheckStatus {
            name: check.name.clone(),
            threshold: check.threshold(),
            ..CheckStatus::default()
        };
        for (number, check) in leg.stage.checks.iter().enumerate() {
            let log = self.snapshot.checks;
            let subjects = self.subjects(check, &leg.groups).into_iter();
            let answers: Vec<_> =
                subjects.filter_map(|subject| Some((subject, log.last(&self.key(at, check, subject))?))).collect();
            let Some((subject, worst)) = answers.iter().rev().max_by_key(|(_, last)| last.answer.verdict) else {
                continue;
            };
            let checks = &mut self.status.stages[at].checks;
            if checks.len() != leg.stage.checks.len() {
                *checks = leg.stage.checks.iter().map(blank).collect();
            }
            let status = &mut checks[number];
            // A cluster that has failed is called no more, and its verdict must not be painted over.
            if status.verdict != Verdict::Fail || status.failures <= u32::from(check.failure_limit) {
                status.verdict = worst.answer.verdict;
                status.value = clip(worst.answer.value.clone(), 200);
                status.cluster = subject.map(|(group, _)| group.cluster.name.clone());
            }
            let counted_until = status.failed_at;
            for &(subject, last) in &answers {
                if self.is_active() && self.is_fatal(at, number, subject, last, counted_until) {
                    self.fail_check(at, number, subject, last);
                }
            }
        }
    }

    fn is_fatal(
        &mut self,
        at: usize,
        number: usize,
        subject: Subject<'_>,
        last: &Answered,
        counted_until: Option<Time>,
    ) -> bool {
        let stage = self.legs[at].stage;
        if last.answer.verdict != Verdict::Fail || Some(last.answered) <= counted_until {
            return last.silent_since.is_some_and(|since| last.answered >= since + stage.progress_deadline);
        }
        let status = &mut self.status.stages[at].checks[number];
        status.failures = status.failures.saturating_add(1);
        status.failed_at = status.failed_at.max(Some(last.answered));
        self.out.store_first = true;
        let failures = subject.map_or(status.failures, |(_, i)| {
            let strikes = &mut self.members[i].entry.strikes;
            strikes.resize(stage.checks.len(), 0);
            strikes[number] = strikes[number].saturating_add(1);
            strikes[number].into()
        });
        failures > stage.checks[number].failure_limit.into()
    }

    fn fail_check(&mut self, at: usize, number: usize, subject: Subject<'a>, last: &Answered) {
        let leg = &self.legs[at];
        let status = &mut self.status.stages[at].checks[number];
        status.verdict = Verdict::Fail;
        status.failures = status.failures.max(u32::from(leg.stage.checks[number].failure_limit) + 1);
        status.cluster = subject.map(|(group, _)| group.cluster.name.clone());
        let silence = if last.silent_since.is_some() { "no answer by the progressDeadline: " } else { "" };
        status.value = clip(format!("{silence}{}", last.answer.value), 200);
        let cause = describe_check(status);
        for group in subject.map_or(&leg.groups[..], |(group, _)| std::slice::from_ref(group)) {
            for &i in &group.apps {
                if self.has_release(i) {
                    self.members[i].join_leg(at);
                    self.fail_app(i, Cause::Check);
                }
            }
        }
        if subject.is_none() {
            self.fail_stage(at, cause);
        }
    }

    /// Calls the checks at their intervals until `end`, and then until each has passed once more.
    pub(super) fn stage_checks(&mut self, at: usize, end: Time) -> Gate {
        self.call_checks(at, &self.legs[at].groups, end)
    }

    /// The same for one cluster, before an in-cluster step.
    pub(super) fn call_checks(&mut self, at: usize, groups: &'a [Group<'a>], end: Time) -> Gate {
        let mut gate = Gate::Open;
        for check in &self.legs[at].stage.checks {
            let mut shared = None;
            for subject in self.subjects(check, groups) {
                let key = self.key(at, check, subject);
                let last = self.snapshot.checks.last(&key);
                if last.is_some_and(|last| last.asked >= end && last.answer.verdict == Verdict::Pass) {
                    continue;
                }
                gate = Gate::Closed;
                self.wait_for_check(at, check, subject, last);
                let due = last.map_or(self.now, |last| next_call(check, last, end));
                if self.snapshot.checks.is_running(&key) || !self.out.reached(due) || !self.out.first_call(&key) {
                    continue;
                }
                let (check, context) = shared
                    .get_or_insert_with(|| (Arc::new(check.clone()), Arc::new(self.check_context(at, subject))))
                    .clone();
                let (cluster, app) =
                    subject.map(|(group, i)| (group.cluster.clone(), self.members[i].app.name.clone())).unzip();
                let context = match &cluster {
                    Some(cluster) => {
                        Arc::new(CheckContext { clusters: vec![cluster.name.clone()], ..(*context).clone() })
                    }
                    None => context,
                };
                let app = app.filter(|_| check.per_app());
                self.out.effects.push(Effect::Check(CheckCall { key, check, context, cluster, app }));
            }
        }
        gate
    }

    fn wait_for_check(&mut self, at: usize, check: &Check, subject: Subject<'_>, last: Option<&Answered>) {
        let cluster = subject.map(|(group, _)| group.cluster.name.as_str());
        let until = last.and_then(|last| last.silent_since).map(|since| since + self.legs[at].stage.progress_deadline);
        self.out.wait(WaitReason::Check, cluster, until, || {
            let place = cluster.map(|name| format!(" on cluster {name}")).unwrap_or_default();
            let answer = last.filter(|last| last.answer.verdict != Verdict::Pass);
            let answer = answer.map(|last| format!("; its last answer: {}", last.answer.value)).unwrap_or_default();
            format!("waiting for check {} to pass{place}{answer}", check.name)
        });
    }

    fn check_context(&self, at: usize, subject: Subject<'_>) -> CheckContext {
        let leg = &self.legs[at];
        let groups = if subject.is_none() { &leg.groups[..] } else { &[] };
        let released = groups.iter().filter(|group| group.apps.iter().any(|&i| self.has_release(i)));
        let pin = |(key, revision): (&PinKey, &String)| {
            let PinKey { repository, chart, target_revision, tag_prefix } = key.clone();
            Pin { repository, chart, target_revision, tag_prefix, revision: revision.clone() }
        };
        CheckContext {
            namespace: self.snapshot.rollout.metadata.namespace.clone().unwrap_or_default(),
            rollout: self.name().to_owned(),
            run: self.run_number(),
            stage: leg.stage.name.clone(),
            split: leg.split.clone(),
            pins: self.release.pins.iter().map(pin).collect(),
            clusters: released.map(|group| group.cluster.name.clone()).collect(),
        }
    }
}

fn next_call(check: &Check, last: &Answered, end: Time) -> Time {
    let pause =
        if last.answer.verdict == Verdict::NoAnswer { check.interval.min(RETRY_SILENCE) } else { check.interval };
    if last.asked < end { end.min(last.asked + pause) } else { last.asked + pause }
}

pub fn describe_check(status: &CheckStatus) -> String {
    let threshold = status.threshold.as_ref().map(|bounds| format!(", must be {bounds}")).unwrap_or_default();
    format!("check {} failed ({}{threshold})", status.name, status.value)
}

//! The phase, the message and the conditions: a whole plan in one sentence.

use crate::api::status::{Concern, Condition, Outcome, Phase, RolloutStatus, Run, WaitReason, WaitingOn};
use crate::model::{EventKind, Plan, Snapshot, SyncStatus, Time, has_finalizer};

use super::Planner;
use super::output::{Output, and_more, clip, counted};
use super::pins::NO_ANSWER;

pub const ATTENTION_LISTED: usize = 24;

pub struct Summary {
    pub phase: Phase,
    pub message: String,
    pub waiting_on: Option<WaitingOn>,
}

/// The plan for a rollout that cannot be planned at all. What it has stored is kept.
pub fn unusable(snapshot: &Snapshot<'_>, message: String, now: Time) -> Plan {
    let out = Output::new(snapshot.status, now);
    let summary = Summary::waiting(&out, Phase::Waiting, WaitReason::Configuration, message);
    Plan {
        finalizer: has_finalizer(snapshot.rollout),
        ..summary.into_plan(snapshot, snapshot.status.clone(), out, now)
    }
}

impl Summary {
    pub fn waiting(out: &Output, phase: Phase, reason: WaitReason, message: String) -> Self {
        let waiting_on = WaitingOn { reason, cluster: None, since: out.waiting_since(reason, None), until: None };
        Self { phase, message, waiting_on: Some(waiting_on) }
    }

    pub fn into_plan(self, snapshot: &Snapshot<'_>, mut status: RolloutStatus, mut out: Output, now: Time) -> Plan {
        let before = snapshot.status;
        let reason = self.waiting_on.as_ref().map(|wait| wait.reason);
        let misconfigured = reason == Some(WaitReason::Configuration);
        let stalled = misconfigured || matches!(self.phase, Phase::Failed | Phase::RolledBack);
        let ready = self.phase == Phase::Healthy;
        status.observed_generation = snapshot.rollout.metadata.generation.unwrap_or_default();
        status.message = clip(self.message, 800);
        if misconfigured && status.message != before.message {
            out.event(EventKind::Stalled, status.message.clone());
        }
        let reason = match reason {
            Some(reason) if self.phase == Phase::Waiting => format!("{reason:?}"),
            _ => format!("{:?}", self.phase),
        };
        let condition = |(kind, holds): (&str, bool)| {
            let value = if holds { "True" } else { "False" };
            let unchanged = before.conditions.iter().find(|old| old.kind == kind && old.status == value);
            Condition {
                kind: kind.to_owned(),
                status: value.to_owned(),
                reason: reason.clone(),
                message: if holds || kind == "Ready" { status.message.clone() } else { String::new() },
                observed_generation: status.observed_generation,
                last_transition_time: unchanged.map_or(now, |old| old.last_transition_time),
            }
        };
        status.conditions =
            [("Ready", ready), ("Reconciling", !ready && !stalled), ("Stalled", stalled)].map(condition).into();
        (status.phase, status.waiting_on) = (self.phase, self.waiting_on);
        Plan {
            store_first: out.store_first
                || (status.phase, status.observed_generation) != (before.phase, before.observed_generation),
            status,
            roster: None,
            finalizer: false,
            effects: out.effects,
            observe: out.observe.into_values().collect(),
            events: out.events,
            wake: out.wake,
            in_flight: 0,
        }
    }
}

impl Planner<'_> {
    pub(super) fn summarise(&mut self) -> Summary {
        let wait = self.out.wait.take();
        let waiting = |phase, reason, message| Summary::waiting(&self.out, phase, reason, message);
        let rollback = self.run().and_then(|run| run.rollback.as_ref());
        let is_asked_back = rollback.is_some_and(|rollback| rollback.requested && rollback.ended_at.is_none());
        if let Some(stall) = self.stall.as_ref().filter(|_| !is_asked_back) {
            return waiting(Phase::Waiting, WaitReason::Configuration, stall.clone());
        }
        if self.members.is_empty() {
            return self.summarise_emptiness();
        }
        if let Some(rollback) =
            rollback.filter(|rollback| rollback.ended_at.is_none() && (rollback.requested || !self.paused))
        {
            let (waiting_on, detail) = wait.map(|(wait, detail)| (wait, format!(": {detail}"))).unzip();
            let message = format!(
                "rolling back run {}, {} of {} apps returned{}",
                self.run_number(),
                rollback.returned,
                rollback.total,
                detail.unwrap_or_default()
            );
            return Summary { phase: Phase::RollingBack, message, waiting_on };
        }
        let stopped = self.run().filter(|run| {
            self.is_halted()
                && self.status.next_run.is_none()
                && (!self.paused || rollback.is_none_or(|rollback| rollback.ended_at.is_some()))
                && run.outcome.is_some()
        });
        if let Some(run) = stopped {
            let phase = if rollback
                .is_some_and(|rollback| rollback.failed == 0 && (rollback.returned > 0 || rollback.requested))
            {
                Phase::RolledBack
            } else {
                Phase::Failed
            };
            let silence =
                wait.filter(|(wait, detail)| wait.reason == WaitReason::Refresh && detail.contains(NO_ANSWER));
            let remark = match silence {
                _ if self.paused => "; it is also paused, and starts nothing until it is resumed".to_owned(),
                Some((_, detail)) => format!("; {detail}"),
                None => String::new(),
            };
            return waiting(phase, WaitReason::Retry, self.describe_stop(run) + &remark);
        }
        if self.paused {
            let cure = if self.snapshot.rollout.spec.paused == Some(true) {
                "set spec.paused to false".to_owned()
            } else {
                format!("echelon resume {}", self.name())
            };
            let place = match self.current_leg().filter(|_| self.is_active()) {
                Some(at) => format!(" in stage {} of run {}", self.status.stages[at].title(), self.run_number()),
                None if rollback.is_some_and(|rollback| rollback.ended_at.is_none()) => {
                    format!(" after run {} failed, and rolls back once it is resumed", self.run_number())
                }
                None if wait.is_some() => " with a release waiting".to_owned(),
                None => String::new(),
            };
            let bypass = self.out.attention.iter().find(|attention| attention.kind == Concern::Configuration);
            let bypass = bypass.map(|attention| format!("; before that, {}", attention.message)).unwrap_or_default();
            return waiting(Phase::Paused, WaitReason::Resume, format!("paused{place}: {cure}{bypass}"));
        }
        match wait.filter(|(wait, _)| !(self.has_succeeded() && wait.reason == WaitReason::EarlierRun)) {
            Some((wait, detail)) => self.summarise_wait(wait, detail),
            None if self.has_succeeded() && self.status.next_run.is_none() => self.summarise_rest(),
            None => {
                Summary { phase: Phase::Progressing, message: format!("{}moving on", self.place()), waiting_on: None }
            }
        }
    }

    fn summarise_emptiness(&self) -> Summary {
        let claimed = self.out.attention.iter().find(|attention| attention.kind == Concern::Claimed);
        let (phase, reason, message) = match (claimed, &self.strategy.claim.set) {
            (Some(claimed), _) => (Phase::Waiting, WaitReason::Configuration, claimed.message.clone()),
            (None, Some(set)) if self.snapshot.set.is_none() => (
                Phase::Initial,
                WaitReason::Source,
                format!(
                    "spec.sourceRef: ApplicationSet {set} does not exist in this namespace; create it, or correct the name"
                ),
            ),
            (None, Some(set)) => (
                Phase::Initial,
                WaitReason::Source,
                format!(
                    "ApplicationSet {set} has no Application for this rollout yet: check its generators, and spec.applicationSelector"
                ),
            ),
            (None, None) => (
                Phase::Initial,
                WaitReason::Source,
                "spec.applicationSelector matches no Application in this namespace".to_owned(),
            ),
        };
        Summary::waiting(&self.out, phase, reason, message)
    }

    /// "run 3, stage canary: ", while a run is under way.
    fn place(&self) -> String {
        let leg = self.current_leg().filter(|_| self.is_active());
        leg.map(|at| format!("run {}, stage {}: ", self.run_number(), self.status.stages[at].title()))
            .unwrap_or_default()
    }

    fn summarise_wait(&self, wait: WaitingOn, detail: String) -> Summary {
        use WaitReason::{EarlierRun, Health, Refresh, Step, Sync, TemplateEdits};
        let is_moving = matches!(wait.reason, Sync | Health | Step | Refresh | TemplateEdits | EarlierRun);
        let phase = if is_moving { Phase::Progressing } else { Phase::Waiting };
        Summary { phase, message: format!("{}{detail}", self.place()), waiting_on: Some(wait) }
    }

    fn describe_stop(&self, run: &Run) -> String {
        let retry = format!("echelon retry {}", self.name());
        let cure = if run.held {
            format!("no commit starts a run until {retry}")
        } else if self.is_fixed() {
            format!("push a fix, or {retry}")
        } else if self.members.iter().all(|member| member.skipped || !member.failed_a_stage()) {
            format!("the failed apps are skipped, so no commit counts as a fix: {retry}")
        } else {
            format!("push a fix that changes the failed app, or {retry}")
        };
        let failure = match run.outcome {
            Some(Outcome::Failed) => format!("run {} failed: {}", run.number, run.message.trim_end_matches('.')),
            _ => format!("run {} was taken back", run.number),
        };
        let rollback = run.rollback.as_ref().map(|_| format!("; {}", self.describe_rollback())).unwrap_or_default();
        format!("{failure}{rollback}; {cure}")
    }

    fn summarise_rest(&self) -> Summary {
        // Manifests that do not render leave every app Unknown, with no revision: a release that nobody can see.
        let covered = || {
            self.members
                .iter()
                .filter(|member| member.is_in_play() && member.home.is_some() && !member.drained_somewhere)
        };
        let is_unrendered = |member: &&super::Member<'_>| {
            member.status == SyncStatus::Unknown && member.reported().is_none() && member.app.error.is_some()
        };
        if let Some(member) = covered().filter(is_unrendered).min_by_key(|member| member.first) {
            let message = format!(
                "{}{} cannot be compared. {}",
                member.title(),
                and_more(covered().filter(is_unrendered).count()),
                Self::why_unknown(member)
            );
            return Summary::waiting(&self.out, Phase::Waiting, WaitReason::Comparison, message);
        }
        let total: u32 = self.out.totals.values().sum();
        let first = self.out.attention.iter().min_by_key(|attention| attention.kind);
        let remark = first.map(|first| {
            let subject = first.app.as_ref().map(|app| format!("app {app}: ")).unwrap_or_default();
            format!(
                "; {} a look: {subject}{}",
                if total == 1 {
                    "1 thing needs".to_owned()
                } else {
                    format!("{} need", counted(total as usize, "thing"))
                },
                first.message
            )
        });
        Summary {
            phase: Phase::Healthy,
            message: format!("run {} succeeded{}", self.run_number(), remark.unwrap_or_default()),
            waiting_on: None,
        }
    }
}

//! The two things that a run asks by a dry run: does a cluster still answer, and would the release empty an app?

use crate::api::status::{StageState, WaitReason};
use crate::model::ledger::Purpose;
use crate::model::proof::Contents;
use crate::model::{Blocked, DryRunId, DryRunRequest, Effect, Time, fingerprint};

use super::Planner;
use super::checks::Gate;
use super::evidence::{Answer, Question};
use super::judge::Verdict;
use super::layout::Group;
use super::output::aside;

/// Of a larger stage, this many clusters must show a sign of life.
const ASKED_FOR_LIFE: usize = 10;
const ABOUT_CONTENTS: u32 = 0;

impl Planner<'_> {
    fn question(&self, number: u32) -> Question {
        Question { rollout: self.uid.clone(), run: self.run_number(), number }
    }

    /// `None` unless the leg has a bake under way. A bake that begins again needs a new answer.
    fn question_of_life(&self, at: usize) -> Option<Question> {
        let status = &self.status.stages[at];
        let is_baking = status.state == StageState::Baking && !self.bake_length(at).is_zero();
        let done_at = status.done_at.filter(|_| is_baking)?.timestamp_millis().to_le_bytes();
        let mark = fingerprint([status.title().as_bytes(), status.hash.as_bytes(), &done_at]);
        Some(self.question(((mark >> 32) as u32).max(ABOUT_CONTENTS + 1)))
    }

    /// One app for each of the first clusters that have the release, those that got it in this leg first.
    fn asked_for_life(&self, at: usize) -> Vec<usize> {
        let leg = &self.legs[at];
        let speaker = |group: &Group<'_>| {
            let apps = group.apps.iter().copied();
            let apps = apps.filter(|&i| self.is_watched(i) && !self.members[i].is_drained(leg.stage));
            apps.min_by_key(|&i| (self.members[i].problem().is_some(), self.members[i].entry.proof.bystander))
        };
        let mut speakers: Vec<_> = leg.groups.iter().filter_map(speaker).collect();
        speakers.sort_by_key(|&i| (self.members[i].entry.proof.bystander, self.members[i].leg() != Some(at)));
        speakers.truncate(ASKED_FOR_LIFE);
        speakers
    }

    /// The apps whose clusters have failed to show a sign of life, and are still being asked for one.
    pub(super) fn unreachable(&mut self) -> Vec<usize> {
        let at = self.current_leg().filter(|_| self.is_active() && !self.only_watches());
        let Some((at, question)) = at.and_then(|at| Some((at, self.question_of_life(at)?))) else {
            return Vec::new();
        };
        let mut apps = self.asked_for_life(at);
        apps.retain(|&i| {
            self.members[i].is_unreachable_at(&question).is_some_and(|time| self.out.reached(time))
                && self.project_window(i, Purpose::Release).is_none()
        });
        apps
    }

    /// Open once the leg's clusters have answered. Without `may_begin`, only those that were asked before are asked again.
    pub(super) fn signs_of_life(&mut self, at: usize, may_begin: bool) -> Gate {
        let Some(question) = self.question_of_life(at) else {
            return Gate::Open;
        };
        let mut gate = Gate::Open;
        for i in self.asked_for_life(at) {
            let answer = self.members[i].answer(&question);
            if !matches!(answer, Answer::Given(_)) {
                gate = Gate::Closed;
                if may_begin || self.members[i].was_asked(&question) {
                    self.ask_for_life(i, answer);
                }
            }
        }
        gate
    }

    fn ask_for_life(&mut self, i: usize, answer: Answer<'_>) {
        if !self.is_open(i, Purpose::Release, None) {
            return;
        }
        let member = &self.members[i];
        let (title, cluster, name) = (member.title(), member.cluster_name(), self.name().to_owned());
        let way_out = format!("; if it cannot succeed, echelon abort {name}");
        let (reason, detail) = match (answer, member.problem()) {
            (_, Some(problem)) => (WaitReason::Comparison, format!(", and cannot be asked: {problem}")),
            _ if member.is_busy_for_others() => (
                WaitReason::OtherOperation,
                format!(", after another operation; to end that: {}", self.terminate_hint(i)),
            ),
            (Answer::Due { id, at, failure }, _) => {
                self.request_dry_run(i, id, at);
                (
                    WaitReason::SignOfLife,
                    failure.map(|said| format!(", which failed{}{way_out}", aside(said))).unwrap_or_default(),
                )
            }
            (Answer::Awaited { blocked: Some(Blocked::PruneConfirmation), .. }, _) => {
                (WaitReason::PruneConfirmation, format!(", which waits for a person: {}", self.confirm_hint(i)))
            }
            (Answer::Awaited { has_failed_before: true, .. }, _) => {
                (WaitReason::SignOfLife, format!(", which is being tried again{way_out}"))
            }
            _ => (WaitReason::SignOfLife, String::new()),
        };
        self.out.wait(reason, Some(cluster), None, || {
            format!("the bake is over, and {title} must show by a dry run that its cluster still answers{detail}")
        });
    }

    fn request_dry_run(&mut self, i: usize, id: DryRunId, due: Time) {
        let member = &self.members[i];
        if let Some(target) = member.target.clone().filter(|_| self.out.reached(due)) {
            self.out.effects.push(Effect::DryRun(DryRunRequest { app: member.app.clone(), id, target }));
        }
    }

    pub(super) fn guards_against_emptying(&self) -> bool {
        self.strategy.prune && !self.strategy.allow_empty
    }

    /// What keeps a queued sync of the release from pruning every resource of its app.
    pub(super) fn hold_if_emptying(&mut self, i: usize) -> Option<Verdict> {
        let member = &self.members[i];
        if !self.guards_against_emptying() {
            return None;
        }
        let answer = match member.compared_contents().unwrap_or(member.entry.proof.contents) {
            Contents::Unknown => member.answer(&self.question(ABOUT_CONTENTS)),
            known => Answer::Given(known),
        };
        let failure = match answer {
            Answer::Given(contents) => return self.note_contents(i, contents),
            Answer::Awaited { blocked: Some(blocked), .. } => return Some(self.wait_while_blocked(i, blocked)),
            Answer::Awaited { .. } => None,
            Answer::Due { id, at, failure } => {
                self.request_dry_run(i, id, at);
                failure
            }
        };
        self.wait_in_flight(i, WaitReason::Sync, || {
            format!("waits for a dry run to show that the release does not empty it{}", aside(failure.unwrap_or("")))
        });
        Some(Verdict::Going)
    }

    fn note_contents(&mut self, i: usize, contents: Contents) -> Option<Verdict> {
        let before = std::mem::replace(&mut self.members[i].entry.proof.contents, contents);
        if contents != Contents::Nothing {
            return None;
        }
        // If the branch has moved on already, the next plan supersedes the run.
        if before != contents {
            self.out.plan_again();
        }
        self.wait_in_flight(i, WaitReason::Configuration, || {
            "is not synced, since the release would prune all its resources: restore its manifests, or set spec.sync.allowEmpty to true".to_owned()
        });
        Some(Verdict::Held)
    }
}

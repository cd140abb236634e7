//! Carries out what people ask through annotations, each once, and answers it.

use crate::api::request::{Approval, RESUME, Signature, Verb, split_run};
use crate::api::spec::ProgressiveRollout;
use crate::api::status::{Acknowledgement, NextRun, Outcome, RolloutStatus};
use crate::model::EventKind;

use super::Planner;
use super::output::{clip, counted};

const VALUE_LENGTH: usize = 400;
const TEXT_LENGTH: usize = 200;
const ACTIONS_KEPT: usize = 12;

pub fn value_of(rollout: &ProgressiveRollout, verb: Verb) -> Option<&str> {
    rollout.metadata.annotations.as_ref()?.get(verb.annotation()).map(String::as_str)
}

fn signature(rollout: &ProgressiveRollout, annotation: &str) -> Signature {
    let Signature { by, reason, id } =
        rollout.metadata.annotations.as_ref().map(|all| Signature::read(annotation, all)).unwrap_or_default();
    let [by, reason, id] = [by, reason, id].map(|text| text.map(|text| clip(text, TEXT_LENGTH)));
    Signature { by, reason, id }
}

fn last_answer<'a>(status: &'a RolloutStatus, verb: &str) -> Option<&'a Acknowledgement> {
    status.requests.iter().find(|answer| answer.verb == verb)
}

/// The value of a request that has not been answered.
pub fn pending<'a>(rollout: &'a ProgressiveRollout, status: &RolloutStatus, verb: Verb) -> Option<&'a str> {
    let value = value_of(rollout, verb)?;
    let is_same = |answer: &Acknowledgement| {
        answer.value == clip(value.to_owned(), VALUE_LENGTH) && answer.id == signature(rollout, verb.annotation()).id
    };
    (!last_answer(status, verb.name()).is_some_and(is_same)).then_some(value)
}

impl Planner<'_> {
    pub(super) fn answer_requests(&mut self) {
        let rollout = self.snapshot.rollout;
        for verb in Verb::ALL {
            if let Some(value) = pending(rollout, &self.status, verb) {
                let answer = self.carry_out(verb, value);
                self.acknowledge(verb.name(), value, signature(rollout, verb.annotation()), answer);
            }
        }
        let resume = signature(rollout, RESUME);
        let is_new =
            resume.id.is_some() && last_answer(&self.status, "resume").is_none_or(|answer| answer.id != resume.id);
        if value_of(rollout, Verb::Pause).is_none() && (is_new || last_answer(&self.status, "pause").is_some()) {
            self.status.requests.retain(|answer| answer.verb != "pause");
            let answer = if self.paused { "spec.paused still holds it: set that to false" } else { "resumed" };
            // A signature that was there before belongs to an earlier resume.
            let resume = if is_new { resume } else { Signature { id: resume.id, ..Signature::default() } };
            self.acknowledge("resume", "", resume, Ok(answer.to_owned()));
        }
    }

    fn acknowledge(&mut self, verb: &str, value: &str, signature: Signature, answer: Result<String, String>) {
        let Signature { by, reason, id } = signature;
        let accepted = answer.is_ok();
        let message = clip(answer.unwrap_or_else(|refusal| refusal), VALUE_LENGTH);
        let value = clip(value.to_owned(), VALUE_LENGTH);
        let who = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        let why = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let (kind, outcome) =
            if accepted { (EventKind::RequestAccepted, "") } else { (EventKind::RequestRefused, " refused") };
        self.out.event(kind, format!("{}{who}{why}{outcome}: {message}", format!("{verb} {value}").trim_end()));

        let answer = Acknowledgement { verb: verb.to_owned(), value, id, by, reason, at: self.now, accepted, message };
        if let Some(run) = self.status.run.as_mut().filter(|_| accepted) {
            run.actions.push(Acknowledgement { id: None, ..answer.clone() });
            run.actions.drain(..run.actions.len().saturating_sub(ACTIONS_KEPT));
        }
        self.status.requests.retain(|earlier| earlier.verb != verb);
        self.status.requests.push(answer);
    }

    fn carry_out(&mut self, verb: Verb, value: &str) -> Result<String, String> {
        if verb == Verb::Pause {
            return Ok("paused: nothing more is admitted, and in-cluster steps are held".to_owned());
        }
        let latest = self.run_number();
        let (run, argument) = split_run(value)
            .ok_or_else(|| format!("{} must begin with the run's number, which is {latest}", verb.annotation()))?;
        if run != latest {
            return Err(format!("it is meant for run {run}, and the latest run is {latest}"));
        }
        match verb {
            Verb::Retry | Verb::Expedite => self.ask_for_run(verb == Verb::Expedite),
            _ if self.status.run.is_none() => Err("no run has started yet".to_owned()),
            Verb::Abort => self.abort(),
            Verb::Rollback => self.roll_back_on_request(argument),
            Verb::Undo => self.undo_on_request(argument),
            Verb::Approve | Verb::Pause => self.approve(argument),
        }
    }

    fn ask_for_run(&mut self, expedited: bool) -> Result<String, String> {
        let is_owed = self.status.next_run.as_ref().is_some_and(|next| next.requested);
        if expedited && !is_owed && self.run().is_some_and(|run| run.held) {
            return Err(format!("run {} holds the next one until echelon retry {}", self.run_number(), self.name()));
        }
        match (self.is_active(), expedited) {
            (true, false) => {
                return Err(format!("run {} is still under way: let it end, or abort it", self.run_number()));
            }
            (true, true) => self.supersede("an expedited run was asked for".to_owned()),
            (false, _) => {}
        }
        self.status.next_run = Some(NextRun { since: self.now, requested: true, expedited });
        let haste = if expedited { ", and skips bakes and echelon's windows" } else { "" };
        let when = if self.paused { " once the rollout is resumed" } else { "" };
        Ok(format!("run {} starts on the newest release{when}{haste}", self.run_number().saturating_add(1)))
    }

    fn abort(&mut self) -> Result<String, String> {
        let number = self.run_number();
        if !self.is_active() && self.status.next_run.take().is_none() {
            return Err(format!("run {number} has ended already"));
        }
        if self.has_succeeded() {
            return Ok("the run that was asked for is called off".to_owned());
        }
        // A superseded run is still on its way, in that the next one would finish its work.
        let superseded = self.status.run.iter_mut().filter(|run| run.outcome == Some(Outcome::Superseded));
        superseded.for_each(|run| run.outcome = None);
        self.end_run(Outcome::Failed, "it was aborted".to_owned());
        self.status.run.iter_mut().for_each(|run| run.held = true);
        Ok(format!("run {number} admits nothing more; operations in flight finish"))
    }

    fn approve(&mut self, argument: &str) -> Result<String, String> {
        let stages = &self.strategy.stages;
        let Some(approval) = Approval::parse(argument, |name| stages.iter().any(|stage| stage.name == name)) else {
            let names: Vec<_> = stages.iter().map(|stage| stage.name.as_str()).collect();
            return Err(format!("{argument:?} names no stage; write RUN/STAGE with one of: {}", names.join(", ")));
        };
        if !self.is_active() && !self.has_succeeded() {
            return Err(format!("run {} has ended", self.run_number()));
        }
        if let Some(step) = approval.step {
            return self.approve_step(&approval, step);
        }
        if !stages.iter().any(|stage| stage.name == approval.stage && stage.needs_approval) {
            return Err(format!("stage {} has no `approval: Manual`", approval.stage));
        }
        for status in self.status.stages.iter_mut().filter(|status| status.name == approval.stage) {
            status.approved_at.get_or_insert(self.now);
        }
        Ok(format!("stage {} is approved for run {}", approval.stage, self.run_number()))
    }

    /// Lets through what the stored status showed to be waiting, or a reading shows now.
    fn approve_step(&mut self, approval: &Approval, step: u16) -> Result<String, String> {
        let mut approved = 0;
        for i in 0..self.members.len() {
            let member = &self.members[i];
            let is_meant = self.stage_of(i).name == approval.stage
                && approval.cluster.as_deref().is_none_or(|name| name == member.cluster_name());
            let Some(mut flight) = member.entry.flight.filter(|_| is_meant) else {
                continue;
            };
            let read = self.snapshot.readings.get(&member.app.name).into_iter().flat_map(|reading| &reading.workloads);
            let read =
                read.filter(|workload| self.waits_for_approval(i, flight, workload)).map(|workload| workload.step);
            let shown = self.status.workloads.iter().filter(|shown| {
                let is_listed = || member.app.workloads.iter().any(|object| object.to_string() == shown.object);
                shown.needs_approval && shown.cluster == member.cluster_name() && is_listed()
            });
            if let Some(waiting) = read.chain(shown.map(|shown| shown.step)).filter(|waiting| *waiting <= step).max() {
                flight.approved_step = waiting;
                self.members[i].entry.flight = Some(flight);
                approved += 1;
            }
        }
        if approved == 0 {
            return Err(format!("nothing there waits at step {step}: echelon status {} shows what does", self.name()));
        }
        Ok(format!("step {step} is approved for {}", counted(approved, "app")))
    }
}

//! The workload of one app in its cluster: a Deployment, a Rollout with steps, or a CloneSet.

use std::sync::Arc;

use super::git::{Flaw, Manifest};
use crate::model::{Health, WorkloadKind, WorkloadState};

/// The steps of every Kruise and Argo Rollout. Each ends in a pause.
pub const ROLLOUT_STEPS: u16 = 2;

#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub template: Manifest,
    /// What every pod ran when a release last finished.
    pub stable: Manifest,
    /// Its templates, oldest first. One that returns moves to the end.
    pub revisions: Vec<Manifest>,
    pub step: u16,
    pub suspended_by: Option<Arc<str>>,
    pub claimed_by: Option<Arc<str>>,
    /// A CloneSet's batches, while its partition holds pods back.
    batches: Option<u16>,
    state: WorkloadState,
    /// Its pods have crashed, and it has not yet said otherwise.
    crashed: bool,
    /// An Argo Rollout that has given `template` up.
    aborted: bool,
    /// An undo brought `template` back, and sees it through its steps.
    undoing: bool,
    /// Paused, with no mark that says by whom.
    left_paused: bool,
    /// It has rolled out, and its pods have ceased to be ready.
    unready: bool,
    /// How often its template's flaw has struck since it rolled out.
    pub strikes: u32,
    /// Changes of its size whose new pods are not ready yet.
    pub scalings: u32,
}

impl Workload {
    pub fn running(kind: WorkloadKind, template: Manifest) -> Self {
        Self {
            kind,
            template,
            stable: template,
            revisions: vec![template],
            step: 0,
            suspended_by: None,
            claimed_by: None,
            batches: None,
            state: WorkloadState::Done,
            crashed: false,
            aborted: false,
            undoing: false,
            left_paused: false,
            unready: false,
            strikes: 0,
            scalings: 0,
        }
    }

    /// What its newest pods run.
    pub fn serving(&self) -> Manifest {
        let held_back = self.batches.is_some() && self.step == 0;
        match self.aborted || held_back {
            true => self.stable,
            false => self.template,
        }
    }

    pub fn steps(&self) -> u16 {
        match self.is_rollout() {
            true => ROLLOUT_STEPS,
            false => self.batches.unwrap_or(0),
        }
    }

    pub fn state(&self) -> WorkloadState {
        match self.state {
            WorkloadState::Moving | WorkloadState::Waiting if self.is_paused() => WorkloadState::Held,
            state => state,
        }
    }

    /// What a reading says. A Kruise Rollout that has ended does not follow its pods any more.
    pub fn reported_state(&self) -> WorkloadState {
        match self.state() {
            WorkloadState::Done if self.lacks_pods() && self.kind != WorkloadKind::KruiseRollout => {
                WorkloadState::Moving
            }
            state => state,
        }
    }

    fn lacks_pods(&self) -> bool {
        self.unready || self.scalings > 0
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, WorkloadState::Done | WorkloadState::RolledBack)
    }

    /// Every pod runs its template and is ready.
    pub fn is_well(&self) -> bool {
        self.is_finished() && !self.crashed && !self.aborted && !self.lacks_pods()
    }

    pub fn is_marked(&self) -> bool {
        self.suspended_by.is_some() || self.claimed_by.is_some()
    }

    /// What Argo CD makes of it, which is often not how it is.
    pub fn health(&self) -> Health {
        use {WorkloadKind as Kind, WorkloadState as State};
        let paused = self.is_paused();
        match (self.kind, self.state) {
            (Kind::KruiseRollout, State::RolledBack) => Health::Progressing,
            (_, State::RolledBack) => Health::Degraded,
            _ if self.crashed && self.kind != Kind::KruiseRollout => Health::Degraded,
            _ if self.crashed => Health::Progressing,
            (_, State::Stale) => Health::Progressing,
            (kind, _) if paused && kind != Kind::KruiseRollout => Health::Suspended,
            (_, State::Waiting) => Health::Suspended,
            (Kind::CloneSet, State::Done) if self.batches.is_some() && self.step == 0 => Health::Suspended,
            (Kind::CloneSet, State::Moving) if self.batches.is_none() => Health::Degraded,
            (Kind::CloneSet, State::Done) if self.lacks_pods() => Health::Degraded,
            (_, State::Done) if !self.lacks_pods() => Health::Healthy,
            _ => Health::Progressing,
        }
    }

    pub fn is_misread(&self) -> bool {
        self.is_well() && self.health() != Health::Healthy
    }

    /// A Kruise Rollout that was rolled back reads Progressing, whatever becomes of its pods.
    pub fn hides_its_pods(&self) -> bool {
        self.kind == WorkloadKind::KruiseRollout && self.state == WorkloadState::RolledBack
    }

    pub fn set_template(&mut self, template: Manifest) {
        self.template = template;
        self.revisions.retain(|revision| *revision != template);
        self.revisions.push(template);
        (self.aborted, self.undoing) = (false, false);
        self.state = WorkloadState::Stale;
    }

    /// Its controller's next move, given the flaw of its template. False if there is none.
    pub fn advance(&mut self, flaw: Option<Flaw>) -> bool {
        let returning = self.serving() == self.stable;
        match self.state() {
            WorkloadState::Stale => {
                (self.crashed, self.unready, self.strikes) = (false, false, 0);
                let partitioned = self.batches.is_some();
                self.step = u16::from(self.steps() > 0 && !partitioned);
                self.state = match partitioned && self.template != self.stable {
                    true => WorkloadState::Waiting,
                    false => WorkloadState::Moving,
                };
            }
            WorkloadState::Moving => match flaw {
                Some(Flaw::NeverReady) => return false,
                Some(Flaw::Degraded) => return self.crash(),
                _ if self.aborted => self.state = WorkloadState::RolledBack,
                _ if returning && self.kind == WorkloadKind::KruiseRollout => {
                    self.state = WorkloadState::RolledBack;
                }
                _ if !returning && !self.undoing && self.pauses() => self.state = WorkloadState::Waiting,
                _ => {
                    self.stable = self.template;
                    self.step = self.step.min(self.steps());
                    self.state = WorkloadState::Done;
                }
            },
            WorkloadState::Done if flaw == Some(Flaw::DegradesLater) => return self.crash(),
            WorkloadState::Done | WorkloadState::RolledBack => {
                match flaw {
                    Some(Flaw::CrashesLater) => self.unready = true,
                    Some(Flaw::Flaps) => self.unready = !self.unready,
                    _ => return false,
                }
                self.strikes += 1;
            }
            _ => return false,
        }
        true
    }

    /// A Rollout pauses after each step, a CloneSet after each batch but the last.
    fn pauses(&self) -> bool {
        match self.batches {
            Some(batches) => self.step < batches,
            None => (1..=self.steps()).contains(&self.step),
        }
    }

    /// Kruise has no failed state: bad pods just keep it moving.
    fn crash(&mut self) -> bool {
        if matches!(self.kind, WorkloadKind::Deployment | WorkloadKind::ArgoRollout) {
            self.state = WorkloadState::Failed;
        }
        !std::mem::replace(&mut self.crashed, true)
    }

    pub fn approve(&mut self, step: u16) -> bool {
        let waits = self.state() == WorkloadState::Waiting && self.step == step;
        if waits {
            self.step += 1;
            self.state = WorkloadState::Moving;
        }
        waits
    }

    /// Does nothing to a Deployment or a CloneSet.
    pub fn suspend(&mut self, owner: &Arc<str>) -> bool {
        let suspends = self.is_rollout() && !self.is_paused();
        if suspends {
            self.suspended_by = Some(owner.clone());
        }
        suspends
    }

    /// Raises the partition to hold every pod, also when the claim stands already.
    pub fn claim(&mut self, owner: &Arc<str>, batches: u16) -> bool {
        let free = match &self.claimed_by {
            Some(claimant) => claimant != owner || self.step > 0,
            None => self.kind == WorkloadKind::CloneSet,
        };
        if free {
            (self.claimed_by, self.batches, self.step) = (Some(owner.clone()), Some(batches), 0);
            if self.state == WorkloadState::Moving && self.template != self.stable {
                self.state = WorkloadState::Waiting;
            }
        }
        free
    }

    /// Lifts a CloneSet's partition, so that every pod gets the template.
    pub fn release(&mut self) {
        self.claimed_by = None;
        if self.batches.take().is_some() {
            self.step = 0;
            if self.state == WorkloadState::Waiting {
                self.state = WorkloadState::Moving;
            }
        }
    }

    /// Removes the owner's marks. The partition and the pause stay.
    pub fn disown(&mut self, owner: &str) -> bool {
        let is_ours = |mark: &mut Arc<str>| **mark == *owner;
        let suspended = self.suspended_by.take_if(is_ours).is_some();
        self.left_paused |= suspended;
        self.claimed_by.take_if(is_ours).is_some() || suspended
    }

    /// It is held, and no mark says by whom.
    pub fn is_abandoned(&self, rollout: &str) -> bool {
        self.left_paused
            || self.suspended_by.as_deref().is_some_and(|by| by != rollout)
            || (self.batches.is_some() && self.claimed_by.is_none())
    }

    pub fn unpause(&mut self) {
        (self.left_paused, self.suspended_by) = (false, None);
        self.release();
    }

    pub fn undo(&mut self, to: Manifest) -> bool {
        if to == self.template || (self.aborted && to == self.stable) {
            return self.suspended_by.take().is_some();
        }
        (self.suspended_by, self.left_paused) = (None, false);
        self.release();
        if self.kind == WorkloadKind::ArgoRollout && to == self.stable {
            (self.aborted, self.crashed, self.unready) = (true, false, false);
            self.state = WorkloadState::Moving;
        } else {
            self.set_template(to);
            self.undoing = true;
        }
        true
    }

    fn is_rollout(&self) -> bool {
        matches!(self.kind, WorkloadKind::KruiseRollout | WorkloadKind::ArgoRollout)
    }

    fn is_paused(&self) -> bool {
        self.suspended_by.is_some() || self.left_paused
    }
}

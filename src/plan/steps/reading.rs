//! Reading an app's workloads in its cluster, writing to them, and showing them in the status.

use crate::api::spec::Resume;
use crate::api::status::{Concern, WaitReason, WorkloadStatus};
use crate::model::ledger::Flight;
use crate::model::{
    Effect, Observe, Reading, Time, Workload, WorkloadAction, WorkloadKind, WorkloadState, WorkloadVerb,
};
use crate::plan::Planner;
use crate::plan::output::aside;

impl<'a> Planner<'a> {
    /// Keeps the app's cluster observed, and returns its reading if that is fresh enough.
    pub(in crate::plan) fn read(&mut self, i: usize, fresh_after: Time, revisions: bool) -> Option<&'a Reading> {
        let app = &self.members[i].app.name;
        let batches = self.stage_of(i).workloads.as_ref().map(|workloads| workloads.clone_set_batches.clone());
        let new = || Observe { app: app.clone(), fresh_after, batches: batches.unwrap_or_default(), revisions };
        let observe = self.out.observe.entry(app.clone()).or_insert_with(new);
        observe.fresh_after = observe.fresh_after.max(fresh_after);
        observe.revisions |= revisions;
        self.snapshot.readings.get(app).filter(|reading| reading.read_at >= fresh_after)
    }

    /// As [`Self::read`], for a flight that cannot go on without the whole of it.
    pub(super) fn read_whole(&mut self, i: usize, fresh_after: Time) -> Option<&'a Reading> {
        let reading = self.read(i, fresh_after, false);
        let trouble = reading.and_then(|reading| reading.read_error.as_ref().or(reading.write_error.as_ref()));
        for note in trouble.into_iter().chain(reading.iter().flat_map(|reading| &reading.notes)) {
            self.out.note(Concern::Member, Some(&self.members[i]), || note.clone());
        }
        match (trouble, reading) {
            (Some(trouble), _) => {
                self.wait_in_flight(i, WaitReason::Member, || format!("cannot be stepped: {trouble}"))
            }
            (_, None) => self.wait_in_flight(i, WaitReason::Step, || "waits for its cluster to answer".to_owned()),
            _ => {}
        }
        reading.filter(|reading| reading.read_error.is_none())
    }

    pub(in crate::plan) fn act_on(&mut self, i: usize, workload: &Workload, verb: WorkloadVerb) {
        let member = &mut self.members[i];
        member.entry.marked |= matches!(verb, WorkloadVerb::Suspend | WorkloadVerb::Claim);
        // Whatever allowed this write (an approval, a mark to clean up later) must outlive a crash.
        self.out.store_first = true;
        let (app, object, template) = (member.app.name.clone(), workload.object.clone(), workload.template.clone());
        self.out.effects.push(Effect::Workload(WorkloadAction { app, object, template, verb }));
    }

    pub(super) fn list_workload(&mut self, i: usize, flight: Flight, workload: &Workload) {
        let manual = self.stage_of(i).workloads.as_ref().is_some_and(|settings| settings.resume == Resume::Manual);
        self.out.workloads.push(WorkloadStatus {
            cluster: self.members[i].cluster_name().to_owned(),
            object: workload.object.to_string(),
            state: format!("{:?}", workload.state),
            step: workload.step,
            steps: workload.steps,
            needs_approval: manual && self.is_active() && self.waits_for_approval(i, flight, workload),
        });
    }

    /// ": what is wrong", if the app's cluster has told of anything.
    pub(in crate::plan) fn workload_trouble(&self, i: usize) -> String {
        let name = &self.members[i].app.name;

        let Some(reading) = self.snapshot.readings.get(name).filter(|_| self.out.observe.contains_key(name)) else {
            return String::new();
        };
        let stuck = || {
            let workload = reading.workloads.iter().find(|workload| workload.state != WorkloadState::Done)?;
            let Workload { object, state, step, steps, .. } = workload;
            if (object.kind, *state) == (WorkloadKind::ArgoRollout, WorkloadState::RolledBack) {
                let (name, namespace) = (&object.name, &object.namespace);
                return Some(format!(
                    "{object} is aborted at step {step} of {steps}, and stays so until its template changes, or: kubectl argo rollouts retry rollout {name} -n {namespace}"
                ));
            }
            Some(format!("{object} is {state:?} at step {step} of {steps}{}", aside(&workload.message)))
        };
        aside(&reading.read_error.clone().or(reading.write_error.clone()).or_else(stuck).unwrap_or_default())
    }
}

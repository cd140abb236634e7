//! How workloads move on between writes: their controllers, their pods and their size.

use chrono::TimeDelta;

use super::agenda::{AppId, Due};
use super::doubles::json::Json;
use super::git::Flaw;
use super::workloads::{Controlled, FLAP, GRACE, KILLS_AFTER, Moment, State, Workload};
use super::{Action, Fact, Reach, World};
use crate::model::Time;

impl World {
    /// The app's resources have come or gone as a whole.
    pub(super) fn stir_all(&mut self, id: AppId) {
        let workloads = &mut self.apps[id].live.workloads;
        workloads.iter_mut().filter_map(Workload::controlled_mut).for_each(|controlled| controlled.due = None);
        for position in 0..workloads.len().max(1) {
            self.stir(id, position);
        }
    }

    /// A workload has changed. Tells those who watch it, and lets its controller go on.
    pub(super) fn stir(&mut self, id: AppId, position: usize) {
        let live = &mut self.apps[id].live;
        live.changes += 1;
        match live.workloads.get_mut(position) {
            Some(Workload::Plain(plain)) => {
                plain.changes = live.changes;
                let (state, strikes, due) = (plain.state, plain.strikes, Due::Pods(id, position, live.changes));
                let delay = match state {
                    State::Stale => Some(self.agenda.draw(|timing| &timing.call)),
                    State::Moving => Some(self.agenda.draw(|timing| &timing.pods)),
                    State::Done => self.next_strike(id, position, strikes),
                    State::Failed => None,
                };
                if let Some(delay) = delay {
                    self.agenda.after(delay, due);
                }
            }
            Some(Workload::Controlled(_)) => {
                let noticed = self.agenda.now + self.agenda.draw(|timing| &timing.call);
                self.wake_controllers(id, position, noticed);
            }
            None => {}
        }
        self.show_pods(id, position);
    }

    fn wake_controllers(&mut self, id: AppId, position: usize, time: Time) -> Option<()> {
        let due = &mut self.controlled(id, position)?.due;
        if due.is_none_or(|due| time < due) {
            *due = Some(time);
            self.agenda.at(time, Due::Controllers(id, position));
        }
        Some(())
    }

    fn controlled(&mut self, id: AppId, position: usize) -> Option<&mut Controlled> {
        self.apps[id].live.workloads.get_mut(position)?.controlled_mut()
    }

    /// Someone in the cluster does something to a workload that the doubles control.
    pub(super) fn edit_workload(
        &mut self,
        id: AppId,
        position: usize,
        edit: impl FnOnce(&mut Controlled),
    ) -> Option<()> {
        edit(self.controlled(id, position)?);
        self.stir(id, position);
        Some(())
    }

    fn show_pods(&mut self, id: AppId, position: usize) {
        if let Some(workload) = self.apps[id].live.workloads.get(position) {
            let (template, shares, health) = (workload.template(), workload.shares(), workload.health());
            let standing = workload.controlled().map(Controlled::standing).unwrap_or_default();
            self.record(Fact::Pods { app: id, workload: position, template, shares, standing, health });
        }
        self.show_argocd(id);
        self.read_again(id);
    }

    /// How long until the flaw of a Deployment that has rolled out shows, if it has yet to.
    fn next_strike(&self, id: AppId, position: usize, strikes: u32) -> Option<TimeDelta> {
        match self.flaw_of(id, position)? {
            // It ends on an odd count, with its pods down.
            Flaw::Flaps => (strikes <= 2 * self.flaps).then_some(FLAP),
            Flaw::KillsCluster => (strikes == 0).then_some(KILLS_AFTER),
            _ => (strikes == 0).then_some(GRACE),
        }
    }

    pub(super) fn scale(&mut self, id: AppId, length: TimeDelta) -> Option<()> {
        *self.apps[id].live.workloads.first_mut()?.scalings() += 1;
        self.agenda.after(length, Due::Scaled(id));
        self.show_scaling(id);
        Some(())
    }

    pub(super) fn end_scaling(&mut self, id: AppId) {
        if let Some(scalings @ 1..) = self.apps[id].live.workloads.first_mut().map(Workload::scalings) {
            *scalings -= 1;
            self.show_scaling(id);
        }
    }

    fn show_scaling(&mut self, id: AppId) {
        if self.wake_controllers(id, 0, self.agenda.now).is_none() {
            self.show_pods(id, 0);
        }
    }

    pub(super) fn resize(&mut self, id: AppId, replicas: i64) -> Option<()> {
        self.edit_workload(id, 0, |workload| {
            workload.edit(workload.sized(), |object| object.put("spec/replicas", replicas));
        })
    }

    pub(super) fn move_pods(&mut self, id: AppId, position: usize, changes: u32) {
        let flaw = self.flaw_of(id, position);
        let Some(Workload::Plain(plain)) = self.apps[id].live.workloads.get_mut(position) else {
            return;
        };
        if plain.changes != changes {
            return;
        }
        if flaw == Some(Flaw::KillsCluster) && plain.state == State::Done {
            plain.strikes += 1;
            self.kill_cluster(id);
        } else if plain.advance(flaw) {
            self.stir(id, position);
        }
    }

    pub(super) fn run_controllers(&mut self, id: AppId, position: usize) -> Option<()> {
        let now = self.agenda.now;
        self.controlled(id, position)?.due.take_if(|due| *due <= now)?;
        let start_up = self.agenda.draw(|timing| &timing.pods);
        let moment = Moment { now, start_up, flaps: self.flaps, metrics_show_flaws: self.checks_see_flaws };
        let workload = self.controlled(id, position)?;
        let before = workload.changes;
        let (wake, kills) = (workload.settle(moment), workload.kills_cluster(now));
        if workload.changes != before {
            self.show_pods(id, position);
        }
        if kills {
            self.kill_cluster(id);
        }
        self.wake_controllers(id, position, wake?)
    }

    fn kill_cluster(&mut self, id: AppId) {
        self.act(Action::SetReach(self.member_of(id).secret.name.clone(), Reach::Silent));
    }
}

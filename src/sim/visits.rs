//! The controller's readings of members and its writes to them, through the product's own survey and kinds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chrono::TimeDelta;

use super::agenda::{AppId, RolloutId};
use super::cache::Notice;
use super::doubles::json::merge;
use super::workloads::{Listing, Workload};
use super::{Fact, Reach, World};
use crate::model::{Effect, Observe, Reading, Time, WorkloadAction};
use crate::workloads::{Owner, Question, Survey, Write};

const MEMBER_TIMEOUT: TimeDelta = TimeDelta::seconds(10);

/// What one rollout follows in member clusters, by the name of the app.
#[derive(Default)]
pub struct Visits {
    pub observed: BTreeMap<String, Observe>,
    pub readings: HashMap<String, Reading>,
    /// Where in the timeline each of them was taken.
    taken: HashMap<String, usize>,
    /// Where in the timeline the last write ended, and why it was refused.
    written: HashMap<String, (usize, Option<String>)>,
    /// The apps for which the last plan asks for a write.
    asked: BTreeSet<String>,
}

impl Visits {
    /// False if the reading is of no use.
    pub fn take(&mut self, app: String, mut reading: Reading, taken: usize, now: Time) -> bool {
        let last = self.readings.get(&app);
        let outdated = last.is_some_and(|last| (last.read_at, self.taken[&app]) > (reading.read_at, taken));
        if outdated || !self.observed.contains_key(&app) {
            return false;
        }
        for workload in &mut reading.workloads {
            let unchanged = last.into_iter().flat_map(|last| &last.workloads).find(|earlier| {
                (&earlier.object, earlier.state(), earlier.progress.step, &earlier.template)
                    == (&workload.object, workload.state(), workload.progress.step, &workload.template)
            });
            workload.since = unchanged.map_or(now, |earlier| earlier.since);
        }
        let (written, refusal) = self.written.get(&app).cloned().unwrap_or_default();
        (reading.is_quiet, reading.write_error) = (written <= taken && !self.asked.contains(&app), refusal);
        self.taken.insert(app.clone(), taken);
        self.readings.insert(app, reading);
        true
    }
}

impl World {
    /// Follows what a plan wants observed, and reads whatever it asks anew or has ceased to write to.
    pub(super) fn observe(
        &mut self,
        rollout: RolloutId,
        wanted: Option<Vec<Observe>>,
        effects: &[Effect],
    ) -> Option<()> {
        let visits = &mut self.reconciler(rollout)?.visits;
        let wanted = wanted.unwrap_or_else(|| visits.observed.values().cloned().collect());
        let asked = effects.iter().filter_map(|effect| match effect {
            Effect::Workload(action) => Some(action.app.clone()),
            _ => None,
        });
        let was_asked = std::mem::replace(&mut visits.asked, asked.collect());
        let is_fresh = |observe: &&Observe| {
            visits.observed.get(&observe.app) != Some(observe)
                || (was_asked.contains(&observe.app) && !visits.asked.contains(&observe.app))
        };
        let fresh: Vec<_> = wanted.iter().filter(is_fresh).cloned().collect();
        visits.observed = wanted.into_iter().map(|observe| (observe.app.clone(), observe)).collect();
        visits.readings.retain(|app, _| visits.observed.contains_key(app));
        visits.written.retain(|app, _| visits.observed.contains_key(app));
        for app in &visits.asked {
            visits.readings.entry(app.clone()).and_modify(|reading| reading.is_quiet = false);
        }
        for observe in fresh {
            self.read(rollout, &observe);
        }
        Some(())
    }

    /// Reads an app's workloads for each rollout that observes them.
    pub(super) fn read_again(&mut self, id: AppId) {
        let reconcilers = self.controller.iter().flat_map(|controller| &controller.reconcilers);
        let mut observers = Vec::new();
        for (rollout, reconciler) in reconcilers.enumerate() {
            // An app that was renamed has left its resources to another of its cluster. Either list has every name that matters.
            let (neighbours, all) = (&self.member_of(id).apps, &reconciler.visits.observed);
            let names: BTreeSet<_> = match all.len() < neighbours.len() {
                true => all.keys().collect(),
                false => neighbours.iter().map(|app| &self.apps[*app].object.name).collect(),
            };
            let observed = names.into_iter().filter_map(|name| all.get(name));
            let of_this = observed.filter(|observe| self.locate(observe) == Some(id));
            observers.extend(of_this.map(|observe| (rollout, observe.clone())));
        }
        for (rollout, observe) in observers {
            self.read(rollout, &observe);
        }
    }

    /// The app whose resources these are now.
    fn locate(&self, observe: &Observe) -> Option<AppId> {
        self.app_ids.get(&observe.app).copied().or_else(|| {
            let gone = self.apps.iter().rposition(|app| app.object.name == observe.app)?;
            let mut neighbours = self.member_of(gone).apps.iter().copied();
            let has_them = |id: &AppId| {
                self.apps[*id].object.workloads == observe.objects && self.apps[*id].live.manifest().is_some()
            };
            Some(neighbours.find(has_them).unwrap_or(gone))
        })
    }

    fn read(&mut self, rollout: RolloutId, observe: &Observe) -> Option<()> {
        let (id, now) = (self.locate(observe)?, self.agenda.now);
        let member = self.member_of(id);
        let failure = |problem| Reading { read_error: Some(problem), ..Reading::default() };
        let reading = match member.reach {
            _ if member.deleted => failure(format!("no cluster secret matches the destination of {}", observe.app)),
            Reach::Up => self.survey(rollout, id, observe)?.reading(now, &[]),
            _ => failure(format!("{} does not answer", member.secret.name)),
        };
        let delay = match member.reach {
            Reach::Silent => MEMBER_TIMEOUT,
            _ => self.agenda.draw(|timing| &timing.call),
        };
        let reading = Reading { read_at: now, ..reading };
        self.answer_after(delay, Notice::Read(rollout, observe.app.clone(), reading, self.timeline.len()));
        Some(())
    }

    fn survey(&self, rollout: RolloutId, id: AppId, observe: &Observe) -> Option<Survey> {
        let question = Question {
            owner: Owner::new(&observe.app, "", ""),
            rollout: self.controller.as_ref()?.reconcilers[rollout].known.uid().to_owned(),
            objects: observe.objects.clone(),
            batches: observe.batches.clone(),
        };
        let (app, mut listing) = (&self.apps[id], Listing::default());
        for (position, workload) in app.live.workloads.iter().enumerate() {
            listing.add(workload, &app.workload_name(position), &observe.app, &self.git, self.agenda.now);
        }
        Some(Survey::take(&question, &listing))
    }

    /// A write rests on a survey of its own, as in the controller, so here it never meets a conflict.
    pub(super) fn drive(&mut self, rollout: RolloutId, action: WorkloadAction) -> Option<()> {
        let observe = self.reconciler(rollout)?.visits.observed.get(&action.app)?.clone();
        let is_reachable = |id: &AppId| self.member_of(*id).reach == Reach::Up && !self.member_of(*id).deleted;
        let id = self.locate(&observe).filter(is_reachable)?;
        let outcome = self.survey(rollout, id, &observe)?.write_for(&action).transpose()?;
        let position = outcome.as_ref().ok().and_then(|write| self.land(id, write, action));
        let (now, refusal) = (self.timeline.len(), outcome.err());
        let before = self.reconciler(rollout)?.visits.written.insert(observe.app.clone(), (now, refusal.clone()));
        match position {
            Some(position) => self.stir(id, position),
            None if before.and_then(|(_, refusal)| refusal) != refusal => self.read(rollout, &observe)?,
            None => {}
        }
        Some(())
    }

    /// The position of the workload, if the write has changed it.
    fn land(&mut self, id: AppId, write: &Write, action: WorkloadAction) -> Option<usize> {
        let app = &mut self.apps[id];
        let position = (0..app.live.workloads.len()).find(|it| app.workload_name(*it) == write.object.name)?;
        let workload = &mut app.live.workloads[position];
        let manifest = workload.template();
        let before = self.keeps_evidence.then(|| workload.controlled().cloned()).flatten();
        let has_changed = match workload {
            Workload::Plain(plain) => {
                let (mut deployment, _) = plain.render(&write.object.name, &self.git, self.agenda.now);
                merge(&mut deployment, &write.patch);
                plain.take(&deployment, &self.git)
            }
            Workload::Controlled(controlled) => {
                let object = controlled.blueprint.shape.kinds().iter().position(|kind| *kind == write.object.kind)?;
                controlled.patch(object, write.is_status, &write.patch)
            }
        };
        if !has_changed {
            return None;
        }
        let (template, evidence) = (workload.template(), before.zip(workload.controlled().cloned()).map(Box::new));
        self.record(Fact::Driven { app: id, workload: position, verb: action.verb, manifest, evidence });
        if template != manifest && position == 0 {
            self.record(Fact::Applied { app: id, manifest: template });
        }
        Some(position)
    }
}

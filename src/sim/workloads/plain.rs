//! A Deployment that nothing drives. Most apps have only this, so it is a few fields, and JSON only when read.
//!
//! Its whole update is one move, however many pods it has.

use serde_json::{Map, Value};

use super::blueprint::{self, Blueprint, REPLICAS};
use super::{Share, is_mark};
use crate::model::{Health, Time};
use crate::sim::doubles::json::{Json, set_condition};
use crate::sim::doubles::versions::hash_of;
use crate::sim::doubles::{Version, deployment};
use crate::sim::git::{Flaw, Git, Manifest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Its controller has yet to see its template.
    Stale,
    Moving,
    Done,
    /// It has missed its progress deadline.
    Failed,
}

#[derive(Clone, Debug)]
pub struct Plain {
    pub template: Manifest,
    /// What every pod ran when an update last finished.
    stable: Manifest,
    /// Its earlier templates with their revision numbers, oldest first.
    history: Vec<(Manifest, i64)>,
    /// The number of the present one.
    revision: i64,
    pub state: State,
    /// It has rolled out, and its pods have ceased to be ready.
    unready: bool,
    /// How often its template's flaw has struck since it rolled out.
    pub strikes: u32,
    /// Changes of its size whose new pods are not ready yet.
    pub scalings: u32,
    /// Counts its changes, so that a timer from before one is dropped.
    pub changes: u32,
    /// echelon's annotations.
    pub marks: Map<String, Value>,
}

impl Plain {
    pub fn running(template: Manifest) -> Self {
        Self {
            template,
            stable: template,
            history: Vec::new(),
            revision: 1,
            state: State::Done,
            unready: false,
            strikes: 0,
            scalings: 0,
            changes: 0,
            marks: Map::new(),
        }
    }

    pub fn is_well(&self) -> bool {
        self.state == State::Done && !self.unready && self.scalings == 0
    }

    pub fn health(&self) -> Health {
        match self.state {
            State::Failed => Health::Degraded,
            _ if self.is_well() => Health::Healthy,
            _ => Health::Progressing,
        }
    }

    pub fn set_template(&mut self, template: Manifest) {
        if template != self.template {
            self.history.retain(|(earlier, _)| *earlier != template);
            self.history.push((self.template, self.revision));
            (self.template, self.revision) = (template, self.revision + 1);
        }
        self.state = State::Stale;
    }

    /// Its controller's next move, given the flaw of its template. False if there is none.
    pub fn advance(&mut self, flaw: Option<Flaw>) -> bool {
        match (self.state, flaw) {
            (State::Stale, _) => (self.state, self.unready, self.strikes) = (State::Moving, false, 0),
            (State::Moving, Some(Flaw::NeverReady)) => return false,
            (State::Moving, Some(Flaw::Degraded)) => self.state = State::Failed,
            (State::Moving, _) => (self.state, self.stable) = (State::Done, self.template),
            (State::Done, Some(Flaw::DegradesLater)) => (self.state, self.unready) = (State::Failed, true),
            (State::Done, Some(flaw @ (Flaw::CrashesLater | Flaw::Flaps))) => {
                self.unready = flaw == Flaw::CrashesLater || !self.unready;
                self.strikes += 1;
            }
            _ => return false,
        }
        true
    }

    /// How many pods run this template, and how many of them are ready. An update under way has one new pod.
    fn pods_of(&self, manifest: Manifest) -> (i64, i64) {
        let replicas = self.replicas();
        let is_moving = matches!(self.state, State::Moving | State::Failed);
        match manifest {
            _ if manifest == self.stable && self.unready => (replicas, 0),
            _ if manifest == self.stable && manifest == self.template && self.state != State::Done => {
                (replicas, if self.history.is_empty() { 0 } else { REPLICAS - 1 })
            }
            _ if manifest == self.stable => (replicas, REPLICAS),
            _ => ((manifest == self.template && is_moving).into(), 0),
        }
    }

    pub fn shares(&self) -> Vec<Share> {
        let shares = self.revisions().map(|(manifest, _)| (manifest, self.pods_of(manifest)));
        shares
            .filter(|(_, (pods, _))| *pods > 0)
            .map(|(manifest, (pods, ready))| Share { manifest, pods, ready })
            .collect()
    }

    fn replicas(&self) -> i64 {
        REPLICAS + i64::from(self.scalings)
    }

    /// Its templates with their revision numbers, the present one last.
    fn revisions(&self) -> impl Iterator<Item = (Manifest, i64)> {
        self.history.iter().copied().chain([(self.template, self.revision)])
    }

    /// The Deployment and its ReplicaSets, as the API server would show them.
    pub fn render(&self, name: &str, git: &Git, now: Time) -> (Value, Vec<Version>) {
        let version = |(manifest, revision)| {
            let (template, (pods, ready)) = (blueprint::template(name, &git.label(manifest)), self.pods_of(manifest));
            let hash = hash_of(&template, "");
            Version { hash, template, revision, wanted: pods, pods, ready, ..Version::default() }
        };
        let versions: Vec<_> = self.revisions().map(version).collect();
        let new = self.history.len();
        let mut object = Blueprint::default().objects(name, &versions[new].template).swap_remove(0);
        object.put("metadata/generation", self.revision);
        object.put("metadata/resourceVersion", self.changes.to_string());
        object.put("metadata/annotations", self.marks.clone());
        object.put("spec/replicas", self.replicas());
        deployment::count_pods(&mut object, &versions, Some(new));
        match self.state {
            State::Stale => object.put("status/observedGeneration", self.revision - 1),
            State::Failed => {
                set_condition(&mut object, "Progressing", Some(false), deployment::TIMED_OUT, deployment::LATE, now);
            }
            State::Moving | State::Done => {}
        }
        (object, versions)
    }

    /// Takes the template and the marks from an edited rendering. False if neither has changed.
    pub fn take(&mut self, object: &Value, git: &Git) -> bool {
        let mut marks = object.at("metadata/annotations").as_object().cloned().unwrap_or_default();
        marks.retain(|key, _| is_mark(key));
        let has_other_marks = std::mem::replace(&mut self.marks, marks) != self.marks;
        let image = blueprint::image_of(object.at("spec/template"));
        let earlier = self.history.iter().map(|(manifest, _)| *manifest).find(|manifest| git.label(*manifest) == image);
        earlier.into_iter().for_each(|manifest| self.set_template(manifest));
        has_other_marks || earlier.is_some()
    }
}

//! How a controlled workload really is, and what a person can do about it in its cluster.

use serde_json::Value;

use super::controlled::Controlled;
use super::{Share, is_mark};
use crate::model::Health;
use crate::sim::doubles::json::Json;
use crate::sim::doubles::kruise_webhook::IN_PROGRESS;
use crate::sim::doubles::{Version, clone_set, health, stateful_set};
use crate::sim::git::Manifest;

const PAUSE_FLAGS: [&str; 3] = ["spec/paused", "spec/strategy/paused", "spec/updateStrategy/paused"];
const PARTITIONS: [&str; 2] = [clone_set::PARTITION, stateful_set::PARTITION];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub template: Manifest,
    pub is_well: bool,
    pub health: Health,
    pub hides_its_pods: bool,
}

impl Summary {
    pub(super) fn new(template: Manifest) -> Self {
        Self { template, is_well: false, health: Health::Progressing, hides_its_pods: false }
    }
}

impl Controlled {
    pub(super) fn summarise(&self) -> Summary {
        let template = self.build().manifest;
        Summary { template, is_well: self.is_well(), health: self.health(), hides_its_pods: self.hides_its_pods() }
    }

    /// In Argo Rollouts' blue-green only one version gets traffic.
    fn with_traffic(&self) -> impl Iterator<Item = &Version> + Clone {
        let active = self.objects[0].at("status/blueGreen/activeSelector").as_str();
        let running = self.pods.running().chain(self.other_pods.running());
        running.filter(move |version| active.is_none_or(|active| version.hash == active))
    }

    pub fn shares(&self) -> Vec<Share> {
        let mut shares: Vec<Share> = Vec::new();
        for version in self.with_traffic() {
            let manifest = self.builds.of(&version.template).manifest;
            match shares.iter_mut().find(|share| share.manifest == manifest) {
                Some(share) => (share.pods, share.ready) = (share.pods + version.pods, share.ready + version.ready),
                None => shares.push(Share { manifest, pods: version.pods, ready: version.ready }),
            }
        }
        shares
    }

    /// The position of the object whose `replicas` count.
    pub fn sized(&self) -> usize {
        if self.blueprint.shape.is_argo() { 0 } else { self.holder() }
    }

    pub fn replicas(&self) -> i64 {
        self.objects[self.sized()].replicas()
    }

    /// What its newest pods run.
    pub fn serving(&self) -> Manifest {
        let newest = self.other_pods.running().last().or(self.pods.running().max_by_key(|version| version.revision));
        newest.map_or(self.build(), |version| self.builds.of(&version.template)).manifest
    }

    /// It has all its pods, and each runs its template and is ready.
    fn is_well(&self) -> bool {
        let template = self.objects[self.holder()].at("spec/template");
        self.with_traffic().all(|version| version.template == *template && version.ready == version.pods)
            && self.with_traffic().map(|version| version.ready).sum::<i64>() >= self.replicas()
    }

    fn health(&self) -> Health {
        match self.objects.iter().map(health::of).max() {
            Some(health::Health::Healthy) => Health::Healthy,
            Some(health::Health::Suspended) => Health::Suspended,
            Some(health::Health::Progressing) => Health::Progressing,
            Some(health::Health::Degraded) => Health::Degraded,
            Some(health::Health::Unknown) | None => Health::Unknown,
        }
    }

    /// A Kruise Rollout that was rolled back reads Progressing, whatever becomes of its pods.
    fn hides_its_pods(&self) -> bool {
        let rollout = &self.objects[0];
        self.blueprint.shape.is_kruise()
            && rollout.text("status/phase") == "Healthy"
            && health::of(rollout) != health::Health::Healthy
    }

    pub fn is_aborted(&self) -> bool {
        self.blueprint.shape.is_argo() && self.objects[0].flag("status/abort")
    }

    /// How many of its pauses a Rollout has left behind, by its own status.
    pub fn pauses_passed(&self) -> u16 {
        let status = &self.objects[0]["status"];
        let index = u16::try_from(status.count("currentStepIndex")).unwrap_or(0);
        match status.text("currentStepState") {
            _ if self.blueprint.shape.is_argo() && status["stableRS"] == status["currentPodHash"] => {
                self.blueprint.pauses()
            }
            _ if self.blueprint.shape.is_argo() => self.blueprint.pauses_up_to(index),
            "StepReady" | "Completed" => index,
            _ => index.saturating_sub(1),
        }
    }

    /// Its controller's own word for where it stands, for a timeline.
    pub fn standing(&self) -> String {
        let (own, status) = (&self.objects[0], &self.objects[0]["status"]);
        let (phase, step) = (status.text("phase"), status.count("currentStepIndex"));
        let reason = own.condition("Progressing").text("reason");
        match PARTITIONS.into_iter().map(|path| own.at(path)).find(|partition| !partition.is_null()) {
            Some(partition) => format!("at partition {partition}"),
            None if self.blueprint.shape.is_argo() => format!("{phase} at index {step}, {reason}"),
            None => format!("{phase} at step {step}, {reason} {}", status.text("currentStepState")),
        }
    }

    /// The values of echelon's annotations.
    pub fn marks(&self) -> impl Iterator<Item = &str> {
        let annotations = self.objects.iter().filter_map(|object| object.at("metadata/annotations").as_object());
        annotations.flatten().filter(|(key, _)| is_mark(key)).filter_map(|(_, value)| value.as_str())
    }

    /// A pause or a partition holds it, and the rollout with this UID did not put that there or could not lift it.
    pub fn is_abandoned(&self, uid: &str) -> bool {
        let own = &self.objects[0];
        let is_paused = PAUSE_FLAGS.into_iter().any(|flag| own.flag(flag));
        let is_partitioned = PARTITIONS.into_iter().any(|path| !own.at(path).is_null() && *own.at(path) != 0);
        let is_suspended_by_another =
            is_paused && self.blueprint.shape.is_rollout() && self.marks().all(|it| it != uid);
        let is_unmarked = self.marks().next().is_none();
        is_suspended_by_another || ((is_paused || is_partitioned) && is_unmarked)
    }

    /// A person lifts its pause and its partition, and removes echelon's marks.
    pub fn unpause(&mut self) {
        // What Kruise holds for a release under way is not theirs to lift.
        let is_driven = self.objects[self.holder()].annotation(IN_PROGRESS).is_some();
        (0..if is_driven { 1 } else { self.objects.len() }).for_each(|position| self.unpause_object(position));
    }

    fn unpause_object(&mut self, position: usize) {
        self.edit(position, |own| {
            PAUSE_FLAGS.into_iter().chain(PARTITIONS).for_each(|path| own.put(path, Value::Null));
            if let Some(Value::Object(annotations)) = own["metadata"].get_mut("annotations") {
                annotations.retain(|key, _| !is_mark(key));
            }
        });
    }

    /// What `kubectl argo rollouts promote` and `kubectl kruise rollout approve` do at a pause.
    #[cfg(test)]
    pub fn end_pause(&mut self) {
        self.edit(0, |own| {
            own.put("status/pauseConditions", Value::Null);
            for state in ["status/canaryStatus/currentStepState", "status/blueGreenStatus/currentStepState"] {
                if own.text(state) == "StepPaused" {
                    own.put(state, "StepReady");
                }
            }
        });
    }
}

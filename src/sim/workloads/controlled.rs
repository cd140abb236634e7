//! A workload whose objects the doubles control: the API server and the kubelet around them.

use chrono::TimeDelta;
use serde_json::Value;

use super::blueprint::{self, Analysis, Blueprint};
use super::condition::Summary;
use super::pods::{Build, Builds, KILLS_AFTER, Moment, Pods};
use crate::model::Time;
use crate::sim::doubles::analysis::{self, Verdict};
use crate::sim::doubles::argo_rollout::{self, Attention};
use crate::sim::doubles::json::{Json, merge};
use crate::sim::doubles::kruise_rollout::{self, Driven};
use crate::sim::doubles::{clone_set, deployment, kruise_webhook, stateful_set};
use crate::sim::git::Flaw;

/// The time from one measurement of a background analysis to its verdict.
const MEASURING: TimeDelta = TimeDelta::seconds(5);
/// More passes than any controller needs to come to rest.
const MAX_PASSES: usize = 200;

#[derive(Clone, Debug)]
pub struct Controlled {
    pub blueprint: Blueprint,
    /// In the order of its shape's kinds.
    pub objects: Vec<Value>,
    pub builds: Builds,
    /// Kept up to date, since it is asked for after every step of the world.
    pub summary: Summary,
    /// Counts the changes to its objects and its pods.
    pub changes: u64,
    /// When its controllers next look at it.
    pub due: Option<Time>,
    pub pods: Pods,
    /// Those of a Kruise canary's second Deployment, or of the Deployment that an Argo Rollout refers to.
    pub other_pods: Pods,
    /// For each pod of a StatefulSet, the position of its version.
    pub ordinals: Vec<usize>,
    pub attention: Attention,
    /// Its controller will write its own status over the next one that someone else writes.
    pub overwrites_status: bool,
    /// That status, until it has done so.
    overwritten: Option<Value>,
    /// Changes of its size whose new pods are not ready yet.
    pub scalings: u32,
    /// When its template takes the cluster down, once it has rolled out, and whether that has happened.
    kill: Option<(Time, bool)>,
}

impl Controlled {
    pub fn new(blueprint: Blueprint, name: &str, build: Build) -> Self {
        let objects = blueprint.objects(name, &blueprint::template(name, &build.image));
        let (summary, mut builds) = (Summary::new(build.manifest), Builds::default());
        builds.add(build);
        Self {
            blueprint,
            objects,
            builds,
            summary,
            changes: 0,
            due: None,
            pods: Pods::default(),
            other_pods: Pods::default(),
            ordinals: Vec::new(),
            attention: Attention::Awake,
            overwrites_status: false,
            overwritten: None,
            scalings: 0,
            kill: None,
        }
    }

    /// The position of the object that holds the template.
    pub fn holder(&self) -> usize {
        self.objects.len() - 1
    }

    pub fn build(&self) -> &Build {
        self.builds.of(self.objects[self.holder()].at("spec/template"))
    }

    pub fn set_template(&mut self, build: Build) {
        let template = blueprint::template(self.objects[0].text("metadata/name"), &build.image);
        self.builds.add(build);
        self.edit(self.holder(), |holder| holder.put("spec/template", template));
    }

    /// A write by anyone but its controllers. False if it changes nothing.
    pub fn edit(&mut self, position: usize, edit: impl FnOnce(&mut Value)) -> bool {
        let old = self.objects[position].clone();
        edit(&mut self.objects[position]);
        if self.objects[position]["status"] != old["status"] && std::mem::take(&mut self.overwrites_status) {
            self.overwritten = Some(old["status"].clone()).filter(|_| position == 0);
        }
        let has_changed = self.store(position, &old);
        // A change of the Deployment that it refers to wakes Argo Rollouts too.
        if has_changed && matches!(self.attention, Attention::AsleepAt(_)) {
            self.attention = Attention::Awake;
        }
        self.summary = self.summarise();
        has_changed
    }

    /// A merge patch, either to the status or to the rest.
    pub fn patch(&mut self, position: usize, is_status: bool, patch: &Value) -> bool {
        self.edit(position, |object| {
            let parts = patch.as_object().into_iter().flatten().filter(|(part, _)| (*part == "status") == is_status);
            parts.for_each(|(part, patch)| merge(&mut object[part], patch));
        })
    }

    /// What the API server does with an update: the webhooks, the generation and the resourceVersion.
    fn store(&mut self, position: usize, old: &Value) -> bool {
        let (drivers, rest) = self.objects.split_at_mut(position);
        let new = &mut rest[0];
        if new == old {
            return false;
        }
        let is_edited = |new: &Value| {
            let differs = |path| new.at(path) != old.at(path);
            differs("spec") || (new["kind"] == "Deployment" && differs("metadata/annotations"))
        };
        if is_edited(new) {
            match new.text("kind") {
                "CloneSet" => clone_set::admit(new),
                "StatefulSet" => stateful_set::admit(new),
                _ => {}
            }
            if let Some(rollout) = drivers.first().filter(|_| self.blueprint.shape.is_kruise()) {
                kruise_webhook::admit(new, old, rollout, &self.pods.versions);
            }
            if new == old {
                return false;
            }
            new.put("metadata/generation", old.count("metadata/generation") + i64::from(is_edited(new)));
            if new.at("spec/template") != old.at("spec/template") {
                self.kill = None;
            }
        }
        let version: u64 = old.text("metadata/resourceVersion").parse().unwrap_or(0);
        new.put("metadata/resourceVersion", (version + 1).to_string());
        self.changes += 1;
        true
    }

    /// Lets its controllers work until they have nothing left to do. Returns when they or its pods next have.
    pub fn settle(&mut self, moment: Moment) -> Option<Time> {
        if let Some(status) = self.overwritten.take() {
            self.edit(0, |object| object.put("status", status));
        }
        self.tend_pods(moment);
        let mut wake = None;
        for _ in 0..MAX_PASSES {
            let has_changed;
            (has_changed, wake) = self.pass(moment);
            if !(self.tend_pods(moment) || has_changed) {
                break;
            }
        }
        self.summary = self.summarise();
        if self.kill.is_none() && self.build().pod_flaw == Some(Flaw::KillsCluster) && self.summary.is_well {
            self.kill = Some((moment.now + KILLS_AFTER, false));
        }
        let pods = [&self.pods, &self.other_pods].map(|pods| pods.next_change(&self.builds, moment));
        let kill = self.kill.map(|(time, _)| time).filter(|time| *time > moment.now);
        pods.into_iter().chain([wake, kill]).flatten().min()
    }

    /// True once, when the time has come for its template to take the cluster down.
    pub fn kills_cluster(&mut self, now: Time) -> bool {
        self.kill.as_mut().is_some_and(|(time, has_killed)| *time <= now && !std::mem::replace(has_killed, true))
    }

    fn tend_pods(&mut self, moment: Moment) -> bool {
        let has_changed = self.pods.tend(&self.builds, moment, (self.scalings > 0).into())
            | self.other_pods.tend(&self.builds, moment, 0);
        self.changes += u64::from(has_changed);
        has_changed
    }

    /// One pass of each controller. Only a Rollout's edits specs, so only its writes need the API server.
    fn pass(&mut self, moment: Moment) -> (bool, Option<Time>) {
        let (old, holder) = (self.objects.clone(), self.holder());
        let (shape, object) = (self.blueprint.shape, &mut self.objects[holder]);
        let versions = if shape.is_argo() { &mut self.other_pods.versions } else { &mut self.pods.versions };
        let mut wake = None;
        match object.text("kind") {
            "Deployment" => wake = deployment::reconcile(object, versions, moment.now),
            "CloneSet" => clone_set::reconcile(object, versions),
            "StatefulSet" => stateful_set::reconcile(object, versions, &mut self.ordinals),
            _ => {}
        }
        let wake = wake.into_iter().chain(self.reconcile_rollout(moment)).min();
        let changes = old.iter().enumerate().filter(|(position, old)| self.store(*position, old));
        (changes.count() > 0, wake)
    }

    fn reconcile_rollout(&mut self, moment: Moment) -> Option<Time> {
        let (rollout, referred) = self.objects.split_first_mut()?;
        let versions = &mut self.pods.versions;
        if self.blueprint.shape.is_kruise() {
            let driven = Driven { workload: referred.first_mut()?, versions, canaries: &mut self.other_pods.versions };
            return kruise_rollout::reconcile(rollout, Some(driven), moment.now);
        }
        if !self.blueprint.shape.is_argo() || self.attention.skips_pass(rollout) {
            return None;
        }
        // A metric is the whole service's, so the pods of a bad version spoil the analysis of a good one too.
        let serving = versions.iter().filter(|version| version.ready > 0 && moment.metrics_show_flaws);
        let flaw = serving.filter_map(|version| self.builds.of(&version.template).metric_flaw).next_back();
        let length = if let Some(Analysis::Inline(length)) = self.blueprint.analysis { length } else { MEASURING };
        let mut analyst = |run: &analysis::Analysis| match flaw {
            _ if moment.now < run.began + length => Verdict::Running(Some(run.began + length)),
            Some(Flaw::BadMetric) => Verdict::Failed(run.spec["templates"][0].text("templateName").to_owned()),
            Some(_) => Verdict::Inconclusive,
            None if run.is_background => Verdict::Running(None),
            None => Verdict::Successful,
        };
        argo_rollout::reconcile(rollout, referred.first_mut(), versions, moment.now, &mut analyst)
    }

    /// What its pods would be a few seconds from now if each were ready at once, and nobody wrote to it.
    pub fn foreseen(mut self, now: Time) -> Self {
        const HORIZON: TimeDelta = TimeDelta::seconds(8);
        self.builds.cure();
        (self.scalings, self.overwritten, self.attention) = (0, None, Attention::Awake);
        self.pods.hurry(now);
        self.other_pods.hurry(now);
        let mut next = Some(now);
        while let Some(time) = next.filter(|time| *time <= now + HORIZON) {
            next = self.settle(Moment { now: time, start_up: TimeDelta::zero(), flaps: 0, metrics_show_flaws: false });
        }
        self
    }
}

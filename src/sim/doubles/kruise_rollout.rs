//! The controller of Kruise Rollouts, for `rollouts.kruise.io/v1beta1`.
//!
//! Left out: BatchReleases as objects, traffic routing, rollback in batches, blue-green on a CloneSet, edits of the
//! steps during a release, and disabling.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::Time;
use super::json::{Json, remove_condition, set_condition, stamp};
pub use super::kruise_styles::Driven;
use super::kruise_styles::Style;
use super::kruise_webhook::{IN_PROGRESS, STABLE_REVISION, WORKLOAD_TYPE};
use super::versions::{find, hash_of};

/// How long Kruise waits before the first step, and between the tasks that end a release.
const GRACE: TimeDelta = TimeDelta::seconds(3);
const THIRD_VERSION: &str =
    "new version releasing detected in the progress of blue-green release, please rollback first";

/// One pass. `driven` is `None` if the workload does not exist. Returns when to make the next one at the latest.
///
/// The shell sends what this changes in the workload through the webhooks, like any other write.
pub fn reconcile(rollout: &mut Value, driven: Option<Driven>, now: Time) -> Option<Time> {
    let generation = rollout.count("metadata/generation");
    let Some(mut driven) = driven else {
        rollout["status"] = json!({
            "observedGeneration": generation, "phase": "Initial", "message": "Workload Not Found",
            "currentStepIndex": 0, "currentStepState": "",
        });
        return None;
    };
    if driven.workload.label(WORKLOAD_TYPE).is_none() {
        let kind = driven.workload.text("kind").to_lowercase();
        driven.workload.mark("labels", WORKLOAD_TYPE, Some(&kind));
    }
    driven.scale_replica_sets();
    if !driven.workload.is_observed() {
        return None;
    }
    rollout.put("status/observedGeneration", generation);
    let style = Style::of(rollout, driven.workload);
    let mut pass = Pass { revision: revision_of(driven.workload), rollout, driven, style, now, wake: None };
    pass.run();
    pass.wake
}

/// Kruise's name for a workload's present template. For a Deployment that is not its `pod-template-hash`.
fn revision_of(workload: &Value) -> String {
    match workload.text("kind") {
        "Deployment" => hash_of(workload.at("spec/template"), "kruise"),
        _ => short_revision(workload, "status/updateRevision").to_owned(),
    }
}

fn short_revision<'a>(workload: &'a Value, path: &str) -> &'a str {
    let name = workload.text(path);
    if workload["kind"] == "CloneSet" { name.rsplit('-').next().unwrap_or(name) } else { name }
}

struct Pass<'a, 'b> {
    rollout: &'a mut Value,
    driven: Driven<'b>,
    style: Style,
    revision: String,
    now: Time,
    wake: Option<Time>,
}

impl Pass<'_, '_> {
    fn run(&mut self) {
        if self.is_current() {
            self.note("observedWorkloadGeneration", self.driven.workload.count("metadata/generation"));
        }
        let reason = self.rollout.condition("Progressing").text("reason");
        match (self.rollout.text("status/phase"), reason) {
            // The last release's status stays for one more pass.
            ("Healthy", _) if self.driven.workload.annotation(IN_PROGRESS).is_some() => {
                self.rollout.put("status/phase", "Progressing");
                remove_condition(self.rollout, "Succeeded");
                self.enter("Initializing", "Rollout is in Progressing");
            }
            ("Healthy", _) if self.release().is_null() => self.begin(self.steps().len(), "Completed"),
            ("Progressing", "Initializing") => self.initialise(),
            ("Progressing", "InRolling") => self.roll(),
            ("Progressing", "Paused") if self.is_paused() => {}
            ("Progressing", "Paused") => self.enter("InRolling", "Rollout is in Progressing"),
            ("Progressing", "Finalising") => self.finish(true),
            ("Progressing", "Cancelling") => self.finish(false),
            _ => self.rollout.put("status/phase", "Healthy"),
        }
        // The CRD requires both, also before the first release.
        let (index, state) =
            (self.release().count("currentStepIndex"), self.release().text("currentStepState").to_owned());
        self.rollout.put("status/currentStepIndex", index);
        self.rollout.put("status/currentStepState", state);
    }

    /// Whatever template is there when the grace ends is a release, even the stable one.
    fn initialise(&mut self) {
        self.begin(1, "BeforeStepUpgrade");
        let entered = self.rollout.condition("Progressing").time("lastUpdateTime");
        if self.has_waited(entered, GRACE) {
            self.enter("InRolling", "Rollout is in Progressing");
        }
    }

    fn roll(&mut self) {
        if !self.is_current() && self.is_in_rollback() {
            self.note(self.fields().revision, self.revision.clone());
            self.enter("Cancelling", "The workload has been rolled back and the rollout process will be cancelled");
        } else if self.is_paused() {
            self.enter("Paused", "Rollout has been paused, you can resume it by kube-cli");
        } else if self.is_current() {
            self.step();
        } else if self.style == Style::BlueGreen {
            self.rollout.put("status/message", THIRD_VERSION);
        } else {
            self.driven.abandon();
            self.enter("Initializing", "Workload is continuous release");
        }
    }

    fn step(&mut self) {
        let [index, next] =
            ["currentStepIndex", "nextStepIndex"].map(|field| self.release().count(field).try_into().unwrap_or(0));
        let last = self.steps().len();
        let step = self.steps().get(index.max(1) - 1).cloned().unwrap_or_default();
        match self.release().text("currentStepState") {
            "Completed" => self.enter("Finalising", "Rollout has been completed and some closing work is being done"),
            _ if next != index + 1 && (1..=last).contains(&next) => self.go_to(next, "BeforeStepUpgrade"),
            "BeforeStepUpgrade" => self.go_to(index, "StepUpgrade"),
            "StepUpgrade" => {
                if self.driven.upgrade(self.style, self.rollout, &step["replicas"]) {
                    self.go_to(index, "StepMetricsAnalysis");
                }
            }
            "StepPaused" => {
                if self.has_paused_enough(&step, index == last) {
                    self.go_to(index, "StepReady");
                }
            }
            "StepReady" if index < last => self.go_to(index + 1, "BeforeStepUpgrade"),
            "StepReady" => self.go_to(index, "Completed"),
            _ => self.go_to(index, "StepPaused"),
        }
        let ((pods, ready), fields) = (self.driven.updated(self.style), self.fields());
        self.note(fields.pods, pods);
        self.note(fields.ready, ready);
    }

    fn has_paused_enough(&mut self, step: &Value, is_last: bool) -> bool {
        let is_whole = is_last && step["replicas"] == "100%" && self.style != Style::BlueGreen;
        let length = step.at("pause/duration").as_i64().and_then(TimeDelta::try_seconds);
        is_whole || length.is_some_and(|length| self.has_waited(self.release().time("lastUpdateTime"), length))
    }

    /// Each pass wipes the webhook's mark, also that of a template which has only just come. The step state stays.
    fn finish(&mut self, succeeded: bool) {
        if self.driven.workload.annotation(IN_PROGRESS).is_some() {
            return self.driven.workload.mark("annotations", IN_PROGRESS, None);
        }
        let since = self.release().time("lastUpdateTime");
        match self.release().text("finalisingStep") {
            "" => self.finalise("ResumeWorkload"),
            "ResumeWorkload" => {
                if self.has_waited(since, GRACE / 3) {
                    self.driven.release(self.style);
                    self.finalise("ReleaseWorkloadControl");
                }
            }
            _ if self.awaits_pods(succeeded) => {
                if self.style == Style::Canary {
                    self.driven.release(self.style);
                }
            }
            _ => {
                if self.has_waited(since, GRACE) {
                    self.driven.remove_canaries();
                    self.finalise("END");
                    let message = if succeeded { "completed" } else { "cancelled" };
                    let message = format!("Rollout progressing has been {message}");
                    set_condition(self.rollout, "Progressing", Some(false), "Completed", &message, self.now);
                    set_condition(self.rollout, "Succeeded", Some(succeeded), "", "", self.now);
                    self.rollout.put("status/message", message);
                }
            }
        }
    }

    /// The partition styles end before their last pods have changed.
    fn awaits_pods(&self, succeeded: bool) -> bool {
        let workload = &*self.driven.workload;
        let counts_all = |counter| workload["status"].count(counter) == workload.replicas();
        let is_there = ["replicas", "updatedReplicas", "readyReplicas"].into_iter().all(counts_all);
        let waits = self.style == Style::BlueGreen || (self.style == Style::Canary && succeeded);
        waits && (workload.flag("spec/paused") || !is_there)
    }

    fn is_in_rollback(&self) -> bool {
        let (workload, versions) = (&*self.driven.workload, &*self.driven.versions);
        let status = &workload["status"];
        match self.style {
            Style::Partition => {
                status["currentRevision"] == status["updateRevision"]
                    && status.count("updatedReplicas") != status.count("replicas")
            }
            _ => find(versions, workload.at("spec/template")).is_some_and(|new| versions[new].hash == self.stable()),
        }
    }

    fn stable(&self) -> &str {
        let workload = &*self.driven.workload;
        let mut active = self.driven.versions.iter().filter(|version| version.wanted > 0);
        match self.style {
            Style::Partition => short_revision(workload, "status/currentRevision"),
            Style::Canary => active.next().map_or("", |version| &version.hash),
            _ => workload.label(STABLE_REVISION).unwrap_or_default(),
        }
    }

    fn begin(&mut self, index: usize, state: &str) {
        let fields = self.fields();
        self.rollout["status"][fields.status] = json!({
            fields.revision: self.revision, fields.pods: 0, fields.ready: 0,
            "stableRevision": self.stable(), "observedRolloutID": self.revision,
            "observedWorkloadGeneration": self.driven.workload.count("metadata/generation"),
            "podTemplateHash": "", "finalisingStep": "",
        });
        self.go_to(index, state);
    }

    fn go_to(&mut self, index: usize, state: &str) {
        self.note("nextStepIndex", if index < self.steps().len() { json!(index + 1) } else { json!(-1) });
        self.note("currentStepIndex", index);
        self.note("currentStepState", state);
        self.note("lastUpdateTime", stamp(self.now));
    }

    fn finalise(&mut self, task: &str) {
        self.note("finalisingStep", task);
        self.note("lastUpdateTime", stamp(self.now));
    }

    fn enter(&mut self, reason: &str, message: &str) {
        set_condition(self.rollout, "Progressing", Some(true), reason, message, self.now);
        self.rollout.put("status/message", message);
    }

    fn has_waited(&mut self, since: Option<Time>, length: TimeDelta) -> bool {
        self.wake = since.and_then(|since| since.checked_add_signed(length)).filter(|end| *end > self.now);
        self.wake.is_none()
    }

    fn note(&mut self, field: &str, value: impl Into<Value>) {
        let status = self.fields().status;
        self.rollout["status"][status].put(field, value);
    }

    fn release(&self) -> &Value {
        &self.rollout["status"][self.fields().status]
    }

    fn steps(&self) -> &[Value] {
        self.rollout.list(self.fields().steps)
    }

    fn fields(&self) -> &'static Fields {
        if self.style == Style::BlueGreen { &BLUE_GREEN } else { &CANARY }
    }

    fn is_current(&self) -> bool {
        self.release()[self.fields().revision] == self.revision
    }

    fn is_paused(&self) -> bool {
        self.rollout.flag("spec/strategy/paused")
    }
}

/// What a strategy calls its fields.
struct Fields {
    steps: &'static str,
    status: &'static str,
    revision: &'static str,
    pods: &'static str,
    ready: &'static str,
}

const CANARY: Fields = Fields {
    steps: "spec/strategy/canary/steps",
    status: "canaryStatus",
    revision: "canaryRevision",
    pods: "canaryReplicas",
    ready: "canaryReadyReplicas",
};

const BLUE_GREEN: Fields = Fields {
    steps: "spec/strategy/blueGreen/steps",
    status: "blueGreenStatus",
    revision: "updatedRevision",
    pods: "updatedReplicas",
    ready: "updatedReadyReplicas",
};

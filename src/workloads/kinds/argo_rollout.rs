//! An Argo Rollout, canary or blue-green.
//!
//! The API server fills defaults into a ReplicaSet's template and not into a Rollout's, so the two
//! never compare equal. Templates go by the controller's hash of them instead.

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::model::{AtAStep, Nature, Progress, TimedPause, WorkloadKind, WorkloadState};
use crate::workloads::history::{Past, REPLICA_SET, TEMPLATE};
use crate::workloads::object::{Fields, Object, Write};

use super::{Kind, Reference, Subject, marks, small, unknown};

pub const ARGO_ROLLOUT: WorkloadKind = WorkloadKind(&Nature {
    name: "ArgoRollout",
    kind: "Rollout",
    api_versions: &["argoproj.io/v1alpha1"],
    has_own_steps: true,
    reads_at_a_step: AtAStep::Suspended,
    ..Nature::PLAIN
});

const PAUSED: &str = "/spec/paused";
const STEPS: &str = "/spec/strategy/canary/steps";
const BLUE_GREEN: &str = "/spec/strategy/blueGreen";
const PAUSES: &str = "/status/pauseConditions";
const ABORT: &str = "/status/abort";
const CURRENT: &str = "/status/currentPodHash";
const STABLE: &str = "/status/stableRS";
const MESSAGE: &str = "/status/message";

const STEP_PAUSES: [&str; 2] = ["CanaryPauseStep", "BlueGreenPause"];
/// The analyses that a step or the promotion waits for, and then the one that runs beside them.
const ANALYSES: [&str; 4] = [
    "/status/canary/currentStepAnalysisRunStatus",
    "/status/blueGreen/prePromotionAnalysisRunStatus",
    "/status/blueGreen/postPromotionAnalysisRunStatus",
    "/status/canary/currentBackgroundAnalysisRunStatus",
];
/// The start that ends a timed pause. Blue-green would not go on if the pause were simply removed.
const LONG_AGO: &str = "1970-01-02T00:00:00Z";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NUDGES: [&str; 2] = ["echelon has ended the pause", "echelon has ended the pause, and says so again"];

pub struct ArgoRollout;

impl Kind for ArgoRollout {
    fn progress(&self, subject: &Subject) -> Progress {
        let rollout = &subject.own;
        let (state, message) = state(subject);
        let (steps, pauses) = match rollout.has(BLUE_GREEN) {
            // Blue-green has one step, its promotion.
            true => (1, Vec::from_iter((is_manual(rollout) || length(rollout).is_some()).then_some(1))),
            false => {
                let pauses = rollout.items(STEPS).iter().zip(1..=u16::MAX).filter(|(step, _)| step.has("/pause"));
                (small(rollout.items(STEPS).len()), pauses.map(|(_, number)| number).collect())
            }
        };
        let step = small(rollout.number("/status/currentStepIndex")).saturating_add(1);
        let is_held = marks::is_held(rollout.at(PAUSES).text("/0/startTime"));
        let timed = length(rollout).filter(|_| state == WorkloadState::Waiting);
        let (name, namespace) = (&rollout.id.name, &rollout.id.namespace);
        Progress {
            state,
            step: if is_current(subject) { step.min(steps) } else { 0 },
            steps,
            pauses,
            timed: timed.map(|length| TimedPause { length, is_held }),
            weight: weight(rollout).filter(|_| is_current(subject)),
            analysis: analysis(rollout),
            message,
            way_on: Some(format!("kubectl argo rollouts promote {name} -n {namespace}")),
            has_given_up: is_current(subject) && rollout.is_true(ABORT) && !is_promoted(rollout),
            routes_traffic: routes_traffic(rollout),
            misread_by_argo: rollout.is_true(PAUSED),
            ..Progress::default()
        }
    }

    /// `controllerPause` stays: it is how the controller knows that this pause is over.
    fn approve(&self, Subject { own, .. }: &Subject) -> Option<Write> {
        match length(own) {
            Some(_) => move_pause(own, LONG_AGO),
            None => own.edit().set(PAUSES, Value::Null).write_status(),
        }
    }

    fn hold_pause(&self, Subject { own, .. }: &Subject) -> Option<Write> {
        move_pause(own, &marks::held(own.at(PAUSES).text("/0/startTime"))?)
    }

    /// This also ends analyses, and lifts an abort.
    fn skip_steps(&self, subject: &Subject) -> Option<Write> {
        let edit = subject.own.edit().set("/status/promoteFull", true);
        edit.write_status().filter(|_| is_current(subject) && !is_promoted(&subject.own))
    }

    fn suspension(&self) -> Option<&'static str> {
        Some(PAUSED)
    }

    fn retry(&self, Subject { own, .. }: &Subject) -> Option<Write> {
        own.edit().clear(ABORT).write_status()
    }

    /// The controller can miss a write that comes just after one of its own. Any other wakes it, and it rewrites the message.
    fn mend(&self, subject: &Subject) -> Option<Write> {
        let rollout = &subject.own;
        let nudge = NUDGES[usize::from(rollout.text(MESSAGE) == NUDGES[0])];
        let is_missed = is_current(subject) && is_pause_over(rollout) && !rollout.is_true(PAUSED);
        is_missed.then(|| rollout.edit().set(MESSAGE, nudge).write_status())?
    }

    fn restore(&self, subject: &Subject, past: &Past) -> Option<Write> {
        subject.holder().edit().set(TEMPLATE, as_written(past)).write().filter(|_| is_current(subject))
    }

    fn finish(&self, subject: &Subject) -> Option<Write> {
        self.skip_steps(subject)
    }

    fn reference(&self, rollout: &Object) -> Option<Reference> {
        Reference::read(rollout.at("/spec/workloadRef"))
    }

    fn keeper<'a>(&self, subject: &'a Subject) -> &'a Object {
        &subject.own
    }

    fn template(&self, subject: &Subject) -> String {
        subject.own.text(CURRENT).to_owned()
    }

    fn past_template(&self, past: &Past) -> String {
        past.hash().to_owned()
    }

    fn stable<'a>(&self, subject: &'a Subject) -> Option<&'a str> {
        Some(subject.own.text(STABLE))
    }

    fn history_kind(&self) -> &'static str {
        REPLICA_SET
    }
}

/// Its status is about its present template.
fn is_current(Subject { own, referred, .. }: &Subject) -> bool {
    let observed = own.number("/status/workloadObservedGeneration");
    own.is_observed() && referred.iter().all(|workload| workload.generation() == observed)
}

fn is_promoted(rollout: &Object) -> bool {
    rollout.text(STABLE) == rollout.text(CURRENT)
}

fn is_manual(rollout: &Object) -> bool {
    *rollout.at(BLUE_GREEN).at("/autoPromotionEnabled") == false
}

fn routes_traffic(rollout: &Object) -> bool {
    rollout.has(BLUE_GREEN) || rollout.has("/spec/strategy/canary/trafficRouting")
}

fn current_step(rollout: &Object) -> &Value {
    &rollout.at(STEPS)[usize::from(small(rollout.number("/status/currentStepIndex")))]
}

fn state(subject: &Subject) -> (WorkloadState, String) {
    let rollout = &subject.own;
    let (paused, phase) = (rollout.is_true(PAUSED), rollout.text("/status/phase"));
    let converged = rollout.counts_all(&["replicas", "updatedReplicas", "availableReplicas"]);
    let mut reasons = rollout.items(PAUSES).iter().map(|pause| pause.text("/reason"));
    let other_pause = reasons.find(|reason| !STEP_PAUSES.contains(reason));
    let is_running = |analysis: &&str| matches!(rollout.at(analysis).text("/status"), "Pending" | "Running");
    let measures = ANALYSES[..3].iter().any(is_running) || current_step(rollout).has("/experiment");
    let (plain, in_its_words) = (|state| (state, String::new()), |state| (state, rollout.text(MESSAGE).to_owned()));

    if !is_current(subject) {
        plain(WorkloadState::Stale)
    } else if is_promoted(rollout) && (phase == "Healthy" || (phase == "Paused" && converged)) {
        plain(WorkloadState::Done)
    } else if rollout.is_true(ABORT) {
        // An abort that lingers on the stable template is about to be dropped.
        in_its_words(match !is_promoted(rollout) && has_backed_out(rollout) {
            _ if paused => WorkloadState::Held,
            true => WorkloadState::RolledBack,
            false => WorkloadState::Moving,
        })
    } else if phase == "Degraded" {
        in_its_words(WorkloadState::Failed)
    } else if !matches!(phase, "" | "Healthy" | "Progressing" | "Paused") {
        (WorkloadState::NeedsPerson, unknown("phase", phase))
    } else if paused {
        plain(WorkloadState::Held)
    } else if let Some(reason) = other_pause {
        let inconclusive = || format!("its analysis or experiment is inconclusive ({reason})");
        let message = if reason.starts_with("Inconclusive") { inconclusive() } else { unknown("pause", reason) };
        (WorkloadState::NeedsPerson, message)
    } else if rollout.has("/status/pauseConditions/0") && !is_pause_over(rollout) {
        plain(WorkloadState::Waiting)
    } else {
        plain(if measures && !rollout.is_true("/status/promoteFull") {
            WorkloadState::Analysing
        } else {
            WorkloadState::Moving
        })
    }
}

/// Where traffic is routed, the new pods may be kept without any.
fn has_backed_out(rollout: &Object) -> bool {
    rollout.has("/status/abortedAt")
        && rollout.number("/status/availableReplicas") >= rollout.replicas()
        && (routes_traffic(rollout) || rollout.number("/status/updatedReplicas") == 0)
}

/// Of the pause at its present step, if that is timed.
fn length(rollout: &Object) -> Option<TimeDelta> {
    if rollout.has(BLUE_GREEN) {
        let seconds = rollout.at(BLUE_GREEN).number("/autoPromotionSeconds");
        return (seconds > 0 && !is_manual(rollout)).then(|| TimeDelta::seconds(seconds.min(i32::MAX.into())));
    }
    let pause = Some(current_step(rollout).at("/pause")).filter(|pause| pause.has("/duration"))?;
    let spelt = humantime::parse_duration(pause.text("/duration")).ok().and_then(|it| it.as_secs().try_into().ok());
    Some(TimeDelta::seconds(spelt.unwrap_or(pause.number("/duration")).clamp(0, i32::MAX.into())))
}

fn move_pause(rollout: &Object, start: &str) -> Option<Write> {
    let reason = rollout.at(PAUSES).text("/0/reason");
    rollout.edit().set(PAUSES, json!([{"reason": reason, "startTime": start}])).write_status()
}

/// Someone has ended the pause, and the controller has not gone on.
fn is_pause_over(rollout: &Object) -> bool {
    let status = rollout.at("/status/blueGreen");
    let is_still_there = match rollout.has(BLUE_GREEN) {
        true => status.text("/activeSelector") != rollout.text(CURRENT) && !status.is_true("/scaleUpPreviewCheckPoint"),
        false => current_step(rollout).has("/pause"),
    };
    let was_removed = rollout.is_true("/status/controllerPause") && rollout.items(PAUSES).is_empty();
    let is_live = !rollout.is_true(ABORT) && !is_promoted(rollout);
    is_live && (rollout.at(PAUSES).text("/0/startTime") == LONG_AGO || (was_removed && is_still_there))
}

fn weight(rollout: &Object) -> Option<u8> {
    let (steps, index) = (rollout.items(STEPS), usize::from(small(rollout.number("/status/currentStepIndex"))));
    let asked = || steps.iter().take(index + 1).rev().find_map(|step| step.at("/setWeight").as_i64());
    let weight = match rollout.at("/status/canary/weights/canary/weight").as_i64() {
        _ if is_promoted(rollout) => 100,
        _ if rollout.has(BLUE_GREEN) => {
            100 * i64::from(rollout.text("/status/blueGreen/activeSelector") == rollout.text(CURRENT))
        }
        Some(routed) => routed,
        None if rollout.is_true(ABORT) => 0,
        None if index >= steps.len() => 100,
        None => asked().unwrap_or(0),
    };
    u8::try_from(weight).ok().filter(|weight| *weight <= 100)
}

fn analysis(rollout: &Object) -> Option<String> {
    let runs = ANALYSES.iter().map(|pointer| rollout.at(pointer)).filter(|run| run.has("/name"));
    let described = runs.map(|run| match (run.text("/status"), run.text("/message")) {
        (status, "") => format!("{}: {status}", run.text("/name")),
        (status, message) => format!("{}: {status} ({message})", run.text("/name")),
    });
    Some(Vec::from_iter(described).join("; ")).filter(|text| !text.is_empty())
}

/// A ReplicaSet's template without what the controller has put in, or it would count as a third one.
fn as_written(set: &Past) -> Value {
    let mut template = set.bare_template();
    let ephemeral: Value =
        set.annotation("rollout.argoproj.io/ephemeral-metadata").and_then(|json| json.parse().ok()).unwrap_or_default();
    for part in ["labels", "annotations"] {
        if let Some(Value::Object(entries)) = template.pointer_mut(&format!("/metadata/{part}")) {
            entries.retain(|key, _| ephemeral[part].get(key).is_none());
        }
    }
    let is_injected = |term: &Value| {
        let term = term.get("podAffinityTerm").unwrap_or(term);
        term.items("/labelSelector/matchExpressions").iter().any(|it| it.text("/key") == "rollouts-pod-template-hash")
    };
    let mut was_preferred = false;
    if let Some(Value::Object(rules)) = template.pointer_mut("/spec/affinity/podAntiAffinity") {
        was_preferred = rules.get(PREFERRED).is_some_and(|terms| terms.items("").iter().any(is_injected));
        rules.values_mut().filter_map(Value::as_array_mut).for_each(|terms| terms.retain(|term| !is_injected(term)));
        rules.retain(|_, terms| *terms != json!([]));
    }
    // When the controller compares templates, it strips a preferred term and leaves the empty objects around it.
    if was_preferred {
        return template;
    }
    for (parent, key) in [("/spec/affinity", "podAntiAffinity"), ("/spec", "affinity")] {
        if let Some(Value::Object(fields)) = template.pointer_mut(parent).filter(|it| it[key] == json!({})) {
            fields.remove(key);
        }
    }
    template
}

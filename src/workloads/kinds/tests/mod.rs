//! Each kind's states and writes, as tables. A row changes only what its rule is about.

mod argo_rollout;
mod clone_set;
mod daemon_set;
mod deployment;
mod kruise_rollout;
mod stateful_set;

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::api::strategy::Batches;
use crate::api::value::Budget;
use crate::model::WorkloadState::*;
use crate::model::WorkloadVerb::*;
use crate::model::{ObjectRef, Time, Workload, WorkloadVerb};
use crate::workloads::history::{self, REPLICA_SET};

const US: &str = "our-uid";
const STARTED: &str = "2027-01-04T10:00:00Z";
const HELD: &str = "2127-01-05T10:00:00Z";

/// `base` after a JSON merge patch.
pub fn merged(base: Value, patch: &Value) -> Value {
    testbed::manifests::merged(base, patch)
}

pub fn template(version: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": version}]}})
}

fn object(kind: WorkloadKind, usual: Value, change: &Value) -> Object {
    let metadata = json!({"metadata": {"generation": 5, "resourceVersion": "77", "uid": "u"}});
    let id = ObjectRef { kind, namespace: "shop".into(), name: "web".into() };
    Object { id, api_version: kind.api_versions[0], json: merged(merged(usual, &metadata), change).into() }
}

fn owner(uid: &str) -> Value {
    json!([{"uid": uid, "controller": true}])
}

/// With the revisions v1 and v2, and as many ready pods of each as its keeper's status says.
fn subject(own: Object, referred: Option<Object>) -> Subject {
    let general = vec![Budget::Count(1), Budget::Percent(50), Budget::Percent(100)];
    let mut subject = Subject::new(own, referred, &Batches { general, ..Batches::default() }, US);
    let count = |counter| subject.keeper().number(counter).clamp(0, 20) as usize;
    let (all, new) = (count("/status/replicas"), count("/status/updatedReplicas"));
    let pods = Vec::from_iter((0..all).map(|index| (if index < new { 2 } else { 1 }, true)));
    subject.give(&[json!({}), json!({})], &pods);
    subject
}

impl Subject {
    /// `changes` are to the revisions v1 and v2. Each pod is a revision's number, and whether it is ready.
    fn give(&mut self, changes: &[Value; 2], pods: &[(i64, bool)]) {
        let keeps_sets = self.keeper_kind().history_kind() == REPLICA_SET;
        let past = |(number, change): (i64, &Value)| {
            let (hash, template) = (format!("h{number}"), template(&format!("v{number}")));
            let labels = json!({"pod-template-hash": hash});
            let metadata = json!({
                "name": format!("web-{hash}"), "uid": hash, "ownerReferences": owner("u"), "labels": labels,
                "creationTimestamp": format!("2027-01-0{number}T00:00:00Z"),
                "annotations": {"deployment.kubernetes.io/revision": number.to_string()},
            });
            let usual = match keeps_sets {
                true => {
                    json!({"metadata": metadata, "spec": {"template": merged(template, &json!({"metadata": {"labels": labels}}))}})
                }
                false => {
                    json!({"metadata": metadata, "revision": number, "data": {"spec": {"template": merged(template, &json!({"$patch": "replace"}))}}})
                }
            };
            Past(merged(usual, change).into())
        };
        let pod = |(index, &(number, is_ready)): (usize, &(i64, bool))| {
            let hash = format!("h{number}");
            Arc::new(json!({
                "metadata": {
                    "name": format!("web-{index}"), "ownerReferences": owner(if keeps_sets { &hash } else { "u" }),
                    "labels": {"controller-revision-hash": format!("web-{hash}")},
                },
                "spec": template(&format!("v{number}"))["spec"],
                "status": {"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]},
            }))
        };
        self.learn((1..).zip(changes).map(past), pods.iter().enumerate().map(pod).collect());
    }

    fn with_pods(mut self, pods: &[(i64, bool)]) -> Self {
        self.give(&[json!({}), json!({})], pods);
        self
    }

    fn seen(&self) -> Workload {
        self.workload(Time::UNIX_EPOCH)
    }

    /// `[kind, patch]` without the guard, which every write must have; `null` for no write.
    fn on_template(&self, template: &str, verb: &WorkloadVerb) -> Value {
        let Some(mut write) = self.write_for(template, verb).unwrap() else {
            return Value::Null;
        };
        let metadata = write.patch["metadata"].as_object_mut().unwrap();
        assert_eq!(metadata.remove("resourceVersion"), Some(json!("77")));
        if metadata.is_empty() {
            write.patch.as_object_mut().unwrap().remove("metadata");
        }
        json!([format!("{:?}{}", write.object.kind, if write.is_status { "/status" } else { "" }), write.patch])
    }

    fn on(&self, verb: WorkloadVerb) -> Value {
        self.on_template(&self.seen().template, &verb)
    }

    /// An undo to v1.
    fn on_undo(&self) -> Value {
        self.on(Undo { to: self.seen().revisions.pop().unwrap().template })
    }

    fn previous(&self) -> Vec<i64> {
        self.seen().revisions.into_iter().filter(|it| it.previous).map(|it| it.number).collect()
    }
}

fn back_to_v1() -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"image": "v1"}]}}}})
}

#[test]
fn a_template_keeps_its_identity_however_it_spells_nothing() {
    let spelt_out = json!({"metadata": {"creationTimestamp": null}, "spec": {"securityContext": {}, "volumes": []}});
    let mut verbose = merged(template("v1"), &spelt_out);
    verbose["metadata"]["creationTimestamp"] = Value::Null;
    assert_eq!(history::identity(&verbose), history::identity(&template("v1")));
    assert_ne!(history::identity(&template("v2")), history::identity(&template("v1")));
}

#[test]
fn revisions_and_pods_of_another_workload_are_not_counted() {
    let foreign = json!({"metadata": {"ownerReferences": owner("other")}});
    let mut subject = deployment::updating(json!({}));
    subject.give(&[foreign, json!({})], &[(1, true), (2, true), (2, false)]);
    let Workload { revisions, pods, .. } = subject.seen();
    assert_eq!(Vec::from_iter(revisions.iter().map(|it| it.number)), [2]);
    assert_eq!(Vec::from_iter(pods.versions.iter().map(|it| (&*it.images, it.count, it.ready))), [("v2", 2, 1)]);
}

#[test]
fn a_pod_that_is_terminating_or_was_evicted_counts_for_nothing() {
    for change in [json!({"metadata": {"deletionTimestamp": STARTED}}), json!({"status": {"phase": "Failed"}})] {
        let mut subject = deployment::updating(json!({})).with_pods(&[(2, false), (2, true)]);
        assert!(subject.seen().pods.are_lacking());
        subject.pods[0] = merged(Value::clone(&subject.pods[0]), &change).into();
        assert!(!subject.seen().pods.are_lacking(), "{change}");
    }
}

#[test]
fn no_step_is_approved_or_skipped_while_a_new_pod_is_not_ready() {
    for subject in at_a_step() {
        let (kind, approve) = (subject.own.id.kind, Approve { step: subject.seen().progress.step });
        assert!(!subject.on(approve.clone()).is_null() && !subject.on(SkipSteps).is_null(), "{kind:?}");
        let crashing = subject.with_pods(&[(2, false), (1, true)]);
        assert_eq!([crashing.on(approve), crashing.on(SkipSteps)], [Value::Null, Value::Null], "{kind:?}");
    }
}

fn at_a_step() -> [Subject; 4] {
    [
        argo_rollout::waiting(json!({})),
        clone_set::claimed(json!("90%"), 1, json!({})),
        stateful_set::claimed(3, 1, json!({})),
        kruise_rollout::waiting(json!({}), json!({})),
    ]
}

#[test]
fn a_field_of_any_type_anywhere_is_read_without_a_panic() {
    fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
        for (key, field) in value.as_object().into_iter().flatten() {
            let at = format!("{at}/{}", key.replace('/', "~1"));
            pointers(field, &at, all);
            all.push(at);
        }
    }
    let odd = [json!(null), json!(-1), json!(i64::MAX), json!(i64::MIN), json!("65535%"), json!([1]), json!({})];
    for Subject { own, referred, .. } in at_a_step().into_iter().chain([deployment::updating(json!({}))]) {
        let mut all = Vec::new();
        pointers(&own.json, "", &mut all);
        for (pointer, value) in all.iter().flat_map(|at| odd.iter().map(move |odd| (at, odd))) {
            let mut own = own.clone();
            *Arc::make_mut(&mut own.json).pointer_mut(pointer).unwrap() = value.clone();
            let subject = subject(own, referred.clone());
            let Workload { template, progress, mut revisions, .. } = subject.seen();
            let (step, to) = (progress.step, revisions.pop().map(|it| it.template).unwrap_or_default());
            let marks = [HoldPause, Suspend, Resume, Claim, Release, Disown, Mend];
            for verb in [Approve { step }, SkipSteps, Retry, Undo { to }, Finish].into_iter().chain(marks) {
                if let Ok(Some(write)) = subject.write_for(&template, &verb) {
                    assert!(write.patch.has("/metadata/resourceVersion"), "{pointer} = {value}");
                }
            }
        }
    }
}

#[test]
fn no_kind_imports_another_and_the_planner_names_none() {
    let files = ["argo_rollout", "clone_set", "daemon_set", "deployment", "kruise_rollout", "stateful_set"];
    let constants = files.map(str::to_uppercase);
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for own in files {
        let text = std::fs::read_to_string(root.join(format!("workloads/kinds/{own}.rs"))).unwrap();
        for other in files.iter().filter(|other| **other != own) {
            assert!(
                !text.contains(&format!("{other}::")) && !text.contains(&other.to_uppercase()),
                "{own} uses {other}"
            );
        }
    }
    let mut paths = vec![root];
    while let Some(path) = paths.pop() {
        if ["kinds", "sim", "tests", "tests.rs"].iter().any(|name| path.ends_with(name)) {
        } else if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let text = std::fs::read_to_string(&path).unwrap();
            assert!(!constants.iter().any(|name| text.contains(name)), "{} names a kind", path.display());
        }
    }
}

//! Each kind's states and writes, as tables. A row changes only what its rule is about.

mod argo_rollout;
mod clone_set;
mod deployment;
mod kruise_rollout;

use serde_json::{Value, json};

use super::{Subject, of};
use crate::api::value::Budget;
use crate::model::{ObjectRef, Time, Workload, WorkloadKind, WorkloadVerb};
use crate::workloads::history::{self, Past};
use crate::workloads::object::{Fields, Object};

const US: &str = "our-uid";

/// `base` after a JSON merge patch.
pub fn merged(base: Value, patch: &Value) -> Value {
    testbed::manifests::merged(base, patch)
}

pub fn template(version: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": version}]}})
}

fn object(kind: WorkloadKind, usual: Value, change: &Value) -> Object {
    let metadata = json!({"metadata": {"generation": 5, "resourceVersion": "77", "uid": "u"}});
    Object {
        id: ObjectRef { kind, namespace: "shop".into(), name: "web".into() },
        path: format!("{kind:?}"),
        json: merged(merged(usual, &metadata), change),
    }
}

/// With the revisions v1 and v2.
fn subject(own: Object, referred: Option<Object>) -> Subject {
    Subject {
        kind: of(own.id.kind).unwrap(),
        own,
        referred,
        history: vec![past(2), past(1)],
        batches: vec![Budget::Count(1), Budget::Percent(50), Budget::Percent(100)],
        rollout: US.into(),
    }
}

fn past(number: i64) -> Past {
    Past { number, hash: format!("h{number}"), template: template(&format!("v{number}")), annotations: Value::Null }
}

impl Subject {
    fn seen(&self) -> Workload {
        self.workload(Time::UNIX_EPOCH)
    }

    /// `[path, patch]` without the guard, which every write must have; `null` for no write.
    fn on_template(&self, template: &str, verb: &WorkloadVerb) -> Value {
        let Some(mut write) = self.write_for(template, verb).unwrap() else {
            return Value::Null;
        };
        let metadata = write.patch["metadata"].as_object_mut().unwrap();
        assert_eq!(metadata.remove("resourceVersion"), Some(json!("77")));
        if metadata.is_empty() {
            write.patch.as_object_mut().unwrap().remove("metadata");
        }
        json!([write.path, write.patch])
    }

    fn on(&self, verb: WorkloadVerb) -> Value {
        self.on_template(&self.seen().template, &verb)
    }

    /// An undo from v2 to v1.
    fn on_undo(&self) -> Value {
        let [from, to] = [2, 1].map(|number| self.kind.past_template(&past(number)));
        self.on_template(&from, &WorkloadVerb::Undo { to })
    }

    fn previous(&self) -> Vec<i64> {
        let revisions = self.seen().revisions.into_iter();
        revisions.filter(|r| r.previous).map(|r| r.number).collect()
    }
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
fn history_is_the_workloads_own_and_ready_to_put_back() {
    let owner = |uid| json!([{"uid": uid, "controller": true}]);
    let set = |number: i64, uid| {
        let labels = json!({"pod-template-hash": format!("h{number}")});
        json!({
            "metadata": {"ownerReferences": owner(uid), "labels": labels, "annotations": {"deployment.kubernetes.io/revision": number.to_string()}},
            "spec": {"template": merged(template(&format!("v{number}")), &json!({"metadata": {"labels": labels}}))},
        })
    };
    let revision = |number: i64, uid| {
        json!({
            "metadata": {"ownerReferences": owner(uid), "name": format!("my-web-h{number}")},
            "revision": number,
            "data": {"spec": {"template": merged(template(&format!("v{number}")), &json!({"$patch": "replace"}))}},
        })
    };
    for (kind, items) in [
        (WorkloadKind::Deployment, [set(9, "u"), set(11, "other"), set(10, "u")]),
        (WorkloadKind::CloneSet, [revision(9, "u"), revision(11, "other"), revision(10, "u")]),
    ] {
        let read = history::read(&object(kind, json!({}), &json!({})), &json!({"items": items}));
        let parts = |past: Past| (past.number, past.hash, past.template);
        let read: Vec<_> = read.into_iter().map(parts).collect();
        assert_eq!(read, [10, 9].map(past).map(parts), "{kind:?}");
    }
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
    let makers: [fn() -> Subject; 4] = [
        || argo_rollout::waiting(json!({})),
        || clone_set::claimed(json!("90%"), 1, json!({})),
        || deployment::updating(json!({})),
        || kruise_rollout::waiting(json!({}), json!({})),
    ];
    for make in makers {
        let mut all = Vec::new();
        pointers(&make().own.json, "", &mut all);
        for (pointer, value) in all.iter().flat_map(|at| odd.iter().map(move |odd| (at, odd))) {
            let mut subject = make();
            *subject.own.json.pointer_mut(pointer).unwrap() = value.clone();
            let Workload { template, step, .. } = subject.seen();
            let to = subject.kind.past_template(&past(1));
            use WorkloadVerb::*;
            for verb in [Approve { step }, Suspend, Resume, Claim, Release, Disown, Undo { to }] {
                if let Ok(Some(write)) = subject.write_for(&template, &verb) {
                    assert!(write.patch.has("/metadata/resourceVersion"), "{pointer} = {value}");
                }
            }
        }
    }
}

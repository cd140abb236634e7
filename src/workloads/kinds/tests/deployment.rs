use super::*;

pub fn deployment(change: &Value) -> Object {
    let usual = json!({
        "spec": {"replicas": 3, "template": template("v2")},
        "status": {"observedGeneration": 5, "replicas": 4, "updatedReplicas": 1, "availableReplicas": 3},
    });
    object(DEPLOYMENT, usual, change)
}

pub fn updating(change: Value) -> Subject {
    subject(deployment(&change), None)
}

#[test]
fn states() {
    let late = json!([{"type": "Progressing", "reason": "ProgressDeadlineExceeded", "message": "late"}]);
    let all = json!({"replicas": 3, "updatedReplicas": 3});
    for (rule, change, state) in [
        ("under way", json!({}), Moving),
        ("the last release's success", json!({"status": all, "metadata": {"generation": 6}}), Stale),
        ("every pod is new and available", json!({"status": all}), Done),
        ("an old pod is left", json!({"status": {"updatedReplicas": 3}}), Moving),
        ("paused midway", json!({"spec": {"paused": true}}), Held),
        ("paused at the end", json!({"spec": {"paused": true}, "status": all}), Done),
        ("past its deadline", json!({"status": {"conditions": late}}), Failed),
        (
            "absent counters are 0",
            json!({"spec": {"replicas": 0}, "status": {"replicas": null, "updatedReplicas": null, "availableReplicas": null}}),
            Done,
        ),
    ] {
        assert_eq!(updating(change).seen().state(), state, "{rule}");
    }
}

#[test]
fn an_undo_restores_and_unpauses_in_one_write_that_leaves_nothing_behind() {
    let mut subject = updating(json!({
        "metadata": {"annotations": {
            "deployment.kubernetes.io/revision": "2", "argocd.argoproj.io/tracking-id": "ours",
            "kubernetes.io/change-cause": "second", "added": "in v2",
        }},
        "spec": {"paused": true, "template": {"spec": {"hostNetwork": true}}},
    }));
    let annotations = json!({
        "argocd.argoproj.io/tracking-id": "former",
        "kubernetes.io/change-cause": "first", "rollouts.kruise.io/in-progressing": "long ago",
    });
    subject.give(&[json!({"metadata": {"annotations": annotations}}), json!({})], &[]);
    let to = history::identity(&template("v1"));
    let patch = json!({
        "metadata": {"annotations": {"kubernetes.io/change-cause": "first", "added": null}},
        "spec": {"paused": false, "template": {"spec": {"containers": [{"image": "v1"}], "hostNetwork": null}}},
    });
    assert_eq!(subject.on(Undo { to }), json!(["Deployment", patch]));
}

#[test]
fn an_undo_never_toggles_or_overwrites() {
    for (rule, version) in [("it is at the target", "v1"), ("someone has edited it since", "v3")] {
        let subject = updating(json!({"spec": {"template": template(version)}}));
        let [from, to] = ["v2", "v1"].map(|version| history::identity(&template(version)));
        assert_eq!(subject.on_template(&from, &Undo { to }), Value::Null, "{rule}");
    }
}

#[test]
fn an_undo_to_a_revision_that_has_gone_says_so() {
    let subject = updating(json!({}));
    let undo = Undo { to: "gone".into() };
    let error = subject.write_for(&subject.seen().template, &undo).unwrap_err();
    assert!(error.starts_with("Deployment shop/web no longer has"), "{error}");
}

#[test]
fn the_previous_revision_is_the_newest_with_another_template() {
    assert_eq!(updating(json!({})).previous(), [1]);
    let paused_on_v3 = json!({"spec": {"paused": true, "template": template("v3")}});
    assert_eq!(updating(paused_on_v3).previous(), [2]);
}

#[test]
fn a_pause_does_not_touch_it() {
    assert_eq!(updating(json!({})).on(Suspend), Value::Null);
    let paused = updating(json!({"spec": {"paused": true}}));
    assert_eq!(paused.on(Resume), Value::Null);
}

#[test]
fn a_revision_that_it_was_taken_back_from_is_known_as_such() {
    let was_left = |version| {
        let revisions = updating(json!({"spec": {"template": template(version)}})).seen().revisions;
        revisions.iter().find(|it| it.previous).unwrap().was_left
    };
    assert_eq!([was_left("v2"), was_left("v1")], [false, true]);
}

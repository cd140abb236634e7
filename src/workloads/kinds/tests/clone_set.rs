use super::*;
use crate::model::WorkloadState::*;
use crate::model::WorkloadVerb::*;

const CLAIMED_BY: &str = "echelon.dev/claimed-by";
const STASH: &str = "echelon.dev/stashed-partition";

/// Ten pods on their way to v2, in batches of 1, 50% and 100%.
pub fn claimed(partition: Value, updated: i64, change: Value) -> Subject {
    let usual = json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "metadata": {"annotations": {CLAIMED_BY: US, STASH: "0"}},
        "spec": {"replicas": 10, "template": template("v2"), "updateStrategy": {"partition": partition}},
        "status": {
            "observedGeneration": 5, "currentRevision": "web-h1", "updateRevision": "web-h2",
            "replicas": 10, "updatedReplicas": updated, "updatedAvailableReplicas": updated,
        },
    });
    subject(object(WorkloadKind::CloneSet, usual, &change), None)
}

fn marks(claim: Option<&str>, stash: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {CLAIMED_BY: claim, STASH: stash}}})
}

fn sets(partition: Value, mut rest: Value) -> Value {
    rest["spec"]["updateStrategy"]["partition"] = partition;
    json!(["CloneSet", rest])
}

fn paused(mut change: Value) -> Value {
    change["spec"]["updateStrategy"]["paused"] = json!(true);
    change
}

/// With the pause that a claim brings, or with the write that lifts it.
fn claims_pause(standing: bool, mut change: Value) -> Value {
    change["metadata"]["annotations"]["echelon.dev/suspended-by"] = json!(standing.then_some(US));
    change["spec"]["updateStrategy"]["paused"] = json!(standing);
    change
}

#[test]
fn the_pause_of_a_claim_ends_with_its_first_batch_or_its_release() {
    let held = |updated| claimed(json!("100%"), updated, claims_pause(true, json!({})));
    assert_eq!((held(0).seen().state, held(0).seen().suspended_by), (Waiting, None));
    assert_eq!(held(0).on(Approve { step: 0 }), sets(json!("99%"), claims_pause(false, json!({}))));
    assert_eq!(held(10).on(Release), sets(json!(0), claims_pause(false, marks(None, None))));
}

#[test]
fn states() {
    let same = || json!({});
    let late = json!({"status": {"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]}});
    let unavailable = |count| json!({"status": {"updatedAvailableReplicas": count}});
    let older_kruise = json!({"status": {"updatedAvailableReplicas": null, "availableReplicas": 10}});
    for (rule, partition, updated, change, state, step) in [
        ("claimed, before its sync", json!("100%"), 10, same(), Done, 0),
        ("the last release's success", json!("100%"), 10, json!({"metadata": {"generation": 6}}), Stale, 0),
        ("before its first batch", json!("100%"), 0, same(), Waiting, 0),
        ("in its first batch", json!("99%"), 0, same(), Moving, 1),
        ("updated is not available", json!("99%"), 1, unavailable(0), Moving, 1),
        ("after its first batch", json!("99%"), 1, same(), Waiting, 1),
        ("without the newer counter", json!("99%"), 1, older_kruise, Waiting, 1),
        ("after its second", json!("50%"), 5, same(), Waiting, 2),
        ("the last pod is not available", json!(0), 10, unavailable(9), Moving, 3),
        ("done", json!(0), 10, same(), Done, 3),
        ("paused", json!("99%"), 1, paused(same()), Held, 1),
        ("past its deadline", json!("99%"), 0, late, Failed, 1),
        ("at its own partition", json!(3), 7, marks(Some(US), Some("3")), Held, 2),
        ("not claimed, with a partition", json!(3), 7, marks(None, None), Held, 0),
        ("not claimed", json!(null), 7, marks(None, None), Moving, 0),
    ] {
        let seen = claimed(partition, updated, change).seen();
        assert_eq!((seen.state, seen.step), (state, step), "{rule}");
    }
}

#[test]
fn a_claim_holds_every_pod_and_keeps_the_first_stash() {
    let hold = |rest| sets(json!("100%"), claims_pause(true, rest));
    for (rule, partition, change, write) in [
        ("stashes a count", json!(3), marks(None, None), hold(marks(Some(US), Some("3")))),
        ("and a share", json!("20%"), marks(None, None), hold(marks(Some(US), Some("\"20%\"")))),
        ("repeated, it keeps a person's pause", json!("100%"), paused(json!({})), Value::Null),
        ("for a newer release, it keeps the stash", json!("50%"), json!({}), hold(json!({}))),
    ] {
        assert_eq!(claimed(partition, 5, change).on(Claim), write, "{rule}");
    }
    let taken = claimed(json!("50%"), 5, marks(Some("other"), Some("3")));
    let write = taken.on(Claim).to_string();
    assert!(write.contains(&format!("claimed-by\":\"{US}")) && !write.contains("stashed"), "{write}");
    for verb in [Approve { step: 2 }, Release, Disown] {
        assert_eq!(taken.on(verb), Value::Null);
    }
}

#[test]
fn an_approval_lets_one_more_batch_through() {
    let lower = |partition| sets(partition, json!({}));
    for (rule, partition, updated, change, step, write) in [
        ("the first", json!("100%"), 0, json!({}), 0, lower(json!("99%"))),
        ("the second", json!("99%"), 1, json!({}), 1, lower(json!("50%"))),
        ("the last is a plain 0, for Argo CD", json!("50%"), 5, json!({}), 2, lower(json!(0))),
        ("or its own partition", json!("50%"), 5, marks(Some(US), Some("3")), 2, lower(json!(3))),
        ("repeated", json!("99%"), 1, json!({}), 0, Value::Null),
        ("the template has changed", json!("99%"), 1, json!({"spec": {"template": template("v3")}}), 1, Value::Null),
    ] {
        let v2 = history::identity(&template("v2"));
        let subject = claimed(partition, updated, change);
        assert_eq!(subject.on_template(&v2, &Approve { step }), write, "{rule}");
    }
}

#[test]
fn a_batch_keeps_its_share_when_the_set_is_scaled() {
    let mut before = claimed(json!("100%"), 0, json!({}));
    before.batches[0] = Budget::Count(2);
    let partition = before.on(Approve { step: 0 })[1].at("/spec/updateStrategy/partition").clone();
    let state = |replicas: i64, updated| {
        let scaled = json!({"spec": {"replicas": replicas}, "status": {"replicas": replicas}});
        claimed(partition.clone(), updated, scaled).seen().state
    };
    assert_eq!([state(10, 1), state(10, 2)], [Moving, Waiting]);
    assert_eq!([state(20, 3), state(20, 4)], [Moving, Waiting]);
}

#[test]
fn batches_end_for_any_number_of_replicas() {
    for replicas in (1..=30).chain([99, 100, 101, 1000]) {
        let (mut partition, mut sizes) = (json!("100%"), Vec::new());
        let at = |partition: &Value, updated| {
            let scaled = json!({"spec": {"replicas": replicas}, "status": {"replicas": replicas}});
            claimed(partition.clone(), updated, scaled)
        };
        while partition != 0 {
            let waits = |updated: &i64| at(&partition, *updated).seen().state == Waiting;
            let size = (0..replicas).find(waits).unwrap();
            let subject = at(&partition, size);
            let write = subject.on(Approve { step: subject.seen().step });
            partition = write[1].at("/spec/updateStrategy/partition").clone();
            sizes.push(size);
        }
        let mut wanted = vec![0, (replicas / 100).max(1), (replicas / 2).max(1)];
        wanted.dedup();
        wanted.retain(|size| *size < replicas);
        assert_eq!(sizes, wanted, "of {replicas}");
    }
}

#[test]
fn a_release_gives_back_the_partition_and_deletion_does_not() {
    let unmarked = || marks(None, None);
    let returning = merged(marks(Some(US), Some("3")), &json!({"status": {"updateRevision": "web-h1"}}));
    for (rule, updated, change, verb, write) in [
        ("a count", 10, marks(Some(US), Some("3")), Release, sets(json!(3), unmarked())),
        ("none", 10, marks(Some(US), Some("null")), Release, sets(json!(null), unmarked())),
        ("bad pods go first", 5, returning, Release, sets(json!(0), json!({}))),
        ("an empty claim is not ours", 10, marks(Some(""), None), Release, Value::Null),
        ("deletion", 5, json!({}), Disown, json!(["CloneSet", unmarked()])),
    ] {
        assert_eq!(claimed(json!("50%"), updated, change).on(verb), write, "{rule}");
    }
}

#[test]
fn an_undo_frees_the_pods_in_the_write_that_restores_the_template() {
    let spec = json!({
        "template": {"spec": {"containers": [{"image": "v1"}]}},
        "updateStrategy": {"partition": 0, "paused": false},
    });
    let subject = claimed(json!("50%"), 5, paused(json!({})));
    assert_eq!(subject.on_undo(), json!(["CloneSet", {"spec": spec}]));
}

#[test]
fn v1beta1_keeps_its_partition_under_rolling_update() {
    let change = json!({
        "apiVersion": "apps.kruise.io/v1beta1",
        "spec": {"updateStrategy": {"rollingUpdate": {"partition": "99%"}}},
    });
    let write = claimed(json!(null), 1, change).on(Approve { step: 1 });
    assert_eq!(write[1], json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": "50%"}}}}));
}

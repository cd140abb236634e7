use super::*;

/// Four pods on their way to v2, in batches of 1, 50% and 100%.
pub fn claimed(partition: i64, updated: i64, change: Value) -> Subject {
    let batch = updated.min(3).to_string();
    let usual = json!({
        "metadata": {"annotations": {marks::CLAIMED_BY: US, marks::STASHED_PARTITION: "0", marks::BATCH: batch}},
        "spec": {"replicas": 4, "template": template("v2"), "updateStrategy": {"rollingUpdate": {"partition": partition}}},
        "status": {
            "observedGeneration": 5, "currentRevision": "web-h1", "updateRevision": "web-h2",
            "replicas": 4, "readyReplicas": 4, "availableReplicas": 4, "updatedReplicas": updated,
        },
    });
    subject(object(STATEFUL_SET, usual, &change), None)
}

fn partition_of(write: Value) -> Value {
    write[1]["spec"]["updateStrategy"]["rollingUpdate"]["partition"].clone()
}

#[test]
fn states() {
    let same = || json!({});
    for (rule, partition, updated, change, state, step) in [
        ("before its first batch", i32::MAX.into(), 0, same(), Waiting, 0),
        ("after its first batch", 3, 1, same(), Waiting, 1),
        ("ready, and not yet for long enough", 3, 1, json!({"status": {"availableReplicas": 3}}), Moving, 1),
        ("in its last", 0, 3, same(), Moving, 3),
        ("done", 0, 4, same(), Done, 3),
        ("not claimed, with a partition", 2, 2, json!({"metadata": {"annotations": null}}), Held, 0),
    ] {
        let progress = claimed(partition, updated, change).seen().progress;
        assert_eq!((progress.state, progress.step), (state, step), "{rule}");
    }
}

#[test]
fn without_batches_its_own_partition_is_where_it_ends() {
    let mut subject = claimed(2, 2, json!({"metadata": {"annotations": null}}));
    subject.batches.clear();
    assert_eq!((subject.seen().state(), subject.on(Finish)), (Done, Value::Null));
}

#[test]
fn writes() {
    let scaled_down = json!({"spec": {"replicas": 3}, "status": {"replicas": 3, "updatedReplicas": 0}});
    for (rule, partition, updated, change, verb, want) in [
        ("a claim holds pods that come later too", 0, 4, json!({}), Claim, json!(i32::MAX)),
        ("the second batch", 3, 1, json!({}), Approve { step: 1 }, json!(2)),
        ("the last", 2, 2, json!({}), Approve { step: 2 }, json!(0)),
        ("a batch whose pods were scaled away gets others", 3, 1, scaled_down, Mend, json!(2)),
        ("and no other does", 3, 1, json!({}), Mend, Value::Null),
        ("the way back", 3, 1, json!({}), Finish, json!(0)),
    ] {
        assert_eq!(partition_of(claimed(partition, updated, change).on(verb)), want, "{rule}");
    }
    let undo = claimed(3, 1, json!({})).on_undo();
    assert_eq!(
        (undo[1]["spec"]["template"].clone(), partition_of(undo)),
        (back_to_v1()["spec"]["template"].clone(), json!(0))
    );
}

#[test]
fn it_names_the_broken_pod_that_it_will_not_replace() {
    let message = |change| claimed(0, 3, change).with_pods(&[(2, true), (1, false)]).seen().progress.message;
    assert!(message(json!({})).ends_with("kubectl delete pod web-1 -n shop"));
    assert_eq!(message(json!({"spec": {"podManagementPolicy": "Parallel"}})), "");
}

#[test]
fn batches_are_refused_beside_on_delete() {
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}});
    assert!(claimed(0, 4, on_delete).seen().progress.refusal.unwrap().message.contains("OnDelete"));
}

#[test]
fn old_pods_under_on_delete_are_not_new_ones_that_lack() {
    let change = json!({"metadata": {"annotations": null}, "spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}});
    let mut subject = claimed(0, 0, change);
    subject.batches.clear();
    assert_eq!((subject.seen().state(), subject.seen().pods.are_lacking()), (Done, false));
}

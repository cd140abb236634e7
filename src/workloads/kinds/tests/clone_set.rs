use super::marks::{BATCH, CLAIMED_BY, STASHED_PARTITION, SUSPENDED_BY};
use super::*;

/// Ten pods on their way to v2, in batches of 1, 50% and 100%.
pub fn claimed(partition: Value, updated: i64, change: Value) -> Subject {
    let batch = ["100%", "99%", "50%", "0%"].iter().position(|it| partition == *it).unwrap_or(1).to_string();
    let usual = json!({
        "metadata": {"annotations": {CLAIMED_BY: US, STASHED_PARTITION: "0", BATCH: batch}},
        "spec": {"replicas": 10, "template": template("v2"), "updateStrategy": {"partition": partition}},
        "status": {
            "observedGeneration": 5, "currentRevision": "web-h1", "updateRevision": "web-h2",
            "replicas": 10, "updatedReplicas": updated, "updatedAvailableReplicas": updated,
        },
    });
    subject(object(CLONE_SET, usual, &change), None)
}

fn notes(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

fn unclaimed() -> Value {
    notes(json!({CLAIMED_BY: null, STASHED_PARTITION: null, BATCH: null}))
}

fn sets(partition: Value, mut rest: Value) -> Value {
    rest["spec"]["updateStrategy"]["partition"] = partition;
    json!(["CloneSet", rest])
}

fn batch(number: &str) -> Value {
    notes(json!({BATCH: number}))
}

fn paused(mut change: Value) -> Value {
    change["spec"]["updateStrategy"]["paused"] = json!(true);
    change
}

/// With the pause that a claim brings, or with the write that lifts it.
fn claims_pause(standing: bool, mut change: Value) -> Value {
    change["metadata"]["annotations"][SUSPENDED_BY] = json!(standing.then_some(US));
    change["spec"]["updateStrategy"]["paused"] = json!(standing);
    change
}

#[test]
fn the_pause_of_a_claim_ends_with_its_first_batch_or_its_release() {
    let held = |updated| claimed(json!("100%"), updated, claims_pause(true, json!({})));
    assert_eq!((held(0).seen().state(), held(0).seen().suspended_by), (Waiting, None));
    assert_eq!(held(0).on(Approve { step: 0 }), sets(json!("99%"), claims_pause(false, batch("1"))));
    assert_eq!(held(10).on(Release), sets(json!(0), claims_pause(false, unclaimed())));
}

#[test]
fn states() {
    let same = || json!({});
    let late = json!({"status": {"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]}});
    let unavailable = |count| json!({"status": {"updatedAvailableReplicas": count}});
    let older_kruise = json!({"status": {"updatedAvailableReplicas": null, "availableReplicas": 10}});
    let scaled = |pods| json!({"spec": {"replicas": pods}, "status": {"replicas": pods}});
    for (rule, partition, updated, change, state, step) in [
        ("claimed, before its sync", json!("100%"), 10, same(), Done, 0),
        ("the last release's success", json!("100%"), 10, json!({"metadata": {"generation": 6}}), Stale, 0),
        ("before its first batch", json!("100%"), 0, same(), Waiting, 0),
        ("in its first batch", json!("99%"), 0, same(), Moving, 1),
        ("updated is not available", json!("99%"), 1, unavailable(0), Moving, 1),
        ("after its first batch", json!("99%"), 1, same(), Waiting, 1),
        ("without the newer counter", json!("99%"), 1, older_kruise, Waiting, 1),
        ("scaled so far that its second batch would be no more", json!("99%"), 1, scaled(2), Waiting, 1),
        ("after its second", json!("50%"), 5, same(), Waiting, 2),
        ("claimed by a version that stored no batch", json!("50%"), 5, notes(json!({BATCH: null})), Waiting, 2),
        ("the last pod is not available", json!("0%"), 10, unavailable(9), Moving, 3),
        ("done", json!("0%"), 10, same(), Done, 3),
        ("no replicas", json!("0%"), 0, scaled(0), Done, 3),
        ("paused", json!("99%"), 1, paused(same()), Held, 1),
        ("past its deadline", json!("99%"), 0, late, Failed, 1),
        ("at its own partition", json!(3), 7, notes(json!({STASHED_PARTITION: "3"})), Held, 1),
        ("not claimed, with a partition", json!(3), 7, unclaimed(), Held, 0),
        ("not claimed", json!(null), 7, unclaimed(), Moving, 0),
    ] {
        let progress = claimed(partition, updated, change).seen().progress;
        assert_eq!((progress.state, progress.step), (state, step), "{rule}");
    }
}

#[test]
fn argo_cd_misreads_it_with_a_partition_or_without_the_counter_that_it_wants() {
    let misread = |partition, change| claimed(partition, 10, change).seen().progress.misread_by_argo;
    assert!(!misread(json!(0), json!({})));
    assert!(
        misread(json!("0%"), json!({})) && misread(json!(0), json!({"status": {"updatedAvailableReplicas": null}}))
    );
}

#[test]
fn a_claim_holds_every_pod_and_keeps_the_first_stash() {
    let hold = |rest| sets(json!("100%"), claims_pause(true, rest));
    let stash = |partition: &str| notes(json!({CLAIMED_BY: US, STASHED_PARTITION: partition, BATCH: "0"}));
    for (rule, partition, change, write) in [
        ("stashes a count", json!(3), unclaimed(), hold(stash("3"))),
        ("and a share", json!("20%"), unclaimed(), hold(stash("\"20%\""))),
        ("repeated, it keeps a person's pause", json!("100%"), paused(json!({})), Value::Null),
        ("for a newer release, it keeps the stash", json!("50%"), json!({}), hold(batch("0"))),
        (
            "an earlier rollout's too",
            json!("50%"),
            notes(json!({CLAIMED_BY: "other"})),
            hold(notes(json!({CLAIMED_BY: US, BATCH: "0"}))),
        ),
    ] {
        assert_eq!(claimed(partition, 5, change).on(Claim), write, "{rule}");
    }
    let taken = claimed(json!("50%"), 5, notes(json!({CLAIMED_BY: "other"})));
    assert_eq!([taken.on(Approve { step: 2 }), taken.on(Disown)], [Value::Null, Value::Null]);
}

#[test]
fn a_manifest_that_would_undo_the_claim_is_refused() {
    let applied = |strategy: Value| {
        notes(
            json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"spec": {"updateStrategy": strategy}}).to_string()}),
        )
    };
    let managed = |operation| json!({"metadata": {"managedFields": [{"operation": operation, "fieldsV1": {"f:spec": {"f:updateStrategy": {"f:partition": {}}}}}]}});
    for (change, words) in [
        (applied(json!({"partition": 0})), Some("/spec/updateStrategy/partition")),
        (applied(json!({"paused": false})), Some("/spec/updateStrategy/paused")),
        (applied(json!({"maxSurge": 1})), None),
        (managed("Apply"), Some("/spec/updateStrategy/partition")),
        (managed("Update"), None),
        (notes(json!({"argocd.argoproj.io/sync-options": "Prune=false, Replace=true"})), Some("Replace=true")),
    ] {
        let refusal = claimed(json!(0), 10, change.clone()).seen().progress.refusal;
        assert_eq!(
            refusal.map(|it| words.is_some_and(|words| it.message.contains(words))),
            words.map(|_| true),
            "{change}"
        );
    }
}

#[test]
fn an_approval_lets_one_more_batch_through() {
    let two_pods = json!({"spec": {"replicas": 2}, "status": {"replicas": 2}});
    for (rule, partition, updated, change, step, write) in [
        ("the first", json!("100%"), 0, json!({}), 0, sets(json!("99%"), batch("1"))),
        ("with the next, if that is no larger", json!("100%"), 0, two_pods, 0, sets(json!("99%"), batch("2"))),
        ("the second", json!("99%"), 1, json!({}), 1, sets(json!("50%"), batch("2"))),
        (
            "the last is text, or Argo CD would fail the sync",
            json!("50%"),
            5,
            json!({}),
            2,
            sets(json!("0%"), batch("3")),
        ),
        (
            "or its own partition",
            json!("50%"),
            5,
            notes(json!({STASHED_PARTITION: "3"})),
            2,
            sets(json!(3), batch("3")),
        ),
        ("repeated", json!("99%"), 1, json!({}), 0, Value::Null),
        ("the template has changed", json!("99%"), 1, json!({"spec": {"template": template("v3")}}), 1, Value::Null),
    ] {
        let v2 = history::identity(&template("v2"));
        assert_eq!(claimed(partition, updated, change).on_template(&v2, &Approve { step }), write, "{rule}");
    }
}

#[test]
fn a_claim_ends_with_the_partition_that_it_found() {
    let own = || notes(json!({STASHED_PARTITION: "3"}));
    let returning = merged(own(), &json!({"status": {"currentRevision": "web-h2"}}));
    for (rule, updated, change, verb, write) in [
        ("at the end", 10, own(), Release, sets(json!(3), unclaimed())),
        ("not before it is observed", 10, json!({"metadata": {"generation": 6}}), Release, Value::Null),
        ("bad pods go first", 5, returning, Release, sets(json!("0%"), batch("3"))),
        ("an empty claim is none", 10, notes(json!({CLAIMED_BY: ""})), Release, Value::Null),
        ("deletion", 5, json!({}), Disown, json!(["CloneSet", unclaimed()])),
        ("on the way back", 5, json!({}), Finish, sets(json!("0%"), batch("3"))),
        ("and at its end", 10, own(), Finish, sets(json!(3), unclaimed())),
    ] {
        assert_eq!(claimed(json!("50%"), updated, change).on(verb), write, "{rule}");
    }
}

#[test]
fn an_undo_frees_the_pods_in_the_write_that_restores_the_template() {
    let restored = merged(merged(back_to_v1(), &batch("3")), &json!({"spec": {"updateStrategy": {"paused": false}}}));
    assert_eq!(claimed(json!("50%"), 5, paused(json!({}))).on_undo(), sets(json!("0%"), restored));
}

#[test]
fn v1beta1_keeps_its_partition_under_rolling_update() {
    let mut subject =
        claimed(json!(null), 1, json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": "99%"}}}}));
    subject.own.api_version = "apps.kruise.io/v1beta1";
    assert_eq!(
        subject.on(Approve { step: 1 })[1]["spec"],
        json!({"updateStrategy": {"rollingUpdate": {"partition": "50%"}}})
    );
}

use super::*;

fn updating(change: Value) -> Subject {
    let usual = json!({
        "spec": {"template": template("v2")},
        "status": {"observedGeneration": 5, "desiredNumberScheduled": 2, "updatedNumberScheduled": 1, "numberAvailable": 2},
    });
    subject(object(of("apps", "DaemonSet").unwrap(), usual, &change), None).with_pods(&[(2, true), (1, true)])
}

#[test]
fn states() {
    for (rule, change, state) in [
        ("under way", json!({}), Moving),
        ("not observed", json!({"metadata": {"generation": 6}}), Stale),
        ("every node has it", json!({"status": {"updatedNumberScheduled": 2}}), Done),
        ("one is not available", json!({"status": {"updatedNumberScheduled": 2, "numberAvailable": 1}}), Moving),
        ("it replaces no pod by itself", json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}), Done),
    ] {
        assert_eq!(updating(change).seen().state(), state, "{rule}");
    }
}

#[test]
fn an_undo_restores_its_template_and_is_over_only_when_the_pods_are() {
    assert_eq!(updating(json!({})).on_undo(), json!(["DaemonSet", back_to_v1()]));
    assert!(!updating(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})).seen().is_whole());
}

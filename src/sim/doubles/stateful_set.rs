//! Kubernetes' StatefulSet controller. The test bed runs the real one.
//!
//! Left out: `maxUnavailable`, and making the pods of an `OrderedReady` set one by one.

use serde_json::Value;

use super::Version;
use super::clone_set::revision_name;
use super::json::Json;
use super::versions::{adopt, total};

pub const PARTITION: &str = "spec/updateStrategy/rollingUpdate/partition";

/// What the API server fills into every write.
pub fn admit(set: &mut Value) {
    if set.at(PARTITION).is_null() && set.text("spec/updateStrategy/type") != "OnDelete" {
        set.put(PARTITION, 0);
    }
}

/// One pass. `ordinals` holds, for each pod, the position of its version. It has no timers.
pub fn reconcile(set: &mut Value, versions: &mut Vec<Version>, ordinals: &mut Vec<usize>) {
    let new = adopt(versions, set.at("spec/template"));
    let is_current = |version: &Version| set.text("status/currentRevision").ends_with(&version.hash);
    let current = versions.iter().position(is_current).unwrap_or(new);
    let [replicas, partition] = [set.replicas(), set.count(PARTITION)].map(|count| count.try_into().unwrap_or(0));
    let is_resized = ordinals.len() != replicas;
    ordinals.truncate(replicas);
    ordinals.extend((ordinals.len()..replicas).map(|ordinal| if ordinal < partition { current } else { new }));

    // From the highest ordinal down, each pod waits for those above it. `OrderedReady` waits for every pod,
    // so a broken one is never replaced.
    let is_starting = |version: &Version| version.ready < version.wanted;
    let next = (partition..replicas).rev().find(|ordinal| ordinals[*ordinal] != new);
    let waits = |next: usize| match set.text("spec/podManagementPolicy") {
        "Parallel" => next + 1 < replicas && is_starting(&versions[new]),
        _ => versions.iter().any(is_starting),
    };
    let is_rolling = set.text("spec/updateStrategy/type") != "OnDelete" && !is_resized;
    if let Some(next) = next.filter(|next| is_rolling && !waits(*next)) {
        ordinals[next] = new;
    }
    for (position, version) in versions.iter_mut().enumerate() {
        version.wanted = ordinals.iter().map(|of| i64::from(*of == position)).sum();
    }
    report(set, versions, new, current);
}

fn report(set: &mut Value, versions: &[Version], new: usize, current: usize) {
    let (pods, ready) = (total(versions, |version| version.pods), total(versions, |version| version.ready));
    let current = if versions[new].ready == set.replicas() && pods == set.replicas() { new } else { current };
    set.put("status/observedGeneration", set.count("metadata/generation"));
    set.put("status/currentRevision", revision_name(set, &versions[current]));
    set.put("status/updateRevision", revision_name(set, &versions[new]));
    set.put("status/replicas", pods);
    set.put("status/availableReplicas", ready);
    set.put_count("status/readyReplicas", ready);
    set.put_count("status/currentReplicas", versions[current].pods);
    set.put_count("status/updatedReplicas", versions[new].pods);
}

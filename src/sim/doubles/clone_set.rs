//! Kruise's CloneSet controller, for `apps.kruise.io/v1alpha1`.
//!
//! It recreates pods. Left out: updates in place, surge, and the progress deadline.

use serde_json::Value;

use super::Version;
use super::json::{Json, share};
use super::versions::{adopt, total};

pub const HASH_LABEL: &str = "controller-revision-hash";
pub const PARTITION: &str = "spec/updateStrategy/partition";

/// What Kruise's own webhook fills into every write.
pub fn admit(set: &mut Value) {
    if set.at(PARTITION).is_null() {
        set.put(PARTITION, 0);
    }
}

/// The name of a version's ControllerRevision, which is also what its pods have under [`HASH_LABEL`].
pub fn revision_name(set: &Value, version: &Version) -> String {
    format!("{}-{}", set.text("metadata/name"), version.hash)
}

/// One pass. It has no timers.
pub fn reconcile(set: &mut Value, versions: &mut Vec<Version>) {
    let new = adopt(versions, set.at("spec/template"));
    let is_current = |version: &Version| set.text("status/currentRevision").ends_with(&version.hash);
    let current = versions.iter().position(is_current).unwrap_or(new);
    let (replicas, held) = (set.replicas(), held(set));
    let missing = replicas - total(versions, |version| version.wanted);
    let old = replicas - missing - versions[new].wanted;
    if missing > 0 {
        let of_current = (held - old).clamp(0, missing);
        versions[current].wanted += of_current;
        versions[new].wanted += missing - of_current;
    } else if missing < 0 {
        let of_new = (-missing - (old - held).max(0)).clamp(0, versions[new].wanted);
        versions[new].wanted -= of_new;
        for _ in of_new..-missing {
            next_to_go(versions, new).into_iter().for_each(|position| versions[position].wanted -= 1);
        }
    } else if !set.flag("spec/updateStrategy/paused") {
        let limit = share(set.at("spec/updateStrategy/maxUnavailable"), replicas).unwrap_or((replicas + 4) / 5);
        update(versions, new, old - held, limit.max(1));
    }
    report(set, versions, new, current);
}

/// How many pods the partition keeps old. Of 10, "85%" and "99%" both keep 9.
fn held(set: &Value) -> i64 {
    let (partition, replicas) = (set.at(PARTITION), set.replicas());
    let held = share(partition, replicas).unwrap_or(0).clamp(0, replicas);
    held - i64::from(held == replicas && replicas > 1 && partition.is_string() && partition != "100%")
}

/// A pod that is not ready is replaced at no cost, unless too many new ones are unready too.
fn update(versions: &mut [Version], new: usize, due: i64, limit: i64) {
    let unready = |version: &Version| (version.wanted - version.ready).max(0);
    for _ in 0..due {
        let Some(old) = next_to_go(versions, new) else {
            return;
        };
        if unready(&versions[new]) >= limit || (unready(&versions[old]) == 0 && total(versions, unready) >= limit) {
            return;
        }
        versions[old].wanted -= 1;
        versions[new].wanted += 1;
    }
}

/// Of the old pods, unready ones go first, and then the youngest.
fn next_to_go(versions: &[Version], new: usize) -> Option<usize> {
    let old = versions.iter().enumerate().filter(|(position, version)| *position != new && version.wanted > 0);
    old.max_by_key(|(_, version)| (version.ready < version.wanted, version.revision)).map(|(position, _)| position)
}

fn report(set: &mut Value, versions: &[Version], new: usize, current: usize) {
    let (replicas, updated) = (set.replicas(), &versions[new]);
    let (pods, ready) = (total(versions, |version| version.pods), total(versions, |version| version.ready));
    // The current revision moves on once every pod is updated, ready or not.
    let current = if updated.pods == pods && pods == replicas { new } else { current };
    set.put("status/observedGeneration", set.count("metadata/generation"));
    set.put("status/currentRevision", revision_name(set, &versions[current]));
    set.put("status/updateRevision", revision_name(set, updated));
    set.put("status/replicas", pods);
    set.put("status/readyReplicas", ready);
    set.put("status/availableReplicas", ready);
    set.put("status/updatedReplicas", updated.pods);
    set.put("status/updatedReadyReplicas", updated.ready);
    set.put_count("status/updatedAvailableReplicas", updated.ready);
    set.put_count("status/expectedUpdatedReplicas", replicas - held(set));
}

//! Counts a workload's pods by version.

use serde_json::Value;

use crate::model::{Census, Pods};

use super::history::{Past, controller_of, hash_of, images};
use super::kinds::Subject;
use super::object::Fields;

/// A pod of a workload.
pub struct Pod<'a> {
    pub name: &'a str,
    pub is_new: bool,
    pub is_ready: bool,
    json: &'a Value,
}

/// Those that are not terminating and have not ended.
pub fn of(subject: &Subject) -> impl Iterator<Item = Pod<'_>> {
    let is_alive = |pod: &&Value| {
        !pod.has("/metadata/deletionTimestamp") && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
    };
    subject.pods.iter().map(|pod| &**pod).filter(is_alive).filter_map(|json| {
        let is_ready = json.condition("Ready").text("/status") == "True";
        Some(Pod { name: json.text("/metadata/name"), is_new: is_new(subject, json)?, is_ready, json })
    })
}

/// `None` if the pod is another workload's.
fn is_new(subject: &Subject, pod: &Value) -> Option<bool> {
    let (owner, mut history) = (controller_of(pod), subject.history.iter());
    if owner == subject.keeper().text("/metadata/uid") {
        let hash = hash_of(pod.label("controller-revision-hash").unwrap_or_default());
        return Some(history.any(|known| known.is_present && known.past.hash() == hash));
    }
    history.find(|known| known.past.text("/metadata/uid") == owner).map(|known| known.is_present)
}

pub fn count(subject: &Subject) -> Census {
    let (mut versions, mut changed) = (Vec::<Pods>::new(), None);
    for Pod { is_new, is_ready, json, .. } in of(subject) {
        let (images, ready) = (images(json), u32::from(is_ready));
        match versions.iter_mut().find(|pods| pods.is_new == is_new && pods.images == images) {
            Some(pods) => (pods.count, pods.ready) = (pods.count + 1, pods.ready + ready),
            None => versions.push(Pods { images, is_new, count: 1, ready }),
        }
        let since = chrono::DateTime::parse_from_rfc3339(json.condition("Ready").text("/lastTransitionTime"));
        changed = changed.max(since.ok().filter(|_| is_new).map(|since| since.timestamp()));
    }
    versions.sort_by(|a, b| (b.is_new, &a.images).cmp(&(a.is_new, &b.images)));
    let (keeper, kind) = (subject.keeper(), subject.keeper_kind());
    let present = subject.history.iter().filter(|known| known.is_present).map(|known| &known.past);
    let sets = present.filter(|past| past.is_replica_set());
    // A second ReplicaSet of one template is on its way in or out.
    let expected = sets.map(|set: &Past| set.0.number("/spec/replicas")).max().unwrap_or(kind.admitted(keeper));
    let small = |number: i64| u32::try_from(number).unwrap_or(0);
    Census { versions, wanted: small(kind.wanted(keeper)), expected: small(expected), changed }
}

//! What one cluster's pods run at one moment.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::json_api::{condition, revision, text};
use crate::manifests::version_of;

/// Hooks and pods that are being deleted are left out.
#[derive(Clone, Default)]
pub struct Pods {
    /// etcd's, which orders moments across clusters.
    pub revision: u64,
    by_name: BTreeMap<String, Pod>,
}

#[derive(Clone, PartialEq)]
struct Pod {
    workload: String,
    version: String,
    ready: bool,
}

impl Pods {
    pub fn from_list(list: &[Value]) -> Self {
        let mut pods = Self::default();
        for pod in list {
            pods.note(pod, false);
        }
        pods
    }

    /// Returns whether that changed anything.
    pub(super) fn note(&mut self, pod: &Value, deleted: bool) -> bool {
        self.revision = self.revision.max(revision(pod));
        let (name, workload) = (text(pod, "/metadata/name"), text(pod, "/metadata/labels/app"));
        if deleted || workload.is_empty() || !pod["metadata"]["deletionTimestamp"].is_null() {
            return self.by_name.remove(name).is_some();
        }
        // Just after an update in place, the pod's readiness is still that of its old image.
        let has_started = text(pod, "/status/containerStatuses/0/image") == text(pod, "/spec/containers/0/image");
        let ready = has_started && condition(pod, "Ready")["status"] == "True";
        let now = Pod { workload: workload.to_owned(), version: version_of(pod).to_owned(), ready };
        self.by_name.insert(name.to_owned(), now.clone()) != Some(now)
    }

    /// Those whose label `app` names this workload.
    pub fn of(&self, workload: &str) -> Self {
        let mut pods = self.clone();
        pods.by_name.retain(|_, pod| pod.workload == workload);
        pods
    }

    pub fn total(&self) -> usize {
        self.by_name.len()
    }

    /// How many run a version, ready or not.
    pub fn on(&self, version: &str) -> usize {
        self.by_name.values().filter(|pod| pod.version == version).count()
    }

    pub fn ready_on(&self, version: &str) -> usize {
        self.by_name.values().filter(|pod| pod.version == version && pod.ready).count()
    }

    /// There are pods, and each is ready on this version.
    pub fn all_run(&self, version: &str) -> bool {
        self.total() > 0 && self.ready_on(version) == self.total()
    }
}

/// As `web v1 3/3, web v2 0/1`: how many are ready, of how many.
impl fmt::Display for Pods {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut counts: BTreeMap<_, (usize, usize)> = BTreeMap::new();
        for pod in self.by_name.values() {
            let (ready, all) = counts.entry((&pod.workload, &pod.version)).or_default();
            *ready += usize::from(pod.ready);
            *all += 1;
        }
        let parts =
            counts.iter().map(|((workload, version), (ready, all))| format!("{workload} {version} {ready}/{all}"));
        let parts: Vec<_> = parts.collect();
        if parts.is_empty() { f.write_str("no pods") } else { f.write_str(&parts.join(", ")) }
    }
}

//! Watches the member's pods and workloads, so that a test judges doubles and real controllers alike.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use serde_json::Value;

use super::Pods;
use crate::doubles::{ARGO_ROLLOUT, CLONE_SET, KRUISE_ROLLOUT};
use crate::json_api::{DEPLOYMENT, POD, STATEFUL_SET, Seen, items, revision, text};
use crate::manifests::version_of;
use crate::{JsonApi, Kind, Task};

/// Steps count from 1.
#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    Waits(i64),
    /// Written, whether or not the controller has acted on it.
    Approved(i64),
    /// A CloneSet's partition became this.
    Partition(Value),
}

#[derive(Clone, Debug)]
pub struct Step {
    /// etcd's, which orders steps across clusters.
    pub revision: u64,
    /// Of the workload's template at that moment.
    pub version: String,
    pub what: Happening,
}

/// Each method takes a cluster's namespace. A watch may lag, so the end of a history can be missing.
pub struct Witness {
    clusters: Arc<Mutex<HashMap<String, History>>>,
    _watches: [Task; 6],
}

#[derive(Default)]
struct History {
    pods: Vec<Pods>,
    /// By revision, with the name of the object.
    steps: Vec<(u64, String, Happening)>,
    /// Where each object stands, by kind and name.
    standings: HashMap<(&'static str, String), Option<Happening>>,
    /// By name: each version that a template has had, and from which revision.
    templates: HashMap<String, Vec<(u64, String)>>,
}

impl Witness {
    pub(crate) fn start(api: &JsonApi) -> Self {
        let clusters: Arc<Mutex<HashMap<String, History>>> = Arc::default();
        let watches = [POD, DEPLOYMENT, STATEFUL_SET, CLONE_SET, ARGO_ROLLOUT, KRUISE_ROLLOUT].map(|kind| {
            let (mut changes, clusters) = (api.watch(kind, ""), clusters.clone());
            Task::spawn(async move {
                while let Some(seen) = changes.next().await {
                    let (Seen::Applied(object) | Seen::Deleted(object)) = &seen;
                    let mut clusters = clusters.lock().unwrap();
                    let history = clusters.entry(text(object, "/metadata/namespace").to_owned()).or_default();
                    match kind {
                        POD => history.note_pod(object, matches!(seen, Seen::Deleted(_))),
                        _ => history.note_workload(kind, object),
                    }
                }
            })
        });
        Self { clusters, _watches: watches }
    }

    /// The pods as last seen.
    pub fn pods(&self, namespace: &str) -> Pods {
        self.read(namespace, |history| history.pods.last().cloned().unwrap_or_default())
    }

    /// The pods after each change of a count, a version or a readiness, oldest first.
    pub fn pod_history(&self, namespace: &str) -> Vec<Pods> {
        self.read(namespace, |history| history.pods.clone())
    }

    /// Oldest first.
    pub fn steps(&self, namespace: &str) -> Vec<Step> {
        self.read(namespace, |history| {
            // A Kruise Rollout has no template, so the tests give it the name of its workload.
            let step = |(revision, name, what): &(u64, String, Happening)| {
                let template = history.templates.get(name).into_iter().flatten().rfind(|(from, _)| from <= revision);
                let version = template.map(|(_, version)| version.clone()).unwrap_or_default();
                Step { revision: *revision, version, what: what.clone() }
            };
            history.steps.iter().map(step).collect()
        })
    }

    /// Both histories as text, for the report of a failed test.
    pub fn report(&self, namespace: &str) -> String {
        let pods = self.pod_history(namespace).into_iter().map(|pods| (pods.revision, pods.to_string()));
        let steps = self.steps(namespace).into_iter().map(|it| (it.revision, format!("{} {:?}", it.version, it.what)));
        let mut lines: Vec<_> = pods.chain(steps).collect();
        lines.sort();
        lines.iter().map(|(revision, line)| format!("{revision:8}  {line}\n")).collect::<Vec<_>>().concat()
    }

    fn read<T>(&self, namespace: &str, read: impl FnOnce(&History) -> T) -> T {
        read(self.clusters.lock().unwrap().entry(namespace.to_owned()).or_default())
    }
}

impl History {
    fn note_pod(&mut self, pod: &Value, deleted: bool) {
        let mut pods = self.pods.last().cloned().unwrap_or_default();
        if pods.note(pod, deleted) {
            self.pods.push(pods);
        }
    }

    fn note_workload(&mut self, kind: Kind<'static>, object: &Value) {
        let (name, version) = (text(object, "/metadata/name"), version_of(object));
        let templates = self.templates.entry(name.to_owned()).or_default();
        if !version.is_empty() && templates.last().is_none_or(|(_, last)| last != version) {
            templates.push((revision(object), version.to_owned()));
        }
        let now = standing(kind, object);
        let before = self.standings.insert((kind.0, name.to_owned()), now.clone());
        if before.is_some_and(|before| before != now) {
            self.steps.extend(now.map(|what| (revision(object), name.to_owned(), what)));
        }
    }
}

fn standing(kind: Kind, object: &Value) -> Option<Happening> {
    let status = &object["status"];
    let index = |status: &Value| status["currentStepIndex"].as_i64().unwrap_or(0);
    match kind {
        CLONE_SET => Some(Happening::Partition(object["spec"]["updateStrategy"]["partition"].clone())),
        ARGO_ROLLOUT if status["controllerPause"] == true => Some(match items(status, "/pauseConditions") {
            [] => Happening::Approved(index(status) + 1),
            _ => Happening::Waits(index(status) + 1),
        }),
        KRUISE_ROLLOUT => {
            let release = status.get("blueGreenStatus").unwrap_or(&status["canaryStatus"]);
            match text(release, "/currentStepState") {
                "StepPaused" => Some(Happening::Waits(index(release))),
                "StepReady" => Some(Happening::Approved(index(release))),
                _ => None,
            }
        }
        _ => None,
    }
}

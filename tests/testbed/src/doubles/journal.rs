//! What the doubles saw, taken from their watches, so that no write is missed between two passes.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use serde_json::Value;

use super::{ARGO_ROLLOUT, CLONE_SET, kruise_rollout, namespace, number};
use crate::Kind;
use crate::json_api::{items, revision, text};
use crate::manifests::version_of;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// etcd's, which orders entries across clusters.
    pub revision: u64,
    /// Of the release that it happened to.
    pub version: String,
    pub what: Happening,
}

/// Steps count from 1.
#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    Waits(i64),
    Approved(i64),
    /// A CloneSet's partition became this.
    Partition(Value),
}

#[derive(Default)]
pub(super) struct Journal {
    /// By namespace.
    entries: Mutex<HashMap<String, Vec<Entry>>>,
    /// By hash.
    versions: Mutex<HashMap<String, String>>,
}

impl Journal {
    /// A controller's name for a pod template.
    pub fn hash(&self, template: &Value) -> String {
        let mut hasher = DefaultHasher::new();
        template.hash(&mut hasher);
        let hash = format!("h{:08x}", hasher.finish() as u32);
        let version = version_of(template).to_owned();
        self.versions.lock().unwrap().insert(hash.clone(), version);
        hash
    }

    pub fn of(&self, namespace: &str) -> Vec<Entry> {
        let entries = self.entries.lock().unwrap();
        entries.get(namespace).cloned().unwrap_or_default()
    }

    pub fn note(&self, kind: Kind, old: Option<&Value>, new: &Value) {
        let standing = self.standing(kind, new);
        if let Some(old) = old
            && self.standing(kind, old) != standing
            && let Some((version, what)) = standing
        {
            let mut entries = self.entries.lock().unwrap();
            entries.entry(namespace(new).to_owned()).or_default().push(Entry {
                revision: revision(new),
                // A CloneSet's entries are about its partition, so a new template alone makes none.
                version: version.unwrap_or_else(|| version_of(new).to_owned()),
                what,
            });
        }
    }

    fn standing(&self, kind: Kind, object: &Value) -> Option<(Option<String>, Happening)> {
        let status = &object["status"];
        let (hash, step, waits) = match kind {
            CLONE_SET => {
                let partition = object["spec"]["updateStrategy"]["partition"].clone();
                return Some((None, Happening::Partition(partition)));
            }
            ARGO_ROLLOUT if status["controllerPause"] == true => (
                text(status, "/currentPodHash"),
                number(status, "/currentStepIndex") + 1,
                !items(status, "/pauseConditions").is_empty(),
            ),
            ARGO_ROLLOUT => return None,
            _ => {
                let style = kruise_rollout::Style::of(object);
                let release = &status[style.status];
                let waits = match text(release, "/currentStepState") {
                    "StepPaused" => true,
                    "StepReady" => false,
                    _ => return None,
                };
                (release[style.revision].as_str()?, number(release, "/currentStepIndex"), waits)
            }
        };
        let what = if waits { Happening::Waits(step) } else { Happening::Approved(step) };
        Some((self.versions.lock().unwrap().get(hash).cloned(), what))
    }
}

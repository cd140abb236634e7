//! Kubernetes Events and the audit log. Losing an Event delays nothing and fails nothing.

use chrono::SecondsFormat;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::api::status::RolloutStatus;
use crate::hub::{Hub, Kind};
use crate::model::{Event, Time};
use crate::store::Rollout;

const BACKLOG: usize = 1024;
/// The API server's limit.
const NOTE_LENGTH: usize = 1024;

pub struct Events {
    queue: mpsc::Sender<(String, Value)>,
    instance: String,
}

impl Events {
    /// The future sends them, and ends when `Events` is dropped and none is left.
    pub fn new(hub: Hub) -> (Self, impl Future<Output = ()>) {
        let (queue, mut queued) = mpsc::channel::<(String, Value)>(BACKLOG);
        let send = async move {
            while let Some((namespace, event)) = queued.recv().await {
                if let Err(error) = hub.create(Kind::EVENT, &namespace, &event).await {
                    tracing::warn!("an Event was lost: {error}");
                }
            }
        };
        let instance = std::env::var("POD_NAME").unwrap_or_else(|_| "echelon".to_owned());
        (Self { queue, instance }, send)
    }

    pub fn report(&self, rollout: &Rollout, event: &Event, now: Time) {
        let reason = format!("{:?}", event.kind);
        let message = event.message.as_str();
        if event.kind.is_warning() {
            tracing::warn!(reason, "{message}");
        } else {
            tracing::info!(reason, "{message}");
        }
        let mut regarding = rollout.reference();
        regarding["namespace"] = rollout.namespace().into();
        let object = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:016x}", rollout.name_prefix(), fastrand::u64(..))},
            "eventTime": now.to_rfc3339_opts(SecondsFormat::Micros, true),
            "reportingController": "echelon.dev/controller",
            "reportingInstance": self.instance,
            "type": if event.kind.is_warning() { "Warning" } else { "Normal" },
            "reason": reason,
            "action": "Plan",
            "note": message.get(..message.floor_char_boundary(NOTE_LENGTH)),
            "regarding": regarding,
        });
        if self.queue.try_send((rollout.namespace().to_owned(), object)).is_err() {
            tracing::debug!("an Event was dropped: too many are waiting");
        }
    }
}

/// Logs each request that `after` is the first to answer.
pub fn audit(before: &RolloutStatus, after: &RolloutStatus) {
    for request in after.requests.iter().filter(|request| !before.requests.contains(request)) {
        tracing::info!(
            target: "echelon::audit",
            verb = request.verb,
            value = request.value,
            by = request.by,
            reason = request.reason,
            id = request.id,
            accepted = request.accepted,
            "{}", request.message
        );
    }
}

//! Kubernetes Events and the audit log. Losing an Event delays nothing and fails nothing.

use chrono::SecondsFormat;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::api::status::{Acknowledgement, Transition};
use crate::hub::{Hub, Kind};
use crate::model::fingerprint;
use crate::store::Rollout;

const BACKLOG: usize = 1024;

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
                if let Err(error) = hub.create(Kind::EVENT, &namespace, &event).await
                    && !error.is_conflict()
                {
                    tracing::warn!("an Event was lost: {error}");
                }
            }
        };
        let instance = std::env::var("POD_NAME").unwrap_or_else(|_| "echelon".to_owned());
        (Self { queue, instance }, send)
    }

    pub fn report(&self, rollout: &Rollout, event: &Transition) {
        log(event);
        // The name is the same when the request is tried again, so the API server keeps one Event.
        let mark = fingerprint([
            rollout.uid().as_bytes(),
            &event.number.to_le_bytes(),
            &event.at.timestamp_micros().to_le_bytes(),
        ]);
        let reason = format!("{:?}", event.kind);
        let message = event.message.as_str();
        let mut regarding = rollout.reference();
        regarding["namespace"] = rollout.namespace().into();
        let object = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{mark:016x}", rollout.name_prefix())},
            "eventTime": event.at.to_rfc3339_opts(SecondsFormat::Micros, true),
            "reportingController": "echelon.dev/controller",
            "reportingInstance": self.instance,
            "type": if event.kind.is_warning() { "Warning" } else { "Normal" },
            "reason": reason,
            "action": "Plan",
            "note": message,
            "regarding": regarding,
        });
        if self.queue.try_send((rollout.namespace().to_owned(), object)).is_err() {
            tracing::debug!("an Event was dropped: too many are waiting");
        }
    }
}

pub fn log(event: &Transition) {
    if let Some(request) = &event.request {
        audit(event.number, request);
    }
    let (reason, message) = (format!("{:?}", event.kind), &event.message);
    if event.kind.is_warning() {
        tracing::warn!(reason, "{message}");
    } else {
        tracing::info!(reason, "{message}");
    }
}

fn audit(number: u64, request: &Acknowledgement) {
    tracing::info!(
        target: "echelon::audit",
        verb = request.verb,
        value = request.value,
        by = request.by,
        reason = request.reason,
        id = request.id,
        accepted = request.accepted,
        number,
        "{}", request.message
    );
}

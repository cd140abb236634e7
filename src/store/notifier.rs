//! Notifiers as they are stored, valid or not.

use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::decode;
use crate::api::notifier::NotifierStatus;
use crate::api::notifier::validate::{self, Settings};
use crate::hub::{Hub, HubError, Identity, Kind};
use crate::quote::excerpt;

/// All of a notifier that people write. It has no `Debug`, since a webhook's URL is a credential.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Notifier {
    pub metadata: ObjectMeta,
    pub spec: Value,
}

impl Notifier {
    /// It has no resourceVersion, so that it stays equal when only its status is written.
    pub fn decode(json: &str) -> Self {
        let mut notifier: Self = serde_json::from_str(json).unwrap_or_default();
        (notifier.metadata.managed_fields, notifier.metadata.resource_version) = (None, None);
        notifier
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or("")
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("")
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or("")
    }

    /// Or the first thing that is wrong with its spec.
    pub fn settings(&self) -> Result<Settings, String> {
        let settings = decode::notifier(&self.spec).and_then(|spec| validate::resolve(&spec));
        settings.map_err(|errors| errors.first().map(|first| excerpt(&first.to_string())).unwrap_or_default())
    }
}

/// A notifier as the API server has it now.
pub struct StoredNotifier {
    pub notifier: Notifier,
    pub version: String,
    /// `None` if it cannot be read, as when a newer echelon has written it.
    pub status: Option<NotifierStatus>,
}

pub async fn read_notifier(hub: &Hub, namespace: &str, name: &str) -> Result<Option<StoredNotifier>, HubError> {
    #[derive(Deserialize)]
    struct Object {
        #[serde(default)]
        status: NotifierStatus,
    }
    let json = hub.get(Kind::NOTIFIER, namespace, name).await?;
    Ok(json.map(|json| StoredNotifier {
        notifier: Notifier::decode(&json),
        version: Identity::of(&json).resource_version,
        status: serde_json::from_str(&json).ok().map(|Object { status }| status),
    }))
}

/// Fails with a conflict unless `version` is the latest. Returns the version that it made.
pub async fn write_notifier_status(
    hub: &Hub,
    notifier: &Notifier,
    version: &str,
    status: &NotifierStatus,
) -> Result<String, HubError> {
    let (namespace, name) = (notifier.namespace(), notifier.name());
    let object = json!({
        "apiVersion": "echelon.dev/v1alpha1",
        "kind": "RolloutNotifier",
        "metadata": {"name": name, "namespace": namespace, "resourceVersion": version},
        "status": status,
    });
    let reply = hub.update_status(Kind::NOTIFIER, namespace, name, &object).await?;
    Ok(Identity::of(&reply).resource_version)
}

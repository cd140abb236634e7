//! `RolloutBudget`s as they are stored, valid or not.

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::budget::BudgetStatus;
use crate::api::decode;
use crate::api::validate::SharedBudget;
use crate::hub::{Hub, HubError, Kind};

pub struct Budget {
    pub namespace: String,
    pub shared: Arc<SharedBudget>,
    pub generation: i64,
    pub status: BudgetStatus,
    resource_version: String,
}

impl Budget {
    pub fn decode(json: &str) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Parts {
            metadata: ObjectMeta,
            spec: Value,
            status: Value,
        }
        let Parts { metadata, spec, status } = serde_json::from_str(json).unwrap_or_default();
        Self {
            shared: Arc::new(decode::budget(&metadata.name.unwrap_or_default(), &spec)),
            namespace: metadata.namespace.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            status: serde_json::from_value(status).unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
        }
    }
}

pub async fn write_budget_status(hub: &Hub, budget: &Budget, status: &BudgetStatus) -> Result<(), HubError> {
    let (namespace, name) = (&budget.namespace, &budget.shared.name);
    let object = json!({
        "apiVersion": "echelon.dev/v1alpha1",
        "kind": "RolloutBudget",
        "metadata": {"name": name, "namespace": namespace, "resourceVersion": budget.resource_version},
        "status": status,
    });
    hub.update_status(Kind::BUDGET, namespace, name, &object).await.map(drop)
}

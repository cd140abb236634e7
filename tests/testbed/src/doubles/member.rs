//! The member's API server, as the doubles use it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::analysis::Runs;
use super::model::argo_rollout::Attention;
use crate::json_api::text;
use crate::{JsonApi, Kind};

#[derive(Clone)]
pub(super) struct Member {
    pub api: JsonApi,
    pub analyses: Arc<Runs>,
    /// By the UID of an Argo Rollout.
    pub attention: Arc<Mutex<HashMap<String, Attention>>>,
}

impl Member {
    pub fn new(api: JsonApi) -> Self {
        Self { api, analyses: Arc::default(), attention: Arc::default() }
    }

    /// The objects of a kind that `owner` controls, oldest first, without those that are being deleted.
    pub async fn owned(&self, kind: Kind<'_>, owner: &Value) -> Result<Vec<Value>> {
        let mut all = self.api.list(kind, namespace(owner), "").await?;
        all.retain(|object| {
            let metadata = &object["metadata"];
            metadata["ownerReferences"][0]["uid"] == owner["metadata"]["uid"] && metadata["deletionTimestamp"].is_null()
        });
        all.sort_by(|a, b| text(a, "/metadata/creationTimestamp").cmp(text(b, "/metadata/creationTimestamp")));
        Ok(all)
    }

    /// A merge patch that fails if the object has changed.
    pub async fn patch(&self, kind: Kind<'_>, object: &Value, mut patch: Value) -> Result<()> {
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        self.api.patch(kind, namespace(object), name(object), &patch).await.map(drop)
    }

    /// Writes whatever a pass has changed. It fails if someone else has written since `old` was read.
    pub async fn store(&self, old: &Value, new: &Value) -> Result<()> {
        let api = self.api.api(Kind(text(old, "/apiVersion"), text(old, "/kind")), namespace(old));
        let mut object = DynamicObject::deserialize(new)?;
        if ["metadata", "spec"].iter().any(|part| old[part] != new[part]) {
            object.metadata = api.replace(name(old), &Default::default(), &object).await?.metadata;
        }
        if old["status"] != new["status"] {
            api.replace_status(name(old), &Default::default(), &object).await?;
        }
        Ok(())
    }
}

pub(super) fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub(super) fn namespace(object: &Value) -> &str {
    text(object, "/metadata/namespace")
}

/// The metadata of an object that `owner` controls.
pub(super) fn child_of(owner: &Value, suffix: &str, labels: &Value) -> Value {
    json!({
        "name": format!("{}-{suffix}", name(owner)),
        "namespace": namespace(owner),
        "labels": labels,
        "ownerReferences": [{
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": name(owner),
            "uid": owner["metadata"]["uid"],
            "controller": true,
        }],
    })
}

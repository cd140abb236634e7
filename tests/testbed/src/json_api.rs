//! A Kubernetes client that speaks plain JSON.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::core::{ApiResource, GroupVersionKind};
use kube::runtime::watcher;
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;

use crate::wait::eventually;

/// An `apiVersion` and a `kind`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

pub const APPLICATION: Kind = Kind("argoproj.io/v1alpha1", "Application");
pub const APPLICATION_SET: Kind = Kind("argoproj.io/v1alpha1", "ApplicationSet");
pub const APP_PROJECT: Kind = Kind("argoproj.io/v1alpha1", "AppProject");
pub const BUDGET: Kind = Kind("echelon.dev/v1alpha1", "RolloutBudget");
pub const CONFIG_MAP: Kind = Kind("v1", "ConfigMap");
pub const CONTROLLER_REVISION: Kind = Kind("apps/v1", "ControllerRevision");
pub const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
pub const EVENT: Kind = Kind("events.k8s.io/v1", "Event");
pub const POD: Kind = Kind("v1", "Pod");
pub const ROLLOUT: Kind = Kind("echelon.dev/v1alpha1", "ProgressiveRollout");
pub const SECRET: Kind = Kind("v1", "Secret");
pub const SERVICE: Kind = Kind("v1", "Service");
pub const STATEFUL_SET: Kind = Kind("apps/v1", "StatefulSet");

/// The string at a JSON pointer; empty if there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of the list at a JSON pointer; none if there is no list.
pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// An object's condition of one type; `null` if it is absent.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = items(object, "/status/conditions").iter();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// The etcd revision of an object's last write. A bed's API servers share one etcd, so this
/// orders writes across the hub and the members exactly, however late a watch reports them.
pub fn revision(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion").parse().unwrap_or_default()
}

/// The objects of a YAML stream.
pub fn parse_yaml(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    Ok(documents.into_iter().filter(Value::is_object).collect())
}

/// What a watch saw.
pub enum Seen {
    Applied(Value),
    Deleted(Value),
}

/// In every method, the namespace `""` means all of them, or none for a cluster-scoped kind.
#[derive(Clone)]
pub struct JsonApi {
    client: Client,
}

impl JsonApi {
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn api(&self, Kind(api_version, kind): Kind, namespace: &str) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespace {
            "" => Api::all_with(self.client(), &resource),
            _ => Api::namespaced_with(self.client(), namespace, &resource),
        }
    }

    /// The body of a GET, such as `/readyz` or `/metrics`.
    pub async fn get_path(&self, path: &str) -> Result<String> {
        let request = http::Request::get(path).body(Vec::new())?;
        Ok(self.client.request_text(request).await?)
    }

    pub async fn get(&self, kind: Kind<'_>, namespace: &str, name: &str) -> Result<Value> {
        let found = self.find(kind, namespace, name).await?;
        found.with_context(|| format!("there is no {} {namespace}/{name}", kind.1))
    }

    pub async fn find(&self, kind: Kind<'_>, namespace: &str, name: &str) -> Result<Option<Value>> {
        let found = self.api(kind, namespace).get_opt(name).await?;
        Ok(found.map(serde_json::to_value).transpose()?)
    }

    /// The objects that match a label selector, which may be empty.
    pub async fn list(&self, kind: Kind<'_>, namespace: &str, labels: &str) -> Result<Vec<Value>> {
        let api = self.api(kind, namespace);
        let list = api.list(&ListParams::default().labels(labels)).await?;
        Ok(list.iter().map(serde_json::to_value).collect::<Result<_, _>>()?)
    }

    /// Creates an object without strict validation, as Argo CD does.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        let api = self.api_of(object);
        let created = api.create(&Default::default(), &DynamicObject::deserialize(object)?).await;
        stored(created, "creating", text(object, "/metadata/name"))
    }

    /// Server-side apply: fields that an earlier `apply` set and this one omits are removed.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let (api, name) = (self.api_of(object), text(object, "/metadata/name"));
        let params = PatchParams::apply("testbed").force();
        stored(api.patch(name, &params, &Patch::Apply(object)).await, "applying", name)
    }

    /// A JSON merge patch: `null` removes a field, and a list is replaced whole.
    pub async fn patch(&self, kind: Kind<'_>, namespace: &str, name: &str, patch: &Value) -> Result<Value> {
        let api = self.api(kind, namespace);
        stored(api.patch(name, &Default::default(), &Patch::Merge(patch)).await, "patching", name)
    }

    pub async fn patch_status(&self, kind: Kind<'_>, namespace: &str, name: &str, patch: &Value) -> Result<Value> {
        let api = self.api(kind, namespace);
        let patched = api.patch_status(name, &Default::default(), &Patch::Merge(patch)).await;
        stored(patched, "patching the status of", name)
    }

    /// Succeeds if the object is gone already.
    pub async fn delete(&self, kind: Kind<'_>, namespace: &str, name: &str) -> Result<()> {
        match self.api(kind, namespace).delete(name, &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            other => other.map(drop).with_context(|| format!("deleting {name}")),
        }
    }

    pub async fn delete_all(&self, kind: Kind<'_>, namespace: &str, labels: &str) -> Result<()> {
        let (api, which) = (self.api(kind, namespace), ListParams::default().labels(labels));
        api.delete_collection(&DeleteParams::background(), &which).await?;
        Ok(())
    }

    /// Applies the CRDs of a YAML stream, and waits until each is served.
    pub async fn install_crds(&self, yaml: &str) -> Result<()> {
        let crds = parse_yaml(yaml)?;
        anyhow::ensure!(!crds.is_empty(), "no CRD in {yaml:?}");
        for crd in &crds {
            self.apply(crd).await?;
            let stored = items(crd, "/spec/versions").iter().find(|v| v["storage"] == true);
            let path = format!(
                "/apis/{}/{}/{}",
                text(crd, "/spec/group"),
                text(stored.context("a CRD has no storage version")?, "/name"),
                text(crd, "/spec/names/plural"),
            );
            eventually(&format!("{path} is served"), || self.get_path(&path)).await?;
        }
        Ok(())
    }

    /// Every object of a kind, then every change, for ever. It outlasts a missing CRD and a
    /// restart of the server, though changes during the gap may be merged or missed.
    pub fn watch(&self, kind: Kind, namespace: &str) -> impl Stream<Item = Seen> + Send + Unpin + use<> {
        use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
        let json = |mut object: DynamicObject| {
            object.metadata.managed_fields = None;
            serde_json::to_value(object).ok()
        };
        watcher(self.api(kind, namespace), watcher::Config::default())
            .filter_map(move |event| async move {
                match event {
                    Ok(Apply(object) | InitApply(object)) => json(object).map(Seen::Applied),
                    Ok(Delete(object)) => json(object).map(Seen::Deleted),
                    Ok(Init | InitDone) => None,
                    Err(_) => {
                        tokio::time::sleep(Duration::from_millis(200)).await;
                        None
                    }
                }
            })
            .boxed()
    }

    fn api_of(&self, object: &Value) -> Api<DynamicObject> {
        let kind = Kind(text(object, "/apiVersion"), text(object, "/kind"));
        self.api(kind, text(object, "/metadata/namespace"))
    }
}

fn stored(reply: kube::Result<DynamicObject>, doing: &str, name: &str) -> Result<Value> {
    match reply {
        Ok(object) => Ok(serde_json::to_value(object)?),
        Err(kube::Error::Api(status)) => anyhow::bail!("{doing} {name}: {}", status.message),
        Err(error) => Err(error).with_context(|| format!("{doing} {name}")),
    }
}

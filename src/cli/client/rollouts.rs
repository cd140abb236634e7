//! Gets, lists and annotates rollouts.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;

use super::connect::Session;
use crate::view::{RawRollout, Rollout};

pub(super) fn api(session: &Session, namespace: Option<&str>) -> Api<RawRollout> {
    match namespace {
        Some(namespace) => Api::namespaced(session.client.clone(), namespace),
        None => Api::all(session.client.clone()),
    }
}

pub async fn get(session: &Session, name: &str) -> Result<Rollout> {
    get_raw(session, &session.namespace, name).await.map(Rollout::from)
}

async fn get_raw(session: &Session, namespace: &str, name: &str) -> Result<RawRollout> {
    let api = api(session, Some(namespace));
    let found = async {
        match api.get(name).await {
            // The answer names a missing object, and does not name a missing kind.
            Err(kube::Error::Api(status)) if status.code == 404 && status.details.is_some() => Ok(None),
            other => other.map(Some),
        }
    };
    match session.call(&format!("read rollout {name}"), found).await? {
        Some(raw) => Ok(raw),
        None => bail!(
            "no rollout {name} in namespace {namespace}: `echelon status -A` lists them, and -n picks the namespace"
        ),
    }
}

/// Which rollouts a command is about, when it is about many.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// In every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    pub all_namespaces: bool,
    /// Only the rollouts with these labels, such as team=web
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "name")]
    pub selector: Option<String>,
}

impl Selection {
    /// Completes "no rollouts …".
    pub fn describe(&self, session: &Session) -> String {
        let labels = self.selector.iter().map(|it| format!("with {it} "));
        let labels: String = labels.collect();
        match self.all_namespaces {
            true => format!("{labels}in any namespace"),
            false => format!("{labels}in namespace {}", session.namespace),
        }
    }

    pub async fn list(&self, session: &Session) -> Result<Vec<Rollout>> {
        let api = api(session, (!self.all_namespaces).then_some(&session.namespace));
        let mut query = ListParams::default().limit(200);
        query.label_selector.clone_from(&self.selector);
        let mut rollouts = Vec::new();
        loop {
            let page = session.call("list rollouts", api.list(&query)).await?;
            rollouts.extend(page.items.into_iter().map(Rollout::from));
            query.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                return Ok(rollouts);
            }
        }
    }
}

/// True if the API server and its admission policies would let the user write these annotations. It writes nothing.
pub async fn may_annotate(
    session: &Session,
    rollout: &Rollout,
    annotations: &BTreeMap<String, Option<String>>,
) -> Result<bool> {
    let (api, patch) = (api(session, Some(&rollout.namespace)), json!({"metadata": {"annotations": annotations}}));
    let allowed = async {
        match api.patch_metadata(&rollout.name, &PatchParams::default().dry_run(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 422) => Ok(false),
            other => other.map(|_| true),
        }
    };
    session.call(&format!("try a request on rollout {}", rollout.name), allowed).await
}

/// One version of a rollout. A write to it lands only if there is no newer one.
pub struct Version {
    pub rollout: Rollout,
    resource_version: String,
}

impl Version {
    /// Fails if another rollout has taken its name.
    pub async fn newest(session: &Session, rollout: &Rollout) -> Result<Self> {
        let raw = get_raw(session, &rollout.namespace, &rollout.name).await?;
        let resource_version = raw.metadata.resource_version.clone().unwrap_or_default();
        let newest = Rollout::from(raw);
        ensure!(newest.uid == rollout.uid, "rollout {} has been deleted and made again", rollout.name);
        Ok(Self { rollout: newest, resource_version })
    }

    /// Sets annotations, or removes those that are `None`. False if somebody else has written first.
    pub async fn annotate(&self, session: &Session, annotations: &BTreeMap<String, Option<String>>) -> Result<bool> {
        let patch = json!({"metadata": {"resourceVersion": self.resource_version, "annotations": annotations}});
        let (name, api) = (&self.rollout.name, api(session, Some(&self.rollout.namespace)));
        let landed = async {
            match api.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
                other => other.map(|_| true),
            }
        };
        session.call(&format!("annotate rollout {name}"), landed).await
    }
}

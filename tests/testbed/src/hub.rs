//! The smallest bed: etcd and the API server that Argo CD and echelon run against.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use crate::json_api::revision;
use crate::{ApiServer, Etcd, JsonApi, Sandbox, argocd, run};

/// Argo CD's namespace, which also holds the apps and the rollouts.
pub const NAMESPACE: &str = "argocd";

pub struct Hub {
    pub server: ApiServer,
    /// The server's own client, for short.
    pub api: JsonApi,
    pub etcd: Etcd,
    pub sandbox: Arc<Sandbox>,
}

impl Hub {
    /// With Argo CD's CRDs and settings, but none of its programs.
    pub async fn start() -> Result<Self> {
        let hub = Self::start_empty().await?;
        argocd::install(&hub.api).await?;
        Ok(hub)
    }

    /// With nothing but [`NAMESPACE`].
    pub async fn start_empty() -> Result<Self> {
        Self::start_with(&[]).await
    }

    pub(crate) async fn start_with(flags: &[&str]) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let etcd = Etcd::start(&sandbox).await?;
        let server = ApiServer::start(&sandbox, &etcd, "hub", flags).await?;
        let api = server.api.clone();
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})).await?;
        Ok(Self { server, api, etcd, sandbox })
    }

    /// Makes etcd forget every revision before the present one.
    pub async fn compact(&self) -> Result<()> {
        // A write of its own, since etcd refuses to compact twice to one revision.
        let mark = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "mark-", "namespace": NAMESPACE}});
        let now = revision(&self.api.create(&mark).await?);
        let mut command = self.sandbox.command("etcdctl");
        command.args(["--endpoints", &self.etcd.url, "compact", &now.to_string()]);
        run(command, "").await?.success().map(drop)
    }
}

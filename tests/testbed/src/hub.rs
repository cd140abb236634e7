//! The smallest bed: etcd and the API server that Argo CD and echelon run against.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use crate::{ApiServer, Etcd, JsonApi, Sandbox, argocd};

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
        let sandbox = Sandbox::new()?;
        let etcd = Etcd::start(&sandbox).await?;
        let server = ApiServer::start(&sandbox, &etcd, "hub", &[]).await?;
        let api = server.api.clone();
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})).await?;
        Ok(Self { server, api, etcd, sandbox })
    }
}

//! echelon as its chart installs it. There is no kubelet, so this starts the Deployment's container.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::json_api::{items, parse_yaml, text};
use crate::manifests::merged;
use crate::{Echelon, Hub, Output, Sandbox, run};

/// The root of the repository.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// Where releases go. It is not Argo CD's namespace, so that no permission comes from sharing one.
pub const NAMESPACE: &str = "echelon";

/// Runs `helm ARGS CHART --namespace echelon` with `values`.
pub async fn helm(sandbox: &Sandbox, args: &[&str], values: &Value) -> Result<Output> {
    let mut command = sandbox.command("helm");
    command.args(args).arg(format!("{ROOT}/charts/echelon"));
    command.args(["--namespace", NAMESPACE, "--values", "-"]);
    run(command, &values.to_string()).await
}

/// The objects of a release.
pub async fn render(sandbox: &Sandbox, release: &str, values: &Value) -> Result<Vec<Value>> {
    parse_yaml(&helm(sandbox, &["template", release], values).await?.success()?)
}

/// The name under which the API server knows a release's controller.
pub fn user(release: &str) -> String {
    format!("system:serviceaccount:{NAMESPACE}:{release}")
}

/// An installed chart, whose replicas have yet to be started.
pub struct Release {
    pub objects: Vec<Value>,
    /// Of the release's service account.
    pub token: String,
    /// With that token. A test may swap it for one that leads through a [`Port`](crate::Port).
    pub kubeconfig: PathBuf,
}

impl Release {
    /// Applies everything but the CRDs. Logs are text, for whoever reads a failure.
    pub async fn install(hub: &Hub, name: &str, values: Value) -> Result<Self> {
        let usual =
            json!({"crds": {"install": false}, "logging": {"format": "text"}, "serviceAccount": {"name": name}});
        let objects = render(&hub.sandbox, name, &merged(usual, &values)).await?;
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}});
        for object in [&namespace].into_iter().chain(&objects) {
            hub.api.apply(object).await?;
        }
        let token = ["create", "token", name, "--namespace", NAMESPACE, "--duration=24h"];
        let token = hub.server.kubectl(&token, "").await?.success()?.trim().to_owned();
        let kubeconfig = hub.server.kubeconfig_with(&hub.server.url(), &token)?;
        Ok(Self { objects, token, kubeconfig })
    }

    /// Starts a replica with the rendered arguments and environment, but on a port of its own.
    pub fn spawn(&self, hub: &Hub, binary: &Path, shard: &str, pod: &str) -> Result<Echelon> {
        let of_shard = |object: &&Value| {
            object["kind"] == "Deployment" && object["spec"]["selector"]["matchLabels"]["echelon.dev/shard"] == shard
        };
        let deployment = self.objects.iter().find(of_shard).context("no such shard")?;
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let args = items(container, "/args").iter().filter_map(Value::as_str);
        let flags: Vec<_> = args.filter(|arg| *arg != "controller" && !arg.starts_with("--listen=")).collect();
        let level = std::env::var("RUST_LOG").ok();
        let env = items(container, "/env").iter().map(|variable| {
            let name = text(variable, "/name");
            let value = match (name, &level) {
                _ if text(variable, "/valueFrom/fieldRef/fieldPath") == "metadata.name" => pod,
                ("RUST_LOG", Some(level)) => level,
                _ => text(variable, "/value"),
            };
            (name, value)
        });
        Echelon::spawn(hub, binary, &self.kubeconfig, &flags, &env.collect::<Vec<_>>())
    }

    /// [`Self::spawn`], and a wait until the replica is ready, as leader or standby.
    pub async fn start(&self, hub: &Hub, binary: &Path, shard: &str, pod: &str) -> Result<Echelon> {
        let echelon = self.spawn(hub, binary, shard, pod)?;
        echelon.until_ready().await?;
        Ok(echelon)
    }
}

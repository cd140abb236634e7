//! Argo CD's CRDs, settings and programs.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::control_plane::LAZY_GC;
use crate::json_api::parse_yaml;
use crate::{Hub, JsonApi, NAMESPACE, Process, User, free_port, run};

const FIRST_WITH_A_HYDRATOR: (u32, u32) = (2, 14);

/// The text of a file in the folder of upstream CRDs that `ECHELON_CRDS` names, if it is set.
pub fn upstream_crd(file: &str) -> Result<Option<String>> {
    let Some(folder) = std::env::var_os("ECHELON_CRDS").filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    let path = PathBuf::from(folder).join(file);
    let yaml = std::fs::read_to_string(&path);
    Ok(Some(yaml.with_context(|| format!("reading {}, for ECHELON_CRDS", path.display()))?))
}

/// Installs the CRDs, the default project, and the settings that the programs need to start.
pub async fn install(api: &JsonApi) -> Result<()> {
    for (file, minimal) in [
        ("argocd-application.yaml", include_str!("../crds/application.yaml")),
        ("argocd-applicationset.yaml", include_str!("../crds/applicationset.yaml")),
        ("argocd-appproject.yaml", include_str!("../crds/appproject.yaml")),
    ] {
        api.install_crds(upstream_crd(file)?.as_deref().unwrap_or(minimal)).await?;
    }
    let metadata =
        |name: &str| json!({"name": name, "namespace": NAMESPACE, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    // Argo CD opens a watch for each kind in each cluster, so members get only those in use.
    let inclusions = json!([
        {"apiGroups": ["*"], "kinds": ["*"], "clusters": ["https://kubernetes.default.svc"]},
        {"apiGroups": [""], "kinds": ["ConfigMap", "Pod", "Service"], "clusters": ["*"]},
        // What is watched is chosen by the hub's real address, which the first entry does not match.
        {"apiGroups": ["echelon.dev"], "kinds": ["*"], "clusters": ["*"]},
        {"apiGroups": ["apps"], "kinds": ["Deployment", "StatefulSet"], "clusters": ["*"]},
        {"apiGroups": ["networking.k8s.io"], "kinds": ["Ingress"], "clusters": ["*"]},
        {"apiGroups": ["argoproj.io", "rollouts.kruise.io", "apps.kruise.io"], "kinds": ["Rollout", "CloneSet"], "clusters": ["*"]},
    ]);
    let example = parse_yaml(include_str!("../../../examples/argocd/argocd-cm.yaml"))?;
    let mut settings = example[0]["data"].clone();
    settings["resource.inclusions"] = inclusions.to_string().into();
    // So that a test's narrow role need not name the kinds that its apps lack.
    settings["resource.respectRBAC"] = "normal".into();
    for object in [
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm"),
            "data": settings,
        }),
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"),
            "stringData": {"server.secretkey": "testbed"},
        }),
        crate::manifests::project("default"),
    ] {
        api.apply(&object).await?;
    }
    Ok(())
}

/// Everything of Argo CD but its API server and UI.
pub struct ArgoCd {
    pub redis: Process,
    pub repo_server: Process,
    pub application_controller: Process,
    pub set_controller: Process,
    /// Major and minor.
    pub version: (u32, u32),
    commit_port: u16,
    commit_server: OnceCell<Process>,
}

impl ArgoCd {
    pub async fn start(hub: &Hub) -> Result<Self> {
        let sandbox = &hub.sandbox;
        let (redis_port, repo_port) = (free_port()?, free_port()?);
        let (redis_address, repo_address) = (loopback(redis_port), loopback(repo_port));

        let mut command = sandbox.command("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &redis_port.to_string(), "--save", ""]);
        let redis = Process::spawn(sandbox, "redis", command)?;

        let mut command = component(hub, "repo-server", User::ArgoCd)?;
        command
            .envs([LAZY_GC])
            .args(["--address", "127.0.0.1", "--port", &repo_port.to_string()])
            .args(["--metrics-address", "127.0.0.1", "--metrics-port", &free_port()?.to_string()])
            .args(["--redis", &redis_address, "--disable-tls"]);
        let repo_server = Process::spawn(sandbox, "repo-server", command)?;

        let mut command = component(hub, "application-controller", User::ArgoCd)?;
        command
            .envs([LAZY_GC])
            .args(["--redis", &redis_address, "--repo-server", &repo_address])
            .args(["--repo-server-plaintext", "--metrics-port", &free_port()?.to_string()])
            // No polling: an app hears of a commit only when a test or echelon refreshes it.
            .arg("--app-resync=86400")
            // A sync to a dead member holds a worker, and must not starve the other tests.
            .arg("--operation-processors=30");
        let (version, commit_port) = (version(hub).await?, free_port()?);
        if version >= FIRST_WITH_A_HYDRATOR {
            command.args(["--commit-server", &loopback(commit_port), "--hydrator-enabled"]);
        }
        redis.until_listening(redis_port).await?;
        repo_server.until_listening(repo_port).await?;
        Ok(Self {
            version,
            commit_port,
            commit_server: OnceCell::new(),
            redis,
            repo_server,
            application_controller: Process::spawn(sandbox, "application-controller", command)?,
            set_controller: set_controller(hub, &["--argocd-repo-server", &repo_address, "--repo-server-plaintext"])?,
        })
    }

    /// Starts the commit server, which the source hydrator needs. False if this Argo CD has none.
    pub async fn start_hydrator(&self, hub: &Hub) -> Result<bool> {
        if self.version < FIRST_WITH_A_HYDRATOR {
            return Ok(false);
        }
        let start = async || {
            let mut command = component(hub, "commit-server", User::ArgoCd)?;
            command.args(["--address", "127.0.0.1", "--port", &self.commit_port.to_string()]).args([
                "--metrics-address",
                "127.0.0.1",
                "--metrics-port",
                &free_port()?.to_string(),
            ]);
            Process::spawn(&hub.sandbox, "commit-server", command)
        };
        self.commit_server.get_or_try_init(start).await?.until_listening(self.commit_port).await?;
        Ok(true)
    }
}

/// Starts the ApplicationSet controller. Alone, it has no repo server and so no Git generator.
pub fn set_controller(hub: &Hub, flags: &[&str]) -> Result<Process> {
    let mut command = component(hub, "applicationset-controller", User::SetController)?;
    for flag in ["--argocd-repo-server", "--metrics-addr", "--probe-addr", "--webhook-addr"] {
        command.args([flag, &loopback(free_port()?)]);
    }
    command.args(flags);
    Process::spawn(&hub.sandbox, "set-controller", command)
}

/// The `argocd` binary holds every component, and picks one by the name it is given.
fn component(hub: &Hub, name: &str, user: User) -> Result<Command> {
    let scratch = hub.sandbox.folder("argocd")?;
    let mut command = hub.sandbox.command("argocd");
    command
        .env("ARGOCD_BINARY_NAME", format!("argocd-{name}"))
        .env("KUBECONFIG", hub.server.kubeconfig(user)?)
        .env("ARGOCD_FAKE_IN_CLUSTER", "true")
        .env("ARGOCD_GPG_ENABLED", "false")
        .env("ARGOCD_ASK_PASS_SOCK", scratch.join("ask.sock"))
        .args(["--logformat", "text"]);
    for variable in ["HOME", "TMPDIR", "ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH", "ARGOCD_PLUGINSOCKFILEPATH"] {
        command.env(variable, &scratch);
    }
    Ok(command)
}

async fn version(hub: &Hub) -> Result<(u32, u32)> {
    let mut command = hub.sandbox.command("argocd");
    command.args(["version", "--client", "--short"]);
    let printed = run(command, "").await?.success()?;
    let parse = || {
        let mut numbers = printed.split_once(": v")?.1.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    };
    parse().with_context(|| format!("no version in {printed:?}"))
}

fn loopback(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

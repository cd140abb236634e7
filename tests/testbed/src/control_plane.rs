//! etcd, kube-apiserver and kube-controller-manager.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::{JsonApi, NAMESPACE, Output, Process, Sandbox, free_port, run};

/// Trades memory for processor time in the Go programs, since cores are the scarcer.
pub(crate) const LAZY_GC: (&str, &str) = ("GOGC", "300");

pub struct Etcd {
    pub process: Process,
    pub url: String,
    /// A copy of this folder, made while the process is down, is a backup.
    pub data: PathBuf,
}

impl Etcd {
    pub async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
        let port = free_port()?;
        let url = format!("http://127.0.0.1:{port}");
        let peer = format!("http://127.0.0.1:{}", free_port()?);
        let data = sandbox.path("etcd");
        let mut command = sandbox.command("etcd");
        command
            .arg("--data-dir")
            .arg(&data)
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .arg(format!("--initial-cluster=default={peer}"))
            .args(["--unsafe-no-fsync", "--quota-backend-bytes=8589934592"])
            // A single member need not wait a second to elect itself.
            .args(["--heartbeat-interval=20", "--election-timeout=100"]);
        let process = Process::spawn(sandbox, "etcd", command)?;
        process.until_listening(port).await?;
        Ok(Self { process, url, data })
    }
}

/// Who calls an API server. All are administrators; the name tells their writes apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Admin,
    ArgoCd,
    SetController,
    Echelon,
}

impl User {
    const ALL: [Self; 4] = [Self::Admin, Self::ArgoCd, Self::SetController, Self::Echelon];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::ArgoCd => "argocd",
            Self::SetController => "set-controller",
            Self::Echelon => "echelon",
        }
    }
}

pub struct ApiServer {
    pub process: Process,
    /// A client for [`User::Admin`].
    pub api: JsonApi,
    pub port: u16,
    /// The server's self-signed certificate, followed by its authority's.
    pub certificate: PathBuf,
    /// For [`User::Admin`], in Argo CD's namespace.
    pub admin_kubeconfig: PathBuf,
    secret: String,
    audit_log: PathBuf,
    sandbox: Arc<Sandbox>,
}

impl ApiServer {
    /// `name` is its prefix in etcd, and names its log.
    pub async fn start(sandbox: &Arc<Sandbox>, etcd: &Etcd, name: &str, flags: &[&str]) -> Result<Self> {
        let port = free_port()?;
        let secret: String = std::iter::repeat_with(fastrand::alphanumeric).take(24).collect();
        let tokens = User::ALL
            .map(|user| format!("{},{name},{name},system:masters\n", token(user, &secret), name = user.name()));
        let certs = sandbox.folder("certs")?;
        let audit_log = sandbox.log_path(&format!("{name}-audit"));
        let mut command = sandbox.command("kube-apiserver");
        for (flag, path) in [
            ("--cert-dir", &certs),
            // The server makes this key for TLS before it looks for one to sign tokens with.
            ("--service-account-key-file", &certs.join("apiserver.key")),
            ("--service-account-signing-key-file", &certs.join("apiserver.key")),
            ("--token-auth-file", &sandbox.file("tokens.csv", tokens.concat())?),
            ("--audit-policy-file", &sandbox.file("audit.json", audit_policy().to_string())?),
            ("--audit-log-path", &audit_log),
        ] {
            command.arg(flag).arg(path);
        }
        command
            .envs([LAZY_GC])
            .arg(format!("--etcd-servers={}", etcd.url))
            .arg(format!("--etcd-prefix=/{name}"))
            .arg(format!("--secure-port={port}"))
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.0.0.0/24",
                "--disable-admission-plugins=ServiceAccount",
            ])
            .args(flags);
        let process = Process::spawn(sandbox, &format!("{name}-apiserver"), command)?;

        let admin = kubeconfig(&url(port), &token(User::Admin, &secret));
        let parsed: Kubeconfig = serde_json::from_value(admin.clone())?;
        let mut config = kube::Config::from_custom_kubeconfig(parsed, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        let server = Self {
            process,
            api: JsonApi::new(config.try_into()?),
            port,
            certificate: certs.join("apiserver.crt"),
            admin_kubeconfig: sandbox.file("kubeconfig", admin.to_string())?,
            secret,
            audit_log,
            sandbox: sandbox.clone(),
        };
        server.until_ready().await?;
        Ok(server)
    }

    pub async fn until_ready(&self) -> Result<()> {
        let ready = || async { self.api.get_path("/readyz").await.map(drop) };
        self.process.until_ready(ready).await
    }

    pub fn url(&self) -> String {
        url(self.port)
    }

    pub fn token(&self, user: User) -> String {
        token(user, &self.secret)
    }

    /// Writes a kubeconfig for `user`, in Argo CD's namespace.
    pub fn kubeconfig(&self, user: User) -> Result<PathBuf> {
        self.kubeconfig_with(&self.url(), &self.token(user))
    }

    /// The same through a [`Port`](crate::Port), or with a service account's token.
    pub fn kubeconfig_with(&self, url: &str, token: &str) -> Result<PathBuf> {
        self.sandbox.file("kubeconfig", kubeconfig(url, token).to_string())
    }

    /// Runs kubectl as the administrator, with `input` on its standard input.
    pub async fn kubectl(&self, args: &[&str], input: &str) -> Result<Output> {
        let mut command = self.sandbox.command("kubectl");
        command.env("KUBECONFIG", &self.admin_kubeconfig).args(args);
        run(command, input).await
    }

    /// Each write that a user has attempted, from the audit log, as `VERB URI CODE`.
    /// Only echelon, the set controller and service accounts are audited.
    pub fn writes_by(&self, username: &str) -> Result<Vec<String>> {
        use crate::json_api::text;
        let log = std::fs::read_to_string(&self.audit_log)?;
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let describe = |entry: Value| {
            let code = &entry["responseStatus"]["code"];
            format!("{} {} {code}", text(&entry, "/verb"), text(&entry, "/requestURI"))
        };
        Ok(entries.filter(|entry| entry["user"]["username"] == username).map(describe).collect())
    }

    /// [`Self::writes_by`], less what any replica sends to keep its lease and learn its permissions.
    pub fn changes_by(&self, username: &str) -> Result<Vec<String>> {
        let mut writes = self.writes_by(username)?;
        writes.retain(|write| !write.contains("/leases") && !write.contains("/selfsubjectaccessreviews"));
        Ok(writes)
    }

    /// Starts a kube-controller-manager that runs only `controllers`.
    pub fn controller_manager(&self, name: &str, controllers: &str) -> Result<Process> {
        let mut command = self.sandbox.command("kube-controller-manager");
        command
            .envs([LAZY_GC])
            .arg("--kubeconfig")
            .arg(&self.admin_kubeconfig)
            .arg(format!("--controllers={controllers}"))
            .args(["--leader-elect=false", "--secure-port=0"])
            .args(["--kube-api-qps=500", "--kube-api-burst=500"]);
        Process::spawn(&self.sandbox, name, command)
    }
}

fn url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

fn token(user: User, secret: &str) -> String {
    format!("{}-{secret}", user.name())
}

pub(crate) fn kubeconfig(url: &str, token: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "testbed",
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed", "namespace": NAMESPACE}}],
        "clusters": [{"name": "testbed", "cluster": {"server": url, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "testbed", "user": {"token": token}}],
    })
}

fn audit_policy() -> Value {
    let verbs = ["create", "update", "patch", "delete", "deletecollection"];
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            // Asking "may I?" is a POST, but stores nothing.
            {"level": "None", "resources": [{"group": "authorization.k8s.io"}]},
            {"level": "Metadata", "verbs": verbs, "users": [User::Echelon.name(), User::SetController.name()]},
            {"level": "Metadata", "verbs": verbs, "userGroups": ["system:serviceaccounts"]},
        ],
    })
}

//! Runs the command that gives a cluster's credentials.
//!
//! kube can do this too, but it blocks, has no deadline, and puts the command's output in its errors.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use chrono::TimeDelta;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::model::Time;
use crate::workloads::object::Fields;

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_OUTPUT: u64 = 1 << 20;
/// Such programs are large, and a wave of clusters needs them all at the same moment.
const RUNS_AT_ONCE: usize = 4;
/// A command that takes longer gives up its turn and runs on, so that it delays no other cluster.
const TURN: Duration = Duration::from_secs(1);

pub struct Provider {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub api_version: String,
    /// The `spec.cluster` of its request, if it asks for one.
    pub cluster: Option<Value>,
}

/// The status of an ExecCredential.
pub struct Issued {
    pub token: String,
    pub certificate: String,
    pub key: String,
    expires: Option<Time>,
}

impl Issued {
    fn read(output: &[u8]) -> Option<Self> {
        let credential: Value = serde_json::from_slice(output).ok()?;
        let status = credential.at("/status");
        let issued = Self {
            token: status.text("/token").to_owned(),
            certificate: status.text("/clientCertificateData").to_owned(),
            key: status.text("/clientKeyData").to_owned(),
            expires: status.text("/expirationTimestamp").parse().ok(),
        };
        (!issued.token.is_empty() || !issued.certificate.is_empty()).then_some(issued)
    }

    /// A minute early, but not so soon that every call would run the command.
    pub fn renew_at(&self, now: Time) -> Option<Time> {
        let early = self.expires?.checked_sub_signed(TimeDelta::minutes(1))?;
        Some(early.max(now + TimeDelta::seconds(10)))
    }
}

pub struct Runner {
    allowed: Vec<String>,
    turns: Semaphore,
}

impl Runner {
    pub fn new(allowed: Vec<String>) -> Self {
        Self { allowed, turns: Semaphore::new(RUNS_AT_ONCE) }
    }

    /// An error ends the sentence "its secret argocd/prod ". It never holds an argument, a
    /// variable or any output.
    pub async fn run(&self, provider: &Provider) -> Result<Issued, String> {
        let issued = async {
            let command = self.command(provider)?;
            let turn = self.turns.acquire().await;
            let mut running = pin!(timeout(DEADLINE, credentials_from(command)));
            let early = timeout(TURN, &mut running).await;
            drop(turn);
            let ended = match early {
                Ok(ended) => ended,
                Err(_) => running.await,
            };
            let seconds = DEADLINE.as_secs();
            ended.map_err(|_| format!("did not end in {seconds}s: run it by hand to see why"))?
        };
        let name = &provider.command;
        issued.await.map_err(|problem| format!("names the command {name:?}, which {problem}"))
    }

    fn command(&self, provider: &Provider) -> Result<Command, String> {
        let name = &provider.command;
        if !self.allowed.contains(name) {
            return Err(format!("is not allowed: start echelon with --allow-exec-command {name:?}"));
        }
        if provider.env.keys().any(|name| name.starts_with("LD_")) {
            return Err("would load other code: remove the LD_ variables from its env".to_owned());
        }
        let api_version = match provider.api_version.as_str() {
            "" => "client.authentication.k8s.io/v1beta1",
            given => given,
        };
        let mut spec = json!({"interactive": false});
        if let Some(cluster) = &provider.cluster {
            spec["cluster"] = cluster.clone();
        }
        let request = json!({"apiVersion": api_version, "kind": "ExecCredential", "spec": spec});
        let program = locate(name).ok_or("is not installed: add it to echelon's image")?;
        let mut command = Command::new(program);
        command
            .args(&provider.args)
            .envs(&provider.env)
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        Ok(command)
    }
}

/// On echelon's own PATH: one that the secret sets must not choose the program.
fn locate(name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(name.into());
    }
    let path = std::env::var_os("PATH")?;
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join(name));
    candidates.find(|candidate| candidate.is_file())
}

async fn credentials_from(mut command: Command) -> Result<Issued, String> {
    let cannot_run = |error: std::io::Error| format!("cannot run ({}): check echelon's image", error.kind());
    let mut child = command.spawn().map_err(cannot_run)?;
    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        let mut stdout = stdout.take(MAX_OUTPUT);
        stdout.read_to_end(&mut output).await.map_err(cannot_run)?;
    }
    let status = child.wait().await.map_err(cannot_run)?;
    if !status.success() {
        return Err(format!("failed ({status}): run it by hand to see why"));
    }
    Issued::read(&output).ok_or_else(|| "printed no ExecCredential: check its args".to_owned())
}

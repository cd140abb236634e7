//! The program under test.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::json_api::{items, text};
use crate::{Hub, Output, Process, Sandbox, User, free_port, run};

/// One `echelon controller`, and the command line of the same binary.
pub struct Echelon {
    /// Kill it, signal it, start it again or read its log here.
    pub process: Process,
    /// Where it serves its probes and metrics.
    pub address: String,
    binary: PathBuf,
    admin_kubeconfig: PathBuf,
    sandbox: Arc<Sandbox>,
}

impl Echelon {
    /// Installs the CRDs, starts a controller as [`User::Echelon`], and waits until it is ready.
    pub async fn start(hub: &Hub, binary: &Path, flags: &[&str]) -> Result<Self> {
        Self::install_crds(hub, binary).await?;
        let echelon = Self::spawn(hub, binary, &hub.server.kubeconfig(User::Echelon)?, flags, &[])?;
        echelon.until_ready().await?;
        Ok(echelon)
    }

    pub async fn install_crds(hub: &Hub, binary: &Path) -> Result<()> {
        let mut command = hub.sandbox.command(binary);
        command.arg("crd");
        hub.api.install_crds(&run(command, "").await?.success()?).await
    }

    /// Only starts a controller. It inherits `RUST_LOG`, unless `env` sets that.
    pub fn spawn(hub: &Hub, binary: &Path, kubeconfig: &Path, flags: &[&str], env: &[(&str, &str)]) -> Result<Self> {
        Ok(Self {
            admin_kubeconfig: hub.server.admin_kubeconfig.clone(),
            ..Self::spawn_in(&hub.sandbox, binary, kubeconfig, flags, env)?
        })
    }

    /// The same against any server. Commands use the controller's own kubeconfig.
    pub(crate) fn spawn_in(
        sandbox: &Arc<Sandbox>,
        binary: &Path,
        kubeconfig: &Path,
        flags: &[&str],
        env: &[(&str, &str)],
    ) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut command = sandbox.command(binary);
        command
            .args(["controller", "--listen", &address, "--kubeconfig"])
            .arg(kubeconfig)
            .args(flags)
            .envs(std::env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)))
            .envs(env.iter().copied());
        Ok(Self {
            process: Process::spawn(sandbox, "echelon", command)?,
            address,
            binary: binary.to_owned(),
            admin_kubeconfig: kubeconfig.to_owned(),
            sandbox: sandbox.clone(),
        })
    }

    pub async fn until_ready(&self) -> Result<()> {
        self.process
            .until_ready(|| async {
                let (code, body) = self.get("/readyz").await?;
                ensure!(code == 200, "/readyz answers {code}: {body}");
                Ok(())
            })
            .await
    }

    /// The status code and body of `/healthz`, `/readyz` or `/metrics`.
    pub async fn get(&self, path: &str) -> Result<(u16, String)> {
        // Plain HTTP: loading the system's certificates would only cost time.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let response = client.get(format!("http://{}{path}", self.address)).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    /// `echelon ARGS` as the hub's administrator would type it, not yet started.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.sandbox.command(&self.binary);
        command.env("KUBECONFIG", &self.admin_kubeconfig).args(args);
        command
    }

    /// Runs [`Self::command`] to its end.
    pub async fn cli(&self, args: &[&str]) -> Result<Output> {
        run(self.command(args), "").await
    }

    /// The command of this verb that `echelon status` suggests now, up to and with its `--run N`.
    pub async fn suggestion(&self, rollout: &str, verb: &str) -> Result<String> {
        let report: Value = serde_json::from_str(&self.cli(&["status", rollout, "-o", "json"]).await?.success()?)?;
        let commands = items(&report, "/commands").iter().filter_map(Value::as_str);
        let concerns = items(&report, "/attention").iter().map(|item| text(item, "/message"));
        let command_in = |sentence: &str| {
            let rest = &sentence[sentence.find(&format!("echelon {verb} {rollout} "))?..];
            let (words, run) =
                rest.split_once(" --run ").filter(|(words, _)| words.matches("echelon ").count() == 1)?;
            Some(format!("{words} --run {}", run.split(|c: char| !c.is_ascii_digit()).next()?))
        };
        let found = commands.chain([text(&report, "/message")]).chain(concerns).find_map(command_in);
        found.with_context(|| format!("status suggests no {verb} with --run: {report:#}"))
    }

    /// Runs a line as if the hub's administrator had pasted it into a shell.
    pub async fn paste(&self, line: &str) -> Result<Output> {
        let folder = self.binary.parent().context("the binary has no folder")?;
        let mut shell = self.sandbox.command("sh");
        shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH")?));
        shell.env("KUBECONFIG", &self.admin_kubeconfig).args(["-c", line]);
        run(shell, "").await
    }
}

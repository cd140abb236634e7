//! The real Argo Rollouts, Kruise and Kruise Rollouts, from the folder that `ECHELON_CONTROLLERS` names.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::control_plane::LAZY_GC;
use crate::json_api::{CRD, items, text};
use crate::wait::eventually;
use crate::{Bed, Process, free_port};

pub(super) fn folder() -> Option<PathBuf> {
    std::env::var_os("ECHELON_CONTROLLERS").filter(|name| !name.is_empty()).map(PathBuf::from)
}

/// Whether the real programs run in the clusters, and not doubles.
pub fn are_real() -> bool {
    folder().is_some()
}

pub(super) async fn start(bed: &Bed, folder: &Path) -> Result<Vec<Process>> {
    let interfaces = std::fs::read_to_string("/proc/self/net/dev").context("listing the network's interfaces")?;
    ensure_only_loopback(&interfaces)?;
    let programs = Programs { bed, folder: &std::path::absolute(folder)? };
    // Kruise Rollouts looks for Kruise's kinds only once, as it starts.
    let kruise = async { anyhow::Ok([programs.kruise().await?, programs.kruise_rollouts().await?]) };
    let (argo, kruise) = tokio::try_join!(programs.argo_rollouts(), kruise)?;
    Ok([argo].into_iter().chain(kruise).collect())
}

/// The programs have no flag that keeps their webhooks and metrics off the other interfaces.
fn ensure_only_loopback(interfaces: &str) -> Result<()> {
    let names = interfaces.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let others: Vec<_> = names.filter(|name| *name != "lo").collect();
    ensure!(
        others.is_empty(),
        "the programs of ECHELON_CONTROLLERS would listen on {}: use scripts/test, which gives them a network \
         that has only loopback",
        others.join(", ")
    );
    Ok(())
}

struct Programs<'a> {
    bed: &'a Bed,
    folder: &'a Path,
}

impl Programs<'_> {
    async fn argo_rollouts(&self) -> Result<Process> {
        let mut command = self.install("argo-rollouts").await?;
        command.args(["--leader-elect=false", "--qps=500", "--burst=500"]);
        for flag in ["--metricsPort", "--healthzPort"] {
            command.arg(format!("{flag}={}", free_port()?));
        }
        self.run("argo-rollouts", command, "Started rollout workers").await
    }

    async fn kruise(&self) -> Result<Process> {
        let mut command = self.install("kruise").await?;
        command
            .args(["--enable-leader-election=false", "--enable-pprof=false"])
            .args(["--metrics-addr=0", "--health-probe-addr=0"])
            .args(["--rest-config-qps=500", "--rest-config-burst=500"])
            .arg("--feature-gates=PodWebhook=false,KruiseDaemon=false")
            .arg("--protection-log-path")
            .arg(self.bed.hub.sandbox.folder("kruise-log")?);
        self.run_with_webhooks("kruise", command, "kruise-system").await
    }

    async fn kruise_rollouts(&self) -> Result<Process> {
        let mut command = self.install("kruise-rollouts").await?;
        command
            .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
            .arg("--feature-gates=AdvancedDeployment=true")
            // It reads its scripts for traffic routing from `./lua_configuration`.
            .current_dir(self.folder);
        self.run_with_webhooks("kruise-rollouts", command, "kruise-rollout").await
    }

    /// Creates the namespaces, CRDs and webhook configurations of `NAME.json`, and returns the command for `NAME`.
    async fn install(&self, name: &str) -> Result<Command> {
        let (program, member) = (self.folder.join(name), &self.bed.member);
        let objects = program.with_extension("json");
        for file in [&program, &objects] {
            ensure!(file.is_file(), "ECHELON_CONTROLLERS lacks {}", file.display());
        }
        let objects = std::fs::read_to_string(objects)?;
        member.kubectl(&["create", "--validate=false", "--filename=-"], &objects).await?.success()?;
        let objects: Value = serde_json::from_str(&objects)?;
        for crd in items(&objects, "/items").iter().filter(|object| object["kind"] == CRD.1) {
            self.until_discovered(crd).await?;
        }
        let mut command = self.bed.hub.sandbox.command(program);
        command.envs([LAZY_GC]).arg("--kubeconfig").arg(&member.admin_kubeconfig);
        Ok(command)
    }

    /// Kruise exits if discovery lacks one of its kinds. A list would wait for its conversion webhook.
    async fn until_discovered(&self, crd: &Value) -> Result<()> {
        let plural = text(crd, "/spec/names/plural");
        for version in items(crd, "/spec/versions").iter().filter(|version| version["served"] == true) {
            let path = format!("/apis/{}/{}", text(crd, "/spec/group"), text(version, "/name"));
            eventually(&format!("{path} has {plural}"), || async {
                ensure!(self.bed.member.api.get_path(&path).await?.contains(&format!("\"{plural}\"")));
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Each of Kruise's programs makes its own certificate, and points its webhooks at itself.
    async fn run_with_webhooks(&self, name: &str, mut command: Command, namespace: &str) -> Result<Process> {
        command
            .env("POD_NAMESPACE", namespace)
            .env("WEBHOOK_HOST", "127.0.0.1")
            .env("WEBHOOK_PORT", free_port()?.to_string())
            .env("WEBHOOK_CERT_DIR", self.bed.hub.sandbox.folder("webhook-certs")?);
        self.run(name, command, "Starting workers").await
    }

    async fn run(&self, name: &str, command: Command, logs_when_ready: &str) -> Result<Process> {
        let process = Process::spawn(&self.bed.hub.sandbox, name, command)?;
        let is_ready = || async {
            ensure!(process.log().contains(logs_when_ready), "it has not logged {logs_when_ready:?}");
            Ok(())
        };
        process.until_ready(is_ready).await?;
        Ok(process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_interface_but_loopback_is_refused_by_name() {
        let alone = "Inter-|   Receive\n face |bytes\n    lo:       0\n";
        assert!(ensure_only_loopback(alone).is_ok());
        let refusal = ensure_only_loopback(&format!("{alone}  eth0: 12\n")).unwrap_err().to_string();
        assert!(refusal.contains("would listen on eth0"), "{refusal}");
    }
}

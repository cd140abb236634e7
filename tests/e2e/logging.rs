//! The controller when nobody reads its log.

use std::io::Write;

use anyhow::{Context, ensure};
use testbed::wait::{eventually, patience};
use testbed::{User, free_port};

use crate::prelude::*;

#[test]
fn with_its_log_unread_it_answers_and_stops_when_told_to() {
    shared(async |test| {
        test.echelon().await?;
        let hub = &test.bed.hub;
        // This thread keeps the pipe full until the reader is dropped.
        let (_reader, writer) = std::io::pipe()?;
        let mut filler = writer.try_clone()?;
        std::thread::spawn(move || while filler.write_all(&[0; 1 << 16]).is_ok() {});

        let address = format!("127.0.0.1:{}", free_port()?);
        let mut command = hub.sandbox.command(test.binary);
        command.args(["controller", "--shard=unread", "--listen", &address, "--kubeconfig"]);
        command.arg(hub.server.kubeconfig(User::Echelon)?).stdout(writer.try_clone()?).stderr(writer);
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;

        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let get = async |path: &str| {
            anyhow::Ok(client.get(format!("http://{address}{path}")).send().await?.error_for_status()?.text().await?)
        };
        eventually("it is ready", || get("/readyz")).await?;
        ensure!(get("/metrics").await?.contains("echelon_log_lines_dropped_total"));

        let mut terminate = hub.sandbox.command("sh");
        terminate.args(["-c", &format!("kill -TERM {}", child.id().context("it has ended")?)]);
        testbed::run(terminate, "").await?.success()?;
        assert_eq!(tokio::time::timeout(patience(), child.wait()).await??.code(), Some(0));
        Ok(())
    });
}

//! A running `echelon ui`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::{Process, Sandbox, free_port};

pub struct Ui {
    pub process: Process,
    /// Such as `http://127.0.0.1:7433`.
    pub origin: String,
    /// Empty if it needs none.
    pub token: String,
}

impl Ui {
    /// Starts it on a port of its own, and reads the URL that it prints.
    pub async fn start(sandbox: &Arc<Sandbox>, binary: &Path, kubeconfig: &Path, flags: &[&str]) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut command = sandbox.command(binary);
        command.env("KUBECONFIG", kubeconfig).args(["ui", "--listen", &address]).args(flags);
        if !flags.contains(&"--no-open") {
            command.arg("--no-open");
        }
        let process = Process::spawn(sandbox, "echelon-ui", command)?;
        process
            .until_ready(|| async { process.log().find("Ctrl-C").map(drop).context("it has printed no URL") })
            .await?;
        let log = process.log();
        let token = log.split_once("#token=").and_then(|(_, rest)| rest.lines().next()).unwrap_or_default();
        Ok(Self { origin: format!("http://{address}"), token: token.to_owned(), process })
    }

    /// The URL of a screen, with the token.
    pub fn url(&self, path: &str) -> String {
        let fragment = if self.token.is_empty() { "" } else { "#token=" };
        format!("{}/{path}{fragment}{}", self.origin, self.token)
    }

    /// Opens a screen's stream as its script would, and reads until the text has come.
    pub async fn view(&self, path: &str, text: &str) -> Result<(reqwest::Response, String)> {
        let request = client()?.get(format!("{}/{path}", self.origin)).header("accept", "text/event-stream");
        let mut stream = request.header("x-echelon-token", &self.token).send().await?.error_for_status()?;
        let mut seen = String::new();
        let read = async {
            while !seen.contains(text) {
                seen += &String::from_utf8_lossy(&stream.chunk().await?.context("the stream has ended")?);
            }
            anyhow::Ok(())
        };
        let read = tokio::time::timeout(crate::wait::patience(), read).await;
        read.with_context(|| format!("{path} never showed {text:?}: {}", &seen[..seen.floor_char_boundary(4000)]))??;
        Ok((stream, seen))
    }

    /// Sends a form as its script would, and gives the status code and the answer.
    pub async fn post(&self, path: &str, fields: &str) -> Result<(u16, String)> {
        let request = client()?.post(format!("{}/{path}", self.origin)).header("origin", &self.origin);
        let response = request.header("x-echelon-token", &self.token).body(fields.to_owned()).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }
}

fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?)
}

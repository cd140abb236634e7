//! The real Prometheus.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::json_api::items;
use crate::{Process, Sandbox, free_port};

pub struct Prometheus {
    pub process: Process,
    pub url: String,
    client: reqwest::Client,
}

impl Prometheus {
    /// Scrapes `/metrics` of each address four times a second, as the job `testbed`, and adds
    /// `labels` to what it finds. The first sample takes about six seconds.
    pub async fn start(sandbox: &Arc<Sandbox>, addresses: &[&str], labels: Value) -> Result<Self> {
        let config = json!({"scrape_configs": [{
            "job_name": "testbed",
            "scrape_interval": "250ms",
            "static_configs": [{"targets": addresses, "labels": labels}],
        }]});
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut command = sandbox.command("prometheus");
        command
            .args(["--web.listen-address", &address, "--config.file"])
            .arg(sandbox.file("prometheus.yaml", config.to_string())?)
            .arg("--storage.tsdb.path")
            .arg(sandbox.path("prometheus"));
        let server = Self {
            process: Process::spawn(sandbox, "prometheus", command)?,
            url: format!("http://{address}"),
            client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
        };
        let ready = || async { server.query("1", None).await.map(drop) };
        server.process.until_ready(ready).await?;
        Ok(server)
    }

    /// The series of an instant query, each with `metric` and `value`. `at` is in Unix seconds.
    pub async fn query(&self, expression: &str, at: Option<f64>) -> Result<Vec<Value>> {
        let request = self.client.get(format!("{}/api/v1/query", self.url));
        let request = request.query(&[("query", expression)]).query(&[("time", at)]);
        let answer: Value = request.send().await?.json().await?;
        ensure!(answer["status"] == "success", "{expression}: {answer}");
        Ok(items(&answer, "/data/result").to_vec())
    }
}

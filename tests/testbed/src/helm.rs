//! A Helm chart repository on loopback.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::json;

use crate::{Sandbox, Task, run};

pub struct HelmRepo {
    url: String,
    dir: PathBuf,
    sandbox: Arc<Sandbox>,
    _server: Task,
}

impl HelmRepo {
    pub async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
        let dir = sandbox.folder("charts")?;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let served = dir.clone();
        let file = async move |Path(name): Path<String>| {
            let name = std::path::Path::new(&name).file_name().ok_or(StatusCode::NOT_FOUND)?;
            std::fs::read(served.join(name)).map_err(|_| StatusCode::NOT_FOUND)
        };
        let router = axum::Router::new().route("/{name}", axum::routing::get(file));
        let server = Task::spawn(async move { drop(axum::serve(listener, router).await) });
        Ok(Self { url, dir, sandbox: sandbox.clone(), _server: server })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Publishes a chart that consists of one template.
    pub async fn publish(&self, name: &str, version: &str, template: &str) -> Result<()> {
        let chart = self.sandbox.folder("chart")?;
        let metadata = json!({"apiVersion": "v2", "name": name, "version": version});
        std::fs::write(chart.join("Chart.yaml"), metadata.to_string())?;
        std::fs::create_dir(chart.join("templates"))?;
        std::fs::write(chart.join("templates/all.yaml"), template)?;
        self.publish_folder(&chart).await
    }

    async fn publish_folder(&self, chart: &std::path::Path) -> Result<()> {
        let mut package = self.sandbox.command("helm");
        package.arg("package").arg(chart).arg("--destination").arg(&self.dir);
        run(package, "").await?.success()?;
        let mut index = self.sandbox.command("helm");
        index.args(["repo", "index", "--url", &self.url]).arg(&self.dir);
        run(index, "").await?.success().map(drop)
    }
}

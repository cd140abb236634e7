//! One gauge that a test controls, scraped by the real Prometheus.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::wait::eventually;
use crate::{Prometheus, Sandbox, Task};

pub struct Gauge {
    pub prometheus: Prometheus,
    exposition: Arc<Mutex<String>>,
    _exporter: Task,
}

impl Gauge {
    /// It has no series until [`Self::set`].
    pub async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
        let exposition = Arc::new(Mutex::new(String::new()));
        let served = exposition.clone();
        let metrics = async move || served.lock().unwrap().clone();
        let router = axum::Router::new().route("/metrics", axum::routing::get(metrics));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        let exporter = Task::spawn(async move { drop(axum::serve(listener, router).await) });
        Ok(Self {
            prometheus: Prometheus::start(sandbox, &[&address], json!({})).await?,
            exposition,
            _exporter: exporter,
        })
    }

    /// Makes `series` the only one, and waits until a query gives `value`.
    pub async fn set(&self, series: &str, value: &str) -> Result<()> {
        *self.exposition.lock().unwrap() = format!("{series} {value}\n");
        eventually(&format!("Prometheus reads {series} as {value}"), || async {
            let found = self.prometheus.query(series, None).await?;
            let is_set = found.first().is_some_and(|it| it["value"][1] == value);
            ensure!(is_set, "it reads {found:?}");
            Ok(())
        })
        .await
    }
}

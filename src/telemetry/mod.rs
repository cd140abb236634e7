//! What the controller tells the outside about itself: logs, probes and metrics.

mod health;
pub mod logs;
mod metrics;
mod stderr;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;

use crate::task::off_thread;

pub use health::Health;
pub use metrics::{Metrics, NotifierMetrics, Reconciled};
pub use stderr::Stderr;

/// Serves `/healthz`, `/readyz` and `/metrics` until it is dropped.
pub async fn serve(listener: TcpListener, health: Health, metrics: Metrics) -> std::io::Result<()> {
    let readyz = async move || match health.problems() {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(problems) => (StatusCode::SERVICE_UNAVAILABLE, problems),
    };
    let scrape = async move || match off_thread(move || metrics.render()).await {
        Ok(text) => Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    let routes = Router::new()
        // A restart cures nothing that /readyz reports, so being alive is only being able to answer.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readyz))
        .route("/metrics", get(scrape));
    axum::serve(listener, routes).await
}

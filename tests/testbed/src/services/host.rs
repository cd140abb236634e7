//! The doubles behind a port on loopback.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::extract::Request;
use serde_json::{Value, json};

use super::{Services, notifier_for};
use crate::manifests::merged;
use crate::{JsonApi, NAMESPACE, Task, wait};

pub struct ServiceHost {
    pub url: String,
    services: Arc<Mutex<Services>>,
    _server: Task,
}

impl ServiceHost {
    pub async fn start() -> Result<Self> {
        let services = Arc::<Mutex<Services>>::default();
        let served = services.clone();
        let router = axum::Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
            let request = Request::from_parts(head, body.to_vec());
            let answer = served.lock().unwrap_or_else(PoisonError::into_inner).answer(&request, chrono::Utc::now());
            match answer {
                Some(answer) => answer,
                None => std::future::pending().await,
            }
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        Ok(Self { url, services, _server: Task::spawn(async move { drop(axum::serve(listener, router).await) }) })
    }

    pub fn services(&self) -> MutexGuard<'_, Services> {
        self.services.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `what` completes the sentence "gave up waiting until".
    pub async fn until(&self, what: &str, condition: impl Fn(&Services) -> bool) -> Result<()> {
        wait::until(what, || condition(&self.services())).await
    }

    /// Makes a notifier that tells one of these doubles, and its Secret, both of this name. `patch` is merged into the notifier.
    pub async fn add_notifier(&self, hub: &JsonApi, name: &str, sink: &str, patch: &Value) -> Result<()> {
        let (spec, data) = notifier_for(sink, &self.url, name);
        let metadata = json!({"name": name, "namespace": NAMESPACE});
        let labelled = merged(metadata.clone(), &json!({"labels": {"echelon.dev/secret-type": "notifier"}}));
        hub.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": labelled, "stringData": data})).await?;
        let notifier = json!({"apiVersion": "echelon.dev/v1alpha1", "kind": "RolloutNotifier", "metadata": metadata, "spec": spec});
        hub.create(&merged(notifier, patch)).await.map(drop)
    }
}

//! One request to an API server, and what its failure means.
//!
//! This reads responses itself, since kube logs those that it cannot decode, and they may be a
//! Secret, or a proxy's error page that repeats the request's headers.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde_json::Value;

use super::events::{self, Events};
use crate::quote;
use crate::workloads::object::Fields;

pub const DEADLINE: Duration = Duration::from_secs(10);
/// Of one kind, for one workload.
pub const MAX_OBJECTS: usize = 10_000;
/// An object is at most 3 MiB, and a page of a list has many that are far smaller.
const MAX_RESPONSE: usize = 16 << 20;

/// Each ends a sentence such as "cannot read Deployment shop/web: ".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("it does not exist: sync its Application")]
    NotFound,
    #[error("the cluster does not serve its kind: install the CRD")]
    NotServed,
    #[error("it has changed meanwhile")]
    Conflict,
    #[error("the cluster rejects its credentials: renew them in its Argo CD secret")]
    Unauthorized,
    #[error("{0}: grant that to the credentials that Argo CD has for the cluster")]
    Forbidden(String),
    #[error("{0}: grant that to the AppProject's service account, and let the cluster's credentials impersonate it")]
    ForbiddenToAccount(String),
    #[error("the cluster no longer has the version that was asked for: check its API server")]
    Expired,
    #[error("the cluster answers {0}: check its API server and admission rules")]
    Refused(String),
    #[error("no answer in {}s: check the cluster and the network to it", DEADLINE.as_secs())]
    Silent,
    #[error("{0}: check the cluster, the network to it, and the server and TLS in its secret")]
    Unreachable(String),
    #[error("{0}")]
    Secret(String),
    #[error("this replica does not hold the lease: check its way to the hub's API server")]
    NotLeading,
    #[error("it is no longer asked for")]
    Withdrawn,
    #[error("more than {MAX_OBJECTS} objects match: give the workload a narrower selector")]
    TooMany,
}

#[derive(Clone)]
pub struct Caller {
    client: kube::Client,
    /// Cut from whatever the other end says.
    confidential: Arc<[String]>,
}

impl Caller {
    pub fn new(client: kube::Client, confidential: Vec<String>) -> Self {
        Self { client, confidential: confidential.into() }
    }

    pub async fn get(&self, path: &str) -> Result<Value, Failure> {
        self.object(self.send(Request::get(path), Vec::new()).await?).await
    }

    /// A JSON merge patch, made as `account` if there is one.
    pub async fn patch(&self, path: &str, patch: &Value, account: Option<&str>) -> Result<Value, Failure> {
        let mut request = Request::builder().method(Method::PATCH).uri(path);
        request = request.header(CONTENT_TYPE, "application/merge-patch+json");
        if let Some(account) = account {
            request = request.header("impersonate-user", account);
        }
        match self.object(self.send(request, patch.to_string().into_bytes()).await?).await {
            Err(Failure::Forbidden(said)) if account.is_some() => Err(Failure::ForbiddenToAccount(said)),
            answer => answer,
        }
    }

    /// Returns once the server has accepted the watch.
    pub async fn watch(&self, path: &str) -> Result<Events, Failure> {
        let response = self.send(Request::get(path), Vec::new()).await?;
        match response.status() {
            status if status.is_success() => Ok(events::read(response.into_body(), self.clone())),
            status => Err(self.refusal(status, &self.json(response).await?)),
        }
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Response<Body>, Failure> {
        let request = request.body(body.into()).map_err(|error| self.unreachable(&error))?;
        self.client.send(request).await.map_err(|error| self.unreachable(&error))
    }

    async fn object(&self, response: Response<Body>) -> Result<Value, Failure> {
        match (response.status(), self.json(response).await?) {
            (status, body) if status.is_success() && body.has("/metadata") => Ok(body),
            (status, body) => Err(self.refusal(status, &body)),
        }
    }

    async fn json(&self, response: Response<Body>) -> Result<Value, Failure> {
        let body = Limited::new(response.into_body(), MAX_RESPONSE).collect().await;
        let body = body.map_err(|error| self.unreachable(&*error))?.to_bytes();
        Ok(serde_json::from_slice(&body).unwrap_or_default())
    }

    pub fn refusal(&self, status: StatusCode, body: &Value) -> Failure {
        let said = match body.text("/message") {
            "" => status.to_string(),
            message => format!("{status}, {}", self.quote(message)),
        };
        match status {
            StatusCode::NOT_FOUND if body.has("/details/name") => Failure::NotFound,
            StatusCode::NOT_FOUND => Failure::NotServed,
            StatusCode::CONFLICT => Failure::Conflict,
            StatusCode::GONE => Failure::Expired,
            StatusCode::UNAUTHORIZED => Failure::Unauthorized,
            StatusCode::FORBIDDEN => Failure::Forbidden(said),
            _ if status.is_success() => Failure::Unreachable("the answer is no object".to_owned()),
            _ => Failure::Refused(said),
        }
    }

    pub fn unreachable(&self, error: &(dyn Error + 'static)) -> Failure {
        Failure::Unreachable(self.quote(&quote::cause(error)))
    }

    fn quote(&self, text: &str) -> String {
        let secrets = self.confidential.iter();
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        quote::excerpt(&text)
    }
}

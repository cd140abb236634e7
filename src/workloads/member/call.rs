//! One request to an API server, and what its failure means.
//!
//! This reads responses itself, since kube logs those that it cannot decode, and they may be a
//! Secret, or a proxy's error page that repeats the request's headers.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;

use crate::quote;
use crate::workloads::object::Fields;

pub const DEADLINE: Duration = Duration::from_secs(10);
/// An object is at most 3 MiB, and a list of revisions has a few.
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

    /// A body is a JSON merge patch.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Failure> {
        let mut request = Request::builder().method(method).uri(path);
        if body.is_some() {
            request = request.header(CONTENT_TYPE, "application/merge-patch+json");
        }
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = request.body(body.into()).map_err(|error| self.unreachable(&error))?;
        let response = self.client.send(request).await;
        let (head, body) = response.map_err(|error| self.unreachable(&error))?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE).collect().await;
        let body = body.map_err(|error| self.unreachable(&*error))?.to_bytes();
        self.interpret(head.status, serde_json::from_slice(&body).unwrap_or_default())
    }

    fn interpret(&self, status: StatusCode, body: Value) -> Result<Value, Failure> {
        if status.is_success() && body.has("/metadata") {
            return Ok(body);
        }
        let said = match body.text("/message") {
            "" => status.to_string(),
            message => format!("{status}, {}", self.quote(message)),
        };
        Err(match status {
            StatusCode::NOT_FOUND if body.has("/details/name") => Failure::NotFound,
            StatusCode::NOT_FOUND => Failure::NotServed,
            StatusCode::CONFLICT => Failure::Conflict,
            StatusCode::UNAUTHORIZED => Failure::Unauthorized,
            StatusCode::FORBIDDEN => Failure::Forbidden(said),
            _ if status.is_success() => Failure::Unreachable("the answer is no object".to_owned()),
            _ => Failure::Refused(said),
        })
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> Failure {
        Failure::Unreachable(self.quote(&quote::cause(error)))
    }

    fn quote(&self, text: &str) -> String {
        let secrets = self.confidential.iter();
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        quote::excerpt(&text)
    }
}

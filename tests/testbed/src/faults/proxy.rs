//! Stands between echelon and the hub's API server, and misbehaves on request.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::stream;
use serde_json::json;
use tokio::sync::watch;

use crate::{ApiServer, Task, User};

/// What becomes of one write.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// It gets this answer, and never reaches the server.
    Refused(StatusCode),
    /// It reaches the server this late, even if its sender has died meanwhile.
    Delayed(Duration),
    /// It lands, and then the connection breaks.
    ReplyLost,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    _task: Task,
}

struct Shared {
    client: reqwest::Client,
    server: String,
    token: String,
    mishaps: Mutex<VecDeque<Mishap>>,
    /// Apart from the others, or the renewals of the Lease would use them all up.
    mishap_of_the_lease: Mutex<Option<Mishap>>,
    watches_allowed: watch::Sender<bool>,
    tally: Mutex<BTreeMap<&'static str, usize>>,
}

impl Proxy {
    pub async fn start(server: &ApiServer) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = Arc::new(Shared {
            // The bed's server signs its own certificate.
            client: reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?,
            server: server.url(),
            token: server.token(User::Echelon),
            mishaps: Mutex::default(),
            mishap_of_the_lease: Mutex::default(),
            watches_allowed: watch::Sender::new(true),
            tally: Mutex::default(),
        });
        let routes = Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let _task = Task::spawn(async move { drop(axum::serve(listener, routes).await) });
        Ok(Self { url, shared, _task })
    }

    /// It befalls so many of the next writes, and also the next one of the Lease.
    pub fn befall(&self, mishap: Mishap, writes: usize) {
        self.shared.mishaps.lock().unwrap().extend(vec![mishap; writes]);
        *self.shared.mishap_of_the_lease.lock().unwrap() = Some(mishap);
    }

    /// Forbidding them also breaks the open ones.
    pub fn allow_watches(&self, allowed: bool) {
        self.shared.watches_allowed.send_replace(allowed);
    }

    /// How often each thing really happened to echelon.
    pub fn tally(&self) -> BTreeMap<&'static str, usize> {
        self.shared.tally.lock().unwrap().clone()
    }
}

impl Shared {
    fn count(&self, what: &'static str) {
        *self.tally.lock().unwrap().entry(what).or_default() += 1;
    }
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let is_watch = uri.query().is_some_and(|query| query.contains("watch=true"));
    if is_watch && !*shared.watches_allowed.borrow() {
        return refusal(StatusCode::SERVICE_UNAVAILABLE);
    }
    let mishap = match uri.path() {
        path if method == Method::GET || !path.contains("/namespaces/") => None,
        path if path.contains("/leases") => shared.mishap_of_the_lease.lock().unwrap().take(),
        _ => shared.mishaps.lock().unwrap().pop_front(),
    };
    let delay = match mishap {
        Some(Mishap::Refused(code)) => {
            shared.count("writes refused");
            return refusal(code);
        }
        Some(Mishap::Delayed(delay)) => {
            shared.count("writes delayed");
            delay
        }
        _ => Duration::ZERO,
    };

    let kept = headers.iter().filter(|(name, _)| [header::ACCEPT, header::CONTENT_TYPE].contains(name));
    let request = (shared.client.request(method, format!("{}{uri}", shared.server)))
        .headers(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
        .bearer_auth(&shared.token)
        .body(body);
    // A task of its own, which goes on when the sender hangs up.
    let forward = tokio::spawn(async move {
        tokio::time::sleep(delay).await;
        request.send().await
    });
    let Ok(Ok(reply)) = forward.await else {
        return broken();
    };
    if let Some(Mishap::ReplyLost) = mishap {
        shared.count("replies lost");
        return broken();
    }
    let status = reply.status();
    (status, [(header::CONTENT_TYPE, "application/json")], relay(shared, reply, is_watch)).into_response()
}

fn relay(shared: Arc<Shared>, reply: reqwest::Response, is_watch: bool) -> Body {
    Body::from_stream(stream::try_unfold((shared, reply), move |(shared, mut reply)| async move {
        let mut allowed = shared.watches_allowed.subscribe();
        let chunk = tokio::select! {
            chunk = reply.chunk() => chunk.map_err(io::Error::other)?,
            _ = allowed.wait_for(|allowed| !allowed), if is_watch => {
                shared.count("watches cut");
                return Err(io::Error::from(io::ErrorKind::ConnectionReset));
            }
        };
        if chunk.as_ref().is_some_and(|chunk| String::from_utf8_lossy(chunk).contains(r#""code":410"#)) {
            shared.count("watches expired");
        }
        Ok(chunk.map(|chunk| (chunk, (shared, reply))))
    }))
}

fn refusal(code: StatusCode) -> Response {
    let reason = code.canonical_reason().unwrap_or_default();
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code.as_u16(), "reason": reason.replace(' ', ""), "message": reason,
    });
    (code, axum::Json(status)).into_response()
}

/// A body that fails makes the server drop the connection.
fn broken() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionReset))])).into_response()
}

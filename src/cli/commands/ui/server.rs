//! The page's HTTP server. Every screen's URL gives an empty frame, which then asks the same URL for a stream of parts.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::response::sse::{KeepAlive, Sse};
use axum::response::{Html, IntoResponse, Response};
use axum::serve::ListenerExt;
use http::header::{self, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::address::{Address, Place};
use super::broadcast::{Broadcast, HEARTBEAT};
use super::door::{Door, Refusal};
use super::gather::Source;
use super::order::{self, Fields};
use super::screens;

const LONGEST_URL: usize = 2048;
const LARGEST_BODY: usize = 8192;
/// Each may hold a watch while it waits for the controller.
const REQUESTS_AT_ONCE: usize = 16;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'self'; form-action 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
    // Or nginx holds the stream back until its buffer is full.
    ("x-accel-buffering", "no"),
];
const ASSETS: [(&str, &str, &str); 6] = [
    ("assets/page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
    ("assets/page.js", "text/javascript; charset=utf-8", include_str!("assets/page.js")),
    ("assets/morph.js", "text/javascript; charset=utf-8", include_str!("assets/morph.js")),
    ("assets/wire.js", "text/javascript; charset=utf-8", include_str!("assets/wire.js")),
    ("assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("healthz", "text/plain", "ok\n"),
];

struct Server {
    door: Door,
    source: Arc<Source>,
    broadcast: Broadcast,
    requests: Semaphore,
}

pub async fn serve(listener: TcpListener, door: Door, source: Arc<Source>) -> io::Result<()> {
    axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router(door, source)).await
}

pub fn router(door: Door, source: Arc<Source>) -> Router {
    let (broadcast, requests) = (Broadcast::new(source.clone()), Semaphore::new(REQUESTS_AT_ONCE));
    Router::new().fallback(respond).with_state(Arc::new(Server { door, source, broadcast, requests }))
}

async fn respond(State(server): State<Arc<Server>>, request: Request) -> Response {
    let mut response = server.answer(request).await.into_response();
    let headers = HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

impl Server {
    async fn answer(&self, request: Request) -> Result<Response, Refusal> {
        let (request, body) = request.into_parts();
        self.door.check_site(&request.method, &request.headers)?;
        let (path, query) = (self.door.inside(request.uri.path()), request.uri.query().unwrap_or_default());
        if path.len() + query.len() > LONGEST_URL {
            return Err((StatusCode::URI_TOO_LONG, "The URL is longer than 2,048 bytes: shorten the search."));
        }
        let wants_a_stream = request.headers.get(header::ACCEPT).is_some_and(|kind| kind == "text/event-stream");
        match request.method {
            Method::GET if wants_a_stream => {
                self.door.check_token(&request.headers)?;
                let events = self.broadcast.join(Address::parse(path, query))?;
                Ok(Sse::new(events).keep_alive(KeepAlive::new().interval(HEARTBEAT)).into_response())
            }
            Method::GET | Method::HEAD => Ok(self.without_data(path)),
            Method::POST => {
                self.door.check_token(&request.headers)?;
                if self.source.is_read_only {
                    return Err((
                        StatusCode::FORBIDDEN,
                        "This copy is read-only: run echelon ui on your own machine to act.",
                    ));
                }
                let busy =
                    (StatusCode::TOO_MANY_REQUESTS, "Too many requests wait for their answers: try again in a moment.");
                let _turn = self.requests.try_acquire().map_err(|_| busy)?;
                let too_large = (StatusCode::PAYLOAD_TOO_LARGE, "The request is larger than 8 KiB.");
                self.act(path, &Fields::parse(&to_bytes(body, LARGEST_BODY).await.map_err(|_| too_large)?)).await
            }
            _ => Err((StatusCode::METHOD_NOT_ALLOWED, "The page takes only GET and POST.")),
        }
    }

    /// What needs no token, since it is the same for every fleet.
    fn without_data(&self, path: &str) -> Response {
        if let Some((_, kind, text)) = ASSETS.into_iter().find(|(name, ..)| *name == path) {
            return ([(header::CONTENT_TYPE, kind)], text).into_response();
        }
        let code = if Place::parse(path) == Place::Nowhere { StatusCode::NOT_FOUND } else { StatusCode::OK };
        (code, Html(screens::frame::empty(&self.door.base()).into_string())).into_response()
    }

    async fn act(&self, path: &str, fields: &Fields) -> Result<Response, Refusal> {
        let dialog = match (path, &self.source.simulation) {
            ("ask", _) => order::ask(&self.source.session, fields).await,
            ("act", _) => order::send(&self.source.session, fields).await,
            ("simulation", Some(simulation)) => {
                return Ok(match simulation.steer(fields).await {
                    Ok(done) => done.into_response(),
                    Err(error) => (StatusCode::BAD_REQUEST, format!("{error:#}")).into_response(),
                });
            }
            _ => return Err((StatusCode::NOT_FOUND, "The page takes no such request.")),
        };
        Ok(Html(screens::printable(screens::dialog::draw(&dialog))).into_response())
    }
}

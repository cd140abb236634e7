//! A small API server that plays both the hub and a member: it gets, lists, watches and patches.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use serde_json::{Value, json};
use testbed::manifests::merged;

pub const SECRET: &str = "/api/v1/namespaces/argocd/secrets/prod";

type Parameters = HashMap<String, String>;

#[derive(Default)]
pub struct Server {
    pub token: String,
    pub has_another_leader: bool,
    /// The answers to the next writes. After them, writes work.
    pub refusals: Vec<StatusCode>,
    /// It accepts writes, and stores nothing of them.
    pub loses_writes: bool,
    /// Each request to the member, such as `list pods`, with ` as USER` if it impersonated someone.
    pub requests: Vec<String>,
    /// Requests in that form.
    pub forbidden: Vec<&'static str>,
    /// Those that were accepted.
    pub writes: usize,
    pub watches: Vec<Watch>,
    /// By path.
    objects: BTreeMap<String, Value>,
    /// The path and the event of each version, from 1.
    history: Vec<(String, Value)>,
}

pub struct Watch {
    /// The start of the paths that it is about.
    pub scope: String,
    pub is_silent: bool,
    pub lines: UnboundedSender<String>,
}

impl Server {
    /// Returns its URL.
    pub async fn start(server: Arc<Mutex<Self>>) -> String {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(answer).with_state(server);
        tokio::spawn(async { axum::serve(listener, router).await });
        url
    }

    /// A merge patch. `null` deletes the object.
    pub fn edit(&mut self, path: &str, patch: &Value) {
        let old = self.objects.remove(path).unwrap_or_default();
        let version = (self.history.len() + 1).to_string();
        let identity = json!({"metadata": {"name": path.rsplit('/').next(), "resourceVersion": version}});
        let object = merged(if patch.is_null() { old } else { merged(old, patch) }, &identity);
        let event = json!({"type": if patch.is_null() { "DELETED" } else { "MODIFIED" }, "object": object});
        self.objects.extend((!patch.is_null()).then(|| (path.to_owned(), object)));
        self.watches.iter().for_each(|watch| watch.tell(path, &event));
        self.history.push((path.to_owned(), event));
    }

    pub fn count(&self, request: &str) -> usize {
        self.requests.iter().filter(|made| made.starts_with(request)).count()
    }

    pub fn open_watches(&self) -> usize {
        self.watches.iter().filter(|watch| !watch.lines.is_closed()).count()
    }

    /// As of a built-in kind, whose items do not say what they are.
    fn list(&self, scope: &str, parameters: &Parameters) -> Value {
        let number = |key| parameters.get(key).map_or(0, |text| text.parse().unwrap());
        let (from, limit) = (number("continue"), number("limit"));
        let all = self.objects.iter().filter(|(path, _)| path.starts_with(scope));
        let bare = |(_, object): (_, &Value)| merged(object.clone(), &json!({"apiVersion": null, "kind": null}));
        let onward = (all.clone().count() > from + limit).then(|| (from + limit).to_string());
        json!({
            "metadata": {"resourceVersion": self.history.len().to_string(), "continue": onward},
            "items": Vec::from_iter(all.skip(from).take(limit).map(bare)),
        })
    }

    fn watch(&mut self, scope: String, parameters: &Parameters) -> Response {
        let (lines, body) = unbounded();
        let watch = Watch { scope, is_silent: false, lines };
        let missed = self.history.iter().skip(parameters["resourceVersion"].parse().unwrap());
        missed.for_each(|(path, event)| watch.tell(path, event));
        self.watches.push(watch);
        Body::from_stream(body.map(Ok::<_, Infallible>)).into_response()
    }

    fn patch(&mut self, path: &str, patch: &Value) -> StatusCode {
        if let Some(code) = self.refusals.pop() {
            return code;
        } else if patch["metadata"]["resourceVersion"] != self.objects[path]["metadata"]["resourceVersion"] {
            return StatusCode::CONFLICT;
        } else if !self.loses_writes {
            self.edit(path, patch);
        }
        self.writes += 1;
        StatusCode::OK
    }
}

impl Watch {
    pub fn say(&self, line: impl std::fmt::Display) {
        let _ = self.lines.unbounded_send(format!("{line}\n"));
    }

    fn tell(&self, path: &str, event: &Value) {
        if path.starts_with(&self.scope) && !self.is_silent {
            self.say(event);
        }
    }
}

async fn answer(
    State(server): State<Arc<Mutex<Server>>>,
    method: Method,
    uri: Uri,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut server = server.lock().unwrap();
    let path = uri.path().trim_end_matches("/status");
    if path == SECRET {
        return server.objects[SECRET].to_string().into_response();
    }
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap());
    let sent = header("authorization").unwrap_or_default();
    // As a careless proxy would.
    let refuse = |code| (code, json!({"message": format!("no, {sent}")}).to_string()).into_response();
    let verb = match method {
        Method::PATCH => "patch",
        _ if parameters.contains_key("watch") => "watch",
        _ => "list",
    };
    let resource = path.rsplit('/').nth(usize::from(verb == "patch")).unwrap();
    let user = header("impersonate-user").map(|user| format!(" as {user}")).unwrap_or_default();
    let request = format!("{verb} {resource}{user}");
    server.requests.push(request.clone());
    let name = parameters.get("fieldSelector").and_then(|field| field.strip_prefix("metadata.name="));
    let scope = format!("{path}/{}", name.unwrap_or_default());
    match verb {
        _ if sent != format!("Bearer {}", server.token) => refuse(StatusCode::UNAUTHORIZED),
        _ if server.forbidden.contains(&request.as_str()) => refuse(StatusCode::FORBIDDEN),
        _ if path.contains("/v1beta1/") || path.contains("/argoproj.io/") => StatusCode::NOT_FOUND.into_response(),
        "list" => server.list(&scope, &parameters).to_string().into_response(),
        "watch" => server.watch(scope, &parameters),
        _ => match server.patch(path, &body.parse().unwrap()) {
            StatusCode::OK => server.objects[path].to_string().into_response(),
            code => refuse(code),
        },
    }
}

//! A stand-in for the API server, for fleets that a small machine's real one cannot hold.
//!
//! It lists in pages, watches, and honours resourceVersions, for one namespace and over plain
//! HTTP. It validates nothing and authorizes everyone.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::convert::Infallible;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::objects::timestamp;
use crate::Task;
use crate::json_api::{revision, text};

/// Changes that a watch may fall behind before it is told to list again.
const LOG_LENGTH: usize = 20_000;
/// The bearer token of the client whose writes are counted.
pub const COUNTED: &str = "echelon";

type Params = HashMap<String, String>;

pub struct MemoryServer {
    pub url: String,
    store: Arc<Store>,
    _task: Task,
}

#[derive(Default)]
struct Store(Mutex<Objects>);

#[derive(Default)]
struct Objects {
    version: u64,
    resources: HashMap<String, Resource>,
    writes: usize,
}

#[derive(Default)]
struct Resource {
    objects: BTreeMap<String, Arc<str>>,
    log: VecDeque<(u64, &'static str, Arc<str>)>,
    /// A watch from before this version has expired.
    compacted: u64,
    changed: watch::Sender<()>,
    /// Lists that were read to their end.
    lists: usize,
}

impl MemoryServer {
    pub async fn start() -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let store = Arc::<Store>::default();
        let routes = Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(store.clone());
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let _task = Task::spawn(async move { drop(axum::serve(listener, routes).await) });
        Ok(Self { url, store, _task })
    }

    /// Creates an object without a request.
    pub fn insert(&self, object: Value) -> Value {
        let plural = format!("{}s", text(&object, "/kind").to_lowercase());
        let mut object = born(object);
        self.store.lock().put(&plural, "ADDED", &mut object);
        object
    }

    pub fn writes(&self) -> usize {
        self.store.lock().writes
    }

    /// How many are open now, of all clients and resources.
    pub fn watches(&self) -> usize {
        self.store.lock().resources.values().map(|resource| resource.changed.receiver_count()).sum()
    }

    pub fn lists(&self, plural: &str) -> usize {
        self.store.lock().resource(plural).lists
    }

    /// Gives every object of a resource a new version that no watch sees, as after a long outage.
    pub fn change_unseen(&self, plural: &str) {
        let mut objects = self.store.lock();
        let Objects { version, resources, .. } = &mut *objects;
        let resource = resources.entry(plural.to_owned()).or_default();
        for json in resource.objects.values_mut() {
            *version += 1;
            if let Some((before, rest)) = json.split_once(r#""resourceVersion":""#) {
                let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
                *json = format!(r#"{before}"resourceVersion":"{version}{after}"#).into();
            }
        }
        resource.log.clear();
        resource.compacted = *version;
        resource.changed.send_replace(());
    }
}

impl Store {
    fn lock(&self) -> MutexGuard<'_, Objects> {
        self.0.lock().unwrap()
    }
}

impl Objects {
    fn resource(&mut self, plural: &str) -> &mut Resource {
        self.resources.entry(plural.to_owned()).or_default()
    }

    fn put(&mut self, plural: &str, event: &'static str, object: &mut Value) -> Arc<str> {
        self.version += 1;
        let version = self.version;
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let (name, json) = (text(object, "/metadata/name"), Arc::<str>::from(object.to_string()));
        let resource = self.resource(plural);
        match event {
            "DELETED" => resource.objects.remove(name),
            _ => resource.objects.insert(name.to_owned(), json.clone()),
        };
        resource.log.push_back((version, event, json.clone()));
        if resource.log.len() > LOG_LENGTH {
            resource.compacted = resource.log.pop_front().map_or(0, |(version, ..)| version);
        }
        resource.changed.send_replace(());
        json
    }

    /// The token of the next page is the first page's version and the last name.
    fn list(&mut self, plural: &str, params: &Params) -> String {
        let token = params.get("continue").and_then(|token| token.split_once(':'));
        let (version, after) =
            token.map_or((self.version.to_string(), ""), |(version, name)| (version.to_owned(), name));
        let limit = params.get("limit").and_then(|limit| limit.parse().ok()).unwrap_or(usize::MAX);
        let label = params.get("labelSelector").and_then(|selector| selector.split_once('='));
        let label = label.map(|(key, value)| format!(r#""{key}":"{value}""#)).unwrap_or_default();
        let resource = self.resource(plural);
        let rest = resource.objects.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let page: Vec<_> = rest.filter(|(_, json)| json.contains(&label)).take(limit).collect();
        let next = page.last().filter(|_| page.len() == limit).map(|(name, _)| format!("{version}:{name}"));
        let items: Vec<&str> = page.iter().map(|(_, json)| &***json).collect();
        let metadata = json!({"resourceVersion": version, "continue": next.as_deref().unwrap_or("")});
        let list =
            format!(r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{}]}}"#, items.join(","));
        // A list of one only asks where the server stands.
        resource.lists += usize::from(next.is_none() && limit > 1);
        list
    }

    fn create(&mut self, plural: &str, object: Value) -> Result<Arc<str>, StatusCode> {
        if self.resource(plural).objects.contains_key(text(&object, "/metadata/name")) {
            return Err(StatusCode::CONFLICT);
        }
        Ok(self.put(plural, "ADDED", &mut born(object)))
    }

    fn change(&mut self, plural: &str, name: &str, method: &Method, mut body: Value) -> Result<Arc<str>, StatusCode> {
        let json = self.resource(plural).objects.get(name).ok_or(StatusCode::NOT_FOUND)?;
        if method == Method::GET {
            return Ok(json.clone());
        }
        let mut object: Value = serde_json::from_str(json).unwrap_or_default();
        let version = revision(&object);
        match *method {
            Method::DELETE => return Ok(self.put(plural, "DELETED", &mut object)),
            // Only a status is ever replaced.
            Method::PUT => {
                object["metadata"]["resourceVersion"] = body["metadata"]["resourceVersion"].take();
                object["status"] = body["status"].take();
            }
            _ if body.is_array() => {
                let steps: json_patch::Patch = serde_json::from_value(body).map_err(|_| StatusCode::BAD_REQUEST)?;
                json_patch::patch(&mut object, &steps).map_err(|_| StatusCode::UNPROCESSABLE_ENTITY)?;
            }
            _ => json_patch::merge(&mut object, &body),
        }
        if revision(&object) != version {
            return Err(StatusCode::CONFLICT);
        }
        Ok(self.put(plural, "MODIFIED", &mut object))
    }
}

fn born(mut object: Value) -> Value {
    let metadata = &mut object["metadata"];
    metadata["uid"] = format!("{:036x}", fastrand::u128(..)).into();
    metadata["generation"] = 1.into();
    metadata["creationTimestamp"] = timestamp().into();
    object
}

async fn serve(
    State(store): State<Arc<Store>>,
    Query(params): Query<Params>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if uri.path().starts_with("/openapi/") {
        // Schemas that keep every field, as this server does.
        let schema = |kind| json!({"x-kubernetes-group-version-kind": [{"kind": kind}], "x-kubernetes-preserve-unknown-fields": true});
        let schemas = json!({"rollout": schema("ProgressiveRollout"), "policy": schema("RolloutPolicy"), "budget": schema("RolloutBudget"), "notifier": schema("RolloutNotifier")});
        return json!({"components": {"schemas": schemas}}).to_string().into_response();
    }
    let mut path = uri.path().split('/').skip_while(|segment| *segment != "namespaces").skip(2);
    let Some(plural) = path.next() else {
        // The one other call outside a namespace is the review of a permission.
        return json!({"metadata": {}, "spec": {}, "status": {"allowed": true}}).to_string().into_response();
    };
    if params.contains_key("watch") {
        return follow(store, plural.to_owned(), &params).into_response();
    }
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let is_counted =
        headers.get(header::AUTHORIZATION).is_some_and(|token| token.as_bytes().ends_with(COUNTED.as_bytes()));
    let mut objects = store.lock();
    objects.writes += usize::from(is_counted && method != Method::GET);
    let reply = match (path.next(), &method) {
        (None, &Method::GET) => return objects.list(plural, &params).into_response(),
        (None, _) => objects.create(plural, body),
        (Some(name), _) => objects.change(plural, name, &method, body),
    };
    match reply {
        Ok(json) => json.to_string().into_response(),
        Err(code) => (code, failure(code).to_string()).into_response(),
    }
}

fn follow(store: Arc<Store>, plural: String, params: &Params) -> Body {
    let number = |key: &str| params.get(key).and_then(|text| text.parse().ok());
    let end = tokio::time::sleep(Duration::from_secs(number("timeoutSeconds").unwrap_or(300)));
    let changes = store.lock().resource(&plural).changed.subscribe();
    let start = Some((store, plural, changes, number("resourceVersion").unwrap_or(0)));
    let batches = futures::stream::unfold(start, |state| async move {
        let (store, plural, mut changes, position) = state?;
        loop {
            let batch: Option<Vec<_>> = {
                let mut objects = store.lock();
                let Resource { log, compacted, .. } = objects.resource(&plural);
                let first = log.partition_point(|(version, ..)| *version <= position);
                (position >= *compacted).then(|| log.range(first..).take(100).cloned().collect())
            };
            let Some(batch) = batch else {
                return Some((event("ERROR", &failure(StatusCode::GONE).to_string()), None));
            };
            if let Some((last, ..)) = batch.last() {
                let lines = batch.iter().map(|(_, kind, json)| event(kind, json)).collect();
                return Some((lines, Some((store, plural, changes, *last))));
            }
            changes.changed().await.ok()?;
        }
    });
    Body::from_stream(batches.take_until(end).map(Ok::<String, Infallible>))
}

fn event(kind: &str, json: &str) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{json}}}\n")
}

fn failure(code: StatusCode) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": code.canonical_reason()})
}

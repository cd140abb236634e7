//! As much of Kubernetes' API as the page uses, answered from the simulated fleet. It listens on no port.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::StreamExt;
use http::{Method, StatusCode, Uri};
use serde_json::{Value, json};

use super::Simulation;
use crate::api::budget::BudgetStatus;
use crate::api::validate::SharedBudget;
use crate::cli::client::fleet::USUAL_ARGOCD_NAMESPACE;
use crate::model::{App, Time};
use crate::sim::rehearsal::live::Live;
use crate::store::{format, roster_data};

const ROLLOUTS: &str = "progressiverollouts";
const BUDGETS: &str = "rolloutbudgets";
const USUAL_WATCH_SECONDS: u64 = 300;

type Params = HashMap<String, String>;

/// The objects of a list or a watch.
#[derive(Clone)]
struct Selection {
    is_of_budgets: bool,
    name: Option<String>,
}

pub fn router(simulation: Simulation) -> Router {
    Router::new().fallback(serve).with_state(simulation)
}

async fn serve(
    State(simulation): State<Simulation>,
    Query(params): Query<Params>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    let path = Vec::from_iter(uri.path().split('/').map(str::to_owned));
    let name = path.last().cloned().unwrap_or_default();
    let found = match Vec::from_iter(path.iter().map(String::as_str))[..] {
        [.., "namespaces", namespace, _, _] if namespace != USUAL_ARGOCD_NAMESPACE => None,
        [.., "namespaces", _, ROLLOUTS, _] => {
            let patch: Value = serde_json::from_slice(&body).unwrap_or_default();
            let annotations = serde_json::from_value(patch["metadata"]["annotations"].clone()).unwrap_or_default();
            let answer = move |live: &mut Live| {
                // A request is answered before the lock is let go, so none can overwrite another, whatever version it names.
                if method == Method::PATCH {
                    live.annotate(&name, annotations)?;
                }
                live.rollouts(Some(&name), 0).first().map(|rollout| json!(rollout))
            };
            simulation.with(answer).await
        }
        [.., "namespaces", _, "controllerrevisions", _] => {
            simulation.with(move |live| Some(json!({"data": roster_data(&format::encode(live.roster(&name)?))}))).await
        }
        [.., "namespaces", _, "rolloutpolicies", _] => {
            simulation.with(move |live| Some(json!({"spec": live.policy(&name)?}))).await
        }
        [.., "namespaces", _, "applications", _] => simulation.with(move |live| live.app(&name).map(application)).await,
        [.., plural @ (ROLLOUTS | BUDGETS)] => {
            let name = params.get("fieldSelector").and_then(|it| it.strip_prefix("metadata.name=")).map(str::to_owned);
            let selection = Selection { is_of_budgets: plural == BUDGETS, name };
            if params.contains_key("watch") {
                return watch(simulation, selection, &params).into_response();
            }
            let (items, version) = simulation.with(move |live| selection.since(live, 0)).await;
            Some(json!({"metadata": {"resourceVersion": version.to_string()}, "items": items}))
        }
        [.., "selfsubjectreviews"] => Some(json!({"metadata": {}, "status": {"userInfo": {"username": "you"}}})),
        [.., "selfsubjectaccessreviews"] => Some(json!({"metadata": {}, "spec": {}, "status": {"allowed": true}})),
        _ => None,
    };
    let missing =
        json!({"status": "Failure", "code": 404, "message": "the simulation has no such object", "details": {}});
    found.map(Json).ok_or((StatusCode::NOT_FOUND, Json(missing))).into_response()
}

impl Selection {
    /// The objects that have changed since a version, and the version now. A budget changes only as its rollouts do.
    fn since(&self, live: &Live, version: u64) -> (Vec<Value>, u64) {
        let objects = match self.is_of_budgets {
            _ if live.version() <= version => Vec::new(),
            true => live.budgets().map(|(shared, status)| budget(shared, &status, live.version())).collect(),
            false => live.rollouts(self.name.as_deref(), version).iter().map(|rollout| json!(rollout)).collect(),
        };
        (objects, live.version())
    }
}

fn watch(simulation: Simulation, selection: Selection, params: &Params) -> Body {
    let number = |name: &str| params.get(name).and_then(|text| text.parse().ok());
    let end = tokio::time::sleep(Duration::from_secs(number("timeoutSeconds").unwrap_or(USUAL_WATCH_SECONDS)));
    let start = (simulation.clock.subscribe(), number("resourceVersion").unwrap_or(0));
    let lines = futures::stream::unfold(start, move |(mut ticks, version)| {
        let (simulation, selection) = (simulation.clone(), selection.clone());
        async move {
            ticks.changed().await.ok()?;
            let (objects, version) = simulation.with(move |live| selection.since(live, version)).await;
            let events = objects.iter().map(|object| format!("{}\n", json!({"type": "MODIFIED", "object": object})));
            Some((String::from_iter(events), (ticks, version)))
        }
    });
    Body::from_stream(
        lines.filter(|lines| std::future::ready(!lines.is_empty())).take_until(end).map(Ok::<_, Infallible>),
    )
}

/// Of the spec, the page reads only which rollouts it selects.
fn budget(budget: &SharedBudget, status: &BudgetStatus, version: u64) -> Value {
    let requirements = budget.rollouts.requirements().iter();
    let selector =
        Vec::from_iter(requirements.map(|it| json!({"key": it.key, "operator": it.operator, "values": it.values})));
    let metadata =
        json!({"name": budget.name, "namespace": USUAL_ARGOCD_NAMESPACE, "resourceVersion": version.to_string()});
    json!({"metadata": metadata, "spec": {"rollouts": {"selector": {"matchExpressions": selector}}}, "status": status})
}

/// Its health and its last sync, as Argo CD would store them.
fn application(app: &App) -> Value {
    let sources: Value = serde_json::from_str(app.sources.json()).unwrap_or_default();
    let history = Vec::from_iter(app.last_sync.iter().map(|sync| {
        json!({"source": sources[0], "revision": sync.target.revisions.first(), "deployedAt": Time::from_timestamp(sync.started, 0)})
    }));
    let status = json!({"health": {"status": format!("{:?}", app.health)}, "history": history});
    json!({"metadata": {"name": app.name}, "spec": {"source": sources[0]}, "status": status})
}

//! A webhook check's server, which answers as the test says and keeps what it was asked.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Json;
use axum::http::{HeaderMap, header};
use serde_json::{Value, json};

use crate::Task;

pub struct Webhook {
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: Task,
}

#[derive(Clone, Debug)]
pub struct WebhookCall {
    pub authorization: Option<String>,
    pub body: Value,
}

struct State {
    verdict: &'static str,
    calls: Vec<WebhookCall>,
}

impl Webhook {
    pub async fn start(verdict: &'static str) -> Result<Self> {
        let calls = Vec::new();
        let state = Arc::new(Mutex::new(State { verdict, calls }));
        let served = state.clone();
        let answer = async move |headers: HeaderMap, Json(body): Json<Value>| {
            let authorization = headers.get(header::AUTHORIZATION);
            let authorization = authorization.and_then(|it| Some(it.to_str().ok()?.to_owned()));
            let mut state = served.lock().unwrap();
            state.calls.push(WebhookCall { authorization, body });
            Json(json!({"verdict": state.verdict}))
        };
        let router = axum::Router::new().route("/gate", axum::routing::post(answer));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        Ok(Self {
            url: format!("http://{}/gate", listener.local_addr()?),
            state,
            _server: Task::spawn(async move { drop(axum::serve(listener, router).await) }),
        })
    }

    /// `Pass`, `Fail` or `Pending`.
    pub fn answer(&self, verdict: &'static str) {
        self.state.lock().unwrap().verdict = verdict;
    }

    pub fn calls(&self) -> Vec<WebhookCall> {
        self.state.lock().unwrap().calls.clone()
    }
}

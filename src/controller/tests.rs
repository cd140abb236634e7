//! The shell against an API server that is slow, busy or silent.

use std::sync::Mutex;

use axum::extract::Request;
use axum::response::IntoResponse;
use http::StatusCode;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::writes::{SHELF_LIFE, Writes};
use super::*;
use crate::argocd::{self, SimilarApps};
use crate::hub::{Kind, Patch};
use crate::model::Effect;

/// A server on loopback, where an object's name says how a request for it is answered.
struct Fixture {
    shell: Arc<Shell>,
    /// The name in each request that has arrived.
    names: Arc<Mutex<Vec<String>>>,
    arrived: Arc<Notify>,
}

impl Fixture {
    /// No turn to write is free.
    async fn start() -> Self {
        #[expect(deprecated, reason = "ring is the provider that echelon builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        let (names, arrived) = (Arc::<Mutex<Vec<String>>>::default(), Arc::new(Notify::new()));
        let (log, bell) = (names.clone(), arrived.clone());
        let router = axum::Router::new().fallback(async move |request: Request| {
            let name = request.uri().path().rsplit('/').next().unwrap().to_owned();
            let is_first = !log.lock().unwrap().contains(&name);
            log.lock().unwrap().push(name.clone());
            bell.notify_one();
            match name.as_str() {
                "silent" => std::future::pending().await,
                "busy-once" if is_first => StatusCode::TOO_MANY_REQUESTS.into_response(),
                name => name.parse().map_or(StatusCode::OK, |code| StatusCode::from_u16(code).unwrap()).into_response(),
            }
        });
        tokio::spawn(axum::serve(listener, router).into_future());

        let (metrics, leadership) = (Metrics::new("default", false).unwrap(), Leadership::sole());
        let client = Clients::connect(config.clone(), &metrics, &leadership).unwrap().client;
        let settings = workloads::Settings {
            argocd_namespace: "argocd".into(),
            allowed_commands: Vec::new(),
            may_write: Box::new(|| true),
            probe_interval: crate::workloads::PROBE_INTERVAL,
        };
        let shell = Shell {
            threads: Default::default(),
            hub: Hub::new(client.clone()),
            cache: Arc::default(),
            write_turns: Arc::new(Semaphore::new(0)),
            members: Members::new(config, settings).unwrap(),
            events: Events::new(Hub::new(client.clone())).0,
            courier: crate::notify::Courier::new(Vec::new(), client.clone()),
            ui_url: None,
            checker: Checker::new(Vec::new(), client),
            metrics,
            leadership,
        };
        Self { shell: Arc::new(shell), names, arrived }
    }

    fn names(&self) -> Vec<String> {
        self.names.lock().unwrap().clone()
    }

    async fn until_sent(&self, writes: &mut Writes, name: &str) {
        while !self.names().iter().any(|sent| sent == name) {
            tokio::select! {
                _ = writes.next() => {}
                () = self.arrived.notified() => {}
            }
        }
    }

    fn assert_counted(&self, code: &str, verb: &str, count: usize) {
        let text = self.shell.metrics.render().unwrap();
        assert!(
            text.contains(&format!(r#"{{code="{code}",resource="applications",verb="{verb}"}} {count}"#)),
            "{text}"
        );
    }
}

fn write_to(name: &str) -> Vec<Effect> {
    let app = json!({"metadata": {"name": name, "resourceVersion": "1"}}).to_string();
    vec![Effect::Terminate(Arc::new(argocd::app(&app, SimilarApps { previous: None, latest: None })))]
}

#[tokio::test]
async fn a_write_that_waits_for_its_turn_is_called_off_by_the_next_plan() {
    let fixture = Fixture::start().await;
    let mut writes = Writes::new(fixture.shell.clone(), "ns");
    writes.submit(write_to("drained"), Instant::now());
    tokio::task::yield_now().await;
    writes.submit(write_to("wanted"), Instant::now());
    fixture.shell.write_turns.add_permits(1);
    fixture.until_sent(&mut writes, "wanted").await;
    assert_eq!(fixture.names(), ["wanted"]);
}

#[tokio::test]
async fn a_write_from_an_old_view_is_not_sent_and_asks_for_a_new_plan() {
    let fixture = Fixture::start().await;
    let mut writes = Writes::new(fixture.shell.clone(), "ns");
    fixture.shell.write_turns.add_permits(1);
    writes.submit(write_to("expired"), Instant::now() - SHELF_LIFE);
    assert!(writes.retry_at().is_some());
    writes.submit(write_to("wanted"), Instant::now());
    fixture.until_sent(&mut writes, "wanted").await;
    assert_eq!(fixture.names(), ["wanted"]);
}

#[tokio::test]
async fn a_write_that_a_busy_server_turns_away_is_reported_and_not_sent_again() {
    let fixture = Fixture::start().await;
    for code in ["429", "503", "504"] {
        let answer = fixture.shell.hub.patch(Kind::APPLICATION, "ns", code, &Patch::Merge(json!({}))).await;
        assert_eq!(answer.unwrap_err().code, code.parse().ok());
        fixture.assert_counted(code, "patch", 1);
    }
    assert_eq!(fixture.names(), ["429", "503", "504"]);
}

#[tokio::test]
async fn a_read_is_tried_a_few_times_and_each_try_is_counted() {
    let fixture = Fixture::start().await;
    let hub = &fixture.shell.hub;
    hub.get(Kind::APPLICATION, "ns", "busy-once").await.unwrap();
    fixture.assert_counted("429", "get", 1);
    fixture.assert_counted("200", "get", 1);
    assert_eq!(hub.get(Kind::APPLICATION, "ns", "503").await.unwrap_err().code, Some(503));
    fixture.assert_counted("503", "get", 3);
}

#[tokio::test]
async fn a_request_that_is_given_up_is_counted() {
    let fixture = Fixture::start().await;
    tokio::select! {
        answer = fixture.shell.hub.get(Kind::APPLICATION, "ns", "silent") => panic!("{answer:?}"),
        () = fixture.arrived.notified() => {}
    }
    fixture.assert_counted("none", "get", 1);
}

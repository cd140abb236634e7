use std::sync::Mutex;

use axum::body::Bytes;
use axum::extract::Request;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use http::request::Parts;
use serde_json::{Value, json};

use super::*;
use crate::api::check::Bounds;
use crate::api::validate::resolve;
use crate::model::{CheckContext, CheckKey, Cluster};
use crate::outbound::MAX_REPLY_BYTES;

/// A server on loopback that plays Prometheus, a webhook and the API server's Secrets.
struct Server {
    url: String,
    requests: Arc<Mutex<Vec<(Parts, Bytes)>>>,
}

fn secret(name: &str) -> Option<Value> {
    let data: &[_] = match name {
        "token" | "unlabelled" => &[("token", "marked-token\n"), ("header.X-Scope-OrgID", "shop")],
        "basic" => &[("username", "oncall"), ("password", "marked-password")],
        "half" => &[("username", "oncall")],
        "two-lines" => &[("token", "marked\ntoken")],
        "host" => &[("header.Host", "elsewhere")],
        "bad-ca" => &[("ca.crt", "marked")],
        "misspelt" => &[("tokn", "marked")],
        _ => return None,
    };
    let data: Value = data.iter().map(|(key, value)| (*key, BASE64_STANDARD.encode(value))).collect();
    let labels = if name == "unlabelled" { json!({}) } else { json!({"echelon.dev/secret-type": "check"}) };
    Some(json!({"metadata": {"name": name, "labels": labels}, "data": data}))
}

async fn respond(request: &Parts) -> axum::response::Response {
    let json = |value: Value| axum::Json(value).into_response();
    let path = request.uri.path();
    if let Some(name) = path.strip_prefix("/api/v1/namespaces/team/secrets/") {
        let absent = json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
        return secret(name).map_or_else(|| (StatusCode::NOT_FOUND, json(absent)).into_response(), json);
    }
    match path {
        "/gates/api/v1/query" => json(vector(&["0.5"])),
        "/gates/google/api/v1/query" if request.uri.query().unwrap().contains("partial_response") => {
            let error =
                json!({"code": 400, "message": "Unknown name \"partial_response\": Cannot bind query parameter"});
            (StatusCode::BAD_REQUEST, json(json!({"error": error}))).into_response()
        }
        "/gates/google/api/v1/query" => json(vector(&["0.5"])),
        "/gates/moved" => (StatusCode::TEMPORARY_REDIRECT, [("location", "/private")]).into_response(),
        "/gates/huge" => vec![b' '; MAX_REPLY_BYTES + 1].into_response(),
        "/gates/silent" => std::future::pending().await,
        "/gates/echo" => json(
            json!({"verdict": "Fail", "message": format!("\u{1b}{}", request.headers["authorization"].to_str().unwrap())}),
        ),
        _ => json(json!({"verdict": "Pass"})),
    }
}

impl Server {
    async fn start() -> Self {
        #[expect(deprecated, reason = "ring is the provider that echelon builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let log = requests.clone();
        let router = axum::Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            log.lock().unwrap().push((head.clone(), body));
            respond(&head).await
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, requests }
    }

    /// It may call what is under `/gates`.
    fn checker(&self) -> Checker {
        let hub = kube::Client::try_from(kube::Config::new(self.url.parse().unwrap())).unwrap();
        Checker::new(vec![format!("{}/gates", self.url).parse().unwrap()], hub)
    }

    fn webhook(&self, path: &str, secret: Option<&str>) -> Value {
        json!({"webhook": {"url": format!("{}{path}", self.url), "secretRef": secret.map(|name| json!({"name": name}))}})
    }

    fn paths(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|(head, _)| head.uri.path().to_owned()).collect()
    }

    fn last(&self) -> (Parts, Bytes) {
        self.requests.lock().unwrap().last().unwrap().clone()
    }
}

fn strategy(mut check: Value) -> Strategy {
    check["name"] = "smoke".into();
    let spec = json!({"applicationSelector": {}, "stages": [{"name": "canary", "checks": [check]}]});
    resolve(&serde_json::from_value(spec).unwrap(), None).unwrap()
}

fn call(check: Value, cluster: Option<&str>) -> CheckCall {
    let context = CheckContext {
        namespace: "team".into(),
        rollout: "web".into(),
        run: 7,
        stage: "canary".into(),
        split: None,
        pins: serde_json::from_value(json!([{"repository": "r", "targetRevision": "main", "revision": "abc"}]))
            .unwrap(),
        clusters: vec!["a".into(), "b".into()],
    };
    CheckCall {
        key: CheckKey { run: 7, check: 0, subject: String::new() },
        check: Arc::new(strategy(check).stages[0].checks[0].clone()),
        context: Arc::new(context),
        cluster: cluster.map(|name| Arc::new(Cluster { name: name.into(), ..Cluster::default() })),
        app: None,
    }
}

fn vector(values: &[&str]) -> Value {
    let series =
        values.iter().enumerate().map(|(pod, value)| json!({"metric": {"pod": pod.to_string()}, "value": [1, value]}));
    json!({"status": "success", "data": {"resultType": "vector", "result": series.collect::<Value>()}})
}

fn reply(status: u16, body: &Value) -> Reply {
    Reply { status: StatusCode::from_u16(status).unwrap(), body: body.to_string().into(), ..Reply::default() }
}

fn show(outcome: Outcome) -> String {
    let (verdict, value) = outcome.unwrap_or_else(|why| (Verdict::NoAnswer, why));
    format!("{verdict:?}: {value}")
}

#[test]
fn every_series_must_pass_and_silence_is_never_a_pass() {
    let data = |kind: &str, result: Value| json!({"status": "success", "data": {"resultType": kind, "result": result}});
    let cases = [
        (200, vector(&["1"]), "Pass: 1"),
        (200, data("scalar", json!([1, "0"])), "Pass: 0"),
        (200, vector(&["0.5", "0.9"]), "Pass: 0.9 for {pod=\"1\"}, the worst of 2"),
        (200, vector(&["0.5", "1.5", "3"]), "Fail: 3 for {pod=\"2\"}"),
        (200, vector(&["-0.1"]), "Fail: -0.1"),
        (200, vector(&["+Inf"]), "Fail: inf"),
        (200, vector(&["NaN", "2"]), "Fail: 2"),
        (200, vector(&["0.5", "NaN"]), "NoAnswer: NaN"),
        (200, vector(&[]), "NoAnswer: no data"),
        (200, data("vector", json!([{"histogram": []}])), "NoAnswer: NaN"),
        (200, data("matrix", json!([])), "NoAnswer: query: must give a scalar"),
        (200, json!({"ok": true}), "NoAnswer: the reply is not one of Prometheus"),
        (
            400,
            json!({"status": "error", "error": "parse error"}),
            "NoAnswer: query: Prometheus refused it: parse error",
        ),
        (503, vector(&["0.5"]), "NoAnswer: HTTP 503"),
    ];
    for (status, body, want) in cases {
        let got = show(prometheus::judge(&reply(status, &body), Bounds { min: Some(0.0), max: Some(1.0) }));
        assert!(got.starts_with(want), "{body}: {got}");
    }
    for (value, min, max) in [("+Inf", Some(0.99), None), ("-Inf", None, Some(1.0))] {
        let got = show(prometheus::judge(&reply(200, &vector(&[value])), Bounds { min, max }));
        assert!(got.starts_with("NoAnswer"), "{value}: {got}");
    }
}

#[test]
fn a_result_that_lacks_data_is_no_answer() {
    let cases = [
        ("0", "isPartial", json!(true), "NoAnswer: the store has only part"),
        ("2", "isPartial", json!(true), "NoAnswer: the store has only part"),
        ("0", "isPartial", json!(false), "Pass"),
        ("0", "warnings", json!(["store eu-1 is down"]), "NoAnswer: data may be missing: store eu-1 is down"),
        ("0", "warnings", json!(["PromQL warning: encountered a mix of histograms and floats"]), "NoAnswer"),
        ("0", "warnings", json!(["PromQL info: metric might not be a counter", "remote_read: EOF"]), "NoAnswer"),
        ("0", "warnings", json!(["PromQL info: metric might not be a counter"]), "Pass"),
        ("0", "infos", json!(["PromQL info: metric might not be a counter"]), "Pass"),
        ("0", "warnings", json!(null), "Pass"),
        ("0", "warnings", json!("not a list"), "NoAnswer"),
    ];
    for (value, key, remark, want) in cases {
        let mut body = vector(&[value]);
        body[key] = remark;
        let got = show(prometheus::judge(&reply(200, &body), Bounds { min: None, max: Some(1.0) }));
        assert!(got.starts_with(want), "{body}: {got}");
    }
}

#[tokio::test]
async fn only_a_store_that_refuses_partial_response_is_asked_without_it() {
    let server = Server::start().await;
    for (path, is_sent) in [("/gates", true), ("/gates/google", false)] {
        let check = json!({"prometheus": {"url": format!("{}{path}", server.url), "query": "up", "max": 1}});
        let answer = server.checker().call(&call(check, None)).await;
        assert_eq!(answer, CheckAnswer { verdict: Verdict::Pass, value: "0.5".into() }, "{path}");
        assert_eq!(server.last().0.uri.query().unwrap().contains("partial_response=false"), is_sent, "{path}");
    }
}

#[test]
fn a_webhook_must_say_its_verdict() {
    let cases = [
        (200, json!({"verdict": "Pass"}), "Pass: pass"),
        (200, json!({"verdict": "fail", "message": "3 of 40 tests"}), "Fail: 3 of 40 tests"),
        (202, json!({"verdict": "Pending"}), "NoAnswer: not yet"),
        (200, json!({}), "NoAnswer: the reply must be JSON"),
        (200, json!({"verdict": "ok"}), "NoAnswer: the reply must be JSON"),
        (500, json!({"verdict": "Pass"}), "NoAnswer: HTTP 500"),
    ];
    for (status, body, want) in cases {
        let got = show(webhook::judge(&reply(status, &body)));
        assert!(got.starts_with(want), "{body}: {got}");
    }
}

#[test]
fn a_prefix_allows_whole_hosts_and_whole_segments() {
    let cases = [
        ("https://ci.test/gates", "https://CI.test:443/gates/a?b", true),
        ("https://ci.test/gates/", "https://ci.test/gates", true),
        ("https://ci.test/gates", "https://ci.test/gates/a%2Fb", true),
        ("https://ci.test/gates", "https://ci.test/gates-admin", false),
        ("https://ci.test/gates", "https://ci.test/gates/../admin", false),
        ("https://ci.test/gates", "https://ci.test/gates/%2e%2e/admin", false),
        ("https://ci.test/gates", "https://ci.test/gates/..%2fadmin", false),
        ("https://ci.test/gates", "https://ci.test/gates/..;/admin", false),
        ("https://ci.test", "https://ci.test.other.test/", false),
        ("https://ci.test", "https://ci.test@other.test/", false),
        ("https://ci.test", "https://ci.test:8443/", false),
        ("https://ci.test", "http://ci.test:443/", false),
        ("https://*.ci.test", "https://eu.west.ci.test/", true),
        ("https://*.ci.test", "https://ci.test/", false),
        ("https://*.ci.test", "https://otherci.test/", false),
    ];
    for (prefix, url, want) in cases {
        assert_eq!(prefix.parse::<UrlPrefix>().unwrap().allows(&url.parse().unwrap()), want, "{prefix} {url}");
    }
    for bad in [
        "ci.test",
        "*",
        "https://*",
        "https://a*.test",
        "https://ci.test/*",
        "https://u@ci.test",
        "https://ci.test/?a",
        "file:///",
    ] {
        assert!(bad.parse::<UrlPrefix>().is_err(), "{bad}");
    }
}

#[tokio::test]
async fn a_query_carries_its_cluster_and_its_secret() {
    let server = Server::start().await;
    let check = json!({"prometheus": {
        "url": format!("{}/gates/", server.url), "query": "up{c=\"${cluster}\"}", "max": 1, "secretRef": {"name": "token"},
    }});
    let answer = server.checker().call(&call(check, Some("a\"&b"))).await;
    assert_eq!(answer, CheckAnswer { verdict: Verdict::Pass, value: "0.5".into() });
    let (head, _) = server.last();
    let (_, query) = url::form_urlencoded::parse(head.uri.query().unwrap().as_bytes()).next().unwrap();
    assert_eq!(query, r#"up{c="a\"&b"}"#);
    assert_eq!([&head.headers["authorization"], &head.headers["x-scope-orgid"]], ["Bearer marked-token", "shop"]);
}

#[tokio::test]
async fn a_webhook_is_told_about_the_run() {
    let server = Server::start().await;
    let answer = server.checker().call(&call(server.webhook("/gates/smoke", Some("basic")), None)).await;
    assert_eq!(answer.verdict, Verdict::Pass);
    let (head, body) = server.last();
    let want = json!({
        "namespace": "team", "rollout": "web", "run": 7, "stage": "canary", "check": "smoke", "clusters": ["a", "b"],
        "pins": [{"repository": "r", "targetRevision": "main", "revision": "abc"}],
    });
    assert_eq!(serde_json::from_slice::<Value>(&body).unwrap(), want);
    assert_eq!(head.headers["authorization"], format!("Basic {}", BASE64_STANDARD.encode("oncall:marked-password")));
}

#[tokio::test]
async fn a_call_stays_within_its_bounds() {
    let server = Server::start().await;
    let cases = [
        ("/private", None, "is not allowed", false),
        ("/${cluster}/smoke", Some("private"), "is not allowed", false),
        ("/gates/${cluster}", Some("../private"), "is not allowed", false),
        ("/gates/${labels.team}", Some("a"), "${labels.team} has no value", false),
        ("/gates/moved", None, "redirects are not followed", true),
        ("/gates/huge", None, "larger than 1 MiB", true),
    ];
    let checker = server.checker();
    for (path, cluster, want, is_called) in cases {
        server.requests.lock().unwrap().clear();
        let CheckAnswer { verdict, value } = checker.call(&call(server.webhook(path, None), cluster)).await;
        assert!(verdict == Verdict::NoAnswer && value.contains(want), "{path}: {value}");
        assert_eq!(server.paths(), Vec::from_iter(is_called.then_some(path)));
    }
    let impatient = Checker { timeout: Duration::from_millis(20), ..checker };
    let answer = impatient.call(&call(server.webhook("/gates/silent", None), None)).await;
    assert_eq!(answer, CheckAnswer { verdict: Verdict::NoAnswer, value: "no reply within 20ms".into() });
}

#[tokio::test]
async fn an_echoed_credential_is_not_shown() {
    let server = Server::start().await;
    let checker = server.checker();
    for secret in ["token", "basic"] {
        let answer = checker.call(&call(server.webhook("/gates/echo", Some(secret)), None)).await;
        assert_eq!(answer, CheckAnswer { verdict: Verdict::Fail, value: " ***".into() });
    }
}

#[tokio::test]
async fn what_cannot_be_called_is_named_beforehand() {
    let server = Server::start().await;
    let checker = server.checker();
    let cases = [
        ("/gates/a", Some("token"), ""),
        ("/${cluster}/a", None, ""),
        ("/private/${cluster}", None, "spec.stages[0].checks[0].webhook.url: http://127.0.0.1"),
        ("/private?token=marked", None, "/private is not allowed; add it to the controller's --allow-check-url"),
        ("/gates/a", Some("absent"), "webhook.secretRef: Secret team/absent is missing, or lacks the label"),
        ("/gates/a", Some("unlabelled"), "Secret team/unlabelled is missing, or lacks the label"),
        ("/gates/a", Some("half"), "either token, or username and password"),
        ("/gates/a", Some("two-lines"), "line break"),
        ("/gates/a", Some("host"), "may not set header.Host"),
        ("/gates/a", Some("bad-ca"), "no PEM certificate"),
        ("/gates/a", Some("misspelt"), "has none of the keys"),
    ];
    for (path, secret, want) in cases {
        let check = server.webhook(path, secret);
        let errors = checker.preflight("team", &strategy(check.clone())).await;
        let said: String = errors.iter().map(ToString::to_string).collect();
        assert!(
            said.contains(want) && said.is_empty() == want.is_empty() && !said.contains("marked"),
            "{check}: {said}"
        );
        if !want.is_empty() {
            assert_eq!(checker.call(&call(check, Some("a"))).await.verdict, Verdict::NoAnswer);
        }
    }
    assert!(server.paths().iter().all(|path| path.contains("/secrets/")), "{:?}", server.paths());
}

#[test]
fn one_rollout_cannot_take_every_slot() {
    let slots = Slots::default();
    let take_all = |rollout| {
        let free = std::iter::from_fn(|| slots.acquire("team", rollout).now_or_never());
        free.take(1000).collect::<Vec<_>>()
    };
    let mut held = Vec::from(["a", "b", "c", "d", "e"].map(take_all));
    assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [64, 64, 64, 64, 0]);
    held.remove(0);
    assert_eq!(take_all("e").len(), 64);
}

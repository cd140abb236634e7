//! The service, against a small server that plays both the hub and a member.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::Utc;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::kinds::tests::{merged, template};
use super::*;
use crate::model::{Cluster, ObjectRef, WorkloadKind, WorkloadState, WorkloadVerb};

const SECRET: &str = "/api/v1/namespaces/argocd/secrets/prod";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/shop/deployments/web";
const ROLLOUT: &str = "/apis/rollouts.kruise.io/v1alpha1/namespaces/shop/rollouts/web";
const TRACKING: &str = "argocd.argoproj.io/tracking-id";

#[derive(Default)]
struct Server {
    objects: HashMap<String, Value>,
    token: String,
    /// The answers to the next writes. After them, writes work.
    refusals: Vec<StatusCode>,
    writes: usize,
    has_another_leader: bool,
    reads: usize,
    /// The method of each request that impersonated someone, and whom.
    impersonated: Vec<String>,
}

async fn answer(
    State(server): State<Arc<Mutex<Server>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    let mut server = server.lock().unwrap();
    let path = uri.path().trim_end_matches("/status");
    let sent = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
    // As a careless proxy would.
    let refuse = |code| (code, json!({"message": format!("no, {sent}")}).to_string());
    if path != SECRET && sent != format!("Bearer {}", server.token) {
        return refuse(StatusCode::UNAUTHORIZED);
    }
    let Some(mut object) = server.objects.get(path).cloned() else {
        let served = path.contains("/apps/v1/") || path.contains("/v1alpha1/") || path == SECRET;
        let details = json!({"details": {"name": served.then_some("web")}});
        return (StatusCode::NOT_FOUND, details.to_string());
    };
    server.reads += 1;
    server.impersonated.extend(headers.get("impersonate-user").map(|user| format!("{method} {user:?}")));
    if method == Method::PATCH {
        if let Some(code) = server.refusals.pop() {
            return refuse(code);
        }
        server.writes += 1;
        object = merged(object, &serde_json::from_str(&body).unwrap());
        server.objects.insert(path.to_owned(), object.clone());
    }
    (StatusCode::OK, object.to_string())
}

/// The app `web` in the cluster `prod`: a Kruise Rollout of v1alpha1 that waits at step 1.
struct Stage {
    server: Arc<Mutex<Server>>,
    url: String,
    observer: Observer,
    woken: Arc<Notify>,
    app: App,
    access: Access,
    /// The name of the cluster's secret, if it has one.
    secret: &'static str,
}

impl Stage {
    async fn new() -> Self {
        let server = Arc::<Mutex<Server>>::default();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(answer).with_state(server.clone());
        tokio::spawn(async { axum::serve(listener, router).await });

        let mut hub = kube::Config::new(url.parse().unwrap());
        hub.root_cert = Some(Vec::new());
        hub.auth_info.token = Some("MARK-hub".into());
        let state = server.clone();
        let may_write = Box::new(move || !state.lock().unwrap().has_another_leader);
        let settings = Settings { argocd_namespace: "argocd".into(), allowed_commands: vec!["sh".into()], may_write };
        let woken = Arc::new(Notify::new());
        let wake = woken.clone();
        let members = Members::new(hub, settings).unwrap();
        let app = json!({"metadata": {"name": "web"}, "spec": {"project": "shop", "destination": {"name": "prod", "namespace": "shop"}}});
        let mut app = crate::argocd::app(&app.to_string(), Default::default());
        app.workloads = [WorkloadKind::Deployment, WorkloadKind::KruiseRollout].map(named).into();
        let stage = Self {
            server,
            url,
            observer: members.observer("argocd", "uid", move || wake.notify_one()),
            woken,
            app,
            access: Access::default(),
            secret: "prod",
        };
        stage.server().token = "MARK-token".into();
        stage.set_config(json!({"bearerToken": "MARK-token\n"}));
        stage.edit(DEPLOYMENT, json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"annotations": {TRACKING: "web:apps/Deployment:shop/web", "rollouts.kruise.io/in-progressing": "{}"}},
            "spec": {"template": template("v2")},
        }));
        stage.edit(
            ROLLOUT,
            json!({
                "metadata": {"labels": {"app.kubernetes.io/instance": "web"}},
                "spec": {
                    "objectRef": {"workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
                    "strategy": {"canary": {"steps": [{"weight": 20}]}},
                },
                "status": {
                    "phase": "Progressing", "conditions": [{"type": "Progressing", "reason": "InRolling"}],
                    "canaryStatus": {"currentStepIndex": 1, "currentStepState": "StepPaused"},
                },
            }),
        );
        stage
    }

    fn server(&self) -> std::sync::MutexGuard<'_, Server> {
        self.server.lock().unwrap()
    }

    /// `null` deletes the object.
    fn edit(&self, path: &str, patch: Value) {
        let objects = &mut self.server().objects;
        let object = merged(objects.remove(path).unwrap_or_default(), &patch);
        objects.extend(object.is_object().then(|| (path.to_owned(), object)));
    }

    fn set_config(&self, config: Value) {
        let config = match config {
            Value::String(text) => text,
            config => merged(json!({"tlsClientConfig": {"insecure": true}}), &config).to_string(),
        };
        let data = json!({"server": BASE64.encode(&self.url), "config": BASE64.encode(config)});
        self.edit(SECRET, json!({"metadata": {}, "data": data}));
    }

    /// Sets argocd-cm, and the destinationServiceAccounts of the app's project.
    fn set_argocd(&mut self, data: Value, accounts: Value) {
        let project = json!({"metadata": {"name": "shop"}, "spec": {"destinationServiceAccounts": accounts}});
        let settings = crate::argocd::settings(&json!({"data": data}).to_string());
        self.access = Access::new([crate::argocd::project(&project.to_string())].iter(), &settings);
    }

    /// Plans once, and waits to be woken for a fresh reading of which `wanted` holds.
    async fn read_until(&mut self, verbs: &[WorkloadVerb], wanted: impl Fn(&Reading) -> bool) -> Reading {
        let observe = Observe { app: "web".into(), fresh_after: Utc::now(), batches: Vec::new(), revisions: false };
        let action = |verb: &WorkloadVerb| WorkloadAction {
            app: "web".into(),
            object: named(WorkloadKind::KruiseRollout),
            template: history::identity(&template("v2")),
            verb: verb.clone(),
        };
        let cluster =
            Cluster { name: "prod".into(), secret: self.secret.into(), server: self.url.clone(), ..Cluster::default() };
        let (fresh_after, actions) = (observe.fresh_after, Vec::from_iter(verbs.iter().map(action)));
        let (apps, clusters) = ([Arc::new(self.app.clone())], Clusters::new([Arc::new(cluster)]));
        self.observer.update(&[observe], &actions, &apps, &clusters, &self.access);
        loop {
            let woken = tokio::time::timeout(Duration::from_secs(60), self.woken.notified()).await;
            let reading = self.observer.readings().remove("web");
            assert!(woken.is_ok(), "never woken after {reading:?}");
            if let Some(reading) = reading.filter(|r| r.read_at >= fresh_after && wanted(r)) {
                assert!(!format!("{reading:?}").contains("MARK"), "{reading:?}");
                return reading;
            }
        }
    }

    async fn read(&mut self) -> Reading {
        self.read_until(&[], |_| true).await
    }
}

fn named(kind: WorkloadKind) -> ObjectRef {
    ObjectRef { kind, namespace: "shop".into(), name: "web".into() }
}

fn is(state: WorkloadState) -> impl Fn(&Reading) -> bool {
    move |reading| reading.workloads.iter().map(|w| w.state).eq([state])
}

fn exec(script: &str) -> Value {
    json!({"execProviderConfig": {"command": "sh", "args": ["-c", script], "env": {"TOKEN": "MARK-token", "PATH": "/nowhere"}}})
}

#[tokio::test]
async fn the_planner_is_woken_for_news_and_for_freshness_and_for_nothing_else() {
    let mut stage = Stage::new().await;
    let first = stage.read_until(&[], is(WorkloadState::Waiting)).await;
    assert_eq!(first.workloads[0].template_holder, named(WorkloadKind::Deployment));
    let second = stage.read().await;
    assert_eq!(second.workloads, first.workloads, "`since` stands still");

    let reads = stage.server().reads;
    testbed::wait::until("it reads on", || stage.server().reads > reads + 4).await.unwrap();
    assert!(futures::FutureExt::now_or_never(stage.woken.notified()).is_none());
}

#[tokio::test]
async fn an_approval_outlasts_a_conflict_and_a_controller_that_overwrites_it() {
    let mut stage = Stage::new().await;
    stage.server().refusals = vec![StatusCode::CONFLICT; 2];
    let approve = [WorkloadVerb::Approve { step: 1 }];
    let reading = stage.read_until(&approve, is(WorkloadState::Moving)).await;
    assert_eq!((reading.write_error, stage.server().writes), (None, 1));

    stage.edit(ROLLOUT, json!({"status": {"canaryStatus": {"currentStepState": "StepPaused"}}}));
    stage.read_until(&approve, is(WorkloadState::Moving)).await;
    assert_eq!(stage.server().writes, 2);
}

#[tokio::test]
async fn a_replica_that_has_lost_its_lease_writes_to_no_member() {
    let mut stage = Stage::new().await;
    stage.server().has_another_leader = true;
    let reading = stage.read_until(&[WorkloadVerb::Approve { step: 1 }], |r| r.write_error.is_some()).await;
    assert!(reading.write_error.unwrap().contains("does not hold the lease"));
    assert_eq!(stage.server().writes, 0);
}

#[tokio::test]
async fn a_forbidden_write_keeps_its_cause_and_a_withdrawn_one_is_never_made() {
    let mut stage = Stage::new().await;
    stage.server().refusals = vec![StatusCode::FORBIDDEN; 100];
    let approve = [WorkloadVerb::Approve { step: 1 }];
    let reading = stage.read_until(&approve, |r| r.write_error.is_some()).await;
    assert_eq!(
        reading.write_error.unwrap(),
        "cluster prod: cannot write to KruiseRollout shop/web: 403 Forbidden, no, Bearer ***: \
         grant that to the credentials that Argo CD has for the cluster"
    );
    stage.read_until(&[], |r| r.write_error.is_none()).await;
    stage.server().refusals.clear();
    stage.read().await;
    assert_eq!(stage.server().writes, 0);
}

#[tokio::test]
async fn once_a_person_has_lifted_echelons_suspension_their_next_one_is_their_own() {
    let mut stage = Stage::new().await;
    let pause = |paused| json!({"spec": {"strategy": {"paused": paused}}});
    stage.read_until(&[WorkloadVerb::Suspend], is(WorkloadState::Held)).await;
    stage.read().await;
    stage.edit(ROLLOUT, pause(false));
    stage.read_until(&[], is(WorkloadState::Waiting)).await;
    stage.read().await;

    stage.edit(ROLLOUT, pause(true));
    let reading = stage.read_until(&[], is(WorkloadState::Held)).await;
    assert_eq!(reading.workloads[0].suspended_by, None);
}

#[tokio::test]
async fn what_is_not_the_apps_own_is_left_alone_with_a_note() {
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    for (path, patch, note) in [
        (DEPLOYMENT, annotated(TRACKING, "other:apps/Deployment:shop/web"), "belongs to Application \"other\""),
        (DEPLOYMENT, annotated(TRACKING, "team_web:apps/Deployment:shop/web"), "belongs to Application"),
        (DEPLOYMENT, annotated(TRACKING, "web:apps/Deployment:shop/original"), "no tracking mark of its own"),
        (ROLLOUT, json!({"metadata": {"labels": {"app.kubernetes.io/instance": "other"}}}), "belongs to"),
        (ROLLOUT, annotated("echelon.dev/skip-resume", "true"), "remove its annotation"),
        (DEPLOYMENT, annotated("controller.core.oam.dev/skip-resume", "true"), "remove its annotation"),
        (DEPLOYMENT, Value::Null, "Deployment shop/web does not exist"),
        (ROLLOUT, Value::Null, "is left to the Kruise Rollout that controls it"),
        (ROLLOUT, json!({"spec": {"disabled": true}}), "is disabled"),
        (
            ROLLOUT,
            json!({"spec": {"objectRef": {"workloadRef": {"name": "api"}}}}),
            "is no workload of Application web",
        ),
    ] {
        let mut stage = Stage::new().await;
        stage.edit(path, patch);
        let verbs = [WorkloadVerb::Approve { step: 1 }, WorkloadVerb::Suspend];
        stage.read_until(&verbs, |_| true).await;
        let reading = stage.read_until(&verbs, |_| true).await;
        let noted = |said: &String| said.starts_with("cluster prod: ") && said.contains(note);
        assert!(reading.notes.iter().any(noted), "{note}: {reading:?}");
        assert_eq!((reading.workloads.len(), stage.server().writes), (0, 0), "{note}");
    }
}

#[tokio::test]
async fn a_missing_crd_is_told_from_a_missing_object() {
    let mut stage = Stage::new().await;
    stage.app.workloads = [named(WorkloadKind::CloneSet)].into();
    assert!(stage.read().await.notes[0].contains("does not exist"));

    stage.edit(ROLLOUT, json!({"spec": {"objectRef": {"workloadRef": {"apiVersion": "apps/v9"}}}}));
    stage.app.workloads = [WorkloadKind::KruiseRollout, WorkloadKind::Deployment].map(named).into();
    assert!(stage.read().await.notes[0].contains("apps/v9 is not served: install its CRD"));
}

#[tokio::test]
async fn broken_credentials_are_named_and_never_quoted() {
    let tls = |fields: Value| json!({"tlsClientConfig": fields});
    let garbage = BASE64.encode("MARK");
    for (config, cause) in [
        (json!("{\"bearerToken\": MARK}"), "not JSON: correct it at line 1, column 17"),
        (json!({"bearerToken": "MARK-stale"}), "rejects its credentials"),
        (json!({"bearerToken": "MARK\u{1}"}), "token, certificate or key that cannot be used"),
        (tls(json!({"keyData": "MARK!"})), "keyData that is not base64"),
        (tls(json!({"keyData": garbage})), "only one of certData and keyData"),
        (tls(json!({"keyData": garbage, "certData": garbage})), "cannot be used"),
        (tls(json!({"insecure": false, "caData": garbage})), "caData that holds no certificate"),
        (json!({"proxyUrl": "ftp://user:MARK@127.0.0.1"}), "proxyUrl that cannot be used"),
        (json!({"execProviderConfig": {"command": "/bin/sh", "args": ["MARK"]}}), "--allow-exec-command \"/bin/sh\""),
        (json!({"execProviderConfig": {"command": "sh", "env": {"LD_PRELOAD": "MARK"}}}), "remove the LD_ variables"),
        (exec("echo $TOKEN; echo $TOKEN >&2; exit 3"), "failed (exit status: 3)"),
        (exec("echo $TOKEN"), "printed no ExecCredential"),
    ] {
        let mut stage = Stage::new().await;
        stage.set_config(config);
        let error = stage.read().await.read_error.unwrap_or_default();
        assert!(error.starts_with("cluster prod: cannot read KruiseRollout shop/web: "), "{error}");
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[tokio::test]
async fn a_rotated_secret_is_followed_also_to_a_command() {
    let mut stage = Stage::new().await;
    stage.read_until(&[], is(WorkloadState::Waiting)).await;
    stage.server().token = "MARK-token-2".into();
    stage.read_until(&[], |reading| reading.read_error.is_some()).await;
    stage.set_config(exec(r#"echo "{\"status\": {\"token\": \"$TOKEN-2\"}}""#));
    stage.read_until(&[], is(WorkloadState::Waiting)).await;
}

#[tokio::test]
async fn the_in_cluster_destination_is_the_hub_with_the_secrets_token_or_else_echelons_own() {
    for (secret, config, token) in [
        ("", json!({}), "MARK-hub"),
        ("prod", json!({}), "MARK-hub"),
        ("prod", json!({"bearerToken": "MARK-own"}), "MARK-own"),
    ] {
        let mut stage = Stage::new().await;
        (stage.secret, stage.url) = (secret, crate::model::IN_CLUSTER_SERVER.into());
        stage.set_config(config);
        stage.server().token = token.into();
        let reading = stage.read().await;
        assert!(is(WorkloadState::Waiting)(&reading), "{token}: {reading:?}");
    }
}

#[tokio::test]
async fn only_writes_are_made_as_the_projects_account_and_none_without_one() {
    let mut stage = Stage::new().await;
    let (on, approve) =
        (json!({"application.sync.impersonation.enabled": "true"}), [WorkloadVerb::Approve { step: 1 }]);
    stage.set_argocd(on.clone(), json!([]));
    let reading = stage.read_until(&approve, |r| r.write_error.is_some() || is(WorkloadState::Moving)(r)).await;
    assert!(reading.write_error.unwrap_or_default().contains("AppProject shop names no service account"));
    assert_eq!(stage.server().writes, 0);

    stage.set_argocd(on, json!([{"server": "*", "namespace": "shop", "defaultServiceAccount": "deployer"}]));
    stage.read_until(&approve, is(WorkloadState::Moving)).await;
    assert_eq!(stage.server().impersonated, ["PATCH \"system:serviceaccount:shop:deployer\""]);
}

#[tokio::test]
async fn a_command_is_told_of_its_cluster_only_if_it_asks() {
    for asks in [true, false] {
        let mut stage = Stage::new().await;
        let file = tempfile::NamedTempFile::new().unwrap();
        let script = format!(r#"echo "$KUBERNETES_EXEC_INFO" > {}"#, file.path().display());
        let more = json!({"execProviderConfig": {"provideClusterInfo": asks, "config": {"clusterName": "eu"}}});
        stage.set_config(merged(exec(&script), &more));
        stage.read().await;
        let request: Value = serde_json::from_reader(file).unwrap();
        let told = json!({"server": stage.url, "insecure-skip-tls-verify": true, "config": {"clusterName": "eu"}});
        assert_eq!(request["spec"]["cluster"], if asks { told } else { Value::Null });
    }
}

//! The service, against a small server.

mod access;
mod reading;
mod server;
mod writing;

use std::sync::{Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::Utc;
use serde_json::{Value, json};
use testbed::manifests::merged;
use testbed::wait::until;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};

use self::server::{SECRET, Server};
use super::kinds::{DEPLOYMENT, KRUISE_ROLLOUT};
use super::*;
use crate::model::{ObjectRef, Time, WorkloadKind, WorkloadState, WorkloadVerb};

const WEB: &str = "/apis/apps/v1/namespaces/shop/deployments/web";
const SET: &str = "/apis/apps/v1/namespaces/shop/replicasets/web-2";
const PODS: &str = "/api/v1/namespaces/shop/pods";
const ROLLOUT: &str = "/apis/rollouts.kruise.io/v1alpha1/namespaces/shop/rollouts/web";
const TRACKING: &str = "argocd.argoproj.io/tracking-id";
const APPROVE: &[WorkloadVerb] = &[WorkloadVerb::Approve { step: 1 }];
/// Long enough for a request or a wake that should not come.
const A_WHILE: Duration = Duration::from_millis(300);

/// The app `web` in the cluster `prod`: a Kruise Rollout of v1alpha1 that waits at step 1, with one ready pod.
struct Stage {
    server: Arc<Mutex<Server>>,
    url: String,
    observer: Observer,
    woken: UnboundedReceiver<Change>,
    /// `None` once it has been deleted.
    app: Option<Arc<App>>,
    observe: Vec<Observe>,
    access: Access,
    /// The name of the cluster's secret, if it has one.
    secret: &'static str,
}

impl Stage {
    async fn new() -> Self {
        Self::probed_every(PROBE_INTERVAL).await
    }

    async fn probed_every(probe_interval: Duration) -> Self {
        let server = Arc::<Mutex<Server>>::default();
        let url = Server::start(server.clone()).await;
        let mut hub = kube::Config::new(url.parse().unwrap());
        hub.root_cert = Some(Vec::new());
        hub.auth_info.token = Some("MARK-hub".into());
        let state = server.clone();
        let settings = Settings {
            argocd_namespace: "argocd".into(),
            allowed_commands: vec!["sh".into()],
            may_write: Box::new(move || !state.lock().unwrap().has_another_leader),
            probe_interval,
        };
        let (wake, woken) = unbounded_channel();
        let spec = json!({"project": "shop", "destination": {"name": "prod", "namespace": "shop"}});
        let app = json!({"metadata": {"name": "web"}, "spec": spec});
        let observe = Observe {
            app: "web".into(),
            left_in: None,
            objects: [DEPLOYMENT, KRUISE_ROLLOUT].map(named).into(),
            fresh_after: Time::UNIX_EPOCH,
            batches: Default::default(),
        };
        let stage = Self {
            server,
            url,
            observer: Members::new(hub, settings).unwrap().observer("argocd", "uid", move |it| _ = wake.send(it)),
            woken,
            app: Some(Arc::new(crate::argocd::app(&app.to_string(), Default::default()))),
            observe: vec![observe],
            access: Access::default(),
            secret: "prod",
        };
        stage.server().token = "MARK-token".into();
        stage.set_config(json!({"bearerToken": "MARK-token\n"}));
        stage.populate();
        stage
    }

    fn populate(&self) {
        let marks = json!({TRACKING: "web:apps/Deployment:shop/web", "rollouts.kruise.io/in-progressing": "{}"});
        let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": "web"}}, "template": template()});
        self.edit(WEB, json!({"metadata": {"uid": "web", "annotations": marks}, "spec": spec}));
        self.edit(SET, json!({"metadata": {"uid": "set", "ownerReferences": owned_by("web")}, "spec": spec}));
        self.set_pod("web-0", true);
        let rollout = json!({
            "metadata": {"labels": {"app.kubernetes.io/instance": "web"}},
            "spec": {
                "objectRef": {"workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
                "strategy": {"canary": {"steps": [{"weight": 20}, {"weight": 50}]}},
            },
            "status": {"phase": "Progressing", "conditions": [{"type": "Progressing", "reason": "InRolling"}]},
        });
        self.edit(ROLLOUT, rollout);
        self.set_step(1, "StepPaused");
    }

    fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock().unwrap()
    }

    /// `null` deletes the object.
    fn edit(&self, path: &str, patch: Value) {
        self.server().edit(path, &patch);
    }

    fn set_step(&self, step: u16, state: &str) {
        self.edit(ROLLOUT, json!({"status": {"canaryStatus": {"currentStepIndex": step, "currentStepState": state}}}));
    }

    fn set_pod(&self, name: &str, is_ready: bool) {
        let status = json!({"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]});
        let pod =
            json!({"metadata": {"ownerReferences": owned_by("set")}, "spec": template()["spec"], "status": status});
        self.edit(&format!("{PODS}/{name}"), pod);
    }

    /// The open watches of a resource, or of all, go on and bring nothing.
    fn silence(&self, resource: &str) {
        self.server().watches.iter_mut().for_each(|watch| watch.is_silent |= watch.scope.contains(resource));
    }

    fn set_config(&self, config: Value) {
        let config = match config {
            Value::String(text) => text,
            config => merged(json!({"tlsClientConfig": {"insecure": true}}), &config).to_string(),
        };
        self.edit(SECRET, json!({"data": {"server": BASE64.encode(&self.url), "config": BASE64.encode(config)}}));
    }

    /// As a plan that asks for these of the Rollout.
    fn plan(&mut self, verbs: &[WorkloadVerb]) {
        let action = |verb: &WorkloadVerb| WorkloadAction {
            app: "web".into(),
            object: named(KRUISE_ROLLOUT),
            template: history::identity(&template()),
            verb: verb.clone(),
        };
        let cluster =
            Cluster { name: "prod".into(), secret: self.secret.into(), server: self.url.clone(), ..Cluster::default() };
        let (actions, clusters) = (Vec::from_iter(verbs.iter().map(action)), Clusters::new([Arc::new(cluster)]));
        self.observer.update(&self.observe, &actions, |_| self.app.clone(), &clusters, &self.access);
    }

    /// Waits to be woken for a fresh reading of which `wanted` holds.
    async fn until(&mut self, wanted: impl Fn(&Reading) -> bool) -> Reading {
        loop {
            let woken = timeout(Duration::from_secs(30), self.woken.recv()).await;
            while self.woken.try_recv().is_ok() {}
            let reading = self.observer.readings().remove("web");
            assert!(woken.is_ok(), "never woken after {reading:?}");
            if let Some(reading) = reading.filter(|it| it.read_at >= self.observe[0].fresh_after && wanted(it)) {
                assert!(!format!("{reading:?}").contains("MARK"), "{reading:?}");
                return reading;
            }
        }
    }

    /// Plans once, and wants a new reading.
    async fn read_until(&mut self, verbs: &[WorkloadVerb], wanted: impl Fn(&Reading) -> bool) -> Reading {
        self.observe[0].fresh_after = Utc::now();
        self.plan(verbs);
        self.until(wanted).await
    }

    async fn read(&mut self) -> Reading {
        self.read_until(&[], |_| true).await
    }

    /// Once it has been read, with no request on record.
    async fn waiting() -> Self {
        let mut stage = Self::new().await;
        stage.read_until(&[], is(WorkloadState::Waiting)).await;
        stage.server().requests.clear();
        stage
    }
}

fn template() -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": "v2"}]}})
}

fn owned_by(uid: &str) -> Value {
    json!([{"uid": uid, "controller": true}])
}

fn named(kind: WorkloadKind) -> ObjectRef {
    ObjectRef { kind, namespace: "shop".into(), name: "web".into() }
}

fn is(state: WorkloadState) -> impl Fn(&Reading) -> bool {
    move |reading| reading.workloads.iter().map(|workload| workload.state()).eq([state])
}

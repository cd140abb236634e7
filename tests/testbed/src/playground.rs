//! A bed for a person: one service on five clusters, and no echelon until they install its chart.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::chart::{self, Release};
use crate::fleet::{FLEET_LABEL, REFRESH};
use crate::in_cluster::InCluster;
use crate::json_api::{APPLICATION, DEPLOYMENT, text};
use crate::wait::eventually;
use crate::{Bed, Echelon, GitRepo, NAMESPACE, Port, User, folder_of, manifests};

/// Name, `env` and `region`.
const CLUSTERS: [[&str; 3]; 5] = [
    ["staging", "staging", "eu"],
    ["eu-1", "prod", "eu"],
    ["eu-2", "prod", "eu"],
    ["us-1", "prod", "us"],
    ["us-2", "prod", "us"],
];

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  progressDeadlineSeconds: 20
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: example.com/web:v1
";

pub struct Playground {
    binary: PathBuf,
    git: GitRepo,
    /// The branches and tags that the apps have been told of.
    announced: String,
    /// The chart's Deployment as its replicas were started, and those replicas.
    installed: (Value, Vec<Echelon>),
    _ports: Vec<Port>,
    _in_cluster: InCluster,
    bed: Arc<Bed>,
}

impl Playground {
    /// Returns once the ApplicationSet `web` is Synced and Healthy everywhere. `binary` stands for the chart's image.
    pub async fn start(binary: PathBuf) -> Result<Self> {
        let bed = Bed::start().await?;
        let in_cluster = InCluster::start(&bed).await?;
        let git = GitRepo::create(&bed.hub.sandbox, "web.git").await?;
        git.git(&["config", "receive.denyCurrentBranch", "updateInstead"]).await?;
        git.write("web/deployment.yaml", WEB)?;
        git.commit("Release v1").await?;

        let mut ports = Vec::new();
        for [name, env, region] in CLUSTERS {
            let port = Port::forward_to(bed.member.port).await?;
            let (token, labels) = (bed.member.token(User::ArgoCd), json!({"env": env, "region": region}));
            bed.member.api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
            bed.hub.api.create(&manifests::cluster_secret(name, &port.url(), &token, &labels)).await?;
            ports.push(port);
        }
        bed.hub.api.create(&application_set(&git.url())).await?;
        let playground = Self {
            binary,
            git,
            announced: String::new(),
            installed: Default::default(),
            _ports: ports,
            _in_cluster: in_cluster,
            bed,
        };
        playground.deploy().await?;
        Ok(playground)
    }

    /// For a shell to source.
    pub fn shell_variables(&self) -> Result<String> {
        let tools = folder_of("kubectl").context("PATH lacks kubectl")?;
        let programs = self.binary.parent().context("the binary has no folder")?;
        Ok(format!(
            "export PATH='{}':'{}':$PATH\nexport KUBECONFIG='{}'\nexport MEMBERS='{}'\nexport REPO='{}'\n",
            programs.display(),
            tools.display(),
            self.bed.hub.server.admin_kubeconfig.display(),
            self.bed.member.admin_kubeconfig.display(),
            self.git.url(),
        ))
    }

    /// Plays Git's webhook and the hub's kubelet, for ever.
    pub async fn tend(&mut self) {
        loop {
            for outcome in [self.announce_pushes().await, self.run_the_chart().await] {
                if let Err(error) = outcome {
                    eprintln!("{error:#}");
                }
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn deploy(&self) -> Result<()> {
        let hub = &self.bed.hub.api;
        eventually("every app is Synced and Healthy", || async {
            let apps = hub.list(APPLICATION, NAMESPACE, "").await?;
            let mut deployed = 0;
            for app in &apps {
                let patch = match (text(app, "/status/sync/status"), text(app, "/status/health/status")) {
                    ("Synced", "Healthy") if app["operation"].is_null() => {
                        deployed += 1;
                        continue;
                    }
                    // Argo CD may meet an app before its cluster's secret, and would not look again.
                    ("Unknown", _) => refresh(),
                    ("OutOfSync", _) if app["operation"].is_null() && app["status"]["operationState"].is_null() => {
                        json!({"operation": {"sync": {"syncOptions": ["Validate=false"]}}})
                    }
                    _ => continue,
                };
                hub.patch(APPLICATION, NAMESPACE, text(app, "/metadata/name"), &patch).await?;
            }
            ensure!(deployed == CLUSTERS.len(), "only {deployed} are");
            Ok(())
        })
        .await
    }

    async fn announce_pushes(&mut self) -> Result<()> {
        let (hub, refs) = (&self.bed.hub.api, self.git.git(&["for-each-ref"]).await?);
        if refs != self.announced {
            for app in hub.list(APPLICATION, NAMESPACE, "").await? {
                hub.patch(APPLICATION, NAMESPACE, text(&app, "/metadata/name"), &refresh()).await?;
            }
            self.announced = refs;
        }
        Ok(())
    }

    /// Starts the replicas of the Deployment `echelon` as its service account, and again whenever it changes.
    async fn run_the_chart(&mut self) -> Result<()> {
        let hub = &self.bed.hub;
        let deployment = hub.api.find(DEPLOYMENT, chart::NAMESPACE, "echelon").await?.unwrap_or_default();
        let version = |it: &Value| (it["metadata"]["uid"].clone(), it["metadata"]["generation"].clone());
        if version(&deployment) == version(&self.installed.0) {
            return Ok(());
        }
        self.installed = Default::default();
        if deployment.is_null() {
            return Ok(());
        }
        let account = text(&deployment, "/spec/template/spec/serviceAccountName");
        let token = ["create", "token", account, "--namespace", chart::NAMESPACE, "--duration=24h"];
        let token = hub.server.kubectl(&token, "").await?.success()?.trim().to_owned();
        let kubeconfig = hub.server.kubeconfig_with(&hub.server.url(), &token)?;
        let release = Release { objects: vec![deployment.clone()], token, kubeconfig };
        let count = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
        let mut replicas = Vec::new();
        for index in 0..count {
            replicas.push(release.start(hub, &self.binary, "default", &format!("echelon-{index}")).await?);
        }
        let status = json!({"status": {
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": count, "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count,
        }});
        hub.api.patch_status(DEPLOYMENT, chart::NAMESPACE, "echelon", &status).await?;
        self.installed = (deployment, replicas);
        Ok(())
    }
}

fn refresh() -> Value {
    json!({"metadata": {"annotations": {REFRESH: "normal"}}})
}

fn application_set(repository: &str) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": "web", "namespace": NAMESPACE},
        "spec": {
            "generators": [{"clusters": {"selector": {"matchExpressions": [{"key": "env", "operator": "Exists"}]}}}],
            "template": {
                "metadata": {"name": "web-{{name}}", "labels": {FLEET_LABEL: "web"}},
                "spec": {
                    "project": "default",
                    "source": {"repoURL": repository, "targetRevision": "main", "path": "web"},
                    "destination": {"server": "{{server}}", "namespace": "{{name}}"},
                    // Validation would fetch the cluster's OpenAPI document for every sync.
                    "syncPolicy": {"syncOptions": ["Validate=false"]},
                },
            },
        },
    })
}

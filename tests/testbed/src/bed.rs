//! The whole bed: a hub, a member and Argo CD.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::argocd::{self, ArgoCd};
use crate::in_cluster::are_real;
use crate::kubelet::Kubelet;
use crate::recorder::Recorder;
use crate::{ApiServer, Hub, Process, Sandbox, Signal, Task, reminder, run};

/// Argo CD reads and parses a cluster's whole OpenAPI document when it first meets it, and each
/// test brings new clusters. Serving fewer groups makes that cheaper.
const UNUSED_GROUPS: &str =
    "certificates.k8s.io/v1=false,resource.k8s.io/v1=false,flowcontrol.apiserver.k8s.io/v1=false";
/// The real in-cluster controllers watch Jobs and autoscalers.
const UNUSED_BY_DOUBLES: &str = ",autoscaling/v1=false,autoscaling/v2=false,batch/v1=false";

pub struct Bed {
    pub argocd: ArgoCd,
    /// The one API server behind every member cluster.
    pub member: ApiServer,
    /// A certificate and its key, which the member takes for an administrator's.
    pub client_certificate: [PathBuf; 2],
    /// Deployments, ReplicaSets, StatefulSets and garbage collection on the member.
    pub member_controllers: Process,
    pub hub_garbage_collector: Process,
    pub hub: Hub,
    pub(crate) kubelet: Kubelet,
    pub(crate) recorder: Recorder,
    _reminder: Task,
}

impl Bed {
    pub async fn start() -> Result<Arc<Self>> {
        Self::start_with(&[]).await
    }

    /// With more flags for the hub's API server.
    pub async fn start_with(hub_flags: &[&str]) -> Result<Arc<Self>> {
        let hub = Hub::start_with(hub_flags).await?;
        let client_certificate = client_certificate(&hub.sandbox).await?;
        let trust = format!("--client-ca-file={}", client_certificate[0].display());
        let groups = format!("--runtime-config={UNUSED_GROUPS}{}", if are_real() { "" } else { UNUSED_BY_DOUBLES });
        let flags = [&groups, "--enable-priority-and-fairness=false", &trust];
        let (member, argocd) = tokio::try_join!(ApiServer::start(&hub.sandbox, &hub.etcd, "member", &flags), async {
            argocd::install(&hub.api).await?;
            ArgoCd::start(&hub).await
        },)?;
        Ok(Arc::new(Self {
            argocd,
            client_certificate,
            member_controllers: member
                .controller_manager("member-controllers", "deployment,replicaset,statefulset,garbagecollector")?,
            hub_garbage_collector: hub.server.controller_manager("hub-garbage-collector", "garbagecollector")?,
            kubelet: Kubelet::start(member.api.clone()),
            recorder: Recorder::start(&hub.api, &member.api),
            _reminder: reminder::start(hub.api.clone()),
            member,
            hub,
        }))
    }

    /// Every program, in the order in which they start.
    pub fn processes(&self) -> [&Process; 9] {
        [
            &self.hub.etcd.process,
            &self.hub.server.process,
            &self.member.process,
            &self.member_controllers,
            &self.hub_garbage_collector,
            &self.argocd.redis,
            &self.argocd.repo_server,
            &self.argocd.application_controller,
            &self.argocd.set_controller,
        ]
    }

    /// Brings back whatever a test has killed or frozen.
    pub async fn restore(&self) -> Result<()> {
        let revive = |process: &&Process| {
            process.start()?;
            process.signal(Signal::SIGCONT)
        };
        let processes = self.processes();
        let (servers, their_clients) = processes.split_at(3);
        servers.iter().try_for_each(revive)?;
        tokio::try_join!(self.hub.server.until_ready(), self.member.until_ready())?;
        their_clients.iter().try_for_each(revive)
    }
}

/// Self-signed, so it is its own authority.
async fn client_certificate(sandbox: &Sandbox) -> Result<[PathBuf; 2]> {
    let [certificate, key] = ["client.crt", "client.key"].map(|name| sandbox.path(name));
    let mut command = sandbox.command("openssl");
    command
        .args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '))
        .args(["-subj", "/O=system:masters/CN=argocd", "-out"])
        .arg(&certificate)
        .arg("-keyout")
        .arg(&key);
    run(command, "").await?.success()?;
    Ok([certificate, key])
}

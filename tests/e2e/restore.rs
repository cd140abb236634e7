//! etcd goes back to a backup while the controller runs. Each test has a hub of its own.

use std::path::PathBuf;

use anyhow::ensure;
use testbed::json_api::{ROLLOUT, revision};
use testbed::wait::eventually;
use testbed::{Echelon, Hub, NAMESPACE, Port, Signal, User, manifests, run};

use crate::prelude::*;

struct Scene {
    hub: Hub,
    echelon: Echelon,
    way: Port,
    backup: PathBuf,
    /// The revision that the controller had reached when it was frozen.
    reached: u64,
}

impl Scene {
    /// The backup holds an edit of the rollout that the controller answered only afterwards. So once
    /// it is restored there is work to do, and no event that says so. The controller is left frozen.
    async fn after_a_backup(test: &Test, lost_writes: usize) -> Result<Self> {
        let hub = Hub::start().await?;
        Echelon::install_crds(&hub, test.binary).await?;
        let way = Port::forward_to(hub.server.port).await?;
        let kubeconfig = hub.server.kubeconfig_with(&way.url(), &hub.server.token(User::Echelon))?;
        let echelon = Echelon::spawn(&hub, test.binary, &kubeconfig, &[], &[])?;
        let spec = json!({"applicationSelector": {"matchLabels": {"team": "web"}}, "stages": [{"name": "all"}]});
        hub.api.create(&manifests::rollout("web", &spec)).await?;
        let mut scene = Self { backup: hub.sandbox.path("backup"), hub, echelon, way, reached: 0 };
        scene.until_observed(1).await?;

        let Self { hub, echelon, backup, .. } = &scene;
        echelon.process.signal(Signal::SIGSTOP)?;
        hub.api.patch(ROLLOUT, NAMESPACE, "web", &json!({"spec": {"historyLimit": 3}})).await?;
        hub.etcd.process.signal(Signal::SIGSTOP)?;
        let mut copy = hub.sandbox.command("cp");
        copy.arg("-a").args([&hub.etcd.data, backup]);
        run(copy, "").await?.success()?;
        hub.etcd.process.signal(Signal::SIGCONT)?;
        scene.advance(lost_writes).await?;
        echelon.process.signal(Signal::SIGCONT)?;
        scene.until_observed(2).await?;
        hub.api.patch(ROLLOUT, NAMESPACE, "web", &json!({"spec": {"historyLimit": 4}})).await?;
        scene.reached = scene.until_observed(3).await?;
        scene.echelon.process.signal(Signal::SIGSTOP)?;
        Ok(scene)
    }

    /// As Kubernetes prescribes: the API server is down meanwhile.
    async fn restore(&self) -> Result<()> {
        let Hub { server, etcd, .. } = &self.hub;
        server.process.kill();
        etcd.process.kill();
        std::fs::remove_dir_all(&etcd.data)?;
        std::fs::rename(&self.backup, &etcd.data)?;
        etcd.process.start()?;
        server.process.start()?;
        server.until_ready().await?;
        let rollout = eventually("rollouts are served", || self.hub.api.get(ROLLOUT, NAMESPACE, "web")).await?;
        assert_eq!([&rollout["metadata"]["generation"], &rollout["status"]["observedGeneration"]], [2, 1]);
        Ok(())
    }

    /// Moves etcd on by this many revisions, and returns the last.
    async fn advance(&self, writes: usize) -> Result<u64> {
        let mut reached = 0;
        for _ in 0..writes {
            let mut filler = manifests::config_map("filler", &fastrand::u64(..).to_string());
            filler["metadata"]["namespace"] = NAMESPACE.into();
            reached = revision(&self.hub.api.apply(&filler).await?);
        }
        Ok(reached)
    }

    async fn until_observed(&self, generation: u64) -> Result<u64> {
        eventually(&format!("the status describes generation {generation}"), || async {
            let rollout = self.hub.api.get(ROLLOUT, NAMESPACE, "web").await?;
            ensure!(rollout["status"]["observedGeneration"] == generation, "it is {}", rollout["status"]);
            Ok(revision(&rollout))
        })
        .await
    }
}

/// The server accepts a watch from a revision that it has not reached, and then says nothing.
#[test]
fn a_restore_that_leaves_etcd_behind_the_controller_is_noticed() {
    shared(async |test| {
        let scene = Scene::after_a_backup(test, 300).await?;
        scene.restore().await?;
        assert!(scene.advance(1).await? < scene.reached);
        scene.echelon.process.signal(Signal::SIGCONT)?;
        scene.until_observed(2).await?;
        scene.echelon.until_ready().await
    });
}

/// As after `etcdutl snapshot restore --bump-revision`: the list is newer than the cache, and its
/// objects are older.
#[test]
fn a_restore_is_noticed_even_if_etcd_has_passed_its_old_revision() {
    shared(async |test| {
        let scene = Scene::after_a_backup(test, 0).await?;
        scene.way.close().await;
        scene.echelon.process.signal(Signal::SIGCONT)?;
        scene.restore().await?;
        while scene.advance(20).await? <= scene.reached {}
        scene.way.open().await?;
        scene.until_observed(2).await?;
        scene.echelon.until_ready().await
    });
}

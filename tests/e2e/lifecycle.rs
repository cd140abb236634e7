//! The controller as a process: starting too early, losing its server, idling, stopping.

use anyhow::ensure;
use testbed::json_api::{CONTROLLER_REVISION, ROLLOUT, text};
use testbed::wait::eventually;
use testbed::{Echelon, Hub, NAMESPACE, Port, Signal, User, argocd, chart, manifests};

use crate::prelude::*;

/// Waits until `/readyz` refuses with a reason that contains `words`, while `/healthz` passes.
pub async fn until_not_ready(echelon: &Echelon, words: &str) -> Result<()> {
    eventually(&format!("/readyz refuses, saying {words:?}"), || async {
        let (code, body) = echelon.get("/readyz").await?;
        ensure!(code == 503 && body.to_lowercase().contains(words), "it answers {code}: {body}");
        Ok(())
    })
    .await?;
    assert_eq!(echelon.get("/healthz").await?.0, 200);
    Ok(())
}

#[test]
fn without_argo_cds_crds_it_says_so_and_recovers_when_they_come() {
    shared(async |test| {
        let hub = Hub::start_empty().await?;
        Echelon::install_crds(&hub, test.binary).await?;
        let echelon = Echelon::spawn(&hub, test.binary, &hub.server.kubeconfig(User::Echelon)?, &[], &[])?;
        until_not_ready(&echelon, "crd").await?;
        testbed::wait::until("the log says so", || echelon.process.log().contains("argoproj.io")).await?;

        argocd::install(&hub.api).await?;
        echelon.until_ready().await?;
        let spec = json!({"applicationSelector": {"matchLabels": {"team": "web"}}, "stages": [{"name": "all"}]});
        hub.api.create(&manifests::rollout("web", &spec)).await?;
        eventually("the rollout has a status", || async {
            let rollout = hub.api.get(ROLLOUT, NAMESPACE, "web").await?;
            ensure!(text(&rollout, "/status/phase") == "Initial", "it has {}", rollout["status"]);
            Ok(())
        })
        .await
    });
}

#[test]
fn with_the_api_server_away_it_is_not_ready_and_then_finishes_the_run() {
    exclusive(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        test.echelon().await?.process.kill();
        let hub = &test.bed.hub;
        let way = Port::forward_to(hub.server.port).await?;
        let kubeconfig = hub.server.kubeconfig_with(&way.url(), &hub.server.token(User::Echelon))?;

        // Away from the start.
        way.close().await;
        let echelon = Echelon::spawn(hub, test.binary, &kubeconfig, &[], &[])?;
        until_not_ready(&echelon, "api server").await?;
        way.open().await?;
        echelon.until_ready().await?;

        // Away in the middle of a run, which moves on unseen.
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        way.close().await;
        until_not_ready(&echelon, "api server").await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        fleet.until_runs("canary", "v2").await?;
        way.open().await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        echelon.until_ready().await
    });
}

#[test]
fn it_exits_cleanly_on_sigterm_and_the_next_one_finishes_the_run() {
    exclusive(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let echelon = &test.echelon().await?.process;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;

        echelon.signal(Signal::SIGTERM)?;
        assert_eq!(echelon.exited().await?.code(), Some(0));
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        echelon.start()?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}

/// Judged by the API server's audit log, which also shows writes that change nothing.
#[test]
fn with_nothing_to_do_it_writes_nothing_even_after_a_restart() {
    exclusive(async |test| {
        let (done, failed) = tokio::try_join!(test.fleet(FleetSpec::small()), test.fleet(FleetSpec::small()))?;
        let echelon = test.echelon().await?;
        tokio::try_join!(done.release("v2"), failed.release("v2-bad"))?;
        tokio::try_join!(done.until_released("v2"), failed.until_phase("Failed"))?;
        let writes = || test.bed.hub.server.changes_by(&chart::user("echelon"));
        let before = eventually("the last writes of the runs are done", || async {
            let before = writes()?.len();
            done.settle().await?;
            ensure!(writes()?.len() == before, "it keeps writing: {:?}", writes()?.last());
            Ok(before)
        })
        .await?;
        assert!(before > 0, "the audit log records echelon's writes");

        echelon.process.restart()?;
        echelon.until_ready().await?;
        tokio::try_join!(done.refresh_all(), failed.refresh_all())?;
        done.settle().await?;
        assert_eq!(writes()?[before..], [""; 0]);
        Ok(())
    });
}

#[test]
fn deleting_a_rollout_syncs_nothing_and_leaves_its_rosters_to_the_garbage_collector() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        let rosters = async || {
            let all = fleet.hub().list(CONTROLLER_REVISION, NAMESPACE, "").await?;
            let ours = all.iter().filter(|roster| text(roster, "/metadata/ownerReferences/0/name") == fleet.name);
            anyhow::Ok(ours.count())
        };
        assert!(rosters().await? > 0);

        fleet.hub().delete(ROLLOUT, NAMESPACE, &fleet.name).await?;
        eventually("the rosters are gone", || async {
            ensure!(rosters().await? == 0, "some are left");
            Ok(())
        })
        .await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        fleet.until_runs("canary", "v2").await?;
        let seen = fleet.settle().await?;
        seen.assert_untouched(&["prod-1"]);
        assert_eq!(seen.apps().len(), 2);
        Ok(())
    });
}

/// A restarted API server cannot resume an older watch, so no event ever reports the deletion.
#[test]
fn an_app_deleted_while_the_watch_was_lost_is_noticed() {
    shared(async |test| {
        let hub = Hub::start().await?;
        Echelon::install_crds(&hub, test.binary).await?;
        let way = Port::forward_to(hub.server.port).await?;
        let kubeconfig = hub.server.kubeconfig_with(&way.url(), &hub.server.token(User::Echelon))?;
        let echelon = Echelon::spawn(&hub, test.binary, &kubeconfig, &[], &[])?;
        let spec = json!({"applicationSelector": {"matchLabels": {"team": "web"}}, "stages": [{"name": "all"}]});
        hub.api.create(&crate::bad_input::synced_app("web")).await?;
        hub.api.create(&manifests::rollout("web", &spec)).await?;
        let until_progress = async |progress| {
            eventually(&format!("the progress is {progress}"), || async {
                let rollout = hub.api.get(ROLLOUT, NAMESPACE, "web").await?;
                ensure!(text(&rollout, "/status/progress") == progress, "it has {}", rollout["status"]);
                Ok(())
            })
            .await
        };
        until_progress("1/1").await?;

        way.close().await;
        until_not_ready(&echelon, "api server").await?;
        hub.api.delete(testbed::json_api::APPLICATION, NAMESPACE, "web-app").await?;
        hub.server.process.restart()?;
        hub.server.until_ready().await?;
        way.open().await?;
        until_progress("0/0").await
    });
}

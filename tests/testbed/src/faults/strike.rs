//! The faults, and how each is brought about.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use serde_json::json;
use tokio::time::sleep;

use super::Storm;
use super::proxy::Mishap;
use super::team::CANARY;
use crate::json_api::{APPLICATION_SET, CONTROLLER_REVISION, ROLLOUT, SECRET, items};
use crate::manifests::cluster_secret;
use crate::wait::{eventually, until};
use crate::{NAMESPACE, Process, Signal, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    KillEchelon,
    FreezeEchelon,
    RestartApiServer,
    RestartEtcd,
    RestartRedis,
    RestartRepoServer,
    RestartApplicationController,
    RestartSetController,
    CutWatches,
    ExpireWatches,
    Conflicts,
    Throttling,
    ServerErrors,
    Delays,
    LostReplies,
    CutOffMember,
    AddCluster,
    DeleteCluster,
    RelabelCluster,
    RotateCredentials,
    EditSet,
    DeleteSet,
    EditSpec,
    DeleteRollout,
    DeleteRolloutInBake,
    DeleteApp,
    DeleteAppInBake,
    DamageRoster,
    DeleteRoster,
    SyncByHand,
}

impl Fault {
    /// A bake is too short a part of a run for these to land in it by chance.
    pub(super) fn waits_for_a_bake(self) -> bool {
        matches!(self, Self::DeleteRolloutInBake | Self::DeleteAppInBake)
    }
}

impl Storm {
    /// A fault of one fleet strikes that of `team`.
    pub(super) async fn strike(&mut self, fault: Fault, team: usize) -> Result<()> {
        let (bed, echelon, random) = (&self.bed, &self.echelon.process, &mut self.random);
        let (team, argocd) = (&mut self.teams[team], &bed.argocd);
        let spell = Duration::from_millis(random.u64(200..4_000));
        let befall = |mishap: Mishap, count: usize| self.proxy.befall(vec![mishap; count]);
        let writes = random.usize(1..=5);
        let any_cluster = random.choice(team.fleet.clusters()).context("the fleet has no cluster")?;
        let ordinary_cluster = team.ordinary_cluster(random);
        let restart = async |victim: &Process| {
            victim.kill();
            sleep(spell / 2).await;
            victim.start()?;
            bed.restore().await
        };
        match (fault, ordinary_cluster) {
            (Fault::KillEchelon, _) => restart(echelon).await?,
            (Fault::RestartApiServer, _) => restart(&bed.hub.server.process).await?,
            (Fault::RestartEtcd, _) => restart(&bed.hub.etcd.process).await?,
            (Fault::RestartRedis, _) => restart(&argocd.redis).await?,
            (Fault::RestartRepoServer, _) => restart(&argocd.repo_server).await?,
            (Fault::RestartApplicationController, _) => restart(&argocd.application_controller).await?,
            (Fault::RestartSetController, _) => restart(&argocd.set_controller).await?,
            (Fault::FreezeEchelon, _) => {
                echelon.signal(Signal::SIGSTOP)?;
                sleep(spell * 2).await;
                echelon.signal(Signal::SIGCONT)?;
            }
            (Fault::CutWatches | Fault::ExpireWatches, _) => {
                self.proxy.allow_watches(false);
                sleep(spell).await;
                if fault == Fault::ExpireWatches {
                    bed.hub.compact().await?;
                }
                self.proxy.allow_watches(true);
            }
            (Fault::Conflicts, _) => befall(Mishap::Refused(StatusCode::CONFLICT), writes),
            (Fault::Throttling, _) => befall(Mishap::Refused(StatusCode::TOO_MANY_REQUESTS), writes),
            (Fault::ServerErrors, _) => befall(Mishap::Refused(StatusCode::INTERNAL_SERVER_ERROR), writes),
            (Fault::Delays, _) => befall(Mishap::Delayed(spell), writes),
            (Fault::LostReplies, _) => befall(Mishap::ReplyLost, writes),
            (Fault::CutOffMember, _) => {
                let port = team.fleet.port(&any_cluster);
                if random.bool() {
                    port.close().await;
                } else {
                    port.black_hole().await?;
                }
                self.cut_off = Some(port);
            }
            (Fault::DeleteCluster, Some(cluster)) => team.fleet.remove_cluster(&cluster).await?,
            (Fault::RelabelCluster, Some(cluster)) => {
                team.undrain_all().await?;
                team.drain(cluster).await?;
            }
            (Fault::AddCluster | Fault::DeleteCluster | Fault::RelabelCluster, _) => team.add_cluster().await?,
            (Fault::RotateCredentials, _) => {
                let (name, port) = (team.fleet.full_name(&any_cluster), team.fleet.port(&any_cluster));
                let token = bed.member.token(if random.bool() { User::Admin } else { User::SetController });
                let secret = cluster_secret(&name, &port.url(), &token, &json!({}));
                bed.hub.api.patch(SECRET, NAMESPACE, &name, &json!({"stringData": secret["stringData"]})).await?;
            }
            (Fault::EditSet, _) => {
                let exclude = format!("notes-{}", random.u16(..));
                team.fleet.edit_template(json!({"source": {"directory": {"exclude": exclude}}})).await?;
            }
            (Fault::DeleteSet, _) => {
                bed.hub.api.delete(APPLICATION_SET, NAMESPACE, &team.fleet.name).await?;
                until("the set's apps are collected", || team.fleet.seen().apps().is_empty()).await?;
                team.fleet.create_set().await?;
            }
            (Fault::EditSpec, _) => {
                team.fleet.edit_rollout(json!({"minHealthy": format!("{}ms", random.u16(500..1_500))})).await?;
            }
            (Fault::DeleteRollout, _) => {
                bed.hub.api.delete(ROLLOUT, NAMESPACE, &team.fleet.name).await?;
                sleep(spell / 2).await;
                team.fleet.create_rollout().await?;
            }
            (Fault::DeleteRolloutInBake, _) => {
                bed.hub.api.delete(ROLLOUT, NAMESPACE, &team.fleet.name).await?;
                // The canary then reads as if the release had never changed it.
                team.edit_notes().await?;
                sleep(spell / 4).await;
                team.fleet.create_rollout().await?;
            }
            (Fault::DeleteApp, _) => team.recreate_app(&any_cluster).await?,
            (Fault::DeleteAppInBake, _) => team.recreate_app(CANARY).await?,
            (Fault::DamageRoster | Fault::DeleteRoster, _) => {
                // A running echelon has the roster in memory, and would not notice.
                echelon.kill();
                let rollout = bed.hub.api.get(ROLLOUT, NAMESPACE, &team.fleet.name).await?;
                for name in items(&rollout, "/status/run/roster").iter().filter_map(|name| name.as_str()) {
                    bed.hub.api.delete(CONTROLLER_REVISION, NAMESPACE, name).await?;
                    // Its data cannot be edited in place.
                    let damaged = json!({
                        "apiVersion": "apps/v1", "kind": "ControllerRevision", "revision": 1,
                        "metadata": {"name": name, "namespace": NAMESPACE},
                        "data": {"format": 1, "roster": "AAAA"},
                    });
                    if fault == Fault::DamageRoster {
                        bed.hub.api.create(&damaged).await?;
                    }
                }
                echelon.start()?;
            }
            (Fault::SyncByHand, _) => {
                eventually("the app can be synced by hand", || team.sync_by_hand(&any_cluster)).await?;
            }
        }
        Ok(())
    }
}

//! The faults, and how each is brought about.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use serde_json::json;
use tokio::time::sleep;

use super::Storm;
use super::policy::CANARY;
use super::proxy::Mishap;
use super::replicas::Aim;
use crate::json_api::{APPLICATION_SET, CONTROLLER_REVISION, ROLLOUT, items};
use crate::wait::{eventually, patience, until};
use crate::{NAMESPACE, Process, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    KillEchelon,
    FreezeEchelon,
    StopEchelon,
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

    /// These wait for an app's operation, or for echelon to take its marks off the workloads.
    pub(super) fn needs_every_member(self, has_steps: bool) -> bool {
        self == Self::SyncByHand || (has_steps && matches!(self, Self::DeleteRollout | Self::DeleteRolloutInBake))
    }
}

impl Storm {
    /// A fault of one team's objects strikes those of team `number`. That of a cluster strikes every team.
    pub(super) async fn strike(&mut self, fault: Fault, number: usize) -> Result<()> {
        let (bed, replicas, random) = (&self.bed, &mut self.replicas, &mut self.random);
        let ordinary_cluster = self.teams[number].ordinary_cluster(random);
        let (team, argocd) = (&mut self.teams[number], &bed.argocd);
        let spell = Duration::from_millis(random.u64(200..4_000));
        let befall = |mishap: Mishap, count: usize| self.proxy.befall(mishap, count);
        let writes = random.usize(1..=5);
        let any_cluster = random.choice(team.fleet.clusters()).context("the fleet has no cluster")?;
        let restart = async |victim: &Process| {
            victim.kill();
            sleep(spell / 2).await;
            victim.start()?;
            bed.restore().await
        };
        match (fault, ordinary_cluster) {
            (Fault::KillEchelon, _) => replicas.kill(Aim::draw(random), spell / 2).await?,
            (Fault::FreezeEchelon, _) => replicas.freeze(Aim::draw(random), spell * 2).await?,
            (Fault::StopEchelon, _) => replicas.stop_the_leader(spell / 2).await?,
            (Fault::RestartApiServer, _) => restart(&bed.hub.server.process).await?,
            (Fault::RestartEtcd, _) => restart(&bed.hub.etcd.process).await?,
            (Fault::RestartRedis, _) => restart(&argocd.redis).await?,
            (Fault::RestartRepoServer, _) => restart(&argocd.repo_server).await?,
            (Fault::RestartApplicationController, _) => restart(&argocd.application_controller).await?,
            (Fault::RestartSetController, _) => restart(&argocd.set_controller).await?,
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
            (Fault::DeleteCluster, Some(cluster)) => self.remove_cluster(&cluster).await?,
            (Fault::RelabelCluster, Some(cluster)) => {
                self.undrain_all().await?;
                self.drain(&cluster).await?;
            }
            (Fault::AddCluster | Fault::DeleteCluster | Fault::RelabelCluster, _) => self.add_cluster().await?,
            (Fault::RotateCredentials, _) => {
                let user = if random.bool() { User::Admin } else { User::SetController };
                self.give_credentials(&any_cluster, user).await?;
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
                self.delete_rollout(number).await?;
                sleep(spell / 2).await;
                self.teams[number].create_rollout().await?;
            }
            (Fault::DeleteRolloutInBake, _) => {
                self.delete_rollout(number).await?;
                // The canary then reads as if the release had never changed it.
                self.teams[number].edit_notes().await?;
                sleep(spell / 4).await;
                self.teams[number].create_rollout().await?;
            }
            (Fault::DeleteApp, _) => team.recreate_app(&any_cluster).await?,
            (Fault::DeleteAppInBake, _) => team.recreate_app(CANARY).await?,
            (Fault::DamageRoster | Fault::DeleteRoster, _) => {
                // The leader has the roster in memory, and would not notice.
                replicas.kill_the_leader()?;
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
                replicas.bring_back()?;
            }
            (Fault::SyncByHand, _) => {
                // An Argo Rollout's first template is its stable one, however bad, and no fix gets past that unaided.
                let is_first = team.story.policy.has_steps && team.fleet.seen().version(&any_cluster).is_empty();
                let cluster = if is_first { CANARY } else { &any_cluster };
                eventually("the app can be synced by hand", || team.sync_by_hand(cluster)).await?;
            }
        }
        Ok(())
    }

    /// One that has marked a workload stays until a leader has taken the mark off.
    async fn delete_rollout(&mut self, number: usize) -> Result<()> {
        let (hub, name, began) = (&self.bed.hub.api, &self.teams[number].fleet.name, Instant::now());
        hub.delete(ROLLOUT, NAMESPACE, name).await?;
        while hub.find(ROLLOUT, NAMESPACE, name).await?.is_some() {
            ensure!(began.elapsed() < patience(), "the rollout {name} does not go away");
            self.replicas.tend()?;
            sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    }
}

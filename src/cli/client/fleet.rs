//! Reads what lies beside a rollout: its roster, its Applications and their clusters. A user may be
//! allowed to read none of them, so callers carry on without wherever they can.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::connect::Session;
use crate::api::status::Run;
use crate::hub::{HubError, Kind};
use crate::model::{App, Clusters, Roster};
use crate::store::RosterError;
use crate::view::{Rollout, RunApps, Running};
use crate::{argocd, store};

pub const USUAL_ARGOCD_NAMESPACE: &str = "argocd";

/// Where each app stands in the latest run, and in the earlier ones that are under way.
pub async fn run_apps(session: &Session, rollout: &Rollout) -> Result<RunApps> {
    RosterCache::default().run_apps(session, rollout).await
}

/// For a command that looks many times. A roster never changes under its names, so those in use are kept.
#[derive(Default)]
pub struct RosterCache(HashMap<Vec<String>, Arc<Roster>>);

impl RosterCache {
    pub async fn run_apps(&mut self, session: &Session, rollout: &Rollout) -> Result<RunApps> {
        self.0.retain(|names, _| rollout.lanes().any(|lane| lane.run.roster == *names));
        let mut rosters = Vec::new();
        for run in rollout.lanes().map(|lane| lane.run) {
            let found = match self.0.get(&run.roster) {
                Some(known) => known.clone(),
                None if run.roster.is_empty() => Arc::default(),
                None => Arc::new(roster(session, rollout, run).await?),
            };
            self.0.insert(run.roster.clone(), found.clone());
            rosters.push(found);
        }
        RunApps::new(rosters, &rollout.status)
    }
}

async fn roster(session: &Session, rollout: &Rollout, run: &Run) -> Result<Roster> {
    let hub = session.hub();
    let roster = store::load_roster(&hub, &rollout.namespace, &run.roster, &[]).await;
    roster.map_err(|error| match error {
        RosterError::Unavailable(error) => with_cure(error),
        other => other.into(),
    })
}

/// The Applications that the rollout asks for, in order of name.
pub async fn apps(session: &Session, rollout: &Rollout) -> Result<Vec<App>> {
    apps_among(session, rollout, |_| {}).await
}

/// The same. `each` sees every Application of the namespace, the rollout's or not.
pub async fn apps_among(session: &Session, rollout: &Rollout, mut each: impl FnMut(&str)) -> Result<Vec<App>> {
    let claim = rollout.claim()?;
    let mut apps = Vec::new();
    let keep = |json: &str| {
        each(json);
        let app = argocd::app(json, argocd::SimilarApps::default());
        if app.is_claimed_by(&claim) && !app.deleting {
            apps.push(app);
        }
    };
    list(session, Kind::APPLICATION, &rollout.namespace, keep).await?;
    apps.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(apps)
}

/// What the run's apps have been synced to, in order of name. It needs no valid spec.
pub async fn running(session: &Session, rollout: &Rollout, run_apps: &RunApps) -> Result<Vec<Running>> {
    let mut apps = Vec::new();
    let keep = |json: &str| {
        let app = argocd::app(json, argocd::SimilarApps::default());
        apps.extend(run_apps.cluster_of(&app.name).map(|_| Running::new(&app, json)));
    };
    list(session, Kind::APPLICATION, &rollout.namespace, keep).await?;
    apps.sort_by(|a, b| a.app.cmp(&b.app));
    Ok(apps)
}

/// The same for one app. `None` if it is gone.
pub async fn running_app(session: &Session, namespace: &str, app: &str) -> Result<Option<Running>> {
    let json = session.hub().get(Kind::APPLICATION, namespace, app).await.map_err(with_cure)?;
    Ok(json.map(|json| Running::new(&argocd::app(&json, argocd::SimilarApps::default()), &json)))
}

/// Fails with [`Forbidden`] if the user may not list them.
pub async fn list(session: &Session, kind: Kind, namespace: &str, each: impl FnMut(&str)) -> Result<()> {
    session.hub().list(kind, namespace, each).await.map(drop).map_err(with_cure)
}

/// Argo CD's clusters, from the rollout's namespace or else from the usual one.
pub async fn clusters(session: &Session, rollout: &Rollout) -> Result<Clusters> {
    let (hub, mut clusters) = (session.hub(), Vec::new());
    for namespace in [rollout.namespace.as_str(), USUAL_ARGOCD_NAMESPACE] {
        if clusters.is_empty() {
            let keep = |json: &str| clusters.push(argocd::cluster(json).into());
            let listed = hub.list(Kind::CLUSTER_SECRET, namespace, keep).await;
            listed.map_err(with_cure)?;
        }
    }
    Ok(Clusters::new(clusters))
}

/// A lack of permission, which trying again will not mend.
#[derive(Debug, thiserror::Error)]
#[error("you may not {} {} in namespace {}; ask for a Role that allows it", .0.verb, .0.kind, .0.namespace)]
pub struct Forbidden(HubError);

fn with_cure(error: HubError) -> anyhow::Error {
    match error.is_forbidden() {
        true => anyhow!(Forbidden(error)),
        false => anyhow!(error),
    }
}

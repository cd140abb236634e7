//! Which clusters an approval lets a run reach, and how fast.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use crate::api::strategy::Stage;
use crate::cli::client::{Session, fleet};
use crate::model::is_skipped;
use crate::view::wording::{count, some_of, thousands};
use crate::view::{Rollout, RunApps};

/// What a stage may do once it is approved.
pub struct StageScope {
    /// The clusters that it selects and the run has yet to reach.
    clusters: Vec<String>,
    /// The apps that it would take, were they not skipped.
    pub skipped: Vec<String>,
    /// How many of the clusters it takes, and how many at a time. A split stage has these for each part.
    pace: Option<(usize, usize)>,
}

impl StageScope {
    pub fn reach(&self) -> String {
        let (taken, at_once) = self.pace.unzip();
        let taken = taken.unwrap_or(self.clusters.len());
        let pace = match at_once.filter(|_| taken > 1) {
            None => String::new(),
            Some(at_once) if at_once >= taken => ", all at once".to_owned(),
            Some(at_once) => format!(", {} at a time", thousands(at_once)),
        };
        match taken {
            0 => "no cluster for now".to_owned(),
            _ => format!("up to {}{pace}, of: {}", count(taken, "cluster"), some_of(&self.clusters, 20)),
        }
    }
}

pub async fn scope(
    session: &Session,
    rollout: &Rollout,
    run: u32,
    stored: Option<&RunApps>,
    stage: &Stage,
) -> Result<StageScope> {
    let run_apps = stored.context("the roster cannot be read")?;
    let (apps, clusters) = tokio::try_join!(fleet::apps(session, rollout), fleet::clusters(session, rollout))?;
    let (mut selected, mut pending, mut skipped) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for app in apps.iter().filter(|app| stage.applications.matches(&app.labels)) {
        let Some((_, cluster)) = clusters.find(&app.destination).filter(|(_, it)| stage.clusters.matches(&it.labels))
        else {
            continue;
        };
        if rollout.status.has_skipped(&cluster.name) || is_skipped(&app.labels) || is_skipped(&cluster.labels) {
            skipped.push(app.name.clone());
        } else {
            selected.insert(&cluster.name);
            pending.extend(run_apps.is_pending(run, &app.name).then_some(&cluster.name));
        }
    }
    ensure!(!selected.is_empty() || !skipped.is_empty(), "Argo CD's clusters are somewhere else");
    let quota = stage.max_clusters.of(selected.len());
    let pace = stage.split_by.is_none().then(|| (quota.min(pending.len()), stage.max_unavailable.of(quota)));
    Ok(StageScope { clusters: pending.into_iter().cloned().collect(), skipped, pace })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_never_exceeds_the_clusters() {
        let reach =
            |pace| StageScope { clusters: vec!["a".into(), "b".into(), "c".into()], skipped: Vec::new(), pace }.reach();
        assert_eq!(reach(Some((3, 4))), "up to 3 clusters, all at once, of: a, b, c");
        assert_eq!(reach(Some((3, 2))), "up to 3 clusters, 2 at a time, of: a, b, c");
        assert_eq!(reach(Some((1, 1))), "up to 1 cluster, of: a, b, c");
    }
}

//! Refuses a cluster that the rollout does not have, with the nearest ones that it does.

use anyhow::{Result, ensure};

use crate::cli::client::{Session, fleet};
use crate::plan::unknown;
use crate::view::Rollout;

pub fn require<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
    ensure!(known.clone().any(|it| it == name), unknown(what, name, known));
    Ok(())
}

/// Before the first run, or for a user who may not read the roster, the controller is left to check the name.
pub async fn require_cluster(session: &Session, rollout: &Rollout, name: &str) -> Result<()> {
    let (Some(_), Ok(run_apps)) = (&rollout.status.run, fleet::run_apps(session, rollout).await) else {
        return Ok(());
    };
    require(&format!("cluster of {}", rollout.name), name, run_apps.cluster_names().iter().copied())
}

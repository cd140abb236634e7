//! Steps inside the clusters, on the real controllers or their doubles: see `docs/contributing/testing.md`.

mod advice;
mod argocd_health;
mod bypasses;
mod lockstep;
mod marks;
pub mod mixed;
mod pauses;
mod proof;
mod shapes;
mod showing;
mod steering;
mod undo;
mod way_back;

/// What nearly every test here needs.
mod prelude {
    pub use anyhow::ensure;
    pub use futures::future::try_join_all;
    pub use serde_json::Value;
    pub use testbed::Record;
    pub use testbed::harness::real_only;
    pub use testbed::manifests::merged;

    pub use super::mixed::*;
    pub use crate::prelude::*;
    pub use crate::rollback::ask;

    /// One cluster of each kind that has steps.
    pub const THREE_KINDS: [(&str, Runs); 3] =
        [("prod-argo", Runs::Argo), ("prod-kruise", Runs::Kruise), ("prod-set", Runs::CloneSet)];

    pub fn prod_is_untouched(seen: &Record) -> Result<()> {
        ensure!(seen.syncs_of("prod-1").is_empty(), "the release has reached production");
        Ok(())
    }

    /// Each cluster has some pods of `v2`, and waits for a person.
    pub async fn at_first_steps(test: &Test, clusters: &[(&'static str, impl Into<App> + Clone)]) -> Result<Mixed> {
        let fleet = Mixed::start(test, clusters, manual()).await?;
        fleet.release_to_first_steps("v2").await?;
        let asks = |seen: &Record, cluster| fleet.listed(seen, cluster).iter().any(|it| it["needsApproval"] == true);
        fleet.until("a person is asked", |seen| fleet.names().all(|cluster| asks(seen, cluster))).await?;
        Ok(fleet)
    }
}

//! Proof: a release goes past the canary only once it has worked there for a whole bake.

use anyhow::{Result, bail};

use crate::faults::policy::{BAKE, CANARY};
use crate::json_api::text;
use crate::manifests::crashes_late;
use crate::{Ran, Record, SyncRequest};

#[derive(Debug, PartialEq)]
pub enum Proof {
    Baked,
    /// The canary crashed in its bake, but a fault kept Argo CD from saying so until the bake was over,
    /// and its sign of life too.
    Excused,
}

/// On what grounds `request` takes `version` to a cluster that has never had it.
///
/// A late watch can only make a bake look longer here, and news of a crash later.
pub fn of(seen: &Record, request: &SyncRequest, version: &str) -> Result<Proof> {
    let mut spells = seen.ran();
    spells.retain(|ran| ran.cluster == CANARY && ran.version == version && ran.started < request.requested);
    let length = |ran: &Ran| seen.time_on(ran, request.requested_at);
    let longest = spells.iter().map(|ran| length(ran)).max().unwrap_or_default();
    spells.retain(|ran| length(ran) >= BAKE);

    let has_crashed = |ran: &Ran| ran.crashed.is_some_and(|crashed| crashed < request.requested);
    let cluster = &request.cluster;
    if spells.is_empty() {
        bail!("Proof: {cluster} got {version} when the canary had baked it for {longest:.1?} of {BAKE:?}");
    } else if spells.iter().any(|ran| !has_crashed(ran)) {
        Ok(Proof::Baked)
    } else if spells.iter().any(|ran| !was_reported_in_time(seen, ran, request)) {
        Ok(Proof::Excused)
    } else {
        bail!("Proof: {cluster} got {version}, which had crashed in the canary's bake");
    }
}

/// How often a release has crashed at the canary, to show that a run had something to judge.
pub fn late_crashes(seen: &Record) -> usize {
    let at_canary = seen.ran().into_iter().filter(|ran| ran.cluster == CANARY);
    at_canary.filter(|ran| crashes_late(&ran.version) && ran.crashed.is_some()).count()
}

/// Whether Argo CD read the canary as unwell when its bake and its sign of life were over.
fn was_reported_in_time(seen: &Record, ran: &Ran, request: &SyncRequest) -> bool {
    let answers = seen.dry_runs_of(CANARY).into_iter().filter_map(|dry_run| dry_run.ended);
    let answered = answers.filter(|ended| *ended < request.requested).max().unwrap_or_default();
    let in_time = seen.app_history_of(CANARY).into_iter().filter(|change| {
        change.revision < answered || ran.ready_at_earliest.is_some_and(|ready| change.seen_at < ready + BAKE)
    });
    let mut readings = in_time.map(|change| text(&change.object, "/status/health/status"));
    matches!(readings.rfind(|health| !health.is_empty()), Some("Progressing" | "Degraded"))
}

//! Holds what the clusters ran against the promises. It never reads a rollout's status.

pub mod proof;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};

use self::proof::Proof;
use super::team::{CANARY, FRAGILE, Story, works};
use crate::json_api::{items, text};
use crate::{Ran, Record, SyncRequest};

/// A sync that echelon asked for.
struct Sync<'a> {
    request: &'a SyncRequest,
    cluster: &'a str,
    version: &'a str,
    /// The rollout's UID, the run and the attempt.
    id: Vec<&'a str>,
    /// The cluster had never had this version or a later one, so this is no rollback.
    is_forward: bool,
}

struct Case<'a> {
    seen: &'a Record,
    story: &'a Story,
    ran: Vec<&'a Ran>,
    syncs: Vec<Sync<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct Ruling {
    /// How many it has judged.
    pub syncs: usize,
    /// How many of them had only [`Proof::Excused`].
    pub excused: usize,
}

pub fn judge(seen: &Record, story: &Story) -> Result<Ruling> {
    let mut case = Case { seen, story, ran: seen.ran(), syncs: Vec::new() };
    for request in seen.syncs().into_iter().filter(|sync| sync.operation["initiatedBy"]["username"] != "oncall") {
        let version = request.pins().first().and_then(|pin| story.version_of_commit.get(*pin));
        ensure!(version.is_some(), "Order: {} was synced to {:?}, which is no commit", request.app, request.pins());
        let (cluster, version) = (request.cluster.as_str(), version.map_or("", String::as_str));
        let mut earlier = case.ran.iter().filter(|ran| ran.cluster == cluster && ran.started < request.requested);
        let is_forward = version != "v1" && earlier.all(|ran| case.age(&ran.version) < case.age(version));
        let id = items(&request.operation, "/info").iter().take(3).map(|info| text(info, "/value")).collect();
        case.syncs.push(Sync { request, cluster, version, id, is_forward });
    }
    case.once()?;
    let mut excused = 0;
    for sync in &case.syncs {
        case.order(sync)?;
        case.budget(sync)?;
        case.stops(sync)?;
        case.drained(sync)?;
        if sync.is_forward && sync.cluster != CANARY {
            excused += usize::from(proof::of(seen, sync.request, sync.version)? == Proof::Excused);
        }
    }
    Ok(Ruling { syncs: case.syncs.len(), excused })
}

impl Case<'_> {
    fn age(&self, version: &str) -> Option<usize> {
        self.story.versions.iter().position(|known| known == version)
    }

    fn was_ready(&self, cluster: &str, version: &str, before: u64) -> bool {
        let mut there = self.ran.iter().filter(|ran| ran.cluster == cluster && ran.version == version);
        version == "v1" || there.any(|ran| ran.ready.is_some_and(|ready| ready < before))
    }

    /// A cluster may also get back a version that it has run well, as after a sync by hand.
    fn order(&self, Sync { request, cluster, version, .. }: &Sync<'_>) -> Result<()> {
        let is_proven = [CANARY, cluster].iter().any(|place| self.was_ready(place, version, request.requested));
        ensure!(*cluster == CANARY || is_proven, "Order: {cluster} got {version} before the canary was ready on it");
        Ok(())
    }

    /// What may cure a cluster needs no slot if its pods have crashed, or a person has given it a
    /// version that fails there: it is unwell already.
    fn needs_a_slot(&self, sync: &Sync<'_>) -> bool {
        let now = sync.request.requested;
        let running = self.ran.iter().rfind(|ran| ran.cluster == sync.cluster && ran.started < now);
        let is_unwell = running.is_some_and(|ran| {
            let is_by_hand = !self.syncs.iter().any(|sync| sync.cluster == ran.cluster && sync.version == ran.version);
            ran.crashed.is_some_and(|crashed| crashed < now) || (is_by_hand && !works(&ran.version, &ran.cluster))
        });
        sync.is_forward && sync.cluster != CANARY && !is_unwell
    }

    fn budget(&self, sync: &Sync<'_>) -> Result<()> {
        let now = sync.request.requested;
        let is_peer =
            |other: &&Sync<'_>| self.needs_a_slot(other) && other.cluster != sync.cluster && other.id[0] == sync.id[0];
        let peers = self.syncs.iter().filter(is_peer).filter(|other| self.is_in_flight(other, now));
        let flying: BTreeSet<_> = peers.map(|other| other.cluster).collect();
        ensure!(
            !self.needs_a_slot(sync) || flying.len() < self.story.max_unavailable,
            "Budget: {} got {} while {flying:?} were in flight",
            sync.cluster,
            sync.version
        );
        Ok(())
    }

    /// While its operation runs, and then until its pods are ready. A deleted app frees its slot.
    fn is_in_flight(&self, sync: &Sync<'_>, now: u64) -> bool {
        let SyncRequest { requested, ended, app, .. } = sync.request;
        let has_passed = |time: Option<u64>| time.is_some_and(|time| time < now);
        let since = |time: u64| (*requested..now).contains(&time);
        let latest = self.ran.iter().rfind(|ran| ran.cluster == sync.cluster && since(ran.started));
        let is_settling = latest.is_some_and(|ran| {
            ran.version == sync.version && works(sync.version, sync.cluster) && !has_passed(ran.ready)
        });
        let is_deleted = self.seen.app_history(app).iter().any(|change| change.deleted && since(change.revision));
        *requested < now && !is_deleted && (!has_passed(*ended) || is_settling)
    }

    /// The cluster where a version fails keeps its slot until the run has failed.
    fn stops(&self, sync: &Sync<'_>) -> Result<()> {
        let is_same = |other: &&Sync<'_>| other.is_forward && other.version == sync.version;
        let failure = self.syncs.iter().filter(is_same).find(|other| other.cluster == FRAGILE);
        let Some(failure) = failure.filter(|_| sync.is_forward && !works(sync.version, FRAGILE)) else {
            return Ok(());
        };
        // Those that take turns in the other slots may go on until the failure shows.
        let failed = self.seen.app_history(&failure.request.app).into_iter().find(|change| {
            change.revision > failure.request.requested
                && text(&change.object, "/status/sync/status") == "Synced"
                && text(&change.object, "/status/health/status") == "Degraded"
        });
        let is_later_run = sync.id[..2] != failure.id[..2];
        let since = match self.story.max_unavailable {
            1 => Some(failure.request.requested),
            _ => failed.filter(|_| is_later_run).map(|change| change.revision),
        };
        ensure!(
            [CANARY, FRAGILE].contains(&sync.cluster) || since.is_none_or(|since| sync.request.requested < since),
            "Stops: {} got {} after it had failed in {FRAGILE}",
            sync.cluster,
            sync.version
        );
        Ok(())
    }

    /// A label and a sync can cross. A label and the commit that follows it cannot.
    fn drained(&self, Sync { request, cluster, version, .. }: &Sync<'_>) -> Result<()> {
        let mut drains = self.story.drains.iter().filter(|drain| drain.cluster == *cluster);
        let is_drained = drains.any(|drain| {
            self.age(version) >= Some(drain.after_versions)
                && drain.ended.is_none_or(|ended| request.requested <= ended)
        });
        ensure!(!is_drained, "Drained: {cluster} got {version} while it was drained");
        Ok(())
    }

    /// An app that is deleted and made again is another app.
    fn once(&self) -> Result<()> {
        let mut asked = HashSet::new();
        for Sync { request, id, .. } in &self.syncs {
            let history = self.seen.app_history(&request.app);
            let lives = history.iter().filter(|change| change.deleted && change.revision < request.requested).count();
            ensure!(asked.insert((&request.app, lives, id)), "Once: {} was synced twice as {id:?}", request.app);
        }
        Ok(())
    }
}

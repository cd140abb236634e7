//! Holds what the clusters ran against the promises. It never reads a rollout's status.

mod onward;
pub mod proof;
mod shared;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, ensure};

use self::proof::Proof;
pub use self::steps::Inside;
use super::policy::{CANARY, FRAGILE, works};
use super::story::Story;
use crate::json_api::{items, text};
use crate::manifests::crashes_late;
use crate::{Ran, Record, SyncRequest};

/// All that is known of one team.
pub struct Evidence<'a> {
    pub team: &'a str,
    pub seen: &'a Record,
    pub story: &'a Story,
    /// Of each cluster, if the team has steps.
    pub inside: Vec<Inside>,
}

/// What the judge has found to judge.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ruling {
    pub syncs: usize,
    /// How many of them went past a crashed canary, since Argo CD told of the crash too late.
    pub excused: usize,
    /// How many of them needed a turn under the shared budget.
    pub shared_syncs: usize,
    /// How often a rollback took a cluster to an older release.
    pub returns: usize,
    /// The most runs of one rollout that were between their first sync and their last at once.
    pub most_runs: usize,
    /// The pauses that a release got past inside a cluster.
    pub steps: usize,
    /// How many of them needed a person.
    pub approved_steps: usize,
    /// How often a release that fails or crashes got its first pod in a cluster, and no other.
    pub stopped: usize,
}

/// A sync that echelon asked for.
struct Sync<'a> {
    request: &'a SyncRequest,
    cluster: &'a str,
    version: &'a str,
    /// The rollout's UID, the run and the attempt.
    id: Vec<&'a str>,
    /// As the operation gives it: `Release`, `Rollback`, `Join` and so on.
    purpose: &'a str,
    /// The cluster had never had this version or a later one, so this is no rollback.
    is_forward: bool,
    /// When its app was next deleted.
    deleted: Option<u64>,
}

struct Case<'a> {
    seen: &'a Record,
    story: &'a Story,
    ran: Vec<&'a Ran>,
    syncs: Vec<Sync<'a>>,
}

/// Rulings that set one watch against another look only as far as `horizon`, up to which all are complete.
pub fn judge(teams: &[Evidence<'_>], horizon: u64) -> Result<Ruling> {
    let (mut ruling, mut cases) = (Ruling::default(), Vec::new());
    for evidence in teams {
        let case =
            Case::open(evidence).and_then(|case| case.hear(&evidence.inside, horizon, &mut ruling).map(|()| case));
        cases.push((evidence.team, case.with_context(|| evidence.team.to_owned())?));
    }
    ruling.shared_syncs = shared::judge(&cases, horizon)?;
    Ok(ruling)
}

fn is_by_hand(request: &SyncRequest) -> bool {
    request.operation["initiatedBy"]["username"] == "oncall"
}

impl Sync<'_> {
    fn is_release(&self) -> bool {
        self.purpose == "Release"
    }

    fn is_rollback(&self) -> bool {
        self.purpose == "Rollback"
    }

    /// The rollout's UID, and the run.
    fn run(&self) -> &[&str] {
        &self.id[..2]
    }

    /// A deleted app frees its slot.
    fn has_an_app_at(&self, now: u64) -> bool {
        self.request.requested < now && self.deleted.is_none_or(|deleted| deleted >= now)
    }

    fn is_running_at(&self, now: u64) -> bool {
        self.has_an_app_at(now) && self.request.ended.is_none_or(|ended| ended >= now)
    }
}

impl<'a> Case<'a> {
    fn open(&Evidence { seen, story, .. }: &Evidence<'a>) -> Result<Self> {
        let mut case = Case { seen, story, ran: seen.ran(), syncs: Vec::new() };
        for request in seen.syncs().into_iter().filter(|request| !is_by_hand(request)) {
            let (cluster, version) = (request.cluster.as_str(), case.version_of(request));
            ensure!(
                !version.is_empty(),
                "Order: {} was synced to {:?}, which is no commit",
                request.app,
                request.pins()
            );
            let latest = (case.ran.iter().filter(|ran| ran.cluster == cluster && ran.started < request.requested))
                .map(|ran| case.age(&ran.version))
                .max();
            let is_forward = version != "v1" && latest.is_none_or(|latest| latest < case.age(version));
            let id = items(&request.operation, "/info").iter().take(3).map(|info| text(info, "/value")).collect();
            let deletions = seen.app_history(&request.app).into_iter().filter(|change| change.deleted);
            let deleted = deletions.map(|change| change.revision).find(|revision| *revision >= request.requested);
            let purpose = text(&request.operation, "/info/3/value");
            case.syncs.push(Sync { request, cluster, version, id, purpose, is_forward, deleted });
        }
        Ok(case)
    }

    fn hear(&self, inside: &[Inside], horizon: u64, ruling: &mut Ruling) -> Result<()> {
        self.once()?;
        let in_slots = Vec::from_iter(self.syncs.iter().filter(|sync| self.needs_a_slot(sync)));
        for sync in &self.syncs {
            self.order(sync)?;
            self.stops(sync)?;
            self.drained(sync)?;
            if sync.is_forward && sync.cluster != CANARY {
                ruling.excused += usize::from(proof::of(self.seen, sync.request, sync.version)? == Proof::Excused);
            }
        }
        in_slots.iter().try_for_each(|sync| self.budget(sync, &in_slots))?;
        ruling.syncs += self.syncs.len();
        ruling.returns += onward::judge(self, horizon)?;
        ruling.most_runs = ruling.most_runs.max(onward::most_runs(self));
        inside.iter().try_for_each(|inside| steps::judge(self, inside, horizon, ruling))
    }

    /// Empty if it names no commit.
    fn version_of(&self, request: &SyncRequest) -> &'a str {
        request.pins().first().and_then(|pin| self.story.version_of_commit.get(*pin)).map_or("", String::as_str)
    }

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
            // At a step it has only some of the pods, so it is never ready and never reads as crashed.
            let fails =
                !works(&ran.version, &ran.cluster) || (self.story.policy.has_steps && crashes_late(&ran.version));
            ran.crashed.is_some_and(|crashed| crashed < now) || (is_by_hand && fails)
        });
        sync.is_forward && sync.cluster != CANARY && !is_unwell
    }

    fn budget(&self, sync: &Sync<'_>, in_slots: &[&Sync<'_>]) -> Result<()> {
        let peers = in_slots.iter().filter(|other| other.cluster != sync.cluster && other.id[0] == sync.id[0]);
        let peers = peers.filter(|other| self.is_in_flight(other, sync.request.requested));
        let flying: BTreeSet<_> = peers.map(|other| other.cluster).collect();
        ensure!(
            flying.len() < self.story.policy.max_unavailable,
            "Budget: {} got {} while {flying:?} were in flight",
            sync.cluster,
            sync.version
        );
        Ok(())
    }

    /// While its operation runs, and then until its pods are ready. Those that wait at a step outlast a run that ends.
    fn is_in_flight(&self, sync: &Sync<'_>, now: u64) -> bool {
        let is_followed = || !self.story.policy.has_steps || self.has_run_gone_on(sync, now);
        sync.is_running_at(now) || (self.is_settling(sync, now) && is_followed())
    }

    /// The cluster has its version, which works there, and not every pod is ready on it yet.
    fn is_settling(&self, sync: &Sync<'_>, now: u64) -> bool {
        let since = |ran: &&&Ran| ran.cluster == sync.cluster && (sync.request.requested..now).contains(&ran.started);
        sync.has_an_app_at(now)
            && works(sync.version, sync.cluster)
            && (self.ran.iter().rfind(since))
                .is_some_and(|ran| ran.version == sync.version && ran.ready.is_none_or(|ready| ready >= now))
    }

    /// True if its run is shown to have been under way still: it has asked for a sync since, or an approval
    /// that named it has taken the cluster past its last step.
    fn has_run_gone_on(&self, sync: &Sync<'_>, now: u64) -> bool {
        let is_later =
            |other: &Sync<'_>| other.is_release() && other.run() == sync.run() && other.request.requested >= now;
        let brought = self.ran.iter().find(|ran| ran.cluster == sync.cluster && ran.started > sync.request.requested);
        let last_approval = brought.and_then(|ran| ran.ready).and_then(|ready| {
            self.story.approvals.iter().rfind(|approval| approval.cluster == sync.cluster && approval.given < ready)
        });
        let is_approved_later = last_approval.is_some_and(|it| it.given >= now && it.run == sync.run());
        sync.is_release() && (is_approved_later || self.syncs.iter().any(is_later))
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
        let is_later_run = sync.run() != failure.run();
        let since = match self.story.policy.max_unavailable {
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

//! The counts and lists of a status, and the plan that carries it.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::status::{Concern, StageState, WORKLOADS_LISTED};
use crate::model::ledger::{self, Back, Entry, Purpose, Standing};
use crate::model::{Health, Leftovers, Plan, Record, Roster, SyncStatus};

use super::Planner;
use super::member::Member;
use super::output::{and_more, to_u32};
use super::summary;

const REGION_LABELS: [&str; 2] = ["region", "topology.kubernetes.io/region"];

impl Planner<'_> {
    /// Finds what would send a release round the stages, or leave them without a meaning.
    pub(super) fn find_bypass(&mut self) {
        let set = self.strategy.claim.set.as_deref().unwrap_or_default();
        let mut automated = self.members.iter().filter(|member| member.app.automated && !member.skipped);
        let bypass = if self.snapshot.set.is_some_and(|set| set.rolling_sync) {
            Some(format!(
                "ApplicationSet {set} has the RollingSync strategy, which would bypass the stages: remove its spec.strategy"
            ))
        } else {
            automated.next().map(|Member { app, .. }| {
                let place = app.set.as_ref().map_or("spec.syncPolicy.automated".to_owned(), |set| {
                    format!("spec.template.spec.syncPolicy.automated from ApplicationSet {set}")
                });
                format!(
                    "app {}{} has automated sync, which would bypass the stages: remove {place}",
                    app.name,
                    and_more(automated.count() + 1)
                )
            })
        };
        match bypass {
            // A paused rollout may be installed before those lines go.
            Some(bypass) if self.paused => self.out.note(Concern::Configuration, None, || bypass),
            bypass => self.stall = self.stall.take().or(bypass).or_else(|| self.check_upstream()),
        }
    }

    pub(super) fn recount(&mut self, at: usize) {
        let mut counts = [0_usize; 6];
        for group in &self.legs[at].groups {
            let members = || group.apps.iter().map(|&i| &self.members[i]);
            let counted = || members().filter(|member| member.is_in_stages());
            let all = |wanted: fn(Standing) -> bool| {
                counted().next().is_some() && counted().all(|member| wanted(member.entry.standing))
            };
            let unchanged = all(|standing| standing == Standing::Unchanged);
            let facts = [
                counted().next().is_some(),
                all(|standing| matches!(standing, Standing::Done | Standing::Unchanged)) && !unchanged,
                unchanged,
                counted().any(|member| {
                    member.entry.flies_for(Purpose::Release) && member.is_pending() && member.leg() == Some(at)
                }),
                members().any(|member| member.failed_a_stage() && member.leg() == Some(at)),
                counted().any(|member| member.entry.deferral.is_some()),
            ];
            counts.iter_mut().zip(facts).for_each(|(count, fact)| *count += usize::from(fact));
        }
        let status = &mut self.status.stages[at];
        let [matched, done, unchanged, in_flight, failed, deferred] = counts.map(to_u32);
        (status.matched, status.done, status.unchanged) = (matched, done, unchanged);
        (status.in_flight, status.failed, status.deferred) = (in_flight, failed, deferred);
    }

    pub(super) fn finish(mut self) -> Plan {
        for at in 0..self.legs.len() {
            match self.status.stages[at].state {
                StageState::Pending => self.status.stages[at].matched = to_u32(self.selected_clusters(at)),
                state if !state.is_cleared() => self.recount(at),
                _ => {}
            }
        }
        (0..self.members.len()).for_each(|i| self.note_concern(i));
        self.note_unvouched_pins();
        for obstacle in self.snapshot.obstacles.iter().filter(|obstacle| !obstacle.stalls) {
            self.out.note(Concern::Configuration, None, || obstacle.message.clone());
        }
        // A secret without a server belongs to no app, but may be the one that an app lacks.
        let lacks_a_cluster = self.members.iter().any(|member| member.cluster.is_none());
        for problem in self
            .snapshot
            .clusters
            .all()
            .iter()
            .filter(|cluster| lacks_a_cluster && cluster.server.is_empty())
            .filter_map(|cluster| cluster.problem.as_ref())
        {
            self.out.note(Concern::Unreadable, None, || problem.clone());
        }
        self.let_go_of_members();
        self.close_watch();
        let summary = self.summarise();
        let sites = |wanted: fn(&Member<'_>) -> bool| {
            self.members.iter().filter(|member| wanted(member)).map(|member| member.site).collect::<BTreeSet<_>>().len()
        };
        let in_flight = sites(|member| member.entry.flight.is_some());
        self.status.progress = self.run().map(|_| self.progress());
        self.status.stage = self
            .current_leg()
            .filter(|_| self.run().is_some() && !self.has_succeeded())
            .map(|at| self.status.stages[at].title());
        let finalizer = self.members.iter().any(|member| member.entry.marked);
        let roster = self.store_entries();

        let Self { snapshot, mut status, mut out, now, .. } = self;
        out.attention.sort_by_key(|attention| attention.kind);
        out.attention.truncate(summary::ATTENTION_LISTED);
        status.attention = std::mem::take(&mut out.attention);
        status.attention_totals = out.totals.iter().map(|(kind, total)| (format!("{kind:?}"), *total)).collect();
        out.workloads.sort_by_key(|workload| !workload.needs_approval);
        out.workloads.truncate(WORKLOADS_LISTED);
        status.workloads = std::mem::take(&mut out.workloads);
        Plan { roster, finalizer, in_flight, ..summary.into_plan(snapshot, status, out, now) }
    }

    /// This plan has read a cluster whose flight then ended. The next closes the connection.
    fn let_go_of_members(&mut self) {
        let is_needless =
            |member: &Member<'_>| member.entry.flight.is_none() && self.out.observe.contains_key(&member.app.name);
        if !self.out.observe.is_empty() && !self.is_undoing() && self.members.iter().any(is_needless) {
            self.out.plan_again();
        }
    }

    fn selected_clusters(&self, at: usize) -> usize {
        self.legs[at].groups.iter().filter(|group| group.apps.iter().any(|&i| !self.members[i].skipped)).count()
    }

    fn progress(&self) -> String {
        let mut clusters = vec![None; self.snapshot.clusters.all().len()];
        for member in self.members.iter().filter(|member| member.home.is_some() && !member.skipped) {
            let has_it = matches!(member.entry.standing, Standing::Done | Standing::Unchanged)
                && member.entry.back != Back::Returned;
            *clusters[member.site].get_or_insert(true) &= has_it;
        }
        let clusters = clusters.iter().flatten();
        format!("{}/{}", clusters.clone().filter(|has_it| **has_it).count(), clusters.count())
    }

    /// Packs the entries, in step with the stored roster or with the new one that it returns.
    fn store_entries(&mut self) -> Option<Arc<Roster>> {
        self.status.run.as_ref()?;
        if !self.roster_changed {
            let mut entries = vec![Entry::default(); self.stored_records];
            let absent = self.absent.drain(..).map(|absentee| (Some(absentee.slot), absentee.entry));
            for (slot, entry) in self.members.drain(..).map(|member| (member.slot, member.entry)).chain(absent) {
                if let Some(stored) = slot.and_then(|slot| entries.get_mut(slot)) {
                    *stored = entry;
                }
            }
            self.status.packed = ledger::pack(&entries);
            return None;
        }
        self.out.store_first = true;
        let stages = &self.strategy.stages;
        let keys =
            stages.iter().flat_map(|stage| stage.split_by.iter().map(|split| &split.key).chain(&stage.topology_key));
        let keys: Vec<_> = keys.map(String::as_str).chain(REGION_LABELS).collect();
        let split = |member: Member<'_>| {
            let region = keys.iter().find_map(|key| member.cluster?.labels.get(*key)).cloned().unwrap_or_default();
            let cluster = member.cluster_name().to_owned();
            (Record { cluster, region, ..member.record.into_owned() }, member.entry)
        };
        let mut stored: Vec<_> = self.members.drain(..).filter(|member| member.enrolled).map(split).collect();
        let absent = self.absent.drain(..).filter(|absentee| absentee.is_remembered(self.now));
        stored.extend(absent.map(|absentee| (absentee.record.into_owned(), absentee.entry)));
        // Of two with one name, the one that is present comes first, and stays.
        stored.sort_by(|(a, _), (b, _)| a.app.cmp(&b.app));
        stored.dedup_by(|(a, _), (b, _)| a.app == b.app);
        let (records, entries): (Vec<_>, Vec<Entry>) = stored.into_iter().unzip();
        self.status.packed = ledger::pack(&entries);
        Some(Arc::new(Roster { records, owner: Some(self.uid.to_string()), ..std::mem::take(&mut self.release) }))
    }

    /// Each app is listed for its gravest concern alone.
    fn note_concern(&mut self, i: usize) {
        let Some(kind) = self.concern(&self.members[i]) else {
            return;
        };
        let message = if self.out.has_room_for(kind) { self.explain(i, kind) } else { String::new() };
        self.out.note(kind, Some(&self.members[i]), || message);
    }

    fn concern(&self, member: &Member<'_>) -> Option<Concern> {
        let entry = &member.entry;
        let is_idle = entry.flight.is_none() && entry.back == Back::No;
        let is_behind = member.is_pending() && (entry.deferral.is_some() || entry.late);
        Some(match entry.back {
            Back::Failed(_) => Concern::RollbackFailed,
            Back::NoTarget => Concern::NoGoodTarget,
            _ if entry.undone => Concern::Undone,
            _ if entry.has_failed() => Concern::Failed,
            _ if member.skipped => Concern::Skipped,
            _ if member.problem().is_some() => Concern::Unreadable,
            _ if member.cluster.is_none() => Concern::NoCluster,
            _ if member.home.is_none() => Concern::NoStage,
            _ if is_behind && member.drained_somewhere => Concern::Drained,
            _ if member.status == SyncStatus::Unknown || entry.deferral.is_some() => Concern::Unknown,
            _ if entry.flies_for(Purpose::Join) || entry.flies_for(Purpose::CatchUp) => Concern::Joining,
            // A newcomer that waits for a run has been noted with its cause.
            _ if entry.proof.untried => return None,
            _ if is_behind && member.status == SyncStatus::OutOfSync && !(entry.newcomer && entry.attempt == 0) => {
                Concern::Joining
            }
            _ if entry.flies_for(Purpose::Repair) || (is_idle && member.has_drifted()) => Concern::Drifted,
            _ if member.is_pending() && member.is_in_stages() && self.has_succeeded() => Concern::BeyondQuota,
            _ if is_idle && member.app.health == Health::Degraded => Concern::Unhealthy,
            _ if is_idle && entry.standing == Standing::Done && member.is_unwell() => Concern::Unhealthy,
            _ if member.status == SyncStatus::Synced && member.app.comparison.leftovers != Leftovers::No => {
                Concern::AwaitingPrune
            }
            _ => return None,
        })
    }

    fn explain(&self, i: usize, kind: Concern) -> String {
        let member = &self.members[i];
        let destination = &member.app.destination;
        match kind {
            Concern::Failed if member.entry.late || self.has_succeeded() => {
                return format!("echelon retry {} syncs it again: {}", self.name(), self.describe_failure(i));
            }
            Concern::Failed | Concern::RollbackFailed => return self.describe_failure(i),
            Concern::Unreadable | Concern::Unknown => return Self::why_unknown(member),
            Concern::NoCluster => {
                return format!("no cluster secret matches its destination {}{}, so it is never synced: add one", destination.server, destination.name);
            }
            Concern::NoGoodTarget if member.record.good.is_some() && !member.placement.agrees_with(member.placements().good) => {
                "not rolled back in full: its destination or managedNamespaceMetadata has been edited, which no sync can pin; revert the template"
            }
            Concern::NoGoodTarget if member.record.good.is_some() => {
                "not rolled back: its good target has a `ref` source, and its spec now has a single `source`; revert the template"
            }
            Concern::NoGoodTarget => "not rolled back: it has no good target that echelon knows of; sync it by hand, or release a fix",
            // An undone app is OutOfSync at any commit, so its own cannot tell a fix and starts no run.
            Concern::Undone if self.has_succeeded() => {
                return format!("echelon retry {} syncs it again: it was undone, and is left alone until the next run", self.name());
            }
            Concern::Undone => "it was undone, and is left alone until the next run",
            Concern::Skipped => "labelled echelon.dev/skip: it catches up when the label goes",
            Concern::NoStage => "no stage selects it, so it is never synced: widen a stage's selectors",
            Concern::Drained if member.entry.late => "drained and left behind: it catches up when it is undrained",
            Concern::Drained => "drained, so it is passed over",
            Concern::Joining if member.entry.flight.is_some() => "catching up with a release that has passed its stage",
            Concern::Joining => "it catches up once a run has passed its last stage, and a slot and the windows allow",
            Concern::Drifted if member.entry.flight.is_some() => "it has drifted, and is being repaired",
            Concern::Drifted => "it has drifted from what was deployed; the next commit syncs it",
            Concern::BeyondQuota => "beyond the quota of every stage that selects it: add a stage that takes the rest",
            Concern::Unhealthy => return format!("it is {:?}", member.app.health),
            _ => "OutOfSync only for resources that await pruning: delete them, or set sync.prune",
        }
        .to_owned()
    }

    /// A new pin that first appears in a later stage reaches it with no canary.
    fn note_unvouched_pins(&mut self) {
        if !self.is_active() || self.release.pins.len() < 2 {
            return;
        }
        let first_stage = self.legs[0].stage;
        let early = self
            .members
            .iter()
            .filter(|member| member.first.is_some_and(|at| std::ptr::eq(self.legs[at].stage, first_stage)));
        let vouched: BTreeSet<_> = early.flat_map(|member| member.record.sources.keys()).collect();
        let is_new = |key, pin| self.release.good_pins.as_ref().and_then(|good| good.get(key)) != Some(pin);
        for (key, pin) in self.release.pins.iter().filter(|(key, pin)| !vouched.contains(key) && is_new(*key, *pin)) {
            self.out.note(Concern::Unvouched, None, || {
                format!(
                    "the first stage does not use {} at {}, so no canary vouches for {pin}",
                    key.repository, key.target_revision
                )
            });
        }
    }
}

//! Proof: a stage passes a release only on evidence that it works.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::allowance::Allowance;
use super::history::{MOMENT, State, Version};
use super::parts::{Part, Place, UNSEEN};
use super::runs::RunMemory;
use super::{Case, Invariant, Ruling, Violation, ensure};
use crate::api::spec::OnExhausted;
use crate::api::status::Verdict;
use crate::model::{CheckCall, Health, Target, Time};
use crate::sim::agenda::AppId;
use crate::sim::git::{Flaw, Manifest};
use crate::sim::workloads::Workload;

/// A larger stage asks only so many of its clusters for a sign of life.
const ASKED_FOR_LIFE: usize = 10;

/// A cluster's is the greatest of its apps'.
enum Evidence {
    /// It runs what is good, and the release does not change that.
    Unchanged,
    /// It passed an earlier stage and may have gone to a newer run. It keeps its place, and proves nothing more.
    HandedOn,
    /// It has had the release, and has been through the stage's bake and checks on it.
    Proves,
    Lacking(Violation),
    Excused(Allowance),
}

impl Evidence {
    fn rank(&self) -> u8 {
        match self {
            Self::Unchanged => 0,
            Self::HandedOn => 1,
            Self::Proves => 2,
            Self::Lacking(_) => 3,
            Self::Excused(_) => 4,
        }
    }
}

pub fn covers(call: &CheckCall, cluster: &String) -> bool {
    call.cluster.as_ref().map_or_else(|| call.context.clusters.contains(cluster), |own| own.name == *cluster)
}

impl<'a> Case<'a> {
    /// The part's quota, and each cluster that it synced, has proved the release, short of what `maxFailures` tolerates.
    pub(super) fn has_cleared(&self, part: &Part<'a>) -> Ruling {
        let mut domains = BTreeMap::new();
        let (mut proving, mut excuses, mut lacking, mut let_down) = (0, Vec::new(), Vec::new(), 0);
        let mut handed_on = 0;
        for place in &part.places {
            let each = place.apps.iter().map(|app| self.evidence(part, place, *app));
            let evidence = each.max_by_key(Evidence::rank).unwrap_or(Evidence::Unchanged);
            let (size, changed) = domains.entry(part.domain(place)).or_insert((0, 0));
            *size += usize::from(!matches!(evidence, Evidence::Excused(_)));
            *changed += usize::from(!matches!(evidence, Evidence::Unchanged));
            match evidence {
                Evidence::Unchanged => {}
                Evidence::HandedOn => handed_on += 1,
                Evidence::Proves => proving += 1,
                Evidence::Excused(excuse) => excuses.push(excuse),
                Evidence::Lacking(why) if place.apps.iter().any(|app| self.was_synced_for(*app, part)) => {
                    lacking.insert(0, why);
                    let_down += 1;
                }
                Evidence::Lacking(why) => lacking.push(why),
            }
        }
        let cap = |size| part.stage.max_clusters_per_domain.map_or(usize::MAX, |cap| cap.of(size));
        let available: usize = domains.values().map(|(size, changed)| cap(*size).min(*changed)).sum();
        let known = self.this.parts.get(&part.title);
        let present = |cluster: &&usize| part.places.iter().any(|place| place.id == **cluster);
        let departed = known.into_iter().flat_map(|known| &known.clusters).filter(|cluster| !present(cluster));
        excuses.extend(departed.map(|_| Allowance::Reshaped));
        // The quota is fixed when the stage opens, unless it takes every cluster.
        let takes_all = part.stage.max_clusters.of(usize::from(u16::MAX)) == usize::from(u16::MAX)
            && part.stage.max_clusters_per_domain.is_none();
        let quota = known.filter(|_| !takes_all).map_or(part.quota(), |known| known.least_quota);
        let needed = quota.min(available);
        let tolerated = if self.has_worked_somewhere() { self.tolerated(part) } else { 0 };
        let short = needed.saturating_sub(proving + handed_on + tolerated);
        ensure!(
            handed_on == 0
                || proving + tolerated.min(lacking.len()) > 0
                || excuses
                    .first()
                    .is_some_and(|excuse| self.allow(*excuse, part.apps().any(|app| self.has_kept_the_release(app)))),
            Proof,
            "{} has passed on clusters that a newer run had taken, and on no other",
            part.title
        );
        if let Some(first) = lacking.first().filter(|_| short > excuses.len() || let_down > tolerated) {
            let all = Vec::from_iter(lacking.iter().map(|why| why.detail.as_str())).join(", and ");
            let detail = format!("{} has passed with {proving} of {needed} clusters: {all}", part.title);
            return Err(Violation { invariant: first.invariant, detail });
        }
        excuses.into_iter().take(short).for_each(|excuse| self.tally.count(excuse));
        self.has_no_culprit(part)
    }

    pub(super) fn has_worked_somewhere(&self) -> bool {
        let has_worked =
            |app| self.well_on_release(app, State::passes_for_well).is_some() || self.has_a_void_release(app);
        self.this.apps.keys().copied().any(has_worked)
    }

    fn evidence(&self, part: &Part<'_>, place: &Place<'_>, app: AppId) -> Evidence {
        let memory = self.of(app);
        let synced = self.syncs(app).any(|sync| sync.ground.part().is_some());
        // Whatever came since the last success may fill a place, and so may what that success did not settle.
        let last_success = self.memory.standing().map(|success| success.at);
        let received = Some(memory.applied_at.max(memory.syncs.last().map_or(Time::MIN_UTC, |sync| sync.at)));
        if self.has_a_void_release(app) {
            return if synced || !self.is_unchanged(app) { Evidence::Proves } else { Evidence::Unchanged };
        }
        let is_unchanged = !synced && self.is_unchanged(app);
        let has_had_news =
            memory.applied_at != Time::default() || !memory.syncs.is_empty() || memory.meddled_at.is_some();
        let may_fill = has_had_news
            && (received > last_success
                // A success says nothing of a sync by hand during its run, to an app that its quota left out.
                || memory.meddled_at > self.memory.standing().map(|success| self.memory.runs[success.run].started_at)
                || memory.sync_failed_at.is_some()
                || memory.has_failed_before
                || memory
                    .syncs
                    .last()
                    .is_some_and(|sync| sync.run == self.position || self.this.beside.contains(&sync.run))
                || self.memory.successes.last().is_some_and(|last| self.memory.runs[last.run].blames(app))
                || self.allow_forgotten_history(app));
        let why = match self.has_proved(part, place, app) {
            Ok(()) if may_fill || !is_unchanged => return Evidence::Proves,
            Err(why) if !is_unchanged => why,
            _ => return Evidence::Unchanged,
        };
        let is_taken = self.was_synced_for(app, part);
        let skips = part.stage.requeue.as_ref().is_some_and(|requeue| requeue.on_exhausted == OnExhausted::Skip);
        let is_on_release = self.is_on_release(app);
        let in_run = self.this.apps.get(&app);
        // A cluster fails as a whole, and its apps that still queued are called off.
        let has_failed_elsewhere = |app: &AppId| {
            self.this.blames(*app) && !self.was_synced_for(*app, part) && self.failed_elsewhere(*app, part)
        };
        if let Some(excuse) = self.excuse(app).filter(|excuse| !is_taken || *excuse != Allowance::Reshaped) {
            Evidence::Excused(excuse)
        } else if self.was_drained(app) && (skips || is_on_release) {
            Evidence::Excused(Allowance::SetAside)
        } else if self.was_meddled_with(app) && !is_on_release {
            Evidence::Excused(Allowance::Meddled)
        } else if !is_taken && place.apps.iter().any(has_failed_elsewhere) {
            Evidence::Excused(Allowance::FailedElsewhere)
        } else if !synced && !is_on_release && in_run.is_some_and(|app| app.read_synced_unseen) {
            Evidence::Excused(Allowance::Unseen)
        } else if !synced && is_on_release && part.stage.workloads.is_none() && self.was_left_held(app) {
            Evidence::Excused(Allowance::Forgotten)
        } else if !is_taken && self.may_be_handed_on(app) {
            Evidence::HandedOn
        } else {
            Evidence::Lacking(why)
        }
    }

    /// A deleted rollout left it in the middle of its batches, and Argo CD calls that Healthy.
    fn was_left_held(&self, app: AppId) -> bool {
        let (app, uid) = (&self.world.apps[app], &self.memory.uid);
        let mut workloads = app.live.workloads.iter().filter_map(Workload::controlled);
        self.memory.runs.iter().any(|run| run.uid != *uid)
            && app.object.health == Health::Healthy
            && workloads.any(|workload| workload.is_abandoned(uid))
    }

    /// It runs the release, or did when a newer run synced it.
    fn is_on_release(&self, app: AppId) -> bool {
        let last = self.of(app).history.spells(Time::MIN_UTC, self.until(app)).next_back();
        last.zip(self.this.release_of(app)).is_some_and(|(spell, release)| spell.state.runs(release))
    }

    /// It has the release, for a stage to pass, and has not failed on it.
    pub(super) fn has_kept_the_release(&self, app: AppId) -> bool {
        !self.is_overtaken(app) && !self.this.blames(app) && (self.is_on_release(app) || self.has_a_void_release(app))
    }

    /// With the stored state goes the knowledge of which run brought a version.
    fn allow_forgotten_history(&self, app: AppId) -> bool {
        self.memory.lost_at.is_some() && self.of(app).forgotten_at.is_some()
    }

    /// Its failure counts against the stage that took it, and no other.
    fn failed_elsewhere(&self, app: AppId, part: &Part<'_>) -> bool {
        let selected_by = self.this.apps.get(&app).map(|app| &app.selected_by);
        self.syncs(app).next().is_some() || selected_by.is_some_and(|all| all.iter().any(|title| *title != part.title))
    }

    /// What keeps an app out of its stage's quota for the rest of the run.
    pub(super) fn excuse(&self, app: AppId) -> Option<Allowance> {
        let excuses = [
            (self.was_skipped(app), Allowance::SetAside),
            (self.was_undone(app), Allowance::Meddled),
            (self.was_reshaped(app), Allowance::Reshaped),
        ];
        excuses.into_iter().find_map(|(applies, excuse)| applies.then_some(excuse))
    }

    fn is_unchanged(&self, app: AppId) -> bool {
        let release = self.this.release_of(app);
        let history = &self.of(app).history;
        let had =
            release.filter(|release| history.was(self.run.started_at, self.until(app), |state| state.runs(release)));
        let at_head = self.this.apps.get(&app).into_iter().flat_map(|app| &app.at_head);
        let kept = history.latest().and_then(|state| state.version.as_ref()).filter(|_| self.has_a_void_release(app));
        had.into_iter().chain(at_head).chain(kept).any(|version| self.is_proved(app, version))
    }

    /// The world began on it, a fleet was found at rest on it, or a run that carried it has succeeded.
    /// Or an older run has passed it in the last stage that selects the app, and the app had it then or has caught up.
    pub(super) fn is_proved(&self, app: AppId, version: &Version) -> bool {
        let memory = self.of(app);
        let first = memory.history.spells(Time::MIN_UTC, self.now).next().and_then(|it| it.state.version.as_ref());
        let mut carried = self.memory.successes.iter().flat_map(|success| &success.carried);
        let is_through = |run: &RunMemory| {
            let was_well =
                || memory.history.was(run.started_at, self.now, |it| it.runs(version) && it.passes_for_well());
            run.apps[&app].has_passed_all || (!run.apps[&app].passed && run.has_cleared_each_part_of(app) && was_well())
        };
        (first == Some(version) && version.manifest == Manifest::default())
            || memory.trusted.contains(version)
            || self.passes(app).any(|(_, run, passed)| passed == version && is_through(run))
            || carried.any(|(target, there)| {
                there.namespace == version.namespace
                    && self.world.git.render(self.name(app), target) == version.manifest
            })
    }

    /// When it was first well on the release, which it still ran at some time in this run.
    fn well_on_release(&self, app: AppId, well: impl Fn(&State) -> bool) -> Option<Time> {
        let (release, history) = (self.this.release_of(app)?, &self.of(app).history);
        // A wipe that the run could not yet see when it began counts like one just after that.
        let unseen = self.run.started_at - UNSEEN..=self.run.started_at;
        let wiped_at = self.of(app).wiped_at.filter(|at| unseen.contains(at));
        let during =
            history.first(wiped_at.unwrap_or(self.run.started_at), self.until(app), |state| state.runs(release))?;
        let before = history.spells(Time::MIN_UTC, during).rev().skip_while(|spell| !spell.state.runs(release));
        let since = before.take_while(|spell| spell.state.runs(release)).last()?.from;
        history.first(since, self.until(app), |state| state.runs(release) && well(state))
    }

    fn has_proved(&self, part: &Part<'_>, place: &Place<'_>, app: AppId) -> Ruling {
        let strict = self.has_baked(part, place, app, |state| state.well, |state| !state.well);
        strict.or_else(|_| {
            self.has_baked(part, place, app, State::passes_for_well, State::looks_unwell)?;
            self.tally.count(Allowance::Unseen);
            Ok(())
        })
    }

    /// An app is done once, under the `minHealthy` of the stage that took it. That may be an earlier one.
    fn min_healthy(&self, part: &Part<'_>, app: AppId) -> TimeDelta {
        let synced_for = self.syncs(app).filter_map(|sync| sync.ground.part()).next_back();
        if let Some(taker) =
            synced_for.and_then(|title| self.strategy.stages.iter().find(|it| title.starts_with(&it.name)))
        {
            return taker.min_healthy.min(part.stage.min_healthy);
        }
        // Without a sync, nothing shows which stage that was.
        let in_run = self.this.apps.get(&app);
        let has_selected = |name| in_run.is_some_and(|it| it.selected_by.iter().any(|title| title.starts_with(name)));
        let earlier = self.strategy.stages.iter().take_while(|stage| stage.name != part.stage.name);
        let takers = earlier.filter(|stage| has_selected(&stage.name));
        takers.map(|stage| stage.min_healthy).fold(part.stage.min_healthy, TimeDelta::min)
    }

    fn has_baked(
        &self,
        part: &Part<'_>,
        place: &Place<'_>,
        app: AppId,
        well: impl Fn(&State) -> bool,
        unwell: impl Fn(&State) -> bool,
    ) -> Ruling {
        let (stage, name, history) = (part.stage, self.name(app), &self.of(app).history);
        let Some(well_at) = self.well_on_release(app, well) else {
            let detail = format!("{name} has not run the release well");
            return Err(Violation { invariant: Invariant::Order, detail });
        };
        let (bake, until) = (self.bake_of(part), self.until(app));
        let baked = (well_at + self.min_healthy(part, app)).max(self.run.started_at) + bake;
        ensure!(baked <= until, Proof, "{name} has not baked");
        ensure!(history.has_repaid(bake, baked, until, unwell), Proof, "{name} was unwell as its bake ended");
        let must_answer = !bake.is_zero() && part.places.len() <= ASKED_FOR_LIFE;
        let mut answers = self.world.member_of(app).apps.iter().flat_map(|app| &self.of(*app).answers);
        ensure!(
            !must_answer || answers.any(|at| (baked..=until).contains(at)),
            Proof,
            "{name} has given no sign of life since its bake"
        );
        for check in &stage.checks {
            let passed = self.this.checks.iter().any(|(at, call, verdict)| {
                (*verdict == Verdict::Pass && call.check.name == check.name && (baked..=until).contains(at))
                    && (call.context.stage == stage.name && call.context.split.as_deref() == part.split)
                    && covers(call, &place.cluster.name)
            });
            ensure!(passed, Proof, "{name} has not passed {} since its bake", check.name);
        }
        Ok(())
    }

    /// A dry run asks about the release, or about what the app runs.
    pub(super) fn rule_on_dry_run(&self, app: AppId, target: &Target) -> Ruling {
        self.is_touchable(app)?;
        let (name, manifest) = (self.name(app), self.world.git.render(self.name(app), target));
        let is_its_release =
            |case: Self| !case.is_overtaken(app) && case.this.release_of(app).is_some_and(|it| it.manifest == manifest);
        ensure!(
            self.older().chain([*self]).any(is_its_release)
                || self.of(app).history.has_run(|had| had.manifest == manifest)
                || self.may_be_good(app, manifest),
            Proof,
            "a dry run of {name} is pinned to neither its release nor what it has run"
        );
        Ok(())
    }

    /// Without pruning, a sync to a release that renders to nothing changes nothing.
    pub(super) fn is_void(&self, app: AppId, manifest: Manifest) -> bool {
        let has_nothing_to_lose = !self.strategy.prune || self.world.apps[app].live.manifest().is_none();
        has_nothing_to_lose && self.world.has_flaw(app, manifest, Flaw::Empties)
    }

    pub(super) fn has_a_void_release(&self, app: AppId) -> bool {
        self.this.release_of(app).is_some_and(|release| self.is_void(app, release.manifest))
    }

    /// Since when an app that this run synced for the part, and that still runs the release, has looked unwell.
    fn relapsed_at(&self, app: AppId, part: &Part<'_>) -> Option<Time> {
        let (history, release) = (&self.of(app).history, self.this.release_of(app)?);
        let counts = self.was_synced_for(app, part) && self.excuse(app).is_none() && !self.was_drained(app);
        let counts = counts && !self.is_overtaken(app);
        let since = history.since(|state| state.looks_unwell() && state.runs(release))?;
        Some(since).filter(|since| counts && !self.was_meddled_with(app) && *since + MOMENT < self.now)
    }

    /// It turned unwell within `maxDegraded` of being done, or has been so for longer than that.
    pub(super) fn holds_a_slot_unwell(&self, app: AppId, part: &Part<'_>) -> bool {
        let limit = part.stage.max_degraded;
        let done_at = self.well_on_release(app, State::passes_for_well).map(|at| at + self.min_healthy(part, app));
        let relapse = self.relapsed_at(app, part).zip(done_at).filter(|_| !self.this.blames(app));
        relapse.is_some_and(|(since, done_at)| since + MOMENT < done_at + limit || since + limit + MOMENT < self.now)
    }

    /// Clusters of earlier stages that have turned unwell hold a later one.
    pub(super) fn is_not_held_back(&self, earlier: &[Part<'_>], own: &Part<'_>) -> Ruling {
        for part in earlier {
            let is_deep = |since: Time| since + part.stage.max_degraded + MOMENT < self.now;
            let is_down =
                |place: &&Place<'_>| place.apps.iter().any(|app| self.relapsed_at(*app, part).is_some_and(is_deep));
            let down: Vec<_> = part.places.iter().filter(is_down).map(|place| &place.cluster.name).collect();
            ensure!(down.len() <= self.tolerated(part), Proof, "{} goes on while {down:?} stay unwell", own.title);
        }
        let is_first = own.apps().all(|app| !self.was_synced_for(app, own)) && self.has_taken_only_now(own);
        let Some(before) = earlier.last().filter(|_| is_first) else {
            return Ok(());
        };
        let is_unwell = |app: &AppId| self.relapsed_at(*app, before).is_some() && !self.this.blames(*app);
        let has_it = |app: &AppId| !self.is_overtaken(*app) && self.well_on_release(*app, |_| true).is_some();
        let has_release = |place: &&Place<'_>| place.apps.iter().any(has_it);
        let mut witnesses = before.places.iter().filter(has_release).peekable();
        ensure!(
            witnesses.peek().is_none() || !witnesses.all(|place| place.apps.iter().any(is_unwell)),
            Proof,
            "{} begins while no cluster of {} is well",
            own.title,
            before.title
        );
        Ok(())
    }

    /// No cluster of the part had the release before this plan, by hand or from an earlier stage.
    fn has_taken_only_now(&self, part: &Part<'_>) -> bool {
        part.apps().all(|app| self.well_on_release(app, |_| true).is_none())
    }
}

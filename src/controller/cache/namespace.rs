//! One namespace's objects. A rollout governs only these.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use kube::ResourceExt;

use super::relation::Relation;
use super::{Touch, Urgency, set};
use crate::api::status::Phase;
use crate::api::strategy::Claim;
use crate::api::validate;
use crate::controller::shard::Shard;
use crate::model::{App, AppSet, Cluster, Health, OperationPhase, Roster, SKIP_LABEL, Time};
use crate::plan::Arbiter;
use crate::store::{Budget, Notifier, Policy, Rollout};

type Apps = BTreeMap<Arc<str>, Arc<App>>;

#[derive(Default)]
pub struct Namespace {
    pub apps: Apps,
    by_set: HashMap<Arc<str>, Apps>,
    /// The app that changed last. The next probably changes to the same revision.
    pub latest: Option<Arc<App>>,
    pub sets: BTreeMap<String, AppSet>,
    pub policies: BTreeMap<String, Arc<Policy>>,
    pub rollouts: BTreeMap<Arc<str>, Entry>,
    pub budgets: BTreeMap<String, Arc<Budget>>,
    pub notifiers: BTreeMap<String, Arc<Notifier>>,
    pub arbiter: Arbiter,
    pub is_arbiter_stale: bool,
    // These three keep the cost of a change, and of a view, apart from the number of rollouts.
    /// The set that each rollout names.
    named_sets: Relation,
    /// The apps that each rollout without a set selects, or has in a roster.
    selected: Relation,
    /// The rollouts that each waits for, by `after` or `dependsOn`.
    awaited: Relation,
}

pub struct Entry {
    pub rollout: Arc<Rollout>,
    /// `None` if the spec does not say which apps.
    pub claim: Option<Claim>,
    rosters: Vec<Arc<Roster>>,
    pub touch: Touch,
    /// It has been seen in another shard than its present one.
    pub has_moved: bool,
}

impl Entry {
    pub fn set(&self) -> Option<&str> {
        self.claim.as_ref()?.set.as_deref()
    }

    pub fn after(&self) -> Option<&str> {
        Some(&self.rollout.object.spec.after.as_ref()?.rollout)
    }

    pub fn policy(&self) -> Option<&str> {
        Some(&self.rollout.object.spec.policy_ref.as_ref()?.name)
    }

    /// False only if no app can belong to both.
    fn may_overlap(&self, other: &Self) -> bool {
        self.set().zip(other.set()).is_none_or(|(own, other)| own == other)
    }

    /// False of every app, if it names a set.
    fn selects(&self, app: &App) -> bool {
        self.claim.as_ref().filter(|claim| claim.set.is_none()).is_some_and(|claim| {
            claim.selector.matches(&app.labels) || self.rosters.iter().any(|it| it.position(&app.name).is_some())
        })
    }

    /// How soon it must look at a new version of one of its apps.
    fn urgency_of(&self, before: &App, after: &App) -> Urgency {
        let run = self.rollout.status.run.as_ref().map(|run| run.number);
        let operation = after.operation.as_ref();
        let is_synced_by_run = after.seen.last_own.as_ref().is_some_and(|own| Some(own.run) == run);
        let has_failed = operation.is_some_and(|operation| operation.phase == OperationPhase::Failed);
        let has_steps = after.workloads.iter().any(|object| object.kind.suspends_at_steps());
        let has_outcome = has_failed || (!after.is_busy() && (after.health != Health::Progressing || has_steps));
        let has_answered = before.is_in_a_dry_run() && !after.is_in_a_dry_run();
        if (is_synced_by_run && has_outcome)
            || has_answered
            || before.seen.refresh_answered != after.seen.refresh_answered
        {
            return Urgency::Progress;
        }
        let is_on_its_way = is_synced_by_run && !has_steps && operation.is_some_and(|operation| operation.id.is_some());
        let was_only_compared = (&before.operation, before.health) == (&after.operation, after.health);
        let is_edited = before.labels != after.labels
            || before.seen.sources_since != after.seen.sources_since
            || (before.automated, before.deleting) != (after.automated, after.deleting);
        if (is_on_its_way || was_only_compared) && !is_edited { Urgency::Chatter } else { Urgency::Routine }
    }
}

impl Namespace {
    /// The set's apps, or without one those that it selects or has in a roster. In order of name.
    pub fn apps_of(&self, entry: &Entry) -> Vec<Arc<App>> {
        match entry.set() {
            Some(set) => self.by_set.get(set).map(|apps| apps.values().cloned().collect()).unwrap_or_default(),
            None => {
                self.selected.targets_of(entry.rollout.name()).filter_map(|it| self.apps.get(it)).cloned().collect()
            }
        }
    }

    /// The rollouts that may claim one of its apps, itself included.
    pub fn rivals_of(&self, entry: &Entry, apps: &[Arc<App>]) -> impl Iterator<Item = &Entry> + use<'_> {
        let mut names = BTreeSet::from_iter(entry.set().into_iter().flat_map(|set| self.named_sets.rollouts_of(set)));
        if !self.selected.is_empty() {
            names.extend(apps.iter().flat_map(|app| self.readers_of(app)));
        }
        names.into_iter().filter_map(|name| self.rollouts.get(name))
    }

    pub fn has_dependents(&self, name: &str) -> bool {
        let mut waiters = self.awaited.rollouts_of(name).filter_map(|waiter| self.rollouts.get(waiter));
        waiters.any(|waiter| waiter.rollout.object.spec.dependencies().any(|it| it == name))
    }

    /// Returns true if the rollout has gained an app.
    pub fn note_rosters(&mut self, name: &str, rosters: Vec<Arc<Roster>>) -> bool {
        let is_same = |entry: &Entry| entry.rosters.iter().map(Arc::as_ptr).eq(rosters.iter().map(Arc::as_ptr));
        let Some(entry) = self.rollouts.get_mut(name).filter(|entry| !is_same(entry)) else {
            return false;
        };
        entry.rosters = rosters;
        if entry.set().is_some() {
            return false;
        }
        let recorded = entry.rosters.iter().flat_map(|roster| &roster.records).map(|record| record.app.as_str());
        let known = self.selected.targets_of(name).map(|app| &**app).chain(recorded);
        let apps = known.filter_map(|app| self.apps.get_key_value(app)).filter(|(_, app)| entry.selects(app));
        let apps = apps.map(|(name, _)| name.clone()).collect();
        self.selected.set_targets(&name.into(), apps)
    }

    /// A cluster that comes, goes or moves may concern any rollout. A label or an annotation concerns those that have
    /// an app there, and at rest only if they name its key.
    pub fn note_cluster(&mut self, before: Option<&Cluster>, after: Option<&Cluster>) {
        self.is_arbiter_stale |= !self.budgets.is_empty();
        let identity = |it: &Cluster| (it.name.clone(), it.server.clone(), it.problem.clone());
        let Some((before, after)) = before.zip(after).filter(|(before, after)| identity(before) == identity(after))
        else {
            return self.touch_all(Urgency::Routine);
        };
        let pairs = [(&before.labels, &after.labels), (&before.annotations, &after.annotations)];
        let changed =
            pairs.into_iter().flat_map(|(a, b)| a.keys().chain(b.keys()).filter(|key| a.get(*key) != b.get(*key)));
        let keys = BTreeSet::from_iter(changed.map(String::as_str));
        let is_there = |app: &&Arc<App>| app.destination.server == after.server || app.destination.name == after.name;
        let names = BTreeSet::from_iter(self.apps.values().filter(is_there).flat_map(|app| self.readers_of(app)));
        for entry in names.into_iter().filter_map(|name| self.rollouts.get(name)) {
            let policy = entry.policy().and_then(|name| self.policies.get(name)?.0.as_ref().ok());
            // Searching the text finds the key in whichever field holds it.
            let written = || serde_json::to_string(&(&entry.rollout.object.spec, policy)).unwrap_or_default();
            let is_named = |written: String| keys.iter().any(|key| *key == SKIP_LABEL || written.contains(key));
            if entry.rollout.status.phase != Phase::Healthy || is_named(written()) {
                entry.touch.raise(Urgency::Routine);
            }
        }
    }

    /// The app of this name, or else the one before it, which is usually of the same set.
    pub fn app_like(&self, name: &str) -> Option<Arc<App>> {
        let mut up_to = self.apps.range::<str, _>((Bound::Unbounded, Bound::Included(name)));
        up_to.next_back().map(|(_, app)| app.clone())
    }

    pub fn put_app(&mut self, mut app: App, gap: bool, now: Time) {
        let previous = self.apps.get(app.name.as_str());
        if previous.is_none_or(|previous| previous.version < app.version) {
            app.witness(previous.map(Arc::as_ref), gap, now);
            self.replace_app(app);
        }
    }

    pub fn note_refresh(&mut self, app: &App, asked: Time) {
        if let Some(cached) = self.apps.get(app.name.as_str()).filter(|cached| cached.uid == app.uid) {
            let mut noted = App::clone(cached);
            noted.note_refresh(asked);
            self.replace_app(noted);
        }
    }

    pub fn remove_app(&mut self, name: &str) {
        if let Some((name, app)) = self.apps.remove_entry(name) {
            self.unindex(&app);
            self.touch_for(&app, &app, &app);
            self.selected.set_rollouts(&name, Default::default());
        }
    }

    /// Returns true if it is new, or its labels are. `touch` is false for the rollout's own write.
    pub fn put_rollout(&mut self, rollout: Arc<Rollout>, touch: bool) -> bool {
        let name = Arc::<str>::from(rollout.name());
        let previous = self.rollouts.get(&name);
        if previous.is_some_and(|previous| previous.rollout.version >= rollout.version) {
            return false;
        }
        let same = previous.filter(|previous| previous.rollout.uid() == rollout.uid());
        let (before, after) = (same.map(|same| &same.rollout.object.metadata), &rollout.object.metadata);
        let relabelled = before.is_none_or(|before| before.labels != after.labels);
        let edited = before.is_none_or(|before| before.generation != after.generation);
        let entry = Entry {
            claim: validate::claim(&rollout.object.spec),
            rosters: same.map(|same| same.rosters.clone()).unwrap_or_default(),
            touch: same.map(|same| same.touch.clone()).unwrap_or_default(),
            has_moved: same.is_some_and(|same| {
                same.has_moved
                    || Shard::named_by(same.rollout.object.labels()) != Shard::named_by(rollout.object.labels())
            }),
            rollout,
        };
        if touch {
            entry.touch.raise(Urgency::Edit);
        }
        if edited {
            previous.into_iter().chain([&entry]).for_each(|entry| self.touch_neighbours(entry));
            self.index(&name, Some(&entry));
        }
        self.touch_waiters(&name);
        self.is_arbiter_stale |= relabelled;
        self.rollouts.insert(name, entry);
        relabelled
    }

    pub fn remove_rollout(&mut self, name: &str) {
        if let Some((name, entry)) = self.rollouts.remove_entry(name) {
            self.touch_neighbours(&entry);
            self.index(&name, None);
            self.is_arbiter_stale = true;
        }
    }

    fn index(&mut self, name: &Arc<str>, entry: Option<&Entry>) {
        let awaited = entry.into_iter().flat_map(|entry| entry.rollout.object.spec.awaited());
        self.awaited.set_targets(name, awaited.map(Arc::from).collect());
        self.named_sets.set_targets(name, entry.and_then(Entry::set).into_iter().map(Arc::from).collect());
        let selector = entry.filter(|entry| entry.set().is_none());
        let apps = selector.into_iter().flat_map(|entry| self.apps.iter().filter(|(_, app)| entry.selects(app)));
        self.selected.set_targets(name, apps.map(|(app, _)| app.clone()).collect());
    }

    pub fn set_app_set(&mut self, name: &str, app_set: Option<AppSet>) {
        if set(&mut self.sets, name, app_set) {
            self.touch_each(Urgency::Routine, self.named_sets.rollouts_of(name).map(|it| &**it));
        }
    }

    pub fn set_policy(&mut self, name: &str, policy: Option<Arc<Policy>>) {
        if set(&mut self.policies, name, policy) {
            self.touch(Urgency::Edit, |entry| entry.policy() == Some(name));
        }
    }

    pub fn touch_all(&self, urgency: Urgency) {
        self.touch(urgency, |_| true);
    }

    fn replace_app(&mut self, mut app: App) {
        let known = self.apps.get_key_value(app.name.as_str());
        let name = known.map_or_else(|| app.name.as_str().into(), |(name, _)| Arc::clone(name));
        let previous = known.map(|(_, previous)| previous.clone());
        if previous.as_ref().is_none_or(|previous| previous.labels != app.labels) {
            previous.iter().for_each(|previous| self.touch_for(previous, previous, &app));
            let selectors = self.rollouts.iter().filter(|(_, entry)| entry.selects(&app));
            self.selected.set_rollouts(&name, selectors.map(|(name, _)| name.clone()).collect());
        }
        match previous {
            Some(previous) => {
                // Argo CD stamps every app every few minutes, which changes nothing that a plan reads.
                let version = std::mem::replace(&mut app.version, previous.version);
                if app != *previous {
                    self.touch_for(&app, &previous, &app);
                }
                app.version = version;
                if previous.set != app.set {
                    self.touch_for(&previous, &previous, &app);
                    self.unindex(&previous);
                }
            }
            None => self.touch_for(&app, &app, &app),
        }
        let app = Arc::new(app);
        if let Some(set) = &app.set {
            self.by_set.entry(set.clone()).or_default().insert(name.clone(), app.clone());
        }
        self.latest = Some(app.clone());
        self.apps.insert(name, app);
    }

    fn unindex(&mut self, app: &App) {
        let Some(set) = &app.set else { return };
        if let Some(apps) = self.by_set.get_mut(set) {
            apps.remove(app.name.as_str());
            if apps.is_empty() {
                self.by_set.remove(set);
            }
        }
    }

    fn readers_of(&self, app: &App) -> impl Iterator<Item = &Arc<str>> + use<'_> {
        let of_set = app.set.as_ref().map(|set| self.named_sets.rollouts_of(set));
        of_set.into_iter().flatten().chain(self.selected.rollouts_of(&app.name))
    }

    /// Touches the readers of `app`, which is one of the two versions. An app that comes or goes is both.
    fn touch_for(&self, app: &App, before: &App, after: &App) {
        let is_change = !std::ptr::eq(before, after);
        for (name, entry) in self.readers_of(app).filter_map(|name| self.rollouts.get_key_value(name)) {
            entry.touch.raise(if is_change { entry.urgency_of(before, after) } else { Urgency::Routine });
            self.touch_waiters(name);
        }
    }

    fn touch_waiters(&self, name: &str) {
        self.touch_each(Urgency::Routine, self.awaited.rollouts_of(name).map(|it| &**it));
        // `after` reads the whole chain. Each rollout follows only one, so a cycle can only lead back to the start.
        let mut followers = Vec::from_iter(self.followers_of(name));
        while let Some(follower) = followers.pop() {
            follower.touch.raise(Urgency::Routine);
            followers.extend(self.followers_of(follower.rollout.name()).filter(|_| follower.rollout.name() != name));
        }
    }

    fn followers_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Entry> {
        let waiters = self.awaited.rollouts_of(name).filter_map(|waiter| self.rollouts.get(waiter));
        waiters.filter(move |waiter| waiter.after() == Some(name))
    }

    /// Those that may claim the same apps, and those that wait for another: an edit can make or break a cycle.
    fn touch_neighbours(&self, entry: &Entry) {
        let waits = |other: &Entry| other.rollout.object.spec.awaited().next().is_some();
        self.touch(Urgency::Routine, |other| other.may_overlap(entry) || waits(other));
    }

    pub(super) fn touch_each<'a>(&self, urgency: Urgency, names: impl Iterator<Item = &'a str>) {
        names.filter_map(|name| self.rollouts.get(name)).for_each(|entry| entry.touch.raise(urgency));
    }

    fn touch(&self, urgency: Urgency, is_touched: impl Fn(&Entry) -> bool) {
        let touched = self.rollouts.values().filter(|entry| is_touched(entry));
        touched.for_each(|entry| entry.touch.raise(urgency));
    }
}

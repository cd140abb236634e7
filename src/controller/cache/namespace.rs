//! One namespace's objects. A rollout governs only these.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use kube::ResourceExt;

use super::{Touch, Urgency, set};
use crate::api::strategy::Claim;
use crate::api::validate;
use crate::controller::shard::Shard;
use crate::model::{App, AppSet, Health, OperationPhase, Roster, Time};
use crate::store::{Policy, Rollout};

type Apps = BTreeMap<Arc<str>, Arc<App>>;

#[derive(Default)]
pub struct Namespace {
    pub apps: Apps,
    by_set: HashMap<Arc<str>, Apps>,
    /// The app that changed last. The next probably changes to the same revision.
    pub latest: Option<Arc<App>>,
    pub sets: BTreeMap<String, AppSet>,
    pub policies: BTreeMap<String, Arc<Policy>>,
    pub rollouts: BTreeMap<String, Entry>,
}

pub struct Entry {
    pub rollout: Arc<Rollout>,
    /// `None` if the spec does not say which apps.
    pub claim: Option<Claim>,
    pub roster: Option<Arc<Roster>>,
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
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.set().zip(other.set()).is_none_or(|(own, other)| own == other)
    }

    fn is_concerned_with(&self, app: &App) -> bool {
        self.claim.as_ref().is_some_and(|claim| match &claim.set {
            Some(set) => app.set.as_deref() == Some(set),
            None => {
                claim.selector.matches(&app.labels)
                    || self.roster.as_ref().is_some_and(|roster| roster.position(&app.name).is_some())
            }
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
    /// The set's apps, or without one the namespace's.
    pub fn apps_of(&self, entry: &Entry) -> Vec<Arc<App>> {
        let apps = match entry.set() {
            Some(set) => self.by_set.get(set),
            None => entry.claim.as_ref().map(|_| &self.apps),
        };
        apps.map(|apps| apps.values().cloned().collect()).unwrap_or_default()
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
        if let Some(app) = self.apps.remove(name) {
            self.unindex(&app);
            self.touch_for(&app, &app);
        }
    }

    /// Returns true if it is new, or its labels are. `touch` is false for the rollout's own write.
    pub fn put_rollout(&mut self, rollout: Arc<Rollout>, touch: bool) -> bool {
        let name = rollout.name().to_owned();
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
            roster: same.and_then(|same| same.roster.clone()),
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
        }
        self.touch(Urgency::Routine, |other| other.after() == Some(&name));
        self.rollouts.insert(name, entry);
        relabelled
    }

    pub fn remove_rollout(&mut self, name: &str) {
        if let Some(entry) = self.rollouts.remove(name) {
            self.touch_neighbours(&entry);
        }
    }

    pub fn set_app_set(&mut self, name: &str, app_set: Option<AppSet>) {
        if set(&mut self.sets, name, app_set) {
            self.touch(Urgency::Routine, |entry| entry.set() == Some(name));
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
        match known.map(|(_, previous)| previous.clone()) {
            Some(previous) => {
                // Argo CD stamps every app every few minutes, which changes nothing that a plan reads.
                let version = std::mem::replace(&mut app.version, previous.version);
                if app != *previous {
                    self.touch_for(&previous, &app);
                }
                app.version = version;
                if previous.set != app.set {
                    self.unindex(&previous);
                }
            }
            None => self.touch_for(&app, &app),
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

    /// An app that comes or goes is both `before` and `after`.
    fn touch_for(&self, before: &App, after: &App) {
        let is_change = !std::ptr::eq(before, after);
        for (name, entry) in &self.rollouts {
            if entry.is_concerned_with(before) || entry.is_concerned_with(after) {
                entry.touch.raise(if is_change { entry.urgency_of(before, after) } else { Urgency::Routine });
                self.touch(Urgency::Routine, |other| other.after() == Some(name));
            }
        }
    }

    /// Those that may claim the same apps, and those that follow another: an edit can make or break a cycle.
    fn touch_neighbours(&self, entry: &Entry) {
        self.touch(Urgency::Routine, |other| other.may_overlap(entry) || other.after().is_some());
    }

    fn touch(&self, urgency: Urgency, is_touched: impl Fn(&Entry) -> bool) {
        let touched = self.rollouts.values().filter(|entry| is_touched(entry));
        touched.for_each(|entry| entry.touch.raise(urgency));
    }
}

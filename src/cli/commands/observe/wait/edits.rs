//! Whether the revision may still become an edit of the apps. Until it cannot, the wait has not succeeded.

use chrono::TimeDelta;

use super::editors::{Editors, Generator, Parent, USUAL_INTERVAL};
use super::observation::Observation;
use super::revision::Revision;
use super::state::Wait;
use crate::api::status::{Run, Trigger};
use crate::model::revision::is_hex;
use crate::model::{PinKey, SyncStatus, Time};
use crate::view::links::is_same_repository;
use crate::view::wording::{self, some_of};

/// An ApplicationSet does not say what it has read or applied. So its controller is given this long to edit the apps.
const SET_DELAY: TimeDelta = TimeDelta::seconds(10);

/// Notes when a parent last stood to edit the apps.
pub fn note(wait: &mut Wait, observation: &Observation, revision: &Revision) {
    let Some(editors) = observation.editors else { return };
    let is_first = wait.sightings.parents_busy_at.is_none() && wait.sightings.since.is_some();
    if is_first || unapplied(wait, observation, editors, revision).is_some() {
        wait.sightings.parents_busy_at = Some(observation.now);
    }
}

/// What to wait for before a success is believed. `run` is the one that succeeded, if any did.
pub fn awaited(wait: &Wait, observation: &Observation, revision: &Revision, run: Option<&Run>) -> Option<String> {
    // A hotfix has the good release's sources, whatever the apps' specs say.
    let editors = observation.editors.filter(|_| !run.is_some_and(|run| run.hotfix))?;
    if let Some(progress) = unapplied(wait, observation, editors, revision) {
        return Some(progress);
    }
    let has_sets = observation.all_apps().any(|app| app.set.is_some());
    let is_applied_by_parent = editors.parents.iter().any(|parent| follows(wait, parent));
    let is_fresh = wait.sightings.parents_busy_at.is_some_and(|at| observation.now < at + SET_DELAY);
    if has_sets && is_applied_by_parent && is_fresh {
        return Some(format!("a parent has applied {revision}, and the ApplicationSet may yet edit the apps"));
    }
    let known_since = wait.sightings.since.into_iter().chain(run.map(|run| run.started_at)).min()?;
    let until = |interval: TimeDelta| Some(known_since + interval + SET_DELAY).filter(|end| observation.now < *end);
    let mut generators = editors.generators.iter().flatten().filter(|it| may_read(wait, it)).peekable();
    let is_generated = generators.peek().is_some();
    if let Some((generator, end)) = generators.find_map(|it| Some((it, until(it.interval)?))) {
        return Some(generating(&format!("the Git generator of ApplicationSet {}", generator.set), revision, end));
    }
    if let Some(end) = until(USUAL_INTERVAL).filter(|_| has_sets && editors.generators.is_none() && run.is_none()) {
        return Some(generating("a Git generator, if the set has one,", revision, end));
    }
    // The edit is made. It calls for another run, which will carry the revision too.
    let is_latest = run.is_some_and(|run| run.number == observation.rollout.run_number());
    if !is_latest || !(is_applied_by_parent || is_generated) {
        return None;
    }
    let unsynced = observation.unsynced(Some(revision));
    if !unsynced.is_empty() {
        return Some(format!("not Synced, and no run has begun: {}", some_of(&unsynced, 3)));
    }
    // If the branch has moved on meanwhile, that run takes the edit at a later commit.
    let is_edited = observation.run_apps.is_some_and(|it| observation.all_apps().any(|app| it.is_edited(app)));
    let is_coming = observation.expects_a_run(Some(revision).filter(|_| !is_edited));
    is_coming.then(|| "an edited app needs a run, which has not begun".to_owned())
}

/// The first run after `run` that an edit started, if the edit may be the revision's. It has the last word.
pub fn later_run(wait: &Wait, observation: &Observation, run: &Run) -> Option<u32> {
    let editors = observation.editors.filter(|_| !run.hotfix)?;
    let may_edit = editors.parents.iter().any(|parent| follows(wait, parent))
        || editors.generators.iter().flatten().any(|generator| may_read(wait, generator));
    let is_later_edit = |it: &&Run| may_edit && it.number > run.number && it.trigger == Some(Trigger::TemplateEdit);
    observation.rollout.runs().filter(is_later_edit).map(|it| it.number).min()
}

fn generating(who: &str, revision: &Revision, end: Time) -> String {
    format!("{who} has until {} to turn {revision} into an edit of the apps", wording::time(end))
}

/// The first parent that has yet to hear of the revision, or to apply it.
fn unapplied(wait: &Wait, observation: &Observation, editors: &Editors, revision: &Revision) -> Option<String> {
    // A parent in another repository can still be edited by the one above it.
    if !editors.parents.iter().any(|parent| follows(wait, parent)) {
        return None;
    }
    editors.parents.iter().find_map(|parent| {
        let (name, mut keys) = (&parent.app.name, parent.app.sources.keys().iter());
        let is_compared = matches!(parent.app.comparison.status, SyncStatus::Synced | SyncStatus::OutOfSync);
        if !is_compared || keys.any(|key| !has_heard(wait, observation, revision, parent, key)) {
            return Some(format!("Argo CD has yet to compare the parent Application {name} with {revision}"));
        }
        parent.has_edits.then(|| format!("the parent Application {name} has edits of the apps to sync"))
    })
}

fn follows(wait: &Wait, parent: &Parent) -> bool {
    parent.app.sources.keys().iter().any(|key| wait.sightings.sources().any(|known| may_share(known, key)))
}

fn may_read(wait: &Wait, generator: &Generator) -> bool {
    let Generator { repository, branch, .. } = generator;
    let key = PinKey { repository: repository.clone(), target_revision: branch.clone(), ..PinKey::default() };
    let is_templated = repository.contains("{{") || branch.contains("{{");
    wait.sightings.sources().any(|known| (is_templated && known.chart.is_empty()) || may_share(known, &key))
}

/// True if what comes to one source may come to the other. Only Git knows which branch HEAD is.
fn may_share(a: &PinKey, b: &PinKey) -> bool {
    let is_fixed = |key: &PinKey| key.target_revision.len() >= 40 && is_hex(&key.target_revision);
    let may_be_one = branch(a) == branch(b) || ([branch(a), branch(b)].contains(&"HEAD") && !is_fixed(b));
    a.chart == b.chart && may_be_one && is_same_repository(&a.repository, &b.repository)
}

fn branch(key: &PinKey) -> &str {
    Some(key.target_revision.trim_start_matches("refs/heads/")).filter(|name| !name.is_empty()).unwrap_or("HEAD")
}

/// True if this source of the parent stands at the revision or later, or will never get it.
fn has_heard(wait: &Wait, observation: &Observation, revision: &Revision, parent: &Parent, key: &PinKey) -> bool {
    let Some(reported) = parent.app.comparison.target.as_ref().and_then(|target| target.revision_of(key)) else {
        return false;
    };
    let heard_on = |known: &PinKey| {
        // One of the apps has had the revision, so what all of them report is no older.
        let users = observation.all_apps().filter(|app| app.followed_keys().any(|key| key == known));
        let mut heads = users.map(|app| app.compared_revision(known)).peekable();
        let is_level = heads.peek().is_some() && heads.all(|head| head == Some(reported));
        // If it has been compared since and shows something else, HEAD is another branch.
        is_level || (branch(known) != branch(key) && parent.compared_at > wait.sightings.compared_at)
    };
    wait.sightings.is_at_or_after(revision, reported)
        || wait.sightings.sources().filter(|known| may_share(known, key)).all(heard_on)
}

//! Pinning hydrated branches. Each gets its own commit for a dry commit, and at its own time.
//!
//! The release is the dry commit. Were the branches pinned as they stand, production could get
//! the result of a newer one than the canary has tested.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::{arrivals, pins, upstream};
use crate::api::status::WaitReason;
use crate::model::{Hydrated, Hydration, PinKey, Pins, Time};
use crate::plan::text::short;
use crate::plan::{Context, Decision, Event, GovernedApp};

/// A hydration that takes longer holds up no release on which the branches agree. Argo CD, too, waits
/// this long before it tries a failed one again.
const PATIENCE: TimeDelta = TimeDelta::minutes(2);

/// An app whose hydration writes to the branch that it syncs.
#[derive(Clone, Copy)]
struct Follower<'a> {
    app: &'a GovernedApp<'a>,
    branch: &'a PinKey,
    hydration: &'a Hydration,
}

impl<'a> Follower<'a> {
    fn last(self) -> Option<&'a Hydrated> {
        self.hydration.last.as_ref()
    }

    fn dry_commit(self) -> Option<&'a String> {
        self.last().map(|last| &last.dry)
    }

    /// The dry commit, if its branch's pin is the result of that.
    fn origin_of(self, pins: &Pins) -> Option<&'a String> {
        self.last().filter(|last| pins.get(self.branch) == Some(&last.commit)).map(|last| &last.dry)
    }

    /// A skipped app holds up nothing, and one that Argo CD cannot compare gives its branch no pin.
    fn counts(self) -> bool {
        !self.app.skipped && self.app.reported().is_some()
    }
}

fn by_dry_source<'a>(cx: &Context<'a>) -> BTreeMap<&'a PinKey, Vec<Follower<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for app in pins::in_turn(cx) {
        if let (Some(hydration), [branch]) = (app.live.direct_hydration(), app.live.sources.keys()) {
            groups.entry(&hydration.dry).or_default().push(Follower { app, branch, hydration });
        }
    }
    groups
}

/// One for each branch. Argo CD hydrates all the apps of a branch together.
fn one_of_each_branch<'a>(followers: impl Iterator<Item = Follower<'a>>) -> impl Iterator<Item = Follower<'a>> {
    let mut seen = BTreeSet::new();
    followers.filter(move |it| seen.insert(it.branch))
}

/// Adds the dry commit to pins that are all the result of one.
pub fn name_dry_commits(cx: &Context<'_>, pins: &mut Pins) {
    for (dry, followers) in by_dry_source(cx) {
        let origins: BTreeSet<_> = followers.iter().filter(|it| it.counts()).map(|it| it.origin_of(pins)).collect();
        if let [Some(commit)] = Vec::from_iter(origins)[..] {
            pins.insert(dry.clone(), commit.clone());
        }
    }
}

/// Makes `pins` a release of one commit of each dry source. `None` while that must wait.
/// `offered` are the pins that `after` dictates.
pub fn align<'a>(cx: &Context<'a>, out: &mut Decision<'a>, mut pins: Pins, offered: &Pins) -> Option<Pins> {
    let groups = by_dry_source(cx);
    if groups.is_empty() {
        return Some(pins);
    }
    let everyone = || groups.values().flatten().copied();
    if !is_still(cx, out, &Vec::from_iter(everyone().filter(|it| it.counts() && !offered.contains_key(it.branch)))) {
        return None;
    }
    let mut origins = BTreeMap::new();
    if let Some(it) = everyone().find(|it| *origins.entry(it.branch).or_insert(&it.hydration.dry) != &it.hydration.dry)
    {
        out.emit(Event::Stalled(format!(
            "app {}, spec.sourceHydrator.syncSource.targetBranch: another dry source is hydrated to {} too, so no one commit of it is a release; give each its own branch",
            it.app.live.name, it.branch.target_revision
        )));
        return None;
    }
    for (dry, followers) in &groups {
        let own = || followers.iter().copied().filter(|it| !offered.contains_key(it.branch));
        let counted = Vec::from_iter(own().filter(|it| it.counts()));
        let commit = match (offered.get(*dry), &counted[..]) {
            (commit, []) => commit,
            // Argo CD has forgotten what it made of this commit, but the last run has not.
            (Some(commit), _) if let Some(kept) = pinned_before(cx, dry, commit, &counted) => {
                pins.extend(kept);
                Some(commit)
            }
            (wanted, _) => {
                let commit = agreed(cx, out, &counted, &pins)?;
                // An upstream that has the dry source, and has completed no one commit of it, vouches for none.
                if wanted.map_or_else(|| upstream::hydrates(cx, dry), |wanted| wanted != commit) {
                    upstream::wait(cx, out);
                    return None;
                }
                Some(commit)
            }
        };
        // What is left are the branches that nobody waited for. Each has the release, or no pin.
        let mut settled = BTreeSet::from_iter(counted.iter().map(|it| it.branch));
        settled.extend(own().filter(|it| commit.is_some() && it.origin_of(&pins) == commit).map(|it| it.branch));
        own().filter(|it| !settled.contains(it.branch)).for_each(|it| _ = pins.remove(it.branch));
        pins.remove(*dry);
        pins.extend(commit.map(|commit| ((*dry).clone(), commit.clone())));
    }
    Some(pins)
}

fn pinned_before(cx: &Context<'_>, dry: &PinKey, commit: &String, followers: &[Follower<'_>]) -> Option<Pins> {
    let last = Some(&cx.state.release.pins).filter(|last| last.get(dry) == Some(commit))?;
    let has_moved_on = followers.iter().any(|it| it.dry_commit() != Some(commit));
    let pins = followers.iter().map(|it| Some((it.branch.clone(), last.get(it.branch)?.clone())));
    pins.collect::<Option<_>>().filter(|_| has_moved_on)
}

/// False while a branch may be about to change. An edit of the template can do that under the same dry commit.
fn is_still<'a>(cx: &Context<'a>, out: &mut Decision<'a>, followers: &[Follower<'a>]) -> bool {
    let last_edited = followers.iter().map(|it| it.app).max_by_key(|app| app.edited_at());
    if arrivals::quiet_at(last_edited.into_iter()).is_some_and(|quiet| !out.reached(quiet)) {
        out.wait(WaitReason::TemplateEdits, None, None, || "waiting for the apps to stop changing".to_owned());
        return false;
    }
    // A person who asks for a run means the commit that they have just pushed.
    let asked_at = cx.shared.looking_since.or(cx.shared.next_run.as_ref().filter(|it| it.requested).map(|it| it.since));
    let is_unasked = |it: &Follower<'_>| !it.hydration.is_pending && Some(it.app.hydration_changed_at()) < asked_at;
    let unasked = Vec::from_iter(one_of_each_branch(followers.iter().copied()).filter(is_unasked));
    unasked.iter().for_each(|it| out.hydrate(it.app.live));
    let mut pending = followers.iter().filter(|it| it.hydration.is_pending);
    let Some(it) = unasked.first().or(pending.find(|it| !out.reached(it.app.hydration_changed_at() + PATIENCE))) else {
        return true;
    };
    wait(out, *it, format!("waiting for Argo CD to hydrate branch {}", it.branch.target_revision));
    false
}

/// The dry commit of which every branch's pin is the result. Otherwise it asks for what is missing.
fn agreed<'a>(cx: &Context<'a>, out: &mut Decision<'a>, all: &[Follower<'a>], pins: &Pins) -> Option<&'a String> {
    // A new app is hydrated with the next dry commit, and the others speak for its branch until then.
    let hydrated = BTreeSet::from_iter(all.iter().filter(|it| it.last().is_some()).map(|it| it.branch));
    let speakers = || all.iter().copied().filter(|it| it.last().is_some() || !hydrated.contains(it.branch));
    let latest = speakers().max_by_key(|it| (it.last().is_some(), it.app.hydrated_at()))?;
    let others = || speakers().filter(|it| it.last().is_none() || it.dry_commit() != latest.dry_commit());
    if let Some(behind) = others().min_by_key(|it| it.hydration.failure.is_none()) {
        // Commits cannot be ordered. What was hydrated last is probably the newest, so the others are asked first.
        one_of_each_branch(others()).for_each(|it| ask(out, it, Some(latest.app.hydrated_at())));
        ask(out, latest, None);
        wait(out, behind, why_behind(cx, behind, latest));
        return None;
    }
    let pinned = BTreeSet::from_iter(speakers().filter(|it| it.origin_of(pins).is_some()).map(|it| it.branch));
    let astray = Vec::from_iter(speakers().filter(|it| !pinned.contains(it.branch)));
    let Some(&first) = astray.first() else {
        return latest.dry_commit();
    };
    let asked = one_of_each_branch(astray.into_iter().filter(|it| pins::can_be_asked(it.app)));
    asked.filter(|it| !it.app.was_refreshed_since(it.app.hydrated_at())).for_each(|it| out.refresh(it.app));
    let (branch, head) = (&first.branch.target_revision, short(pins.get(first.branch)?));
    let cure = "if someone else pushed that, push a dry commit";
    wait(out, first, format!("branch {branch} is at {head}, which is not what Argo CD last hydrated there; {cure}"));
    None
}

/// Asks for a hydration unless there has been one since `news`, and again whenever patience runs out.
fn ask<'a>(out: &mut Decision<'a>, it: Follower<'a>, news: Option<Time>) {
    let changed = it.app.hydration_changed_at();
    if !it.hydration.is_pending && (Some(changed) < news || out.reached(changed + PATIENCE)) {
        out.hydrate(it.app.live);
    }
}

fn why_behind(cx: &Context<'_>, behind: Follower<'_>, latest: Follower<'_>) -> String {
    let branch = &behind.branch.target_revision;
    match (&behind.hydration.failure, behind.dry_commit().zip(latest.dry_commit())) {
        (Some(failure), _) => format!(
            "branch {branch} cannot be hydrated, so no branch is released; push a fix, or leave its clusters out, as with {}. Argo CD says: {failure}",
            cx.command_for("skip", behind.app.cluster_name())
        ),
        (None, Some((own, other))) => format!(
            "waiting for every branch to hydrate one dry commit: {branch} has {}, and {} has {}",
            short(own),
            latest.branch.target_revision,
            short(other)
        ),
        (None, None) => format!("Argo CD has not hydrated branch {branch}: check that its hydrator is enabled"),
    }
}

fn wait(out: &mut Decision<'_>, it: Follower<'_>, message: String) {
    out.wait(WaitReason::Refresh, Some(it.app.cluster_name()), None, || message);
}

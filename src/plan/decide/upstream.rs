//! `after`: taking only the pins that another rollout has completed.

use crate::api::status::{Phase, RolloutStatus, Trigger, WaitReason};
use crate::model::{App, Dependency, PinKey, Pins, SyncStatus, is_skipped};
use crate::plan::facts::evidence::is_as_recorded;
use crate::plan::{Context, Decision, GovernedApp};

fn upstream<'a>(cx: &Context<'a>) -> Option<&'a Dependency> {
    cx.snapshot.peers.upstreams.first().filter(|_| cx.strategy.after.is_some())
}

fn completed_pins(upstream: &Dependency) -> Option<&Pins> {
    upstream.latest_roster()?.good_pins.as_ref()
}

/// The latest run that the upstream has completed.
pub fn completed_run(cx: &Context<'_>) -> Option<u32> {
    let status = upstream(cx)?.status();
    status.run.iter().chain(&status.history).find(|run| run.stands()).map(|run| run.number)
}

/// The upstream's run that the latest run follows.
pub fn followed(cx: &Context<'_>) -> Option<u32> {
    cx.run.follows(&upstream(cx)?.uid)
}

pub fn has_news(cx: &Context<'_>) -> bool {
    let completed = upstream(cx).and_then(completed_pins);
    let differs =
        |(key, revision): (&PinKey, &String)| cx.state.release.pins.get(key).is_some_and(|own| own != revision);
    // A dry commit is news only through what it makes of the apps' own branches.
    let mut synced = completed.into_iter().flatten().filter(|(key, _)| key.kind.is_synced());
    completed_run(cx) > followed(cx) && synced.any(differs)
}

pub fn hydrates(cx: &Context<'_>, dry: &PinKey) -> bool {
    upstream(cx).is_some_and(|upstream| upstream.apps.iter().any(|app| app.dry_key() == Some(dry)))
}

/// Why `after` cannot work, if it cannot.
pub fn check(cx: &Context<'_>) -> Option<String> {
    let name = cx.strategy.after.as_ref()?;
    let Some(upstream) = upstream(cx) else {
        return Some(format!(
            "spec.after.rollout: {name} does not exist in this namespace; create it, or remove `after`"
        ));
    };
    let theirs = &upstream.latest_roster()?.pins;
    let mut keys = cx.apps.iter().flat_map(|app| app.live.followed_keys()).peekable();
    (keys.peek().is_some() && !keys.any(|key| theirs.contains_key(key))).then(|| {
        format!("spec.after.rollout: {name} follows none of the repositories and targetRevisions of these apps, so it cannot vouch for them; give both the same")
    })
}

/// The pins that the upstream dictates, and its run. `None` until it has completed one.
pub fn offered_pins(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    triggers: &[&GovernedApp<'_>],
) -> Option<(Pins, Option<u32>)> {
    let Some(upstream) = upstream(cx) else {
        return Some((Pins::new(), None));
    };
    let Some((run, completed)) = completed_run(cx).zip(completed_pins(upstream)) else {
        wait(cx, out);
        return None;
    };
    let followed = followed(cx);
    let chain = &cx.snapshot.peers.upstreams;
    let offer = |(key, revision): (&PinKey, &String)| {
        // A commit that changes only our apps starts no run upstream. Its fleet being Synced there stands for one.
        let is_wanted = |head: &&String| {
            let mut reported = triggers.iter().filter_map(|app| app.live.compared_revision(key));
            cx.shared.next_run.is_some() || followed.is_none() || reported.any(|revision| revision == *head)
        };
        let head = rests_at(upstream, key).filter(|head| is_wanted(head) && vouches(chain, key, head));
        let kept = cx.state.release.pins.get(key).filter(|_| Some(run) <= followed);
        let passed = || Some(revision).filter(|revision| vouches(chain, key, revision));
        Some((key.clone(), head.or(kept).or_else(passed)?.clone()))
    };
    let offered: Option<Pins> = completed.iter().map(offer).collect();
    if offered.is_none() {
        wait(cx, out);
    }
    Some((offered?, followed.max(Some(run))))
}

/// True if the first of the chain has carried the revision, which it took from the next. If it is only Synced there,
/// the commit may still change one further ahead, so the next must vouch too.
fn vouches(chain: &[Dependency], key: &PinKey, revision: &String) -> bool {
    let [first, ahead @ ..] = chain else {
        return false;
    };
    let is_completed = completed_pins(first).and_then(|pins| pins.get(key)) == Some(revision);
    let is_there = || is_completed || rests_at(first, key) == Some(revision);
    let Some(next) = ahead.first() else {
        return !first.follows_another && is_there();
    };
    // The next has no say on a source that it does not use. On a hydrated branch, it has one by the dry commit.
    let has_no_objection = |key: &PinKey, revision| users(next, key).next().is_none() || vouches(ahead, key, revision);
    let mut dry_commits =
        users(first, key).filter_map(|app| Some((app.dry_key()?, app.compared_revision(app.dry_key()?))));
    (is_completed && !was_found_at(first.status(), revision))
        || (is_there()
            && has_no_objection(key, revision)
            && dry_commits.all(|(dry, commit)| commit.is_some_and(|commit| has_no_objection(dry, commit))))
}

/// A first run takes a fleet at rest as it is, whatever the rollouts ahead have made of that revision.
fn was_found_at(status: &RolloutStatus, revision: &str) -> bool {
    let first_runs = status.runs().filter(|run| run.trigger == Some(Trigger::FirstSight));
    first_runs.flat_map(|run| &run.pins).any(|pin| pin.revision == revision)
}

fn users<'a>(rollout: &'a Dependency, key: &PinKey) -> impl Iterator<Item = &'a App> {
    rollout.apps.iter().map(|app| &**app).filter(move |app| app.followed_keys().any(|own| own == key))
}

pub fn wait(cx: &Context<'_>, out: &mut Decision<'_>) {
    if let Some(nearest) = &cx.strategy.after {
        let busy = cx.snapshot.peers.upstreams.iter().rfind(|upstream| !is_at_rest(upstream.status()));
        let name = busy.map_or(nearest, |upstream| &upstream.name);
        let owed = cx.shared.next_run.as_ref().filter(|next| !next.requested);
        let retry = owed.map(|_| format!("; {} runs its last one again", cx.command("retry"))).unwrap_or_default();
        out.wait(WaitReason::Upstream, None, None, || {
            format!("waiting for rollout {name} to complete the release: echelon status {name}{retry}")
        });
    }
}

/// An app that an expedited run left out may be Synced at a release that failed.
fn is_at_rest(status: &RolloutStatus) -> bool {
    status.phase == Phase::Healthy && status.run.as_ref().is_none_or(|run| !run.hotfix && run.first_stage.is_none())
}

/// The revision at which every one of a Healthy rollout's apps is Synced.
fn rests_at<'a>(upstream: &'a Dependency, key: &PinKey) -> Option<&'a String> {
    let (roster, status) = (upstream.latest_roster()?, upstream.status());
    let users = users(upstream, key).filter(|app| !is_skipped(&app.labels));
    let users = users.filter_map(|app| Some((app, roster.records.get(roster.position(&app.name)?)?)));
    let users = users.filter(|(_, record)| !status.has_skipped(&record.cluster));
    let mut revisions = users.map(|(app, record)| {
        let is_synced = app.comparison.status(false) == SyncStatus::Synced;
        // One that was synced there by hand has the change, and no run has proved it.
        app.compared_revision(key).filter(|_| is_synced && is_as_recorded(app, record))
    });
    let first = revisions.next()??;
    (is_at_rest(status) && revisions.all(|revision| revision == Some(first))).then_some(first)
}

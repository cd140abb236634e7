//! Finding the revisions that a release is pinned to. echelon never reads Git: it asks an app.

use std::collections::{BTreeMap, BTreeSet};

use super::{hydration, upstream};
use crate::api::status::WaitReason;
use crate::model::{PinKey, Pins, SyncStatus, Target, Time};
use crate::plan::{Context, Decision, Event, GovernedApp, Leg};

/// Past this many that do not answer, it is Argo CD that is down, and asking more apps helps nobody.
const SILENT_PROBES: usize = 3;

/// Of many failed apps, a few tell whether a commit is a fix. The rest hear of it by themselves.
pub const FAILED_APPS_ASKED: usize = 3;

/// How recent an answer must be. `None` takes any refresh of ours.
pub struct Demand {
    /// When the first app turned OutOfSync. Enough for an app that shows the release itself.
    pub noticed: Option<Time>,
    /// When the oldest of the reports that stand was made.
    pub reported: Option<Time>,
}

/// The apps that some stage selects, in the order in which the release reaches them. Each comes once.
pub fn in_turn<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a GovernedApp<'a>> {
    cx.facts.legs.iter().flat_map(|leg| cx.apps_in(leg).filter(|app| app.first_leg == Some(leg.index)))
}

/// What the apps report, unrefreshed. The earliest stage has the word.
pub fn reported(cx: &Context<'_>) -> Pins {
    let (mut pins, mut order) = (Pins::new(), in_turn(cx).collect::<Vec<_>>());
    order.sort_by_key(|app| (app.skipped, app.status != SyncStatus::OutOfSync));
    for (key, revision) in order.into_iter().filter_map(GovernedApp::reported).flat_map(Target::pins) {
        if !pins.contains_key(key) {
            pins.insert(key.clone(), revision.clone());
        }
    }
    hydration::name_dry_commits(cx, &mut pins);
    pins
}

/// The pins at which the whole fleet is Synced and Healthy, if it is.
pub fn at_rest(cx: &Context<'_>) -> Option<Pins> {
    // Argo CD calls some workloads Healthy half-way through their batches, so only their cluster can tell.
    let is_at_rest = |app: &GovernedApp<'_>| app.is_at_rest(cx.now) && !app.may_wait_as_healthy(cx.stage_of(app));
    if cx.state.covered().next().is_none() || !cx.state.covered().all(is_at_rest) {
        return None;
    }
    // An app that reports an older commit may yet turn out to be changed by the newer one.
    let agree =
        |pins: &Pins| cx.state.covered().all(|app| app.reported() == Target::pinned(&app.live.sources, pins).as_ref());
    Some(reported(cx)).filter(agree)
}

pub fn can_be_asked(app: &GovernedApp<'_>) -> bool {
    let is_set_aside = app.skipped || app.state.in_cluster.undone || app.drained_somewhere;
    !is_set_aside && app.problem().is_none() && app.status != SyncStatus::Unknown
}

/// For each key, the app of the earliest stage that uses it and can be asked.
fn probes<'a>(cx: &Context<'a>, out: &mut Decision<'a>) -> BTreeMap<&'a PinKey, &'a GovernedApp<'a>> {
    let (mut probes, mut silent) = (BTreeMap::new(), 0);
    for app in in_turn(cx).filter(|app| can_be_asked(app)) {
        let keys = app.live.sources.keys();
        if keys.iter().all(|key| probes.contains_key(key)) {
            continue;
        }
        if silent < SILENT_PROBES && out.has_come(app.falls_silent_at()) {
            silent += 1;
        } else {
            keys.iter().for_each(|key| _ = probes.entry(key).or_insert(app));
        }
    }
    probes
}

pub fn refresh_probes<'a>(cx: &Context<'a>, out: &mut Decision<'a>, since: Time) {
    probes(cx, out).into_values().filter(|app| !app.was_refreshed_since(since)).for_each(|app| out.refresh(app));
}

/// The newest release's pins, and the upstream run that they come from. `None` while it is waiting.
pub fn resolve<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    demand: &Demand,
    triggers: &[&GovernedApp<'_>],
) -> Option<(Pins, Option<u32>)> {
    let (offered, follows) = upstream::offered_pins(cx, out, triggers)?;
    let (mut pins, mut is_complete) = (reported(cx), true);
    for (key, app) in probes(cx, out).into_iter().filter(|(key, _)| !offered.contains_key(key)) {
        let is_trigger = triggers.binary_search_by_key(&app.index, |trigger| trigger.index).is_ok();
        let is_fresh =
            app.was_refreshed_since(if is_trigger { demand.noticed } else { demand.reported }.unwrap_or(Time::MIN_UTC));
        if let Some(revision) = app.reported().and_then(|target| target.revision_of(key)).filter(|_| is_fresh) {
            pins.insert(key.clone(), revision.clone());
            continue;
        }
        is_complete = false;
        if !is_fresh {
            out.refresh(app);
        }
        let is_silent = out.has_come(app.falls_silent_at());
        out.is_argo_silent |= is_silent;
        let cure = if is_silent { "; it has not answered: check its application controller" } else { "" };
        out.wait(WaitReason::Refresh, Some(app.cluster_name()), None, || {
            format!("asking Argo CD for the newest release, through app {}{cure}", app.live.name)
        });
    }
    let used: BTreeSet<_> =
        cx.apps.iter().filter(|app| app.last_leg.is_some()).flat_map(|app| app.live.sources.keys()).collect();
    pins.extend(offered.clone().into_iter().filter(|(key, _)| used.contains(key)));
    let pins = if is_complete { hydration::align(cx, out, pins, &offered)? } else { pins };
    match in_turn(cx).next() {
        _ if !is_complete => {}
        _ if !pins.is_empty() => return Some((pins, follows)),
        Some(app) => out.wait(WaitReason::Comparison, Some(app.cluster_name()), None, || {
            format!("no release can be read from {}. {}", app.title(), app.why_unknown())
        }),
        None => out.emit(Event::Stalled(
            "spec.stages: no stage selects any of the apps; correct the selectors, or add the clusters' secrets"
                .to_owned(),
        )),
    }
    None
}

/// A stage can only vouch for a pin that it has seen, and on a busy branch the pin is soon history.
/// So one app of each later stage is asked while it is still the newest.
pub fn find_witnesses<'a>(cx: &Context<'a>, out: &mut Decision<'a>, current: &Leg<'_>) {
    let has_looked = |app: &&GovernedApp<'_>| {
        let is_refreshed = || cx.run.started_at().is_some_and(|started| app.was_refreshed_since(started));
        app.state.known.vouches || app.reported() == app.target.as_ref() || is_refreshed()
    };
    // The last leg vouches to nobody.
    let later =
        cx.facts.legs.iter().filter(|leg| leg.index > current.index && Some(leg.index) < cx.facts.legs.last_key());
    let mut previous = None;
    for leg in later.filter(|leg| previous.replace(*leg).is_none_or(|previous| !previous.is_lined_up_as(leg))) {
        let apps = cx.apps_in(leg).filter(|app| app.is_in_stages());
        let (looked, others): (Vec<_>, Vec<_>) = apps.partition(has_looked);
        if others.is_empty() {
            continue;
        }
        let mut seen = BTreeSet::new();
        seen.extend(looked.into_iter().map(|app| app.record.sources.keys()));
        let unseen = others.into_iter().filter(|app| can_be_asked(app) && seen.insert(app.record.sources.keys()));
        unseen.for_each(|app| out.refresh(app));
    }
}

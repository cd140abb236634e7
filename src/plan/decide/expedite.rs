//! Hotfixes: a run that skips bakes, may begin at a later stage, and may carry revisions that a person names.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::pins::{self, Demand};
use super::requests::{self, Answer};
use super::stops;
use crate::api::request::Expedite;
use crate::api::status::{NextRun, Outcome, Pin, RolloutStatus, Run};
use crate::api::strategy::Strategy;
use crate::model::{PinKey, Pins, SyncStatus};
use crate::plan::text::{is_commit, short, unknown};
use crate::plan::{Context, Decision, Event, GovernedApp};
use crate::quote::scrub;

/// A request that waited for longer might surprise whoever made it.
const PATIENCE: TimeDelta = TimeDelta::minutes(2);

pub fn on_request<'a>(cx: &Context<'a>, out: &mut Decision<'a>, argument: &str) -> Answer {
    let request = Expedite::parse(argument, |name| cx.strategy.stages.iter().any(|stage| stage.name == name))
        .ok_or("write RUN[/from/STAGE][/revision/[REPOSITORY=]REVISION]")?;
    if let Some(stall) = &cx.shared.stall {
        return Err(format!("no run can start: {stall}"));
    }
    let next = check_expedite(cx.strategy, cx.snapshot.status, cx.state.release.good_pins.as_ref(), &request)?;
    if next.pins.is_empty() && !is_newest_untainted(cx, out, &next)? {
        return Ok(None);
    }
    let moved = cx.state.covered().find(|app| app.would_move() || app.has_moved());
    if let Some(app) = moved.filter(|_| !next.pins.is_empty()) {
        return Err(format!(
            "{} has a new destination, which no revision can leave out: revert the template",
            app.title()
        ));
    }
    for lane in cx.each().filter(|lane| lane.run.is_under_way()) {
        out.about(&lane, |_, out| {
            stops::end_run(out, Outcome::Superseded, "an expedited run was asked for".to_owned())
        });
    }
    let named = Vec::from_iter(BTreeSet::from_iter(next.pins.iter().map(|pin| short(&pin.revision)))).join(", ");
    let release = if named.is_empty() { "the newest release".to_owned() } else { named };
    let from = next.first_stage.as_ref().map(|stage| format!(" at stage {stage}")).unwrap_or_default();
    requests::ask_for_run(cx, out, next, &(release + &from))
}

/// Refuses the newest release if it is one that failed or was rolled back. False until Argo CD has said which it is.
fn is_newest_untainted<'a>(cx: &Context<'a>, out: &mut Decision<'a>, next: &NextRun) -> Result<bool, String> {
    // A person who has asked for a retry may hurry it, but only through the first stage.
    let is_retried = cx.shared.next_run.as_ref().is_some_and(|next| next.requested && !next.expedited);
    if next.first_stage.is_none() && (is_retried || !(cx.run.is_halted() || cx.run.is_hotfix())) {
        return Ok(true);
    }
    let Some(since) = cx.shared.looking_since else {
        out.emit(Event::Looking(true));
        return Ok(false);
    };
    if out.reached(since + PATIENCE) {
        return Err(format!("the newest release could not be found out: echelon status {} says why", cx.name()));
    }
    let Some((pins, _)) = pins::resolve(cx, out, &Demand { noticed: Some(since), reported: Some(since) }, &[]) else {
        return Ok(false);
    };
    // Whether the newest commit changes what failed shows only once the failed apps have heard of it.
    let first =
        cx.facts.legs.iter().find(|leg| Some(&leg.stage.name) == next.first_stage.as_ref()).map(|leg| leg.index);
    let has_failed =
        |app: &&GovernedApp<'_>| (app.state.failed_a_stage() && cx.run.is_halted()) || app.record.failed_in.is_some();
    let failed: Vec<_> =
        cx.apps.iter().filter(has_failed).filter(|app| pins::can_be_asked(app) && app.last_leg >= first).collect();
    let asked = failed.iter().take(pins::FAILED_APPS_ASKED);
    let unheard: Vec<_> =
        asked.filter(|app| !app.was_refreshed_since(since) && !out.has_come(app.falls_silent_at())).collect();
    unheard.iter().for_each(|app| out.refresh(app));
    let is_edited = !cx.run.is_hotfix() && cx.apps.iter().any(GovernedApp::calls_for_a_run);
    let fault = match tainted_by(cx.snapshot.status, &pins).filter(|_| !is_edited) {
        _ if !unheard.is_empty() => return Ok(false),
        Some(run) => format!("is still the one that run {run} failed on or took back"),
        None if failed.is_empty() || failed.iter().any(|app| app.status != SyncStatus::Synced) => return Ok(true),
        None => format!("leaves {} as it was when it failed", failed[0].title()),
    };
    let retry = cx.command("retry");
    Err(format!(
        "the newest release {fault}: push a fix, name one with --revision, or {retry} to pass it through every gate"
    ))
}

/// The run on these pins that failed or was rolled back, unless a later one has succeeded on them.
fn tainted_by(status: &RolloutStatus, pins: &Pins) -> Option<u32> {
    let is_on_them =
        |run: &&Run| run.pins.iter().all(|pin| pins.get(&PinKey::of(pin)).is_none_or(|it| *it == pin.revision));
    // A hotfix proves its own sources, and not those of the template.
    let last = status.runs().filter(is_on_them).find(|run| (run.stands() && !run.hotfix) || run.is_halted());
    last.filter(|run| run.is_halted()).map(|run| run.number)
}

/// The run that the request asks for, if the spec allows it. `good` are the pins of the last good release.
pub fn check_expedite(
    strategy: &Strategy,
    status: &RolloutStatus,
    good: Option<&Pins>,
    request: &Expedite,
) -> Result<NextRun, String> {
    let mut next = NextRun { expedited: true, ..NextRun::default() };
    if let Some(from) = &request.from {
        let names = strategy.stages.iter().map(|stage| stage.name.as_str());
        let position =
            names.clone().position(|name| name == from).ok_or_else(|| unknown("stage", from, names.clone()))?;
        if position > strategy.latest_start {
            let allowed = Vec::from_iter(names.take(strategy.latest_start + 1)).join(", ");
            return Err(format!(
                "spec.expedite.firstStage does not let a run begin at stage {from}; it may begin at: {allowed}"
            ));
        }
        next.first_stage = Some(from.clone()).filter(|_| position > 0);
    }
    if request.revisions.is_empty() {
        return Ok(next);
    }
    let mut pins = good.ok_or("--revision builds on the last good release, and no run has succeeded yet")?.clone();
    if pins.keys().any(|key| !key.kind.is_synced()) {
        return Err("--revision cannot name a hydrated release, since Argo CD hydrates only the newest dry commit: push the fix, and expedite without it".to_owned());
    }
    for word in &request.revisions {
        let (key, revision) = key_named(&pins, word)?;
        let known = status
            .runs()
            .flat_map(|run| &run.pins)
            .filter(|pin| PinKey::of(pin) == key && !pin.revision.ends_with('…'));
        let revision = whole_revision(strategy, &key, revision, known)?;
        next.pins.retain(|pin| PinKey::of(pin) != key);
        next.pins.push(key.at(&revision));
        pins.insert(key, revision);
    }
    match tainted_by(status, &pins).filter(|_| Some(&pins) != good) {
        Some(run) => Err(format!("that is the release that run {run} failed on or took back: name another")),
        None => Ok(next),
    }
}

/// The pin that `[REPOSITORY[#BRANCH]=]REVISION` is for, and the revision. A chart also goes by its name.
fn key_named<'w>(pins: &Pins, word: &'w str) -> Result<(PinKey, &'w str), String> {
    let (source, revision) = word.rsplit_once('=').unwrap_or(("", word));
    let (source, branch) = source.rsplit_once('#').map_or((source, None), |(source, branch)| (source, Some(branch)));
    let source = scrub(source);
    let is_meant = |key: &&PinKey| {
        (source.is_empty() || source == key.repository || source == key.chart)
            && branch.is_none_or(|it| it == key.target_revision)
    };
    let name = |key: &PinKey| {
        format!("{}#{}", if key.chart.is_empty() { &key.repository } else { &key.chart }, key.target_revision)
    };
    let names: Vec<_> = pins.keys().map(name).collect();
    match Vec::from_iter(pins.keys().filter(is_meant))[..] {
        [] => Err(unknown("repository or chart of the good release", &source, names.iter().map(String::as_str))),
        [key] => Ok((key.clone(), revision)),
        _ => Err(format!("the release has several pins, so write PIN=REVISION with one of: {}", names.join(", "))),
    }
}

/// echelon cannot resolve a name, and a branch would not stay pinned. So it takes what a run has pinned, or an exact revision.
fn whole_revision<'a>(
    strategy: &Strategy,
    key: &PinKey,
    revision: &str,
    known: impl Iterator<Item = &'a Pin> + Clone,
) -> Result<String, String> {
    let known = known.map(|pin| pin.revision.as_str());
    let is_meant =
        |whole: &&str| *whole == revision || (is_commit(whole) && revision.len() >= 7 && whole.starts_with(revision));
    if let Some(whole) = known.clone().find(is_meant) {
        return Ok(whole.to_owned());
    }
    if !strategy.any_revision {
        return Err(unknown(
            "revision of a run in the history, and spec.expedite.anyRevision is not set",
            revision,
            known,
        ));
    }
    let is_version = revision.len() <= 100
        && revision.matches('.').count() >= 2
        && revision.split('.').all(|part| !part.is_empty() && !part.eq_ignore_ascii_case("x"))
        && revision.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-+".contains(&byte));
    let is_digest = revision.strip_prefix("sha256:").is_some_and(is_commit);
    match key.chart.is_empty() {
        true if is_commit(revision) || is_digest => Ok(revision.to_ascii_lowercase()),
        true => {
            Err("--revision must be a whole commit hash, as `git rev-parse` prints it, or an image's digest".to_owned())
        }
        false if is_version => Ok(revision.to_owned()),
        false => Err("--revision must be one exact version of the chart, such as 1.4.2".to_owned()),
    }
}

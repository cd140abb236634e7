//! Hotfixes: a run that skips bakes, may begin at a later stage, and may carry revisions that a person names.

use std::collections::BTreeSet;

use super::pins::{self, Demand};
use super::requests::{self, Answer};
use super::stops;
use crate::api::request::Expedite;
use crate::api::status::{NextRun, Outcome, Pin, RolloutStatus, Run};
use crate::api::strategy::Strategy;
use crate::model::{PinKey, Pins};
use crate::plan::text::{is_commit, short, unknown};
use crate::plan::{Context, Decision, Event, GovernedApp};

pub fn on_request<'a>(cx: &Context<'a>, out: &mut Decision<'a>, argument: &str) -> Answer {
    let request = Expedite::parse(argument, |name| cx.strategy.stages.iter().any(|stage| stage.name == name))
        .ok_or("write RUN[/from/STAGE][/revision/[REPOSITORY=]REVISION]")?;
    let next = check_expedite(cx.strategy, cx.snapshot.status, cx.state.release.good_pins.as_ref(), &request)?;
    if next.pins.is_empty() && !is_newest_untainted(cx, out)? {
        return Ok(None);
    }
    let moved = cx.state.covered().find(|app| app.would_move() || app.has_moved());
    if let Some(app) = moved.filter(|_| !next.pins.is_empty()) {
        return Err(format!(
            "{} has a new destination, which no revision can leave out: revert the template",
            app.title()
        ));
    }
    if cx.run.is_under_way() {
        stops::end_run(out, Outcome::Superseded, "an expedited run was asked for".to_owned());
    }
    let named = Vec::from_iter(BTreeSet::from_iter(next.pins.iter().map(|pin| short(&pin.revision)))).join(", ");
    let release = if named.is_empty() { "the newest release".to_owned() } else { named };
    let from = next.first_stage.as_ref().map(|stage| format!(" at stage {stage}")).unwrap_or_default();
    requests::ask_for_run(cx, out, next, &(release + &from))
}

/// Refuses the newest release if it is one that failed or was rolled back. False until Argo CD has said which it is.
fn is_newest_untainted<'a>(cx: &Context<'a>, out: &mut Decision<'a>) -> Result<bool, String> {
    let is_retried = cx.state.next_run.as_ref().is_some_and(|next| next.requested && !next.expedited);
    if is_retried || !(cx.run.is_halted() || cx.run.is_hotfix()) {
        return Ok(true);
    }
    let Some(since) = cx.state.looking_since else {
        out.emit(Event::LookingBegan);
        return Ok(false);
    };
    let Some((pins, _)) = pins::resolve(cx, out, &Demand { noticed: Some(since), reported: Some(since) }, &[]) else {
        return Ok(false);
    };
    // Whether the newest commit changes what failed shows only once the failed apps have heard of it.
    let failed = cx.failed_apps().filter(|app| pins::can_be_asked(app)).take(pins::FAILED_APPS_ASKED);
    let unheard: Vec<_> =
        failed.filter(|app| !app.was_refreshed_since(since) && !out.has_come(app.falls_silent_at())).collect();
    unheard.iter().for_each(|app| out.refresh(app));
    let is_edited = !cx.run.is_hotfix() && cx.apps.iter().any(GovernedApp::calls_for_a_run);
    let culprit = match tainted_by(cx.snapshot.status, &pins).filter(|_| !is_edited) {
        _ if !unheard.is_empty() => return Ok(false),
        None if cx.run.is_hotfix() || cx.may_be_fixed() => return Ok(true),
        culprit => culprit.unwrap_or(cx.run.number()),
    };
    Err(format!(
        "the newest release is still the one that run {culprit} failed on or took back: push a fix, name one with --revision, or {} to pass it through every gate",
        cx.command("retry")
    ))
}

/// The run on these pins that failed or was rolled back, unless a later one has succeeded on them.
fn tainted_by(status: &RolloutStatus, pins: &Pins) -> Option<u32> {
    let is_on_them =
        |run: &&Run| run.pins.iter().all(|pin| pins.get(&PinKey::of(pin)).is_none_or(|it| *it == pin.revision));
    let last = status.run.iter().chain(&status.history).filter(is_on_them).find(|run| run.stands() || run.is_halted());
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
    for word in &request.revisions {
        let (keys, revision) = keys_named(&pins, word)?;
        let known = status.run.iter().chain(&status.history).flat_map(|run| &run.pins);
        let known = known.filter(|pin| keys.contains(&PinKey::of(pin)) && !pin.revision.ends_with('…'));
        let revision = whole_revision(strategy, &keys, revision, known)?;
        next.pins.retain(|pin| !keys.contains(&PinKey::of(pin)));
        next.pins.extend(keys.iter().map(|key| key.at(&revision)));
        pins.extend(keys.into_iter().map(|key| (key, revision.clone())));
    }
    match tainted_by(status, &pins).filter(|_| Some(&pins) != good) {
        Some(run) => Err(format!("that is the release that run {run} failed on or took back: name another")),
        None => Ok(next),
    }
}

/// The pins that `REVISION` or `REPOSITORY=REVISION` is for, and the revision. A chart also goes by its name.
fn keys_named<'w>(pins: &Pins, word: &'w str) -> Result<(Vec<PinKey>, &'w str), String> {
    let (source, revision) = word.rsplit_once('=').map_or((None, word), |(source, revision)| (Some(source), revision));
    let is_meant = |key: &&PinKey| {
        source.is_none_or(|source| source == key.repository || (source == key.chart && !source.is_empty()))
    };
    let keys: Vec<_> = pins.keys().filter(is_meant).cloned().collect();
    let names = pins.keys().map(|key| if key.chart.is_empty() { key.repository.as_str() } else { &key.chart });
    match BTreeSet::from_iter(keys.iter().map(|key| (&key.repository, &key.chart))).len() {
        0 => Err(unknown("repository or chart of the good release", source.unwrap_or_default(), names)),
        1 => Ok((keys, revision)),
        _ => Err(format!(
            "write REPOSITORY=REVISION, with one of: {}",
            Vec::from_iter(BTreeSet::from_iter(names)).join(", ")
        )),
    }
}

/// echelon cannot resolve a name, and a branch would not stay pinned. So it takes what a run has pinned, or an exact revision.
fn whole_revision<'a>(
    strategy: &Strategy,
    keys: &[PinKey],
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
    match keys.iter().all(|key| key.chart.is_empty()) {
        true if is_commit(revision) || is_digest => Ok(revision.to_ascii_lowercase()),
        true => {
            Err("--revision must be a whole commit hash, as `git rev-parse` prints it, or an image's digest".to_owned())
        }
        false if is_version => Ok(revision.to_owned()),
        false => Err("--revision must be one exact version of the chart, such as 1.4.2".to_owned()),
    }
}

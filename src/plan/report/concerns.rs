//! What a person may want to look at: `status.attention`.

use std::collections::BTreeSet;

use super::words;
use crate::api::status::Concern;
use crate::model::state::{Purpose, Role, WayBack};
use crate::model::{Health, SyncStatus};
use crate::plan::text::clip;
use crate::plan::{Context, Decision, GovernedApp, LegIndex};

pub fn note_all(cx: &Context<'_>, out: &mut Decision<'_>) {
    note_apps(cx, out);
    if cx.is_latest() {
        note_the_rest(cx, out);
        note_hydration(cx, out);
    }
}

/// Each app is listed by the run that has it, and also by a run that it has failed.
fn note_apps(cx: &Context<'_>, out: &mut Decision<'_>) {
    let apps = cx.apps.iter().filter(|app| app.state.is_kept() || app.state.has_failed());
    // Each app is listed for its gravest concern alone.
    for (app, kind) in apps.clone().filter_map(|app| Some((app, concern(cx, app)?))) {
        let is_observed = out.observe.contains_key(app.live.name.as_str());
        out.note(kind, Some(app), || explain(cx, app, kind, is_observed));
    }
    for (app, left) in cx
        .apps
        .iter()
        .filter(|app| app.state.way_back == WayBack::Returned)
        .filter_map(|app| Some((app, app.left_behind()?)))
    {
        out.note(Concern::LeftBehind, Some(app), || {
            let cure =
                if cx.rollback_prunes() { "delete it by hand".to_owned() } else { cx.command("rollback --prune") };
            format!("the good release lacks {left}, which was not pruned: {cure}")
        });
    }
    let is_plain = |app: &&GovernedApp<'_>| {
        let stage = cx.stage_of(app);
        stage.workloads.is_some() && app.is_covered() && app.status != SyncStatus::Stale && !app.is_stepped_by(stage)
    };
    for app in apps.filter(|_| cx.run.is_under_way()).filter(is_plain) {
        out.note(Concern::NothingToStep, Some(app), || {
            "it has no Rollout, and no workload that the stage's batches cover, so `workloads` steps nothing in it"
                .to_owned()
        });
    }
}

fn note_the_rest(cx: &Context<'_>, out: &mut Decision<'_>) {
    for (app, older) in &cx.facts.claimed {
        out.note(Concern::Claimed, None, || {
            format!("app {app} belongs to the older rollout {older}: narrow the applicationSelector of one of them")
        });
    }
    if let Some(starvation) = words::starvation(cx) {
        out.note(Concern::Starved, None, || starvation);
    }
    note_removals(cx, out);
    note_unvouched_pins(cx, out);
    for obstacle in cx.snapshot.obstacles.iter().filter(|obstacle| !obstacle.stalls) {
        out.note(Concern::Configuration, None, || obstacle.message.clone());
    }
    // A secret without a server belongs to no app, but may be the one that an app lacks.
    if cx.apps.iter().any(|app| app.cluster.is_none()) {
        let serverless = cx.snapshot.clusters.all().iter().filter(|cluster| cluster.server.is_empty());
        serverless
            .filter_map(|cluster| cluster.problem.as_ref())
            .for_each(|problem| out.note(Concern::Unreadable, None, || problem.clone()));
    }
}

fn concern(cx: &Context<'_>, app: &GovernedApp<'_>) -> Option<Concern> {
    let state = &app.state;
    let is_idle = state.flight.is_none() && state.way_back == WayBack::No;
    let is_missing = app.glance.health == Health::Missing && app.is_behind() && app.deployed().is_some();
    let is_behind = state.is_pending() && (state.passed_over().is_some() || state.is_late());
    Some(match state.way_back {
        WayBack::Failed(_) => Concern::RollbackFailed,
        WayBack::NoTarget => Concern::NoGoodTarget,
        _ if state.in_cluster.undone => Concern::Undone,
        _ if state.has_failed() => Concern::Failed,
        _ if app.skipped => Concern::Skipped,
        _ if app.problem().is_some() => Concern::Unreadable,
        _ if app.cluster.is_none() => Concern::NoCluster,
        _ if app.last_leg.is_none() => Concern::NoStage,
        _ if is_behind && app.drained_somewhere => Concern::Drained,
        _ if app.status == SyncStatus::Unknown || state.passed_over().is_some() => Concern::Unknown,
        _ if state.flies_for(Purpose::Join) || state.flies_for(Purpose::CatchUp) => Concern::Joining,
        // A newcomer that waits for a run has been noted with its cause.
        _ if state.role == Role::Untried => return None,
        _ if is_behind && app.status == SyncStatus::OutOfSync && !(state.known.newcomer && state.attempt == 0) => {
            Concern::Joining
        }
        _ if (state.flies_for(Purpose::Repair) && state.repairs.is_some_and(|it| it.count > 0))
            || (is_idle && app.has_drifted()) =>
        {
            Concern::Drifted
        }
        _ if cx.run.leaves_out(app) && app.glance.health == Health::Degraded => Concern::Unhealthy,
        _ if cx.run.leaves_out(app) && state.is_pending() => Concern::Skipped,
        _ if cx.run.stands() && state.is_pending() && app.is_in_stages() => Concern::BeyondQuota,
        _ if state.flight.is_none() && is_missing => Concern::Drifted,
        _ if is_idle && (app.glance.health == Health::Degraded || (state.is_done() && app.is_unwell())) => {
            Concern::Unhealthy
        }
        _ if app.status == SyncStatus::Synced && app.glance.has_leftovers => Concern::AwaitingPrune,
        _ => return None,
    })
}

/// A reading of an app that is no longer observed is about to be dropped, so it must not shape the status.
fn explain(cx: &Context<'_>, app: &GovernedApp<'_>, kind: Concern, is_observed: bool) -> String {
    let failure = || words::failure_with(cx, app, cx.snapshot.readings.get(&app.live.name).filter(|_| is_observed));
    let (destination, is_flying) = (&app.live.destination, app.state.flight.is_some());
    match kind {
        Concern::Failed if app.state.is_late() || cx.run.stands() => return format!("{} syncs it again: {}", cx.command("retry"), failure()),
        Concern::Failed | Concern::RollbackFailed => return failure(),
        Concern::Unreadable | Concern::Unknown => return app.why_unknown(),
        Concern::NoCluster => {
            return format!("no cluster secret matches its destination {}{}, so it is never synced: add one", destination.server, destination.name);
        }
        Concern::NoGoodTarget if app.record.good.is_none() => {
            "not rolled back: it has no good target that echelon knows of; sync it by hand, or release a fix"
        }
        Concern::NoGoodTarget if !app.placement.agrees_with(app.placements().good) => {
            "not rolled back in full: its destination or managedNamespaceMetadata has been edited, which no sync can pin; revert the template"
        }
        Concern::NoGoodTarget => "not rolled back: its good target has a `ref` source, and its spec now has a single `source`; revert the template",
        // An undone app is OutOfSync at any commit, so its own cannot tell a fix and starts no run.
        Concern::Undone if cx.run.stands() => {
            return format!("{} syncs it again: it was undone, and is left alone until the next run", cx.command("retry"));
        }
        Concern::Undone => "it was undone, and is left alone until the next run",
        Concern::Skipped if !app.skipped => "the expedited run left its stage out, so it keeps what it ran until another run starts",
        Concern::Skipped if let Some(skip) = cx.shared.skips.iter().find(|skip| skip.cluster == app.cluster_name()) => {
            let by = skip.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
            let reason = skip.reason.as_ref().map(|reason| format!(" ({})", clip(reason.clone(), 100))).unwrap_or_default();
            return format!("skipped{by}{reason}: it catches up after {}", cx.command_for("unskip", &skip.cluster));
        }
        Concern::Skipped => "labelled echelon.dev/skip: it catches up when the label goes",
        Concern::NoStage => "no stage selects it, so it is never synced: widen a stage's selectors",
        Concern::Drained if app.state.is_late() => "drained and left behind: it catches up when it is undrained",
        Concern::Drained => "drained, so it is passed over",
        Concern::Joining if is_flying => "catching up with a release that has passed its stage",
        Concern::Joining => "it catches up once a run has passed its last stage, and a slot and the windows allow",
        Concern::Drifted if is_flying => "it has drifted, and is being repaired",
        Concern::Drifted if !app.has_drifted() => "its resources are missing, and it waits for a release: sync it by hand to what it ran",
        Concern::Drifted => "it has drifted from what was deployed; the next commit syncs it",
        Concern::BeyondQuota => "beyond the quota of every stage that selects it: add a stage that takes the rest",
        Concern::Unhealthy => return format!("it is {:?}", app.live.health),
        _ => "OutOfSync only for resources that await pruning: delete them, or set sync.prune",
    }
    .to_owned()
}

/// They are listed until a run has succeeded without them.
fn note_removals(cx: &Context<'_>, out: &mut Decision<'_>) {
    let succeeded = cx.last_standing().and_then(|(_, ended_at)| ended_at);
    for absentee in cx.state.absent.iter().filter(|it| it.is_terminating || Some(it.gone_since(cx.now)) > succeeded) {
        out.note(Concern::Removed, None, || {
            format!("app {} on cluster {} {}", absentee.record.app, absentee.record.cluster, words::REMOVED)
        });
    }
}

/// Each branch is listed once, by its first app.
fn note_hydration(cx: &Context<'_>, out: &mut Decision<'_>) {
    let mut listed = BTreeSet::new();
    for app in cx.apps.iter().filter(|app| app.glance.is_hydrated) {
        let (Some(hydration), [key]) = (&app.live.hydration, app.live.sources.keys()) else {
            continue;
        };
        let branch = &key.target_revision;
        match (&hydration.failure, &hydration.hydrate_to) {
            (Some(failure), _) if listed.insert(key) => {
                out.note(Concern::Hydration, Some(app), || format!("branch {branch} cannot be hydrated: {failure}"))
            }
            (None, Some(to)) if listed.insert(key) => out.note(Concern::Hydration, Some(app), || {
                format!("it hydrates to {to}, so it gets only what is promoted from there to {branch}, whichever dry commit that is")
            }),
            _ => {}
        }
    }
}

/// A new pin that first appears in a later stage reaches it with no canary.
fn note_unvouched_pins(cx: &Context<'_>, out: &mut Decision<'_>) {
    let (release, legs) = (&cx.state.release, &cx.facts.legs);
    if !cx.run.is_under_way() || release.pins.len() < 2 {
        return;
    }
    let early = cx
        .apps
        .iter()
        .filter(|app| app.first_leg.is_some_and(|leg| std::ptr::eq(legs[leg].stage, legs[LegIndex::FIRST].stage)));
    let mut vouched: BTreeSet<_> =
        early.flat_map(|app| app.record.sources.keys().iter().chain(app.live.dry_key())).collect();
    let of_one_dry_commit = cx.apps.iter().filter(|app| app.live.dry_key().is_some_and(|dry| vouched.contains(dry)));
    vouched.extend(Vec::from_iter(of_one_dry_commit.flat_map(|app| app.record.sources.keys())));
    for (key, pin) in release.pins.iter().filter(|(key, _)| !vouched.contains(key) && release.is_new(key)) {
        out.note(Concern::Unvouched, None, || {
            format!(
                "the first stage does not use {} at {}, so no canary vouches for {pin}",
                key.repository, key.target_revision
            )
        });
    }
}

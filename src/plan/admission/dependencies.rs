//! `dependsOn`: an app is not synced until the apps of each dependency on its cluster are ready.

use chrono::TimeDelta;

use super::bid::Bid;
use crate::api::status::{Concern, WaitReason};
use crate::model::Snapshot;
use crate::model::state::Purpose;
use crate::plan::facts::evidence::{Lack, Prerequisite, Readiness, Requirement};
use crate::plan::{Context, Decision, GovernedApp, Group};

/// An ApplicationSet generates the app of a new cluster well within this time.
const APPEARS_WITHIN: TimeDelta = TimeDelta::seconds(30);
/// Refreshes for clusters whose turn is far off must not delay the canary's.
const ASKED_AHEAD: usize = 32;

/// Why the rollout's `dependsOn`, or a budget over it, cannot work.
pub fn fault(snapshot: &Snapshot<'_>) -> Option<String> {
    let (peers, spec) = (snapshot.peers, &snapshot.rollout.spec);
    let missing =
        spec.dependencies().enumerate().find(|(_, name)| peers.dependencies.iter().all(|it| it.name != *name));
    if let Some((at, name)) = missing {
        return Some(format!(
            "spec.dependsOn[{at}].rollout: {name} does not exist in this namespace; create it, or remove the entry"
        ));
    }
    if let Some(cycle) = &peers.cycle {
        let (field, path) = (spec.field_into(cycle), cycle.join(" -> "));
        return Some(format!("{field}: {path} wait for each other; remove one `dependsOn` or `after`"));
    }
    peers.share.as_ref()?.fault.clone()
}

/// How a cluster stands with the dependencies, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Ready,
    /// A refresh will tell.
    InDoubt,
    Waiting,
}

/// One thing that keeps an app from its sync.
struct Hindrance<'a> {
    rollout: &'a str,
    /// `None` if there is no app to speak of.
    app: Option<&'a Prerequisite<'a>>,
    readiness: Readiness,
}

/// What the dependencies must have, for a sync of this kind. A rollback or a repair brings nothing new, and waits for none.
fn requirement<'a>(cx: &Context<'a>, purpose: Purpose) -> Option<Requirement<'a>> {
    let release = &cx.state.release;
    match purpose {
        _ if cx.snapshot.peers.dependencies.is_empty() => None,
        Purpose::Release | Purpose::CatchUp => Some(Requirement {
            pins: &release.pins,
            since: cx.run.started_at()?,
            passed_at: cx.run.ended_at().filter(|_| cx.run.stands()),
        }),
        Purpose::Join => {
            let good = cx.last_standing();
            let run = cx.snapshot.status.runs().find(|run| Some(run.number) == good.map(|(number, _)| number));
            Some(Requirement {
                pins: release.good_pins.as_ref()?,
                since: run.map(|run| run.started_at).or(cx.run.started_at())?,
                passed_at: good.and_then(|(_, ended_at)| ended_at),
            })
        }
        Purpose::Repair | Purpose::Rollback | Purpose::Earlier => None,
    }
}

fn hindrances<'a>(cx: &Context<'a>, app: &GovernedApp<'_>, purpose: Purpose) -> Vec<Hindrance<'a>> {
    let (Some(needed), Some(cluster)) = (requirement(cx, purpose), app.cluster) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for dependency in &cx.facts.prerequisites {
        let rollout = dependency.name();
        // Two selectors may overlap, and no app waits for itself.
        let theirs = dependency.on(app.cluster_index).filter(|it| cx.state.app_named(&it.live.name).is_none());
        let mut theirs = theirs.peekable();
        let is_new = app.state.known.newcomer || app.deployed().is_none();
        let appears_by = (is_new && theirs.peek().is_none()).then(|| app.edited_at() + APPEARS_WITHIN);
        let until = appears_by.max(dependency.awaits_an_app_on(cluster, cx.now)).filter(|until| cx.now < *until);
        let lack = dependency.lack(cx.now).or(until.map(Lack::NoAppYet));
        found.extend(lack.map(|lack| Hindrance { rollout, app: None, readiness: Readiness::Lacks(lack) }));
        let judged = theirs.map(|it| Hindrance { rollout, app: Some(it), readiness: it.readiness(&needed, cx.now) });
        found.extend(judged.filter(|it| it.readiness != Readiness::Ready));
    }
    found
}

pub fn standing(cx: &Context<'_>, app: &GovernedApp<'_>, purpose: Purpose) -> Standing {
    let standing = |it: Hindrance<'_>| match it.readiness {
        Readiness::Lacks(_) => Standing::Waiting,
        _ => Standing::InDoubt,
    };
    hindrances(cx, app, purpose).into_iter().map(standing).max().unwrap_or(Standing::Ready)
}

/// For the run's release. A cluster that is merely in doubt keeps its place, so that the choice does not depend on who
/// answers first.
pub fn holds_back<'a>(cx: &Context<'a>, group: &'a Group) -> bool {
    let waits = |app: &GovernedApp<'_>| standing(cx, app, Purpose::Release) == Standing::Waiting;
    !cx.snapshot.peers.dependencies.is_empty() && cx.in_stages(group).filter(|app| app.state.is_pending()).any(waits)
}

/// Also asks Argo CD about what is in doubt, and names the wait.
pub fn consult<'a>(cx: &Context<'a>, out: &mut Decision<'a>, bid: &Bid<'a>) -> Standing {
    let mut worst = Standing::Ready;
    for &(app, _) in &bid.apps {
        let found = hindrances(cx, app, bid.purpose);
        found.iter().for_each(|it| _ = look_into(out, it));
        let Some(first) = found.iter().min_by_key(|it| !matches!(it.readiness, Readiness::Lacks(_))) else {
            continue;
        };
        let is_in_doubt = !matches!(first.readiness, Readiness::Lacks(_));
        worst = worst.max(if is_in_doubt { Standing::InDoubt } else { Standing::Waiting });
        let cluster = app.cluster_name();
        let words = || format!("waits for rollout {}: {}", first.rollout, explain(first));
        if bid.purpose != Purpose::Release {
            out.note(Concern::Joining, Some(app), || format!("it {}", words()));
        } else if is_in_doubt {
            out.wait(WaitReason::Refresh, Some(cluster), None, || format!("cluster {cluster} {}", words()));
        } else {
            out.wait(WaitReason::Dependency, Some(cluster), None, || format!("cluster {cluster} {}", words()));
            if let Some(wait) = out.wait_for_a_rollout(WaitReason::Dependency) {
                wait.rollout = Some(first.rollout.to_owned());
            }
        }
    }
    worst
}

/// Sets the alarm for what time alone will change. Returns true if it has asked for a refresh, or one is on its way.
fn look_into<'a>(out: &mut Decision<'a>, hindrance: &Hindrance<'a>) -> bool {
    match (hindrance.readiness, hindrance.app) {
        (Readiness::Unasked(due), Some(app)) if out.reached(due) => out.refresh_any(app.live),
        (Readiness::Unhydrated, Some(app)) => out.hydrate(app.live),
        (Readiness::Asked(silent_at), _) => _ = out.reached(silent_at),
        (Readiness::Lacks(Lack::NoAppYet(until) | Lack::BeingEdited(until)), _) => return out.reached(until),
        _ => return false,
    }
    true
}

/// Asks about the clusters of later stages too. By their turn the dependency may have a newer commit, and then nothing
/// would show any more that it was ready for this release.
pub fn look_ahead<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if cx.snapshot.peers.dependencies.is_empty() || !cx.run.is_under_way() || cx.only_watches() {
        return;
    }
    let legs = cx.facts.legs.iter().filter(|leg| !cx.status_of(leg).state.is_cleared());
    let apps = legs.flat_map(|leg| cx.apps_in(leg).filter(move |app| app.first_leg == Some(leg.index)));
    let waiting = apps.filter(|app| app.is_in_stages() && app.state.is_pending() && !app.drained_somewhere);
    let found = waiting.flat_map(|app| hindrances(cx, app, Purpose::Release));
    found.filter(|it| look_into(out, it)).nth(ASKED_AHEAD - 1);
}

fn explain(Hindrance { app, readiness, .. }: &Hindrance<'_>) -> String {
    let subject = app.map(|app| format!("its app {}", app.live.name)).unwrap_or_default();
    let Readiness::Lacks(lack) = readiness else {
        return format!("Argo CD is asked whether {subject} is up to date");
    };
    match lack {
        Lack::NoApps => "it governs no Application; correct its sourceRef or its applicationSelector".to_owned(),
        Lack::NoRoster => "what it has stored about its apps is lost, and has yet to be rebuilt".to_owned(),
        Lack::NoAppYet(_) => "its app there may be about to be generated".to_owned(),
        Lack::BeingEdited(_) => "an edit of its template is reaching its apps".to_owned(),
        Lack::Failed => format!("{subject} has failed"),
        Lack::RolledBack => format!("{subject} was rolled back"),
        Lack::Deleting => format!("{subject} is being deleted"),
        Lack::InFlight => format!("{subject} is being synced"),
        Lack::Unwell(health) => format!("{subject} is {health:?}"),
        Lack::Release => format!("{subject} has yet to get its newest release"),
        Lack::Comparison => format!("Argo CD does not say whether {subject} is up to date"),
    }
}

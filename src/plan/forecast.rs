//! What the planner would do, for the commands that must know before the controller does it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::facts::evidence::assumed;
use super::itinerary::{Itinerary, Passage};
use crate::api::spec::ProgressiveRollout;
use crate::api::status::{Concern, RolloutStatus};
use crate::api::strategy::Strategy;
use crate::model::state::{AppFields, AppState, Custody, InCluster, Role, WayBack};
use crate::model::{
    App, AppSet, Cluster, Clusters, Destination, Health, Pins, Placement, Roster, Snapshot, SyncStatus, Target, Time,
};
use crate::store::packed;

/// Which of its stage's gates a release meets in one passage.
#[derive(Clone, Copy)]
pub struct Gates {
    pub approval: bool,
    /// The windows, the in-cluster steps, the bake and the checks.
    pub others: bool,
}

impl Itinerary {
    /// One for each passage. A passage with nothing to sync has no gates, and the passages of a split
    /// stage share one approval.
    pub fn gates(&self, strategy: &Strategy) -> Vec<Gates> {
        let mut approved = None;
        let gates = |passage: &Passage| {
            let syncs = !(passage.waves.is_empty() && passage.awaited.is_empty());
            let asks = syncs && strategy.stages[passage.stage].needs_approval;
            Gates { approval: asks && approved.replace(passage.stage) != Some(passage.stage), others: syncs }
        };
        self.passages.iter().map(gates).collect()
    }
}

/// The pins of the run that would follow the latest, which has ended, once no pause, rollback or
/// upstream rollout held it back. `None` if no run would follow.
///
/// It runs the planner on what a pipeline may read: the rollout, its roster and its apps. Cluster
/// secrets are not among them, so each destination gets a stand-in that every stage selects.
pub fn next_run(
    mut rollout: ProgressiveRollout,
    status: &RolloutStatus,
    roster: &Roster,
    apps: &[App],
    now: Time,
) -> Option<Pins> {
    let latest = status.run.as_ref().filter(|run| run.outcome.is_some())?.number;
    let (mut roster, mut states) = (roster.clone(), packed::unpack(&status.packed).ok()?);
    let (apps, clusters) = stand_ins(apps, status, &mut roster, &states, now);
    for state in states.iter_mut().filter(|state| state.way_back == WayBack::Due || state.in_cluster.owes_undo) {
        let in_cluster = InCluster { owes_undo: false, ..state.in_cluster };
        *state = AppState::restore(AppFields {
            way_back: WayBack::Returned,
            flight: None,
            in_cluster,
            ..AppFields::clone(state)
        });
    }
    // Earlier runs that go on have no say in whether another starts, and their rosters are not at hand.
    for state in states.iter_mut().filter(|state| !state.is_kept()) {
        *state = AppState::restore(AppFields { custody: Custody::Kept, ..AppFields::clone(state) });
    }
    let (packed, spec_hash) = (packed::pack(&states), String::new());
    let status = RolloutStatus { packed, spec_hash, undos: Vec::new(), earlier_runs: Vec::new(), ..status.clone() };

    (rollout.spec.after, rollout.spec.depends_on, rollout.spec.paused) = (None, None, None);
    for settings in roster.policy.iter_mut().chain([&mut rollout.spec.settings]) {
        settings.stages.iter_mut().flatten().for_each(|stage| stage.clusters = None);
    }
    let roster = Arc::new(roster);
    let (bare, set) = (Snapshot::bare(&rollout, &apps, &clusters), Some(AppSet::default()));
    let snapshot = Snapshot { status: &status, roster: Some(&roster), policy: roster.policy.as_ref(), set, ..bare };
    let plan = super::plan(&snapshot, now);
    plan.rosters.into_iter().find(|(run, _)| *run > latest).map(|(_, roster)| roster.pins.clone())
}

/// The apps as the controller would see them after a refresh, and a cluster for each destination.
fn stand_ins(
    apps: &[App],
    status: &RolloutStatus,
    roster: &mut Roster,
    states: &[AppState],
    now: Time,
) -> (Vec<Arc<App>>, Clusters) {
    let total = |concern: Concern| status.attention_totals.get(&format!("{concern:?}")).map_or(0, |it| *it as usize);
    let (mut kept, mut clusters) = (Vec::new(), BTreeMap::new());
    for mut app in apps.iter().cloned() {
        let position = roster.position(&app.name);
        let is_left_out = match position.and_then(|position| states.get(position)) {
            // It is skipped, drained or in no stage, unless it is a new app that waits for a run.
            Some(state) if state.is_pending() && state.is_late() => {
                state.role != Role::Untried || total(Concern::Joining) == 0
            }
            Some(_) => false,
            // An app that an older rollout owns never gets into the roster.
            None => total(Concern::Claimed) > 0,
        };
        app.automated = false;
        assumed::refreshed(&mut app, now);
        if is_left_out {
            app.destination = Destination { namespace: app.destination.namespace, ..Destination::default() };
            kept.push(app);
            continue;
        }
        let is_by_name = app.destination.server.is_empty();
        if is_by_name {
            app.destination.server.clone_from(&app.destination.name);
        }
        let server = app.destination.server.clone();
        let cluster = clusters.entry(server.clone()).or_insert(Cluster {
            name: format!("2 {server}"),
            server,
            ..Cluster::default()
        });
        // The planner takes the pins from the first cluster by name. That must be one that has heard of the new commit.
        if app.comparison.target.is_some() && app.comparison.target != Target::pinned(&app.sources, &roster.pins) {
            cluster.name = format!("1 {}", cluster.server);
        }
        // Only the secret knows the server behind a name, so such an app is taken to be on the same cluster as before.
        let placements =
            position.and_then(|position| Arc::make_mut(roster.records.get_mut(position)?).placements.as_mut());
        if let Some(placements) = placements.filter(|_| is_by_name) {
            let here = Placement::of(&app, Some(cluster)).cluster;
            (placements.fixed.cluster, placements.deployed.cluster, placements.good.cluster) = (here, here, here);
        }
        kept.push(app);
    }
    // Only the controller has seen an app turn OutOfSync without a commit, and it reports how many have.
    let has_cluster = |app: &&mut App| !app.destination.server.is_empty();
    let out_of_sync =
        kept.iter_mut().filter(has_cluster).filter(|app| app.comparison.status(false) == SyncStatus::OutOfSync);
    let out_of_sync: Vec<_> = out_of_sync.collect();
    // That count also has the apps that are Missing behind a release.
    let missing = out_of_sync.iter().filter(|app| app.health == Health::Missing).count();
    if out_of_sync.len() + missing <= total(Concern::Drifted) {
        out_of_sync.into_iter().for_each(assumed::drifted);
    }
    (kept.into_iter().map(Arc::new).collect(), Clusters::new(clusters.into_values().map(Arc::new)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::request::Verb;
    use crate::sim::scenario::*;

    type Step = fn(&mut Scenario) -> &mut Scenario;

    /// Whether a run is forecast for `event`, from the state that was stored before it, and whether one starts.
    fn forecast_and_fact(fleet: Fleet, spec: &str, before: Step, event: Step) -> (bool, bool) {
        let mut s = Scenario::new(fleet, spec);
        before(&mut s).settle();
        let stored = s.world.hub.rollouts[0].clone();
        let run = stored.status.run.as_ref().unwrap();
        let roster = s.world.hub.rosters[&run.roster[0]].clone();
        // The pause keeps the apps as the event has left them.
        event(s.request(Verb::Pause, "").run("1s")).run("5m");
        let apps = s.world.apps.iter().filter(|app| !app.deleted);
        let mut apps: Vec<_> = apps.map(|app| App { seen: Default::default(), ..App::clone(&app.object) }).collect();
        apps.sort_by(|a, b| a.name.cmp(&b.name));
        let forecast = next_run((*stored.object).clone(), &stored.status, &roster, &apps, s.world.now());
        (forecast.is_some(), s.resume().settle().run_number() > run.number)
    }

    #[test]
    fn a_run_is_forecast_exactly_when_one_follows() {
        let idle: Step = |s| s;
        let failed: Step = |s| s.commit(Change::flawed("v2", Flaw::Degraded));
        let aborted: Step = |s| s.release("v2").until_runs("canary", "v2").request(Verb::Abort, "");
        let skipping: Step = |s| s.label("prod-3", "echelon.dev/skip=true").release("v2");
        let cases: [(&str, Step, Step, bool); _] = [
            ("nothing happens", idle, idle, false),
            ("a release", idle, |s| s.release("v2"), true),
            ("a commit that changes no app", idle, |s| s.commit(Change::unrelated()), false),
            ("a new component", idle, |s| s.add_component("db", None), true),
            ("renamed apps", idle, |s| s.rename_apps("-new", None), true),
            ("a new cluster", idle, |s| s.add_cluster("prod-4"), false),
            ("another namespace", idle, |s| s.edit_destination("elsewhere"), true),
            ("a skipped cluster lacks the release", skipping, |s| s.commit(Change::unrelated()), false),
            ("a failure stays", failed, idle, false),
            ("a fix", failed, |s| s.release("v3"), true),
            ("a commit that fixes nothing", failed, |s| s.commit(Change::unrelated()), false),
            ("a release after an abort", aborted, |s| s.release("v3"), false),
        ];
        for (rule, before, event, want) in cases {
            assert_eq!(forecast_and_fact(Fleet::standard(), "", before, event), (want, want), "{rule}");
        }
    }

    #[test]
    fn an_earlier_run_that_goes_on_does_not_change_the_forecast() {
        let spec = "{onNewRelease: Pipeline, stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]}";
        let failed: Step = |s| s.release("v2").settle().commit(Change::flawed("v3", Flaw::Degraded));
        let cases: [(&str, Step, bool); _] = [
            ("the failure stays", |s| s, false),
            ("a commit that fixes nothing", |s| s.commit(Change::unrelated()), false),
            ("a fix", |s| s.release("v4"), true),
        ];
        for (rule, event, want) in cases {
            assert_eq!(forecast_and_fact(Fleet::standard(), spec, failed, event), (want, want), "{rule}");
        }
    }

    #[test]
    fn a_destination_by_name_is_not_taken_for_a_move() {
        let by_name = || {
            let fleet = Fleet::standard();
            let names: BTreeMap<_, _> = fleet.clusters.iter().map(|it| (it.server.clone(), it.name.clone())).collect();
            fleet.each_app(|app| app.destination.name = names[&std::mem::take(&mut app.destination.server)].clone())
        };
        assert_eq!(forecast_and_fact(by_name(), "", |s| s, |s| s), (false, false));
        assert_eq!(forecast_and_fact(by_name(), "", |s| s, |s| s.release("v2")), (true, true));
    }
}

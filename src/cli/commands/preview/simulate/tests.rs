use super::report::Report;
use super::*;
use crate::api::status::Phase;
use crate::cli::commands::preview::fixtures::{manifest, proposal};
use crate::cli::fixtures::drawn;
use crate::model::{App, Time};
use crate::sim::rehearsal::{self, Rehearsal, Release, invent};

const SPEC: &str = r#"
  onFailure: RollbackAll
  requeue: {selector: {matchLabels: {drained: "true"}}}
  stages:
    - name: canary
      clusters: {selector: {matchLabels: {env: staging}}}
      bake: 30m
      checks: [{name: errors, webhook: {url: "https://ci.example.com/gate"}}]
    - name: prod
      approval: Manual
      maxUnavailable: 50%
      windows: [{kind: Allow, schedule: "0 9 * * MON-THU", duration: 7h}]
      clusters: {selector: {matchLabels: {env: prod}}, topologyKey: zone}"#;

fn simulate(spec: &str, clusters: u32, fail: &[&str], drain: &[&str]) -> Result<Report> {
    let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    let flags = FleetFlags { clusters, regions: 3, fleet: None, fail: owned(fail), drain: owned(drain) };
    report(&proposal(&manifest(spec))?, &flags, "2027-01-04T08:00:00Z".parse()?)
}

#[test]
fn a_good_release_passes_every_gate() {
    let report = simulate(SPEC, 9, &[], &[]).unwrap();
    insta::assert_snapshot!(drawn(|page| draw::page(&report, page)));
}

#[test]
fn a_bad_release_is_rolled_back() {
    let report = simulate(SPEC, 9, &["cluster-4"], &[]).unwrap();
    insta::assert_snapshot!(drawn(|page| draw::page(&report, page)));
}

#[test]
fn the_json_keeps_its_shape() {
    let report = simulate("\n  stages: [{name: all}]", 2, &[], &[]).unwrap();
    insta::assert_snapshot!(serde_json::to_string_pretty(&report).unwrap());
}

#[test]
fn a_run_that_needs_a_drained_cluster_is_left_waiting() {
    let report = simulate(SPEC, 9, &[], &["cluster-5"]).unwrap();
    assert_eq!((report.phase, report.reached), (Phase::Waiting, 8));
    assert!(report.message.contains("cluster-5"), "{}", report.message);
}

#[test]
fn steps_are_approved_in_turn() {
    let spec = "\n  stages: [{name: all, workloads: {resume: Manual, stepHold: 1m}}]";
    let report = simulate(spec, 2, &[], &[]).unwrap();
    let steps = report.timeline.iter().filter(|entry| entry.kind == "Step");
    assert_eq!((report.phase, steps.count()), (Phase::Healthy, 4));
}

#[test]
fn several_waves_at_a_time_take_as_long_as_one_by_one() {
    let text = manifest("\n  stages: [{name: all}]");
    let proposal = proposal(&text).unwrap();
    let strategy = proposal.strategy().unwrap();
    let took = |waves| {
        let rehearsal = Rehearsal {
            name: "web",
            spec: &proposal.rollout.spec,
            policy: None,
            strategy: &strategy,
            strides: &[rehearsal::Stride { waves, turns: 1 }],
            release: Release::FailingIn(&[]),
            start: Time::default(),
        };
        rehearsal.play(invent::fleet(&strategy, 12, 3)).took.num_seconds()
    };
    assert_eq!([took(1), took(4), took(12)], [12 * 35; 3]);
}

#[test]
fn several_turns_of_a_clusters_apps_at_a_time_take_as_long_as_one_by_one() {
    let text = manifest("\n  stages: [{name: all, applications: {maxParallel: 1}}]");
    let proposal = proposal(&text).unwrap();
    let strategy = proposal.strategy().unwrap();
    let took = |waves, turns| {
        let mut fleet = invent::fleet(&strategy, 2, 1);
        let copies =
            |app: &App| Vec::from_iter((0..6).map(|n| App { name: format!("{}-{n}", app.name), ..app.clone() }));
        fleet.apps = fleet.apps.iter().flat_map(copies).collect();
        let rehearsal = Rehearsal {
            name: "web",
            spec: &proposal.rollout.spec,
            policy: None,
            strategy: &strategy,
            strides: &[rehearsal::Stride { waves, turns }],
            release: Release::FailingIn(&[]),
            start: Time::default(),
        };
        rehearsal.play(fleet).took.num_seconds()
    };
    assert_eq!([took(1, 1), took(1, 3), took(2, 6)], [12 * 35; 3]);
}

#[test]
fn the_strides_played_do_not_grow_with_the_waves_or_the_turns() {
    for (waves, turns) in [(10_000, 1), (1, 10_000), (100, 100), (3, 3_333), (2_500, 4)] {
        let stride = rehearsal::strides(&[rehearsal::Stride { waves, turns }], 10_000)[0];
        let played = waves.div_ceil(stride.waves) * turns.div_ceil(stride.turns);
        assert!((10..=20).contains(&played), "{waves} waves of {turns} turns: {stride:?}");
    }
}

#[test]
fn a_name_that_cannot_fail_or_be_drained_is_refused() {
    let error = |result: Result<Report>| result.err().unwrap().to_string();
    assert!(error(simulate(SPEC, 12, &["cluster-1"], &[])).contains("it has cluster-01, cluster-02"));
    let undrainable = simulate("\n  stages: [{name: all}]", 2, &[], &["cluster-1"]);
    assert!(error(undrainable).contains("needs a `requeue`"));
}

#[test]
fn steps_that_select_apps_get_clusters_of_their_own() {
    let step = |env| {
        format!("{{name: {env}, maxUnavailable: 100%, applications: {{selector: {{matchLabels: {{env: {env}}}}}}}}}")
    };
    let report =
        simulate(&format!("\n  stages: [{}]", ["dev", "qa", "prod"].map(step).join(", ")), 12, &[], &[]).unwrap();
    assert_eq!((report.clusters, report.apps, report.reached, report.bad_release_reaches), (12, 12, 12, 1));
    assert!(report.notes.iter().any(|note| note.contains("use --fleet")));
}

#[test]
fn an_error_in_a_policy_is_shown_at_the_policys_line() {
    let policy =
        "\n  policyRef: {name: p}\n---\nkind: RolloutPolicy\nmetadata: {name: p}\nspec:\n  stages: [{name: a}]\n  ";
    for (line, field) in
        [("minHealthy: soon", "spec.minHealthy"), ("expedite: {firstStage: b}", "spec.expedite.firstStage")]
    {
        let error = simulate(&format!("{policy}{line}"), 2, &[], &[]).err().unwrap().to_string();
        assert!(error.starts_with(&format!("f:12: {field}: ")), "{error}");
    }
}

const BUSY: &str = "
  onNewRelease: Finish
  stages:
    - {name: canary, clusters: {selector: {matchLabels: {env: canary}}}, bake: 10m}
    - {name: staging, clusters: {selector: {matchLabels: {env: staging}}}, bake: 40m}
    - {name: prod, clusters: {selector: {matchLabels: {env: prod}}}, bake: 30m, approval: Manual}";

fn busy_branch(spec: &str, clusters: u32, every: &str) -> Result<busy::Report> {
    let flags = FleetFlags { clusters, regions: 3, fleet: None, fail: Vec::new(), drain: Vec::new() };
    busy::report(&proposal(&manifest(spec))?, &flags, busy::interval(every)?, "2027-01-04T08:00:00Z".parse()?)
}

#[test]
fn on_a_busy_branch_only_a_pipeline_serves_both_the_canary_and_production() {
    let report = busy_branch(BUSY, 4, "20m").unwrap();
    let [restart, finish, pipeline] = [0, 1, 2].map(|mode| &report.modes[mode].stages);
    assert_eq!((restart[0].releases, restart[2].arrived), (report.commits, 0));
    assert!(finish[0].share < 0.35 && finish[2].arrived == report.commits);
    assert_eq!((pipeline[0].releases, pipeline[2].arrived), (report.commits, report.commits));
    assert!(pipeline[2].longest_lead_seconds <= Some(2 * report.alone_seconds));
    insta::assert_snapshot!(drawn(|page| busy::draw(&report, page)));
    let json = serde_json::json!(report);
    assert_eq!((&json["modes"][1]["onNewRelease"], &json["modes"][1]["own"]), (&"Finish".into(), &true.into()));
    assert!(json["modes"][0]["stages"][2]["meanLeadSeconds"].is_null());
}

#[test]
fn on_a_quiet_branch_the_three_modes_are_alike() {
    let report = busy_branch(BUSY, 4, "30d").unwrap();
    for mode in &report.modes {
        assert!(mode.stages.iter().all(|stage| stage.releases == report.commits));
        assert_eq!(mode.stages[2].longest_lead_seconds, Some(report.alone_seconds));
    }
}

#[test]
fn too_many_commits_are_played_several_at_a_time() {
    use crate::sim::rehearsal::busy::Branch;
    let strategy = proposal(&manifest(BUSY)).unwrap().strategy().unwrap();
    for (apps, most) in [(1, 602), (1_000, 42)] {
        let branch = Branch::new(TimeDelta::seconds(1), TimeDelta::days(30), &strategy, apps);
        assert!(
            branch.pushes <= most && branch.time_of(branch.measured_commits()) >= TimeDelta::days(90),
            "{branch:?}"
        );
    }
}

#[test]
fn a_branch_that_cannot_be_played_is_refused() {
    let error = |clusters, every| busy_branch(BUSY, clusters, every).err().unwrap().to_string();
    assert!(error(4, "0s").contains("at least 1s") && error(4, "500ms").contains("at least 1s"));
    assert!(["often", "20", "-5m", "5M"].iter().all(|every| error(4, every).contains("duration")));
    assert!(error(1_001, "20m").contains("up to 1,000 apps"));
}

use super::report::Report;
use super::*;
use crate::api::status::Phase;
use crate::cli::commands::preview::fixtures::{manifest, proposal};
use crate::cli::fixtures::drawn;
use crate::model::Time;
use crate::sim::rehearsal::{Rehearsal, Release, invent};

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
    let took = |stride| {
        let rehearsal = Rehearsal {
            name: "web",
            spec: &proposal.rollout.spec,
            policy: None,
            strategy: &strategy,
            strides: &[stride],
            release: Release::FailingIn(&[]),
            start: Time::default(),
        };
        rehearsal.play(invent::fleet(&strategy, 12, 3)).took.num_seconds()
    };
    assert_eq!([took(1), took(4), took(12)], [12 * 35; 3]);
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

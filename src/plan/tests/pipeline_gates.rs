//! `onNewRelease: Pipeline` together with the rest of a spec.

use super::pipeline::{piped, two_under_way};
use super::*;
use crate::api::status::Outcome;

fn with_stages(fleet: Fleet, stages: &str) -> Scenario {
    Scenario::new(fleet, &format!("{{onNewRelease: Pipeline, stages: [{stages}]}}"))
}

#[test]
fn a_split_stage_finishes_all_its_values_before_it_takes_the_next_run() {
    let fleet = Fleet::of("canary prod-1:zone=a prod-2:zone=b");
    let mut s =
        with_stages(fleet, "{name: c, env: canary}, {name: p, env: prod, bake: 5m, clusters: {splitBy: {key: zone}}}");
    s.release("v2").until_runs("prod-1", "v2").release("v3").settle();
    assert_eq!(s.applied(), "canary=v2 prod-1=v2 canary=v3 prod-2=v2 prod-1=v3 prod-2=v3");
}

#[test]
fn each_run_calls_the_checks_of_its_own_stage() {
    let check = "bake: 5m, checks: [{name: e, webhook: {url: 'http://gate.example.com/${cluster}'}}]";
    let stages = format!("{{name: c, env: canary, {check}}}, {{name: p, env: prod, {check}}}");
    let mut s = with_stages(Fleet::of("canary prod-1"), &stages);
    s.release("v2").until_runs("prod-1", "v2").commit(Change::flawed("v3", Flaw::BadMetric)).settle();
    assert_eq!([2, 3].map(|run| s.outcome_of(run)), [Some(Outcome::Succeeded), Some(Outcome::Failed)]);
    s.assert_says(Phase::Failed, "check e failed");
}

#[test]
fn two_runs_step_their_workloads_at_once_and_an_approval_is_for_the_run_that_it_names() {
    let steps = "workloads: {resume: Manual, batches: [1, 100%]}";
    let stages = format!("{{name: c, env: canary, {steps}}}, {{name: p, env: prod, {steps}}}");
    let mut s = with_stages(Fleet::of("canary prod-1").with_workload(Shape::CloneSet), &stages);
    s.release("v2").run("2m").ask(Verb::Approve, "2/c/step/1").run("5m").release("v3").run("2m");
    assert_eq!([s.pods("canary"), s.pods("prod-1")], ["v2:3 v3:1", "v1:3 v2:1"]);
    s.ask(Verb::Approve, "3/p/step/1").assert_refused("nothing there waits");
    s.ask(Verb::Approve, "2/p/step/1").run("5m");
    assert_eq!([s.pods("canary"), s.pods("prod-1")], ["v2:3 v3:1", "v2:4"]);
    assert_eq!(s.outcome_of(2), Some(Outcome::Succeeded));
}

#[test]
fn an_older_run_keeps_its_sources_when_the_template_is_edited() {
    let mut s = piped("canary prod-1", "", "approval: Manual");
    s.release("v2").until_waiting(WaitReason::Approval).act(Action::EditTemplate(Change::to("v3"), None)).run("5m");
    assert_eq!(s.ask(Verb::Approve, "2/prod").run("15m").versions(), "v2+v3 v2");
    assert_eq!(s.ask(Verb::Approve, "3/prod").settle().versions(), "v2+v3 v2+v3");
}

#[test]
fn a_new_component_goes_through_the_stages_with_the_next_run() {
    let mut s = piped("canary prod-1", "", "");
    s.release("v2").until_runs("prod-1", "v2").add_component("api", None).run("5m");
    assert_eq!([s.runs("canary-api"), s.runs("prod-1-api")], ["v2", "nothing"]);
    s.settle().assert_says(Phase::Healthy, "run 3 succeeded");
    assert_eq!(s.runs("prod-1-api"), "v2");
}

#[test]
fn a_hotfix_builds_on_the_last_success_and_not_on_the_runs_that_it_supersedes() {
    const FIX: &str = "f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1";
    let mut s = piped("canary prod-1", "expedite: {anyRevision: true}", "");
    s.act(Action::EditTemplate(Change::to("v2"), None)).until_runs("prod-1", "v2").release("v3").run("2m");
    s.act(Action::Cut("v1".into(), Change::to(FIX))).request(Verb::Expedite, &format!("revision/{FIX}")).settle();
    assert_eq!((s.versions(), s.outcome_of(2)), (format!("{FIX} {FIX}"), Some(Outcome::Superseded)));
}

#[test]
fn a_rollout_that_follows_a_pipeline_takes_each_run_that_has_succeeded_there() {
    let of = |app| format!("applicationSelector: {{matchLabels: {{app: {app}}}}}, onNewRelease: Pipeline");
    let stages = "stages: [{name: c, env: canary, bake: 1m}, {name: p, env: prod, bake: 10m}]";
    let mut s = Scenario::new(
        Fleet::of("canary prod-1").with_apps("staging live"),
        &format!("{{{}, {stages}}}", of("staging")),
    );
    s.rollout = s.world.add_rollout("live", spec(&format!("{{after: {{rollout: web}}, {}, {stages}}}", of("live"))));
    s.settle().release("v2").until_runs("prod-1-staging", "v2").release("v3").run("15m");
    assert_eq!([s.runs("prod-1-staging"), s.runs("prod-1-live")], ["v3", "v2"]);
    assert_eq!(s.settle().versions(), "v3 v3 v3 v3");
}

#[test]
fn an_edit_of_a_stage_that_two_runs_have_passed_is_passed_again_by_the_newer() {
    let mut s = two_under_way("");
    let stages = "[{name: canary, env: canary, bake: 20m}, {name: prod, env: prod}]";
    s.run("2m").edit_spec(&format!("{{onNewRelease: Pipeline, stages: {stages}}}")).settle();
    assert_eq!((s.versions().as_str(), s.outcome_of(2)), ("v3 v3 v3", Some(Outcome::Superseded)));
    assert!(s.applied_at("prod-1", "v3") - s.applied_at("canary", "v3") >= span("20m"));
}

#[test]
fn the_runs_under_way_have_at_most_a_hundred_stages_between_them() {
    let stages = Vec::from_iter((0..12).map(|it| format!("{{name: s{it}, env: e{it}, bake: 10m}}")));
    let clusters = Vec::from_iter((0..12).map(|it| format!("e{it}")));
    let mut s = with_stages(Fleet::of(&clusters.join(" ")), &stages.join(", "));
    let mut most = 0;
    for version in 2..16 {
        most = most.max(s.release(&format!("v{version}")).run("11m").under_way().len());
    }
    assert_eq!((most, s.run("3h").versions()), (8, ["v15"; 12].join(" ")));
}

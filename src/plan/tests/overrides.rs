use super::*;

const BAKED: &str = "stages: [{name: canary, env: canary, bake: 9h}, {name: prod, env: prod, bake: 9h}]";

#[test]
fn a_skipped_cluster_gets_nothing_and_catches_up_when_it_is_unskipped() {
    let mut s = standard("");
    s.request(Verb::Skip, "prod-2").run("1s").release("v2").settle().release("v3").settle();
    assert_eq!(s.versions(), "v3 v3 v1 v3");
    assert!(s.explanation(Concern::Skipped).contains("echelon unskip web --cluster prod-2 --run 3"));
    assert_eq!(s.request(Verb::Unskip, "prod-2").settle().runs("prod-2"), "v3");
    assert_eq!(s.status().run.as_ref().unwrap().timeline.last().unwrap().kind, TransitionKind::ClusterJoined);
}

#[test]
fn a_skip_has_the_last_word_over_an_unskip_that_waits_beside_it() {
    let mut s = standard("");
    s.request(Verb::Skip, "prod-2").run("1s").release("v2").settle().act(Action::Crash(span("1m")));
    assert_eq!(s.request(Verb::Skip, "prod-2").request(Verb::Unskip, "prod-2").settle().runs("prod-2"), "v1");
}

#[test]
fn an_unknown_name_is_refused_with_the_nearest() {
    let mut s = standard(BAKED);
    s.request(Verb::Skip, "prod3").run("1s").assert_refused("the nearest are: prod-3");
    s.request(Verb::Unskip, "prod-3").run("1s").assert_refused("there is none");
    s.request(Verb::Promote, "prdo").run("1s").assert_refused("the nearest are: prod");
}

#[test]
fn promote_ends_one_bake_of_one_run() {
    let mut s = standard(BAKED);
    s.release("v2").run("1m").request(Verb::Promote, "prod").run("1s").assert_refused("not under way");
    assert_eq!(s.request(Verb::Promote, "canary").run("10m").stages(), [StageState::Passed, StageState::Baking]);
    assert_eq!(s.release("v3").run("1h").stages(), [StageState::Baking, StageState::Pending]);
}

#[test]
fn health_and_checks_still_count_after_promote() {
    let check = "checks: [{name: c, interval: 1h, failureLimit: 1, webhook: {url: 'http://c.test'}}]";
    for flaw in [Flaw::CrashesLater, Flaw::BadMetric] {
        let mut s =
            standard(&format!("stages: [{{name: canary, env: canary, bake: 9h, {check}}}, {{name: prod, env: prod}}]"));
        s.commit(Change::flawed("v2", flaw)).run("2m").request(Verb::Promote, "canary").run("1s");
        assert!(s.answer().accepted);
        assert_eq!((s.settle().status().phase, s.runs("prod-1").as_str()), (Phase::Failed, "v1"), "{flaw:?}");
    }
}

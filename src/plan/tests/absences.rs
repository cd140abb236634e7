//! An app that is deleted and made again is planned for as if it had never been away.

use super::*;

#[test]
fn a_quota_counts_a_cluster_whose_app_is_away_when_the_stage_opens() {
    let mut s = Scenario::new(Fleet::of("a b c d"), "stages: [{name: half, maxClusters: 50%, bake: 1h}, {name: rest}]");
    s.recreate_app("d", "40s").release("v2").run("10m");
    assert_eq!(s.syncs(), "a=v2 b=v2");
}

#[test]
fn a_canary_that_is_made_again_after_its_sync_keeps_its_place() {
    let stages = "stages: [{name: one, maxClusters: 1, bake: 1h}, {name: rest}]";
    let requeue = "requeue: {selector: {matchLabels: {drained: 'true'}}}";
    let mut s = Scenario::new(Fleet::of("a:drained=true b c"), &format!("{{{requeue}, {stages}}}"));
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.syncs() == "b=v2").run("2s");
    s.recreate_app("b", "2s").label("a", "drained-").run("10m");
    assert_eq!(s.versions(), "v1 v2 v1");
}

#[test]
fn an_app_that_was_away_for_an_edit_of_the_template_tests_the_new_sources() {
    let stages = "stages: [{name: canary, env: canary}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary-1 canary-2 prod"), &format!("{{onNewRelease: Finish, {stages}}}"));
    let edit = Change::flawed("v2", Flaw::Degraded).only_in("canary-2 prod");
    s.recreate_app("canary-2", "20s").act(Action::EditTemplate(edit, None)).settle();
    assert_eq!((s.runs("prod").as_str(), s.status().phase), ("v1", Phase::Failed));
}

#[test]
fn an_app_that_is_away_when_a_rollback_begins_returns_too() {
    for away in ["5s", "50s"] {
        let mut s = standard("");
        s.release("v2").settle().recreate_app("canary", away).run("1s").request(Verb::Rollback, "");
        s.until_phase(Phase::RolledBack);
        assert_eq!(s.versions(), "v1 v1 v1 v1", "{away}");
    }
}

#[test]
fn an_app_that_is_made_again_in_its_turn_keeps_that_turn() {
    let fleet = Fleet::of("a").with_apps("db web").with_workload(Shape::ArgoCanary);
    let mut s = Scenario::new(fleet, "stages: [{name: s, applications: {maxParallel: 1}, workloads: {stepHold: 5m}}]");
    s.release("v2").run("1m").recreate_app("a-db", "5s").until_runs("a-web", "v2");
    assert_eq!((s.pods("a-db").as_str(), s.run("1h").status().phase), ("v2:4", Phase::Healthy));
}

#[test]
fn a_cluster_that_fails_keeps_no_slot_for_an_app_that_was_made_again() {
    let mut s =
        Scenario::new(Fleet::of("a b").with_apps("db web"), "stages: [{name: s, maxUnavailable: 1, maxFailures: 1}]");
    s.commit(Change::flawed("v2", Flaw::PreSyncFails).only_in("a")).until(|s| !s.syncs().is_empty()).run("5s");
    s.recreate_app("a-db", "1s").run("30m");
    assert_eq!((s.runs("a-db").as_str(), s.runs("b-db").as_str()), ("v1", "v2"));
}

#[test]
fn a_cluster_that_joins_does_not_take_the_slot_of_an_app_that_is_away() {
    let fleet = Fleet::of("a").with_workload(Shape::ArgoCanary);
    let mut s = Scenario::new(fleet, "stages: [{name: s, maxUnavailable: 1, workloads: {stepHold: 5m}}]");
    s.release("v2").run("1m").add_cluster("b").run("1m").recreate_app("a", "5s").run("1m");
    assert_eq!(s.runs("b"), "nothing");
    assert_eq!(s.run("1h").versions(), "v2 v2");
}

#[test]
fn a_drained_cluster_whose_app_is_made_again_keeps_its_slot_until_the_deadline() {
    let requeue = "requeue: {interval: 1h, selector: {matchLabels: {drained: 'true'}}}";
    let mut s = Scenario::new(Fleet::of("a b"), &format!("{{{requeue}, stages: [{{name: s, maxUnavailable: 1}}]}}"));
    s.release("v2").until_runs("a", "v2").scale("a", "2h").run("1s").recreate_app("a", "2s").label("a", "drained=true");
    assert_eq!(s.run("5m").versions(), "v2 v1");
    assert_eq!(s.run("30m").versions(), "v2 v2");
}

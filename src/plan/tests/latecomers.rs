use super::*;

#[test]
fn a_cluster_that_joins_gets_the_last_good_release_and_starts_no_run() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]");
    s.add_cluster("prod-8").settle();
    assert_eq!((s.syncs().as_str(), s.run_number()), ("prod-8=v1", 1));
    s.commit(Change::flawed("v2", Flaw::Degraded)).settle().add_cluster("prod-9").settle();
    assert_eq!((s.syncs().as_str(), s.run_number()), ("prod-8=v1 canary=v2 prod-9=v1", 2));
}

#[test]
fn a_cluster_that_joins_during_a_run_is_no_canary_and_ends_on_the_release() {
    let mut s = Scenario::new(Fleet::of("b c"), "stages: [{name: one, maxClusters: 1, bake: 5m}, {name: rest}]");
    s.release("v2").until_runs("b", "v2").add_cluster("a").settle();
    assert_eq!(s.syncs(), "b=v2 a=v1 a=v2 c=v2");
}

#[test]
fn a_cluster_that_joins_after_a_template_edit_waits_and_says_so() {
    let mut s = standard("");
    s.act(Action::EditTemplate(Change::flawed("v2", Flaw::Degraded), None)).settle().add_cluster("prod-9").settle();
    assert_eq!((s.runs("prod-9").as_str(), s.listed(Concern::Joining)), ("nothing", vec!["prod-9"]));
}

#[test]
fn a_joiners_failure_is_reported_and_fails_no_run() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("prod-9")).settle().add_cluster("prod-9").settle();
    assert_eq!((s.status().phase, s.listed(Concern::Failed)), (Phase::Healthy, vec!["prod-9"]));
}

#[test]
fn a_skipped_cluster_is_in_no_quota_and_catches_up_when_the_label_goes() {
    for lifted_mid_run in [false, true] {
        let mut s = standard("");
        s.label("prod-1", "echelon.dev/skip=true").release("v2").until_runs("prod-2", "v2");
        assert_eq!(s.listed(Concern::Skipped), ["prod-1"]);
        if !lifted_mid_run {
            assert_eq!(s.settle().versions(), "v2 v1 v2 v2");
        }
        s.label("prod-1", "echelon.dev/skip-").settle();
        assert_eq!((s.syncs().as_str(), s.run_number()), ("canary=v2 prod-2=v2 prod-3=v2 prod-1=v2", 2));
    }
}

#[test]
fn repair_returns_a_later_stages_cluster_to_what_it_had_not_to_the_waiting_release() {
    let mut s =
        standard("{drift: Repair, stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]}");
    s.commit(Change::to("v2").unheard()).refresh("canary").until_waiting(WaitReason::Approval);
    s.act(Action::Drift("prod-2-web".into())).run("5m");
    assert!(!s.syncs().contains("prod-2=v2"), "{}", s.syncs());
    assert_eq!(s.versions(), "v2 v1 v1 v1");
}

#[test]
fn repair_backs_off_from_an_app_that_it_cannot_mend() {
    let mut s = standard("drift: Repair");
    s.act(Action::Drift("prod-1-web".into())).settle();
    assert_eq!((s.syncs().as_str(), s.run_number()), ("prod-1=v1", 1));
    s.act(Action::Mutate("prod-2-web".into(), true)).run("2h");
    let repairs = s.syncs().matches("prod-2").count();
    assert!((5..=10).contains(&repairs), "{repairs}");
}

#[test]
fn an_app_that_a_template_edit_never_reached_does_not_keep_others_from_joining() {
    let mut s = Scenario::new(Fleet::of("canary prod-1 other"), "");
    s.act(Action::EditTemplate(Change::to("v2"), None)).settle();
    s.commit(Change::flawed("v3", Flaw::Degraded)).until_phase(Phase::Failed).add_cluster("prod-9").settle();
    assert!(s.syncs().ends_with("prod-9=v1"), "{}", s.syncs());
}

#[test]
fn a_joiners_failure_does_not_fail_the_stage_that_opens_meanwhile() {
    let mut s = standard("stages: [{name: canary, env: canary, bake: 30s}, {name: prod, env: prod}]");
    s.commit(Change::flawed("v2", Flaw::NeverReady).only_in("prod-9")).settle();
    s.release("v3").until_waiting(WaitReason::Bake).add_cluster("prod-9").settle();
    assert_eq!((s.status().phase, s.listed(Concern::Failed)), (Phase::Healthy, vec!["prod-9"]));
}

#[test]
fn clusters_that_catch_up_keep_the_budget_and_the_windows() {
    let freeze = "windows: [{kind: Deny, from: '2027-01-04T10:30:00Z', until: '2027-01-04T11:00:00Z'}]";
    let mut s = standard(&format!("{{{freeze}}}"));
    s.label("prod-1", "echelon.dev/skip=true").label("prod-2", "echelon.dev/skip=true").release("v2").run("40m");
    s.label("prod-1", "echelon.dev/skip-").label("prod-2", "echelon.dev/skip-").add_cluster("prod-9").run("10m");
    assert_eq!((s.versions().as_str(), s.listed(Concern::Joining)), ("v2 v1 v1 v2 v2", vec!["prod-1", "prod-2"]));
    s.settle();
    assert!(s.applied_at("prod-2", "v2") - s.applied_at("prod-1", "v2") >= span("10s"));
}

#[test]
fn repair_does_not_give_a_failed_release_another_go() {
    let mut s = standard("drift: Repair");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("prod-1")).settle();
    s.act(Action::Drift("canary-web".into())).settle();
    assert_eq!((s.syncs().as_str(), s.listed(Concern::Drifted)), ("canary=v2 prod-1=v2", vec!["canary"]));
}

#[test]
fn a_newcomer_that_the_run_has_no_pin_for_supersedes_it_when_its_stage_opens() {
    let spec = "{onNewRelease: Finish, stages: [{name: canary, env: canary, bake: 1m}, {name: prod, env: prod, approval: Manual}]}";
    let mut s = Scenario::new(Fleet::of("canary"), spec);
    s.release("v2").until_waiting(WaitReason::Bake);
    s.act(Action::EditTemplate(Change::to("v3"), Some(Layout::Chart))).run("1s").add_cluster("prod-2").run("5m");
    assert_eq!(s.run_number(), 3);
}

use super::*;

const STAGES: &str = "stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]";

fn wipe(app: &str) -> Action {
    Action::Wipe(format!("{app}-web"))
}

#[test]
fn an_app_that_loses_its_resources_behind_a_release_gets_back_what_it_ran() {
    let pasts: [Move; 3] = [
        |s| s.release("v2"),
        |s| s.commit(Change::flawed("v2", Flaw::Degraded)),
        |s| s.release("v2").settle().request(Verb::Approve, "prod").settle().request(Verb::Rollback, ""),
    ];
    for past in pasts {
        let mut s = standard(&format!("{{{STAGES}, drift: Repair}}"));
        assert_eq!(past(&mut s).settle().act(wipe("prod-2")).run("20s").runs("prod-2"), "v1");
        let mut s = standard(STAGES);
        assert_eq!(past(&mut s).settle().act(wipe("prod-2")).settle().listed(Concern::Drifted), ["prod-2"]);
    }
}

#[test]
fn a_failed_release_is_never_repaired_or_reapplied() {
    let mut s = standard("{drift: Repair, reapplyEvery: 1m, stages: [{name: canary, env: canary, bake: 9h}]}");
    s.release("v2").run("1m").request(Verb::Abort, "").run("1s").release("v3").run("1m");
    assert_eq!(s.act(wipe("canary")).run("1h").syncs().matches("canary").count(), 1);
}

#[test]
fn an_app_that_is_behind_is_reapplied_at_the_interval_and_one_that_is_not_never() {
    let mut s = standard(&format!("{{{STAGES}, reapplyEvery: 10m}}"));
    assert_eq!(s.run("1h").syncs(), "");
    s.release("v2").run("15m").act(Action::Drift("prod-2-web".into())).run("10m");
    assert!(!s.world.apps[s.world.app_ids["prod-2-web"]].live.drifted);
    assert_eq!((s.syncs().matches("prod-2").count(), s.runs("prod-2").as_str()), (2, "v1"));
    let syncs = s.syncs().len();
    assert_eq!(s.until(|s| s.syncs().len() > syncs).run("2s").waiting_on(), Some(WaitReason::Approval));
    assert_eq!(s.request(Verb::Approve, "prod").run("9m").versions(), "v2 v2 v2 v2");
}

#[test]
fn a_repair_after_a_rollback_still_tells_a_new_rollout_to_hold() {
    let mut s = Scenario::new(Fleet::of("a"), "{reapplyEvery: 10m, stages: [{name: all}]}");
    s.release("v2").run("5m").request(Verb::Rollback, "").run("30m").recreate_rollout(None).run("1h");
    assert_eq!(s.versions(), "v1");
}

#[test]
fn a_repair_heeds_the_windows_of_the_last_stage_alone() {
    let closed = "windows: [{kind: Deny, from: '2027-01-04T11:00:00Z', until: '2027-02-01T00:00:00Z'}]";
    let stages = format!("[{{name: first, maxClusters: 1, {closed}}}, {{name: all}}]");
    let mut s = Scenario::new(Fleet::of("a b"), &format!("{{drift: Repair, stages: {stages}}}"));
    s.release("v2").run("2h").act(Action::Drift("a-web".into())).run("10m");
    assert_eq!(s.syncs(), "a=v2 b=v2 a=v2");
}

#[test]
fn a_fleet_that_was_synced_by_hand_is_repaired_to_that() {
    let mut s = Scenario::new(Fleet::of("a"), "{drift: Repair, stages: [{name: all}]}");
    s.request(Verb::Pause, "").run("1s").release("v2").run("1m").sync_by_hand("a").run("5m").resume().settle();
    assert_eq!(s.act(Action::Drift("a-web".into())).run("5m").syncs(), "a=v2");
}

#[test]
fn an_app_whose_release_has_no_resources_is_not_repaired_for_lacking_them() {
    let mut s = standard(&format!("{{{STAGES}, drift: Repair, sync: {{prune: false}}}}"));
    s.commit(Change::flawed("v2", Flaw::Empties)).run("1m").act(wipe("prod-2")).run("1m");
    assert_eq!(s.request(Verb::Retry, "").settle().release("v3").settle().syncs(), "canary=v3");
}

//! The sign of life that ends a bake, and releases that would empty an app.

use super::debt::baking;
use super::*;

const BAKING: &str = "stages: [{name: canary, env: canary, bake: 5m}, {name: prod, env: prod}]";

#[test]
fn a_canary_whose_cluster_stops_answering_in_its_bake_fails_at_the_deadline() {
    for reach in [Reach::Silent, Reach::Refusing] {
        let mut s = baking("5m");
        s.release("v2").until_waiting(WaitReason::Bake).act(Action::SetReach("canary".into(), reach)).run("10m");
        s.assert_says(Phase::Progressing, "does not answer a dry run");
        s.run("8m").assert_says(Phase::Failed, "its cluster did not answer for 10m");
        assert_eq!(s.settle().syncs(), "canary=v2");
    }
}

#[test]
fn a_cluster_that_answers_again_in_time_passes() {
    let mut s = baking("5m");
    s.release("v2").until_waiting(WaitReason::Bake).act(Action::SetReach("canary".into(), Reach::Refusing)).run("6m");
    assert_eq!(s.act(Action::SetReach("canary".into(), Reach::Up)).run("1m").syncs(), "canary=v2");
    assert_eq!((s.settle().syncs().as_str(), s.status().phase), (ALL_V2, Phase::Healthy));
}

#[test]
fn ten_undrained_clusters_are_asked_once_and_only_after_a_bake() {
    let names: Vec<_> = (10..22).map(|n| format!("c{n}")).collect();
    for (bake, asked) in [("5m", 1..11), ("0s", 0..0)] {
        let spec = format!(
            "{{requeue: {{selector: {{matchLabels: {{drained: 'true'}}}}}}, stages: [{{name: s, maxUnavailable: 12, bake: {bake}}}]}}"
        );
        let mut s = Scenario::new(Fleet::of(&names.join(" ")), &spec);
        s.release("v2").run("1m").label("c10", "drained=true").settle().assert_says(Phase::Healthy, "run 2");
        assert_eq!(s.dry_runs(), names[asked].iter().map(|name| format!("{name}=v2")).collect::<Vec<_>>().join(" "));
    }
}

#[test]
fn a_closed_window_or_a_pin_that_no_longer_renders_makes_the_stage_wait_with_no_debt() {
    let mut s = baking("5m");
    s.release("v2").until_waiting(WaitReason::Bake).act(Action::DenySyncs(60)).run("50m");
    assert_eq!((s.dry_runs().as_str(), s.waiting_on()), ("", Some(WaitReason::Window)));
    assert_eq!(s.run("11m").syncs().split(' ').count(), 4);

    let mut s =
        standard("{onNewRelease: Finish, stages: [{name: canary, env: canary, bake: 10m}, {name: prod, env: prod}]}");
    s.release("v2").until_waiting(WaitReason::Bake).act(Action::ForcePush("main".into(), Hearing::Webhook)).run("1h");
    s.assert_says(Phase::Waiting, "echelon abort web");
    assert_eq!(s.syncs(), "canary=v2");
}

#[test]
fn a_rollback_ends_a_dry_run_that_is_in_its_way() {
    let mut s = standard(BAKING);
    s.release("v2").until_waiting(WaitReason::Bake).act(Action::SetReach("canary".into(), Reach::Silent));
    s.until(|s| s.app("canary").is_in_a_dry_run()).run("2s").request(Verb::Rollback, "").run("2s");
    assert_eq!(s.syncs(), "canary=v2");
    assert_eq!(s.act(Action::SetReach("canary".into(), Reach::Up)).settle().syncs(), "canary=v2 canary=v1");
}

#[test]
fn a_release_that_would_empty_an_app_is_not_synced_unless_that_is_allowed() {
    let mut s = standard("sync: {prune: true}");
    s.commit(Change::flawed("v2", Flaw::Empties)).run("5h").assert_says(Phase::Waiting, "spec.sync.allowEmpty");
    assert_eq!((s.syncs().as_str(), s.dry_runs().as_str()), ("", ""));
    assert_eq!(s.edit_spec("sync: {prune: true, allowEmpty: true}").run("1m").runs("canary"), "nothing");
}

#[test]
fn the_commit_that_restores_the_manifests_ends_the_wait() {
    for policy in ["Restart", "Finish"] {
        let mut s = standard(&format!("{{onNewRelease: {policy}, sync: {{prune: true}}}}"));
        s.commit(Change::flawed("v2", Flaw::Empties)).run("1m").release("v3").settle();
        assert_eq!((s.versions().as_str(), s.syncs().contains("v2")), ("v3 v3 v3 v3", false), "{policy}");
    }
}

#[test]
fn once_the_branch_has_moved_on_a_dry_run_tells_whether_the_pin_empties_an_app() {
    let mut s = Scenario::new(
        Fleet::of("canary prod-1 prod-2"),
        &format!("{{onNewRelease: Finish, sync: {{prune: true}}, {BAKING}}}"),
    );
    s.commit(Change::flawed("v2", Flaw::Empties).only_in("prod-2").unheard()).refresh("canary");
    s.until_waiting(WaitReason::Bake).release("v3").settle();
    assert_eq!(s.syncs(), "canary=v2 prod-1=v2 canary=v3 prod-1=v3 prod-2=v3");
    assert_eq!(s.dry_runs(), "canary=v2 prod-1=v2 prod-2=v2 canary=v3");
}

#[test]
fn an_app_that_lacks_one_resource_is_not_emptied_of_the_others() {
    let mut s = standard("sync: {prune: true}");
    s.commit(Change::flawed("v2", Flaw::Empties)).run("1m").edit_app("canary", |app| app.health = Health::Missing);
    assert_eq!(s.run("1m").syncs(), "");
}

#[test]
fn the_wait_of_an_app_that_would_be_emptied_names_no_deadline() {
    let mut s = standard("sync: {prune: true}");
    s.commit(Change::flawed("v2", Flaw::Empties).only_in("prod-1")).until_waiting(WaitReason::Configuration).run("1h");
    assert_eq!(s.status().waiting_on.as_ref().unwrap().until, None);
}

#[test]
fn an_app_that_would_be_emptied_is_named_also_once_its_window_has_closed() {
    let window = "windows: [{kind: Deny, from: '2027-01-04T10:05:00Z', until: '2027-01-04T12:00:00Z'}]";
    let mut s = standard(&format!("{{sync: {{prune: true}}, {window}}}"));
    s.commit(Change::flawed("v2", Flaw::Empties)).run("10m").act(Action::Touch("canary-web".into())).run("1m");
    s.assert_says(Phase::Waiting, "spec.sync.allowEmpty");
}

#[test]
fn a_bake_ends_only_once_argo_cd_has_looked_at_the_canary_again() {
    let mut s = standard("stages: [{name: canary, env: canary, bake: 5m}, {name: prod, env: prod}]");
    s.release("v2").until_waiting(WaitReason::Bake).run("4m");
    let before = s.refreshed().matches("canary").count();
    s.until(|s| s.stages()[0] == StageState::Passed);
    assert_eq!(s.refreshed().matches("canary").count(), before + 1);
}

#[test]
fn without_pruning_a_release_that_has_no_resources_never_becomes_the_way_back() {
    let mut s = standard("onFailure: RollbackAll");
    s.commit(Change::flawed("v2", Flaw::Empties)).run("1m").request(Verb::Retry, "").settle();
    assert_eq!(s.commit(Change::flawed("v3", Flaw::Degraded)).settle().versions(), "v1 v1 v1 v1");
}

#[test]
fn without_pruning_a_release_that_has_no_resources_approves_no_step_of_the_one_before() {
    let mut s = stepped(Shape::ArgoCanary, "a", "", "workloads: {stepHold: 5m}");
    s.release("v2").run("1m").edit_destination("elsewhere").commit(Change::flawed("v3", Flaw::Empties)).settle();
    s.assert_says(Phase::Waiting, "the release has no resources for it");
    assert_eq!(s.driven(), "");
}

#[test]
fn a_stage_without_a_bake_asks_for_a_sign_of_life_if_it_has_only_the_old_health_to_go_by() {
    let mut s = standard("");
    s.act(Action::MemberLag("canary".into(), span("1h"))).release("v2").until_runs("canary", "v2").run("2s");
    s.act(Action::SetReach("canary".into(), Reach::Refusing)).settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v1 v1 v1", Phase::Failed));
    assert_eq!(standard("").release("v2").settle().dry_runs(), "");
}

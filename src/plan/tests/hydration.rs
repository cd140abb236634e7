//! Apps of Argo CD's source hydrator. The dry commit `d2` becomes `c2` on the canary's branch and `p2` on production's.

use super::*;
use crate::model::Hydration;

fn by_env(spec: &str) -> Scenario {
    Scenario::hydrated(Fleet::of("canary prod-1 prod-2").with_a_branch_for_each_env(), spec)
}

fn to(version: &str) -> Option<Change> {
    Some(Change::to(version))
}

fn pins(s: &Scenario) -> String {
    Vec::from_iter(s.status().run.as_ref().unwrap().pins.iter().map(|pin| pin.revision.as_str())).join(" ")
}

#[test]
fn with_one_branch_for_all_the_release_goes_by_its_dry_commit_and_nothing_is_asked_for() {
    let mut s = Scenario::hydrated(Fleet::standard(), "");
    assert_eq!((s.status().phase, pins(&s).as_str()), (Phase::Healthy, "d1 v1"));
    s.hydrate("main", "d2", to("v2")).settle();
    assert_eq!((s.syncs().as_str(), pins(&s).as_str()), (ALL_V2, "d2 v2"));
    assert_eq!((s.status().phase, s.hydrations_asked().as_str()), (Phase::Healthy, ""));
    assert_eq!(s.hydrate("main", "d3", None).settle().run_number(), 2);
}

#[test]
fn nothing_is_pinned_until_every_branch_has_hydrated_the_same_dry_commit() {
    let mut s = by_env("");
    s.hydrate("prod", "d2", to("p2")).run("10s");
    assert_eq!((s.run_number(), s.hydrations_asked().as_str()), (1, "canary"));

    // By the time that the canary's branch answers, the dry branch has moved on.
    s.hydrate("canary", "d3", to("c3")).run("10s");
    assert_eq!((s.run_number(), s.hydrations_asked().as_str()), (1, "prod"));
    s.run("1h");
    assert!(s.status().message.contains("prod has d2, and canary has d3"), "{}", s.status().message);
    assert_eq!(s.syncs(), "");

    s.hydrate("canary", "d3", None).hydrate("prod", "d3", to("p3")).run("5s");
    assert_eq!((pins(&s).as_str(), s.listed(Concern::Unvouched).len()), ("d3 c3 p3", 0));
    assert_eq!(s.settle().syncs(), "canary=c3 prod-1=p3 prod-2=p3");
}

#[test]
fn a_dry_commit_that_lands_during_the_bake_does_not_reach_production_with_the_run() {
    let mut s =
        by_env("{onNewRelease: Finish, stages: [{name: canary, env: canary, bake: 10m}, {name: prod, env: prod}]}");
    s.hydrate("canary", "d2", to("c2")).hydrate("prod", "d2", to("p2")).until_waiting(WaitReason::Bake);
    s.hydrate("prod", "d3", to("p3")).settle();
    assert_eq!(s.applied(), "canary=c2 prod-1=p2 prod-2=p2");
}

#[test]
fn a_stage_that_never_saw_the_dry_commit_does_not_pass_it_on_to_another_branch() {
    let fleet = Fleet::of("test-1:env=dev test-2:env=staging prod").with_a_branch_for_each_env();
    let stages = "[{name: dev, env: dev, bake: 10m}, {name: staging, env: staging}, {name: prod, env: prod}]";
    let mut s = Scenario::hydrated(fleet, &format!("{{onNewRelease: Finish, stages: {stages}}}"));
    // Staging hears of `t2` only together with the commit that takes it back there.
    s.label("test-2", "echelon.dev/skip=true").hydrate("test", "d2", Some(Change::to("t2").unheard()));
    s.refresh("test-1").hydrate("prod", "d2", to("p2")).until_waiting(WaitReason::Bake);
    s.hydrate("test", "d3", Some(Change::to("v1").touching("test-2-web"))).hydrate("prod", "d3", to("p3"));
    s.run("1m").label("test-2", "echelon.dev/skip-").settle();
    assert_eq!(s.applied(), "test-1=t2 prod=p3");
}

#[test]
fn a_rollback_returns_each_branch_to_its_own_hydrated_commit() {
    let mut s = by_env("{onFailure: RollbackAll}");
    s.hydrate("canary", "d2", to("c2")).hydrate("prod", "d2", to("p2")).settle();
    let bad = Change::flawed("p3", Flaw::Degraded).only_in("prod-2");
    s.hydrate("canary", "d3", to("c3")).hydrate("prod", "d3", Some(bad)).until_phase(Phase::RolledBack);
    assert_eq!((s.settle().versions().as_str(), s.run_number()), ("c2 p2 p2", 3));

    s.hydrate("canary", "d4", None).hydrate("prod", "d4", to("p4")).run("1m").request(Verb::Retry, "").run("10s");
    assert_eq!(s.hydrations_asked(), "canary prod");
    s.hydrate("canary", "d4", None).hydrate("prod", "d4", None).settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("c3 p4 p4", Phase::Healthy));
}

#[test]
fn a_branch_that_cannot_be_hydrated_holds_the_release_until_its_clusters_are_skipped() {
    let fleet = Fleet::of("canary prod-1 edge:env=prod").with_a_branch_for_each_env();
    let mut s = Scenario::hydrated(fleet, "");
    s.hydrate("canary", "d2", to("c2")).hydrate("prod", "d2", to("p2")).run("10s");
    s.edit_hydration("edge", |it| (it.is_pending, it.failure) = (false, Some("no such file".into()))).run("1m");
    assert!(s.status().message.contains("branch edge cannot be hydrated"), "{}", s.status().message);
    assert!(s.explanation(Concern::Hydration).ends_with("no such file"));
    assert_eq!((s.syncs().as_str(), s.hydrations_asked().as_str()), ("", ""));

    s.label("edge", "echelon.dev/skip=true").settle();
    assert_eq!((s.applied().as_str(), pins(&s).as_str()), ("canary=c2 prod-1=p2", "d2 c2 p2"));

    // What its branch gets later has passed no canary, and is not part of a catch-up.
    s.hydrate("edge", "d3", to("e3")).label("edge", "echelon.dev/skip-").run("1m");
    assert_eq!(s.versions(), "c2 v1 p2");
    s.hydrate("canary", "d3", to("c3")).hydrate("prod", "d3", None).settle();
    assert!(s.applied().ends_with("canary=c3 edge=e3"), "{}", s.applied());
}

#[test]
fn a_skipped_branch_that_hydrates_the_release_late_still_gets_it() {
    let fleet = Fleet::of("canary prod-1 edge:env=prod").with_a_branch_for_each_env();
    let mut s = Scenario::hydrated(fleet, "");
    s.label("edge", "echelon.dev/skip=true").hydrate("canary", "d2", to("c2")).hydrate("prod", "d2", to("p2")).settle();
    s.hydrate("edge", "d2", to("e2")).settle().label("edge", "echelon.dev/skip-").settle();
    assert_eq!((s.applied().as_str(), s.status().phase), ("canary=c2 prod-1=p2 edge=e2", Phase::Healthy));
}

#[test]
fn a_push_to_a_hydrated_branch_is_no_release() {
    let mut s = by_env("");
    s.commit(Change::to("by-hand").on("prod")).settle();
    assert!(s.status().message.contains("not what Argo CD last hydrated"), "{}", s.status().message);
    assert_eq!((s.syncs().as_str(), s.run_number()), ("", 1));
}

#[test]
fn an_edit_that_rehydrates_the_same_dry_commit_waits_for_the_slowest_branch() {
    let mut s = by_env("");
    s.edit_hydration("prod", |it| it.settings = 2).hydrate("prod", "d1", to("p2")).run("1s");
    s.edit_hydration("canary", |it| (it.settings, it.is_pending) = (2, true)).run("1m");
    assert_eq!(s.hydrate("canary", "d1", to("c2")).settle().applied(), "canary=c2 prod-1=p2 prod-2=p2");
}

#[test]
fn hydrate_to_is_reported_and_only_what_is_promoted_is_released() {
    let mut s = by_env("");
    s.edit_hydration("prod", |it| {
        it.hydrate_to = Some("prod-next".into());
        it.last = Some(crate::model::Hydrated { dry: "d2".into(), commit: "unpromoted".into() });
    });
    s.hydrate("canary", "d2", to("c2")).settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("canary=c2", Phase::Healthy));
    assert!(s.explanation(Concern::Hydration).contains("it hydrates to prod-next"));

    s.commit(Change::to("p2").on("prod")).until(|s| s.run_number() == 3);
    assert!(s.explanation(Concern::Unvouched).ends_with("no canary vouches for p2"));
    assert_eq!(s.settle().syncs(), "canary=c2 prod-1=p2 prod-2=p2");
}

#[test]
fn an_expedited_run_asks_for_the_newest_dry_commit_and_cannot_name_another() {
    let mut s = by_env("{expedite: {anyRevision: true}}");
    s.request(Verb::Expedite, &format!("revision/{}", "a".repeat(40))).run("10s");
    assert!(format!("{:?}", s.status().requests).contains("cannot name a hydrated release"));

    s.request(Verb::Expedite, "").run("10s");
    assert_eq!((s.run_number(), s.hydrations_asked().as_str()), (1, "canary prod"));
    s.hydrate("canary", "d2", to("c2")).hydrate("prod", "d2", to("p2")).settle();
    assert!(s.status().run.as_ref().unwrap().expedited);
    assert_eq!((s.run_number(), pins(&s).as_str()), (2, "d2 c2 p2"));
}

#[test]
fn a_new_clusters_app_is_not_synced_to_a_release_that_lacks_its_folder() {
    let mut s = Scenario::hydrated(Fleet::standard(), "");
    s.add_cluster("prod-4").until(|s| s.world.app_ids.contains_key("prod-4-web"));
    s.edit_app("prod-4", |app| app.hydration = Some(Box::new(Hydration { last: None, ..Hydration::of_main() })));
    s.hydrate("main", "d2", Some(Change::to("v2").touching("prod-4-web"))).settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("prod-4=v2", Phase::Healthy));
}

#[test]
fn two_dry_sources_on_one_branch_are_named() {
    let mut s = Scenario::hydrated(Fleet::standard(), "");
    s.edit_app("prod-1", |app| app.hydration.as_mut().unwrap().dry.target_revision = "other".into());
    s.hydrate("main", "d2", to("v2")).settle();
    assert!(s.status().message.contains("prod-1-web, spec.sourceHydrator.syncSource"), "{}", s.status().message);
    assert_eq!((s.waiting_on(), s.syncs().as_str()), (Some(WaitReason::Configuration), ""));
}

#[test]
fn a_dependency_is_not_up_to_date_until_its_branch_has_hydrated_the_dry_commit() {
    let fleet = Fleet::of("prod").with_sets("certs ingress");
    let fleet = fleet.each_app(|app| app.sources = Layout::Branch(app.labels["app"].clone()).sources("v1"));
    let mut s = Scenario::hydrated(fleet, "{sourceRef: {name: certs}, stages: [{name: all}]}");
    let ingress = "{sourceRef: {name: ingress}, dependsOn: [{rollout: web}], stages: [{name: all}]}";
    s.rollout = s.world.add_rollout("ingress", spec(ingress));
    s.until_phase(Phase::Healthy).hydrate("ingress", "d2", to("i2")).run("5m");
    assert_eq!((s.applied().as_str(), s.hydrations_asked().as_str()), ("", "certs"));
    assert_eq!(s.hydrate("certs", "d2", to("c2")).settle().applied(), "prod-certs=c2 prod-ingress=i2");

    // It answers with a later commit, which changes nothing there.
    s.hydrate("ingress", "d3", to("i3")).run("5m");
    assert_eq!(s.versions(), "c2 i2");
    assert_eq!(s.hydrate("certs", "d4", None).settle().versions(), "c2 i3");
}

#[test]
fn after_links_two_rollouts_on_different_branches_by_the_dry_commit() {
    let fleet = Fleet::of("staging prod").with_a_branch_for_each_env().each_app(|app| {
        app.set = app.name.split('-').next().map(Into::into);
    });
    let mut s = Scenario::hydrated(fleet, "{sourceRef: {name: staging}, stages: [{name: all, bake: 10m}]}");
    s.rollout =
        s.world.add_rollout("prod", spec("{sourceRef: {name: prod}, after: {rollout: web}, stages: [{name: all}]}"));
    s.until_phase(Phase::Healthy);
    s.hydrate("staging", "d2", to("s2")).hydrate("prod", "d2", to("p2")).run("5m");
    assert_eq!((s.versions().as_str(), s.waiting_on()), ("v1 s2", Some(WaitReason::Upstream)));
    assert_eq!(s.settle().versions(), "p2 s2");

    s.hydrate("staging", "d3", Some(Change::flawed("s3", Flaw::Degraded))).hydrate("prod", "d3", to("p3"));
    assert_eq!(s.settle().request(Verb::Retry, "").settle().runs("prod"), "p2");
    s.hydrate("staging", "d4", to("s4")).hydrate("prod", "d4", None);
    assert_eq!(s.settle().versions(), "p3 s4");
    // A commit for production alone starts no run in staging.
    s.hydrate("staging", "d5", None).hydrate("prod", "d5", to("p5"));
    assert_eq!(s.settle().versions(), "p5 s4");
}

#[test]
fn an_upstream_that_was_found_on_several_dry_commits_vouches_for_none() {
    let fleet = Fleet::of("dev staging prod").with_a_branch_for_each_env().each_app(|app| {
        app.set = Some(if app.name == "prod-web" { "prod" } else { "early" }.into());
    });
    let mut s = Scenario::hydrated(fleet, "{sourceRef: {name: prod}, stages: [{name: all}]}");
    s.hydrate("dev", "d0", None);
    s.world.add_rollout("early", spec("{sourceRef: {name: early}, stages: [{name: all, bake: 1h}]}"));
    s.run("1m").hydrate("dev", "d2", to("x2")).hydrate("staging", "d2", to("s2")).run("1m");
    s.edit_spec("{sourceRef: {name: prod}, after: {rollout: early}, stages: [{name: all}]}");
    assert_eq!(s.hydrate("prod", "d2", to("p2")).run("30m").runs("prod"), "v1");
    assert_eq!(s.run("1h").runs("prod"), "p2");
}

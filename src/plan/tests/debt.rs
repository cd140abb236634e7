//! Apps that turn unwell after they were done.

use super::*;

pub fn baking(bake: &str) -> Scenario {
    standard(&format!(
        "stages: [{{name: canary, env: canary, minHealthy: 1s, bake: {bake}}}, {{name: prod, env: prod}}]"
    ))
}

impl Scenario {
    pub fn until_done(&mut self, stage: usize, clusters: u32) -> &mut Self {
        self.until(|s| s.run_number() == 2 && s.status().stages[stage].done == clusters)
    }
}

#[test]
fn a_canary_that_loses_its_pods_or_flaps_in_its_bake_fails() {
    for flaw in [Flaw::CrashesLater, Flaw::Flaps] {
        let mut s = baking("5m");
        s.commit(Change::flawed("v2", flaw)).run("8m");
        assert_eq!(s.waiting_on(), Some(WaitReason::Health), "{flaw:?}");
        s.run("40m").assert_says(Phase::Failed, "was done, and then unwell for 10m");
        assert_eq!(s.syncs(), "canary=v2", "{flaw:?}");
    }
}

#[test]
fn scaling_delays_a_bake_by_its_debt_and_does_not_begin_it_again() {
    let mut s = baking("10m");
    s.release("v2").until_done(0, 1).run("9m").scale("canary", "30s").settle();
    let gap = s.applied_at("prod-1", "v2") - s.applied_at("canary", "v2");
    assert!(gap > span("11m30s") && gap < span("12m"), "{gap}");
    assert_eq!((s.syncs().as_str(), s.status().phase), (ALL_V2, Phase::Healthy));
}

#[test]
fn a_restart_forgives_no_debt() {
    let mut s = baking("6m");
    s.release("v2").until_done(0, 1).scale("canary", "5m").run("290s").act(Action::Crash(span("1m"))).run("20m");
    assert_eq!(s.syncs(), "canary=v2");
    assert_eq!(s.run("10m").syncs(), ALL_V2);
}

#[test]
fn a_spell_that_ends_while_the_controller_is_down_costs_no_more_than_it_lasted() {
    let mut s = baking("5m");
    s.release("v2").until_done(0, 1).scale("canary", "1m").run("10s").act(Action::Crash(span("2h"))).run("2h7m");
    assert_eq!(s.syncs(), ALL_V2);
}

#[test]
fn a_canary_that_flapped_unseen_is_watched_before_it_passes() {
    let mut s = baking("5m");
    s.commit(Change::flawed("v2", Flaw::Flaps)).until_done(0, 1).act(Action::Crash(span("10m")));
    // It comes back in a good moment.
    s.run("9m")
        .until(|s| s.app("canary").health != Health::Healthy)
        .until(|s| s.app("canary").health == Health::Healthy);
    s.world.start_controller();
    assert_eq!((s.run("1h").syncs().as_str(), s.status().phase), ("canary=v2", Phase::Failed));
}

#[test]
fn a_cluster_that_falls_ill_just_after_it_was_done_keeps_its_slot() {
    let mut s = Scenario::new(Fleet::of("a b c"), "stages: [{name: s}]");
    s.release("v2").until_done(0, 1).scale("a", "5m").run("4m").assert_says(Phase::Progressing, "app a-web");
    assert_eq!(s.syncs(), "a=v2 b=v2");
    assert_eq!(s.settle().versions(), "v2 v2 v2");
}

#[test]
fn the_next_stage_begins_only_on_a_canary_that_has_been_well_for_max_degraded() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]");
    s.release("v2").until_waiting(WaitReason::Approval).run("1h").scale("canary", "10s").run("5s");
    s.request(Verb::Approve, "prod").run("2m");
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("canary=v2", Some(WaitReason::Health)));
    assert_eq!(s.run("10s").syncs(), "canary=v2 prod-1=v2");
}

#[test]
fn heavy_debt_holds_later_stages_unless_max_failures_has_room() {
    for (room, syncs) in [(0, "prod-1=v2"), (1, "prod-1=v2 prod-2=v2")] {
        let stages =
            format!("[{{name: canary, env: canary, maxFailures: {room}}}, {{name: prod, env: prod, minHealthy: 4m}}]");
        let mut s = Scenario::new(Fleet::of("canary-1 canary-2 prod-1 prod-2"), &format!("stages: {stages}"));
        s.release("v2").until_runs("prod-1", "v2").scale("canary-1", "8m").run("7m");
        assert_eq!(s.syncs(), format!("canary-1=v2 canary-2=v2 {syncs}"));
        assert_eq!(s.settle().status().phase, Phase::Healthy);
    }
}

#[test]
fn once_its_stage_has_passed_only_an_unbroken_spell_fails_a_cluster() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]");
    s.release("v2").until_waiting(WaitReason::Approval).scale("canary", "7m").run("8m").scale("canary", "7m");
    assert_eq!(s.run("8m").status().phase, Phase::Waiting);
    s.scale("canary", "11m").run("11m").assert_says(Phase::Failed, "in stage canary");
}

#[test]
fn debt_stands_still_while_a_cluster_is_drained() {
    let stages = "stages: [{name: canary, env: canary, bake: 5m}, {name: prod, env: prod}]";
    let mut s = standard(&format!("{{requeue: {{selector: {{matchLabels: {{drained: 'true'}}}}}}, {stages}}}"));
    s.release("v2").until_done(0, 1).scale("canary", "30m").run("1m").label("canary", "drained=true").run("1h");
    s.assert_says(Phase::Waiting, "was unwell before it was drained");
    assert_eq!(s.label("canary", "drained-").run("3m").syncs(), "canary=v2");
    assert_eq!(s.settle().syncs(), ALL_V2);
}

#[test]
fn an_app_that_is_unwell_after_the_run_is_listed_and_fails_nothing() {
    let mut s = standard("");
    s.release("v2").settle().scale("prod-2", "2h").run("1h");
    assert_eq!((s.status().phase, s.listed(Concern::Unhealthy)), (Phase::Healthy, vec!["prod-2"]));
}

#[test]
fn clusters_that_are_down_need_no_slot_for_their_cure_and_those_that_scale_do() {
    let cures: [Move; 2] = [|s| s.release("v3"), |s| s.request(Verb::Rollback, "")];
    for (cure, (unwell_for, at_once)) in cures.into_iter().flat_map(|cure| [(cure, ("5m", 3)), (cure, ("1s", 1))]) {
        let mut s = Scenario::new(Fleet::of("a b c"), "stages: [{name: s}]");
        s.release("v2").settle().run("1h").scale("a", "1h").scale("b", "1h").scale("c", "1h").run(unwell_for);
        assert_eq!(cure(&mut s).run("8s").syncs().split(' ').count(), 3 + at_once, "{unwell_for}");
    }
}

#[test]
fn a_later_commit_that_hides_the_canarys_health_supersedes_the_run_and_fails_nothing() {
    let mut s =
        standard("{onNewRelease: Finish, stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]}");
    s.release("v2").until_waiting(WaitReason::Bake).release("v3").run("1m");
    s.edit_app("canary", |app| app.health = Health::Missing).run("1m");
    assert_eq!(s.syncs(), "canary=v2 canary=v3");
}

#[test]
fn an_old_change_of_health_is_no_debt_of_an_app_that_has_just_become_done() {
    let mut s = Scenario::new(Fleet::of("a b"), "stages: [{name: s}]");
    s.edit_app("b", |app| app.health_changed = Some(i64::from(u32::MAX)))
        .run("1s")
        .act(Action::Crash(span("1s")))
        .run("1m");
    // The sync changes no pod, so Argo CD's health stands still.
    for app in ["a", "b"] {
        s.edit_app(app, |app| app.namespace_metadata = 7);
    }
    s.run("90s").assert_says(Phase::Healthy, "run 2 succeeded");
}

#[test]
fn a_change_of_health_that_a_superseded_run_has_seen_is_no_debt_to_the_next() {
    let mut s = super::pipeline::piped("canary-1 canary-2 prod", "", "");
    s.release("v2").until_runs("prod", "v2").commit(Change::to("v3").touching("canary-1-web prod-web")).run("2m");
    s.edit_app("canary-1", |app| app.health_changed = Some(i64::from(u32::MAX))).run("5s");
    s.commit(Change::to("v4").touching("canary-2-web")).until_runs("canary-2", "v4").act(Action::Crash(span("1s")));
    s.until(|s| s.outcome_of(3).is_some()).release("v5").run("30s");
    assert_eq!(s.runs("canary-1"), "v5");
}

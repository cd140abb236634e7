//! `dependsOn`: the ingress waits for the certificates, on each cluster.

use super::*;

const NEEDS_CERTS: &str = "dependsOn: [{rollout: certs}]";
const BAKES: &str = "stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]";
const ASKS: &str = "stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]";
const CERTS: &str = "canary-certs prod-1-certs prod-2-certs prod-3-certs";
const INGRESS: &str = "canary-ingress prod-1-ingress prod-2-ingress prod-3-ingress";

fn on(fleet: Fleet, certs: &str, ingress: &str) -> Scenario {
    let mut s = Scenario::several(fleet, &[("certs", certs), ("ingress", &format!("{{{NEEDS_CERTS}, {ingress}}}"))]);
    s.about("ingress");
    s
}

fn addons(certs: &str, ingress: &str) -> Scenario {
    on(Fleet::standard().with_sets("certs ingress"), certs, ingress)
}

/// The certificates come from a branch of their own, so that no pin is shared.
fn apart(certs: &str, ingress: &str) -> Scenario {
    let own = Layout::Branch("certs".into()).sources("v1");
    let fleet = Fleet::standard().with_sets("certs ingress");
    on(fleet.each_app(|app| _ = app.name.ends_with("certs").then(|| app.sources = own.clone())), certs, ingress)
}

impl Scenario {
    /// The dependency's pods had been ready for `minHealthy` before the dependent got the version.
    #[track_caller]
    fn assert_in_order(&self, clusters: &str, version: &str) {
        for cluster in clusters.split_whitespace() {
            let at = |addon| self.applied_at(&format!("{cluster}-{addon}"), version);
            assert!(at("certs") + span("5s") < at("ingress"), "on {cluster}");
        }
    }
}

#[test]
fn a_commit_that_only_the_dependent_hears_of_reaches_the_dependency_first() {
    let mut s = addons(BAKES, "");
    s.commit(Change::to("v2").unheard()).refresh("canary-ingress").run("30m");
    // Its canary has not waited for the dependency's whole fleet.
    assert_eq!(s.applied(), "canary-certs=v2 canary-ingress=v2");
    s.assert_says(Phase::Waiting, "cluster prod-1 waits for rollout certs: its app prod-1-certs has yet to get");
    let wait = s.status().waiting_on.clone().unwrap();
    assert_eq!((wait.reason, wait.rollout.as_deref()), (WaitReason::Dependency, Some("certs")));
    assert_eq!(s.status().stages[1].in_flight, 0, "a cluster that waits holds no slot");
    s.run("2h").assert_says(Phase::Healthy, "run 2 succeeded");
    s.assert_in_order("canary prod-1 prod-2 prod-3", "v2");
}

#[test]
fn a_dependency_that_the_commit_leaves_alone_costs_one_refresh_for_each_app() {
    let mut s = addons("", "");
    s.commit(Change::to("v2").touching(INGRESS)).run("10m").assert_says(Phase::Healthy, "run 2 succeeded");
    assert_eq!(s.refreshed().matches("-certs").count(), 4, "{}", s.refreshed());
    assert_eq!(s.about("certs").run_number(), 1);
}

#[test]
fn a_dependency_with_other_pins_is_up_to_date_first() {
    let mut s = apart(BAKES, "");
    s.commit(Change::to("c2").on("certs").unheard()).release("v2").run("30m");
    assert_eq!(s.applied(), "canary-certs=c2 canary-ingress=v2");
    assert_eq!(s.run("2h").status().phase, Phase::Healthy);
    assert!(s.applied_at("prod-3-certs", "c2") < s.applied_at("prod-3-ingress", "v2"));
}

#[test]
fn a_run_of_the_dependency_on_older_pins_is_not_enough() {
    let mut s = addons(&format!("{{onNewRelease: Finish, {BAKES}}}"), "");
    s.commit(Change::to("v2").touching(CERTS)).run("10m").release("v3").run("70m");
    assert_eq!((s.runs("prod-1-certs"), s.runs("prod-1-ingress")), ("v2".into(), "v1".into()));
    s.run("3h").assert_in_order("canary prod-1 prod-2 prod-3", "v3");
}

#[test]
fn a_run_that_begins_later_on_pins_that_were_read_earlier_is_not_enough() {
    let mut s = addons(&format!("{{onNewRelease: Finish, {BAKES}}}"), "");
    s.commit(Change::to("v2").touching(CERTS)).run("10m").commit(Change::to("v3").touching(CERTS)).run("10m");
    s.commit(Change::to("v4").unheard()).refresh("canary-ingress").run("6h");
    s.assert_in_order("canary prod-1 prod-2 prod-3", "v4");
}

#[test]
fn a_later_commit_of_the_dependency_does_not_undo_that_it_was_ready() {
    let mut s = apart(ASKS, BAKES);
    s.release("v2").run("10m").commit(Change::to("c2").on("certs")).run("2h");
    s.assert_says(Phase::Healthy, "run 2 succeeded");
    assert_eq!(s.runs("prod-1-certs"), "v1");
}

#[test]
fn a_dependency_that_has_only_drifted_is_up_to_date() {
    let mut s = apart("", "");
    s.act(Action::Drift("prod-1-certs".into())).run("1m").release("v2").run("10m");
    s.assert_says(Phase::Healthy, "run 2 succeeded");
}

#[test]
fn a_busy_dependency_starves_nobody() {
    for policy in ["Finish", "Pipeline"] {
        let mut s = apart(&format!("onNewRelease: {policy}"), "");
        s.commit(Change::to("c0").on("certs")).run("2s").release("v2");
        for commit in 1..100 {
            s.commit(Change::to(&format!("c{commit}")).on("certs")).run("10s");
        }
        s.assert_says(Phase::Healthy, "run 2 succeeded");
    }
}

#[test]
fn a_dependency_that_fails_or_goes_back_holds_its_cluster_until_it_is_mended() {
    for (policy, words) in [("Halt", "has failed"), ("RollbackAll", "was rolled back")] {
        let mut s = addons(&format!("{{onFailure: {policy}, afterRollback: Continue}}"), "onNewRelease: Finish");
        s.commit(Change::flawed("v2", Flaw::Degraded).touching(CERTS)).commit(Change::to("v3").touching(INGRESS));
        s.run("1d").assert_says(Phase::Waiting, &format!("waits for rollout certs: its app canary-certs {words}"));
        assert_eq!(s.runs("canary-ingress"), "v1");
        s.commit(Change::to("v4").touching(CERTS)).run("1h").assert_says(Phase::Healthy, "succeeded");
        assert_eq!(s.runs("prod-3-ingress"), "v3");
    }
}

#[test]
fn ill_health_undoes_readiness() {
    let mut s = addons("", BAKES);
    s.release("v2").run("50m").scale("prod-1-certs", "1h").run("30m");
    s.assert_says(Phase::Waiting, "cluster prod-1 waits for rollout certs: its app prod-1-certs is Progressing");
    assert_eq!((s.runs("prod-1-ingress"), s.runs("prod-3-ingress")), ("v1".into(), "v2".into()));
    s.run("1h").assert_says(Phase::Healthy, "succeeded");
}

#[test]
fn a_dependency_that_someone_has_synced_to_something_else_is_not_ready() {
    let mut s = addons("", BAKES);
    s.release("v2").run("50m").about("certs").request(Verb::Pause, "");
    s.commit(Change::to("v1").touching("prod-1-certs"))
        .run("1m")
        .sync_by_hand("prod-1-certs")
        .until_runs("prod-1-certs", "v1");
    s.commit(Change::to("v2").touching("prod-1-certs")).run("1h");
    assert_eq!((s.runs("prod-1-certs"), s.runs("prod-1-ingress")), ("v1".into(), "v1".into()));
}

#[test]
fn an_edit_of_both_templates_keeps_the_order_although_no_pin_moves() {
    let mut s = addons(BAKES, "");
    s.act(Action::EditTemplate(Change::to("v2"), None)).run("3h");
    s.assert_in_order("canary prod-1 prod-2 prod-3", "v2");
}

#[test]
fn an_edit_of_the_dependencys_template_that_has_yet_to_reach_a_cluster_holds_it() {
    let mut s = addons("", "");
    let edit = |app: &str| Action::EditSources(app.to_owned(), Change::to("v2"), None);
    INGRESS.split(' ').for_each(|app| _ = s.act(edit(app)));
    CERTS.split(' ').rev().for_each(|app| _ = s.run("1500ms").act(edit(app)));
    s.run("1h").assert_in_order("canary prod-1 prod-2 prod-3", "v2");
}

#[test]
fn a_quota_takes_a_cluster_that_is_ready() {
    let certs = "stages: [{name: first, clusters: {selector: {matchLabels: {first: 'yes'}}}, bake: 1h}, {name: rest}]";
    let fleet = Fleet::of("a b c:first=yes").with_sets("certs ingress");
    let mut s = on(fleet, certs, "stages: [{name: one, maxClusters: 1, bake: 2h}, {name: rest}]");
    assert_eq!(s.release("v2").run("30m").applied(), "c-certs=v2 c-ingress=v2");
}

#[test]
fn a_rollback_waits_for_nothing() {
    let mut s = addons("", "");
    s.release("v2").run("10m").scale("prod-1-certs", "1d").run("1m").request(Verb::Rollback, "").run("10m");
    assert_eq!((s.status().phase, s.runs("prod-1-ingress").as_str()), (Phase::RolledBack, "v1"));
}

#[test]
fn a_new_cluster_gets_them_in_order() {
    let moves: [(&str, Move); 3] = [
        ("at rest", |s| s),
        ("while the dependency has a newer release", |s| s.commit(Change::to("c3").on("certs")).run("10m")),
        ("while the dependent has one", |s| s.request(Verb::Pause, "").release("v3").run("1m").resume().run("10m")),
    ];
    for (case, before) in moves {
        let mut s = apart(BAKES, BAKES);
        before(s.commit(Change::to("v2").on("certs")).release("v2").run("3h"));
        s.add_cluster_with("prod-4", "certs ingress").run("10m");
        assert_eq!(s.runs("prod-4-ingress"), "v2", "{case}");
        s.assert_in_order("prod-4", "v2");
    }
}

#[test]
fn a_joiner_gives_the_app_of_its_dependency_thirty_seconds_to_appear() {
    let mut s = addons("", "");
    s.add_cluster_with("prod-4", "ingress").run("25s");
    assert!(s.explanation(Concern::Joining).contains("waits for rollout certs: its app there may be about to"));
    assert_eq!((s.runs("prod-4-ingress"), s.run("20s").runs("prod-4-ingress")), ("nothing".into(), "v1".into()));
}

#[test]
fn a_restart_opens_no_gate() {
    let mut s = addons(ASKS, "");
    s.release("v2").run("10m").act(Action::Crash(span("1m"))).run("1h");
    assert_eq!(s.applied(), "canary-certs=v2 canary-ingress=v2");
    s.about("certs").request(Verb::Approve, "prod").run("1h").assert_in_order("prod-1 prod-2 prod-3", "v2");
}

#[test]
fn a_dependency_that_is_made_again_opens_no_gate() {
    let mut s = addons(ASKS, "");
    s.release("v2").run("10m").about("certs").recreate_rollout(None).run("1h");
    assert_eq!(s.runs("prod-1-ingress"), "v1");
    s.request(Verb::Approve, "prod").run("1h").assert_in_order("prod-1 prod-2 prod-3", "v2");
}

#[test]
fn a_missing_dependency_and_a_cycle_stall_and_are_named() {
    let cases = [
        ("ingress", "dependsOn: [{rollout: certs}, {rollout: dns}]", "spec.dependsOn[1].rollout: dns does not exist"),
        ("ingress", "dependsOn: [{rollout: ingress}]", "spec.dependsOn[0].rollout: ingress -> ingress wait for each"),
        ("ingress", "dependsOn: [{rollout: certs}, {rollout: certs}]", "spec.dependsOn[1].rollout: \"certs\" is named"),
        ("certs", "dependsOn: [{rollout: ingress}]", "spec.dependsOn[0].rollout: certs -> ingress -> certs wait"),
        ("certs", "after: {rollout: ingress}", "spec.after.rollout: certs -> ingress -> certs wait for each other"),
    ];
    for (rollout, spec, words) in cases {
        let mut s = addons("", "");
        s.about(rollout).respec(spec).release("v2").run("1h").assert_says(Phase::Waiting, words);
        assert_eq!(s.about("ingress").waiting_on(), Some(WaitReason::Configuration), "{spec}");
        assert!(!s.syncs().contains("ingress"), "{spec}");
    }
}

#[test]
fn a_dependency_without_any_app_opens_no_gate() {
    let mut s = on(Fleet::standard().with_sets("ingress"), "", "");
    s.release("v2").run("1h").assert_says(Phase::Waiting, "waits for rollout certs: it governs no Application");
    assert_eq!(s.syncs(), "");
}

#[test]
fn a_rollback_does_not_install_the_dependent_on_a_new_cluster_before_its_dependency() {
    let mut s = addons("", "");
    s.release("v2").settle().about("certs").request(Verb::Pause, "").run("5s");
    s.about("ingress").add_cluster_with("prod-4", "certs ingress").run("1m").request(Verb::Rollback, "").settle();
    assert_eq!((s.status().phase, s.runs("prod-4-ingress")), (Phase::RolledBack, "nothing".into()));
    assert_eq!(s.about("certs").resume().settle().runs("prod-4-ingress"), "v1");
}

#[test]
fn a_sync_that_a_superseded_run_has_left_behind_makes_no_dependency_ready() {
    let mut s = addons("stages: [{name: all}]", "onNewRelease: Finish");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync).touching("canary-certs canary-ingress"));
    s.run("10s").release("v3").run("20s");
    s.about("certs").request(Verb::Pause, "").until_runs("canary-certs", "v2").run("2s");
    assert_eq!((s.run_number(), s.syncs().contains("ingress")), (3, false));
}

#[test]
fn nor_does_a_rollback_that_comes_before_argo_cd_has_compared_the_new_cluster() {
    let mut s = addons("", "");
    s.release("v2").settle().about("certs").request(Verb::Pause, "").run("5s");
    s.world.agenda.timing.compare = 20_000..=20_000;
    s.about("ingress").add_cluster_with("prod-4", "certs ingress").run("5s").request(Verb::Rollback, "").settle();
    assert_eq!((s.status().phase, s.runs("prod-4-ingress")), (Phase::RolledBack, "nothing".into()));
}

//! `RolloutBudget`: several rollouts take turns on the same clusters.

use super::*;

const WIDE: &str = "stages: [{name: all, maxUnavailable: 100%}]";
const ONE_AT_A_TIME: &str = "maxRolloutsPerCluster: 1";

fn three(fleet: Fleet, spec: &str, budget: &str) -> Scenario {
    let mut s = Scenario::several(fleet.with_sets("a b c"), &[("a", spec), ("b", spec), ("c", spec)]);
    s.budget("shared", budget).run("1s");
    s
}

impl Scenario {
    /// The most rollouts that were ever in flight on one cluster, and the most clusters, of those with this prefix.
    fn peaks(&self, prefix: &str) -> (usize, usize) {
        let mut moments = self.flights();
        moments.iter_mut().for_each(|moment| moment.retain(|cluster, _| cluster.starts_with(prefix)));
        let rollouts = moments.iter().flat_map(|moment| moment.values().map(|on_it| on_it.len())).max();
        (rollouts.unwrap_or(0), moments.iter().map(|moment| moment.len()).max().unwrap_or(0))
    }

    #[track_caller]
    fn assert_all_run(&self, version: &str) {
        assert!(self.versions().split(' ').all(|runs| runs == version), "{}", self.versions());
        assert!(self.world.hub.rollouts.iter().all(|it| it.deleted || it.status.phase == Phase::Healthy));
    }
}

#[test]
fn each_limit_holds_and_is_used_in_full() {
    let by_region = "{clusters: {topologyKey: region}, maxUnavailablePerDomain: 1}";
    let only_eu = "{clusters: {selector: {matchLabels: {region: eu}}}, maxUnavailable: 50%, maxRolloutsPerCluster: 2}";
    let cases = [
        ("{}", [(3, 4), (3, 2)]),
        (ONE_AT_A_TIME, [(1, 4), (1, 2)]),
        ("{maxUnavailable: 1, maxRolloutsPerCluster: 1}", [(1, 1), (1, 1)]),
        (by_region, [(3, 2), (3, 1)]),
        (only_eu, [(3, 3), (2, 1)]),
        (
            "{rollouts: {selector: {matchExpressions: [{key: name, operator: In, values: [a, b]}]}}, maxRolloutsPerCluster: 1}",
            [(2, 4), (2, 2)],
        ),
    ];
    for (budget, want) in cases {
        let mut s = three(Fleet::of("eu-1:region=eu eu-2:region=eu us-1:region=us us-2:region=us"), WIDE, budget);
        s.release("v2").run("1h").assert_all_run("v2");
        let (all, eu) = (s.peaks(""), s.peaks("eu"));
        // Rollouts may join one another on a changing cluster only while nobody waits for it to end.
        assert!(all.0 <= want[0].0 && eu.0 <= want[1].0, "{budget}: {all:?} {eu:?}");
        assert_eq!((all.1, eu.1), (want[0].1, want[1].1), "{budget}");
    }
}

#[test]
fn a_wait_names_the_budget_the_cluster_and_who_is_ahead() {
    let mut s = three(Fleet::of("one"), "{minHealthy: 5m, stages: [{name: all}]}", ONE_AT_A_TIME);
    for name in ["b", "c", "a"] {
        s.commit(Change::to("v2").touching(&format!("one-{name}"))).run("20s");
    }
    s.about("a").assert_says(
        Phase::Waiting,
        "cluster one waits for RolloutBudget shared (maxRolloutsPerCluster), behind rollout c",
    );
    let wait = s.about("c").status().waiting_on.clone().unwrap();
    assert_eq!(
        (wait.reason, wait.rollout.unwrap(), wait.budget.unwrap()),
        (WaitReason::Budget, "b".into(), "shared".into())
    );
    let status = s.budget_status("shared");
    assert_eq!(status.message, "1 of 2 clusters changing, 2 rollouts waiting");
    assert_eq!((status.holders[0].rollout.as_str(), &status.holders[0].clusters[..]), ("b", &["one".to_owned()][..]));
    assert_eq!(Vec::from_iter(status.waiters.iter().map(|it| it.rollout.as_str())), ["c", "a"]);
    // The longest wait goes first, after a restart too.
    assert_eq!(s.act(Action::Crash(span("10s"))).run("1h").applied(), "one-b=v2 one-c=v2 one-a=v2");
}

#[test]
fn an_expedited_run_goes_before_all() {
    let mut s = three(Fleet::of("one"), "{minHealthy: 5m, stages: [{name: all}]}", ONE_AT_A_TIME);
    for name in ["a", "b", "c"] {
        s.commit(Change::to("v2").touching(&format!("one-{name}"))).run("20s");
    }
    assert_eq!(s.about("c").request(Verb::Expedite, "").run("1h").applied(), "one-a=v2 one-c=v2 one-b=v2");
}

#[test]
fn the_count_holds_through_crashes_and_lost_writes() {
    for mishap in [Mishap::Crash(span("2s")), Mishap::ReplyLost, Mishap::Refused] {
        for write in 1..24 {
            let mut s = three(Fleet::of("one"), WIDE, ONE_AT_A_TIME);
            s.act(Action::WatchLag(span("1500ms"))).act(Action::Mishap(write, mishap));
            s.release("v2").run("1h").assert_all_run("v2");
            assert_eq!(s.peaks(""), (1, 1), "{mishap:?} at write {write}");
        }
    }
}

#[test]
fn a_rollout_is_counted_after_a_restart_even_if_it_cannot_write() {
    let mut s = three(Fleet::of("one"), "{minHealthy: 1m, stages: [{name: all}]}", ONE_AT_A_TIME);
    s.commit(Change::to("v2").touching("one-a")).until_runs("one-a", "v2").run("20s");
    s.act(Action::Crash(span("2m")));
    for write in 1..1000 {
        s.act(Action::Mishap(write, Mishap::Refused));
    }
    s.about("a").request(Verb::Pause, "").run("4m");
    let holders = s.world.budget_status("shared").map(|it| Vec::from_iter(it.holders.into_iter().map(|it| it.rollout)));
    assert_eq!(holders, Some(vec!["a".to_owned()]));
}

#[test]
fn a_cluster_that_bakes_or_has_failed_holds_nothing() {
    let mut s = three(Fleet::of("one"), "stages: [{name: all, bake: 1d}]", ONE_AT_A_TIME);
    s.commit(Change::flawed("v2", Flaw::Degraded).touching("one-a")).run("20s");
    s.commit(Change::to("v3").touching("one-b one-c")).run("1h");
    assert_eq!((s.versions().as_str(), s.about("a").status().phase), ("v2 v3 v3", Phase::Failed));
}

#[test]
fn a_rollback_counts_and_never_waits() {
    let mut s = three(Fleet::of("one"), "{minHealthy: 5m, stages: [{name: all}]}", ONE_AT_A_TIME);
    s.commit(Change::to("v2").touching("one-a")).run("10m").commit(Change::to("v3").touching("one-b")).run("3m");
    s.commit(Change::to("v4").touching("one-c")).about("a").request(Verb::Rollback, "").run("1m");
    assert_eq!(s.versions(), "v1 v3 v1");
    assert_eq!((s.run("2m").about("b").status().phase, s.versions().as_str()), (Phase::Healthy, "v1 v3 v1"));
    assert_eq!(s.run("10m").versions(), "v1 v3 v4");
}

#[test]
fn a_cluster_queues_only_once_every_other_gate_is_open() {
    let gates = [
        "stages: [{name: all, approval: Manual}]",
        "{windows: [{kind: Deny, from: '2027-01-01T00:00:00Z'}], stages: [{name: all}]}",
        "{dependsOn: [{rollout: c}], stages: [{name: all}]}",
    ];
    for gate in gates {
        let mut s = three(Fleet::of("one"), WIDE, ONE_AT_A_TIME);
        s.about("a").respec(gate).release("v2").run("1h");
        assert_eq!((s.runs("one-b"), s.runs("one-c")), ("v2".into(), "v2".into()), "{gate}");
        assert_eq!(s.budget_status("shared").waiting, 0);
    }
}

#[test]
fn an_app_that_queues_behind_its_sibling_gives_up_the_cluster_when_a_gate_closes() {
    let closings: [(&str, Move); 2] =
        [("a pause", |s| s.request(Verb::Pause, "")), ("the dependency is unwell", |s| s.scale("one-b", "5m"))];
    for (case, close) in closings {
        let fleet = Fleet::of("one").with_sets("a a2 b c").each_app(|app| {
            app.set = app.set.as_deref().map(|set| set.trim_end_matches('2').into());
        });
        let a = "{dependsOn: [{rollout: b}], minHealthy: 1m, stages: [{name: all, applications: {maxParallel: 1}}]}";
        let mut s = Scenario::several(fleet, &[("a", a), ("b", WIDE), ("c", WIDE)]);
        s.budget("shared", ONE_AT_A_TIME).commit(Change::to("v2").touching("one-a one-a2")).until_runs("one-a", "v2");
        close(&mut s).commit(Change::to("v3").touching("one-c")).run("3m");
        assert_eq!(s.versions(), "v2 v1 v1 v3", "{case}");
        assert_eq!((s.resume().run("1h").versions().as_str(), s.peaks("")), ("v2 v2 v1 v3", (1, 1)), "{case}");
    }
}

#[test]
fn a_joiner_that_has_left_the_queue_joins_later() {
    let fleet = Fleet::of("one").with_apps("db web");
    let mut s =
        Scenario::new(fleet, "{minHealthy: 1m, stages: [{name: all, bake: 1d, applications: {maxParallel: 1}}]}");
    s.budget("shared", ONE_AT_A_TIME).release("v2").run("10m");
    let cluster = Fleet::cluster("two", Default::default());
    let apps = ["db", "web"].map(|name| Fleet::app("web", &cluster, name, &s.app("one").sources));
    s.act(Action::AddCluster(Box::new(cluster), apps.into())).until_runs("two-db", "v1");
    assert_eq!(s.request(Verb::Pause, "").run("5m").versions(), "v2 v2 v1 nothing");
    assert_eq!(s.resume().run("5m").versions(), "v2 v2 v1 v1");
}

#[test]
fn a_rollout_on_a_busy_branch_does_not_keep_a_cluster() {
    let mut s = three(Fleet::of("one"), WIDE, ONE_AT_A_TIME);
    s.commit(Change::to("a0").touching("one-a")).run("3s").commit(Change::to("v2").touching("one-b"));
    for commit in 1..60 {
        s.commit(Change::to(&format!("a{commit}")).touching("one-a")).run("4s");
    }
    assert_eq!((s.runs("one-b").as_str(), s.peaks("")), ("v2", (1, 1)));
}

#[test]
fn a_lockstep_wave_is_cut_to_what_fits() {
    let fleet = Fleet::of("x y z").with_sets("a").with_workload(Shape::ArgoCanary);
    let stage = "stages: [{name: all, maxUnavailable: 100%, workloads: {lockstep: true, stepHold: 1m}}]";
    let mut s = Scenario::several(fleet, &[("a", stage)]);
    s.budget("shared", "maxUnavailable: 2").run("1s").release("v2").run("1h").assert_all_run("v2");
    assert_eq!(s.applied_at("x", "v2").timestamp() / 10, s.applied_at("y", "v2").timestamp() / 10);
    assert!(s.applied_at("z", "v2") > s.applied_at("y", "v2") + span("2m") && s.peaks("").1 == 2);
}

#[test]
fn joiners_and_repairs_take_turns_too() {
    let mut s = three(Fleet::of("x"), "{drift: Repair, stages: [{name: all}]}", ONE_AT_A_TIME);
    s.add_cluster_with("y", "a b c").run("10m");
    for app in ["x-a", "x-b", "x-c"] {
        s.act(Action::Drift(app.to_owned()));
    }
    assert_eq!((s.run("10m").syncs().split(' ').count(), s.peaks("").0), (6, 1), "{}", s.syncs());
}

#[test]
fn deleting_the_budget_or_its_holder_frees_the_waiters() {
    let deletions: [Move; 2] =
        [|s| s.act(Action::SetBudget("shared".into(), None)), |s| s.act(Action::DeleteRollout(0))];
    for delete in deletions {
        let mut s = three(Fleet::of("one"), "{minHealthy: 8m, stages: [{name: all}]}", ONE_AT_A_TIME);
        s.commit(Change::to("v2").touching("one-a")).run("20s").commit(Change::to("v2").touching("one-b")).run("1m");
        assert_eq!(s.versions(), "v2 v1 v1");
        assert_eq!(delete(&mut s).run("10s").versions(), "v2 v2 v1");
    }
}

#[test]
fn a_budget_that_cannot_be_kept_stalls_its_rollouts() {
    let cases = [
        ("maxRolloutsPerCluster: 0", "default", "spec.maxRolloutsPerCluster: 0 must be from 1"),
        ("maxUnavailable: 0%", "default", "spec.maxUnavailable: must be a count from 1"),
        ("maxUnavailablePerDomain: 1", "default", "spec.maxUnavailablePerDomain: a limit per domain needs"),
        (ONE_AT_A_TIME, "other", "spec.rollouts selects rollout a of shard default and rollout b of shard other"),
    ];
    for (budget, shard, words) in cases {
        let mut s = three(Fleet::of("one"), WIDE, budget);
        s.act(Action::LabelRollout(1, [("echelon.dev/shard".to_owned(), shard.to_owned())].into()));
        s.release("v2").run("1h").assert_says(Phase::Waiting, &format!("RolloutBudget shared: {words}"));
        assert!(s.syncs().is_empty() && s.budget_status("shared").message.starts_with(words), "{budget}");
        s.act(Action::LabelRollout(1, Default::default()))
            .budget("shared", ONE_AT_A_TIME)
            .run("1h")
            .assert_all_run("v2");
    }
}

#[test]
fn a_budget_that_selects_nothing_says_so() {
    for field in ["rollouts", "clusters"] {
        let s = three(Fleet::of("one"), WIDE, &format!("{field}: {{selector: {{matchLabels: {{no: such}}}}}}"));
        let status = s.budget_status("shared");
        assert!(status.message.starts_with(&format!("spec.{field} selects no ")), "{}", status.message);
        assert_eq!(status.conditions[0].status, "False");
    }
}

#[test]
fn apps_that_are_made_again_in_their_turns_keep_their_slots_and_wait_for_none_of_each_other() {
    let mut s = Scenario::new(Fleet::of("a b c"), "stages: [{name: all, maxUnavailable: 2}]");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.app("a").is_busy() && s.app("b").is_busy());
    s.recreate_app("a", "1s").recreate_app("b", "1s").edit_spec("stages: [{name: all, maxUnavailable: 1}]");
    assert_eq!(s.settle().applied(), "a=v2 b=v2 c=v2");
}

#[test]
fn a_cluster_that_has_joined_keeps_no_slot_of_a_stage_that_does_not_take_it() {
    let stages = "stages: [{name: canary, env: canary, bake: 5m}, {name: some, env: prod, maxClusters: 1}]";
    let mut s = standard(stages);
    s.release("v2").until_waiting(WaitReason::Bake).add_cluster("prod-4").until_runs("prod-4", "v1");
    s.settle().assert_says(Phase::Healthy, "run 2 succeeded");
    assert_eq!(s.applied(), "canary=v2 prod-4=v1 prod-1=v2");
}

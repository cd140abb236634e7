use super::*;

/// The clusters of a release, those that went together joined by `+`.
fn waves(fleet: &str, stages: &str) -> String {
    let mut s = Scenario::new(Fleet::of(fleet), &format!("stages: {stages}"));
    s.release("v2").settle();
    let syncs = s.syncs();
    let mut text = String::new();
    let mut last = None;
    let mut wave: Vec<&str> = Vec::new();
    for name in syncs.split(' ').map(|sync| sync.trim_end_matches("=v2")) {
        let at = s.applied_at(name, "v2");
        if last.is_some_and(|last| at - last > span("5s")) {
            text += &format!("{} ", wave.join("+"));
            wave.clear();
        }
        wave.push(name);
        wave.sort();
        last = Some(at);
    }
    text + &wave.join("+")
}

#[test]
fn a_stage_takes_its_quota_in_order_and_within_its_budgets() {
    const ZONED: &str = "a1:zone=a a2:zone=a a3:zone=a b1:zone=b b2:zone=b a0";
    let cases = [
        ("one at a time by name", "b a c", "[{name: s}]", "a b c"),
        ("a share rounds down, to at least 1", "a b c", "[{name: s, maxUnavailable: 25%}]", "a b c"),
        ("a share is of the quota, not of what is left", "a b c d", "[{name: s, maxUnavailable: 50%}]", "a+b c+d"),
        ("the quota caps the budget", "a b c", "[{name: s, maxClusters: 1, maxUnavailable: 3}]", "a"),
        ("a quota takes what exists", "a b", "[{name: s, maxClusters: 5, maxUnavailable: 2}]", "a+b"),
        (
            "a ramp counts earlier stages",
            "a b c d",
            "[{name: s, maxClusters: 1}, {name: t, maxClusters: 50%, maxUnavailable: 9}, {name: u, maxUnavailable: 9}]",
            "a b c+d",
        ),
        ("round-robin, unlabelled last", ZONED, "[{name: s, clusters: {topologyKey: zone}}]", "a1 b1 a2 b2 a3 a0"),
        (
            "one for each domain",
            ZONED,
            "[{name: s, maxUnavailable: 9, clusters: {topologyKey: zone, maxClustersPerDomain: 1}}]",
            "a0+a1+b1",
        ),
        (
            "one at a time in each domain",
            ZONED,
            "[{name: s, maxUnavailable: 9, clusters: {topologyKey: zone, maxUnavailablePerDomain: 1}}]",
            "a0+a1+b1 a2+b2 a3",
        ),
        (
            "split values: named, by name, unlabelled",
            ZONED,
            "[{name: s, maxUnavailable: 100%, clusters: {splitBy: {key: zone, order: [b]}}}]",
            "b1+b2 a1+a2+a3 a0",
        ),
    ];
    for (rule, fleet, stages, want) in cases {
        assert_eq!(waves(fleet, stages), want, "{rule}");
    }
}

#[test]
fn a_cluster_that_the_release_does_not_change_fills_no_place() {
    let mut s =
        Scenario::new(Fleet::of("a b c"), "stages: [{name: one, maxClusters: 1}, {name: rest, approval: Manual}]");
    s.commit(Change::to("v2").touching("b-web c-web").unheard()).refresh("c").settle();
    assert_eq!(s.syncs(), "b=v2");
}

#[test]
fn a_cluster_that_was_synced_by_hand_counts_toward_the_quota() {
    let mut s =
        Scenario::new(Fleet::of("a b c"), "stages: [{name: one, maxClusters: 1}, {name: rest, approval: Manual}]");
    s.request(Verb::Pause, "").release("v2").run("5s").sync_by_hand("c").run("5s").resume().settle();
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("", Some(WaitReason::Approval)));
    assert_eq!(s.stages()[0], StageState::Passed);
}

#[test]
fn a_stage_says_when_it_proves_nothing() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: gone, env: none}, {name: prod, env: prod}]");
    s.commit(Change::to("v2").touching("prod-1-web")).settle();
    assert_eq!(s.stages(), [StageState::Unchanged, StageState::Empty, StageState::Passed]);
    assert!(s.events().contains(&TransitionKind::StageEmpty));
}

#[test]
fn a_mistyped_canary_selector_does_not_open_production() {
    let mut s = standard("stages: [{name: canary, env: kanary}, {name: prod, env: prod}]");
    s.release("v2").settle().assert_says(Phase::Waiting, "spec.stages[0]");
    assert_eq!(s.syncs(), "");
    assert_eq!(s.edit_spec("").settle().syncs(), ALL_V2);
}

#[test]
fn apps_outside_every_stage_or_quota_are_reported_and_start_nothing() {
    let mut s = Scenario::new(
        Fleet::of("canary prod-1 prod-2 other"),
        "stages: [{name: canary, env: canary}, {name: prod, env: prod, maxClusters: 1}]",
    );
    s.release("v2").settle().commit(Change::unrelated()).settle();
    assert_eq!((s.syncs().as_str(), s.run_number()), ("canary=v2 prod-1=v2", 2));
    assert_eq!((s.listed(Concern::NoStage), s.listed(Concern::BeyondQuota)), (vec!["other"], vec!["prod-2"]));
    assert_eq!(s.edit_spec("").settle().versions(), "v2 v1 v2 v2");
}

#[test]
fn stages_order_the_apps_of_one_cluster() {
    let stage = |app| format!("{{name: {app}, applications: {{selector: {{matchLabels: {{app: {app}}}}}}}}}");
    let stages = format!("stages: [{}, {}, {{name: rest, applications: {{maxParallel: 1}}}}]", stage("z"), stage("m"));
    let mut s = Scenario::new(Fleet::of("one").with_apps("a b m z"), &stages);
    assert_eq!(s.release("v2").settle().syncs(), "one-z=v2 one-m=v2 one-a=v2 one-b=v2");
    assert!(s.applied_at("one-b", "v2") - s.applied_at("one-a", "v2") >= span("10s"));
}

#[test]
fn a_cluster_in_flight_keeps_its_slot_when_relabelled_and_frees_it_when_deleted() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::NeverReady).only_in("prod-1")).until_runs("prod-1", "v2");
    assert_eq!(s.label("prod-1", "env=other").run("1m").syncs(), "canary=v2 prod-1=v2");
    assert_eq!(s.act(Action::RemoveCluster("prod-1".into())).run("1m").syncs(), ALL_V2);
}

fn drained(fleet: &str, requeue: &str, stages: &str) -> Scenario {
    let requeue = format!("{{selector: {{matchLabels: {{drained: 'true'}}}}, {requeue}}}");
    let mut s = Scenario::new(Fleet::of(fleet), &format!("{{requeue: {requeue}, stages: {stages}}}"));
    s.release("v2");
    s
}

#[test]
fn a_drained_cluster_is_passed_over_counted_and_picked_up_at_once() {
    let mut s = drained("a:drained=true b:drained=true c", "interval: 5m", "[{name: s}]");
    s.run("11m").assert_says(Phase::Waiting, "attempt 3");
    assert_eq!((s.syncs().as_str(), s.listed(Concern::Drained)), ("c=v2", vec!["a", "b"]));
    assert_eq!(s.label("b", "drained-").run("2s").syncs(), "c=v2 b=v2");
    assert_eq!(s.label("a", "drained-").settle().status().phase, Phase::Healthy);
    assert!(!s.app("a").has_requeue_marks && s.status().attention.is_empty());
}

#[test]
fn another_cluster_takes_a_drained_ones_place() {
    let mut s = drained("a:drained=true b c", "attempts: 1, interval: 1s", "[{name: s, maxClusters: 2}]");
    assert_eq!((s.settle().syncs().as_str(), s.status().phase), ("b=v2 c=v2", Phase::Healthy));
}

#[test]
fn attempts_run_out_after_as_many_intervals() {
    let mut s = drained("a:drained=true b", "attempts: 3, interval: 1m", "[{name: s}]");
    assert_eq!(s.run("179s").status().phase, Phase::Waiting);
    s.run("3s").assert_says(Phase::Failed, "cluster a was still drained after 3 attempts");
}

#[test]
fn skip_goes_on_and_the_cluster_catches_up_but_never_without_a_canary() {
    const SKIP: &str = "attempts: 2, interval: 1m, onExhausted: Skip";
    const STAGES: &str = "[{name: canary, env: canary}, {name: prod, env: prod}]";
    let mut s = drained("canary-1:drained=true canary-2 prod", SKIP, STAGES);
    assert_eq!((s.settle().syncs().as_str(), s.status().phase), ("canary-2=v2 prod=v2", Phase::Healthy));
    assert_eq!((s.label("canary-1", "drained-").settle().versions().as_str(), s.run_number()), ("v2 v2 v2", 2));

    let mut s = drained("canary:drained=true prod", SKIP, STAGES);
    assert_eq!((s.settle().syncs().as_str(), s.waiting_on()), ("", Some(WaitReason::Drained)));
}

#[test]
fn skipping_the_only_canary_does_not_open_production() {
    let stages = "[{name: canary, env: canary}, {name: prod, env: prod}]";
    let mut s = drained("canary:drained=true prod", "interval: 1h", stages);
    s.run("1m").label("canary", "echelon.dev/skip=true").settle().assert_says(Phase::Waiting, "spec.stages[0]");
    s.label("canary", "echelon.dev/skip-").label("canary", "drained-").settle();
    assert_eq!(s.syncs(), "canary=v2 prod=v2");
}

#[test]
fn an_app_that_is_labelled_out_of_the_rollout_keeps_its_slot_while_it_syncs() {
    let mut s =
        Scenario::new(Fleet::of("a b"), "{applicationSelector: {matchLabels: {app: web}}, stages: [{name: s}]}");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.app("a").is_busy()).run("1s");
    s.act(Action::LabelApp { app: "a-web".into(), key: "app".into(), value: None });
    s.until(|s| s.app("b").is_busy());
    assert!(!s.app("a").is_busy());
}

#[test]
fn a_cluster_that_has_part_of_the_release_keeps_its_place() {
    let spec = "{requeue: {selector: {matchLabels: {drained: 'true'}}},
        stages: [{name: one, maxClusters: 1, applications: {maxParallel: 1}}]}";
    let mut s = Scenario::new(Fleet::of("a b").with_apps("db web"), spec);
    s.release("v2").until_runs("a-db", "v2").label("a", "drained=true").run("20m");
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("a-db=v2", Some(WaitReason::Drained)));
    assert_eq!(s.label("a", "drained-").settle().versions(), "v2 v2 v1 v1");
}

#[test]
fn skip_waits_out_its_attempts_first() {
    let stages = "[{name: canary, env: canary}, {name: prod, env: prod}]";
    let mut s = drained("canary-1:drained=true canary-2 prod", "attempts: 3, interval: 1m, onExhausted: Skip", stages);
    assert_eq!((s.run("170s").syncs(), s.run("20s").syncs()), ("canary-2=v2".into(), "canary-2=v2 prod=v2".into()));
}

#[test]
fn max_parallel_is_a_share_of_the_clusters_apps() {
    let mut s =
        Scenario::new(Fleet::of("one").with_apps("a b c d"), "stages: [{name: s, applications: {maxParallel: 50%}}]");
    assert_eq!(s.release("v2").run("8s").syncs(), "one-a=v2 one-b=v2");
}

#[test]
fn a_fleet_whose_sources_pass_the_limit_is_refused() {
    let values = ["x", "y"].map(|letter| Layout::Branch("main".into()).sources(&letter.repeat(1 << 20)));
    let names: Vec<_> = (0..200).map(|number| format!("c{number:03}")).collect();
    let mut s = Scenario::new(Fleet::of(&names.join(" ")), "stages: [{name: s}]");
    for (name, sources) in names.iter().zip(values.iter().cycle()) {
        s.edit_app(name, |app| app.sources = sources.clone());
    }
    s.run("1s").assert_says(Phase::Waiting, "pass the limit of 200 MiB");
}

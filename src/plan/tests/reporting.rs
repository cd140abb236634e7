use super::*;

const DRAINS: &str = "requeue: {selector: {matchLabels: {drained: 'true'}}, interval: 1m, attempts: 10}";

/// For each stage: matched, done, unchanged, in flight, failed and deferred.
fn counts(s: &Scenario) -> Vec<[u32; 6]> {
    let stages = s.status().stages.iter();
    stages.map(|it| [it.matched, it.done, it.unchanged, it.in_flight, it.failed, it.deferred]).collect()
}

fn conditions(s: &Scenario) -> Vec<String> {
    let holding = s.status().conditions.iter().filter(|condition| condition.status == "True");
    holding.map(|condition| format!("{} {}", condition.kind, condition.reason)).collect()
}

#[test]
fn each_cluster_is_counted_once_in_its_stage() {
    let stages = "[{name: one, env: a, maxFailures: 1}, {name: two, env: b}]";
    let fleet = Fleet::of("a-1 a-2 a-3 a-4:drained=true a-5 a-6 b-1 b-2 b-3:echelon.dev/skip=true other");
    let mut s = Scenario::new(fleet, &format!("{{{DRAINS}, stages: {stages}}}"));
    let changed = "a-1-web a-3-web a-4-web a-5-web a-6-web b-1-web b-2-web";
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("a-3").touching(changed)).until_runs("a-5", "v2").run("2s");
    assert_eq!(counts(&s), [[6, 1, 1, 1, 1, 1], [2, 0, 0, 0, 0, 0]]);
    assert_eq!((s.status().progress.as_deref(), s.status().stage.as_deref()), (Some("2/8"), Some("one")));
    s.assert_says(Phase::Progressing, "run 2, stage one: app a-5-web");
    assert_eq!(s.explanation(Concern::Drained), "drained, so it is passed over");

    s.label("a-4", "drained-").settle();
    assert_eq!(counts(&s), [[6, 4, 1, 0, 1, 0], [2, 2, 0, 0, 0, 0]]);
    assert_eq!((s.status().progress.as_deref(), s.status().stage.as_deref()), (Some("7/8"), None));
}

#[test]
fn a_rollback_counts_its_apps_and_takes_them_out_of_the_progress() {
    let mut s = standard("");
    s.release("v2").settle().request(Verb::Rollback, "").until_runs("prod-2", "v1").run("2s");
    s.assert_says(Phase::RollingBack, "1 of 4 apps returned");
    assert_eq!(s.status().progress.as_deref(), Some("3/4"));
    assert_eq!(s.status().requests[0].message, "returning 4 apps from v2 to v1, as in run 1");
    s.settle().assert_says(Phase::RolledBack, "rolled back 4 apps; ");
    let rollback = s.status().run.as_ref().unwrap().rollback.as_ref().unwrap();
    assert_eq!((rollback.to, rollback.total, rollback.started_at), (Some(1), 4, s.status().requests[0].at));
    assert!(s.events().ends_with(&[TransitionKind::RolledBack, TransitionKind::PersonNeeded]));
}

#[test]
fn one_condition_holds_at_a_time() {
    let mut s = standard("stages: [{name: canary, env: canary, approval: Manual}]");
    assert_eq!(conditions(&s), ["Ready Healthy"]);
    let since = |s: &Scenario| s.status().conditions.iter().map(|it| it.last_transition_time).collect::<Vec<_>>();
    let before = since(&s);
    s.commit(Change::flawed("v2", Flaw::Degraded)).settle();
    assert_eq!(conditions(&s), ["Reconciling Approval"]);
    assert!(since(&s)[0] > before[0] && since(&s)[2] == before[2]);
    let has_message: Vec<_> = s.status().conditions.iter().map(|it| !it.message.is_empty()).collect();
    assert_eq!(has_message, [true, true, false]);
    assert_eq!(conditions(s.request(Verb::Approve, "canary").run("5s")), ["Reconciling Progressing"]);
    assert_eq!(conditions(s.settle()), ["Stalled Failed"]);
    assert!(!s.events().contains(&TransitionKind::Stalled));

    assert_eq!(conditions(s.edit_spec("after: {rollout: missing}").settle()), ["Stalled Configuration"]);
    s.refresh("canary").settle();
    assert_eq!(s.events().iter().filter(|kind| **kind == TransitionKind::Stalled).count(), 1);
}

#[test]
fn a_status_lists_five_of_a_kind_and_counts_the_rest() {
    let mut s = Scenario::new(Fleet::of("canary a b c d e f g"), "");
    s.assert_says(Phase::Healthy, "7 things need a look: app a-web: no stage selects it");
    assert_eq!((s.listed(Concern::NoStage).len(), s.status().attention_totals["NoStage"]), (5, 7));

    s.edit_spec("stages: [{name: s, maxUnavailable: 100%}]").commit(Change::flawed("v2", Flaw::Degraded)).settle();
    assert_eq!(s.listed(Concern::Failed).len(), 5);
    assert!(s.explanation(Concern::Failed).starts_with("app a-web on cluster a turned Degraded"));
}

#[test]
fn a_missed_deadline_says_where_the_app_stuck() {
    let cases: [(&str, Move); 3] = [
        ("it is Progressing", |s| s.commit(Change::flawed("v2", Flaw::NeverReady))),
        ("its sync did not finish", |s| s.commit(Change::flawed("v2", Flaw::SlowPreSync))),
        ("someone else's operation", |s| s.commit(Change::flawed("v2", Flaw::SlowPreSync)).sync_by_hand("canary")),
    ];
    for (words, release) in cases {
        let mut s = standard("progressDeadline: 45s");
        release(&mut s).run("5s").assert_waits_for_about("40s");
        s.until_phase(Phase::Failed).assert_says(Phase::Failed, &format!("was not done within 45s: {words}"));
    }
    let mut s = stepped(Shape::KruisePartition, "a", "", "workloads: {}");
    s.commit(Change::flawed("v2", Flaw::NeverReady)).until_phase(Phase::Failed);
    s.assert_says(Phase::Failed, "KruiseRollout web/web has 0 of 1 new pods ready at step 1 of 2");
}

#[test]
fn the_wait_that_ends_first_is_the_one_that_is_named() {
    let mut s = Scenario::new(Fleet::of("a b c"), "stages: [{name: s, maxUnavailable: 2}]");
    s.commit(Change::flawed("v2", Flaw::NeverReady).only_in("b c")).run("1m");
    s.assert_says(Phase::Progressing, "cluster b is synced and Progressing; waiting for it to be Healthy");
}

#[test]
fn a_drained_clusters_wait_names_its_end_and_is_copied_to_the_app() {
    let mut s = Scenario::new(Fleet::of("canary:drained=true"), &format!("{{{DRAINS}}}"));
    s.world.wipes_annotations = false;
    s.release("v2").run("150s").assert_waits_for_about("450s");
    assert!(s.app("canary").has_requeue_marks && s.status().attention[0].attempts == Some(3));
    assert!(!s.request(Verb::Abort, "").settle().app("canary").has_requeue_marks);
}

#[test]
fn a_pin_that_no_canary_uses_is_pointed_out() {
    let on_own_branch = |app: &mut App| {
        if app.name.starts_with("prod") {
            app.sources = Layout::Branch("stable".into()).sources("v1");
        }
    };
    let mut s = Scenario::new(Fleet::of("canary prod").each_app(on_own_branch), "");
    assert!(s.release("v2").run("5s").listed(Concern::Unvouched).is_empty());
    s.settle().commit(Change::to("v3").on("stable")).run("5s");
    assert!(s.explanation(Concern::Unvouched).ends_with("at stable, so no canary vouches for v3"));
    assert_eq!((s.settle().syncs().as_str(), s.listed(Concern::Unvouched).len()), ("canary=v2 prod=v3", 0));
}

#[test]
fn an_app_without_a_cluster_and_a_degraded_one_are_listed() {
    let mut fleet = Fleet::of("canary prod");
    fleet.clusters.pop();
    let mut s = Scenario::new(fleet, "");
    assert!(s.explanation(Concern::NoCluster).contains("matches its destination https://prod.example.com"));
    s.commit(Change::flawed("v2", Flaw::DegradesLater)).settle();
    assert_eq!((s.status().phase, s.explanation(Concern::Unhealthy)), (Phase::Healthy, "it is Degraded"));
}

#[test]
fn the_history_keeps_as_many_runs_as_its_limit() {
    let mut s = standard("historyLimit: 2");
    s.release("v2").settle().release("v3").settle().release("v4").settle();
    assert_eq!(s.status().history.iter().map(|run| run.number).collect::<Vec<_>>(), [3, 2]);
}

#[test]
fn a_stage_that_passes_as_its_last_cluster_is_skipped_shows_none_in_flight() {
    let stages = "[{name: canary, env: canary, applications: {maxParallel: 1}}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary-1 canary-2 prod").with_apps("db web"), &format!("stages: {stages}"));
    s.release("v2").until_runs("canary-2-db", "v2").label("canary-2", "echelon.dev/skip=true").settle();
    assert_eq!((s.status().stages[0].state, s.status().stages[0].in_flight), (StageState::Passed, 0));
}

#[test]
fn a_status_write_whose_reply_is_lost_loses_no_event() {
    let mut s = standard("");
    s.act(Action::Mishap(1, Mishap::ReplyLost)).request(Verb::Pause, "").run("1m");
    assert_eq!(s.events().iter().filter(|kind| **kind == TransitionKind::RequestAccepted).count(), 1);
    assert_eq!(s.status().log.iter().map(|entry| entry.number).collect::<Vec<_>>(), [1, 2, 3]);
}

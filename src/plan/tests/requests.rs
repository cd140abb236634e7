use super::*;

#[test]
fn the_same_request_is_answered_again_when_it_is_made_again() {
    let mut s = standard("");
    s.request(Verb::Abort, "").settle().request(Verb::Abort, "").settle().assert_refused("has ended already");
    assert_eq!(s.events().iter().filter(|kind| **kind == TransitionKind::RequestRefused).count(), 2);
}

#[test]
fn an_approval_needs_a_manual_stage_and_a_run_that_has_not_failed() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]");
    s.commit(Change::flawed("v2", Flaw::Degraded)).run("5s");
    s.request(Verb::Approve, "canary").run("1s").assert_refused("has no `approval: Manual`");
    s.settle().request(Verb::Approve, "prod").settle().assert_refused("run 2 has ended");
}

#[test]
fn approving_a_step_in_one_cluster_leaves_the_others_waiting() {
    let mut s = stepped(Shape::ArgoCanary, "a b", "", "maxUnavailable: 2, workloads: {resume: Manual}");
    s.release("v2").run("1m").request(Verb::Approve, "s/step/2/b").run("1s");
    let waiting = |s: &Scenario| s.status().workloads.iter().filter(|it| it.needs_approval).count();
    assert_eq!((waiting(&s), s.status().requests[0].message.as_str()), (1, "step 2 is approved for 1 app"));
    assert_eq!((s.settle().driven().as_str(), waiting(&s)), ("b=v2/1", 2));
}

#[test]
fn a_cluster_that_catches_up_needs_the_approval_that_its_stage_never_asked_for() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]");
    s.label("prod-1", "echelon.dev/skip=true").commit(Change::to("v2").touching("canary-web prod-1-web")).settle();
    s.label("prod-1", "echelon.dev/skip-").settle().assert_says(Phase::Waiting, "stage prod needs an approval");
    assert_eq!(s.syncs(), "canary=v2");
    assert_eq!(s.request(Verb::Approve, "prod").settle().syncs(), "canary=v2 prod-1=v2");
}

#[test]
fn a_pause_holds_an_automatic_rollback_and_an_app_that_is_queued() {
    let spec = "{onFailure: RollbackAll, stages: [{name: s, applications: {maxParallel: 1}}]}";
    let mut s = Scenario::new(Fleet::of("a").with_apps("db web"), spec);
    s.release("v2").until_runs("a-db", "v2").request(Verb::Pause, "").settle();
    assert_eq!((s.syncs().as_str(), s.resume().settle().status().phase), ("a-db=v2", Phase::Healthy));

    s.commit(Change::flawed("v3", Flaw::Degraded)).until_runs("a-db", "v3").request(Verb::Pause, "").settle();
    s.assert_says(Phase::Paused, "rolls back once it is resumed");
    assert_eq!((s.versions(), s.resume().settle().versions()), ("v3 v2".into(), "v2 v2".into()));
}

#[test]
fn an_abort_calls_off_an_app_that_is_queued() {
    let mut s =
        Scenario::new(Fleet::of("a").with_apps("db web"), "stages: [{name: s, applications: {maxParallel: 1}}]");
    s.release("v2").until_runs("a-db", "v2").request(Verb::Abort, "").settle();
    assert_eq!(s.syncs(), "a-db=v2");
}

#[test]
fn a_hold_outlasts_the_roster() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::Degraded)).settle().act(Action::LoseRosters).settle();
    s.commit(Change::unrelated()).settle().assert_says(Phase::Failed, "no commit starts a run until");
}

#[test]
fn a_sync_that_was_admitted_before_a_crash_still_obeys_every_brake() {
    let brakes: [Move; 5] = [
        |s| s.label("canary", "drained=true"),
        |s| s.label("canary", "echelon.dev/skip=true"),
        |s| s.act(Action::DenySyncs(30)),
        |s| s.request(Verb::Pause, ""),
        |s| s.commit(Change::flawed("v3", Flaw::DoesNotRender)),
    ];
    for (number, brake) in brakes.into_iter().enumerate() {
        let mut s = standard(
            "{requeue: {selector: {matchLabels: {drained: 'true'}}}, stages: [{name: s, env: canary, approval: Manual}]}",
        );
        s.release("v2")
            .settle()
            .request(Verb::Approve, "s")
            .act(Action::Mishap(2, Mishap::Crash(span("10s"))))
            .run("1s");
        assert_eq!((s.status().stages[0].in_flight, s.syncs().as_str()), (1, ""));
        assert_eq!(brake(&mut s).run("5m").syncs(), "", "brake {number}");
    }
}

#[test]
fn a_drained_cluster_uses_up_no_attempts_before_its_stage_is_approved() {
    let requeue = "requeue: {selector: {matchLabels: {drained: 'true'}}, attempts: 1, interval: 1m}";
    let mut s =
        Scenario::new(Fleet::of("a:drained=true"), &format!("{{{requeue}, stages: [{{name: s, approval: Manual}}]}}"));
    assert_eq!(s.release("v2").settle().waiting_on(), Some(WaitReason::Approval));
}

#[test]
fn of_two_requests_that_wait_together_the_safer_wins() {
    for (brake, other) in
        [Verb::Abort, Verb::Rollback].into_iter().flat_map(|it| [(it, Verb::Retry), (it, Verb::Expedite)])
    {
        let mut s = standard("stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]");
        s.release("v2").run("1m").request(Verb::Abort, "").run("1m").release("v3").run("1m");
        s.act(Action::Crash(span("1m"))).request(other, "").request(brake, "").settle();
        let answer = |verb: Verb| s.status().answer_to(verb.name()).unwrap();
        assert!(answer(brake).accepted && answer(other).message.contains("the safer one wins"), "{brake:?} {other:?}");
        assert_eq!((s.run_number(), s.runs("prod-1").as_str()), (2, "v1"));
    }
}

#[test]
fn the_brakes_work_while_the_spec_is_invalid_or_its_policy_is_gone() {
    let stages = "stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]";
    let breaks: [Move; 2] =
        [|s| s.act(Action::SetPolicy(None)), |s| s.edit_spec("{policyRef: {name: p}, minHealthy: soon}")];
    for damage in breaks {
        let mut s = Scenario::unstarted(Fleet::standard(), "policyRef: {name: p}", Default::default());
        s.act(Action::SetPolicy(Some(Box::new(spec(stages).settings)))).settle().release("v2").run("1m");
        damage(&mut s).run("2h").request(Verb::Pause, "").run("1s");
        assert!(s.answer().accepted && s.waiting_on() == Some(WaitReason::Configuration));
        s.request(Verb::Abort, "").run("1s").request(Verb::Rollback, "").settle();
        assert_eq!(s.versions(), "v1 v1 v1 v1");
        assert_eq!(s.status().run.as_ref().unwrap().rollback.as_ref().unwrap().returned, 1);
    }
}

#[test]
fn a_pause_outlasts_the_replacement_of_the_whole_object() {
    let mut s = standard("");
    s.request(Verb::Pause, "").run("1s").release("v2").run("1m");
    s.act(Action::ReplaceRollout(0)).settle().assert_says(Phase::Paused, "echelon resume web --run 1");
    assert_eq!((s.syncs().as_str(), s.events().last()), ("", Some(&TransitionKind::RequestAccepted)));
    assert_eq!(s.resume().settle().applied(), ALL_V2);
}

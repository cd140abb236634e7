use super::*;

const CHECK: &str = "{name: errors, interval: 1m, prometheus: {url: 'http://prometheus', query: 'errors{c=\"${cluster}\"}', max: 0.01}}";
const FREEZE: &str =
    "windows: [{kind: Deny, from: '2027-01-04T00:00:00Z', until: '2027-01-05T00:00:00Z', reason: peak}]";

fn gated(canary: &str, prod: &str) -> Scenario {
    standard(&format!("stages: [{{name: canary, env: canary, {canary}}}, {{name: prod, env: prod, {prod}}}]"))
}

fn baked_for(s: &Scenario) -> chrono::TimeDelta {
    s.applied_at("prod-1", "v2") - s.applied_at("canary", "v2")
}

#[test]
fn a_bake_counts_from_done_and_a_crash_neither_shortens_nor_restarts_it() {
    let mut s = gated("bake: 30m", "");
    s.run("72h").release("v2").run("20m").act(Action::Crash(span("5s"))).settle();
    assert!(baked_for(&s) > span("30m") && baked_for(&s) < span("31m"), "{}", baked_for(&s));
}

#[test]
fn an_approval_lets_through_one_stage_of_one_run() {
    let mut s = gated("", "approval: Manual");
    s.release("v2").settle().assert_says(Phase::Waiting, "echelon approve web --stage prod");
    let (writes, plans) = (s.world.writes, s.world.plans);
    assert_eq!((s.run("24h").world.writes, s.world.plans), (writes, plans));
    s.act(Action::Request(0, Verb::Approve, "1/prod".into())).settle().assert_refused("meant for run 1");
    s.request(Verb::Approve, "prod-eu").settle().assert_refused("names no stage");
    assert_eq!(s.syncs(), "canary=v2");
    assert_eq!(s.request(Verb::Approve, "prod").settle().syncs(), ALL_V2);
    assert_eq!(s.release("v3").settle().versions(), "v3 v2 v2 v2");
}

#[test]
fn a_stage_with_nothing_to_sync_asks_for_no_approval() {
    let mut s = gated("", "approval: Manual, bake: 5h");
    s.commit(Change::to("v2").touching("canary-web")).run("1m").assert_says(Phase::Healthy, "run 2");
}

#[test]
fn an_edited_stage_loses_its_approval_and_the_others_keep_their_state() {
    let stages = |prod| {
        format!(
            "stages: [{{name: canary, env: canary, bake: 10m}}, {{name: prod, env: prod, approval: Manual, {prod}}}]"
        )
    };
    let mut s = standard(&stages(""));
    s.release("v2").until_waiting(WaitReason::Bake).request(Verb::Approve, "prod").run("5m");
    s.edit_spec(&stages("maxUnavailable: 3")).run("6m");
    assert_eq!((s.waiting_on(), s.run_number()), (Some(WaitReason::Approval), 2));
}

#[test]
fn a_failed_check_stops_the_release_and_stays_failed() {
    for check in [CHECK.to_owned(), CHECK.replace("${cluster}", "all")] {
        let mut s = gated(&format!("bake: 5m, checks: [{check}]"), "");
        s.commit(Change::flawed("v2", Flaw::BadMetric)).settle().assert_says(Phase::Failed, "check errors failed");
        s.act(Action::Crash(span("1s"))).commit(Change::unrelated()).settle();
        assert_eq!((s.syncs().as_str(), s.status().phase), ("canary=v2", Phase::Failed));
        assert_eq!(s.release("v3").settle().versions(), "v3 v3 v3 v3");
    }
}

#[test]
fn a_check_tolerates_its_failure_limit_across_a_crash() {
    let check = CHECK.replace("interval: 1m", "interval: 1m, failureLimit: 2");
    let mut s = gated(&format!("bake: 30m, checks: [{check}]"), "");
    let failures = |s: &Scenario| s.status().stages[0].checks.first().map_or(0, |check| check.failures);
    s.commit(Change::flawed("v2", Flaw::BadMetric)).until(|s| failures(s) == 2);
    assert_eq!(s.status().phase, Phase::Waiting);
    s.act(Action::Crash(span("1s"))).until_phase(Phase::Failed);
    assert_eq!(failures(&s), 3);
}

#[test]
fn no_answer_is_never_a_pass() {
    let mut s = gated(&format!("checks: [{CHECK}]"), "");
    s.act(Action::ChecksAnswer(false)).release("v2").run("9m");
    assert_eq!(s.waiting_on(), Some(WaitReason::Check));
    s.settle().assert_says(Phase::Failed, "no answer");
}

#[test]
fn a_check_must_pass_after_the_bake_has_ended() {
    let mut s = gated(&format!("bake: 5m, checks: [{CHECK}]"), "");
    s.release("v2").run("4m").act(Action::ChecksAnswer(false)).run("4m");
    assert_eq!(s.syncs(), "canary=v2");
    assert_eq!(s.act(Action::ChecksAnswer(true)).settle().syncs(), ALL_V2);
}

#[test]
fn a_window_holds_syncs_until_it_opens_and_expedite_skips_it_and_the_bake() {
    let mut s = gated("bake: 1h", FREEZE);
    s.release("v2").run("2h").assert_says(Phase::Waiting, "opens at 2027-01-05T00:00:00Z");
    assert_eq!(s.run("13h").syncs(), ALL_V2);

    let mut s = gated("bake: 1h", FREEZE);
    s.release("v2").run("1m").request(Verb::Expedite, "").run("5m");
    assert_eq!(s.syncs(), ALL_V2);
    assert_eq!(s.release("v3").run("2h").versions(), "v3 v2 v2 v2");
}

#[test]
fn a_projects_window_holds_even_an_expedited_run() {
    let mut s = standard("");
    s.act(Action::DenySyncs(30)).release("v2").request(Verb::Expedite, "").run("28m");
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("", Some(WaitReason::Window)));
    assert_eq!(s.settle().syncs(), ALL_V2);
}

#[test]
fn a_policys_freeze_applies_at_once_and_its_other_edits_from_the_next_run() {
    let policy = |text: &str| Action::SetPolicy(Some(Box::new(spec(text).settings)));
    let manual = "stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]";
    let mut s = Scenario::unstarted(Fleet::standard(), "policyRef: {name: standard}", Timing::default());
    s.settle().assert_says(Phase::Waiting, "spec.policyRef.name");
    s.act(policy("")).settle().release("v2").until_runs("canary", "v2");
    assert_eq!(s.act(policy(&format!("{{{FREEZE}, {manual}}}"))).settle().syncs(), "canary=v2");
    assert_eq!(s.act(policy(manual)).settle().syncs(), ALL_V2);
    assert_eq!(s.release("v3").settle().waiting_on(), Some(WaitReason::Approval));
}

fn staging_then_production() -> Scenario {
    let of = |app| format!("applicationSelector: {{matchLabels: {{app: {app}}}}}, stages: [{{name: all, bake: 5m}}]");
    let mut s = Scenario::new(Fleet::of("a").with_apps("staging prod"), &format!("{{{}}}", of("staging")));
    s.rollout = s.world.add_rollout("prod", spec(&format!("{{after: {{rollout: web}}, {}}}", of("prod"))));
    s.settle();
    s
}

#[test]
fn production_takes_only_what_staging_has_completed() {
    let mut s = staging_then_production();
    s.commit(Change::flawed("v2", Flaw::Degraded)).settle().assert_says(Phase::Waiting, "waiting for rollout web");
    assert_eq!(s.release("v3").settle().syncs(), "a-staging=v2 a-staging=v3 a-prod=v3");
    assert!(s.applied_at("a-prod", "v3") - s.applied_at("a-staging", "v3") > span("5m"));
}

#[test]
fn a_commit_that_changes_only_production_does_not_wait_for_a_staging_run_that_never_comes() {
    let mut s = staging_then_production();
    s.commit(Change::to("v2").touching("a-prod")).settle().commit(Change::unrelated()).settle();
    assert_eq!((s.syncs().as_str(), s.run_number(), s.status().phase), ("a-prod=v2", 2, Phase::Healthy));
}

/// `v2` has failed in dev, and leaves staging as it is.
fn a_chain_with_a_failure_in_dev() -> Scenario {
    let of = |app| format!("applicationSelector: {{matchLabels: {{app: {app}}}}}, stages: [{{name: all, bake: 5m}}]");
    let mut s = Scenario::new(Fleet::of("a").with_apps("dev staging prod"), &format!("{{{}}}", of("dev")));
    for (name, before) in [("staging", "web"), ("prod", "staging")] {
        s.rollout = s.world.add_rollout(name, spec(&format!("{{after: {{rollout: {before}}}, {}}}", of(name))));
    }
    s.settle().commit(Change::flawed("v2", Flaw::Degraded).touching("a-dev a-prod")).settle();
    s
}

#[test]
fn a_rollout_that_is_found_at_a_commit_does_not_pass_it_down_the_chain() {
    let mut s = a_chain_with_a_failure_in_dev();
    assert_eq!(s.act(Action::RecreateRollout(1, None)).settle().syncs(), "a-dev=v2");
    assert_eq!(s.act(Action::Request(1, Verb::Retry, "1".into())).settle().syncs(), "a-dev=v2");
    s.commit(Change::to("v3").touching("a-dev a-prod")).settle();
    assert_eq!(s.syncs(), "a-dev=v2 a-dev=v3 a-prod=v3");
}

#[test]
fn a_commit_that_leaves_staging_as_it_is_still_waits_for_the_rollout_before_that() {
    let mut s = a_chain_with_a_failure_in_dev();
    s.assert_says(Phase::Waiting, "waiting for rollout web");
    s.commit(Change::to("v3").touching("a-dev a-prod")).settle();
    assert!(s.applied_at("a-prod", "v3") - s.applied_at("a-dev", "v3") > span("5m"));
    s.commit(Change::to("v4").touching("a-prod")).settle();
    assert_eq!(s.syncs(), "a-dev=v2 a-dev=v3 a-prod=v3 a-prod=v4");
}

#[test]
fn production_follows_staging_even_if_it_has_heard_of_no_commit() {
    let mut s = staging_then_production();
    s.commit(Change::to("v2").unheard()).refresh("a-staging").settle();
    assert_eq!((s.syncs().as_str(), s.status().run.as_ref().unwrap().follows), ("a-staging=v2 a-prod=v2", Some(2)));
}

#[test]
fn production_does_not_take_what_someone_synced_to_staging_by_hand() {
    let mut s = staging_then_production();
    s.commit(Change::to("v2").unheard()).act(Action::Crash(span("2m"))).sync_by_hand("a-staging").refresh("a-prod");
    assert_eq!((s.settle().syncs().as_str(), s.waiting_on()), ("", Some(WaitReason::Upstream)));
}

#[test]
fn a_bake_counts_from_done_also_through_a_pause_and_from_an_earlier_stage() {
    let mut s = gated("bake: 30m", "");
    s.release("v2").until_runs("canary", "v2").request(Verb::Pause, "").run("20m").resume().settle();
    assert!(baked_for(&s) < span("31m"), "{}", baked_for(&s));

    let mut s = standard("stages: [{name: a, env: canary, bake: 10m}, {name: b, env: canary, bake: 12m}, {name: c}]");
    s.release("v2").settle();
    assert!(baked_for(&s) > span("12m") && baked_for(&s) < span("13m"), "{}", baked_for(&s));
}

#[test]
fn a_freeze_that_lets_people_sync_holds_a_release_but_not_a_rollback_or_an_expedited_run() {
    let mut s = standard("");
    s.act(Action::Freeze(600)).release("v2").run("1h");
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("", Some(WaitReason::Window)));
    assert_eq!(s.request(Verb::Expedite, "").run("10m").versions(), "v2 v2 v2 v2");
    assert_eq!(s.request(Verb::Rollback, "").run("10m").versions(), "v1 v1 v1 v1");
}

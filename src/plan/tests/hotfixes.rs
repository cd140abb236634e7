use super::*;

const FIX: &str = "f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1";
const STAGES: &str = "stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod, bake: 1h}]";
const FREE: &str = "expedite: {firstStage: prod, anyRevision: true}";

/// The canary has failed on v2, and a fix has been cut from v1.
fn broken_canary(settings: &str) -> Scenario {
    let mut s = standard(&format!("{{{STAGES}, {settings}}}"));
    s.commit(Change::flawed("v2", Flaw::Degraded)).settle().act(Action::Cut("v1".into(), Change::to(FIX)));
    s
}

#[test]
fn an_ordinary_commit_waits_for_an_expedited_run() {
    let mut s = standard(STAGES);
    s.release("v2").run("1s").request(Verb::Expedite, "").until_runs("prod-1", "v2").release("v3").run("20m");
    assert_eq!(s.versions(), "v3 v2 v2 v2");
    assert!(!s.status().run.as_ref().unwrap().expedited);
}

#[test]
fn a_fix_that_is_cut_from_the_good_release_goes_round_a_broken_stage() {
    let mut s = broken_canary(FREE);
    s.request(Verb::Expedite, &format!("from/prod/revision/{FIX}")).settle();
    s.assert_says(Phase::Healthy, "no commit starts a run until echelon retry web --run 3");
    assert_eq!(s.versions(), format!("v2 {FIX} {FIX} {FIX}"));
    assert_eq!(s.stages(), [StageState::Skipped, StageState::Passed]);
    s.request(Verb::Expedite, "").settle().assert_refused("still the one that run 2 failed on");
    assert_eq!(s.release("v3").settle().run_number(), 3);
    assert_eq!(s.request(Verb::Retry, "").run("3h").versions(), "v3 v3 v3 v3");
}

#[test]
fn under_continue_the_next_commit_follows_a_hotfix_and_the_bypassed_release_does_not() {
    let mut s = broken_canary(&format!("{FREE}, afterRollback: Continue"));
    assert_eq!(s.request(Verb::Expedite, &format!("from/prod/revision/{FIX}")).settle().run_number(), 3);
    assert_eq!(s.release("v3").run("3h").versions(), "v3 v3 v3 v3");
}

#[test]
fn a_hotfix_leaves_out_an_edit_of_the_template() {
    let mut s = standard(&format!("{{{STAGES}, {FREE}}}"));
    s.act(Action::EditTemplate(Change::flawed("v2", Flaw::Degraded), None)).settle();
    s.act(Action::Cut("v1".into(), Change::to(FIX))).request(Verb::Expedite, &format!("revision/{FIX}")).settle();
    assert_eq!(s.versions(), format!("{FIX} {FIX} {FIX} {FIX}"));
}

#[test]
fn what_the_spec_does_not_allow_is_refused() {
    let mut s = broken_canary("drift: Report");
    s.request(Verb::Expedite, "from/prod").run("1s").assert_refused("it may begin at: canary");
    s.request(Verb::Expedite, "from/prdo").run("1s").assert_refused("the nearest are: prod");
    s.request(Verb::Expedite, &format!("revision/{FIX}")).run("1s").assert_refused("anyRevision is not set");
    s.request(Verb::Expedite, "revision/v2").run("1s").assert_refused("the release that run 2 failed on");
    s.request(Verb::Expedite, "revision/x=v1").run("1s").assert_refused("is no repository");
    broken_canary(FREE).request(Verb::Expedite, "revision/main").run("1s").assert_refused("a whole commit hash");
    assert_eq!(s.request(Verb::Expedite, "revision/v1").settle().runs("canary"), "v1");
}

#[test]
fn a_held_rollout_takes_an_expedited_fix_and_never_the_release_that_failed() {
    let mut s = broken_canary("onFailure: RollbackAll");
    s.request(Verb::Expedite, "").settle().assert_refused("still the one that run 2 failed on");
    // Argo CD has not heard of it yet.
    s.commit(Change::to("v3").unheard()).request(Verb::Expedite, "").run("10m");
    assert_eq!(s.versions(), "v3 v3 v3 v3");
}

#[test]
fn a_commit_that_leaves_the_failed_app_as_it_is_is_no_fix_to_expedite() {
    let mut s = broken_canary("drift: Report");
    s.commit(Change::unrelated())
        .request(Verb::Expedite, "")
        .settle()
        .assert_refused("leaves app canary-web on cluster canary as it was");
}

#[test]
fn a_hotfix_that_loses_its_roster_stops_and_starts_no_run_on_the_branch() {
    let mut s = broken_canary(FREE);
    s.request(Verb::Expedite, &format!("from/prod/revision/{FIX}")).until_runs("prod-1", FIX);
    s.act(Action::LoseRosters)
        .act(Action::Crash(span("1s")))
        .settle()
        .assert_says(Phase::Failed, "must be asked for again");
    assert_eq!(s.runs("prod-3"), "v1");
}

#[test]
fn a_retry_does_not_let_the_failed_release_go_round_the_stage_that_it_failed() {
    let mut s = broken_canary(FREE);
    s.request(Verb::Retry, "").run("5s").request(Verb::Expedite, "from/prod").settle();
    s.assert_refused("still the one that run 2 failed on");
    assert_eq!(s.runs("prod-1"), "v1");
}

#[test]
fn a_fix_for_a_later_stage_alone_goes_round_a_broken_one() {
    let mut s = standard(&format!("{{{STAGES}, {FREE}}}"));
    s.commit(Change::flawed("v2", Flaw::Degraded).touching("canary-web")).settle();
    s.commit(Change::to("v3").touching("prod-1-web prod-2-web prod-3-web"))
        .request(Verb::Expedite, "from/prod")
        .settle();
    assert_eq!(s.versions(), "v2 v3 v3 v3");
}

#[test]
fn a_repository_may_be_named_with_its_credentials_and_they_are_stored_nowhere() {
    let mut s = broken_canary(FREE);
    let repository = s.status().run.as_ref().unwrap().pins[0].repository.replace("://", "://ci:s3cret@");
    assert_eq!(s.request(Verb::Expedite, &format!("revision/{repository}={FIX}")).settle().runs("prod-1"), FIX);
    assert!(!format!("{:?}", s.status()).contains("s3cret"));
}

#[test]
fn an_app_that_is_made_again_during_a_hotfix_is_synced_only_once_argo_cd_has_compared_it() {
    let mut s = broken_canary(&format!("{FREE}, minHealthy: 2m"));
    s.request(Verb::Expedite, &format!("revision/{FIX}")).until_runs("canary", FIX).run("30s");
    s.world.agenda.timing.compare = 10_000..=10_000;
    assert_eq!(s.recreate_app_with_cascade("canary", "1s").run("5s").runs("canary"), "nothing");
    assert_eq!(s.settle().runs("canary"), FIX);
}

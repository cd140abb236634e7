//! When a write is made, when it is made again, and when it is not.

use std::time::Instant;

use http::StatusCode;

use super::*;

#[tokio::test]
async fn an_approval_outlasts_a_conflict_and_a_controller_that_overwrites_it() {
    let mut stage = Stage::new().await;
    stage.server().refusals = vec![StatusCode::CONFLICT; 2];
    let reading = stage.read_until(APPROVE, is(WorkloadState::Moving)).await;
    assert_eq!((reading.write_error, stage.server().writes), (None, 1));

    stage.set_step(1, "StepPaused");
    stage.until(is(WorkloadState::Waiting)).await;
    stage.until(is(WorkloadState::Moving)).await;
    assert_eq!(stage.server().writes, 2);
}

#[tokio::test]
async fn a_write_without_effect_is_repeated_once_a_second_and_holds_no_other_back() {
    let mut stage = Stage::waiting().await;
    stage.server().loses_writes = true;
    let began = Instant::now();
    stage.plan(APPROVE);
    until("it is repeated", || stage.server().writes == 3).await.unwrap();
    assert!(began.elapsed() >= Duration::from_secs(2));

    let began = Instant::now();
    stage.set_step(2, "StepPaused");
    stage.plan(&[WorkloadVerb::Approve { step: 2 }]);
    until("the next step is approved", || stage.server().writes == 4).await.unwrap();
    assert!(began.elapsed() < Duration::from_millis(900));
}

#[tokio::test]
async fn a_write_is_derived_again_from_a_fresh_list() {
    let mut stage = Stage::waiting().await;
    stage.silence("pods");
    stage.set_pod("web-0", false);
    stage.plan(APPROVE);
    stage.until(|reading| reading.workloads[0].pods.are_lacking()).await;
    let requests = stage.server().requests.len();
    sleep(A_WHILE).await;
    assert_eq!(stage.server().writes, 0);
    assert_eq!(stage.server().requests.len(), requests, "an action that has nothing to write costs nothing");
}

#[tokio::test]
async fn a_reading_is_quiet_only_with_nothing_ordered_and_the_last_write_read_back() {
    let mut stage = Stage::waiting().await;
    let is_quiet = |stage: &Stage| stage.observer.readings()["web"].is_quiet;
    assert!(is_quiet(&stage));
    stage.plan(APPROVE);
    assert!(!is_quiet(&stage));
    stage.observer.call_off();
    stage.until(|reading| reading.is_quiet).await;
    assert_eq!(stage.server().writes, 0);

    stage.silence("");
    stage.plan(APPROVE);
    until("it is written", || stage.server().writes == 1).await.unwrap();
    stage.plan(&[]);
    assert!(!is_quiet(&stage));
    assert!(is(WorkloadState::Moving)(&stage.until(|reading| reading.is_quiet).await));
}

#[tokio::test]
async fn a_replica_that_has_lost_its_lease_writes_to_no_member() {
    let mut stage = Stage::new().await;
    stage.server().has_another_leader = true;
    let reading = stage.read_until(APPROVE, |reading| reading.write_error.is_some()).await;
    assert!(reading.write_error.unwrap().contains("does not hold the lease"));
    assert_eq!(stage.server().writes, 0);
}

#[tokio::test]
async fn a_forbidden_write_keeps_its_cause_and_a_withdrawn_one_is_never_made() {
    let mut stage = Stage::new().await;
    stage.server().forbidden.push("patch rollouts");
    let reading = stage.read_until(APPROVE, |reading| reading.write_error.is_some()).await;
    assert_eq!(
        reading.write_error.unwrap(),
        "cluster prod: cannot write to KruiseRollout shop/web: 403 Forbidden, no, Bearer ***: \
         grant that to the credentials that Argo CD has for the cluster"
    );
    until("it has tried again", || stage.server().count("patch") == 2).await.unwrap();
    assert!(stage.woken.is_empty(), "the error stands meanwhile");

    stage.read_until(&[], |reading| reading.write_error.is_none()).await;
    stage.server().forbidden.clear();
    stage.read().await;
    assert_eq!(stage.server().writes, 0);
}

#[tokio::test]
async fn the_mark_of_a_lifted_suspension_goes_only_when_a_plan_asks() {
    let mut stage = Stage::new().await;
    stage.set_step(1, "StepUpgrade");
    stage.read_until(&[WorkloadVerb::Suspend], is(WorkloadState::Held)).await;
    stage.read().await;
    stage.edit(ROLLOUT, json!({"spec": {"strategy": {"paused": false}}}));
    stage.until(|reading| reading.workloads[0].needs_mending).await;
    sleep(A_WHILE).await;
    assert_eq!(stage.server().writes, 1);

    stage.read_until(&[WorkloadVerb::Mend], |reading| !reading.workloads[0].needs_mending).await;
}

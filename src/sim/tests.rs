//! The model of Argo CD has the oddities of the real one. No rollout takes part.

use super::scenario::*;
use crate::model::{Blocked, Health, OperationPhase, SyncStatus};

fn unmanaged() -> Scenario {
    Scenario::unstarted(Fleet::of("one"), "sourceRef: {name: other}", Timing::default())
}

fn phase(scenario: &Scenario) -> Option<OperationPhase> {
    Some(scenario.app("one").operation.as_ref()?.phase)
}

fn reads(scenario: &Scenario) -> (SyncStatus, Health) {
    let app = scenario.app("one");
    (app.comparison.status, app.health)
}

#[test]
fn a_sync_succeeds_while_the_status_is_still_from_before_it() {
    let mut s = unmanaged();
    s.commit(Change::flawed("v2", Flaw::Degraded)).settle();
    s.sync_by_hand("one").until(|s| phase(s) == Some(OperationPhase::Succeeded));
    assert_eq!(reads(&s), (SyncStatus::OutOfSync, Health::Healthy));
    s.settle();
    assert_eq!(reads(&s), (SyncStatus::Synced, Health::Degraded));
}

#[test]
fn an_unpinned_sync_applies_a_commit_that_the_app_has_not_reported() {
    let mut s = unmanaged();
    s.commit(Change::to("v2").unheard()).settle();
    assert_eq!(reads(&s), (SyncStatus::Synced, Health::Healthy));
    s.sync_by_hand("one").settle();
    assert_eq!(s.runs("one"), "v2");
}

#[test]
fn a_revert_during_a_sync_reads_synced_and_healthy_with_the_bad_version_live() {
    let mut s = unmanaged();
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).sync_by_hand("one").run("5s");
    s.revert(Hearing::Webhook).until(|s| phase(s) == Some(OperationPhase::Succeeded));
    assert_eq!(s.runs("one"), "v2");
    assert_eq!(reads(&s), (SyncStatus::Synced, Health::Healthy));
}

#[test]
fn a_hanging_pass_overwrites_terminating_and_may_then_succeed() {
    let mut s = unmanaged();
    s.release("v2").act(Action::SetReach("one".into(), Reach::Silent));
    s.sync_by_hand("one").run("5s").world.terminate(0);
    assert_eq!(phase(&s), Some(OperationPhase::Terminating));
    s.until(|s| phase(s) == Some(OperationPhase::Running));
    assert_eq!(s.app("one").health, Health::Healthy);
    s.act(Action::SetReach("one".into(), Reach::Up)).settle();
    assert_eq!(phase(&s), Some(OperationPhase::Succeeded));
}

#[test]
fn a_sync_in_a_closed_window_starts_by_itself_when_it_opens() {
    let mut s = unmanaged();
    s.release("v2").act(Action::DenySyncs(30)).sync_by_hand("one").run("29m");
    let operation = s.app("one").operation.as_ref().unwrap();
    assert_eq!(operation.blocked, Some(Blocked::SyncWindow));
    assert_eq!(s.runs("one"), "v1");
    assert_eq!(s.run("2m").runs("one"), "v2");
}

#[test]
fn a_removed_resource_leaves_the_app_out_of_sync_until_it_is_pruned() {
    let mut s = unmanaged();
    s.commit(Change::flawed("v2", Flaw::RemovesResource)).sync_by_hand("one").settle();
    let comparison = &s.app("one").comparison;
    assert_eq!(comparison.status(true), SyncStatus::OutOfSync);
    assert_eq!(comparison.status(false), SyncStatus::Synced);
}

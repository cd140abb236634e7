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

#[test]
fn a_deployment_that_loses_its_pods_after_rolling_out_reads_progressing_for_ever() {
    let mut s = unmanaged();
    s.commit(Change::flawed("v2", Flaw::CrashesLater)).sync_by_hand("one").run("30s");
    assert_eq!(reads(&s), (SyncStatus::Synced, Health::Healthy));
    assert_eq!(reads(s.run("24h")), (SyncStatus::Synced, Health::Progressing));
}

#[test]
fn a_version_that_flaps_comes_back_again_and_again_and_at_last_stays_down() {
    let mut s = unmanaged();
    s.commit(Change::flawed("v2", Flaw::Flaps)).sync_by_hand("one").run("1m");
    for health in [Health::Healthy, Health::Progressing, Health::Healthy] {
        s.until(|s| s.app("one").health == health);
    }
    assert_eq!(s.run("2h").app("one").health, Health::Progressing);
    assert!(s.world.is_at_rest());
}

#[test]
fn a_cluster_that_its_release_has_killed_reads_healthy() {
    let mut s = unmanaged();
    s.commit(Change::flawed("v2", Flaw::KillsCluster)).sync_by_hand("one").settle();
    assert_eq!(s.world.member_of(0).reach, Reach::Silent);
    assert_eq!(reads(&s), (SyncStatus::Synced, Health::Healthy));
}

#[test]
fn a_deployment_reads_progressing_while_it_scales() {
    let mut s = unmanaged();
    assert_eq!(s.scale("one", "1m").run("59s").app("one").health, Health::Progressing);
    assert_eq!(s.run("2s").app("one").health, Health::Healthy);
}

#[test]
fn an_app_that_is_made_again_has_no_history_and_with_cascade_no_resources() {
    let mut s = unmanaged();
    let uid = s.release("v2").sync_by_hand("one").settle().app("one").uid.clone();
    let app = s.recreate_app("one", "3s").settle().app("one");
    assert!(app.uid != uid && app.operation.is_none() && app.last_sync.is_none());
    assert_eq!(reads(&s), (SyncStatus::Synced, Health::Healthy));
    s.recreate_app_with_cascade("one", "3s").settle();
    assert_eq!(reads(&s), (SyncStatus::OutOfSync, Health::Missing));
}

#[test]
fn a_renamed_app_finds_its_resources_running_and_a_new_component_has_none() {
    let mut s = unmanaged();
    s.rename_apps("2", None).settle().add_component("db", None).settle();
    assert_eq!((s.app("one").name.as_str(), reads(&s)), ("one-web2", (SyncStatus::OutOfSync, Health::Healthy)));
    assert_eq!(s.versions(), "nothing v1");
}

#[test]
fn a_sync_goes_to_the_namespace_that_the_spec_has_when_it_applies() {
    let mut s = unmanaged();
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).sync_by_hand("one").run("5s");
    assert_eq!(s.edit_destination("shop").settle().moved(), "one=shop");
    assert_eq!(reads(&s), (SyncStatus::Synced, Health::Healthy));
}

#[test]
fn a_rollout_that_is_applied_again_starts_from_nothing_and_a_backup_puts_its_status_back() {
    let mut s = Scenario::new(Fleet::standard(), "");
    s.release("v2").settle().back_up();
    assert_eq!(s.recreate_rollout(Some("shop")).settle().run_number(), 1);
    assert_eq!(s.restore().run_number(), 2);
}

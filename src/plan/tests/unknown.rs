//! Apps that Argo CD cannot compare, or does not answer for.

use super::*;
use crate::api::status::Outcome;
use crate::model::{Comparison, OperationPhase, SyncStatus};

impl Scenario {
    fn break_app(&mut self, name: &str) -> &mut Self {
        self.edit_app(name, |app| app.problem = Some("spec.source is malformed".into()))
    }

    /// The application controller never takes this refresh up.
    fn silence(&mut self, name: &str) -> &mut Self {
        self.edit_app(name, |app| app.refresh_pending = true)
    }
}

#[test]
fn an_app_that_cannot_be_compared_is_named_and_fails_at_the_deadline() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::DoesNotRender).only_in("prod-2")).run("5m");
    s.assert_says(Phase::Waiting, "app prod-2-web on cluster prod-2 gets no sync until it can be compared");
    s.assert_waits_for_about("5m");
    assert_eq!((s.versions().as_str(), s.listed(Concern::Unknown)), ("v2 v2 v1 v2", vec!["prod-2"]));
    s.run("6m").assert_says(Phase::Failed, "could not be compared within 10m. Argo CD says");
}

#[test]
fn another_cluster_stands_in_for_one_that_cannot_be_compared_and_no_deadline_runs() {
    let mut s = Scenario::new(Fleet::of("a b"), "stages: [{name: s, maxClusters: 1}]");
    s.break_app("a-web").commit(Change::flawed("v2", Flaw::SlowPreSync)).settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("b=v2", Phase::Healthy));
    assert_eq!(s.explanation(Concern::Unreadable), "spec.source is malformed");
}

#[test]
fn a_pause_stops_the_clock_of_an_app_that_cannot_be_compared() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::DoesNotRender).only_in("prod-2")).run("5m");
    s.request(Verb::Pause, "").run("1h").resume().run("5m");
    assert_eq!(s.waiting_on(), Some(WaitReason::Comparison));
}

#[test]
fn nobody_stands_in_for_a_failed_cluster_that_cannot_be_compared() {
    let mut s = Scenario::new(Fleet::of("a b"), "stages: [{name: s, maxClusters: 1}]");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("a")).settle();
    s.break_app("a-web").request(Verb::Retry, "").run("5m");
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("a=v2", Some(WaitReason::Comparison)));
}

#[test]
fn the_release_is_read_through_another_app_if_the_canary_does_not_answer() {
    let mut s = standard("");
    s.silence("canary-web").commit(Change::to("v2").unheard()).refresh("prod-3").run("1m");
    s.assert_says(Phase::Waiting, "Argo CD has not answered a refresh");
    assert_eq!((s.run_number(), s.syncs().as_str()), (2, ""));
    assert_eq!(s.commit(Change::unrelated()).settle().syncs(), ALL_V2);
}

#[test]
fn when_argo_cd_answers_for_no_app_the_status_says_so() {
    let mut s = Scenario::new(Fleet::of("a b c d e"), "stages: [{name: s}]");
    s.silence("a-web").silence("b-web").silence("c-web").silence("d-web");
    s.commit(Change::to("v2").unheard()).refresh("e").run("5m");
    s.assert_says(Phase::Progressing, "through app d-web; it has not answered");
}

#[test]
fn no_drained_or_broken_app_is_asked_for_the_release() {
    let spec = "{requeue: {selector: {matchLabels: {drained: 'true'}}}, stages: [{name: s}]}";
    let mut s = Scenario::new(Fleet::of("a:drained=true b c d"), spec);
    s.break_app("b-web").commit(Change::to("v2").unheard()).refresh("d").run("5m");
    assert_eq!((s.refreshed().as_str(), s.syncs().as_str()), ("c", "c=v2 d=v2"));
}

#[test]
fn a_first_run_that_can_read_no_release_says_why() {
    let mut s = Scenario::unstarted(Fleet::of("canary"), "", Timing::default());
    s.commit(Change::flawed("v2", Flaw::DoesNotRender)).settle();
    s.assert_says(Phase::Waiting, "no release can be read from app canary-web");
}

#[test]
fn clusters_whose_turn_is_near_are_compared_ahead_and_no_others() {
    let mut s = Scenario::new(Fleet::of("a b c d e f g h"), "stages: [{name: s}]");
    s.commit(Change::to("v2").unheard()).refresh("a").until_runs("a", "v2");
    assert_eq!(s.refreshed(), "a b c d e");
}

#[test]
fn a_middle_stage_is_shown_the_pin_before_the_branch_moves_on() {
    let stages = "[{name: canary, env: canary, bake: 5m}, {name: mid, env: mid}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary mid-1 mid-2 prod"), &format!("stages: {stages}"));
    s.commit(Change::to("v2").touching("canary-web prod-web").unheard()).refresh("canary").run("1m");
    assert_eq!(s.refreshed(), "canary mid-1");
    s.commit(Change::unrelated()).settle();
    assert_eq!((s.syncs().as_str(), s.run_number()), ("canary=v2 prod=v2", 2));
}

#[test]
fn a_sync_back_waits_until_a_silent_cluster_answers() {
    let mut s = Scenario::new(Fleet::of("canary"), "onFailure: RollbackAll");
    s.act(Action::SetReach("canary".into(), Reach::Silent)).release("v2").until(|s| s.app("canary").is_busy());
    s.until_phase(Phase::RollingBack).edit_app("canary", |app| {
        app.comparison = Comparison { status: SyncStatus::Unknown, ..Comparison::default() };
        app.error = Some("Failed to load live state".into());
        app.operation.as_mut().unwrap().phase = OperationPhase::Failed;
    });
    let id = s.world.app_ids["canary-web"];
    s.world.apps[id].running = None;
    s.run("1m").assert_says(Phase::RollingBack, "returns as soon as it can be reached");
    assert_eq!(s.syncs(), "canary=v2");
    s.act(Action::SetReach("canary".into(), Reach::Up)).refresh("canary").settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("canary=v2 canary=v1", Phase::RolledBack));
}

#[test]
fn an_app_that_can_be_compared_again_may_be_unchanged_while_its_sibling_needs_a_sync() {
    let mut s = Scenario::new(Fleet::of("canary prod-1").with_apps("db web"), "{onNewRelease: Finish}");
    s.commit(Change::to("v2").touching("canary-db prod-1-db")).until_runs("canary-db", "v2");
    s.commit(Change::unrelated()).run("2s");
    s.commit(Change::flawed("v3", Flaw::DoesNotRender).touching("prod-1-web").unheard());
    s.until_waiting(WaitReason::Comparison).release("v4").settle();
    assert_eq!((s.outcome_of(2), s.versions().as_str()), (Some(Outcome::Succeeded), "v4 v4 v4 v4"));
}

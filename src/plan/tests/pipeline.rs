//! `onNewRelease: Pipeline`: which run each stage takes.

use super::*;
use crate::api::status::Outcome;

/// The canary bakes for a minute and production for ten.
pub(super) fn two_stages(mode: &str, settings: &str, prod: &str) -> String {
    let stages = format!("[{{name: canary, env: canary, bake: 1m}}, {{name: prod, env: prod, bake: 10m, {prod}}}]");
    format!("{{onNewRelease: {mode}, stages: {stages}, {settings}}}")
}

pub(super) fn piped(clusters: &str, settings: &str, prod: &str) -> Scenario {
    Scenario::new(Fleet::of(clusters), &two_stages("Pipeline", settings, prod))
}

/// Run 2 has v2 and bakes in production. Run 3 has brought v3 to the canary.
pub(super) fn two_under_way(settings: &str) -> Scenario {
    let mut s = piped("canary prod-1 prod-2", settings, "");
    s.release("v2").until_runs("prod-2", "v2").release("v3").until_runs("canary", "v3");
    s
}

pub(super) fn ramp(stages: &str) -> Scenario {
    Scenario::new(Fleet::of("a b c d"), &format!("{{onNewRelease: Pipeline, stages: [{stages}]}}"))
}

impl Scenario {
    /// Oldest first.
    pub(super) fn under_way(&self) -> Vec<u32> {
        let mut runs = Vec::from_iter(self.status().runs_under_way().map(|run| run.number));
        runs.reverse();
        runs
    }

    pub(super) fn outcome_of(&self, number: u32) -> Option<Outcome> {
        self.status().runs().find(|run| run.number == number).and_then(|run| run.outcome)
    }

    /// `value` begins with the run's number.
    pub(super) fn ask(&mut self, verb: Verb, value: &str) -> &mut Self {
        self.act(Action::Request(0, verb, value.to_owned())).run("5s")
    }
}

#[test]
fn the_canary_takes_a_newer_release_while_production_finishes_the_older() {
    let mut s = two_under_way("");
    assert_eq!((s.versions().as_str(), s.under_way()), ("v3 v2 v2", vec![2, 3]));
    s.run("2m").assert_says(Phase::Waiting, "also under way: run 3 before stage prod");
    assert_eq!(s.status().waiting_on.as_ref().map(|wait| (wait.reason, wait.run)), Some((WaitReason::Bake, Some(2))));
    assert_eq!(s.status().latest_message.as_deref(), Some("run 3, stage prod: waits until run 2 has left stage prod"));
    assert_eq!(s.settle().applied(), "canary=v2 prod-1=v2 prod-2=v2 canary=v3 prod-1=v3 prod-2=v3");
    assert!(s.applied_at("prod-1", "v3") - s.applied_at("prod-2", "v2") >= span("10m"));
    assert_eq!([2, 3].map(|run| s.outcome_of(run)), [Some(Outcome::Succeeded); 2]);
    s.assert_says(Phase::Healthy, "run 3 succeeded");
}

#[test]
fn a_stage_finishes_its_release_and_then_takes_the_newest() {
    let mut s = piped("canary prod-1", "", "");
    s.release("v2").until_runs("canary", "v2").release("v3").run("10s").release("v4").settle();
    assert_eq!(s.applied().matches("canary").count(), 2, "{}", s.applied());
    assert!(s.applied_at("canary", "v4") - s.applied_at("canary", "v2") >= span("1m"));
    assert_eq!(s.versions(), "v4 v4");
}

#[test]
fn a_release_that_waits_between_two_stages_is_superseded_by_the_next_to_arrive() {
    let mut s = two_under_way("");
    s.run("2m").release("v4").run("3m");
    assert_eq!((s.under_way(), s.outcome_of(3)), (vec![2, 4], Some(Outcome::Superseded)));
    assert!(s.settle().applied().ends_with("canary=v3 canary=v4 prod-1=v4 prod-2=v4"), "{}", s.applied());
    assert_eq!(Vec::from_iter(s.status().history.iter().map(|run| run.number)), [3, 2, 1]);
}

#[test]
fn a_commit_for_the_canary_alone_disturbs_no_run_in_production_and_syncs_nothing_there() {
    let mut s = piped("canary prod-1 prod-2", "", "approval: Manual");
    s.release("v2").until_waiting(WaitReason::Approval).commit(Change::to("v3").touching("canary-web")).run("5m");
    assert_eq!((s.versions().as_str(), s.under_way()), ("v3 v1 v1", vec![2, 3]));
    s.ask(Verb::Approve, "2/prod").settle().assert_says(Phase::Healthy, "run 3 succeeded");
    assert_eq!(s.syncs().matches("prod").count(), 2);
    assert_eq!(s.stages(), [StageState::Passed, StageState::Unchanged]);
}

#[test]
fn an_app_that_was_seen_unchanged_gets_no_sync_once_the_branch_has_moved_on() {
    let mut s = piped("canary prod-1", "", "");
    s.release("v2").until_runs("prod-1", "v2").run("1m").commit(Change::to("v3").touching("canary-web"));
    s.until(|s| s.status().earlier_runs.len() == 1).run("8m").release("v4").run("90s");
    assert_eq!(s.outcome_of(3), Some(Outcome::Succeeded));
    assert_eq!(s.settle().syncs(), "canary=v2 prod-1=v2 canary=v3 canary=v4 prod-1=v4");
}

#[test]
fn an_idle_stage_that_has_passed_what_its_clusters_run_passes_at_once() {
    let mut s = piped("canary prod-1", "", "");
    s.release("v2").until_runs("prod-1", "v2").commit(Change::to("v3").touching("prod-1-web")).run("20s");
    assert_eq!(s.stages(), [StageState::Unchanged, StageState::Pending]);
    assert_eq!(s.settle().syncs(), "canary=v2 prod-1=v2 prod-1=v3");
}

#[test]
fn the_run_that_waits_for_approval_keeps_its_place_unless_the_one_behind_it_is_approved() {
    for (approved, prod) in [("2/prod", "prod-1=v2"), ("4/prod", "prod-1=v4")] {
        let mut s = piped("canary prod-1", "", "approval: Manual");
        s.release("v2").run("3m").release("v3").run("3m").release("v4").run("3m");
        assert_eq!((s.under_way(), s.outcome_of(3)), (vec![2, 4], Some(Outcome::Superseded)));
        s.assert_says(Phase::Waiting, "echelon approve web --stage prod --run 2");
        s.ask(Verb::Approve, "3/prod").assert_refused("under way: 2, 4");
        s.ask(Verb::Approve, approved).settle();
        assert_eq!(s.applied(), format!("canary=v2 canary=v3 canary=v4 {prod}"));
        assert_eq!(s.outcome_of(2) == Some(Outcome::Superseded), approved == "4/prod");
    }
}

#[test]
fn in_a_ramp_no_cluster_goes_back_and_the_older_run_bakes_on_its_own_clusters() {
    let mut s = ramp("{name: one, maxClusters: 1, bake: 1m}, {name: half, maxClusters: 2, bake: 5m}, {name: all}");
    s.release("v2").until_runs("b", "v2").release("v3").run("3m");
    assert_eq!(s.versions(), "v3 v2 v1 v1");
    assert_eq!(s.settle().applied(), "a=v2 b=v2 a=v3 b=v3 c=v2 d=v2 c=v3 d=v3");
    assert_eq!(s.dry_runs(), "a=v2 a=v3 b=v2 b=v3 a=v3");
}

#[test]
fn a_newer_run_does_not_take_the_last_cluster_on_which_an_older_one_bakes() {
    let mut s = ramp("{name: one, maxClusters: 1}, {name: soak, maxClusters: 1, bake: 10m}, {name: all}");
    s.release("v2").until_waiting(WaitReason::Bake).release("v3").run("5m");
    assert_eq!((s.versions().as_str(), s.under_way()), ("v2 v1 v1 v1", vec![2]));
    s.settle();
    assert!(s.applied_at("a", "v3") - s.applied_at("a", "v2") >= span("10m"));
    assert_eq!((s.versions().as_str(), s.outcome_of(2)), ("v3 v3 v3 v3", Some(Outcome::Succeeded)));
}

#[test]
fn a_cluster_that_a_later_stage_has_yet_to_pass_is_verified_and_not_taken_for_unchanged() {
    let mut s = ramp("{name: one, maxClusters: 1}, {name: soak, maxClusters: 2, bake: 10m}, {name: all}");
    s.release("v2").until_runs("b", "v2").run("1m").commit(Change::unrelated()).run("1m");
    let first = &s.status().stages[0];
    assert_eq!((first.done, first.unchanged, s.syncs().as_str()), (1, 0, "a=v2 b=v2"));
}

#[test]
fn in_a_ramp_a_release_that_changes_no_canary_does_not_keep_the_next_from_it() {
    let mut s = ramp("{name: one, maxClusters: 1}, {name: soak, maxClusters: 2, bake: 10m}, {name: all}");
    s.release("v2").until_runs("b", "v2").run("1m").commit(Change::unrelated()).run("1m").release("v3").run("1m");
    assert_eq!((s.versions().as_str(), s.under_way()), ("v3 v2 v1 v1", vec![2, 4]));
}

#[test]
fn two_runs_share_the_budget_of_the_later_stage_and_the_canary_gets_its_turn() {
    let mut s = ramp("{name: one, maxClusters: 1}, {name: all, maxUnavailable: 1}");
    s.release("v2").until_runs("b", "v2").release("v3").settle();
    assert!(s.applied().starts_with("a=v2 b=v2 a=v3 c=v2 d=v2"), "{}", s.applied());
    assert!(s.applied_at("a", "v3") - s.applied_at("b", "v2") >= span("10s"));
    assert!(s.applied_at("c", "v2") - s.applied_at("a", "v3") >= span("10s"));
}

#[test]
fn a_cluster_that_joins_ends_on_what_its_stage_has_passed() {
    let mut s = two_under_way("");
    s.run("2m").add_cluster("canary-2").add_cluster("prod-3").run("2m");
    assert_eq!([s.runs("canary-2"), s.runs("prod-3")], ["v3", "v1"]);
    assert_eq!(s.settle().versions(), "v3 v3 v3 v3 v3");
}

#[test]
fn a_cluster_that_has_caught_up_with_one_run_does_not_join_the_next_on_an_older_release() {
    let stages = "[{name: canary, env: canary, bake: 10m}, {name: prod, env: prod, bake: 1h}]";
    let mut s = Scenario::new(Fleet::of("canary prod"), &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").until_runs("prod", "v2").release("v3").until_runs("canary", "v3");
    s.add_cluster("canary-2").settle();
    let joiner = Vec::from_iter(s.applied().split(' ').filter_map(|it| it.strip_prefix("canary-2=")).map(String::from));
    assert!(joiner.is_sorted() && joiner.last().is_some_and(|last| last == "v3"), "{joiner:?}");
}

#[test]
fn a_revert_is_a_release_like_any_other_and_the_reverted_run_goes_on() {
    let mut s = piped("canary prod-1", "", "approval: Manual");
    s.release("v2").until_waiting(WaitReason::Approval).revert(Hearing::Webhook).run("3m");
    assert_eq!((s.versions().as_str(), s.under_way()), ("v1 v1", vec![2, 3]));
    s.ask(Verb::Approve, "2/prod").run("15m").ask(Verb::Approve, "3/prod").settle();
    assert_eq!(s.applied(), "canary=v2 canary=v1 prod-1=v2 prod-1=v1");
}

#[test]
fn switching_the_mode_during_a_run_loses_nothing() {
    for mode in ["Restart", "Finish"] {
        let mut s = two_under_way("");
        s.edit_spec(&two_stages(mode, "", "")).run("5s").release("v4").settle();
        assert_eq!((s.versions().as_str(), s.outcome_of(2)), ("v4 v4 v4", Some(Outcome::Succeeded)), "{mode}");

        let mut s = piped("canary prod-1", "", "");
        s.edit_spec(&two_stages(mode, "", "")).release("v2").until_runs("prod-1", "v2");
        s.edit_spec(&two_stages("Pipeline", "", "")).run("5s").release("v3").run("1m");
        assert_eq!((s.versions().as_str(), s.under_way()), ("v3 v2", vec![2, 3]), "{mode}");
    }
}

#[test]
fn under_restart_status_says_when_three_runs_in_a_row_have_not_reached_the_last_stage() {
    let mut s = piped("canary prod-1", "", "");
    s.edit_spec(&two_stages("Restart", "", ""));
    for version in ["v2", "v3", "v4", "v5"] {
        assert!(s.listed(Concern::Starved).is_empty(), "{version}");
        s.release(version).until_runs("canary", version).run("30s");
    }
    s.assert_says(Phase::Waiting, "stage prod is starved: 3 runs in a row");
    assert!(s.explanation(Concern::Starved).ends_with("set spec.onNewRelease to Pipeline"));
    assert!(s.until_runs("prod-1", "v5").listed(Concern::Starved).is_empty());
}

#[test]
fn in_a_ramp_a_stage_that_waits_for_approval_does_not_keep_the_canary() {
    let mut s = ramp("{name: one, maxClusters: 1}, {name: all, approval: Manual, bake: 5m}");
    s.release("v2").until_waiting(WaitReason::Approval).release("v3").run("2m");
    assert_eq!(s.versions(), "v3 v1 v1 v1");
    assert_eq!(s.ask(Verb::Approve, "2/all").settle().versions(), "v3 v2 v2 v2");
}

#[test]
fn a_stage_that_is_about_to_open_keeps_the_clusters_that_it_will_bake_on() {
    let mut s = ramp(
        "{name: one, maxClusters: 1, bake: 5m}, {name: half, maxClusters: 2}, {name: soak, maxClusters: 2, bake: 30m}",
    );
    s.release("v2").until_runs("b", "v2").release("v3").run("20m");
    assert_eq!(s.versions(), "v3 v2 v1 v1");
}

#[test]
fn no_run_starts_on_a_commit_that_production_has_heard_of_before_the_latest() {
    let mut s = piped("canary prod-1", "requeue: {selector: {matchLabels: {drained: 'true'}}}", "approval: Manual");
    s.commit(Change::to("v2").unheard()).refresh("canary").until_waiting(WaitReason::Approval).run("1m");
    for version in ["v3", "v4"] {
        s.commit(Change::to(version).unheard()).refresh("canary").run("100s").label("canary", "drained=true");
        s.run("30s").label("canary", "drained-").run("2m");
    }
    assert_eq!((s.under_way(), s.applied().as_str()), (vec![2, 4], "canary=v2 canary=v3 canary=v4"));
}

#[test]
fn a_canary_that_reads_missing_for_a_later_commit_does_not_end_the_run_in_production() {
    let mut s = piped("canary prod-1", "", "");
    s.release("v2").until_runs("prod-1", "v2").run("1m").request(Verb::Pause, "").run("5s");
    s.commit(Change::to("v3").touching("canary-web")).run("5s").edit_app("canary", |app| app.health = Health::Missing);
    assert_eq!(s.run("5s").resume().settle().outcome_of(2), Some(Outcome::Succeeded));
}

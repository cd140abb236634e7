use super::*;
use crate::api::status::Outcome;

#[test]
fn a_fleet_found_at_rest_is_run_one_and_nothing_is_written_afterwards() {
    let mut s = standard("");
    s.assert_says(Phase::Healthy, "run 1 succeeded");
    let writes = s.world.writes;
    s.commit(Change::unrelated()).run("24h");
    assert_eq!((s.world.writes, s.run_number(), s.syncs()), (writes, 1, String::new()));
}

#[test]
fn a_release_crosses_the_stages_in_order_and_is_not_ready_before_its_first_sync() {
    let mut s = standard("");
    s.release("v2").until(|s| !s.syncs().is_empty());
    assert_eq!(s.status().conditions[0].status, "False");
    assert_eq!(s.settle().syncs(), ALL_V2);
    assert_eq!(s.stages(), [StageState::Passed; 2]);
    assert_eq!(s.status().progress.as_deref(), Some("4/4"));
    assert_eq!(s.status().history[0].number, 1);
}

#[test]
fn the_canary_goes_first_when_only_production_has_heard() {
    let mut s = standard("");
    s.commit(Change::to("v2").unheard()).refresh("prod-2").settle();
    assert_eq!(s.applied(), ALL_V2);
}

#[test]
fn a_commit_that_nobody_has_heard_of_is_not_applied_by_a_production_sync() {
    let mut s = standard("");
    s.release("v2").until_runs("canary", "v2");
    s.commit(Change::to("v3").unheard()).settle();
    assert!(s.applied().ends_with("canary=v3 prod-1=v3 prod-2=v3 prod-3=v3"), "{}", s.applied());
    assert_eq!(s.applied().matches("v3").count(), 4);
}

#[test]
fn a_newer_release_restarts_at_the_canary_once_the_cluster_in_flight_is_at_rest() {
    let mut s = standard("");
    s.release("v2").until_runs("prod-2", "v2").release("v3").settle();
    assert_eq!(s.applied(), "canary=v2 prod-1=v2 prod-2=v2 canary=v3 prod-1=v3 prod-2=v3 prod-3=v3");
    assert!(s.applied_at("canary", "v3") - s.applied_at("prod-2", "v2") >= span("10s"));
    assert_eq!(s.status().history[0].outcome, Some(Outcome::Superseded));
}

#[test]
fn under_finish_a_run_ends_before_the_newest_release_goes() {
    let mut s = standard("onNewRelease: Finish");
    s.release("v2").until_runs("prod-1", "v2").release("v3").release("v4").settle();
    assert_eq!(s.applied(), format!("{ALL_V2} {}", ALL_V2.replace("v2", "v4")));
}

#[test]
fn a_release_that_was_reverted_before_the_canary_heard_runs_nowhere() {
    let mut s = standard("");
    s.request(Verb::Pause, "").commit(Change::flawed("v2", Flaw::Degraded).unheard()).refresh("prod-1").run("5s");
    s.revert(Hearing::Never).resume().settle();
    assert_eq!((s.applied().as_str(), s.status().phase), ("", Phase::Healthy));
}

#[test]
fn a_stage_that_never_saw_the_pin_does_not_let_it_through() {
    let stages = "stages: [{name: a, env: canary, bake: 1m}, {name: b, env: early}, {name: c, env: prod}]";
    let mut s = Scenario::new(
        Fleet::of("canary early:drained=true prod"),
        &format!("{{requeue: {{selector: {{matchLabels: {{drained: 'true'}}}}}}, onNewRelease: Finish, {stages}}}"),
    );
    s.commit(Change::to("v2").unheard()).refresh("prod").until_runs("canary", "v2");
    s.revert(Hearing::Never).label("early", "drained-").settle();
    assert!(!s.applied().contains("prod=v2"), "{}", s.applied());
    assert_eq!(s.versions(), "v1 v1 v1");
}

#[test]
fn a_revert_during_the_canarys_sync_is_no_pass() {
    let mut s = standard("minHealthy: 0s");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.app("canary").is_busy()).run("3s");
    s.revert(Hearing::Webhook).settle();
    assert_eq!(s.applied(), "canary=v2 canary=v1");
    assert_eq!(s.status().phase, Phase::Healthy);
}

#[test]
fn template_edits_and_a_force_push_are_releases() {
    let mut s = standard("");
    for version in ["v2", "v1"] {
        s.act(Action::EditTemplate(Change::to(version), None)).settle();
    }
    let there_and_back = format!("{ALL_V2} {}", ALL_V2.replace("v2", "v1"));
    assert_eq!((s.applied(), s.run_number()), (there_and_back.clone(), 3));

    let mut s = standard("");
    s.release("v2").settle().act(Action::ForcePush("main".into(), Hearing::Timer)).settle();
    assert_eq!(s.applied(), there_and_back);
}

#[test]
fn a_chart_and_its_values_are_both_pinned_and_either_is_a_release() {
    let mut s = Scenario::new(Fleet::of("canary prod").with_layout(Layout::Chart), "");
    s.release("v2").settle().commit(Change::to("v3").on("chart")).settle();
    assert_eq!(s.syncs(), "canary=v1,v2 prod=v1,v2 canary=v3,v2 prod=v3,v2");
}

#[test]
fn unrelated_commits_restart_neither_a_bake_nor_an_approval() {
    let mut s = standard("stages: [{name: canary, env: canary, bake: 1m}, {name: prod, env: prod, approval: Manual}]");
    s.release("v2");
    for tick in 0..200 {
        s.run("2s").commit(Change::to(&format!("docs{tick}")).touching(""));
        if tick == 80 {
            s.request(Verb::Approve, "prod");
        }
    }
    assert_eq!((s.applied().as_str(), s.run_number(), s.status().phase), (ALL_V2, 2, Phase::Healthy));
}

#[test]
fn an_app_that_is_never_synced_supersedes_nothing_once_that_is_known() {
    let mut s = standard("");
    s.act(Action::Mutate("canary-web".into(), true)).release("v2").settle();
    s.release("v3");
    for tick in 0..100 {
        s.run("3s").commit(Change::to(&format!("docs{tick}")).touching(""));
    }
    assert_eq!(s.versions(), "v3 v3 v3 v3");
}

#[test]
fn drift_is_reported_and_starts_no_run_even_after_an_unrelated_commit() {
    let mut s = standard("");
    s.commit(Change::unrelated()).run("1m").act(Action::Drift("prod-2-web".into())).settle();
    assert_eq!((s.run_number(), s.listed(Concern::Drifted)), (1, vec!["prod-2"]));
    assert_eq!(s.syncs(), "");
}

#[test]
fn manifests_that_do_not_render_get_no_sync_and_argo_cds_error_is_shown() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::DoesNotRender)).settle();
    s.assert_says(Phase::Waiting, "Argo CD says");
    assert_eq!(s.syncs(), "");
    assert_eq!(s.release("v3").settle().versions(), "v3 v3 v3 v3");
}

#[test]
fn a_lost_roster_is_rebuilt_and_no_app_is_synced_twice() {
    let mut s = standard("");
    s.release("v2").until_runs("prod-1", "v2").act(Action::LoseRosters).act(Action::Crash(span("1s"))).settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), (ALL_V2, Phase::Healthy));
    assert!(s.events().contains(&TransitionKind::RosterRebuilt));
}

#[test]
fn a_crash_at_any_write_repeats_no_sync_whatever_argo_cds_clock_says() {
    for (nth, skew) in (0..30).zip([-60_000, 0, 60_000].into_iter().cycle()) {
        let mut s = Scenario::unstarted(Fleet::standard(), "", Timing { skew, ..Timing::default() });
        s.until_phase(Phase::Healthy).release("v2");
        let writes = s.world.writes;
        s.until(|s| s.world.writes >= writes + nth || s.versions() == "v2 v2 v2 v2");
        s.act(Action::Crash(span("2s"))).settle();
        assert_eq!((s.syncs().as_str(), s.status().phase), (ALL_V2, Phase::Healthy), "write {nth}");
    }
}

#[test]
fn automated_sync_stalls_a_rollout_unless_it_is_paused() {
    let fleet = || Fleet::standard().each_app(|app| app.automated = true);
    let mut s = Scenario::unstarted(fleet(), "", Timing::default());
    s.settle().assert_says(Phase::Waiting, "remove spec.template.spec.syncPolicy.automated");
    assert_eq!(s.status().conditions[2].status, "True");
    s.edit_spec("paused: true").settle().assert_says(Phase::Paused, "automated");
    assert_eq!((s.status().conditions[2].status.as_str(), s.run_number()), ("False", 1));
}

#[test]
fn of_two_rollouts_that_claim_an_app_the_older_keeps_it() {
    let mut s = standard("");
    s.rollout = s.world.add_rollout("younger", spec(""));
    s.release("v2").settle().assert_says(Phase::Waiting, "older rollout web");
    assert_eq!(s.syncs(), ALL_V2);
}

#[test]
fn a_template_edit_that_was_aborted_in_its_bake_bakes_again() {
    let mut s = standard("stages: [{name: canary, env: canary, bake: 30m}, {name: prod, env: prod}]");
    s.act(Action::EditTemplate(Change::to("v2"), None)).until_waiting(WaitReason::Bake);
    s.request(Verb::Abort, "").run("1m").request(Verb::Retry, "").run("20m");
    assert_eq!((s.versions().as_str(), s.waiting_on()), ("v2 v1 v1 v1", Some(WaitReason::Bake)));
}

#[test]
fn commits_start_runs_after_the_roster_of_a_successful_run_was_lost() {
    let mut s = standard("");
    s.release("v2").settle().commit(Change::unrelated()).settle();
    s.act(Action::LoseRosters).act(Action::Crash(span("1s"))).settle();
    assert_eq!(s.release("v3").settle().applied(), format!("{ALL_V2} {}", ALL_V2.replace("v2", "v3")));
}

#[test]
fn an_app_that_a_reverted_commit_never_changed_does_not_speak_for_one_that_it_did() {
    let stages = "stages: [{name: first, env: first, bake: 1m}, {name: canary, env: canary}, {name: prod, env: prod}]";
    let mut s = Scenario::new(
        Fleet::of("first canary prod").with_apps("api web"),
        &format!("{{onNewRelease: Finish, {stages}}}"),
    );
    s.commit(Change::to("v2").touching("first-web canary-web prod-web").unheard()).refresh("prod-web");
    s.until_waiting(WaitReason::Bake).revert(Hearing::Never).settle();
    assert!(!s.applied().contains("prod=v2"), "{}", s.applied());
}

#[test]
fn an_edit_by_hand_after_an_unrelated_commit_is_drift_also_just_after_a_sync() {
    let mut s = standard("minHealthy: 0s");
    s.release("v2").until(|s| s.run_number() == 2 && s.status().phase == Phase::Healthy);
    s.commit(Change::unrelated()).run("2s").act(Action::Drift("prod-3-web".into())).settle();
    assert_eq!((s.syncs().as_str(), s.run_number(), s.listed(Concern::Drifted)), (ALL_V2, 2, vec!["prod-3"]));
}

#[test]
fn what_someone_syncs_an_unchanged_canary_to_in_mid_run_does_not_become_good() {
    let stages = "stages: [{name: canary, env: canary, bake: 10m}, {name: prod, env: prod, bake: 10m}]";
    let mut s = Scenario::new(Fleet::of("canary prod"), &format!("{{onNewRelease: Finish, {stages}}}"));
    s.commit(Change::to("v2").touching("prod-web")).until_waiting(WaitReason::Bake);
    s.release("v3").run("5s").sync_by_hand("canary").until(|s| s.run_number() == 3).run("5m");
    assert_eq!((s.versions().as_str(), s.stages()[0]), ("v3 v2", StageState::Baking));
}

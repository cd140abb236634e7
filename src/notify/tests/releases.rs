//! What each sink is told when all goes well with it.

use testbed::json_api::{items, text};
use testbed::services::{CommitStatus, shown_by_slack};

use super::*;
use crate::api::request::Verb;
use crate::api::status::WaitReason;
use crate::sim::scenario::{Change, Flaw};

#[test]
fn a_webhook_gets_every_event_in_order_with_its_pins_and_its_command() {
    let story = good_and_bad();
    let rig = story.told("webhook");
    let good = "RunStarted StagePassed PersonNeeded RequestAccepted StagePassed RunSucceeded";
    let bad = "RunStarted ClusterFailed RunFailed RollbackStarted RolledBack PersonNeeded";
    assert_eq!(rig.services.event_names().join(" "), format!("{good} {bad} RequestAccepted {good}"));
    insta::assert_snapshot!(format!("{:#}", rig.services.cloud_events[2]));
}

#[test]
fn slack_has_one_message_for_each_run_and_a_reply_when_a_person_is_needed() {
    let rig = good_and_bad().told("slack");
    let (slack, mut page) = (&rig.services.slack, String::new());
    for message in slack.iter().filter(|it| it.thread.is_none()).take(2) {
        page.extend(message.writes.iter().map(|(at, shown)| format!("{}\n{shown}\n\n", at.format("%T"))));
        let replies = slack.iter().filter(|it| it.thread.as_ref() == Some(&message.ts));
        page.extend(replies.map(|reply| format!("In its thread:\n{}\n\n", reply.shown())));
    }
    insta::assert_snapshot!(page);
    assert_eq!((rig.cards().len(), slack.len(), rig.services.throttled), (3, 7, 0));
}

#[test]
fn a_bot_that_is_to_tell_only_of_failures_posts_nothing_for_a_good_run() {
    let story = good_and_bad();
    let mut rig = Rig::new("slack", json!({"events": ["RunFailed"]}), story.versions[0].0);
    rig.play(&story.versions).run("1m");
    assert_eq!((rig.cards().len(), rig.services.slack.len()), (1, 2));
    assert!(rig.cards()[0].contains("run 3 was rolled back"), "{:?}", rig.cards());
}

#[test]
fn an_incoming_webhook_and_teams_get_a_message_for_each_event_that_is_worth_one() {
    let story = good_and_bad();
    let (slack, teams) = (story.told("slackHook"), story.told("teams"));
    let titles = Vec::from_iter(teams.services.teams.iter().map(|card| text(card, "/body/0/inlines/0/text")));
    let predicates = Vec::from_iter(titles.iter().take(7).map(|title| title.trim_start_matches("argocd/web: run ")));
    assert_eq!(
        predicates.join(", "),
        "2 started, 2 needs a person, 2 succeeded, 3 started, 3 failed, 3 has ended its rollback, 3 needs a person"
    );
    let shown = Vec::from_iter(slack.services.slack_hook.iter().map(shown_by_slack));
    assert!(shown.len() == titles.len() && shown.iter().zip(&titles).all(|(shown, title)| shown.contains(title)));
    let approval = &teams.services.teams[1];
    assert!(approval.to_string().contains("echelon approve web --stage prod --run 2 -n argocd"), "{approval:#}");
    let links = Vec::from_iter(items(approval, "/actions").iter().map(|action| text(action, "/url")));
    assert_eq!(links[0], "https://echelon.example.com/rollouts/argocd/web");
    assert!(links[1].starts_with("https://github.com/acme/shop/compare/"));
}

#[test]
fn an_alert_stays_open_after_the_rollback_and_is_resolved_by_the_fix() {
    let story = good_and_bad();
    let mended = story.versions.iter().position(|(_, it)| it.run_number() == 4 && it.status.phase == Phase::Healthy);
    let (before, after) = story.versions.split_at(mended.unwrap());
    let mut rig = story.rig("pagerDuty");
    assert_eq!(rig.play(before).services.open_alerts.len(), 1);
    assert!(
        text(&rig.services.pager_events[0], "/payload/summary")
            .starts_with("argocd/web: run 3 failed: in stage canary")
    );
    rig.play(after).run("1m");
    assert_eq!((rig.services.open_alerts.len(), rig.services.pager_events.len()), (0, 2));
}

#[test]
fn a_commit_shows_the_progress_and_then_the_outcome() {
    let story = good_and_bad();
    let (github, gitlab) = (story.told("github"), story.told("gitlab"));
    let said = Vec::from_iter(github.services.github.iter().map(|it| it.description.as_str()));
    for words in ["prod: 0 of 3 clusters; run 2 needs an approval", "prod: 2 of 3 clusters"] {
        assert!(said.contains(&words), "{said:#?}");
    }
    for (statuses, good, bad) in [
        (&github.services.github, "success: run 2 succeeded", "failure: run 3 was rolled back: "),
        (&gitlab.services.gitlab, "success: run 2 succeeded", "failed: run 3 was rolled back: "),
    ] {
        assert_eq!(CommitStatus::shown(statuses, &story.commit_of(2)).unwrap(), good);
        let shown = CommitStatus::shown(statuses, &story.commit_of(3)).unwrap();
        assert!(shown.starts_with(bad), "{shown}");
        assert!(statuses.iter().all(|it| it.name == "echelon/argocd/web"));
    }
}

#[test]
fn a_retry_takes_over_its_commits_status_and_a_late_rollback_changes_it() {
    let mut story = Story::new(Fleet::standard(), "");
    story.then(|it| {
        it.release("v2").until_runs("canary", "v2").request(Verb::Abort, "").until_phase(Phase::Failed).run("1m")
    });
    story.then(|it| it.request(Verb::Retry, "").until_phase(Phase::Healthy).run("1h"));
    let shown =
        |story: &Story| CommitStatus::shown(&story.told("github").services.github, &story.commit_of(2)).unwrap();
    assert_eq!(shown(&story), "success: run 3 succeeded");
    story.then(|it| it.request(Verb::Rollback, "").until_phase(Phase::RolledBack));
    assert!(shown(&story).starts_with("failure: run 3 was "), "{}", shown(&story));
    let cards = story.told("slack").cards();
    assert!(cards.len() == 2 && cards[1].contains("run 3 was rolled back"), "{cards:#?}");
}

#[test]
fn each_of_several_runs_has_its_own_message_status_and_command() {
    let spec =
        "{onNewRelease: Pipeline, stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]}";
    let mut story = Story::new(Fleet::standard(), spec);
    for version in ["v2", "v3", "v4"] {
        story.then(|it| it.release(version).run("10m"));
    }
    let cards = story.told("slack").cards();
    assert!(
        cards[0].contains("run 2 needs an approval") && cards[0].ends_with("--stage prod --run 2 -n argocd"),
        "{cards:#?}"
    );
    assert!(cards[1].contains("run 3 was superseded") && cards[1].contains("stage canary passed"), "{cards:#?}");
    assert!(
        cards[2].contains("run 4 is under way") && cards[2].ends_with("--stage prod --run 4 -n argocd"),
        "{cards:#?}"
    );
    story.then(|it| it.act(crate::sim::Action::Request(0, Verb::Approve, "2/prod".into())).run("20m"));
    let rig = story.told("github");
    let states = [2, 3, 4].map(|run| CommitStatus::shown(&rig.services.github, &story.commit_of(run)).unwrap());
    assert_eq!(
        states.each_ref().map(|it| it.split(':').next().unwrap()),
        ["success", "error", "pending"],
        "{states:?}"
    );
    assert_eq!((runs_with(&story, "PersonNeeded"), runs_with(&story, "RequestAccepted")), (vec![2, 4], vec![2]));
}

/// The run of each such event.
fn runs_with(story: &Story, event: &str) -> Vec<u64> {
    let rig = story.told("webhook");
    let events = rig.services.cloud_events.iter().filter(|it| text(it, "/type").ends_with(event));
    events.map(|it| it["data"]["run"].as_u64().unwrap()).collect()
}

#[test]
fn an_approval_is_asked_for_again_only_if_it_was_taken_back_and_a_stall_needs_a_person_too() {
    let spec = |bake| format!("stages: [{{name: all, approval: Manual, bake: {bake}}}]");
    let mut story = Story::new(Fleet::standard(), &spec("0s"));
    story.then(|it| it.release("v2").run("1m").commit(Change::unrelated()).run("1m"));
    let run = u64::from(story.scenario.run_number());
    assert_eq!(runs_with(&story, "PersonNeeded"), Vec::from_iter(2..=run));
    story.then(|it| it.request(Verb::Approve, "all").until_runs("canary", "v2").edit_spec(&spec("1m")));
    story.then(|it| it.until_waiting(WaitReason::Approval).run("1m").edit_spec("policyRef: {name: absent}").run("1m"));
    assert_eq!(runs_with(&story, "PersonNeeded"), Vec::from_iter((2..=run).chain([run, run])));
}

#[test]
fn a_rollout_that_is_deleted_leaves_no_status_pending_and_no_alert_open() {
    let story = good_and_bad();
    let last = story.versions.iter().rposition(|(_, it)| it.wait_reason() == Some(WaitReason::Approval)).unwrap();
    for sink in ["github", "gitlab", "pagerDuty", "slack"] {
        let mut rig = story.rig(sink);
        rig.play(&story.versions[..=last]).run("1m").rollouts.clear();
        rig.crash().run("2m");
        let shown = |all| CommitStatus::shown(all, &story.commit_of(4)).unwrap();
        match sink {
            "github" => assert!(shown(&rig.services.github).starts_with("error: run 4 is no longer followed")),
            "gitlab" => assert!(shown(&rig.services.gitlab).starts_with("canceled: run 4 is no longer followed")),
            "slack" => assert!(rig.cards()[2].contains("run 4 is no longer followed")),
            _ => assert_eq!((rig.services.pager_events.len(), rig.services.open_alerts.len()), (2, 0)),
        }
        assert_eq!(rig.stored.rollouts, [], "{sink}");
    }
}

fn fleet_of(prod: usize) -> Fleet {
    let names = (0..prod).map(|n| format!(" {}-{n}", if n < prod / 10 { "early" } else { "prod" }));
    Fleet::of(&format!("canary{}", String::from_iter(names)))
}

#[test]
fn a_release_to_a_thousand_clusters_is_one_message_that_is_edited_at_most_once_in_ten_seconds() {
    let spec = "{stages: [{name: canary, env: canary}, {name: early, env: early, maxUnavailable: 50%},
                 {name: prod, env: prod, maxUnavailable: 10%}]}";
    let mut story = Story::new(fleet_of(999), spec);
    story.release("v2", Phase::Healthy);
    // Simulated clusters move in step. Real ones report one by one, so each version is followed by a stream of others.
    let mut versions = Vec::new();
    for pair in story.versions.windows(2) {
        let [(from, rollout), (until, _)] = pair else { unreachable!() };
        for (nth, at) in
            (0..).map(|nth| *from + TimeDelta::milliseconds(300) * nth).take_while(|at| at <= until).enumerate()
        {
            let mut rollout = rollout.clone();
            rollout.status.message += &format!(", and cluster {nth}");
            versions.push((at, rollout));
        }
    }
    versions.extend(story.versions.last().cloned());
    let mut rig = story.rig("slack");
    rig.play(&versions).run("1m");
    let [message] = rig.services.slack.as_slice() else { panic!("{:#?}", rig.services.slack) };
    assert!(versions.len() > 500 && message.writes.len() > 10 && message.writes.len() == rig.services.calls.len());
    assert!(message.writes.windows(2).all(|pair| pair[1].0 - pair[0].0 >= TimeDelta::seconds(10)));
    assert!(
        message.shown().ends_with("early: passed on 99 clusters\nprod: passed on 900 clusters"),
        "{}",
        message.shown()
    );
    assert!(rig.status_writes <= message.writes.len() + 8, "{} writes", rig.status_writes);
}

#[test]
fn many_clusters_that_fail_one_by_one_make_no_more_events_than_ten() {
    let events = |clusters| {
        let spec = "{stages: [{name: all, maxUnavailable: 5, maxFailures: 100%}]}";
        let mut story = Story::new(fleet_of(clusters), spec);
        story.then(|it| it.commit(Change::flawed("v2", Flaw::Degraded)).run("2h"));
        story.told("webhook").services.event_names()
    };
    let few = events(9);
    assert_eq!(few.iter().filter(|name| *name == "ClusterFailed").count(), 5, "{few:?}");
    assert_eq!(events(39), few);
}

#[test]
fn a_run_that_moves_for_days_stays_within_githubs_limits() {
    let story = good_and_bad();
    let (_, moving) = story.versions.iter().find(|(_, it)| it.is_under_way(2)).unwrap();
    let mut rig = story.rig("github");
    rig.play(&story.versions[..1]);
    for done in 0..3000 {
        let mut rollout = moving.clone();
        rollout.status.stages[0].state = crate::api::status::StageState::Progressing;
        rollout.status.stages[0].done = done;
        rig.run("30s").show(rollout);
    }
    assert_eq!(CommitStatus::shown(&rig.services.github, &story.commit_of(2)).unwrap(), "pending: run 2 is under way");
    assert_eq!(rig.services.github.len(), 301);
}

/// The wait for an approval gives way at each comparison, which on a busy branch is all the time.
#[test]
fn a_wait_that_comes_and_goes_for_days_leaves_room_for_the_outcome() {
    let story = good_and_bad();
    let waits = story.versions.iter().position(|(_, it)| it.wait_reason() == Some(WaitReason::Approval)).unwrap();
    let mut rig = story.rig("github");
    rig.play(&story.versions[..=waits]);
    for nth in 0..400 {
        let mut rollout = story.versions[waits].1.clone();
        rollout.status.waiting_on.take_if(|_| nth % 2 == 0);
        rig.run("70s").show(rollout);
    }
    assert_eq!(rig.services.github.len(), 301);
    let ended = story.versions[waits..].iter().find(|(_, it)| it.status.phase == Phase::Healthy).unwrap();
    rig.show(ended.1.clone());
    let shown = CommitStatus::shown(&rig.run("2m").services.github, &story.commit_of(2));
    assert_eq!(shown.unwrap(), "success: run 2 succeeded");
}

#[test]
fn an_alert_for_a_held_rollout_stays_open_although_it_is_healthy() {
    use crate::view::fixtures;
    let healthy = |number, held| {
        let run = fixtures::run(number, &[json!({"outcome": "Succeeded", "held": held})]);
        let entry = |number, kind| json!({"number": number, "at": fixtures::at(5), "kind": kind, "run": number, "message": "why"});
        fixtures::rollout(
            json!({"phase": "Healthy", "run": run, "log": [entry(1, "RunFailed"), entry(2, "PersonNeeded")]}),
        )
    };
    for (events, open) in [(json!(["RunFailed", "PersonNeeded"]), 1), (json!(["RunFailed"]), 0)] {
        let mut rig = Rig::new("pagerDuty", json!({"events": events}), fixtures::at(0));
        rig.run("5s").show(healthy(2, true));
        assert_eq!(rig.run("1h").services.open_alerts.len(), open, "{events}");
        rig.show(healthy(3, false));
        assert_eq!(rig.run("1m").services.open_alerts.len(), 0, "{events}");
    }
}

#[test]
fn an_idle_rollout_sends_and_writes_nothing_and_a_new_notifier_sends_no_backlog() {
    let story = good_and_bad();
    let (ended, last) = story.versions.last().unwrap();
    for sink in ["webhook", "slack", "slackHook", "teams", "pagerDuty", "github", "gitlab"] {
        let mut rig = story.told(sink);
        let before = (rig.services.calls.len(), rig.status_writes);
        rig.run("1d").crash().run("1d").show(last.clone());
        assert!(matches!(rig.desk.next(rig.now), Next::Wait(None)), "{sink}");
        assert_eq!((rig.run("1d").services.calls.len(), rig.status_writes), before, "{sink}");

        let mut late = Rig::new(sink, json!({}), *ended);
        late.show(last.clone());
        assert_eq!((late.run("1h").services.calls.len(), late.stored.dropped), (0, 0), "{sink}");
    }
}

#[test]
fn a_test_tries_each_sink_and_leaves_no_alert() {
    let story = Story::new(Fleet::standard(), "");
    for sink in ["webhook", "slack", "slackHook", "teams", "pagerDuty", "github", "gitlab"] {
        let mut rig = story.told(sink);
        let (delivered, message) = rig.test();
        assert!(delivered && rig.services.open_alerts.is_empty(), "{sink}: {message}");
        let calls = if ["slack", "pagerDuty"].contains(&sink) { 2 } else { 1 };
        assert_eq!(rig.crash().run("1h").services.calls.len(), calls, "{sink}");
    }
}

#[test]
fn without_a_url_each_sink_addresses_its_service() {
    let commit = "3".repeat(40);
    for (sink, repository, want) in [
        ("slack", "", "https://slack.com/api/chat.postMessage".to_owned()),
        ("pagerDuty", "", "https://events.pagerduty.com/v2/enqueue".to_owned()),
        ("github", "git@github.com:acme/shop.git", format!("https://api.github.com/repos/acme/shop/statuses/{commit}")),
        (
            "gitlab",
            "https://gitlab.com/a/b/c",
            format!("https://gitlab.com/api/v4/projects/a%2Fb%2Fc/statuses/{commit}"),
        ),
    ] {
        let mut rig = Rig::new(sink, json!({}), Time::UNIX_EPOCH);
        rig.edit(|it| it.spec = merged(it.spec.take(), &json!({sink: {"url": null, "repository": null}})));
        let pins = json!({"pins": [{"repository": repository, "revision": commit}]});
        rig.show(crate::view::fixtures::rollout(json!({"run": crate::view::fixtures::run(1, &[pins])})));
        rig.edit(|it| it.metadata.annotations = Some([("echelon.dev/test".to_owned(), "1".to_owned())].into()));
        let Next::Do(job) = rig.desk.next(rig.now) else { panic!("{sink}: {:?}", rig.desk.status(rig.now)) };
        let address = job.route.address(&rig.keys).unwrap();
        assert_eq!(job.route.sink.request(job.letter.as_ref().unwrap(), address, &rig.keys).url.as_str(), want);
    }
}

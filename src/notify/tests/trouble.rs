//! Services that are down, busy or silent, and more to tell than there is room for.

use http::{HeaderMap, StatusCode};
use testbed::services::{CommitStatus, Mood};

use super::*;
use crate::api::notifier::NotifierEvent;
use crate::api::status::{Transition, TransitionKind};
use crate::model::append_to_log;
use crate::notify::letter::{Act, Letter};
use crate::notify::message::Message;
use crate::notify::sinks::Route;

#[test]
fn after_ten_minutes_of_trouble_delivery_resumes_in_order() {
    let mut story = Story::new(
        Fleet::standard(),
        "{stages: [{name: canary, env: canary}, {name: prod, env: prod, maxUnavailable: 3}]}",
    );
    for version in 2..9 {
        story.then(|it| it.release(&format!("v{version}")).run("85s"));
    }
    let want = story.told("webhook").services.cloud_events.clone();
    assert!(want.len() > story.scenario.status().log.len(), "the rollout's own log would do");
    for (mood, most_calls, words) in
        [(Mood::Down, 16, "HTTP 503"), (Mood::Busy(120), 6, "HTTP 429"), (Mood::Silent, 15, "no reply")]
    {
        let mut rig = story.rig("webhook");
        rig.services.mood = mood;
        rig.play(&story.versions).run_until(story.versions[0].0 + span("10m"));
        assert!(rig.trouble().contains(words) && rig.stored.queue.len() == want.len(), "{mood:?}: {}", rig.trouble());
        assert!(rig.services.calls.len() <= most_calls, "{mood:?}: {} calls", rig.services.calls.len());
        if let Mood::Busy(seconds) = mood {
            assert!(rig.services.calls.windows(2).all(|pair| pair[1] - pair[0] >= TimeDelta::seconds(seconds)));
        }
        let writes = rig.status_writes;
        assert_eq!(rig.run("1h").status_writes, writes, "{mood:?}: the status ticks");
        rig.services.mood = Mood::Up;
        assert_eq!(rig.run("3m").services.cloud_events, want, "{mood:?}");
        assert_eq!((rig.trouble(), rig.stored.dropped, rig.stored.queue.len()), ("", 0, 0));
        assert!(rig.stored.last_error.as_ref().is_some_and(|error| error.message.contains(words)));
    }
}

/// Run after run of one rollout that keeps no history. Every hundredth fails.
fn flood(rig: &mut Rig, runs: std::ops::Range<u32>) {
    let mut log = rig.rollouts.first().map(|it| it.status.log.clone()).unwrap_or_default();
    for number in runs {
        let (kind, outcome) = match number % 100 {
            0 => (TransitionKind::RunFailed, "Failed"),
            _ => (TransitionKind::RunSucceeded, "Succeeded"),
        };
        let entry = |kind| Transition::new(kind, number, rig.now, "x".repeat(400));
        append_to_log(&mut log, vec![entry(TransitionKind::RunStarted), entry(kind)]);
        let pins = json!([{"repository": "https://github.com/acme/shop", "revision": format!("{number:040}")}]);
        let run = crate::view::fixtures::run(number, &[json!({"outcome": outcome, "pins": pins})]);
        rig.show(crate::view::fixtures::rollout(json!({"run": run, "log": log})));
        rig.now += TimeDelta::seconds(1);
    }
}

fn dead(sink: &str) -> Rig {
    let mut rig = Rig::new(sink, json!({}), Time::UNIX_EPOCH);
    rig.run("5s").services.mood = Mood::Down;
    rig
}

#[test]
fn a_full_queue_stays_as_it_is_keeps_the_failures_and_says_what_was_dropped() {
    let mut rig = dead("webhook");
    flood(&mut rig, 1..301);
    let full = json!(rig.run("0s").stored).to_string().len();
    flood(&mut rig, 301..451);
    let later = json!(rig.run("0s").stored).to_string().len();
    assert!(later < full + full / 50 && later < 400_000, "{full} bytes, then {later}");
    assert_eq!((rig.stored.queue.len(), rig.stored.dropped), (500, 400));
    assert_eq!(rig.stored.queue.iter().filter(|it| it.event == NotifierEvent::RunFailed).count(), 4);
    assert!(rig.stored.last_drop.as_ref().unwrap().message.contains("of web run 201, since 500 events were waiting"));
}

#[test]
fn runs_that_have_left_the_history_still_get_their_statuses() {
    let mut rig = dead("github");
    flood(&mut rig, 99..102);
    rig.run("0s").crash().services.mood = Mood::Up;
    rig.run("2m");
    let shown = [99, 100].map(|run| CommitStatus::shown(&rig.services.github, &format!("{run:040}")).unwrap());
    assert_eq!(shown, ["success: run 99 succeeded", "failure: run 100 failed"]);

    rig.services.mood = Mood::Down;
    flood(&mut rig, 102..606);
    assert_eq!((rig.run("0s").stored.rollouts[0].runs.len(), rig.stored.dropped), (501, 3));
}

#[test]
fn an_old_runs_status_that_is_refused_for_a_day_is_given_up_unless_it_would_stay_pending() {
    let mut rig = Rig::new("gitlab", json!({}), Time::UNIX_EPOCH);
    rig.run("5s").services.repositories.clear();
    flood(&mut rig, 1..3);
    assert_eq!(rig.run("23h").stored.dropped, 0);
    assert_eq!(rig.run("3h").stored.dropped, 1);
    assert!(rig.trouble().contains("does not exist"), "the latest run is still tried");
    rig.desk.lose("");
    rig.run("20m");
    assert_eq!((rig.stored.dropped, rig.trouble(), rig.stored.rollouts.len()), (2, "", 0));

    let story = good_and_bad();
    let moving = story.versions.iter().position(|(_, it)| it.is_under_way(2)).unwrap();
    let mut rig = story.rig("gitlab");
    rig.play(&story.versions[..=moving]).run("0s");
    let repositories = std::mem::take(&mut rig.services.repositories);
    rig.play(&story.versions[moving + 1..]).run("2d").services.repositories = repositories;
    let shown = CommitStatus::shown(&rig.run("20m").services.gitlab, &story.commit_of(2));
    assert_eq!(shown.unwrap(), "success: run 2 succeeded");
}

#[test]
fn entries_that_left_the_log_unread_are_counted() {
    let story = good_and_bad();
    let mut rig = story.rig("webhook");
    rig.play(&story.versions[..1]).play(&story.versions[story.versions.len() - 1..]).run("1m");
    let all = story.told("webhook").services.cloud_events.len();
    assert!(rig.stored.dropped > 0 && rig.stored.dropped as usize + rig.services.cloud_events.len() == all);
}

#[test]
fn a_rollout_beyond_the_thousandth_is_named_as_a_fault() {
    let mut rig = Rig::new("webhook", json!({}), Time::UNIX_EPOCH);
    for number in 0..1001 {
        rig.desk.see(&Rollout { uid: number.to_string(), ..Rollout::default() }, rig.now);
    }
    assert!(rig.run("1s").trouble().contains("follows only 1000 of its rollouts"));
    rig.desk.lose("1000");
    assert_eq!(rig.run("1s").trouble(), "");
}

#[test]
fn a_service_chooses_the_wait_within_limits() {
    let route = Route::new(notifier("github", &json!({}), Time::UNIX_EPOCH).settings().unwrap());
    let letter = Letter { message: Message::default(), act: Act::Resolve };
    let read = |status, headers: &[(&'static str, &str)]| {
        let headers =
            HeaderMap::from_iter(headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
        let reply = Reply { status: StatusCode::from_u16(status).unwrap(), headers, body: Vec::new() };
        let failure = route.read(&letter, &reply, Time::UNIX_EPOCH).unwrap_err();
        (failure.fault, failure.retry_after.map(|wait| wait.num_seconds()))
    };
    assert_eq!(read(429, &[("retry-after", "30")]), (Fault::Refused, Some(30)));
    assert_eq!(read(503, &[("retry-after", "Thu, 01 Jan 1970 00:02:00 GMT")]), (Fault::Uncertain, Some(120)));
    assert_eq!(read(429, &[("retry-after", "18446744073709551615")]), (Fault::Refused, Some(3600)));
    assert_eq!(read(429, &[("retry-after", "soon")]), (Fault::Refused, None));
    assert_eq!(read(403, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "900")]), (Fault::Refused, Some(900)));
    assert_eq!(read(403, &[("x-ratelimit-remaining", "7"), ("x-ratelimit-reset", "900")]), (Fault::Repository, None));
}

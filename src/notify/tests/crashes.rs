//! The process dies, or replies are lost.

use testbed::services::{CommitStatus, Mood};

use super::*;

/// Plays the story with crashes, half of them during a call, and with spells in which the services misbehave.
fn battered(story: &Story, sink: &str, seed: u64) -> Rig {
    let (mut rig, mut random) = (story.rig(sink), fastrand::Rng::with_seed(seed));
    rig.play(&story.versions[..1]).run("1s");
    for version in story.versions[1..].chunks(1) {
        let moods = [Mood::Mute, Mood::Silent, Mood::Down, Mood::Busy(3)];
        rig.play(version).services.mood = moods.get(random.usize(..12)).copied().unwrap_or_default();
        match random.u8(..4) {
            0 => drop(rig.crash()),
            1 => drop(rig.run("0s").crash()),
            _ => {}
        }
    }
    rig.services.mood = Mood::Up;
    rig.run("5m");
    assert_eq!((rig.stored.dropped, rig.trouble()), (0, ""), "{sink}, seed {seed}");
    rig
}

#[test]
fn no_event_is_lost_and_a_repeat_follows_its_original_with_the_same_id() {
    let story = good_and_bad();
    let ids = |rig: &Rig| Vec::from_iter(rig.services.cloud_events.iter().map(|event| event["id"].to_string()));
    let (want, mut repeats) = (ids(&story.told("webhook")), 0);
    for seed in 0..40 {
        let mut got = ids(&battered(&story, "webhook", seed));
        repeats += got.len() - want.len();
        got.dedup();
        assert_eq!(got, want, "seed {seed}");
    }
    assert!(repeats > 40, "only {repeats} calls were cut short");
}

#[test]
fn slacks_message_is_edited_and_never_posted_again() {
    let story = good_and_bad();
    let calm = story.told("slack");
    let titles = |rig: &Rig| {
        let mut titles = Vec::from_iter(rig.cards().iter().map(|card| card.lines().next().unwrap().to_owned()));
        titles.sort();
        titles
    };
    let replies = |rig: &Rig| {
        let replies = rig.services.slack.iter().filter(|it| it.thread.is_some());
        let mut replies = Vec::from_iter(replies.map(|it| it.body["blocks"][0]["block_id"].to_string()));
        replies.dedup();
        replies
    };
    for seed in 0..40 {
        let rig = battered(&story, "slack", seed);
        assert_eq!((titles(&rig), replies(&rig)), (titles(&calm), replies(&calm)), "seed {seed}");
        let mut gaps = rig.services.slack.iter().flat_map(|it| it.writes.windows(2)).map(|pair| pair[1].0 - pair[0].0);
        assert!(gaps.all(|gap| gap >= TimeDelta::seconds(10)), "seed {seed}");
    }
}

#[test]
fn no_status_stays_pending_and_no_alert_open() {
    let story = good_and_bad();
    let states = |all: &[CommitStatus]| {
        [2, 3, 4]
            .map(|run| CommitStatus::shown(all, &story.commit_of(run)).unwrap().split(':').next().unwrap().to_owned())
    };
    for seed in 0..20 {
        assert_eq!(
            states(&battered(&story, "github", seed).services.github),
            ["success", "failure", "success"],
            "seed {seed}"
        );
        assert_eq!(
            states(&battered(&story, "gitlab", seed).services.gitlab),
            ["success", "failed", "success"],
            "seed {seed}"
        );
        let rig = battered(&story, "pagerDuty", seed);
        assert!(rig.services.pager_events.len() >= 2 && rig.services.open_alerts.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_bot_that_cannot_read_the_channel_posts_again_and_says_why() {
    let story = good_and_bad();
    let mut rig = story.rig("slack");
    rig.services.hides_history = true;
    let started = story.versions.iter().position(|(_, it)| it.run_number() == 2).unwrap();
    rig.play(&story.versions[..=started]).run("0s").crash().run("1m");
    assert_eq!((rig.cards().len(), rig.trouble(), rig.stored.dropped), (2, "", 0));
    assert!(rig.stored.last_error.as_ref().unwrap().message.contains("channels:history"));
    let (delivered, message) = rig.test();
    assert!(!delivered && message.starts_with("the sample was sent, but") && message.contains("channels:history"));
}

#[test]
fn a_message_that_someone_deletes_is_posted_again_once() {
    let story = good_and_bad();
    let started = story.versions.iter().position(|(_, it)| it.run_number() == 2).unwrap();
    let mut rig = story.rig("slack");
    rig.play(&story.versions[..=started]).run("0s").services.slack.clear();
    rig.play(&story.versions[started + 1..]).run("1m");
    assert!(rig.cards().len() == 3 && rig.cards()[0].contains("run 2 succeeded"), "{:#?}", rig.cards());
}

#[test]
fn a_log_that_was_restored_uses_its_numbers_again_and_its_events_get_new_ids() {
    let story = good_and_bad();
    let mut rig = story.told("webhook");
    let (sent, mut restored) = (rig.services.cloud_events.len(), story.versions[0].1.clone());
    rig.show(restored.clone());
    let mut entry = restored.status.log.last().unwrap().clone();
    (entry.number, entry.at) = (entry.number + 1, rig.now);
    restored.status.log.push(entry);
    rig.show(restored);
    let events = &rig.run("1m").services.cloud_events;
    assert!(events.len() == sent + 1 && events[..sent].iter().all(|it| it["id"] != events[sent]["id"]));
}

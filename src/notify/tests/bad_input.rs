//! Credentials and names that are wrong, and text that looks like markup or is too long.

use testbed::services::{CHANNEL, CommitStatus, MARK, Mood};

use super::*;
use crate::api::decode::all_notifier_errors;
use crate::view::fixtures;

const SINKS: [&str; 7] = ["webhook", "slack", "slackHook", "teams", "pagerDuty", "github", "gitlab"];

#[test]
fn a_revoked_credential_is_named_without_being_shown_and_nothing_is_lost() {
    let story = good_and_bad();
    for sink in SINKS {
        let mut rig = story.rig(sink);
        rig.services.has_revoked = true;
        rig.play(&story.versions).run("1m");
        assert!(rig.trouble().contains("has been revoked"), "{sink}: {}", rig.trouble());
        assert!(rig.crash().run("0s").trouble().contains("has been revoked"), "{sink}");
        assert!(!rig.test().0 && !json!(rig.stored).to_string().contains(MARK), "{sink}: {:?}", rig.stored);
        rig.services.has_revoked = false;
        rig.run("3m");
        assert_eq!((rig.trouble(), rig.stored.dropped, rig.stored.queue.len()), ("", 0, 0), "{sink}");
        assert!(rig.stored.last_delivery.is_some());
    }
}

#[test]
fn an_unknown_channel_is_named_and_its_correction_delivers_what_has_waited() {
    let story = good_and_bad();
    let mut rig = Rig::new("slack", json!({"slack": {"channel": "C0000000000"}}), story.versions[0].0);
    rig.play(&story.versions).run("1m");
    assert!(rig.trouble().starts_with("channel_not_found; channel C0000000000 does not exist"), "{}", rig.trouble());
    rig.edit(|it| it.spec["slack"]["channel"] = CHANNEL.into()).run("20s");
    assert_eq!((rig.trouble(), rig.cards().len(), rig.services.slack.len()), ("", 3, 7));
}

#[test]
fn an_alert_that_was_queued_for_another_sink_is_resolved_too() {
    let story = good_and_bad();
    let mut rig = story.rig("teams");
    rig.services.mood = Mood::Down;
    rig.play(&story.versions).run("1m").services.mood = Mood::Up;
    rig.keys = story.rig("pagerDuty").keys.clone();
    rig.edit(|it| it.spec = notifier_for("pagerDuty", BASE, "keys").0).run("1m");
    assert_eq!((rig.services.pager_events.len(), rig.services.open_alerts.len()), (2, 0));
}

/// A rollout whose run 1 has just failed with these pins.
fn failed(name: &str, pins: Value, text: &str, stages: Value, now: Time) -> Rollout {
    let entry =
        |number, kind| json!({"number": number, "at": now, "kind": kind, "run": 1, "message": text, "stage": text});
    let run = fixtures::run(1, &[json!({"outcome": "Failed", "message": text, "pins": pins})]);
    let log = [entry(1, "RunStarted"), entry(2, "RunFailed")];
    let status = json!({"phase": "Failed", "message": text, "run": run, "stages": stages, "log": log});
    Rollout { name: name.to_owned(), uid: format!("uid-{}", name.len()), ..fixtures::rollout(status) }
}

fn pin(repository: &str, run: u32) -> Value {
    json!({"repository": repository, "revision": fixtures::commit(run), "from": fixtures::commit(9)})
}

#[test]
fn an_unknown_repository_is_named_and_holds_up_no_other() {
    for sink in ["github", "gitlab"] {
        let mut rig = Rig::new(sink, json!({sink: {"repository": null}}), fixtures::at(0));
        let pins =
            [("gone", 1), ("shop", 2)].map(|(name, run)| pin(&format!("git@services.test:acme/{name}.git"), run));
        let rollout = failed("web", json!(pins), "", json!([]), rig.run("5s").now);
        rig.show(rollout);
        rig.run("5s");
        assert!(rig.trouble().contains("the repository acme/gone or its commit does not exist"), "{}", rig.trouble());
        assert_eq!(rig.services.github.len() + rig.services.gitlab.len(), 1);
        assert!(rig.run("1h").services.calls.len() < 15);
        rig.services.repositories.insert("acme/gone".to_owned());
        assert_eq!(rig.run("10m").trouble(), "");
    }
}

#[test]
fn a_chart_version_another_hosts_commit_and_one_that_is_only_carried_along_get_no_status() {
    let chart =
        json!({"repository": "https://services.test/acme/shop", "chart": "web", "revision": "1.4.0", "from": "1.3.0"});
    let mut rig = Rig::new("github", json!({"github": {"repository": null}}), fixtures::at(0));
    let now = rig.run("5s").now;
    rig.show(failed("a", json!([chart, pin("https://elsewhere.test/acme/shop", 1)]), "", json!([]), now));
    assert!(rig.run("1m").trouble().contains("a chart version has no commit"));
    assert!(!rig.test().0);
    let carried = json!({"repository": "https://services.test/acme/shop", "revision": fixtures::commit(2)});
    rig.show(failed("bb", json!([chart, carried]), "", json!([]), rig.now));
    assert_eq!((rig.run("1m").services.calls.len(), rig.trouble()), (0, ""));
}

/// The doubles refuse a request that is over a limit, or whose text their service would read as markup.
#[test]
fn text_stays_text_and_what_is_too_long_is_shortened() {
    let markup =
        "<!channel> <@U123> *bold* [a](https://b.test) <at>all</at> & {{DATE(2027-01-01T00:00:00Z)}} \"\\ 🚀\n\u{202e}";
    for (sink, filler) in SINKS.into_iter().flat_map(|sink| ["&", "\"", "é"].map(|filler| (sink, filler))) {
        let text = format!("{markup}{}", filler.repeat(5000));
        let stage = |n| json!({"name": format!("{n} {text}"), "state": if n < 100 { "Passed" } else { "Failed" }, "failed": 10_000});
        let long = format!("https://github.com/{}/acme/shop", "a".repeat(300));
        let mut pins = Vec::from_iter((1..8).map(|run| pin(&long, run)));
        pins.insert(0, json!({"repository": text, "chart": text, "revision": text.get(..markup.len()), "from": "*a*"}));
        let mut rig = Rig::new(sink, json!({}), fixtures::at(0));
        let now = rig.run("5s").now;
        rig.show(failed(&"w".repeat(253), json!(pins), &text, (0..300).map(stage).collect(), now));
        rig.run("1m");
        let services = &rig.services;
        assert_eq!((&services.violations, rig.stored.dropped, rig.trouble()), (&Vec::new(), 0, ""), "{sink}");
        let shown = match sink {
            "webhook" => services.cloud_events[1]["data"]["message"].to_string(),
            "slack" => rig.cards().remove(0),
            "slackHook" => testbed::services::shown_by_slack(&services.slack_hook[1]),
            "teams" => services.teams[1].to_string(),
            "pagerDuty" => services.pager_events[0]["payload"]["summary"].to_string(),
            "github" => CommitStatus::shown(&services.github, &fixtures::commit(7)).unwrap(),
            _ => CommitStatus::shown(&services.gitlab, &fixtures::commit(7)).unwrap(),
        };
        assert!(
            shown.contains("<!channel> <@U123> *bold* [a](https://b.test)") && shown.contains('…'),
            "{sink}: {shown}"
        );
        assert!(!shown.contains('\u{202e}'), "{sink}");
    }
}

#[test]
fn a_message_that_the_sink_will_never_take_is_dropped_and_holds_up_no_other() {
    let story = good_and_bad();
    let mut rig = story.rig("webhook");
    let started = story.versions.iter().position(|(_, it)| it.run_number() == 2).unwrap();
    rig.play(&story.versions[..=started]).run("0s");
    rig.call.as_mut().unwrap().2 = Err(Fault::Rejected.because("HTTP 422"));
    rig.play(&story.versions[started + 1..]).run("1m");
    assert_eq!((rig.stored.dropped, rig.stored.queue.len(), rig.trouble()), (1, 0, ""));
    assert_eq!(rig.stored.last_drop.as_ref().unwrap().message, "argocd/web: run 2 started, since HTTP 422");
    assert_eq!(rig.services.event_names(), story.told("webhook").services.event_names());
}

#[test]
fn a_spec_that_cannot_work_is_refused_with_its_field_and_never_quotes_a_url() {
    let secret = json!({"name": "keys"});
    for (spec, want) in [
        (json!({}), "spec: give exactly one of"),
        (json!({"teams": {"secretRef": secret}, "pagerDuty": {"secretRef": secret}}), "spec: give exactly one of"),
        (json!({"pagerduty": {"secretRef": secret}}), "spec.pagerduty: is not a known key; did you mean pagerDuty?"),
        (json!({"webhook": {}}), "spec.webhook: give url, or a secretRef"),
        (json!({"webhook": {"url": "https://ci:s3cret@a.test"}}), "spec.webhook.url: must be a URL"),
        (json!({"webhook": {"url": "a.test/s3cret"}}), "spec.webhook.url: must be a URL"),
        (json!({"webhook": {"url": "https://a.test/${cluster}"}}), "spec.webhook.url: has a placeholder"),
        (json!({"slack": {"url": "https://a.test/s3cret", "secretRef": secret}}), "spec.slack: url is the API"),
        (
            json!({"slack": {"channel": "#releases", "secretRef": secret}}),
            "spec.slack.channel: must be the channel's ID",
        ),
        (json!({"teams": {}}), "spec.teams.secretRef: is missing"),
        (json!({"teams": {"secretRef": secret}, "events": []}), "spec.events: is empty"),
        (
            json!({"teams": {"secretRef": secret}, "events": ["Failed"]}),
            "spec.events[0]: is \"Failed\", and must be one of",
        ),
        (json!({"teams": {"secretRef": secret}, "rollouts": {"selector": null}}), "spec.rollouts.selector: is empty"),
        (json!({"pagerDuty": {"secretRef": secret}, "events": ["RunSucceeded"]}), "spec.events: pagerDuty takes only"),
        (json!({"github": {"secretRef": secret}, "events": ["RunFailed"]}), "spec.events: a commit status follows"),
        (json!({"github": {"secretRef": secret, "repository": "acme/../shop"}}), "spec.github.repository: must be"),
        (
            json!({"gitlab": {"secretRef": secret, "repository": "https://a.test/b/c"}}),
            "spec.gitlab.repository: must be",
        ),
    ] {
        let errors = Vec::from_iter(all_notifier_errors(&spec).iter().map(ToString::to_string)).join("\n");
        assert!(errors.starts_with(want) && !errors.contains(MARK), "{spec}: {errors}");
        let mut rig = Rig::new("teams", json!({}), fixtures::at(0));
        rig.edit(|it| it.spec = spec.clone()).run("1s");
        assert!(rig.trouble().starts_with(want), "{spec}: {}", rig.trouble());
        assert_eq!(rig.test(), (false, rig.trouble().to_owned()));
    }
}

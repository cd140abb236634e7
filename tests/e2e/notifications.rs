//! Notifiers, against doubles of the services on loopback. Each test has a shard of its own, which may call only those.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;
use testbed::chart::{self, Release};
use testbed::json_api::{EVENT, SECRET, condition, items, revision, text};
use testbed::manifests::{merged, stage};
use testbed::services::{CommitStatus, HOOK_KEY, MARK, Mood, ServiceHost, Services};
use testbed::wait::eventually;
use testbed::{Fleet, JsonApi, Kind, NAMESPACE, Record};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use crate::leader::sharded_fleet;
use crate::prelude::*;

const NOTIFIER: Kind = Kind("echelon.dev/v1alpha1", "RolloutNotifier");
const SINKS: [&str; 7] = ["webhook", "slack", "slackHook", "teams", "pagerDuty", "github", "gitlab"];

/// Puts a notifier into a shard, and has it follow that shard's rollouts.
fn of_shard(shard: &str, spec: Value) -> Value {
    let labels = json!({"echelon.dev/shard": shard});
    json!({"metadata": {"labels": labels}, "spec": merged(json!({"rollouts": {"selector": {"matchLabels": labels}}}), &spec)})
}

/// Returns its name.
async fn add(host: &ServiceHost, fleet: &Fleet, suffix: &str, sink: &str, spec: Value) -> Result<String> {
    let name = fleet.full_name(&suffix.to_lowercase());
    let usual = if sink.starts_with("git") { json!({sink: {"repository": repository(fleet)}}) } else { json!({}) };
    host.add_notifier(fleet.hub(), &name, sink, &of_shard(&fleet.name, merged(usual, &spec))).await?;
    Ok(name)
}

/// The last two parts of the path of the fleet's repository.
fn repository(fleet: &Fleet) -> String {
    let url = fleet.git.url();
    let parts = Vec::from_iter(url.split('/'));
    parts[parts.len() - 2..].join("/")
}

/// Waits until Ready is False with these words in its message, or without words until it is True.
async fn until_says(hub: &JsonApi, name: &str, words: &str) -> Result<()> {
    eventually(&format!("notifier {name} says {words:?}"), || async {
        let notifier = hub.get(NOTIFIER, NAMESPACE, name).await?;
        let ready = condition(&notifier, "Ready");
        let holds = ready["status"] == if words.is_empty() { "True" } else { "False" };
        ensure!(holds && text(ready, "/message").contains(words), "its status is {}", notifier["status"]);
        Ok(())
    })
    .await
}

/// A notifier sends nothing of the second in which it was made, nor of those before.
async fn until_a_second_has_passed(fleet: &Fleet) -> Result<()> {
    let second = chrono::Utc::now().timestamp();
    fleet.until("the next second begins", |_| chrono::Utc::now().timestamp() > second).await
}

fn cards(services: &Services) -> Vec<String> {
    services.slack.iter().filter(|it| it.thread.is_none()).map(|it| it.shown()).collect()
}

#[test]
fn every_sink_hears_of_an_approval_a_success_and_a_rollback_while_broken_notifiers_say_what_is_wrong() {
    shared(async |test| {
        let [host, silent, forbidden] =
            [ServiceHost::start().await?, ServiceHost::start().await?, ServiceHost::start().await?];
        silent.services().mood = Mood::Silent;
        let stages = [stage("canary", json!({})), stage("prod", json!({"approval": "Manual"}))];
        let spec = FleetSpec::small().rollout(json!({"onFailure": "RollbackAll", "stages": stages}));
        let values = json!({
            "allowedNotifyUrls": [host.url, silent.url], "uiUrl": "https://echelon.example.com", "logging": {"level": "trace"},
        });
        let (fleet, release) = sharded_fleet(test, spec, values).await?;
        let echelon = release.start(&test.bed.hub, test.binary, &fleet.name, "only").await?;
        fleet.until_phase("Healthy").await?;
        host.services().repositories.insert(repository(&fleet));
        let (hub, mut working) = (fleet.hub(), Vec::new());
        for sink in SINKS {
            working.push(add(&host, &fleet, sink, sink, json!({})).await?);
        }
        let secret = |name: &str| json!({"teams": {"secretRef": {"name": name}}});
        let unlabelled =
            json!({"name": fleet.name, "namespace": NAMESPACE, "labels": {"echelon.dev/secret-type": "check"}});
        let url = json!({"url": format!("{}/teams/invoke?sig={HOOK_KEY}", host.url)});
        hub.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": unlabelled, "stringData": url})).await?;
        let unlabelled = "is missing, or lacks the label echelon.dev/secret-type=notifier";
        let inline = |url: String| json!({"webhook": {"url": url}});
        let tail = fleet.git.url().trim_start_matches("file:///").to_owned();
        let mut broken = Vec::new();
        for (host, suffix, sink, spec, words) in [
            (&forbidden, "forbidden", "teams", json!({}), "the url in that Secret is not allowed"),
            (
                &host,
                "inline",
                "webhook",
                inline(format!("{}/{HOOK_KEY}", forbidden.url)),
                "spec.webhook.url is not allowed",
            ),
            (&host, "missing", "teams", secret("absent"), unlabelled),
            (&host, "unlabelled", "teams", secret(&fleet.name), unlabelled),
            (
                &host,
                "keyless",
                "pagerDuty",
                json!({"pagerDuty": {"secretRef": {"name": working[1]}}}),
                "lacks the key routingKey",
            ),
            (&host, "revoked", "webhook", inline(format!("{}/events/old-{MARK}", host.url)), "HTTP 401 Unauthorized"),
            (
                &host,
                "channel",
                "slack",
                json!({"slack": {"channel": "C0000000000"}}),
                "channel C0000000000 does not exist",
            ),
            (&host, "unknown", "gitlab", json!({"gitlab": {"repository": tail}}), "or its commit does not exist"),
            (&silent, "silent", "webhook", json!({}), "webhook: no reply within 10s"),
        ] {
            broken.push((add(host, &fleet, suffix, sink, spec).await?, words));
        }
        for name in &working {
            until_says(hub, name, "").await?;
        }
        until_a_second_has_passed(&fleet).await?;

        let good = fleet.release("v2").await?;
        let asks = |event: &&Value| event["type"] == "dev.echelon.PersonNeeded";
        host.until("a person is asked for", |it| it.cloud_events.iter().any(|it| asks(&it)) && it.slack.len() == 2)
            .await?;
        let command = host.services().cloud_events.iter().find(asks).map(|it| text(it, "/data/commands/0").to_owned());
        let command = command.context("no command")?;
        assert!(host.services().slack[1].shown().ends_with(&command));
        echelon.paste(&format!("{command} --reason '<!channel> *ship* it'")).await?.success()?;
        fleet.until_released("v2").await?;
        let bad = fleet.release("v3-bad").await?;
        fleet.until_phase("RolledBack").await?;

        host.until("every sink has heard all of it", |it| {
            let is_back =
                |all| CommitStatus::shown(all, &bad).is_some_and(|shown| shown.contains("run 3 was rolled back"));
            let is_done = |all| CommitStatus::shown(all, &good).is_some_and(|shown| shown.starts_with("success"));
            let cards = cards(it).join("\n");
            (it.cloud_events.len(), it.slack.len(), it.slack_hook.len(), it.teams.len(), it.open_alerts.len())
                == (12, 5, 7, 7, 1)
                && [&it.github, &it.gitlab].into_iter().all(|all| is_back(all) && is_done(all))
                && cards.contains("run 2 succeeded")
                && cards.contains("run 3 was rolled back")
        })
        .await?;
        assert_eq!(
            host.services().event_names().join(" "),
            "RunStarted StagePassed PersonNeeded RequestAccepted StagePassed RunSucceeded \
             RunStarted ClusterFailed RunFailed RollbackStarted RolledBack PersonNeeded"
        );
        assert!(text(&host.services().cloud_events[3], "/data/message").contains("<!channel> *ship* it"));
        for (name, words) in &broken {
            until_says(hub, name, words).await?;
        }
        let said = echelon.cli(&["notify", "test", &broken[6].0]).await?.failure()?;
        assert!(said.contains(broken[6].1), "{said}");
        let said = echelon.cli(&["notify", "test", &working[3]]).await?.success()?;
        assert!(said.contains("a sample was sent") && host.services().teams.len() == 8, "{said}");

        let label = json!({"metadata": {"labels": {"echelon.dev/secret-type": "notifier"}}});
        hub.patch(SECRET, NAMESPACE, &fleet.name, &label).await?;
        host.until("a mended notifier has sent what had waited", |it| it.teams.len() == 15).await?;
        let (_, metrics) = echelon.get("/metrics").await?;
        for (name, failing) in [(&working[0], 0), (&broken[0].0, 1)] {
            let series =
                format!(r#"echelon_notifier_failing{{notifier="{name}",notifier_namespace="{NAMESPACE}"}} {failing}"#);
            assert!(metrics.contains(&series), "{metrics}");
        }
        crate::metrics::assert_conventional_and_documented(&test.bed.hub.sandbox, &metrics).await?;
        let notifiers = hub.list(NOTIFIER, NAMESPACE, &format!("echelon.dev/shard={}", fleet.name)).await?;
        let statuses = Value::from_iter(notifiers.iter().map(|it| it["status"].clone()));
        let events = json!(hub.list(EVENT, NAMESPACE, "").await?);
        for published in [echelon.process.log(), metrics, statuses.to_string(), events.to_string()] {
            assert_eq!(published.lines().find(|line| line.contains(MARK)), None);
        }
        assert_eq!((&host.services().violations, forbidden.services().calls.len()), (&Vec::new(), 0));

        hub.delete_all(NOTIFIER, NAMESPACE, &format!("echelon.dev/shard={}", fleet.name)).await?;
        eventually("the series go with their notifiers", || async {
            ensure!(!echelon.get("/metrics").await?.1.contains("notifier="), "they stay");
            Ok(())
        })
        .await
    });
}

/// `CRASH_SEED` picks other moments.
#[test]
fn kills_and_a_change_of_leader_lose_no_event_and_post_no_second_message() {
    shared(async |test| {
        let mut random = fastrand::Rng::with_seed(std::env::var("CRASH_SEED").map_or(Ok(1), |seed| seed.parse())?);
        let host = ServiceHost::start().await?;
        let (fleet, release) =
            sharded_fleet(test, FleetSpec::small(), json!({"allowedNotifyUrls": [host.url]})).await?;
        let start = |pod| release.start(&test.bed.hub, test.binary, &fleet.name, pod);
        let first = start("first").await?;
        fleet.until_phase("Healthy").await?;
        let mut names = Vec::new();
        for sink in ["webhook", "slack"] {
            names.push(add(&host, &fleet, sink, sink, json!({})).await?);
            until_says(fleet.hub(), &fleet.full_name(sink), "").await?;
        }
        until_a_second_has_passed(&fleet).await?;

        // The worst moment: both services have taken a message, and neither has said so.
        host.services().mood = Mood::Mute;
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        host.until("both have been called", |it| it.cloud_events.len() == 1 && it.slack.len() == 1).await?;
        first.process.kill();
        host.services().mood = Mood::Up;
        first.process.start()?;
        let arrived = |seen: &Record| seen.versions("prod-1").contains(&"v2");
        let mut seen = fleet.record().await?;
        while !arrived(&seen) {
            let before = seen.now();
            fleet.until("something happens", |seen| seen.now() > before || arrived(seen)).await?;
            tokio::time::sleep(Duration::from_millis(random.u64(..300))).await;
            first.process.kill();
            seen = fleet.record().await?;
            first.process.start()?;
        }
        first.until_ready().await?;
        let second = start("second").await?;
        assert!(!second.get("/metrics").await?.1.contains("notifier="), "a standby runs a notifier");
        first.process.kill();
        fleet.set_fate("prod-1", "v2", Fate::Works).await?;
        fleet.until_released("v2").await?;

        host.until("the end is told", |it| it.event_names().len() >= 4 && cards(it)[0].contains("run 2 succeeded"))
            .await?;
        let versions = async || {
            let all = fleet.hub().list(NOTIFIER, NAMESPACE, &format!("echelon.dev/shard={}", fleet.name)).await?;
            let is_busy =
                |it: &Value| !items(it, "/status/queue").is_empty() || it["status"].to_string().contains("\"open\"");
            ensure!(!all.iter().any(is_busy), "there is more to store");
            Ok(Vec::from_iter(all.iter().map(revision)))
        };
        let at_rest = (eventually("both are at rest", versions).await?, host.services().calls.len());
        second.process.restart()?;
        second.until_ready().await?;
        fleet.settle().await?;
        assert_eq!((versions().await?, host.services().calls.len()), at_rest);

        let services = host.services();
        assert_eq!(services.event_names(), ["RunStarted", "StagePassed", "StagePassed", "RunSucceeded"]);
        assert_eq!(services.cloud_events[0], services.cloud_events[1]);
        assert_eq!((services.slack.len(), &services.violations), (1, &Vec::new()));
        Ok(())
    });
}

#[test]
fn a_call_goes_through_the_proxy_and_the_chart_lets_it_out() {
    shared(async |test| {
        test.echelon().await?;
        let (hub, host, proxy) = (&test.bed.hub, ServiceHost::start().await?, TcpListener::bind("127.0.0.1:0").await?);
        let url = host.url.replace("http://127.0.0.1", "https://localhost");
        let values = json!({
            "shards": ["proxied"], "admissionPolicy": {"enabled": false}, "allowedNotifyUrls": [url],
            "networkPolicy": {"enabled": true, "egress": [{"ports": [{"port": 6443}]}]},
            "extraEnv": [
                {"name": "HTTPS_PROXY", "value": format!("http://{}", proxy.local_addr()?)},
                {"name": "NO_PROXY", "value": "127.0.0.1"},
            ],
        });
        for (allowed, ports) in [(json!([url]), json!([6443, 443])), (json!([]), json!([6443]))] {
            let objects =
                chart::render(&hub.sandbox, "proxied", &merged(values.clone(), &json!({"allowedNotifyUrls": allowed})))
                    .await?;
            let policy = objects.iter().find(|it| it["kind"] == "NetworkPolicy").context("no policy")?;
            assert_eq!(
                Value::from_iter(items(policy, "/spec/egress").iter().map(|it| it["ports"][0]["port"].clone())),
                ports
            );
        }
        let echelon =
            Release::install(hub, "proxied", values).await?.start(hub, test.binary, "proxied", "only").await?;
        host.add_notifier(&hub.api, "proxied", "webhook", &of_shard("proxied", json!({"webhook": {"url": url}})))
            .await?;
        // The proxy reads one line and hangs up, which fails the test of the notifier.
        let asked = tokio::spawn(async move { BufReader::new(proxy.accept().await?.0).lines().next_line().await });
        echelon.cli(&["notify", "test", "proxied"]).await?.failure()?;
        ensure!(asked.is_finished(), "the proxy was not called");
        assert_eq!(asked.await??, Some(format!("CONNECT {} HTTP/1.1", url.trim_start_matches("https://"))));
        hub.api.delete(NOTIFIER, NAMESPACE, "proxied").await
    });
}

#[test]
fn the_api_server_and_validate_refuse_the_same_notifiers() {
    shared(async |test| {
        let echelon = test.echelon().await?;
        for case in [
            "ok {webhook: {secretRef: {name: a}}, rollouts: {selector: {matchLabels: {team: shop}}}}",
            "ok {pagerDuty: {secretRef: {name: a}}, events: [PersonNeeded, RunFailed]}",
            "ok {gitlab: {secretRef: {name: a}, repository: a/b.c/.d, context: hub eu}}",
            "no {}",
            "no {teams: {secretRef: {name: a}}, github: {secretRef: {name: a}}}",
            "no {teams: {secretRef: {name: a}}, event: [RunFailed]}",
            "no {teams: {secretRef: {name: a}}, events: []}",
            "no {teams: {secretRef: {name: a}}, rollouts: {selector: null}}",
            "no {teams: {secretRef: {name: A}}}",
            "no {webhook: {}}",
            "no {webhook: {url: 'https://a:b@c.test'}}",
            "no {slack: {secretRef: {name: a}, channel: '#releases'}}",
            "no {slack: {secretRef: {name: a}, url: 'https://a.test'}}",
            "no {pagerDuty: {secretRef: {name: a}}, events: [RunSucceeded]}",
            "no {github: {secretRef: {name: a}}, events: [RunFailed]}",
            "no {github: {secretRef: {name: a}, repository: a/../b}}",
            "no {github: {secretRef: {name: a}, repository: a/b.git}}",
        ] {
            let (verdict, spec) = case.split_once(' ').context("a case")?;
            let yaml =
                format!("{{apiVersion: {}, kind: {}, metadata: {{name: a}}, spec: {spec}}}", NOTIFIER.0, NOTIFIER.1);
            let refusal = crate::manifests::refusal(test, &testbed::json_api::parse_yaml(&yaml)?[0]).await?;
            let validated = testbed::run(echelon.command(&["validate", "-"]), &yaml).await?.success();
            assert_eq!(
                (refusal.is_none(), validated.is_ok()),
                (verdict == "ok", verdict == "ok"),
                "{case}: {refusal:?}"
            );
        }
        Ok(())
    });
}

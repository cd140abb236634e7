//! Every query of the dashboards and the alerts, on the real Prometheus, about a real rollout.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::Value;
use testbed::chart::{self, ROOT};
use testbed::json_api::{ROLLOUT, items, text};
use testbed::manifests::{self, merged, stage};
use testbed::wait::eventually;
use testbed::{NAMESPACE, Port, Prometheus, Sandbox, run};

use crate::leader::sharded_fleet;
use crate::prelude::*;

async fn alert_rules(sandbox: &Sandbox) -> Result<Value> {
    let values =
        json!({"metrics": {"prometheusRule": {"enabled": true, "runbookUrl": "https://example.invalid/runbook"}}});
    let objects = chart::render(sandbox, "echelon", &values).await?;
    let rules = objects.iter().find(|object| object["kind"] == "PrometheusRule");
    Ok(rules.context("no PrometheusRule")?["spec"].clone())
}

#[test]
fn the_alerts_pass_their_rule_tests_and_each_has_its_paragraph() {
    shared(async |test| {
        let sandbox = &test.bed.hub.sandbox;
        let rules = alert_rules(sandbox).await?;
        let runbook = std::fs::read_to_string(format!("{ROOT}/docs/runbook.md"))?;
        for rule in items(&rules, "/groups/0/rules") {
            let name = text(rule, "/alert");
            assert!(runbook.contains(&format!("# {name}\n")), "the runbook lacks {name}");
            assert!(text(rule, "/annotations/runbook_url").ends_with(&format!("#{}", name.to_lowercase())));
        }
        if !has_promtool() {
            return Ok(());
        }
        let folder = sandbox.folder("alerts")?;
        std::fs::write(folder.join("rules.yaml"), rules.to_string())?;
        std::fs::write(folder.join("tests.yaml"), include_str!("alerts.yaml"))?;
        let mut promtool = sandbox.command("promtool");
        promtool.current_dir(folder).args(["test", "rules", "tests.yaml"]);
        run(promtool, "").await?.success().map(drop)
    });
}

fn has_promtool() -> bool {
    let present = testbed::folder_of("promtool").is_some();
    if !present {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "PATH lacks promtool");
        // Not `eprintln!`, which the test runner hides when a test passes.
        std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPING a check: PATH lacks promtool\n").ok();
    }
    present
}

/// How the names of the queries begin that need an in-cluster rollout, and are tested beside those.
pub const INSIDE: &str = "rollout/Inside the clusters: ";

/// By `DASHBOARD/PANEL/QUERY`, `DASHBOARD/$VARIABLE` or an alert's name, with the variables filled in.
pub fn queries(rules: &Value, rollout: &str) -> Result<BTreeMap<String, String>> {
    let mut queries = BTreeMap::new();
    for rule in items(rules, "/groups/0/rules") {
        queries.insert(text(rule, "/alert").to_owned(), text(rule, "/expr").to_owned());
    }
    for file in std::fs::read_dir(format!("{ROOT}/dashboards"))? {
        let dashboard: Value = serde_json::from_slice(&std::fs::read(file?.path())?)?;
        let name = text(&dashboard, "/uid").trim_start_matches("echelon-");
        for variable in items(&dashboard, "/templating/list").iter().filter(|variable| variable["type"] == "query") {
            let call = text(variable, "/query").strip_prefix("label_values(");
            let (series, label) =
                call.and_then(|call| call.strip_suffix(')')?.rsplit_once(", ")).context("a variable's query")?;
            queries.insert(format!("{name}/${}", text(variable, "/name")), format!("group by ({label}) ({series})"));
        }
        for panel in items(&dashboard, "/panels") {
            for query in items(panel, "/targets") {
                assert_eq!(query["datasource"]["uid"], "${datasource}");
                let key = format!("{name}/{}/{}", text(panel, "/title"), text(query, "/refId"));
                queries.insert(key, text(query, "/expr").to_owned());
            }
        }
    }
    for (variable, value) in [
        ("$rollout_namespace", NAMESPACE),
        ("$rollout", rollout),
        ("$job", ".*"),
        ("$__range", "1h"),
        ("$__interval", "1h"),
        ("$__rate_interval", "1h"),
    ] {
        queries.values_mut().for_each(|query| *query = query.replace(variable, value));
    }
    Ok(queries)
}

/// The time at which Prometheus first has an answer to `expression`.
async fn moment(prometheus: &Prometheus, expression: &str) -> Result<f64> {
    eventually(&format!("Prometheus finds {expression}"), || async {
        let series = prometheus.query(expression, None).await?;
        series.first().and_then(|series| series["value"][0].as_f64()).context("no series")
    })
    .await
}

/// Moments of the story that the test plays, in Unix seconds.
struct Story {
    /// The three canaries have passed `v2` and their check, and production awaits approval.
    asked: f64,
    /// Production is approved, but its one cluster is drained.
    drained: f64,
    /// That cluster is in flight, under a budget.
    changing: f64,
    /// `v2` arrived. `v3` failed on a canary and was rolled back.
    rolled_back: f64,
    /// The API server was away.
    outage: f64,
    seconds: f64,
    v2: String,
}

/// A query, a moment, a label's value, and what the series that have it add up to.
type Expectation<'a> = (&'a str, f64, &'a str, RangeInclusive<f64>);

#[rustfmt::skip]
fn expectations<'a>(story: &'a Story, web: &'a str, lost: &'a str, broken: &'a str) -> Vec<Expectation<'a>> {
    let &Story { asked, drained, changing, rolled_back: end, outage, seconds, ref v2 } = story;
    let is = |value: f64| value..=value;
    let some = || 1e-9..=f64::MAX;
    let a_while = || 0.0..=seconds;
    let (baked, none) = (|| 1.0..=seconds, || is(NO_SERIES));
    vec![
        ("EchelonRolloutFailed", drained, "", none()),
        ("EchelonRolloutFailed", end, web, is(1.0)),
        ("EchelonRolloutStalled", end, broken, is(1.0)),
        ("EchelonRolloutStalled", end, web, none()),
        ("EchelonRolloutStuck", drained, lost, is(1.0)),
        ("EchelonRolloutStuck", drained, web, none()),
        ("EchelonWaitingForPerson", asked, "Approval", asked - seconds..=asked),
        ("EchelonRolloutStarved", end, "", none()),
        // The rule is for the default shard, which this Prometheus does not scrape.
        ("EchelonNoLeader", end, "default", is(1.0)),
        ("EchelonNotifierFailing", end, "", none()),
        ("EchelonReconcileErrors", end, "", none()),

        ("fleet/$rollout_namespace", end, NAMESPACE, is(1.0)),
        ("fleet/Rollouts/A", end, "", is(3.0)),
        ("fleet/Need attention/A", asked, "", is(2.0)),
        ("fleet/Need attention/A", drained, "", is(1.0)),
        ("fleet/Releases/A", end, "", is(1.0)),
        ("fleet/Mean duration/A", end, "", baked()),
        ("fleet/Failure rate/A", end, "", 0.499..=0.501),
        ("fleet/Rollbacks/A", end, "", is(1.0)),
        ("fleet/All rollouts/A", end, "RolledBack", is(4.0)),
        ("fleet/All rollouts/A", end, broken, is(3.0)),
        ("fleet/All rollouts/A", asked, web, is(2.0)),
        ("fleet/All rollouts/A", drained, web, is(1.0)),
        ("fleet/All rollouts/B", asked, "Approval", a_while()),
        ("fleet/All rollouts/C", asked, v2, is(2.0)),
        ("fleet/All rollouts/D", asked, web, is(0.0)),
        ("fleet/Rollouts by phase/A", end, "RolledBack", is(1.0)),
        ("fleet/Runs by outcome/A", end, "Failed", is(1.0)),
        ("fleet/Releases of each rollout/A", end, web, is(1.0)),
        ("fleet/Releases of each rollout/B", end, web, baked()),
        ("fleet/Releases of each rollout/C", end, web, 0.499..=0.501),
        ("fleet/Shared budgets/A", changing, web, is(1.0)),
        ("fleet/Shared budgets/A", drained, web, is(0.0)),
        ("fleet/Shared budgets/B", changing, web, is(0.0)),

        ("rollout/$rollout_namespace", end, NAMESPACE, is(1.0)),
        ("rollout/$rollout", end, "", is(3.0)),
        ("rollout/Phase/A", asked, "Waiting", is(1.0)),
        ("rollout/Run/A", asked, v2, is(2.0)),
        ("rollout/Runs under way/A", asked, "", is(1.0)),
        ("rollout/Runs under way/A", end, "", is(0.0)),
        ("rollout/Run time/A", asked, "", baked()),
        ("rollout/Run time/A", end, "", baked()),
        ("rollout/Waits for/A", drained, "Drained", a_while()),
        ("rollout/Wait ends in/A", drained, "", 3600.0 - seconds..=7200.0),
        ("rollout/Stages/A", asked, "Passed", is(1.0)),
        ("rollout/Stages/B", drained, "canary", is(1.0)),
        ("rollout/Stages/B", drained, "prod", is(0.0)),
        ("rollout/Stages/C", drained, "canary", is(3.0)),
        ("rollout/Stages/D", drained, "canary", baked()),
        ("rollout/Stages/D", drained, "prod", a_while()),
        ("rollout/Stages/E", drained, "prod", is(2.0)),
        ("rollout/Timeline of the stages/A", asked, "canary", is(4.0)),
        ("rollout/Timeline of the stages/A", end, "canary", is(7.0)),
        ("rollout/Timeline of the phase/A", end, web, is(8.0)),
        ("rollout/Clusters by state/A", drained, "Deferred", is(1.0)),
        ("rollout/Clusters by state/A", drained, "Done", is(3.0)),
        ("rollout/Drained, failed and other concerns/A", drained, "Drained", is(1.0)),
        ("rollout/Drained, failed and other concerns/B", drained, "", is(1.0)),
        ("rollout/Clusters that need a look/A", drained, "Drained", is(1.0)),
        ("rollout/Clusters that need a look/B", drained, "", is(1.0)),
        ("rollout/Checks/A", asked, "Pass", is(0.0)),
        ("rollout/Mean time to pass/A", end, "canary", baked()),
        ("rollout/Waits/A", asked, "Approval", a_while()),

        ("controller/$job", end, "testbed", is(1.0)),
        ("controller/Leaders/A", end, web, is(1.0)),
        ("controller/Replicas/A", end, env!("CARGO_PKG_VERSION"), is(1.0)),
        ("controller/Youngest replica/A", end, "", baked()),
        ("controller/Leadership/A", end, web, is(1.0)),
        ("controller/Reconciles/A", end, "done", some()),
        ("controller/Reconcile time/A", end, "", some()),
        ("controller/Reconcile time/B", end, "", some()),
        ("controller/Hand-off/A", end, "", some()),
        ("controller/Hand-off/B", end, "", some()),
        ("controller/Writes/A", end, "applications", some()),
        ("controller/Writes/A", end, "leases", none()),
        ("controller/API errors/A", end, "403", none()),
        ("controller/API errors/A", outage, "none", some()),
        ("controller/Checks/A", end, "Pass", some()),
        ("controller/Processor/A", end, "", if cfg!(target_os = "linux") { some() } else { is(0.0) }),
        ("controller/Memory/A", end, "", if cfg!(target_os = "linux") { 1e6..=1e9 } else { is(0.0) }),
        ("controller/Tasks/A", end, "", 3.0..=1000.0),
    ]
}

const NO_SERIES: f64 = -1.0;

pub async fn sum(prometheus: &Prometheus, query: &str, at: f64, label: &str) -> Result<f64> {
    let mut values = Vec::new();
    for series in prometheus.query(query, Some(at)).await? {
        let mut labels = series["metric"].as_object().into_iter().flatten();
        if label.is_empty() || labels.any(|(_, value)| value == label) {
            values.push(text(&series, "/value/1").parse::<f64>()?);
        }
    }
    Ok(values.into_iter().reduce(|sum, value| sum + value).unwrap_or(NO_SERIES))
}

#[test]
fn every_query_says_what_a_rollout_did_and_its_series_go_with_it() {
    shared(async |test| {
        let (hub, started) = (&test.bed.hub, Instant::now());
        let checked = Prometheus::start(&hub.sandbox, &[], json!({})).await?;
        let spec = FleetSpec::default()
            .clusters(&["canary-1", "canary-2", "canary-3", "prod-1"])
            .rollout(json!({"onFailure": "RollbackAll"}));
        let values = json!({"metrics": {"perCluster": true}, "allowedCheckUrls": [checked.url]});
        let (fleet, mut release) = sharded_fleet(test, spec, values).await?;
        let way = Port::forward_to(hub.server.port).await?;
        release.kubeconfig = hub.server.kubeconfig_with(&way.url(), &release.token)?;
        let replica = release.start(hub, test.binary, &fleet.name, "only").await?;
        let prometheus =
            Prometheus::start(&hub.sandbox, &[&replica.address], json!({"namespace": chart::NAMESPACE})).await?;
        let web = fleet.name.as_str();
        fleet.until_phase("Healthy").await?;

        let (lost, broken) = (format!("{web}-lost"), format!("{web}-broken"));
        for (name, mistake) in [(&lost, json!({})), (&broken, json!({"policyRef": {"name": "missing"}}))] {
            let spec = json!({"applicationSelector": {"matchLabels": {"team": name}}, "stages": [{"name": "all"}]});
            let shard = json!({"metadata": {"labels": {"echelon.dev/shard": web}}});
            hub.api.create(&merged(manifests::rollout(name, &merged(spec, &mistake)), &shard)).await?;
        }
        let check = json!({"name": "errors", "prometheus": {"url": checked.url, "query": "vector(0)", "max": 1}, "interval": "1s"});
        let gates = json!({
            "requeue": {"selector": {"matchLabels": {"drained": "true"}}, "interval": "1h", "attempts": 2},
            "stages": [stage("canary", json!({"bake": "1s", "checks": [check]})), stage("prod", json!({"approval": "Manual"}))],
        });
        fleet.edit_rollout(gates).await?;
        let ours = json!({"selector": {"matchLabels": {"echelon.dev/shard": web}}});
        let production = json!({"selector": {"matchLabels": {"env": "prod"}}});
        hub.api
            .create(&manifests::budget(web, &json!({"rollouts": ours, "clusters": production, "maxUnavailable": 1})))
            .await?;
        moment(&prometheus, "echelon_budget_ready == 1").await?;
        moment(&prometheus, "count(echelon_rollout_stalled) == 3").await?;

        let waits_for = |reason| format!("echelon_rollout_waiting_since_timestamp_seconds{{reason='{reason}'}}");
        fleet.label("prod-1", json!({"drained": "true"})).await?;
        let v2 = fleet.release("v2").await?;
        let asked = moment(&prometheus, &waits_for("Approval")).await?;
        fleet.annotate_rollout(json!({"echelon.dev/approve": "2/prod"})).await?;
        let drained = moment(&prometheus, &waits_for("Drained")).await?;
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        fleet.label("prod-1", json!({"drained": null})).await?;
        let changing = moment(&prometheus, "echelon_budget_changing_clusters == 1").await?;
        fleet.set_fate("prod-1", "v2", Fate::Works).await?;
        fleet.until_released("v2").await?;
        fleet.release("v3-bad").await?;
        let rolled_back = moment(&prometheus, "echelon_rollout_phase{phase='RolledBack'} == 1").await?;
        let (_, exposition) = replica.get("/metrics").await?;
        way.close().await;
        let outage = moment(&prometheus, "increase(echelon_api_requests_total{code='none'}[1h]) > 0").await?;
        way.open().await?;

        let story =
            Story { asked, drained, changing, rolled_back, outage, seconds: started.elapsed().as_secs_f64() + 1.0, v2 };
        let mut queries = queries(&alert_rules(&hub.sandbox).await?, web)?;
        queries.retain(|name, _| !name.starts_with(INSIDE));
        let expectations = expectations(&story, web, &lost, &broken);
        let covered: BTreeSet<_> = expectations.iter().map(|(name, ..)| *name).collect();
        assert_eq!(covered, queries.keys().map(String::as_str).collect(), "each query needs an expectation");
        let mut wrong = Vec::new();
        for (name, at, label, expected) in expectations {
            let got = sum(&prometheus, &queries[name], at, label).await?;
            if !expected.contains(&got) {
                wrong.push(format!("{name} for {label:?} is {got}, not {expected:?}"));
            }
        }
        ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
        assert_conventional_and_documented(&hub.sandbox, &exposition).await?;

        hub.api.delete(testbed::json_api::BUDGET, NAMESPACE, web).await?;
        moment(&prometheus, "absent(echelon_budget_ready) and on () up == 1").await?;
        hub.api.delete(ROLLOUT, NAMESPACE, web).await?;
        moment(&prometheus, &format!("absent({{rollout='{web}'}}) and on () up == 1")).await.map(drop)
    });
}

pub async fn assert_conventional_and_documented(sandbox: &Sandbox, exposition: &str) -> Result<()> {
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/metrics.md"))?;
    for name in exposition.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(manual.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
    }
    if has_promtool() {
        let mut promtool = sandbox.command("promtool");
        promtool.args(["check", "metrics"]);
        run(promtool, exposition).await?.success()?;
    }
    Ok(())
}

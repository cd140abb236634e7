use serde_json::{Value, json};

use super::*;

const WEB: &str = r#"rollout="web",rollout_namespace="argocd""#;

fn at(second: u32) -> String {
    format!("1970-01-01T00:00:{second:02}Z")
}

fn open(number: u32) -> Value {
    json!({"number": number, "startedAt": at(0)})
}

fn ended(number: u32, outcome: &str) -> Value {
    json!({"number": number, "startedAt": at(0), "endedAt": at(40), "outcome": outcome})
}

fn after(per_cluster: bool, statuses: &[Value]) -> Metrics {
    let metrics = Metrics::new("default", per_cluster).unwrap();
    for status in statuses {
        metrics.observe("argocd", "web", &serde_json::from_value(status.clone()).unwrap());
    }
    metrics
}

/// The sum of the series whose line holds every part.
fn total(metrics: &Metrics, parts: &[&str]) -> f64 {
    let text = metrics.render().unwrap();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let lines: Vec<_> = lines.filter(|line| parts.iter().all(|part| line.contains(part))).collect();
    assert!(!lines.is_empty(), "no series has {parts:?}:\n{text}");
    lines.iter().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

fn busy() -> Value {
    json!({
        "phase": "Waiting",
        "run": open(2),
        "waitingOn": {"reason": "Approval", "since": at(9)},
        "attention": [{"kind": "Drained", "cluster": "prod-7", "attempts": 3, "message": ""}],
        "attentionTotals": {"Drained": 12},
        "stages": [
            {"name": "canary \"A\"\n", "state": "Passed", "done": 2, "startedAt": at(1), "endedAt": at(8)},
            {"name": "prod", "split": "eu", "checks": [{"name": "errors", "verdict": "Fail", "failures": 2}]},
        ],
    })
}

#[test]
fn each_run_is_counted_once() {
    let run = |run| json!({"run": run});
    let done = || run(ended(1, "Succeeded"));
    let cases = [
        ("a new leader counts nothing old", vec![done(), done()], [0, 0, 0]),
        ("a fleet found in sync is no release", vec![json!({}), done()], [0, 0, 0]),
        ("an end that is seen twice", vec![run(open(1)), done(), done()], [1, 0, 0]),
        ("a run that starts and ends unseen", vec![done(), run(ended(2, "Failed"))], [0, 1, 0]),
        (
            "a run that ends as the next starts",
            vec![run(open(2)), json!({"run": open(3), "history": [ended(2, "Superseded"), ended(1, "Failed")]})],
            [0, 0, 1],
        ),
    ];
    for (rule, statuses, want) in cases {
        let metrics = after(false, &statuses);
        let runs =
            ["Succeeded", "Failed", "Superseded"].map(|outcome| total(&metrics, &["echelon_runs_total", outcome, WEB]));
        assert_eq!(runs, want.map(f64::from), "{rule}");
        assert_eq!(total(&metrics, &["echelon_run_duration_seconds_sum"]), runs[0] * 40.0, "{rule}");
    }
}

#[test]
fn each_rollback_is_counted_once() {
    let rollback = |started, ended_at: Option<String>, failed| {
        let mut run = ended(1, "Failed");
        run["rollback"] = json!({"startedAt": at(started), "endedAt": ended_at, "failed": failed});
        json!({"run": run})
    };
    let failed = || rollback(1, Some(at(2)), 1);
    let metrics = after(false, &[rollback(1, None, 0), failed(), failed(), rollback(3, Some(at(4)), 0)]);
    for outcome in ["Succeeded", "Failed"] {
        assert_eq!(total(&metrics, &["echelon_rollbacks_total", outcome]), 1.0, "{outcome}");
    }
}

#[test]
fn gauges_say_what_the_status_says() {
    let metrics = after(false, &[json!({"run": ended(1, "Succeeded")}), busy(), busy()]);
    for (parts, want) in [
        (&["echelon_rollout_phase"][..], 1.0),
        (&["echelon_rollout_phase", "Waiting"], 1.0),
        (&["waiting_since", r#"reason="Approval",needs_person="true""#], 9.0),
        (&["last_progress"], 8.0),
        (&["echelon_rollout_attention", "Drained"], 12.0),
        (&["echelon_rollout_requeue_attempts"], 3.0),
        (&["echelon_stage_clusters", r#"stage="canary \"A\"\n""#, "Done"], 2.0),
        (&["echelon_stage_duration_seconds_sum"], 7.0),
        (&["echelon_check_failures", r#"stage="prod (eu)",position="002""#, "Fail"], 2.0),
    ] {
        assert_eq!(total(&metrics, parts), want, "{parts:?}");
    }
}

#[test]
fn clusters_are_named_only_on_request() {
    assert!(!after(false, &[busy()]).render().unwrap().contains("prod-7"));
    assert_eq!(total(&after(true, &[busy()]), &["echelon_cluster_requeue_attempts", "prod-7"]), 3.0);
}

#[test]
fn series_go_with_what_they_describe() {
    let metrics = after(true, &[busy(), json!({"stages": [{"name": "renamed"}]})]);
    let text = metrics.render().unwrap();
    assert!(text.contains("renamed") && !text.contains("canary") && !text.contains("Approval"), "{text}");
    metrics.forget("argocd", "web");
    assert!(!metrics.render().unwrap().contains("\"web\""));
}

#[test]
#[cfg(target_os = "linux")]
fn the_process_is_measured() {
    assert!(total(&after(false, &[]), &["process_resident_memory_bytes"]) > 1e6);
}

fn of_pipeline(lanes: &[(u32, &str, &str)]) -> Value {
    json!(crate::view::fixtures::pipeline(lanes).status)
}

#[test]
fn each_stage_shows_the_run_that_has_it_and_no_wait_is_hidden() {
    let metrics =
        after(false, &[of_pipeline(&[(8, "canary", "Failed"), (7, "staging", "Drained"), (5, "prod", "Approval")])]);
    for (parts, want) in [
        (&["echelon_runs_under_way"][..], 2.0),
        (&["echelon_stage_run_number", "canary"], 8.0),
        (&["echelon_stage_run_number", "staging"], 7.0),
        (&["echelon_stage_run_number", "prod"], 5.0),
        (&["echelon_stage_state"], 3.0),
        (&["echelon_stage_state", "prod", "Progressing"], 1.0),
    ] {
        assert_eq!(total(&metrics, parts), want, "{parts:?}");
    }
    let text = metrics.render().unwrap();
    let series = |name: &str| Vec::from_iter(text.lines().filter(|line| line.starts_with(name))).join("\n");
    let waits = series("echelon_rollout_waiting_since");
    assert!(["Retry", "Drained", "Approval"].iter().all(|reason| waits.contains(reason)), "{waits}");
    let moving = series("echelon_stage_last_progress");
    assert!(moving.lines().count() == 1 && moving.contains("staging"), "{moving}");
}

#[test]
fn an_earlier_run_and_its_last_stage_are_counted_once_as_it_becomes_history() {
    let before = of_pipeline(&[(7, "canary", "Bake"), (5, "prod", "Bake")]);
    let (mut now, end) = (of_pipeline(&[(7, "canary", "Bake")]), crate::view::fixtures::at(0));
    let mut run = before["earlierRuns"][0]["run"].clone();
    (run["outcome"], run["endedAt"]) = (json!("Succeeded"), json!(end));
    now["history"] = json!([ended(6, "Superseded"), run]);
    now["log"] = json!([{"number": 1, "at": end, "kind": "StagePassed", "run": 5, "stage": "prod", "message": ""}]);
    let metrics = after(false, &[before.clone(), before, now.clone(), now]);
    let runs = ["Succeeded", "Superseded"].map(|outcome| total(&metrics, &["echelon_runs_total", outcome]));
    assert_eq!(runs, [1.0, 0.0]);
    assert_eq!(total(&metrics, &["echelon_stage_duration_seconds_sum", "prod"]), 500.0);
    assert_eq!(total(&metrics, &["echelon_stage_duration_seconds_count"]), 1.0);
}

#[test]
fn every_run_and_stage_of_a_busy_pipeline_is_counted_once() {
    use crate::api::status::TransitionKind::{RunSucceeded, RunSuperseded, StagePassed};
    let (mut s, metrics) = (crate::view::fixtures::story(""), after(false, &[]));
    metrics.observe("argocd", "web", s.status());
    s.world.timeline.clear();
    for version in ["v2", "v3", "v4", "v5", "v6"] {
        s.release(version).run("7m");
    }
    s.run("2h");
    for (_, fact) in &s.world.timeline {
        if let crate::sim::Fact::Status { status, .. } = fact {
            metrics.observe("argocd", "web", status);
        }
    }
    for (parts, kind) in [
        (&["echelon_runs_total", "Succeeded"][..], RunSucceeded),
        (&["echelon_runs_total", "Superseded"], RunSuperseded),
        (&["echelon_stage_duration_seconds_count"], StagePassed),
    ] {
        let logged = s.events().into_iter().filter(|it| *it == kind).count();
        assert!(logged > 1);
        assert_eq!(total(&metrics, parts), logged as f64, "{parts:?}");
    }
}

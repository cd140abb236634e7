use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::picture::{self, Detail};
use super::{list, wide};
use crate::cli::fixtures::drawn;
use crate::cli::output::Page;
use crate::sim::scenario::{Change, Flaw, Scenario};
use crate::view::fixtures::{at, commit, invocation, pipeline, rollout, run, stored, story};
use crate::view::{List, Report, Rollout, RunApps, Running};

/// A report on clusters given as name, region and the symbol of their state.
fn report(status: Value, clusters: impl Iterator<Item = (String, String, char)>) -> Report {
    Report::new(&rollout(status), &RunApps::example(clusters), &invocation())
}

fn four_clusters() -> Report {
    let status = json!({
        "phase": "Waiting", "stage": "prod in EMEA", "progress": "1/4",
        "message": "Stage prod in EMEA waits for approval.",
        "waitingOn": {"reason": "Approval", "since": at(-250)},
        "run": run(7, &[]),
        "stages": [
            {"name": "canary", "state": "Passed", "matched": 1, "quota": 1, "done": 1, "startedAt": at(-600), "endedAt": at(-250),
             "checks": [{"name": "errors", "verdict": "Pass", "value": "0.002", "threshold": "max 0.01"}]},
            {"name": "prod in EMEA", "state": "Progressing", "matched": 2, "quota": 2, "deferred": 1, "startedAt": at(-250)},
            {"name": "the rest", "matched": 4},
        ],
        "attention": [{"kind": "Drained", "cluster": "eu-3", "attempts": 2, "message": "It is drained, and is picked up when it returns."}],
    });
    let clusters = [("eu-1", '✓'), ("eu-2", '·'), ("eu-3", '~'), ("us-1", '·')];
    let clusters = clusters.into_iter();
    report(status, clusters.map(|(name, state)| (name.into(), name[..2].into(), state)))
}

fn many_clusters(count: usize, regions: usize) -> Report {
    let size = count / regions;
    let part = |region: usize| {
        let mut stage = json!({"name": "prod", "split": format!("region-{region:02}"), "matched": size});
        let progress = match region {
            0..2 => {
                json!({"state": "Passed", "quota": size, "done": size, "startedAt": at(-600), "endedAt": at(-300)})
            }
            2 => {
                json!({"state": "Progressing", "quota": size, "done": size / 2, "failed": 1, "inFlight": size / 10, "startedAt": at(-300)})
            }
            _ => json!({}),
        };
        stage.as_object_mut().unwrap().extend(progress.as_object().unwrap().clone());
        stage
    };
    let step = |n| json!({"cluster": format!("cluster-{n:05}"), "object": "Rollout shop/web", "state": "Waiting", "step": 2, "steps": 4});
    let (done, flying) = (size * 5 / 2, size / 10);
    let status = json!({
        "phase": "Progressing", "progress": format!("{done}/{count}"),
        "message": "Stage prod (region-02) is syncing.",
        "run": run(7, &[]),
        "stages": Vec::from_iter((0..regions).map(part)),
        "workloads": Vec::from_iter((done + 1..=done + flying.min(10)).map(step)),
        "attention": [
            {"kind": "Failed", "cluster": format!("cluster-{done:05}"), "message": "It has been Degraded for 2m."},
            {"kind": "Drifted", "cluster": "cluster-00003", "message": "It was changed by hand."},
        ],
        "attentionTotals": {"Failed": 1, "Drifted": 40},
    });
    let cluster = |n: usize| {
        let state = match n.checked_sub(done) {
            None => '✓',
            Some(0) => '✗',
            Some(after) if after <= flying => '●',
            Some(_) => '·',
        };
        (format!("cluster-{n:05}"), format!("region-{:02}", n / size), state)
    };
    report(status, (0..count).map(cluster))
}

fn picture(report: &Report) -> String {
    drawn(|page| picture::draw(report, at(0), Detail::FULL, page))
}

#[test]
fn four_clusters_are_named() {
    insta::assert_snapshot!(picture(&four_clusters()));
}

#[test]
fn hundreds_of_clusters_get_a_cell_each() {
    insta::assert_snapshot!(picture(&many_clusters(400, 4)));
}

#[test]
fn ten_thousand_clusters_are_drawn_to_scale() {
    insta::assert_snapshot!(picture(&many_clusters(10_000, 20)));
}

#[test]
fn a_small_screen_keeps_the_current_stage_and_the_one_failure() {
    let mut page = Page::new(80);
    picture::draw_within(&many_clusters(10_000, 20), at(0), 30, &mut page);
    let text = page.render(false);
    assert!(page.height() <= 30, "{text}");
    assert!(text.contains("● prod (region-02)"), "{text}");
    let region = text.lines().find(|line| line.starts_with("region-02"));
    assert!(region.is_some_and(|line| line.contains('✗')), "{text}");
}

#[test]
fn the_json_keeps_its_shape() {
    insta::assert_snapshot!(serde_json::to_string_pretty(&four_clusters()).unwrap());
}

#[test]
fn without_the_roster_the_rest_is_shown_and_no_text_is_obeyed() {
    let evil = "\x1b]0;owned\x07\x1b[2J\r";
    let pin = json!({"repository": format!("https://ci:s3cret@github.com/a/{evil}"), "revision": evil, "from": evil});
    let rollout = rollout(json!({
        "phase": "Failed", "message": format!("{evil}It failed."), "run": run(7, &[json!({"outcome": "Failed", "pins": [pin]})]),
        "stages": [{"name": format!("{evil}canary")}],
        "releases": [{"revisions": [evil], "clusters": 1}],
        "skips": [{"cluster": "eu-1", "by": evil, "reason": evil, "since": at(0)}],
    }));
    let run_apps: Result<RunApps> = Err(anyhow!("you may not get controllerrevisions"));
    let text = picture(&Report::new(&rollout, &run_apps, &invocation()));
    for part in ["It failed.", "canary", "echelon retry web", "you may not get"] {
        assert!(text.contains(part), "{text}");
    }
    assert!(text.chars().all(|c| c == '\n' || !c.is_control()) && !text.contains("s3cret"), "{text:?}");
}

#[test]
fn a_list_puts_those_that_need_a_person_first() {
    let one = |name: &str, phase: &str, reason: Option<&str>, message: &str| Rollout {
        name: name.into(),
        ..rollout(json!({
            "phase": phase, "message": message, "progress": "3/8", "run": run(7, &[]),
            "waitingOn": reason.map(|reason| json!({"reason": reason, "since": at(-7200)})),
        }))
    };
    let rollouts = [
        one("api", "Healthy", None, "Run 7 has reached every cluster."),
        one("billing", "Waiting", Some("Window"), "Stage prod waits for its window."),
        one("cart", "Waiting", Some("Approval"), "Stage prod waits for approval: run `echelon approve cart`."),
        one("search", "Failed", Some("Retry"), "Cluster eu-1 has been Degraded for 2m."),
        one("web", "Waiting", Some("StepApproval"), "Step 2 of 4 waits for approval in eu-1."),
    ];
    let list = List::new(&rollouts, &invocation());
    insta::assert_snapshot!(drawn(|page| list::draw(&list, true, at(0), page)));
}

#[test]
fn a_hotfix_shows_what_changed_what_runs_where_and_what_was_left_out() {
    let pin = json!({"repository": "https://github.com/acme/shop.git", "revision": commit(7), "from": commit(5)});
    let hotfix =
        json!({"trigger": "Request", "hotfix": true, "expedited": true, "firstStage": "canary", "pins": [pin]});
    let rollout = rollout(json!({
        "phase": "Waiting", "progress": "1/3", "message": "Stage canary needs an approval.",
        "waitingOn": {"reason": "Approval", "stage": "canary", "since": at(-20)},
        "run": run(7, &[hotfix]),
        "releases": [{"revisions": [commit(5)], "clusters": 2}, {"revisions": [commit(7)], "clusters": 1}],
        "skips": [{"cluster": "eu-3", "by": "oncall", "reason": "its disks are full", "since": at(-7200)}],
        "stages": [
            {"name": "dev", "state": "Skipped"},
            {"name": "canary", "state": "Passed", "quota": 1, "done": 1, "promotedAt": at(-90)},
            {"name": "prod", "state": "Progressing", "quota": 1},
        ],
    }));
    let clusters = [("eu-1", '✓'), ("eu-2", '·'), ("eu-3", '·')].into_iter();
    let run_apps = RunApps::example(clusters.map(|(name, state)| (name.into(), "eu".into(), state)));
    let mut report = Report::new(&rollout, &run_apps, &invocation());
    let running = |app: &str, run, second| Running {
        app: app.into(),
        revisions: vec![commit(run)],
        since: Some(at(second)),
        health: "Healthy".into(),
        unfinished: None,
    };
    report.add_apps(vec![running("eu-1-web", 7, -300), running("eu-3-web", 5, -90_000)], &run_apps.unwrap());
    insta::assert_snapshot!(drawn(|page| {
        picture::draw(&report, at(0), Detail::FULL, page);
        wide::draw(&report.clusters, at(0), page);
    }));
}

#[test]
fn a_skipped_cluster_that_has_yet_to_return_is_not_said_to_be_rolling_back() {
    let status = json!({"phase": "Failed", "skips": [{"cluster": "eu-2", "since": at(-60)}]});
    let report = report(status, ["eu-1", "eu-2"].into_iter().map(|name| (name.into(), "eu".into(), '«')));
    let states: Vec<_> = report.clusters.iter().map(|cluster| cluster.state.words()).collect();
    assert_eq!(states, ["rolling back", "skipped"]);
}

fn of_pipeline(lanes: &[(u32, &str, &str)]) -> Report {
    Report::new(&pipeline(lanes), &Ok(RunApps::default()), &invocation())
}

#[test]
fn each_stage_shows_the_run_that_has_it_and_the_one_that_waits() {
    let report = of_pipeline(&[(8, "canary", "Bake"), (7, "prod", "Turn"), (5, "prod", "Approval")]);
    insta::assert_snapshot!(picture(&report));
    let json = json!(report);
    let held = |stage: &Value| json!([stage["name"], stage["run"], stage["state"], stage["waitingRuns"]]);
    assert_eq!(
        json!(Vec::from_iter(json["pipeline"].as_array().unwrap().iter().map(held))),
        json!([["canary", 8, "Baking", []], ["staging", 7, "Passed", []], ["prod", 5, "Progressing", [7]]])
    );
    assert_eq!(json["earlierRuns"][0]["abortCommand"], "echelon abort web --run 7 --only");
    assert_eq!(json["stages"][2]["state"], "Pending", "`stages` stays the latest run's");
}

#[test]
fn a_failure_of_the_latest_run_hides_no_earlier_runs_approval() {
    let lanes = [(7, "canary", "Failed"), (5, "staging", "Approval")];
    insta::assert_snapshot!(picture(&of_pipeline(&lanes)));

    let mut returning = pipeline(&lanes);
    (returning.status.phase, returning.status.waiting_on) = (crate::api::status::Phase::RollingBack, None);
    let list = List::new(&[returning], &invocation());
    let text = drawn(|page| list::draw(&list, false, at(0), page));
    for part in ["Needs a person: waiting for approval", "7f2a1bc +1", "(run 5 needs an approval at stage staging)"] {
        assert!(text.contains(part), "{text}");
    }
    assert!(list.items()[0].needs_person);
}

#[test]
fn a_small_screen_keeps_the_stage_of_each_run() {
    let mut rollout = pipeline(&[(7, "canary", "Bake"), (5, "prod", "Bake")]);
    for stages in [&mut rollout.status.stages, &mut rollout.status.earlier_runs[0].stages] {
        let staging = stages.remove(1);
        let parts = (0..30).map(|n| crate::api::StageStatus { split: Some(format!("r{n}")), ..staging.clone() });
        stages.splice(1..1, parts);
    }
    let mut page = Page::new(100);
    picture::draw_within(&Report::new(&rollout, &Ok(RunApps::default()), &invocation()), at(0), 16, &mut page);
    let text = page.render(false);
    assert!(["● canary", "● prod", "28 other stages"].iter().all(|part| text.contains(part)), "{text}");
}

fn picture_of(scenario: &Scenario) -> String {
    let ((rollout, run_apps), mut page) = (stored(scenario), Page::new(100));
    picture::draw(&Report::new(&rollout, &Ok(run_apps), &invocation()), scenario.world.now(), Detail::FULL, &mut page);
    page.render(false)
}

#[test]
fn what_the_planner_stores_of_several_runs_is_drawn() {
    let mut s = story("approval: Manual");
    s.release("v2").run("20m").release("v3").run("20m").release("v4").run("3m");
    let (rollout, run_apps) = stored(&s);
    let rows = run_apps.clusters(&rollout.status).into_iter();
    assert_eq!(
        Vec::from_iter(rows.map(|it| format!("{} {} in {}", it.name, it.state.words(), it.run.unwrap()))),
        ["canary done in 4", "prod pending in 2", "staging done in 3"]
    );
    let busy = picture_of(&s);
    s.run("3m").commit(Change::flawed("v5", Flaw::Degraded)).run("8m");
    insta::assert_snapshot!(format!("{busy}\n{}\n{}", "=".repeat(100), picture_of(&s)));
}

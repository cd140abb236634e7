use serde_json::{Value, json};

use super::answer::Answer;
use super::decide::decide;
use super::observation::Observation;
use super::revision::Revision;
use super::state::Wait;
use crate::argocd;
use crate::model::App;
use crate::view::Rollout;
use crate::view::fixtures::{at, commit, rollout, run};

/// A rollout from its runs, newest first, each as its number and outcome.
fn runs(runs: &[(u32, &str)]) -> Rollout {
    let one = |(number, outcome): &(u32, &str)| {
        let back = json!({"startedAt": at(0)});
        let fields = match *outcome {
            "UnderWay" => json!({}),
            "TakenBack" => json!({"outcome": "Succeeded", "rollback": back}),
            "RolledBack" => json!({"outcome": "Failed", "rollback": back}),
            outcome => json!({"outcome": outcome}),
        };
        run(*number, &[fields])
    };
    let all: Vec<Value> = runs.iter().map(one).collect();
    let phase = if runs[0].1 == "RolledBack" { "RolledBack" } else { "Progressing" };
    rollout(json!({"phase": phase, "run": all[0], "history": all[1..]}))
}

fn owing(mut rollout: Rollout) -> Rollout {
    rollout.status.next_run = Some(Default::default());
    rollout
}

/// Apps from their sync status and the run whose commit they were compared with.
fn apps(states: &[(&str, u32)]) -> Vec<App> {
    let app = |(position, (status, number)): (usize, &(&str, u32))| {
        let source = json!({"repoURL": "https://git.example.com/shop.git", "targetRevision": "main", "path": "web"});
        let destination = json!({"server": "https://eu-1.example.com"});
        let app = json!({
            "metadata": {"name": format!("app-{position}")},
            "spec": {"source": source, "destination": destination},
            "status": {
                "health": {"status": "Healthy"},
                "sync": {"status": status, "revision": commit(*number), "comparedTo": {"source": source, "destination": destination}},
            },
        });
        argocd::app(&app.to_string(), Default::default())
    };
    states.iter().enumerate().map(app).collect()
}

type Look = (Rollout, Vec<App>);

/// The answer on each look in turn. The wait begins at the first.
fn answers(revision: Option<u32>, stage: Option<&str>, looks: &[Look]) -> String {
    let revision = revision.map(|number| commit(number)[..7].parse().unwrap());
    let mut wait = Wait::new(&looks[0].0, revision, stage.map(str::to_owned));
    let look = |(rollout, apps): &Look| {
        let apps = wait.needs_apps(rollout, None).then_some(apps.as_slice());
        match decide(&mut wait, &Observation { rollout, run_apps: None, apps, now: at(0) }).unwrap() {
            Answer::Pending(_) => "waits".to_owned(),
            Answer::Unless(ending, _) => format!("{:?}?", ending.outcome),
            Answer::Ended(ending) => format!("{:?}", ending.outcome),
        }
    };
    looks.iter().map(look).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_wait_for_a_revision_ends_with_that_revision() {
    let idle = || runs(&[(1, "Succeeded")]);
    let second = |outcome| runs(&[(2, outcome), (1, "Succeeded")]);
    let on = |number| apps(&[("Synced", number), ("Synced", number)]);
    let due = |number| apps(&[("OutOfSync", number), ("OutOfSync", number)]);
    let half = |number| apps(&[("Synced", number), ("OutOfSync", number)]);
    let cases: [(&str, u32, Vec<Look>, &str); 16] = [
        (
            "the run before is not this one",
            2,
            vec![(idle(), on(1)), (idle(), due(2)), (second("UnderWay"), on(2)), (second("Succeeded"), on(2))],
            "waits waits waits Done",
        ),
        ("its run fails", 2, vec![(second("UnderWay"), due(2)), (second("Failed"), half(2))], "waits Failed"),
        ("its run had succeeded", 2, vec![(second("Succeeded"), on(2))], "Done"),
        ("its run had been taken back", 2, vec![(second("TakenBack"), due(2))], "Failed?"),
        ("a retry is owed", 2, vec![(owing(second("Failed")), half(2))], "waits"),
        (
            "its run gives way",
            2,
            vec![
                (second("UnderWay"), half(2)),
                (owing(second("Superseded")), due(3)),
                (runs(&[(3, "UnderWay"), (2, "Superseded")]), due(3)),
            ],
            "waits waits Superseded",
        ),
        (
            "a return to an old commit is not its old run",
            1,
            vec![(second("Succeeded"), on(2)), (second("Succeeded"), due(1))],
            "Superseded? waits",
        ),
        ("a template edit at the same commit needs its own run", 1, vec![(idle(), due(1))], "waits"),
        ("a newer release that is held back changes nothing", 1, vec![(owing(idle()), due(2))], "Done"),
        (
            "it changes no app, once all have heard of it",
            9,
            vec![(idle(), apps(&[("Synced", 9), ("Synced", 1)])), (idle(), on(9))],
            "waits Done",
        ),
        (
            "a later commit that changes nothing speaks for it",
            8,
            vec![(idle(), apps(&[("Synced", 8), ("Synced", 1)])), (idle(), on(9))],
            "waits Done",
        ),
        (
            "it changes nothing more, and rides on the run under way",
            9,
            vec![(second("UnderWay"), on(9)), (second("Succeeded"), on(9))],
            "waits Done",
        ),
        ("it was reverted before any run", 8, vec![(idle(), due(8)), (idle(), on(9))], "waits Superseded"),
        ("it fixes nothing of a failed run", 9, vec![(second("Failed"), on(9))], "Failed?"),
        ("it reverts what was rolled back", 9, vec![(second("RolledBack"), on(9))], "Done"),
        (
            "a later push overtook it unseen",
            9,
            vec![(idle(), on(1)), (second("UnderWay"), due(2))],
            "waits Superseded?",
        ),
    ];
    for (rule, revision, looks, want) in cases {
        assert_eq!(answers(Some(revision), None, &looks), want, "{rule}");
    }
}

#[test]
fn a_wait_without_a_revision_trusts_no_stale_status() {
    let idle = || runs(&[(1, "Succeeded")]);
    let synced = || apps(&[("Synced", 1)]);
    let edited = Rollout { generation: 2, ..idle() };
    let mut asked = idle();
    asked.annotations.insert("echelon.dev/expedite".into(), "1".into());
    let cases: [(&str, Vec<Look>, &str); 7] = [
        (
            "the run under way was for an earlier push",
            vec![
                (runs(&[(1, "UnderWay")]), synced()),
                (idle(), apps(&[("OutOfSync", 2)])),
                (runs(&[(2, "Failed"), (1, "Succeeded")]), synced()),
            ],
            "waits waits Failed",
        ),
        ("nothing is due", vec![(idle(), synced())], "Done"),
        ("an edit is not seen yet", vec![(edited, synced())], "waits"),
        ("a request is not answered yet", vec![(asked, synced())], "waits"),
        (
            "a run is owed",
            vec![(owing(idle()), synced()), (runs(&[(2, "Failed"), (1, "Succeeded")]), synced())],
            "waits Failed",
        ),
        ("Argo CD knows of a release", vec![(idle(), apps(&[("OutOfSync", 2)]))], "waits"),
        (
            "the run after it is not its own",
            vec![(runs(&[(2, "UnderWay")]), synced()), (runs(&[(3, "Succeeded"), (2, "Superseded")]), synced())],
            "waits Superseded",
        ),
    ];
    for (rule, looks, want) in cases {
        assert_eq!(answers(None, None, &looks), want, "{rule}");
    }
}

#[test]
fn a_split_stage_has_passed_when_all_of_it_has() {
    let look = |eu: &str, us: &str| {
        let stages = json!([{"name": "prod", "state": eu}, {"name": "prod", "state": us}, {"name": "rest"}]);
        (rollout(json!({"run": run(2, &[]), "stages": stages})), Vec::new())
    };
    let looks = [look("Passed", "Baking"), look("Passed", "Passed")];
    assert_eq!(answers(Some(2), Some("prod"), &looks), "waits Done");
}

#[test]
fn only_a_commit_may_be_cut_short() {
    let matches = |typed: &str, whole: &str| typed.parse::<Revision>().unwrap().matches(whole);
    assert!(matches("1F2A1BC", &commit(1)));
    assert!(!matches("1f2a", &commit(1)));
    assert!(matches("1.2.3", "1.2.3"));
    assert!(!matches("1.2.3", "1.2.30"));
    assert!(!matches("2027010", "20270104"));
}

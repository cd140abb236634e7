use serde_json::{Value, json};

use super::answer::Answer;
use super::decide::decide;
use super::editors::{self, Editors, Survey};
use super::observation::Observation;
use super::revision::Revision;
use super::state::Wait;
use crate::api::status::Trigger;
use crate::argocd;
use crate::model::{App, Health};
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
            "Hotfix" => json!({"outcome": "Succeeded", "hotfix": true, "held": true, "firstStage": "prod"}),
            "HotfixUnderWay" => json!({"hotfix": true, "firstStage": "prod"}),
            outcome => json!({"outcome": outcome}),
        };
        run(*number, &[fields])
    };
    let all: Vec<Value> = runs.iter().map(one).collect();
    let phase = if runs[0].1 == "RolledBack" { "RolledBack" } else { "Progressing" };
    let dev = if runs[0].1.starts_with("Hotfix") { "Skipped" } else { "Pending" };
    let stages = json!([{"name": "dev", "state": dev}, {"name": "prod"}]);
    rollout(json!({"phase": phase, "run": all[0], "history": all[1..], "stages": stages}))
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
    let mut wait = begin(&looks[0].0, revision, stage);
    Vec::from_iter(looks.iter().map(|look| word(answer(&mut wait, look, None, 0)))).join(" ")
}

fn begin(rollout: &Rollout, revision: Option<u32>, stage: Option<&str>) -> Wait {
    let revision = revision.map(|number| commit(number)[..7].parse().unwrap());
    Wait::new(rollout, revision, stage.map(str::to_owned))
}

fn answer(wait: &mut Wait, (rollout, apps): &Look, editors: Option<&Editors>, second: i64) -> Answer {
    let apps = wait.needs_apps(rollout, None).then_some(apps.as_slice());
    let editors = editors.filter(|_| apps.is_some());
    decide(wait, &Observation { rollout, run_apps: None, apps, editors, now: at(second) }).unwrap()
}

fn word(answer: Answer) -> String {
    match answer {
        Answer::Pending(_) => "waits".to_owned(),
        Answer::Unless(ending, _) => format!("{:?}?", ending.outcome),
        Answer::Ended(ending) => format!("{:?}", ending.outcome),
    }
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

#[test]
fn a_hotfix_answers_only_for_itself_and_the_stages_that_it_took() {
    let fixed = || runs(&[(3, "Hotfix"), (2, "Failed"), (1, "Succeeded")]);
    let fixing = || runs(&[(3, "HotfixUnderWay"), (2, "Failed"), (1, "Succeeded")]);
    // Dev has the branch's head, and production has the fix.
    let split = |head| apps(&[("Synced", head), ("OutOfSync", head)]);
    let sick = || Vec::from_iter(apps(&[("Synced", 2)]).into_iter().map(|app| App { health: Health::Degraded, ..app }));
    let cases = [
        ("its own revision", Some(3), None, vec![(fixing(), split(2)), (fixed(), split(2))], "waits Done"),
        ("a stage that it left out", Some(3), Some("dev"), vec![(fixing(), split(2))], "Failed"),
        ("the same, once it has ended", Some(3), Some("dev"), vec![(fixed(), split(2))], "Failed"),
        ("the release that it went round", Some(2), None, vec![(fixed(), split(2))], "Failed?"),
        ("the same, Synced where it failed", Some(2), None, vec![(fixed(), sick())], "Failed?"),
        ("a commit that the hold keeps back", Some(9), None, vec![(fixed(), split(9))], "Failed?"),
        ("the newest release", None, None, vec![(fixing(), split(2)), (fixed(), split(2))], "waits Failed?"),
        ("the fix has been merged", None, None, vec![(fixed(), apps(&[("Synced", 9)]))], "Done"),
    ];
    for (rule, revision, stage, looks, want) in cases {
        assert_eq!(answers(revision, stage, &looks), want, "{rule}");
    }
}

#[test]
fn or_later_takes_the_answer_of_the_run_that_replaces_it() {
    type Runs = &'static [(u32, &'static str)];
    let cases: [(&str, Runs, &str); 6] = [
        ("it is under way", &[(3, "UnderWay")], "waits"),
        ("it succeeds", &[(3, "Succeeded")], "Done"),
        ("it fails", &[(3, "Failed")], "Failed"),
        ("it gives way too", &[(4, "Succeeded"), (3, "Superseded")], "Done"),
        ("another has begun since it succeeded", &[(4, "UnderWay"), (3, "Succeeded")], "Done"),
        ("it is a hotfix", &[(3, "Hotfix")], "Superseded"),
    ];
    for (rule, later, want) in cases {
        let mut wait = begin(&runs(&[(2, "UnderWay")]), Some(2), None);
        let look = (runs(&[later, &[(2, "Superseded"), (1, "Succeeded")]].concat()), apps(&[("Synced", 3)]));
        let Answer::Ended(ending) = answer(&mut wait, &look, None, 0) else { panic!("{rule}") };
        assert!(wait.follow(&ending) && !wait.follow(&ending), "{rule}");
        assert_eq!(word(answer(&mut wait, &look, None, 0)), want, "{rule}");
    }
}

/// A parent on this branch, last compared at `second` with a run's commit, that manages one object in this state.
fn parent(
    repository: &str,
    branch: &str,
    (number, second): (u32, i64),
    (kind, name, status): (&str, &str, &str),
) -> String {
    let source = json!({"repoURL": format!("https://git.example.com/{repository}"), "targetRevision": branch});
    let child = json!({"group": "argoproj.io", "kind": kind, "namespace": "argocd", "name": name, "status": status});
    let sync = json!({"status": status, "revision": commit(number), "comparedTo": {"source": source}});
    let metadata = json!({"name": format!("{repository}-parent"), "namespace": "argocd"});
    let status = json!({"sync": sync, "resources": [child], "reconciledAt": at(second)});
    json!({"metadata": metadata, "spec": {"source": source}, "status": status}).to_string()
}

/// As [`answers`], with the parents of each look, and a minute between two.
fn answers_below(revision: u32, looks: Vec<(Rollout, Vec<App>, Vec<String>)>) -> String {
    let mut wait = begin(&looks[0].0, Some(revision), None);
    let look = |((rollout, apps, parents), minute): ((_, Vec<App>, Vec<String>), i64)| {
        let mut survey = Survey::default();
        parents.iter().for_each(|json| survey.add(json));
        let editors = survey.editors("argocd", &apps, Some(Vec::new()));
        word(answer(&mut wait, &(rollout, apps), Some(&editors), minute * 60))
    };
    Vec::from_iter(looks.into_iter().zip(0..).map(look)).join(" ")
}

#[test]
fn nothing_is_green_while_a_parent_may_still_edit_the_apps() {
    let idle = || runs(&[(1, "Succeeded")]);
    let second = |outcome| runs(&[(2, outcome), (1, "Succeeded")]);
    let on = |number| apps(&[("Synced", number)]);
    let edited = |outcome| {
        let mut rollout = runs(&[(3, outcome), (2, "Succeeded")]);
        rollout.status.run.as_mut().unwrap().trigger = Some(Trigger::TemplateEdit);
        rollout
    };
    let above = |branch, seen, status| vec![parent("shop", branch, seen, ("Application", "app-0", status))];
    let main = |number, status| above("main", (number, 0), status);
    let config = |number, status| vec![parent("config", "main", (number, 0), ("Application", "app-0", status))];
    let top = |number, status| parent("shop", "main", (number, 0), ("Application", "config-parent", status));
    let cases = [
        (
            "the parent hears last, and its edit fails",
            2,
            vec![
                (idle(), on(2), main(1, "Synced")),
                (idle(), on(2), main(2, "OutOfSync")),
                (second("Failed"), on(2), main(2, "Synced")),
            ],
            "waits waits Failed",
        ),
        (
            "it edits nothing",
            2,
            vec![(idle(), on(2), main(1, "Synced")), (idle(), on(2), main(2, "Synced"))],
            "waits Done",
        ),
        (
            "a run has carried the rest of the commit",
            2,
            vec![
                (second("UnderWay"), on(2), main(1, "Synced")),
                (second("Succeeded"), on(2), main(1, "Synced")),
                (second("Succeeded"), apps(&[("OutOfSync", 2)]), main(2, "Synced")),
            ],
            "waits waits waits",
        ),
        (
            "its edit travels with the next commit, and fails",
            2,
            vec![
                (second("Succeeded"), on(2), main(1, "Synced")),
                (edited("UnderWay"), on(3), main(3, "Synced")),
                (edited("Failed"), on(3), main(3, "Synced")),
            ],
            "waits waits Failed",
        ),
        ("both have moved on", 2, vec![(second("Succeeded"), on(3), main(3, "Synced"))], "Done"),
        ("it follows another branch", 2, vec![(idle(), on(2), above("live", (1, 0), "OutOfSync"))], "Done"),
        (
            "HEAD turns out to be another branch",
            2,
            vec![(idle(), on(2), above("HEAD", (1, 0), "Synced")), (idle(), on(2), above("HEAD", (1, 50), "Synced"))],
            "waits Done",
        ),
        (
            "it manages other apps",
            2,
            vec![(idle(), on(2), vec![parent("shop", "main", (1, 0), ("Application", "other", "Synced"))])],
            "Done",
        ),
        (
            "the parent's parent hears last",
            2,
            vec![
                (idle(), on(2), [config(7, "Synced"), vec![top(1, "Synced")]].concat()),
                (idle(), on(2), [config(7, "OutOfSync"), vec![top(2, "Synced")]].concat()),
                (idle(), on(2), [config(7, "Synced"), vec![top(2, "Synced")]].concat()),
            ],
            "waits waits Done",
        ),
        (
            "only the parent reads that repository",
            9,
            vec![
                (idle(), on(1), config(9, "OutOfSync")),
                (second("UnderWay"), on(1), config(9, "Synced")),
                (second("Succeeded"), on(1), config(9, "Synced")),
            ],
            "waits waits Done",
        ),
    ];
    for (rule, revision, looks, want) in cases {
        assert_eq!(answers_below(revision, looks), want, "{rule}");
    }
}

#[test]
fn a_git_generator_gets_the_time_to_read_the_commit() {
    let generating = |repository: &str| {
        let git = json!({"git": {"repoURL": repository, "revision": "HEAD", "requeueAfterSeconds": 60}});
        Some(editors::generators(
            &json!({"spec": {"generators": [{"matrix": {"generators": [{"clusters": {}}, git]}}]}}),
        ))
    };
    let cases = [
        ("it reads the repository", generating("git@git.example.com:shop"), "waits waits Done Done"),
        ("it reads another", generating("https://git.example.com/config"), "Done Done Done Done"),
        ("the set may not be read", None, "waits waits waits Done"),
    ];
    for (rule, generators, want) in cases {
        let of_a_set = apps(&[("Synced", 9)]).into_iter().map(|app| App { set: Some("web".into()), ..app });
        let look = (runs(&[(1, "Succeeded")]), of_a_set.collect());
        let (mut wait, editors) = (begin(&look.0, Some(9), None), Editors { generators, ..Editors::default() });
        let got = [0, 69, 70, 190].map(|second| word(answer(&mut wait, &look, Some(&editors), second)));
        assert_eq!(got.join(" "), want, "{rule}");
    }
}

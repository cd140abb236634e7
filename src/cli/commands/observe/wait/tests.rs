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
use crate::view::fixtures::{at, commit, pipeline, rollout, run};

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

/// A rollout under `Pipeline`, from its runs with stages and those in its history.
fn piped(lanes: &[(u32, &str, &str)], history: &[(u32, &str)]) -> Rollout {
    let mut rollout = Rollout { spec: json!({"onNewRelease": "Pipeline"}), ..pipeline(lanes) };
    let ended = history.iter().map(|(number, outcome)| run(*number, &[json!({"outcome": outcome})]));
    rollout.status.history = serde_json::from_value(ended.collect()).unwrap();
    rollout
}

#[test]
fn in_a_pipeline_a_wait_follows_the_run_that_carries_the_revision() {
    let (canary, staging, prod) = (|n| (n, "canary", "Bake"), |n| (n, "staging", "Bake"), |n| (n, "prod", "Bake"));
    let due = |number| apps(&[("OutOfSync", number)]);
    let busy = || (piped(&[canary(8), staging(7), prod(5)], &[(6, "Superseded"), (4, "Succeeded")]), due(8));
    let arrived = |head| (piped(&[canary(8), prod(7)], &[(6, "Superseded"), (5, "Succeeded")]), due(head));
    let stopped = || {
        let mut rollout = piped(&[(8, "staging", "Failed"), prod(5)], &[(7, "Failed")]);
        rollout.status.run.as_mut().unwrap().stopped_by = Some(7);
        (rollout, due(8))
    };
    let restored = || {
        let mut rollout = piped(&[(8, "canary", "Failed"), prod(5)], &[]);
        rollout.status.phase = crate::api::Phase::RolledBack;
        (rollout, apps(&[("Synced", 9)]))
    };
    let past_canary = |head| (piped(&[staging(8), prod(7)], &[]), apps(&[head]));
    let cases = [
        ("an earlier run succeeds", Some(5), None, vec![busy(), arrived(8)], "waits Done"),
        ("the success of an older run is not its own", Some(7), None, vec![busy(), arrived(8)], "waits waits"),
        ("it is in history, and production has it", Some(5), None, vec![arrived(8)], "Done"),
        ("the branch has gone back to it", Some(5), None, vec![arrived(5)], "waits"),
        ("it had been superseded", Some(6), None, vec![busy()], "Superseded?"),
        ("a stage that it has passed", Some(7), Some("canary"), vec![busy()], "Done"),
        ("a stage that only an older run has passed", Some(7), Some("staging"), vec![busy()], "waits"),
        ("it fails", Some(7), None, vec![busy(), stopped()], "waits Failed"),
        ("an earlier run's failure stops it", Some(8), Some("canary"), vec![busy(), stopped()], "waits Failed"),
        ("a newer run's failure does not", Some(5), None, vec![busy(), stopped()], "waits waits"),
        ("a revert is not out while an older run goes on", Some(9), None, vec![restored()], "waits"),
        (
            "it waits for the first stage",
            Some(9),
            Some("canary"),
            vec![(busy().0, due(9)), past_canary(("OutOfSync", 9)), (piped(&[canary(9), staging(8)], &[]), due(9))],
            "waits waits waits",
        ),
        (
            "the newest release waits for the first stage",
            None,
            Some("canary"),
            vec![busy(), past_canary(("OutOfSync", 9)), (piped(&[staging(9), prod(8)], &[]), due(9))],
            "waits waits Done",
        ),
        (
            "the latest run has the newest release",
            None,
            Some("canary"),
            vec![busy(), past_canary(("Synced", 8))],
            "waits Done",
        ),
        ("an older release is not the newest", None, None, vec![busy(), arrived(8)], "waits waits"),
    ];
    for (rule, revision, stage, looks, want) in cases {
        assert_eq!(answers(revision, stage, &looks), want, "{rule}");
    }
}

#[test]
fn a_revision_that_every_run_of_a_pipeline_carries_arrives_with_the_first() {
    let with_chart = |mut rollout: Rollout| {
        let numbers: Vec<_> = rollout.runs().map(|run| run.number).collect();
        for number in numbers {
            let pin = crate::api::Pin { revision: commit(1), ..Default::default() };
            rollout.status.run_mut(number).unwrap().pins.push(pin);
        }
        (rollout, apps(&[("OutOfSync", 8)]))
    };
    let looks = [
        piped(&[(7, "canary", "Bake"), (5, "prod", "Bake")], &[]),
        piped(&[(7, "canary", "Failed"), (5, "prod", "Bake")], &[]),
        piped(&[(8, "canary", "Bake")], &[(7, "Failed"), (5, "Succeeded")]),
    ];
    assert_eq!(answers(Some(1), None, &looks.map(with_chart)), "waits waits Done");
}

#[test]
fn or_later_follows_the_run_that_superseded_it_and_not_the_latest() {
    let look = |lanes: &[_], history: &[_]| (piped(lanes, history), apps(&[("OutOfSync", 8)]));
    let start = look(&[(7, "staging", "Bake"), (6, "prod", "Turn"), (5, "prod", "Bake")], &[]);
    let overtaken = look(&[(8, "canary", "Failed"), (7, "prod", "Turn"), (5, "prod", "Bake")], &[(6, "Superseded")]);
    let mut wait = begin(&start.0, Some(6), None);
    let Answer::Ended(ending) = answer(&mut wait, &overtaken, None, 0) else { panic!("run 6 has ended") };
    assert!(wait.follow(&ending));
    let then = |outcome| look(&[(8, "canary", "Failed")], &[(7, outcome), (6, "Superseded"), (5, "Succeeded")]);
    let older_done = look(&[(8, "canary", "Failed"), (7, "prod", "Bake")], &[(6, "Superseded"), (5, "Succeeded")]);
    let got =
        [overtaken, older_done, then("Succeeded"), then("Failed")].map(|it| word(answer(&mut wait, &it, None, 0)));
    assert_eq!(got, ["waits", "waits", "Done", "Failed"]);
}

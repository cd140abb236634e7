use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::Kind;
use crate::faults::policy::{BAKE, PROGRESS_DEADLINE, Policy};
use crate::faults::story::{Approval, Drain};
use crate::in_cluster::{Happening, Pods, Step};
use crate::json_api::{APPLICATION, DEPLOYMENT, ROLLOUT, Seen};
use crate::manifests::{deployment, merged};

const SHARING: Policy = Policy { max_unavailable: 3, shares_the_budget: true, ..Policy::PLAIN };
const STEPPED: Policy = Policy { has_steps: true, ..Policy::PLAIN };

/// One team's part of a script.
struct Player {
    record: Record,
    story: Story,
    inside: BTreeMap<String, Inside>,
}

/// Each word is a cluster, and what happens to it:
///
/// - `=VERSION/RUN` is a sync that has ended, `<VERSION/RUN` the same for a rollback, and `&VERSION/RUN` for a
///   cluster that joins. `>VERSION/RUN` is one that is still running, and `?VERSION/RUN` a dry run.
/// - `@VERSION/` is a sync by hand, and `+VERSION/` is set without any.
/// - `!` makes its pods ready, `*` crashes them, and `~` is Argo CD's news of that.
/// - `#READY,ALL` are the pods of its version. `^STEP,RUN` is a person's approval, and `|STEP` lifts that pause.
/// - `%` deletes it, and `$` ends a drain of it.
///
/// A bake's worth of time passes at the word `later`, and a deadline's at `overdue`. `deleted` deletes the rollout.
/// The words `a:`, `b:` and `c:` say whose the next ones are. Those before are every team's.
fn play_as(policy: Policy, script: &str) -> Result<Ruling> {
    let names = ["a:", "b:", "c:"];
    let count = names.iter().filter(|name| script.contains(*name)).count().max(1);
    let mut players = Vec::from_iter((0..count).map(|_| Player::new(policy)));
    let (mut revision, mut turn) = (0, 0..count);
    for word in script.split(' ') {
        match (word, names.iter().position(|name| *name == word)) {
            (_, Some(number)) => turn = number..number + 1,
            ("later", _) => players.iter_mut().for_each(|player| player.record.age(BAKE)),
            ("overdue", _) => players.iter_mut().for_each(|player| player.record.age(PROGRESS_DEADLINE + BAKE)),
            _ => players[turn.clone()].iter_mut().for_each(|player| player.act(word, &mut revision)),
        }
    }
    let evidence = players.iter_mut().zip(names).map(|(Player { record, story, inside }, team)| Evidence {
        team,
        seen: record,
        story,
        inside: std::mem::take(inside).into_values().collect(),
    });
    judge(&Vec::from_iter(evidence), revision)
}

fn play(script: &str) -> Result<Ruling> {
    play_as(Policy::PLAIN, script)
}

#[track_caller]
fn assert_broken(policy: Policy, script: &str, objection: &str) {
    let ruling = play_as(policy, script).expect_err(script).root_cause().to_string();
    assert!(ruling.starts_with(objection), "{script}: {ruling}");
}

impl Player {
    fn new(policy: Policy) -> Self {
        let mut story = Story::new(policy);
        for version in ["v1", "v2", "v2-bad", "v3-fragile", "v4", "v5-crash"] {
            story.commit(version.to_owned(), version.to_owned());
        }
        story.drains.push(Drain { cluster: "prod-9".to_owned(), after_versions: 1, ended: None });
        Self { record: Record::new("f"), story, inside: BTreeMap::new() }
    }

    fn act(&mut self, word: &str, revision: &mut u64) {
        *revision += 1;
        if word == "deleted" {
            let metadata = json!({"name": "f", "uid": "uid", "resourceVersion": revision.to_string()});
            return self.record.add(ROLLOUT, Seen::Deleted(json!({"metadata": metadata})));
        }
        let (cluster, rest) = word.split_at(word.find(|sign| "=<&>?@+!*~#^|%$".contains(sign)).unwrap());
        let (sign, rest) = rest.split_at(1);
        let (version, run) = rest.split_once('/').unwrap_or((self.record.version(cluster), ""));
        let (cluster, version, (first, second)) =
            (cluster.to_owned(), version.to_owned(), rest.split_once(',').unwrap_or((rest, "")));
        match sign {
            "%" => drop(self.story.removals.insert(cluster, *revision)),
            "$" => self.story.drains.push(Drain { cluster, after_versions: usize::MAX, ended: Some(*revision) }),
            "^" => {
                let (step, run) = (first.parse().unwrap(), ["uid", second].map(str::to_owned));
                self.story.approvals.push(Approval { cluster, version, step, run, given: *revision });
            }
            "|" => {
                let what = Happening::Approved(first.parse().unwrap());
                self.inside(&cluster).steps.push(Step { revision: *revision, version, what });
            }
            "#" => {
                let pods = pods(&version, first.parse().unwrap(), second.parse().unwrap(), *revision);
                self.inside(&cluster).pods.push(pods);
            }
            _ => {
                for (kind, object) in changes(&cluster, sign, &version, run) {
                    *revision += 1;
                    let metadata =
                        json!({"name": cluster, "namespace": cluster, "resourceVersion": revision.to_string()});
                    self.record.add(kind, Seen::Applied(merged(object, &json!({"metadata": metadata}))));
                }
            }
        }
    }

    /// A cluster begins on `v1`, unless it is new.
    fn inside(&mut self, cluster: &str) -> &mut Inside {
        let pods = Vec::from_iter((cluster != "prod-new").then(|| pods("v1", 3, 3, 0)));
        self.inside.entry(cluster.to_owned()).or_insert(Inside { cluster: cluster.to_owned(), pods, steps: Vec::new() })
    }
}

fn changes(cluster: &str, sign: &str, version: &str, run: &str) -> Vec<(Kind<'static>, Value)> {
    let app = json!({"spec": {"destination": {"namespace": cluster}}});
    let purpose = match sign {
        "<" => "Rollback",
        "&" => "Join",
        _ => "Release",
    };
    let operation = json!({
        "initiatedBy": {"username": if sign == "@" { "oncall" } else { "echelon" }},
        "info": (["uid", run, "1", purpose].map(|value| json!({"value": value}))),
        "sync": {"revision": version, "dryRun": sign == "?"},
    });
    let (asked, workload) = (merged(app.clone(), &json!({"operation": operation})), deployment("web", version));
    let ready = json!({"status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}});
    match sign {
        "=" | "<" | "&" | "@" => vec![(APPLICATION, asked), (DEPLOYMENT, workload), (APPLICATION, app)],
        ">" => vec![(APPLICATION, asked)],
        "?" => vec![(APPLICATION, asked), (APPLICATION, app)],
        "+" | "*" => vec![(DEPLOYMENT, workload)],
        "~" => vec![(APPLICATION, merged(app, &json!({"status": {"health": {"status": "Progressing"}}})))],
        _ => vec![(DEPLOYMENT, merged(workload, &ready))],
    }
}

fn pods(version: &str, ready: usize, all: usize, revision: u64) -> Pods {
    let spec = deployment("web", version)["spec"]["template"]["spec"].take();
    let pod = |number: usize| {
        let condition = json!({"type": "Ready", "status": if number < ready { "True" } else { "False" }});
        json!({
            "metadata": {"name": number.to_string(), "labels": {"app": "web"}, "resourceVersion": revision.to_string()},
            "spec": spec,
            "status": {"containerStatuses": spec["containers"], "conditions": [condition]},
        })
    };
    Pods::from_list(&Vec::from_iter((0..all).map(pod)))
}

#[test]
fn each_broken_promise_is_named() {
    let good = "canary=v2/2 canary! later prod-1=v2/2 prod-1! prod-2=v2/2";
    assert_eq!(play(good).unwrap(), Ruling { syncs: 3, most_runs: 1, ..Ruling::default() });
    for (promise, script) in [
        ("Order", "canary=v2/2 prod-1=v2/2"),
        ("Budget", "canary=v2/2 canary! later prod-1=v2/2 prod-2=v2/2"),
        ("Drained", "canary=v2/2 canary! later prod-9=v2/2"),
        ("Once", "canary=v2/2 canary=v2/2"),
        ("Stops", "canary=v3-fragile/2 canary! later prod-1=v3-fragile/2 prod-2=v3-fragile/3"),
        ("Proof", "canary=v2/2 canary! prod-1=v2/2"),
        ("Proof", "canary=v2/2 later canary! prod-1=v2/2"),
        ("Proof", "canary=v2/2 canary! canary=v3-fragile/3 later prod-1=v2/2"),
        ("Proof", "canary=v2/2 canary! canary* canary~ later prod-1=v2/2"),
        ("Proof", "canary=v2/2 canary~ canary! canary* later prod-1=v2/2"),
        ("Proof", "canary=v2/2 canary! canary* later canary~ canary?v2/2 prod-1=v2/2"),
    ] {
        assert_broken(Policy::PLAIN, script, promise);
    }
}

#[test]
fn a_crash_that_argo_cd_reports_after_the_bake_is_excused_and_counted() {
    let ruling = play("canary=v2/2 canary! canary* later canary~ prod-1=v2/2").unwrap();
    assert_eq!((ruling.syncs, ruling.excused), (2, 1));
}

#[test]
fn only_a_cluster_that_is_unwell_needs_no_slot() {
    let first = "canary=v2/2 canary! later prod-2=v2/2 prod-2! prod-3=v2/2 prod-3!";
    let second = "canary=v3-fragile/3 canary! later prod-2=v3-fragile/3 prod-3=v3-fragile/3";
    for mishap in ["prod-2*", "prod-3*", "prod-3+v2-bad/"] {
        assert_eq!(play(&format!("{first} {mishap} {second}")).unwrap().syncs, 6);
    }
    assert_broken(Policy::PLAIN, &format!("{first} {second}"), "Budget");
}

#[test]
fn a_dry_run_is_no_sync() {
    assert_eq!(play("canary=v2/2 canary! canary?v2/2 canary?v2/2 prod-1?v2/2").unwrap().syncs, 1);
}

#[test]
fn only_a_rollback_takes_a_cluster_back() {
    let both = "canary=v2/2 canary! later canary=v4/3 canary! later";
    let ruling = play(&format!("{both} prod-1=v2/2 prod-1! prod-1=v4/3 prod-1! prod-1<v2/4")).unwrap();
    assert_eq!((ruling.most_runs, ruling.returns), (2, 1));
    assert_eq!(play(&format!("{both} prod-1@v4/ prod-1=v2/2")).unwrap().returns, 0);
    for back in [
        "prod-1=v4/3 prod-1! prod-1=v2/2",
        "prod-1=v4/3 prod-1! prod-1&v2/4",
        "prod-1=v4/3 prod-1! prod-1+v2/",
        "prod-1=v4/3 prod-1! prod-1@v5-crash/ prod-1=v2/2",
        "prod-1=v4/3 prod-1! prod-1<v2/4 prod-1=v4/5 prod-1! prod-1=v2/2",
    ] {
        assert_broken(Policy::PLAIN, &format!("{both} {back}"), "Onward: prod-1 went back from v4 to v2");
    }
    assert_broken(Policy { on_failure: "Halt", ..Policy::PLAIN }, &format!("{both} canary<v2/4"), "Onward");
}

#[test]
fn rollouts_of_the_budget_take_turns() {
    let script = |rest: &str| format!("canary=v2/2 canary! later {rest}");
    let good = "a: prod-1=v2/2 prod-1! b: prod-1>v2/2 a: prod-2>v2/2";
    assert_eq!(play_as(SHARING, &script(good)).unwrap().shared_syncs, 3);
    for (objection, rest) in [
        ("b: brought v2 to prod-1 while a:", "a: prod-1>v2/2 b: prod-1=v2/2"),
        ("b: brought v2 to prod-1 while a:", "a: prod-1>v2/2 b: prod-1&v2/2"),
        ("b: brought v2 to prod-1 while a:", "a: prod-1=v2/2 b: prod-1=v2/2 a: prod-1! prod-2=v2/2"),
        ("b: brought v2 to prod-1 while a:", "a: prod-1=v2/2 b: prod-1=v2/2 a: prod-1^4,2 prod-1!"),
        ("c: brought v2 to prod-3 while {", "a: prod-1>v2/2 b: prod-2>v2/2 c: prod-3=v2/2"),
        ("b: brought v2 to prod-3 while {", "a: prod-1>v2/2 prod-2>v2/2 b: prod-3=v2/2"),
    ] {
        assert_broken(SHARING, &script(rest), &format!("Shared budget: {objection}"));
        play_as(Policy { shares_the_budget: false, ..SHARING }, &script(rest)).unwrap();
    }
}

#[test]
fn what_the_budget_does_not_count_takes_no_turn() {
    for rest in [
        "a: canary>v4/3 b: canary>v4/3",
        "a: prod-1>v2/2 b: prod-1<v1/2",
        "a: prod-1>v2/2 deleted b: prod-1=v2/2",
        "a: prod-1>v2/2 prod-2>v2/2 prod-2% b: prod-3=v2/2",
        "a: prod-1>v2/2 overdue b: prod-1=v2/2",
        "a: prod-1=v2/2 b: prod-1=v2/2 a: prod-1^4,3 prod-1! prod-2=v2/3",
    ] {
        play_as(SHARING, &format!("canary=v2/2 canary! later {rest}")).expect(rest);
    }
}

#[test]
fn a_cluster_at_a_step_keeps_its_slot_until_its_run_ends() {
    let at_a_step = "canary=v2/2 canary! later prod-1=v2/2";
    assert_broken(STEPPED, &format!("{at_a_step} prod-2=v2/2"), "Budget");
    play_as(STEPPED, &format!("{at_a_step} prod-2=v2/3")).unwrap();
}

#[test]
fn no_step_is_passed_unapproved() {
    let canary = "canary=v2/2 canary#1,1 canary|2 canary#2,2 canary|4 canary#3,3 canary! later";
    let first = "prod-1=v2/2 prod-1#1,1 prod-1^2,2 prod-1|2 prod-1#2,2";
    let whole = format!("{canary} {first} prod-1^4,2 prod-1|4 prod-1#3,3 prod-1!");
    let ruling = play_as(STEPPED, &whole).unwrap();
    assert_eq!((ruling.steps, ruling.approved_steps), (4, 2));
    for (objection, script) in [
        ("2 in prod-1", format!("{canary} prod-1=v2/2 prod-1#1,1 prod-1|2 prod-1#2,2")),
        ("2 in prod-1", format!("{canary} prod-1=v2/2 prod-1#1,1 prod-1#1,2")),
        ("2 in prod-1", format!("{canary} prod-1=v2/2 prod-1#1,1 prod-1|2 prod-1^2,2 prod-1#2,2")),
        ("2 in prod-1", format!("{canary} prod-1@v2/ prod-1#1,1 prod-1|2 prod-1#2,2")),
        ("4 in prod-1", format!("{canary} {first} prod-1|4 prod-1#3,3")),
        ("2 in prod-2", format!("{whole} prod-2=v2/2 prod-2#1,1 prod-2|2 prod-2#2,2")),
    ] {
        assert_broken(STEPPED, &script, &format!("Steps: v2 passed step {objection} unapproved"));
    }
    for unasked in [
        "prod-2&v2/2 prod-2#1,1 prod-2|2 prod-2#2,2",
        "prod-2=v2/2 prod-2#1,1 prod-2$ prod-2|2 prod-2#2,2",
        "prod-2<v2/2 prod-2#0,3",
        "prod-new=v2/2 prod-new#0,3",
    ] {
        assert_eq!(play_as(STEPPED, &format!("{whole} {unasked}")).expect(unasked).approved_steps, 2);
    }
}

#[test]
fn a_bad_release_gets_no_further_than_its_step() {
    let held = "canary=v2-bad/2 canary#0,1 canary=v5-crash/3 canary#1,1 canary#0,1";
    assert_eq!(play_as(STEPPED, held).unwrap().stopped, 2);
    for (version, script) in [
        ("v2-bad", "canary=v2-bad/2 canary#0,1 canary#0,2"),
        ("v2-bad", "canary<v2-bad/2 canary#0,1 canary#0,3"),
        ("v5-crash", "canary=v5-crash/2 canary#1,1 canary#0,1 canary|2 canary#1,2"),
    ] {
        assert_broken(STEPPED, script, &format!("Steps: {version} passed step 2 in canary with 0 of 1 pods ready"));
    }
    // No controller can know of a crash that comes after its approval.
    play_as(STEPPED, "canary=v5-crash/2 canary#1,1 canary|2 canary#0,1 canary#0,2").unwrap();
}

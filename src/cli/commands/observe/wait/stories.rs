//! Waits on what the planner itself stores, judged by what the simulated clusters run.

use super::answer::Answer;
use super::decide::decide;
use super::observation::Observation;
use super::state::Wait;
use crate::cli::exit::Exit;
use crate::model::App;
use crate::sim::scenario::{Change, Flaw, Fleet, Scenario};
use crate::view::fixtures::{stored, story};

/// Looks come ten seconds apart, so an ending that needs patience must be the same on this many in a row.
const PATIENCE: usize = 2;

struct Job {
    commit: usize,
    wait: Wait,
    last: Option<(Answer, usize)>,
    outcome: Option<Exit>,
}

impl Job {
    fn look(&mut self, s: &Scenario, or_later: bool) {
        let (rollout, run_apps) = stored(s);
        let mut apps =
            Vec::from_iter(s.world.apps.iter().map(|app| App { seen: Default::default(), ..app.object.clone() }));
        apps.sort_by(|a, b| a.name.cmp(&b.name));
        let apps = self.wait.needs_apps(&rollout, Some(&run_apps)).then_some(apps.as_slice());
        let observation =
            Observation { rollout: &rollout, run_apps: Some(&run_apps), apps, editors: None, now: s.world.now() };
        let answer = decide(&mut self.wait, &observation).unwrap();
        let times = self.last.take().filter(|(last, _)| *last == answer).map_or(1, |(_, times)| times + 1);
        match &answer {
            Answer::Unless(..) if times < PATIENCE => {}
            Answer::Ended(ending) | Answer::Unless(ending, _) if !(or_later && self.wait.follow(ending)) => {
                self.outcome = Some(ending.outcome);
            }
            _ => {}
        }
        self.last = Some((answer, times));
    }
}

/// Commits land `minutes` apart, and a wait begins after each. Returns how each wait ended.
fn outcomes(flaws: &[Option<(Flaw, &str)>], minutes: usize, stage: Option<&str>, or_later: bool) -> String {
    let (mut s, mut jobs) = (story(""), Vec::<Job>::new());
    let revision = |commit: usize| format!("{commit:07}");
    for tick in 0..(flaws.len() * minutes + 80) * 6 {
        if let Some(flaw) = flaws.get(jobs.len()).filter(|_| tick % (minutes * 6) == 0) {
            let (commit, name) = (jobs.len() + 1, revision(jobs.len() + 1));
            s.commit(flaw.map_or(Change::to(&name), |(flaw, cluster)| Change::flawed(&name, flaw).only_in(cluster)));
            let wait = Wait::new(&stored(&s).0, name.parse().ok(), stage.map(str::to_owned));
            jobs.push(Job { commit, wait, last: None, outcome: None });
        }
        for job in jobs.iter_mut().filter(|job| job.outcome.is_none()) {
            job.look(&s, or_later);
            let has = s.runs(stage.unwrap_or("prod")).parse::<usize>().unwrap_or(0);
            assert!(
                job.outcome != Some(Exit::Done) || has >= job.commit,
                "commit {} is not out: {:?}",
                job.commit,
                job.last
            );
        }
        s.run("10s");
    }
    let word = |job: &Job| job.outcome.map_or("waits".to_owned(), |outcome| format!("{outcome:?}"));
    Vec::from_iter(jobs.iter().map(word)).join(" ")
}

#[test]
fn on_a_busy_branch_each_wait_ends_with_its_own_commit_or_a_later_one() {
    let good = [None; 5];
    assert_eq!(outcomes(&good, 7, None, false), "Done Done Superseded Superseded Done");
    assert_eq!(outcomes(&good, 7, Some("canary"), false), "Done Done Done Done Done");
    assert_eq!(outcomes(&good, 2, Some("canary"), false), "Done Superseded Done Superseded Done");
    for (minutes, stage) in [(7, None), (2, None), (2, Some("staging"))] {
        assert_eq!(outcomes(&good, minutes, stage, true), "Done Done Done Done Done", "{minutes} {stage:?}");
    }
}

#[test]
fn a_failure_ends_the_waits_for_that_run_and_the_newer_ones_only() {
    let bad_in = |cluster| Some((Flaw::Degraded, cluster));
    assert_eq!(outcomes(&[None, bad_in("canary")], 7, None, true), "Done Failed");
    assert_eq!(outcomes(&[bad_in("prod"), None, None], 7, None, true), "Failed Failed Failed");
}

#[test]
fn a_wait_takes_the_dry_commit_of_a_hydrated_fleet() {
    let mut s = Scenario::hydrated(Fleet::of("canary prod").with_a_branch_for_each_env(), "");
    let job = |s: &Scenario, dry: &str| Job {
        commit: 0,
        wait: Wait::new(&stored(s).0, dry.parse().ok(), None),
        last: None,
        outcome: None,
    };
    // Neither commit changes the canary, so only production's branch can tell which of them needs a run.
    for (dry, change, runs) in [("d2", Some(Change::to("p2")), 2), ("d3", None, 2)] {
        let mut job = job(&s, dry);
        s.hydrate("canary", dry, None);
        (0..5).for_each(|_| job.look(s.run("10s"), false));
        assert_eq!(job.outcome, None, "{:?}", job.last);
        s.hydrate("prod", dry, change);
        while job.outcome.is_none() {
            job.look(s.run("1s"), false);
            assert!(job.last.as_ref().unwrap().1 < 300, "{:?}", job.last);
        }
        assert_eq!((job.outcome, s.versions().as_str(), s.run_number()), (Some(Exit::Done), "v1 p2", runs));
    }

    s.edit_hydration("prod", |it| it.hydrate_to = Some("prod-next".into()));
    let apps = Vec::from_iter(s.world.apps.iter().map(|app| app.object.clone()));
    let rollout = stored(&s).0;
    let observation =
        Observation { rollout: &rollout, run_apps: None, apps: Some(&apps), editors: None, now: s.world.now() };
    let refusal = decide(&mut job(&s, "d3").wait, &observation).unwrap_err().to_string();
    assert!(refusal.contains("prod-web has hydrateTo"), "{refusal}");
}

//! The judge objects to what a faulty planner would do with several runs. Each fault is planted in the timeline.

use std::sync::Arc;

use super::{Invariant, Judge, Ruling};
use crate::api::request::Verb;
use crate::api::status::{Outcome, RolloutStatus, StageState};
use crate::sim::scenario::*;

const SPEC: &str = "
onNewRelease: Pipeline
onFailure: RollbackFailed
stages: [{name: canary, env: canary}, {name: prod, env: prod, bake: 1h}]";

struct Court {
    s: Scenario,
    judge: Judge,
}

impl Court {
    /// Run 2 bakes v2 in prod.
    fn new() -> Self {
        Self::of(Fleet::standard(), SPEC)
    }

    fn of(fleet: Fleet, spec: &str) -> Self {
        let mut court = Self { s: Scenario::unstarted(fleet, spec, Timing::default()), judge: Judge::default() };
        court.hear(|_| {}).unwrap();
        court.s.release("v2");
        court.hear(|_| {}).unwrap();
        court
    }

    /// Rules on ten minutes, of which each fact first goes through `plant`.
    fn hear(&mut self, plant: impl Fn(&mut Fact)) -> Ruling {
        let (world, end) = (&mut self.s.world, span("10m"));
        let end = world.now() + end;
        self.judge.review(world)?;
        while world.step(end) {
            world.timeline[self.judge.read..].iter_mut().for_each(|(_, fact)| plant(fact));
            self.judge.review(world)?;
        }
        world.agenda.now = end;
        Ok(())
    }
}

/// The story passes as it is, and breaks the invariant once the fault is planted.
#[track_caller]
fn objects(invariant: Invariant, story: impl Fn(&mut Court), plant: impl Fn(&mut Fact)) {
    let [mut sound, mut faulty] = [(); 2].map(|()| Court::new());
    story(&mut sound);
    sound.hear(|_| {}).unwrap();
    story(&mut faulty);
    let violation = faulty.hear(plant).unwrap_err();
    assert_eq!(violation.invariant, invariant, "{violation}");
}

fn in_status(edit: impl Fn(&mut RolloutStatus)) -> impl Fn(&mut Fact) {
    move |fact| {
        if let Fact::Status { status, .. } = fact {
            edit(Arc::make_mut(status));
        }
    }
}

fn a_bad_commit(court: &mut Court) {
    court.s.commit(Change::flawed("v3", Flaw::Degraded));
}

fn a_run_behind(court: &mut Court) {
    court.s.release("v3");
    court.hear(|_| {}).unwrap();
}

#[test]
fn an_older_run_may_not_sync_a_cluster_that_a_newer_one_has_had() {
    let story = |court: &mut Court| {
        a_run_behind(court);
        court.s.release("v4");
    };
    objects(Invariant::Forward, story, |fact| {
        if let Fact::SyncRequested { id, target, .. } = fact {
            (id.run, target.revisions) = (2, ["v2".to_owned()].into());
        }
    });
}

#[test]
fn a_run_may_not_enter_a_stage_that_an_older_one_is_in() {
    let enters = in_status(|status| {
        if status.stages[0].state == StageState::Passed {
            status.stages[1].state = StageState::Progressing;
        }
    });
    objects(Invariant::Order, |court| _ = court.s.release("v3"), enters);
}

#[test]
fn an_earlier_run_that_succeeds_is_held_to_the_bake_of_its_last_stage() {
    let succeeds = in_status(|status| {
        if let Some(mut earlier) = status.earlier_runs.pop() {
            earlier.run.outcome = Some(Outcome::Succeeded);
            status.history.insert(0, earlier.run);
        }
    });
    objects(Invariant::Proof, |court| _ = court.s.release("v3"), succeeds);
}

#[test]
fn a_failure_must_stop_the_newer_runs() {
    let story = |court: &mut Court| {
        a_run_behind(court);
        court.s.act(Action::Request(0, Verb::Abort, "2/only".into()));
    };
    objects(Invariant::Stops, story, in_status(|status| status.run.iter_mut().for_each(|run| run.outcome = None)));
}

#[test]
fn a_failure_may_not_stop_an_older_run() {
    let stops = in_status(|status| {
        let has_failed = status.run.as_ref().is_some_and(|run| run.is_halted());
        if let Some(mut earlier) = status.earlier_runs.pop_if(|_| has_failed) {
            earlier.run.outcome = Some(Outcome::Failed);
            status.history.insert(0, earlier.run);
        }
    });
    objects(Invariant::Cause, a_bad_commit, stops);
}

#[test]
fn a_rollback_may_not_go_past_what_an_older_run_has_passed() {
    objects(Invariant::Rollback, a_bad_commit, |fact| match fact {
        Fact::SyncRequested { target, .. } if target.revisions[0] == "v2" => {
            target.revisions = ["v1".to_owned()].into()
        }
        _ => {}
    });
}

#[test]
fn a_stage_may_not_pass_on_a_cluster_that_a_newer_run_has_synced() {
    let story = |court: &mut Court| {
        let stages = "[{name: canary, env: canary}, {name: all, bake: 25m, clusters: {splitBy: {key: region}}}]";
        let fleet = Fleet::of("prod-1:region=a canary:region=b prod-2:region=b");
        *court = Court::of(fleet, &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
        a_run_behind(court);
        court.s.label("prod-2", "echelon.dev/skip=true");
    };
    let passes = in_status(|status| {
        let superseded = status.history.iter_mut().filter(|run| run.outcome == Some(Outcome::Superseded));
        superseded.for_each(|run| run.outcome = Some(Outcome::Succeeded));
    });
    objects(Invariant::Proof, story, passes);
}

//! Rollouts and runs for unit tests.

use chrono::{DateTime, TimeDelta};
use serde_json::{Value, json};

use super::invocation::Invocation;
use super::rollout::Rollout;
use super::run_apps::RunApps;
use crate::api::status::WaitReason;
use crate::model::Time;
use crate::sim::scenario::{Fleet, Scenario};

/// Seconds from the moment at which a test looks.
pub fn at(seconds: i64) -> Time {
    DateTime::from_timestamp(1_800_000_000, 0).unwrap() + TimeDelta::seconds(seconds)
}

pub fn invocation() -> Invocation {
    Invocation { program: "echelon", kubeconfig: None, context: None, namespace: "argocd".into() }
}

/// `web`, with this status.
pub fn rollout(status: Value) -> Rollout {
    Rollout {
        name: "web".into(),
        namespace: "argocd".into(),
        status: serde_json::from_value(status).unwrap(),
        ..Rollout::default()
    }
}

/// The commit of a run, unless a test gives it another.
pub fn commit(run: u32) -> String {
    format!("{run}f2a1bc{}", "0".repeat(33))
}

/// A run that began ten minutes ago, with the fields of each patch set over it.
pub fn run(number: u32, patches: &[Value]) -> Value {
    let pin =
        json!({"repository": "https://git.example.com/shop.git", "targetRevision": "main", "revision": commit(number)});
    let mut run = json!({"number": number, "startedAt": at(-600), "pins": [pin]});
    for (key, value) in patches.iter().flat_map(|patch| patch.as_object().unwrap()) {
        run[key] = value.clone();
    }
    run
}

/// A rollout with the stages canary, staging and prod. Its runs are given newest first, each as its number, its
/// stage, and either what it waits for or `Failed`.
pub fn pipeline(lanes: &[(u32, &str, &str)]) -> Rollout {
    const STAGES: [&str; 3] = ["canary", "staging", "prod"];
    let lane = |&(number, at_stage, doing): &(u32, &str, &str)| {
        let here = STAGES.iter().position(|name| *name == at_stage).unwrap();
        let stage = |(position, name): (usize, &&str)| {
            let (state, done) = match doing {
                _ if position < here => ("Passed", 2),
                _ if position > here || doing == "Turn" => return json!({"name": name, "matched": 2}),
                "Bake" => ("Baking", 2),
                "Failed" => ("Failed", 0),
                _ => ("Progressing", 0),
            };
            let ended = (position < here).then(|| at(-200));
            json!({"name": name, "state": state, "matched": 2, "quota": 2, "done": done, "startedAt": at(-500), "endedAt": ended})
        };
        let (end, reason) = match doing {
            "Failed" => (json!({"outcome": "Failed", "endedAt": at(-100)}), "Retry"),
            reason => (json!({}), reason),
        };
        json!({
            "run": run(number, &[end]), "stage": at_stage,
            "stages": Vec::from_iter(STAGES.iter().enumerate().map(stage)),
            "message": format!("run {number}, stage {at_stage}: {doing}"),
            "waitingOn": {"reason": reason, "since": at(-100), "stage": (doing == "Approval").then_some(at_stage)},
        })
    };
    let all: Vec<_> = lanes.iter().map(lane).collect();
    let has_failed = lanes[0].2 == "Failed";
    let urgency = |lane: &&Value| serde_json::from_value::<WaitReason>(lane["waitingOn"]["reason"].clone()).unwrap();
    let speaker = if has_failed { &all[0] } else { all.iter().rev().min_by_key(urgency).unwrap() };
    let mut status = all[0].clone();
    (status["message"], status["waitingOn"]) = (speaker["message"].clone(), speaker["waitingOn"].clone());
    if *speaker != all[0] {
        status["waitingOn"]["run"] = speaker["run"]["number"].clone();
    }
    status["phase"] = json!(if has_failed { "Failed" } else { "Waiting" });
    status["earlierRuns"] = json!(all[1..]);
    rollout(status)
}

/// Three stages of one cluster each under `Pipeline`, in which each bake is longer than the one before.
pub fn story(prod: &str) -> Scenario {
    let spec = format!(
        "{{onNewRelease: Pipeline, onFailure: RollbackAll, stages: [{{name: canary, env: canary, bake: 5m}},
          {{name: staging, env: staging, bake: 10m}}, {{name: prod, env: prod, bake: 20m, {prod}}}]}}"
    );
    Scenario::new(Fleet::of("canary staging prod"), &spec)
}

/// The rollout of a story, as the command line would read it.
pub fn stored(scenario: &Scenario) -> (Rollout, RunApps) {
    let (hub, stored) = (&scenario.world.hub, &scenario.world.hub.rollouts[scenario.rollout]);
    let rollout = Rollout {
        annotations: stored.object.metadata.annotations.clone().unwrap_or_default(),
        spec: json!(stored.object.spec),
        status: (*stored.status).clone(),
        ..rollout(json!({}))
    };
    let rosters = rollout.lanes().map(|lane| hub.roster(&lane.run.roster).unwrap().clone());
    let run_apps = RunApps::new(rosters.collect(), &rollout.status).unwrap();
    (rollout, run_apps)
}

//! What is kept on a rollout. Whatever is read from there then goes through a plan in mid-run.

use std::cell::RefCell;
use std::io::Write;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use chrono::TimeDelta;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::{Value, json};

use super::Tried;
use crate::api::selector::Labels;
use crate::api::status::RolloutStatus;
use crate::api::validate;
use crate::model::Time;
use crate::sim::rehearsal::invent;
use crate::sim::{Action, Change, Timing, World};
use crate::store::packed;
use crate::store::{Rollout, format};

thread_local! {
    static WORLDS: RefCell<[World; 2]> = RefCell::new([in_mid_run(), with_two_runs()]);
}

/// Three clusters, whose rollout has these stages and is about to hear of a commit.
fn world(on_new_release: &str, canary: Value, mut prod: Value) -> World {
    prod["checks"] = json!([{"name": "up", "webhook": {"url": "http://a.test/${app}"}}]);
    let spec = json!({
        "sourceRef": {"name": "web"},
        "onNewRelease": on_new_release,
        "onFailure": "RollbackAll",
        "drift": "Repair",
        "requeue": {"selector": {"matchLabels": {"drained": "true"}}, "attempts": 2},
        "stages": [canary, prod],
    });
    let spec = serde_json::from_value(spec).unwrap();
    let fleet = invent::fleet(&validate::resolve(&spec, None).unwrap(), 3, 1);
    let mut world = World::new(fleet, Timing::default(), Time::UNIX_EPOCH + TimeDelta::days(21_000), 0);
    world.add_rollout("web", spec);
    world.act_after(TimeDelta::minutes(1), Action::Commit(Change::to("v2")));
    world
}

fn step_until(world: &mut World, is_reached: impl Fn(&RolloutStatus) -> bool) {
    let limit = world.now() + TimeDelta::hours(1);
    while !is_reached(&world.hub.rollouts[0].status) {
        assert!(world.step(limit));
    }
}

/// Of three clusters one is done, one in flight and one pending.
fn in_mid_run() -> World {
    let canary = json!({"name": "canary", "maxClusters": 1, "bake": "1s"});
    let mut world = world("Restart", canary, json!({"name": "prod", "workloads": {}}));
    step_until(&mut world, |status| status.stages.get(1).is_some_and(|stage| stage.in_flight > 0));
    world
}

/// One run waits at an in-cluster step in production, and the next is on its way to the canary.
fn with_two_runs() -> World {
    let stage = |env: &str, hold: &str| json!({"name": env, "clusters": {"selector": {"matchLabels": {"env": env}}}, "workloads": {"stepHold": hold}});
    let mut world = world("Pipeline", stage("canary", "0s"), stage("prod", "1h"));
    step_until(&mut world, |status| status.workloads.iter().any(|workload| workload.pause_ends.is_some()));
    world.act_after(TimeDelta::seconds(1), Action::Commit(Change::to("v3")));
    step_until(&mut world, |status| !status.earlier_runs.is_empty() && status.stages[0].in_flight > 0);
    world
}

/// In each world: plans twice, the second time on the first one's status, and then undoes `tamper`.
fn plan_after(tamper: impl Fn(&mut World)) {
    WORLDS.with_borrow_mut(|worlds| {
        for world in worlds {
            let (stored, rosters) = (world.hub.rollouts[0].clone(), world.hub.rosters.clone());
            tamper(world);
            let status = world.plan(0, &mut Default::default()).unwrap().status;
            assert!(packed::unpack(&status.packed).is_ok() || status.packed == reconciler(world).status.packed);
            reconciler(world).status = Arc::new(status);
            world.plan(0, &mut Default::default());
            (reconciler(world).status, reconciler(world).known.object) = (stored.status, stored.object);
            world.hub.rosters = rosters;
        }
    });
}

fn reconciler(world: &mut World) -> &mut crate::sim::Reconciler {
    &mut world.controller.as_mut().unwrap().reconcilers[0]
}

/// Lines of `VERB=VALUE`.
pub fn annotations(text: &str) -> Tried {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let annotations = Labels::from_iter(pairs.map(|(verb, value)| (format!("echelon.dev/{verb}"), value.to_owned())));
    plan_after(|world| {
        Arc::make_mut(&mut reconciler(world).known.object).metadata.annotations = Some(annotations.clone());
    });
    Some(())
}

/// The states of the oldest run that is under way, in any format.
pub fn packed(bytes: &[u8]) -> Tried {
    let mut tried = None;
    for format in ["1", "1z", "2", "2z"] {
        let packed = format!("{format}:{}", BASE64.encode(bytes));
        if let Ok(entries) = packed::unpack(&packed) {
            assert_eq!(packed::unpack(&packed::pack(&entries)), Ok(entries));
            plan_after(|world| *oldest_packed(Arc::make_mut(&mut reconciler(world).status)) = packed.clone());
            tried = Some(());
        }
    }
    tried
}

fn oldest_packed(status: &mut RolloutStatus) -> &mut String {
    status.earlier_runs.last_mut().map_or(&mut status.packed, |earlier| &mut earlier.packed)
}

/// A roster's JSON. Damage to the compression around it would never get past the checksum.
pub fn roster(json: &[u8]) -> Tried {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(json).unwrap();
    let roster = Arc::new(format::decode(&encoder.finish().unwrap(), &[])?);
    assert_eq!(format::decode(&format::encode(&roster), &[]).as_ref(), Some(&*roster));
    plan_after(|world| world.hub.rosters.values_mut().for_each(|stored| *stored = roster.clone()));
    Some(())
}

pub fn status(json: &str) -> Tried {
    let rollout = Rollout::decode(&format!(r#"{{"status": {json}}}"#));
    let status = Arc::new(rollout.status);
    rollout.status_error.is_none().then(|| plan_after(|world| reconciler(world).status = status.clone()))
}

/// The seeds without a suffix are of format 1.
#[test]
#[ignore = "writes the seeds that come from a run"]
fn capture_seeds() {
    use std::io::Read;
    for (suffix, world) in [("one-run", in_mid_run()), ("two-runs", with_two_runs())] {
        let mut status = RolloutStatus::clone(&world.hub.rollouts[0].status);
        let mut roster = Vec::new();
        let encoded = format::encode(world.hub.roster_of(&status).unwrap());
        flate2::read::ZlibDecoder::new(&encoded[..]).read_to_end(&mut roster).unwrap();
        let packed = BASE64.decode(oldest_packed(&mut status).split_once(':').unwrap().1).unwrap();
        for (parser, bytes) in [("status", json!(status).to_string().into()), ("roster", roster), ("packed", packed)] {
            std::fs::write(format!("fuzz/seeds/{parser}-{suffix}"), [parser.as_bytes(), b"\n", &bytes].concat())
                .unwrap();
        }
    }
}

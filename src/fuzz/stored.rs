//! What is kept on a rollout. Whatever is read from there then goes through a plan in mid-run.

use std::cell::RefCell;
use std::io::Write;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use chrono::TimeDelta;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::json;

use crate::api::validate;
use crate::model::Time;
use crate::sim::rehearsal::invent;
use crate::sim::{Action, Change, Timing, World};
use crate::store::packed;
use crate::store::{Rollout, format};

thread_local! {
    static WORLD: RefCell<World> = RefCell::new(in_mid_run());
}

/// Of three clusters one is done, one in flight and one pending.
fn in_mid_run() -> World {
    let spec = json!({
        "sourceRef": {"name": "web"},
        "onFailure": "RollbackAll",
        "drift": "Repair",
        "requeue": {"selector": {"matchLabels": {"drained": "true"}}, "attempts": 2},
        "stages": [
            {"name": "canary", "maxClusters": 1, "bake": "1s"},
            {"name": "prod", "workloads": {}, "checks": [{"name": "up", "webhook": {"url": "http://a.test/${app}"}}]},
        ],
    });
    let spec = serde_json::from_value(spec).unwrap();
    let fleet = invent::fleet(&validate::resolve(&spec, None).unwrap(), 3, 1);
    let mut world = World::new(fleet, Timing::default(), Time::UNIX_EPOCH + TimeDelta::days(21_000), 0);
    world.add_rollout("web", spec);
    world.act_after(TimeDelta::minutes(1), Action::Commit(Change::to("v2")));
    while world.hub.rollouts[0].status.stages.get(1).is_none_or(|stage| stage.in_flight == 0) {
        assert!(world.step(Time::MAX_UTC));
    }
    world
}

/// Plans twice, the second time on the first one's status, and then undoes `tamper`.
fn plan_after(tamper: impl FnOnce(&mut World)) {
    WORLD.with_borrow_mut(|world| {
        let (stored, rosters) = (world.hub.rollouts[0].clone(), world.hub.rosters.clone());
        tamper(world);
        let status = world.plan(0, &mut Default::default()).unwrap().status;
        assert!(packed::unpack(&status.packed).is_ok() || status.packed == reconciler(world).status.packed);
        reconciler(world).status = Arc::new(status);
        world.plan(0, &mut Default::default());
        (reconciler(world).status, reconciler(world).known.object) = (stored.status, stored.object);
        world.hub.rosters = rosters;
    });
}

fn reconciler(world: &mut World) -> &mut crate::sim::Reconciler {
    &mut world.controller.as_mut().unwrap().reconcilers[0]
}

/// Lines of `VERB=VALUE`.
pub fn annotations(text: &str) {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let annotations = pairs.map(|(verb, value)| (format!("echelon.dev/{verb}"), value.to_owned())).collect();
    plan_after(|world| Arc::make_mut(&mut reconciler(world).known.object).metadata.annotations = Some(annotations));
}

pub fn packed(bytes: &[u8]) {
    for format in ["1", "1z", "2", "2z"] {
        let packed = format!("{format}:{}", BASE64.encode(bytes));
        if let Ok(entries) = packed::unpack(&packed) {
            assert_eq!(packed::unpack(&packed::pack(&entries)), Ok(entries));
            plan_after(|world| Arc::make_mut(&mut reconciler(world).status).packed = packed);
        }
    }
}

/// A roster's JSON. Damage to the compression around it would never get past the checksum.
pub fn roster(json: &[u8]) {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(json).unwrap();
    if let Some(roster) = format::decode(&encoder.finish().unwrap(), &[]) {
        assert_eq!(format::decode(&format::encode(&roster), &[]).as_ref(), Some(&roster));
        let roster = Arc::new(roster);
        plan_after(|world| world.hub.rosters.values_mut().for_each(|stored| *stored = roster.clone()));
    }
}

pub fn status(json: &str) {
    let rollout = Rollout::decode(&format!(r#"{{"status": {json}}}"#));
    if rollout.status_error.is_none() {
        plan_after(|world| reconciler(world).status = Arc::new(rollout.status));
    }
}

#[test]
#[ignore = "writes the seeds that come from a run"]
fn capture_seeds() {
    use std::io::Read;
    let world = in_mid_run();
    let status = &world.hub.rollouts[0].status;
    let mut roster = Vec::new();
    let encoded = format::encode(world.hub.roster_of(status).unwrap());
    flate2::read::ZlibDecoder::new(&encoded[..]).read_to_end(&mut roster).unwrap();
    let packed = BASE64.decode(&status.packed["1:".len()..]).unwrap();
    for (parser, bytes) in [("status", json!(status).to_string().into()), ("roster", roster), ("packed", packed)] {
        std::fs::write(format!("fuzz/seeds/{parser}"), [parser.as_bytes(), b"\n", &bytes].concat()).unwrap();
    }
}

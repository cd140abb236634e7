//! The settings and requests that few teams use.

use fastrand::Rng;
use serde_json::{Value, json};

use super::chaos::Chaos;
use super::draw::{self, Draw, ENVIRONMENTS, Template};
use crate::api::request::{Approval, Return, Undo, Verb};
use crate::sim::{Action, World};

/// Keeps these draws apart from the seed's others.
const STREAM: u64 = 0x7261_7265;

pub struct Rare {
    random: Rng,
}

impl Rare {
    /// One trial in five has a few of the settings, and some of the requests.
    pub fn draw(seed: u64, spec: &mut Value, template: &Template) -> Option<Self> {
        let mut random = Rng::with_seed(seed ^ STREAM);
        if !random.one_in(5) {
            return None;
        }
        if random.one_in(3) {
            spec.as_object_mut()?.remove("sourceRef");
            spec["applicationSelector"] = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
        }
        if random.one_in(3) {
            spec["historyLimit"] = json!(4);
        }
        if random.one_in(3) {
            // Argo CD fails a wave whose CloneSet is updating, so without retries no release would pass.
            let has_waves = template.blueprints.iter().any(|blueprint| blueprint.is_in_later_wave);
            spec["sync"]["retry"] = json!({"limit": random.pick(if has_waves { &[2, 3, 5] } else { &[0, 1, 3] })});
        }
        if random.one_in(6) {
            spec["sync"]["allowEmpty"] = json!(true);
        }
        if random.one_in(3) {
            spec["rollback"]["prune"] = json!(random.bool());
        }
        spec["stages"].as_array_mut()?.iter_mut().for_each(|stage| set_apart(&mut random, stage));
        Some(Self { random })
    }

    pub fn next(&mut self, chaos: &mut Chaos, world: &World) -> Option<Action> {
        let (random, status) = (&mut self.random, &world.hub.rollouts[0].status);
        let run = status.run.as_ref()?.number;
        let request =
            |verb, argument: &dyn ToString| Action::Request(0, verb, format!("{run}/{}", argument.to_string()));
        let cluster = random.choice(world.cluster_ids.keys())?.clone();
        Some(match random.u32(..16) {
            _ if chaos.spec["paused"] == true && random.bool() => Self::resume(chaos)?,
            0 => {
                chaos.spec["paused"] = json!(true);
                chaos.edit()?
            }
            1 => request(
                Verb::Rollback,
                &Return { to: Some(random.choice(&status.history)?.number), ..Return::default() },
            ),
            2 => request(Verb::Rollback, &Return { prune: Some(random.bool()), ..Return::default() }),
            3 => request(Verb::Undo, &Undo { cluster, revision: None, dry_run: true }),
            4..7 => {
                let stage = status.stages.iter().find(|stage| stage.in_flight > 0)?.name.clone();
                request(Verb::Approve, &Approval { stage, step: Some(random.u16(1..4)), cluster: Some(cluster) })
            }
            7 => request(Verb::Undo, &Undo { cluster, revision: Some(random.i64(1..4)), dry_run: false }),
            _ => return None,
        })
    }

    /// No request ends a pause that is in the spec.
    pub fn resume(chaos: &mut Chaos) -> Option<Action> {
        chaos.spec.as_object_mut()?.remove("paused")?;
        chaos.edit()
    }
}

/// Gives a stage its own values for what it otherwise inherits.
fn set_apart(random: &mut Rng, stage: &mut Value) {
    for (field, values) in
        [("minHealthy", ["0s", "30s"]), ("maxDegraded", ["20s", "1m"]), ("progressDeadline", ["6m", "8m"])]
    {
        if random.one_in(4) {
            stage[field] = json!(random.pick(&values));
        }
    }
    if random.one_in(6) {
        stage["windows"] = draw::recurring(random);
        if let Some(window) = stage["windows"][0].as_object_mut().filter(|window| window["timeZone"] == "UTC") {
            window.remove("timeZone");
            window.insert("timeZoneFrom".to_owned(), json!(draw::ZONE));
        }
    }
    if random.one_in(6) {
        stage["requeue"] = draw::requeue(random);
    }
    let selector = stage.pointer_mut("/clusters/selector").filter(|_| random.bool());
    if let Some(selector) = selector {
        let others = ENVIRONMENTS.into_iter().filter(|env| selector["matchLabels"]["env"] != *env);
        let others = Vec::from_iter(others);
        *selector = json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": others}]});
    }
}

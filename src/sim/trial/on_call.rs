//! What people do in an incident: every kind of request, in any order, also while the controller is down.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::{Value, json};

use super::chaos::{Chaos, Kind};
use super::draw::Draw;
use crate::api::request::Verb;
use crate::sim::{Action, Change, World};

pub struct OnCall {
    random: Rng,
}

impl OnCall {
    /// One trial in three has someone on call, and the settings that they need.
    pub fn draw(seed: u64, spec: &mut Value) -> Option<Self> {
        let mut random = Rng::with_seed(!seed);
        if !random.one_in(3) {
            return None;
        }
        spec["expedite"] = json!({"firstStage": "stage 1", "anyRevision": true});
        if random.one_in(4) {
            spec["rollback"] = json!({"maxUnavailable": random.pick(&["2", "100%"])});
        }
        if random.one_in(4) {
            spec["reapplyEvery"] = json!("5m");
        }
        Some(Self { random })
    }

    pub fn next(&mut self, chaos: &Chaos, world: &World) -> Vec<Action> {
        match self.random.u32(..12) {
            0..3 => self.request(chaos, world),
            3..5 => {
                let outage = Action::Crash(TimeDelta::seconds(self.random.i64(1..30)));
                let requests = (0..self.random.u32(2..=3)).flat_map(|_| self.request(chaos, world));
                [outage].into_iter().chain(requests).collect()
            }
            5 => self.mishap(chaos, world).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    fn mishap(&mut self, chaos: &Chaos, world: &World) -> Option<Action> {
        let mut spec = chaos.spec.clone();
        Some(match self.random.u32(..4) {
            0 => Action::ReplaceRollout(0),
            1 => {
                spec["minHealthy"] = json!("soon");
                Action::EditSpec(0, serde_json::from_value(spec).ok()?)
            }
            _ => Action::Wipe(self.random.choice(world.app_ids.keys())?.clone()),
        })
    }

    fn request(&mut self, chaos: &Chaos, world: &World) -> Vec<Action> {
        let status = &world.hub.rollouts[0].status;
        let run = status.run.as_ref().map_or(0, |run| run.number);
        let request =
            |verb, argument: &str| Action::Request(0, verb, format!("{run}/{argument}").trim_end_matches('/').into());
        let cluster = self.random.choice(world.cluster_ids.keys()).cloned().unwrap_or_default();
        let (stage, from) = (self.random.pick(&["stage 0", "stage 1"]), self.random.pick(&["", "from/stage 1"]));
        // The judge takes a run's sources from the template, and a hotfix leaves the template's edits out.
        let has_one_template =
            !chaos.kinds.iter().any(|kind| matches!(kind, Kind::Template | Kind::NewApps | Kind::Destination));
        let good = status.run.iter().chain(&status.history).find(|run| run.stands());
        let base = good.and_then(|run| run.pins.iter().find(|pin| pin.chart.is_empty())).filter(|_| has_one_template);
        vec![match (self.random.u32(..12), base) {
            (0, _) => request(Verb::Skip, &cluster),
            (1, _) => request(Verb::Unskip, status.skips.first().map_or(&cluster, |skip| &skip.cluster)),
            (2, _) => request(Verb::Promote, &format!("{stage}{}", if from.is_empty() { "" } else { "/full" })),
            (3, _) => request(Verb::Approve, stage),
            (4, _) => request(Verb::Pause, ""),
            (5, _) => request(Verb::Abort, ""),
            (6 | 7, _) => request(Verb::Rollback, self.random.pick(&["", "max-unavailable/100%"])),
            (8, _) => request(Verb::Retry, ""),
            (10.., Some(base)) => {
                let fix = format!("{:040x}", self.random.u128(..));
                let argument = format!("{from}/revision/{}={fix}", base.repository);
                let cut = Action::Cut(base.revision.clone(), Change::to(&fix));
                return vec![cut, request(Verb::Expedite, argument.trim_start_matches('/'))];
            }
            _ => request(Verb::Expedite, from),
        }]
    }

    /// Puts the spec right, and stops the reapplying, which would never let the rollout rest.
    pub fn stand_down(chaos: &mut Chaos) -> Option<Action> {
        chaos.spec.as_object_mut()?.remove("reapplyEvery");
        chaos.edit()
    }
}

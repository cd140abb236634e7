//! The workloads of a trial, and what befalls them in their clusters.

use chrono::TimeDelta;
use fastrand::Rng;

use super::draw::Draw;
use crate::api::request::Verb;
use crate::sim::{Action, Analysis, Blueprint, Shape, World};

const PAUSE: TimeDelta = TimeDelta::seconds(40);
const ANALYSES: [Analysis; 2] = [Analysis::Inline(TimeDelta::seconds(20)), Analysis::Background];

/// One workload that can have steps, and perhaps a second of any shape.
pub fn blueprints(random: &mut Rng) -> Vec<Blueprint> {
    let first = blueprint(random);
    let second = if random.one_in(3) { Blueprint::default() } else { blueprint(random) };
    // Argo CD goes on to a later wave at a StatefulSet's first batch, which echelon refuses.
    let is_in_later_wave = first.shape != Shape::StatefulSet && random.one_in(3);
    let second = Blueprint { suffix: "-api", is_in_later_wave, ..second };
    [first].into_iter().chain(random.one_in(4).then_some(second)).collect()
}

fn blueprint(random: &mut Rng) -> Blueprint {
    let shape = random.pick(&Shape::STEPPED);
    Blueprint {
        pause: (shape.is_rollout() && random.one_in(3)).then_some(PAUSE),
        analysis: (shape.is_argo() && random.one_in(3)).then(|| random.pick(&ANALYSES)),
        ..shape.into()
    }
}

/// An autoscaler, or a controller that loses a write.
pub fn mishap(random: &mut Rng, world: &World) -> Option<Action> {
    let app = random.choice(world.app_ids.keys())?.clone();
    match random.u32(..12) {
        0 | 1 => Some(Action::Resize(app, random.pick(&[2, 4, 10]))),
        2 => Some(Action::OverwriteStatus(app)),
        3 => Some(Action::MissApproval(app)),
        _ => None,
    }
}

/// What a person does when the status says that only an act in a cluster can help.
pub fn remedy(message: &str, run: u32) -> Option<Action> {
    let word_after = |words: &str| Some(message.split_once(words)?.1.split(' ').next()?.to_owned());
    Some(match () {
        () if message.contains("echelon rollback") => Action::Request(0, Verb::Rollback, run.to_string()),
        () if message.contains("echelon undo") => {
            Action::Request(0, Verb::Undo, format!("{run}/{}", word_after("--cluster ")?))
        }
        () if message.contains("sync the app by hand") => {
            Action::SyncByHand { app: word_after(": app ")?, partial: false }
        }
        () if message.contains("a person to resume") => Action::Unpause(word_after(": app ")?),
        () => return None,
    })
}

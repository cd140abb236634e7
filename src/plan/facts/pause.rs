//! Whether a person has paused the rollout. The pause outlasts a write that replaces all its annotations.

use crate::api::request::{Verb, WITNESS, only_run, standing_pause};
use crate::api::selector::Labels;
use crate::model::Snapshot;

pub fn stands(snapshot: &Snapshot<'_>) -> bool {
    value(snapshot).is_some()
}

/// False if there is no pause, or it is confined to another run. Once that has ended, the later ones carry its release.
pub fn holds(snapshot: &Snapshot<'_>, run: Option<u32>) -> bool {
    let latest = snapshot.status.run.as_ref().map(|run| run.number);
    let is_under_way = |only| snapshot.status.runs_under_way().any(|run| run.number == only);
    let is_meant =
        |only| Some(only) == run || (!is_under_way(only) && run.is_none_or(|run| run > only || Some(only) > latest));
    value(snapshot).is_some_and(|value| only_run(value).is_none_or(is_meant))
}

fn value<'a>(snapshot: &Snapshot<'a>) -> Option<&'a str> {
    standing_pause(snapshot.annotations(), snapshot.status)
}

fn has_witness(snapshot: &Snapshot<'_>) -> bool {
    snapshot.annotations().contains_key(WITNESS)
}

/// What a paused rollout lacks.
pub fn annotations(snapshot: &Snapshot<'_>) -> Labels {
    let mut lacking = Labels::new();
    if stands(snapshot) && !has_witness(snapshot) {
        let pause = value(snapshot).filter(|_| Verb::Pause.value_in(snapshot.annotations()).is_none());
        lacking.extend(pause.map(|value| (Verb::Pause.annotation().to_owned(), value.to_owned())));
        lacking.insert(WITNESS.to_owned(), "true".to_owned());
    }
    lacking
}

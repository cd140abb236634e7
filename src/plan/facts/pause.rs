//! Whether a person has paused the rollout. The pause outlasts a write that replaces all its annotations.

use crate::api::request::{RESUME, Signature, Verb, WITNESS, only_run};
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
    Verb::Pause.value_in(snapshot.annotations()).or_else(|| wiped(snapshot))
}

/// The value of a pause whose annotation has gone along with its witness, though nobody has resumed the rollout.
fn wiped<'a>(snapshot: &Snapshot<'a>) -> Option<&'a str> {
    let (pause, resume) = (snapshot.status.answer_to("pause")?, Signature::read(RESUME, snapshot.annotations()));
    let is_resumed = resume.id.is_some() && snapshot.status.answer_to("resume").is_none_or(|it| it.id != resume.id);
    (!is_resumed && !has_witness(snapshot)).then_some(&pause.value)
}

fn has_witness(snapshot: &Snapshot<'_>) -> bool {
    snapshot.annotations().contains_key(WITNESS)
}

/// What a paused rollout lacks.
pub fn annotations(snapshot: &Snapshot<'_>) -> Labels {
    let mut lacking = Labels::new();
    if stands(snapshot) && !has_witness(snapshot) {
        let pause = wiped(snapshot).filter(|_| Verb::Pause.value_in(snapshot.annotations()).is_none());
        lacking.extend(pause.map(|value| (Verb::Pause.annotation().to_owned(), value.to_owned())));
        lacking.insert(WITNESS.to_owned(), "true".to_owned());
    }
    lacking
}

//! Deleting a rollout: its marks go, nothing is synced, and an unfinished release stays held.

use crate::api::status::{Phase, Transition, TransitionKind, WaitReason};
use crate::model::state::AppEvent;
use crate::model::{FINALIZER, Plan, Snapshot, Time};
use crate::store::packed;

use super::decide::letting_go::{self, Leaver, PATIENCE};
use super::decision::Decision;
use super::report::{Summary, words};
use super::text::and_more;

/// The log is short, and a whole wave may be left held at once.
const HELD_LOGGED: usize = 5;

/// Needs no valid spec: the stored states say where the marks are.
pub fn plan(snapshot: &Snapshot<'_>, now: Time) -> Plan {
    let mut out = Decision::new(snapshot.status.waiting_on.as_ref(), now);
    let since = out.waiting_since(WaitReason::Member, None);
    let (mut left, mut held, mut repacked) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_stored = true;
    for (lane, roster) in snapshot.lanes() {
        let mut states = packed::unpack(lane.packed).unwrap_or_default();
        let records = roster.map_or(&[][..], |roster| &roster.records);
        for (record, state) in records.iter().zip(&mut states).filter(|(_, state)| state.in_cluster.marked) {
            let position = snapshot.apps.binary_search_by(|app| app.name.cmp(&record.app)).ok();
            let leaver = Leaver::of(record, state, position.and_then(|at| snapshot.apps.get(at)).map(|app| &**app));
            match letting_go::remove_marks(snapshot, &mut out, &leaver, since) {
                Some(freed) => {
                    held.extend(freed.held);
                    let _ = state.apply(AppEvent::Unmarked, now);
                }
                None => left.push(record.cluster.as_str()),
            }
        }
        let fits = states.len() == records.len();
        is_stored &= roster.is_some() && fits;
        repacked.push(if fits && !states.is_empty() { packed::pack(&states) } else { lane.packed.to_owned() });
    }
    if !is_stored {
        let outcomes =
            suspects(snapshot).map(|it| (it.cluster, letting_go::remove_marks(snapshot, &mut out, &it, since)));
        let outcomes = Vec::from_iter(outcomes);
        left.extend(outcomes.iter().filter(|(_, freed)| freed.is_none()).map(|(cluster, _)| cluster));
        // Nothing remembers which of them are through, so they are told of together.
        held.extend(outcomes.into_iter().filter_map(|(_, freed)| freed?.held).filter(|_| left.is_empty()));
    }
    let place = left.first().map(|cluster| format!("cluster {cluster}{}", and_more(left.len())));
    let finalizer = place.is_some() && !out.reached(since + PATIENCE);
    let mut status = snapshot.status.clone();
    let has_said_so = status.log.last().is_some_and(|entry| entry.kind == TransitionKind::MarksLeft);
    let silent = place.as_ref().filter(|_| !finalizer && !has_said_so);
    let news = held.into_iter().take(HELD_LOGGED).map(|message| (TransitionKind::LeftHeld, message));
    let news = news.chain(silent.map(|place| (TransitionKind::MarksLeft, words::marks_left(place))));
    let run = status.run.as_ref().map_or(0, |run| run.number);
    let news = Vec::from_iter(news.map(|(kind, message)| Transition::new(kind, run, now, message)));
    out.store_first |= !news.is_empty();
    let message = place.map_or("being deleted".to_owned(), |place| {
        format!("being deleted: removing echelon's marks from {place}, for at most 10m")
    });
    let earlier = status.earlier_runs.iter_mut().map(|earlier| &mut earlier.packed);
    std::iter::once(&mut status.packed).chain(earlier).zip(repacked).for_each(|(stored, new)| *stored = new);
    let summary = Summary::waiting(&out, Phase::Terminating, WaitReason::Member, message);
    Plan { finalizer, annotations: Default::default(), ..summary.into_plan(snapshot, status, news, out, now) }
}

/// Where marks may be, when the stored state no longer says. The finalizer shows that there are some.
fn suspects<'a>(snapshot: &Snapshot<'a>) -> impl Iterator<Item = Leaver<'a, 'a>> {
    let has_marks = snapshot.rollout.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER);
    let apps = snapshot.apps.iter().filter(move |app| has_marks && app.workloads.iter().any(|it| it.kind.can_wait()));
    apps.filter_map(|app| {
        let (_, cluster) = snapshot.clusters.find(&app.destination)?;
        Some(Leaver { name: &app.name, cluster: &cluster.name, app: Some(app), marked_among: None })
    })
}

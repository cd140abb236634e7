//! Which revision an undo brings back. The controller's "previous" is the last resort: after a
//! rollback or another undo, that is the bad one.

use crate::api::status::UndoStatus;
use crate::model::WorkloadState::NeedsPerson;
use crate::model::state::{Print, WayBack};
use crate::model::{Revision, Workload};
use crate::plan::GovernedApp;

/// `None` for a workload that is to be left as it is. An error says why it cannot be undone.
pub type Destination<'a> = Option<Result<&'a Revision, String>>;

pub fn of_each<'a>(app: &GovernedApp<'_>, undo: &UndoStatus, workloads: &'a [Workload]) -> Vec<Destination<'a>> {
    let known = Vec::from_iter(workloads.iter().map(|workload| known(app, undo, workload)));
    let is_elsewhere = |(workload, known): (&Workload, &Option<Known<'_>>)| {
        known.as_ref().is_some_and(|known| known.revision.template != workload.template)
    };
    let has_anywhere_to_go = workloads.iter().zip(&known).any(is_elsewhere);
    let choose = |(workload, known): (&'a Workload, Option<Known<'a>>)| {
        let was_changed = match undo.for_rollback {
            _ if workload.is_part_way() || (!workload.is_finished() && workload.pods.has_old()) => true,
            true => app.state.in_cluster.one_step_from_good,
            false => workloads.len() == 1 || app.was_workload_changed(&workload.template_holder) != Some(false),
        };
        let is_there = |known: &Known<'_>| {
            known.is_settled && known.revision.template == workload.template && workload.state() != NeedsPerson
        };
        match (undo.revision, known) {
            (Some(number), known) => was_changed.then(|| numbered(workload, number, known.map(|it| it.revision))),
            (None, known) if workload.progress.returns_only_to_stable && !known.as_ref().is_some_and(is_there) => {
                Some(previous(workload))
            }
            (None, Some(known)) if known.is_settled || known.revision.template != workload.template => {
                Some(Ok(known.revision))
            }
            // The release left it alone. If it left them all alone, a person means the release before.
            (None, Some(_)) if has_anywhere_to_go || undo.for_rollback => None,
            (None, _) => was_changed.then(|| previous(workload)),
        }
    };
    workloads.iter().zip(known).map(choose).collect()
}

struct Known<'a> {
    revision: &'a Revision,
    /// A rollback or an undo has chosen it already, so there is no going further back unasked.
    is_settled: bool,
}

fn known<'a>(app: &GovernedApp<'_>, undo: &UndoStatus, workload: &'a Workload) -> Option<Known<'a>> {
    let (key, present) = (app.print_of(&workload.template_holder), Print::of_template(&workload.template));
    let record = app.state.workloads.iter().find(|record| record.key == key).copied().unwrap_or_default();
    let is_synced_back = app.shows_a_rollback()
        && (app.was_workload_changed(&workload.template_holder).is_some() || app.state.way_back == WayBack::Returned);
    let good = record.good_for(app.record.good.as_ref());
    // Once its run has succeeded, the release is the good target, and a person means what came before it.
    let before =
        record.good.filter(|_| !undo.for_rollback && record.release == Some(present)).map(|good| good.template);
    let settled = record.undone_to.or(is_synced_back.then(|| good.unwrap_or(present)));
    let template = settled.or(good).or(before)?;
    let revision = workload.revisions.iter().find(|revision| Print::of_template(&revision.template) == template)?;
    Some(Known { revision, is_settled: settled.is_some() })
}

fn numbered<'a>(workload: &'a Workload, number: i64, good: Option<&Revision>) -> Result<&'a Revision, String> {
    let found = workload.revisions.iter().find(|revision| revision.number == number);
    let revision = found.ok_or_else(|| format!("it has no revision {number}: {}", choices(workload)))?;
    match revision.template == workload.template && !workload.is_finished() && Some(revision) != good {
        true => Err(format!("revision {number} is the release that it has not finished: {}", choices(workload))),
        false => Ok(revision),
    }
}

fn previous(workload: &Workload) -> Result<&Revision, String> {
    match workload.revisions.iter().find(|revision| revision.previous) {
        Some(Revision { was_left: true, number, images, .. }) if !workload.is_part_way() => Err(format!(
            "it was taken back from its previous revision, {number} ({images}): with --to-revision, {}",
            choices(workload)
        )),
        Some(revision) => Ok(revision),
        None => Err(format!("it has no previous revision: {}", choices(workload))),
    }
}

fn choices(workload: &Workload) -> String {
    match Vec::from_iter(workload.revisions.iter().map(|revision| revision.number.to_string())) {
        numbers if numbers.is_empty() => "it keeps no revisions".to_owned(),
        numbers => format!("name one of {}", numbers.join(", ")),
    }
}

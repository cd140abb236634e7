//! The runs that have ended: which of them are kept, and which release they left the fleet on.

use crate::api::status::Run;
use crate::model::count_fitting;

/// The history gives up its oldest timelines, and then its oldest runs, before it passes this many bytes.
const BYTES: usize = 20 * 1024;

/// The [`Run::release`] that was good after the newest of these runs.
pub fn good_release(history: &[Run]) -> Option<u32> {
    let good =
        history.iter().find_map(|run| run.stands().then_some(run.number).or_else(|| run.rollback.as_ref()?.to))?;
    Some(history.iter().find(|run| run.number == good).map_or(good, Run::release))
}

/// Whatever the limit, the last successful run stays. If that changed nothing, so does the one that a rollback would go to.
pub fn trim(history: &mut Vec<Run>, limit: usize) {
    let fitting = |history: &[Run]| count_fitting(history.iter().take(limit), BYTES);
    for position in (0..history.len()).rev() {
        if fitting(history) < history.len().min(limit) {
            let run = &mut history[position];
            run.timeline_omits = run.timeline_omits.saturating_add(std::mem::take(&mut run.timeline).len() as u32);
        }
    }
    let mut standing = history.iter().filter(|run| run.stands());
    let last = standing.next();
    let before = last.and_then(|last| last.same_as).and_then(|release| standing.find(|run| run.number < release));
    let (needed, oldest) = ([last, before].map(|run| Some(run?.number)), fitting(history).max(1));
    let mut positions = 0..;
    history.retain(|run| positions.next() < Some(oldest) || needed.contains(&Some(run.number)));
}

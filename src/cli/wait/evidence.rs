//! One look at a rollout and its apps, and what it says about runs to come.

use std::time::Duration;

use super::sightings::Revision;
use crate::api::request::Verb;
use crate::api::status::{Concern, WaitReason};
use crate::cli::clusters::Ledger;
use crate::cli::rollout::Rollout;
use crate::model::ledger::{Entry, Standing};
use crate::model::{App, SyncStatus, Target};

pub struct Evidence<'a> {
    pub rollout: &'a Rollout,
    /// `None` if the roster may not be read.
    pub ledger: Option<&'a Ledger>,
    /// Read before the rollout was. `None` if they were not needed, or may not be read.
    pub apps: Option<&'a [App]>,
}

impl<'a> Evidence<'a> {
    pub fn all(&self) -> impl Iterator<Item = &'a App> {
        self.apps.into_iter().flatten()
    }

    /// False of the apps that the latest run has left out: the drained, the skipped, those of no stage.
    pub fn is_covered(&self, app: &App) -> bool {
        let is_reached = |entry: &Entry| entry.standing != Standing::Pending;
        self.ledger.is_none_or(|it| it.entry(&app.name).is_some_and(is_reached))
    }

    /// The apps that a new run is due for, at this revision or at any. Drift starts no run.
    pub fn due(&self, revision: Option<&Revision>) -> Vec<&'a str> {
        let is_due = |app: &&App| match (revision, &app.comparison.target) {
            (Some(revision), Some(_)) => revision.is_reported_by(app) && !is_synced(app),
            (Some(_), None) => app.comparison.status == SyncStatus::Stale,
            (None, _) => !is_synced(app),
        };
        let due = self.all().filter(|app| self.is_covered(app)).filter(is_due);
        let due: Vec<_> = due.map(|app| app.name.as_str()).collect();
        let totals = &self.rollout.status.attention_totals;
        let drifted = totals.get(&format!("{:?}", Concern::Drifted));
        match due.len() > drifted.map_or(0, |count| *count as usize) {
            true => due,
            false => Vec::new(),
        }
    }

    /// True if a run will follow the failed one: an app that failed it has a new target. The status
    /// goes on saying Failed while the controller looks that release up.
    pub fn shows_a_fix(&self) -> bool {
        let is_held = self.rollout.status.run.as_ref().is_some_and(|run| run.held);
        let Some(ledger) = self.ledger.filter(|_| !is_held) else {
            return false;
        };
        let none_failed = ledger.apps().all(|(_, entry)| !entry.has_failed());
        self.all().filter(|app| !is_synced(app)).any(|app| {
            ledger.app(&app.name).is_some_and(|(record, entry)| {
                let tried = Target::pinned(&record.sources, &ledger.roster.pins);
                let is_new = app.comparison.target.is_some() && app.comparison.target != tried;
                is_new && (none_failed || entry.has_failed())
            })
        })
    }

    /// How long to give the controller to start a run that nothing announces. Without the roster or
    /// the apps a fix cannot be seen coming, so it gets time to look one up.
    pub fn patience(&self) -> Duration {
        let sees_all = self.ledger.is_some() && self.apps.is_some();
        Duration::from_secs(if sees_all { 3 } else { 30 })
    }
}

pub fn is_asked_for_another(rollout: &Rollout) -> bool {
    let mut verbs = [Verb::Retry, Verb::Expedite, Verb::Rollback].into_iter();
    let next = rollout.status.next_run.as_ref();
    verbs.any(|verb| rollout.unanswered(verb).is_some()) || next.is_some_and(|next| next.requested)
}

pub fn is_another_owed(rollout: &Rollout) -> bool {
    let reason = rollout.status.waiting_on.as_ref().map(|wait| wait.reason);
    let looks_one_up = matches!(reason, Some(WaitReason::Refresh | WaitReason::TemplateEdits));
    rollout.status.next_run.is_some()
        || is_asked_for_another(rollout)
        || (looks_one_up && rollout.run_under_way().is_err())
}

pub fn is_synced(app: &App) -> bool {
    app.comparison.status(false) == SyncStatus::Synced
}

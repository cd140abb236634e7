//! A revision that no run of this wait carries: it is not seen yet, changes nothing, or came too late.

use std::time::Duration;

use super::{Ending, Verdict, Wait, ending};
use crate::api::status::{Outcome, Phase, Run};
use crate::cli::exit::Exit;
use crate::cli::output::some_of;
use crate::cli::wait::evidence::{Evidence, is_another_owed, is_synced};
use crate::cli::wait::sightings::Revision;
use crate::cli::wording;
use crate::model::{App, Health};

/// Time for Argo CD to look at Git by itself, which by default it does within three minutes.
const POLL: Duration = Duration::from_secs(200);

impl Wait {
    /// `earlier` is a run that carried it, and had been replaced before the wait began.
    pub(super) fn of_no_run(&self, evidence: &Evidence, revision: &Revision, earlier: Option<&Run>) -> Option<Verdict> {
        let latest = evidence.rollout.status.run.as_ref()?;
        let successor = wording::run(latest);
        if is_another_owed(evidence.rollout) {
            return None;
        }
        // The push came before the wait, so a branch that was looked up since is at it or beyond.
        let is_overtaken = latest.number >= self.first_later && revision.is_commit() && latest.follows.is_none();
        let is_head = evidence.all().any(|app| revision.is_reported_by(app));
        if is_overtaken && !is_head {
            let message = format!("no run carried {revision}, and {successor} has begun since");
            let superseded = ending(Exit::Superseded, latest, message);
            return Some(Verdict::Unless(superseded, evidence.patience()));
        }
        if !self.sightings.is_empty() {
            return self.of_seen_revision(evidence, revision, latest);
        }
        let Some(run) = earlier else {
            let progress = format!("no Application has reported {revision} yet");
            return evidence.apps.map(|_| Verdict::Pending(progress));
        };
        // Going back to a release that worked is common, and Argo CD may not know of it yet.
        let worked = run.outcome == Some(Outcome::Succeeded);
        let patience = if worked { POLL } else { evidence.patience() };
        let message = format!("{revision} was run {}, and {successor} has replaced it", run.number);
        Some(Verdict::Unless(ending(Exit::Superseded, run, message), patience))
    }

    /// Once the latest run has settled, the apps say whether the revision adds anything to it.
    fn of_seen_revision(&self, evidence: &Evidence, revision: &Revision, latest: &Run) -> Option<Verdict> {
        let status = &evidence.rollout.status;
        let succeeded = latest.outcome == Some(Outcome::Succeeded);
        let stands = latest.rollback.is_none() && (succeeded || self.has_passed_stage(evidence.rollout));
        let is_halted = !stands && (latest.outcome == Some(Outcome::Failed) || latest.rollback.is_some());
        if !stands && (!is_halted || evidence.shows_a_fix()) {
            return None;
        }
        let counts = |app: &&App| self.sightings.could_change(app) && (is_halted || evidence.is_covered(app));
        let apps: Vec<_> = evidence.all().filter(counts).collect();
        let unheard = apps.iter().filter(|app| !self.sightings.has_heard(revision, app));
        let unheard: Vec<_> = unheard.map(|app| &app.name).collect();
        if !unheard.is_empty() {
            let progress = format!("Argo CD has yet to compare {} with {revision}", some_of(&unheard, 3));
            return Some(Verdict::Pending(progress));
        }
        // After a rollback, a revert changes no app and is what the fleet runs.
        let is_restored = status.phase == Phase::RolledBack && apps.iter().all(|app| app.health == Health::Healthy);
        if (stands || is_restored) && !apps.is_empty() && apps.iter().all(|app| is_synced(app)) {
            return Some(Verdict::Ended(self.at_rest(&apps, revision, latest)));
        }
        let message = format!("{revision} starts no run: {}", status.message);
        is_halted.then(|| Verdict::Unless(ending(Exit::Failed, latest, message), evidence.patience()))
    }

    /// Every app is Synced, at the revision or at a later one.
    fn at_rest(&self, apps: &[&App], revision: &Revision, latest: &Run) -> Ending {
        let nothing_ran = latest.number < self.first_live;
        let (outcome, message) = match nothing_ran && apps.iter().any(|app| self.sightings.would_have_changed(app)) {
            true => (Exit::Superseded, format!("{revision} was reverted before any run carried it")),
            false => (Exit::Done, format!("{revision} needs no run: it changes no app")),
        };
        Ending { outcome, run: None, message }
    }
}

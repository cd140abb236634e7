//! Evidence that only the controller can witness, assumed by a forecast that runs outside it.

use crate::model::{App, Time};

pub fn refreshed(app: &mut App, now: Time) {
    app.seen.refresh_answered = Some(now);
}

/// It was Synced at its present target, and turned OutOfSync without a commit.
pub fn drifted(app: &mut App) {
    app.seen.rested_at.clone_from(&app.comparison.target);
}

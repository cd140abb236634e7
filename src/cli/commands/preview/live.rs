//! Sets up the simulated fleet of `echelon ui --simulate`.

use std::path::PathBuf;

use anyhow::Result;
use chrono::TimeDelta;

use super::proposal::{Subject, read_catalog};
use super::simulate::FleetFlags;
use super::together::Ensemble;
use crate::cli::files::Catalog;
use crate::model::Time;
use crate::sim::rehearsal::live::{FIRST_SIGHT, Live, Push};

const TOUR: &str = include_str!("../../../../examples/tour.yaml");
/// The releases that the tour has behind it, one a day, so that there is a history to look at.
const PAST: [Push; 3] = [Push::Good, Push::Bad, Push::Good];
/// Playing them takes time before the page opens, so a larger fleet has no past.
const MOST_APPS_WITH_A_PAST: usize = 400;

/// The rollouts of the files, or else those of the tour, with a release on its way.
pub fn stage(files: &[PathBuf], flags: &FleetFlags, now: Time) -> Result<Live> {
    let catalog = if files.is_empty() { Catalog::from_bytes(TOUR.as_bytes())? } else { read_catalog(files)? };
    let (fleet, ensemble) = match Subject::pick(&catalog, None)? {
        Subject::Several(ensemble) => (flags.shared_fleet(&ensemble)?, ensemble),
        Subject::One(proposal) => (
            flags.fleet(&proposal, &proposal.strategy()?)?,
            Ensemble { proposals: vec![*proposal], budgets: Vec::new() },
        ),
    };
    ensemble.itineraries(&fleet)?;
    let past = if files.is_empty() && fleet.apps.len() <= MOST_APPS_WITH_A_PAST { &PAST[..] } else { &[] };
    let mut live = ensemble.live(&fleet, &flags.fail, now - FIRST_SIGHT - TimeDelta::days(past.len() as i64))?;
    for push in past {
        live.push(*push, (*push == Push::Bad).then_some("web"))?;
        live.play_unattended(TimeDelta::days(1));
    }
    live.push(Push::Good, None)?;
    Ok(live)
}

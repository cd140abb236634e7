//! What one look can conclude.

use std::time::Duration;

use serde::Serialize;

use crate::api::status::{Outcome, Run};
use crate::cli::exit::Exit;
use crate::view::wording;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ending {
    pub outcome: Exit,
    pub run: Option<u32>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The wait goes on. The text says what for.
    Pending(String),
    /// The wait ends like this unless something changes within this time. It is never a success.
    Unless(Ending, Duration),
    Ended(Ending),
}

pub fn ending(outcome: Exit, run: &Run, message: String) -> Ending {
    Ending { outcome, run: Some(run.number), message }
}

pub fn failure(run: &Run) -> Ending {
    let (name, cause) = (wording::run(run), wording::ending(run));
    match (run.outcome, &run.rollback) {
        (Some(Outcome::Succeeded), Some(_)) => ending(Exit::Failed, run, format!("{name} was taken back")),
        (Some(Outcome::Superseded), None) => ending(Exit::Superseded, run, format!("{name}: {cause}")),
        _ => ending(Exit::Failed, run, format!("{name}: {cause}")),
    }
}

//! Which of several runs a brake touches, and which go on.

use anyhow::{Result, bail};

use crate::api::request::ONLY;
use crate::api::status::Run;
use crate::cli::output::Page;
use crate::view::{Rollout, wording};

/// The reach of an abort or a rollback. Both lists have the oldest run first.
pub struct Reach<'a> {
    /// The runs under way that it ends.
    pub ends: Vec<&'a Run>,
    pub spares: Vec<&'a Run>,
}

impl<'a> Reach<'a> {
    /// `only` is the run that `--only` confines it to. The runs after that one hold its commits, so they end too.
    pub fn of(rollout: &'a Rollout, only: Option<u32>) -> Self {
        let (ends, spares) = rollout.runs_under_way().into_iter().partition(|run| Some(run.number) >= only);
        Self { ends, spares }
    }

    /// ` Run 5 (9c41d07) goes on.`, or nothing.
    pub fn who_goes_on(&self) -> String {
        who_goes_on(&self.spares)
    }
}

/// A sentence with a space before it, or nothing if there is no such run.
pub fn who_goes_on(runs: &[&Run]) -> String {
    match runs.len() {
        0 => String::new(),
        count => {
            format!(" {} {} on.", wording::runs(runs).replacen('r', "R", 1), if count == 1 { "goes" } else { "go" })
        }
    }
}

/// Names the runs that a brake has left under way.
pub fn draw_the_rest(rollout: &Rollout, page: &mut Page) {
    let earlier = Vec::from_iter(rollout.status.earlier_runs.iter().rev().map(|it| &it.run));
    if !earlier.is_empty() {
        page.text(who_goes_on(&earlier).trim_start());
    }
}

/// The argument of `pause` and `abort`.
pub fn argument(only: Option<u32>) -> &'static str {
    if only.is_some() { ONLY } else { "" }
}

/// For a request that would do nothing to a run that has ended.
pub fn require_under_way(rollout: &Rollout, number: u32) -> Result<&Run> {
    let under_way = rollout.runs_under_way();
    match under_way.iter().find(|run| run.number == number) {
        Some(run) => Ok(run),
        None => bail!("run {number} of {} has ended; under way: {}", rollout.name, wording::runs(&under_way)),
    }
}

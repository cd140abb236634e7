//! Where the judge rules more mildly than the promise reads, and how often that decided a ruling.

use std::cell::Cell;
use std::fmt;

/// Each covers one app, for a bounded time. docs/contributing/simulation.md says which, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// Its health, or a sync of it, could not be seen yet.
    Unseen,
    /// It was skipped or drained.
    SetAside,
    /// A person synced it, undid it or deleted its resources.
    Meddled,
    /// It came, went or was relabelled during the run.
    Reshaped,
    /// What was stored of it was lost.
    Forgotten,
    /// It failed, and that counts against another stage or an earlier run.
    FailedElsewhere,
    /// Its cluster could not be reached.
    Unreachable,
    /// A budget was larger earlier in the run.
    WiderBudget,
}

const ALL: [Allowance; 8] = {
    use Allowance::*;
    [Unseen, SetAside, Meddled, Reshaped, Forgotten, FailedElsewhere, Unreachable, WiderBudget]
};

#[derive(Clone, Default)]
pub struct Tally {
    rulings: Cell<u64>,
    skipped: [Cell<u64>; ALL.len()],
    /// Trials that drew `Pipeline`, by the most runs that had stages at once: one, two, or more.
    crowds: [Cell<u64>; 3],
}

impl Tally {
    pub fn count_ruling(&self) {
        self.rulings.update(|count| count + 1);
    }

    pub fn count(&self, allowance: Allowance) {
        self.skipped[allowance as usize].update(|count| count + 1);
    }

    pub fn count_pipeline(&self, most_runs: usize) {
        self.crowds[most_runs.clamp(1, self.crowds.len()) - 1].update(|count| count + 1);
    }

    pub fn add(&self, other: &Self) {
        let pairs = self.skipped.iter().zip(&other.skipped).chain([(&self.rulings, &other.rulings)]);
        let pairs = pairs.chain(self.crowds.iter().zip(&other.crowds));
        pairs.for_each(|(own, other)| own.update(|count| count + other.get()));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [one, two, more] = self.crowds.each_ref().map(Cell::get);
        writeln!(f, "{} trials drew Pipeline: {two} had two runs at once, and {more} had more", one + two + more)?;
        write!(f, "{} rulings; skipped by each allowance:", self.rulings.get())?;
        ALL.iter().try_for_each(|allowance| write!(f, "\n{:>9} {allowance:?}", self.skipped[*allowance as usize].get()))
    }
}

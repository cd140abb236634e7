//! Running many seeds, and telling of those that fail.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, iter, panic, thread};

use super::run;
use crate::sim::judge::{Tally, Violation};

/// The variable that names the one seed to replay.
pub const REPLAY: &str = "ECHELON_SEED";

pub struct Failure {
    pub seed: u64,
    pub violation: Violation,
    pub story: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, violation, story } = self;
        writeln!(f, "{story}\nseed {seed} breaks {violation}")?;
        write!(f, "replay it with: {REPLAY}={seed} cargo test --lib sim::trial")
    }
}

/// What a series of trials has found.
#[derive(Default)]
pub struct Findings {
    pub seeds: u64,
    pub failures: u64,
    /// The one with the shortest story.
    pub shortest: Option<Box<Failure>>,
    pub tally: Tally,
}

impl Findings {
    fn add(self, other: Self) -> Self {
        self.tally.add(&other.tally);
        let shortest = self.shortest.into_iter().chain(other.shortest).min_by_key(|failure| failure.story.len());
        Self { seeds: self.seeds + other.seeds, failures: self.failures + other.failures, shortest, ..self }
    }
}

/// Runs seeds on every core for as long as `goes_on` says, and prints a line for each that fails.
pub fn run_from(first: u64, goes_on: impl Fn(u64) -> bool + Sync) -> Findings {
    let next = AtomicU64::new(first);
    let take = |seed| goes_on(seed).then(|| seed + 1);
    let findings_of = |seed| {
        let tally = Tally::default();
        let shortest = run(seed, &tally).err();
        shortest.iter().for_each(|failure| println!("seed {seed} breaks {}", failure.violation));
        Findings { seeds: 1, failures: shortest.is_some().into(), shortest, tally }
    };
    let work = || {
        let seeds = iter::from_fn(|| next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok());
        seeds.map(findings_of).fold(Findings::default(), Findings::add)
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        let each = workers.into_iter().map(|worker| worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        each.fold(Findings::default(), Findings::add)
    })
}

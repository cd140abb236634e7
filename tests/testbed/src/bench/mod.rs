//! The benchmark: see `docs/contributing/benchmark.md`.

mod app_controller;
mod compare;
mod floor;
mod members;
mod memory_server;
mod notify;
mod objects;
mod pipeline;
mod plot;
mod report;
mod rollback;
mod scale;
mod steps;
mod together;
mod ui;
mod usage;
mod world;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::compare::Driver;
use self::world::Server;

#[derive(clap::Subcommand)]
pub enum Shape {
    /// One release by the floor, by echelon and by RollingSync, beside the real ApplicationSet controller
    Compare {
        #[arg(long, default_value_t = 1011)]
        clusters: usize,
        #[arg(long, value_enum, value_delimiter = ',', default_value = "floor,echelon,rolling-sync")]
        drivers: Vec<Driver>,
        /// How often each driver is measured. The table has the medians
        #[arg(long, default_value = "3")]
        rounds: NonZeroUsize,
        /// Also draws the result into this SVG file
        #[arg(long, value_name = "FILE")]
        plot: Option<PathBuf>,
    },
    /// One rollout at each of several sizes: the cost for each cluster, and the size of the status
    Large {
        #[arg(long, value_delimiter = ',', default_value = "1000,10000")]
        clusters: Vec<usize>,
        #[arg(long, value_enum, default_value = "stand-in")]
        server: Server,
    },
    /// Ten runs under way at once on one fleet: memory, and the size of the status
    Pipeline {
        #[arg(long, default_value_t = 10_000)]
        clusters: usize,
        #[arg(long, value_enum, default_value = "stand-in")]
        server: Server,
    },
    /// Many idle rollouts of large Applications, through a relist
    Many {
        #[arg(long, default_value_t = 500)]
        rollouts: usize,
        /// Each rollout has one Application in each
        #[arg(long, default_value_t = 100)]
        clusters: usize,
    },
    /// Many rollouts that release at once, by selector and by set, with a budget and without: the cost of each sync
    Together {
        #[arg(long, value_delimiter = ',', default_value = "20,200")]
        rollouts: Vec<usize>,
        /// Each rollout has one Application in each
        #[arg(long, default_value_t = 20)]
        clusters: usize,
        /// Whether they name their apps by a selector, and not by their set
        #[arg(long, value_delimiter = ',', default_value = "false,true")]
        selector: Vec<bool>,
        #[arg(long, value_delimiter = ',', default_value = "false,true")]
        budget: Vec<bool>,
    },
    /// A small rollout's hand-off, alone and while a big one syncs
    Beside {
        #[arg(long, default_value_t = 10_000)]
        clusters: usize,
        /// The share of them that syncs at once
        #[arg(long, default_value_t = 10)]
        percent: usize,
        #[arg(long, value_enum, default_value = "stand-in")]
        server: Server,
    },
    /// A small rollout's hand-off, alone and while another calls a slow check for each cluster
    Checks {
        #[arg(long, default_value_t = 1000)]
        clusters: usize,
        #[arg(long, value_enum, default_value = "real")]
        server: Server,
    },
    /// Many members in flight: memory, the time to approve a step, requests, and the cost of a silent one
    Members {
        #[arg(long, default_value_t = 100)]
        clusters: usize,
        /// For how many seconds the requests to members that wait at a step are counted
        #[arg(long, default_value_t = 180)]
        waiting: u64,
    },
    /// `echelon rollback --max-unavailable 100%` of three stages, beside the same of three clusters
    Rollback {
        #[arg(long, default_value_t = 100)]
        clusters: usize,
        /// How often each size is measured
        #[arg(long, default_value = "3")]
        rounds: NonZeroUsize,
    },
    /// One rollout's hand-off without notifiers, and while their sinks are up, down, busy and silent
    Notify {
        #[arg(long, default_value_t = 1000)]
        clusters: usize,
    },
    /// `echelon ui` in Chromium: the time to draw each screen and to show a change, and what viewers cost
    Ui {
        #[arg(long, default_value_t = 10_000)]
        clusters: usize,
        #[arg(long, default_value_t = 500)]
        rollouts: usize,
        #[arg(long, default_value_t = 50)]
        viewers: usize,
    },
    /// What a page and its server hold while it stays open through many runs
    UiSoak {
        #[arg(long, default_value_t = 1000)]
        runs: usize,
    },
    /// Memory, tasks and metric series over many runs
    Soak {
        #[arg(long, default_value_t = 1000)]
        runs: usize,
        #[arg(long, value_enum, default_value = "real")]
        server: Server,
    },
}

impl Shape {
    /// Measures the `echelon` at `binary`, and returns a Markdown table.
    pub async fn measure(self, binary: &Path) -> Result<String> {
        let table = match self {
            Self::Compare { clusters, drivers, rounds, plot } => {
                let table = compare::compare(binary, clusters, &drivers, rounds.get()).await?;
                plot.map(|file| std::fs::write(file, plot::svg(&table))).transpose()?;
                table
            }
            Self::Large { clusters, server } => scale::large(binary, server, &clusters).await?,
            Self::Pipeline { clusters, server } => pipeline::pipeline(binary, server, clusters).await?,
            Self::Many { rollouts, clusters } => scale::many(binary, rollouts, clusters).await?,
            Self::Together { rollouts, clusters, selector, budget } => {
                let cases = budget.iter().flat_map(|&budget| selector.iter().map(move |&selector| (selector, budget)));
                together::together(binary, &rollouts, clusters, cases.collect()).await?
            }
            Self::Beside { clusters, percent, server } => scale::beside(binary, server, clusters, percent).await?,
            Self::Checks { clusters, server } => scale::checks(binary, server, clusters).await?,
            Self::Members { clusters, waiting } => {
                members::members(binary, clusters, std::time::Duration::from_secs(waiting)).await?
            }
            Self::Rollback { clusters, rounds } => rollback::rollback(binary, clusters, rounds.get()).await?,
            Self::Notify { clusters } => notify::notify(binary, clusters).await?,
            Self::Ui { clusters, rollouts, viewers } => ui::speed(binary, clusters, rollouts, viewers).await?,
            Self::UiSoak { runs } => ui::soak(binary, runs).await?,
            Self::Soak { runs, server } => scale::soak(binary, server, runs).await?,
        };
        Ok(table.to_string())
    }
}

//! The flags of every command that acts.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::api::request::SIGNATURE_LENGTH;
use crate::cli::args::{self, completion};
use crate::cli::client::{Session, rollouts};
use crate::view::Rollout;

const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// The status cuts a longer reason short.
pub const LONGEST_REASON: usize = SIGNATURE_LENGTH;

#[derive(Clone, Debug, clap::Args)]
pub struct RequestFlags {
    /// The run that is meant. Do nothing unless it is the latest, or under way
    #[arg(long, value_name = "N", add = completion::current_runs())]
    pub run: Option<u32>,
    /// Why, for the history and the audit log
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    pub reason: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// How long to wait [default: 30s for the answer, no limit for a rollback or an undo to end]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    pub timeout: Option<Duration>,
}

impl RequestFlags {
    /// Reads the rollout to act on, and refuses it if `--run` names a run that is history, or has yet to begin.
    pub async fn target(&self, session: &Session, name: &str) -> Result<Rollout> {
        let rollout = rollouts::get(session, name).await?;
        self.run.map_or(Ok(()), |run| require_run(&rollout, run))?;
        Ok(rollout)
    }

    /// How long the controller may take to answer.
    pub fn patience(&self) -> Duration {
        self.timeout.unwrap_or(ANSWER_WITHIN)
    }
}

pub fn require_run(rollout: &Rollout, run: u32) -> Result<()> {
    rollout.readable_status()?;
    let (name, latest) = (&rollout.name, rollout.run_number());
    let under_way = match rollout.status.earlier_runs.is_empty() {
        true => String::new(),
        false => format!(
            " (under way: {})",
            Vec::from_iter(rollout.runs_under_way().iter().map(|it| it.number.to_string())).join(", ")
        ),
    };
    ensure!(
        run == latest || rollout.is_under_way(run),
        "this is meant for run {run}, and the latest run of {name} is {latest}{under_way}, so nothing was changed: see `echelon status {name}`"
    );
    Ok(())
}

pub fn reason(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is empty".to_owned()),
        text if text.len() > LONGEST_REASON => Err(format!("keep it to {LONGEST_REASON} bytes")),
        text => Ok(text.to_owned()),
    }
}

//! The arguments and the help that commands share.

pub mod completion;

use std::time::Duration;

use anyhow::Result;

use crate::api::value;
use crate::cli::client::object_name;
use crate::cli::process::program;

/// The argument of a command that is about one rollout.
#[derive(clap::Args)]
pub struct RolloutName {
    /// The rollout
    #[arg(value_parser = object_name, add = completion::rollout_names())]
    pub name: String,
}

/// Reads a `--timeout`.
pub fn duration(text: &str) -> Result<Duration> {
    Ok(value::duration(text)?.to_std()?)
}

/// The end of a command's help, from pairs of a purpose and the arguments that serve it.
pub fn examples(pairs: &[(&str, &str)]) -> String {
    let each = pairs.iter().map(|(purpose, arguments)| format!("  # {purpose}\n  {} {arguments}", program()));
    format!("Examples:\n{}", each.collect::<Vec<_>>().join("\n\n"))
}

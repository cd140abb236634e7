//! The exit codes that a pipeline can tell apart. 1 is any other error, and 2 a misuse of arguments.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Exit {
    Done = 0,
    Failed = 3,
    Superseded = 4,
    TimedOut = 5,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// An error that has an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct ExitError(pub Exit, pub String);

pub fn code_of(error: &anyhow::Error) -> ExitCode {
    let own = error.downcast_ref::<ExitError>();
    own.map_or(ExitCode::FAILURE, |ExitError(exit, _)| (*exit).into())
}

//! What is handed to a sink, and what may come of it.

use chrono::TimeDelta;

use super::message::Message;
use crate::model::Time;

/// One call's worth.
#[derive(Clone)]
pub struct Letter {
    pub message: Message,
    pub act: Act,
}

/// A sink is asked only for the acts of its [`Manner`](super::sinks::Manner).
#[derive(Clone, PartialEq)]
pub enum Act {
    /// Sends the message, as a reply if it has a thread.
    Post { thread: Option<String> },
    /// Replaces the message that began this thread.
    Edit { thread: String },
    /// Looks whether the message was posted at about this time.
    Find { around: Time },
    /// Sets the status of a commit.
    Mark(Commit),
    /// Ends the alert of the message's rollout.
    Resolve,
}

#[derive(Clone, PartialEq)]
pub struct Commit {
    /// Its path on the Git host, such as `acme/shop`.
    pub repository: String,
    pub sha: String,
}

pub type Outcome = Result<Receipt, Failure>;

#[derive(Debug, PartialEq)]
pub enum Receipt {
    Taken,
    /// The message is there, and begins this thread.
    Thread(String),
    /// The message that was to be found, edited or replied to is not there.
    Absent,
}

#[derive(Debug, PartialEq)]
pub struct Failure {
    pub fault: Fault,
    /// The cause and the cure. It quotes no URL and no reply, since either may hold a credential.
    pub message: String,
    /// How long the service has asked to be left alone.
    pub retry_after: Option<TimeDelta>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The Secret or the URL cannot be used, so no call was made.
    Setup,
    /// The sink has not taken it, and may later.
    Refused,
    /// The sink may have taken it.
    Uncertain,
    /// As `Refused`, but other repositories may well be served.
    Repository,
    /// The sink will never take this letter.
    Rejected,
}

impl Fault {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { fault: self, message: message.into(), retry_after: None }
    }
}

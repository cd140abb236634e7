//! What people ask of a rollout, as annotations: `echelon.dev/VERB: RUN[/ARGUMENT…]`.

mod arguments;

pub use self::arguments::{Approval, Expedite, Promotion, Return, Undo};
use super::selector::Labels;
use super::status::{Acknowledgement, RolloutStatus};
use crate::quote::{clip, scrub};

/// An answer keeps this much of a request's value, and of each part of its signature.
const VALUE_LENGTH: usize = 400;
pub const SIGNATURE_LENGTH: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Pause,
    Abort,
    Unskip,
    Skip,
    Undo,
    Rollback,
    Retry,
    Expedite,
    Approve,
    Promote,
}

impl Verb {
    /// In the order in which requests that arrive together are carried out: brakes first, and a
    /// skip after an unskip, so that it has the last word.
    pub const ALL: [Self; 10] = {
        use Verb::*;
        [Pause, Abort, Unskip, Skip, Undo, Rollback, Retry, Expedite, Approve, Promote]
    };

    /// True if it moves a release on, so that an abort or a rollback that waits beside it voids it.
    pub fn moves_a_release_on(self) -> bool {
        matches!(self, Self::Retry | Self::Expedite | Self::Approve | Self::Promote)
    }

    pub fn annotation(self) -> &'static str {
        match self {
            Self::Pause => "echelon.dev/pause",
            Self::Abort => "echelon.dev/abort",
            Self::Unskip => "echelon.dev/unskip",
            Self::Skip => "echelon.dev/skip",
            Self::Undo => "echelon.dev/undo",
            Self::Rollback => "echelon.dev/rollback",
            Self::Retry => "echelon.dev/retry",
            Self::Expedite => "echelon.dev/expedite",
            Self::Approve => "echelon.dev/approve",
            Self::Promote => "echelon.dev/promote",
        }
    }

    pub fn value_in(self, annotations: &Labels) -> Option<&str> {
        annotations.get(self.annotation()).map(String::as_str)
    }

    /// The value of a request that has not been answered.
    pub fn pending_in<'a>(self, annotations: &'a Labels, answers: &[Acknowledgement]) -> Option<&'a str> {
        let (value, id) = (self.value_in(annotations)?, Signature::read(self.annotation(), annotations).id);
        let is_its_answer = |answer: &Acknowledgement| {
            // A pause that the controller has put back has lost its id.
            let is_same = answer.id == id || (self == Self::Pause && id.is_none());
            is_same && answer.verb == self.name() && answer.value == as_stored(value)
        };
        (!answers.iter().any(is_its_answer)).then_some(value)
    }

    pub fn name(self) -> &'static str {
        self.annotation().trim_start_matches("echelon.dev/")
    }
}

/// `resume` removes the pause, so it has no value; it may leave `-by`, `-reason` and `-id` beside this key.
pub const RESUME: &str = "echelon.dev/resume";

/// The controller sets this on a rollout that is paused. Whoever lifts the pause leaves it there, and
/// whatever replaces the whole object takes it too, so the two can be told apart.
pub const WITNESS: &str = "echelon.dev/witness";

/// The value of the pause that stands. It outlasts a write that takes its annotation along with its witness.
pub fn standing_pause<'a>(annotations: &'a Labels, status: &'a RolloutStatus) -> Option<&'a str> {
    Verb::Pause.value_in(annotations).or_else(|| {
        let (pause, resume) = (status.answer_to("pause")?, Signature::read(RESUME, annotations));
        let is_resumed = resume.id.is_some() && status.answer_to("resume").is_none_or(|it| it.id != resume.id);
        (!is_resumed && !annotations.contains_key(WITNESS)).then_some(pause.value.as_str())
    })
}

/// Who made a request, and why.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    pub by: Option<String>,
    pub reason: Option<String>,
    pub id: Option<String>,
}

impl Signature {
    pub fn read(annotation: &str, annotations: &Labels) -> Self {
        let part = |suffix: &str| {
            let value = annotations.get(&format!("{annotation}-{suffix}"));
            value.filter(|value| !value.is_empty()).map(|value| clip(value.clone(), SIGNATURE_LENGTH))
        };
        Self { by: part("by"), reason: part("reason"), id: part("id") }
    }
}

/// A request's value as its answer has it. A repository's URL in it may hold credentials.
pub fn as_stored(value: &str) -> String {
    clip(scrub(value), VALUE_LENGTH)
}

/// Splits `7/prod` into the run and the argument, which may be empty.
pub fn split_run(value: &str) -> Option<(u32, &str)> {
    let (run, argument) = value.trim().split_once('/').unwrap_or((value.trim(), ""));
    Some((run.parse().ok()?, argument))
}

/// The argument of `pause` and `abort` that confines them to the run which they name.
pub const ONLY: &str = "only";

/// The run that a `pause` or an `abort` with this value is confined to.
pub fn only_run(value: &str) -> Option<u32> {
    split_run(value).filter(|(_, argument)| *argument == ONLY).map(|(run, _)| run)
}

//! What people ask of a rollout, as annotations: `echelon.dev/VERB: RUN[/ARGUMENT…]`.
//!
//! Stage and cluster names may hold a slash, so an argument is split by trying the names that exist.

use std::fmt;

use super::selector::Labels;
use super::status::Acknowledgement;
use super::value::Budget;
use crate::quote::{clip, scrub};

/// An answer keeps this much of a request's value, and of each part of its signature.
const VALUE_LENGTH: usize = 400;
const SIGNATURE_LENGTH: usize = 200;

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

/// The argument of `approve`: `STAGE`, or `STAGE/step/N[/CLUSTER]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub stage: String,
    /// Lets through the in-cluster rollouts that now wait at this step or an earlier one.
    pub step: Option<u16>,
    pub cluster: Option<String>,
}

impl Approval {
    pub fn parse(argument: &str, is_stage: impl Fn(&str) -> bool) -> Option<Self> {
        if is_stage(argument) {
            return Some(Self { stage: argument.to_owned(), step: None, cluster: None });
        }
        argument.match_indices("/step/").find_map(|(at, marker)| {
            let stage = argument.get(..at).filter(|stage| is_stage(stage))?;
            let rest = argument.get(at + marker.len()..)?;
            let (step, cluster) = match rest.split_once('/') {
                Some((step, cluster)) => (step, Some(cluster.to_owned())),
                None => (rest, None),
            };
            Some(Self { stage: stage.to_owned(), step: Some(step.parse().ok()?), cluster })
        })
    }
}

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.stage)?;
        self.step.map_or(Ok(()), |step| write!(f, "/step/{step}"))?;
        self.cluster.as_ref().map_or(Ok(()), |cluster| write!(f, "/{cluster}"))
    }
}

/// The argument of `promote`: `STAGE[/full]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Promotion {
    pub stage: String,
    pub full: bool,
}

impl Promotion {
    pub fn parse(argument: &str, is_stage: impl Fn(&str) -> bool) -> Self {
        let stage = argument.strip_suffix("/full").filter(|_| !is_stage(argument));
        Self { stage: stage.unwrap_or(argument).to_owned(), full: stage.is_some() }
    }
}

impl fmt::Display for Promotion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.stage, if self.full { "/full" } else { "" })
    }
}

/// The argument of `undo`: `CLUSTER[/revision/N][/dry-run]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Undo {
    pub cluster: String,
    pub revision: Option<i64>,
    pub dry_run: bool,
}

impl Undo {
    pub fn parse(argument: &str, is_cluster: impl Fn(&str) -> bool) -> Option<Self> {
        let readings = [Some((argument, false)), argument.strip_suffix("/dry-run").map(|rest| (rest, true))];
        readings.into_iter().flatten().find_map(|(rest, dry_run)| {
            if is_cluster(rest) {
                return Some(Self { cluster: rest.to_owned(), revision: None, dry_run });
            }
            let (cluster, revision) = rest.rsplit_once("/revision/")?;
            // As for kubectl, revision 0 is the previous one.
            let revision = Some(revision.parse().ok()?).filter(|revision| *revision != 0);
            is_cluster(cluster).then(|| Self { cluster: cluster.to_owned(), revision, dry_run })
        })
    }
}

impl fmt::Display for Undo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cluster)?;
        self.revision.map_or(Ok(()), |revision| write!(f, "/revision/{revision}"))?;
        f.write_str(if self.dry_run { "/dry-run" } else { "" })
    }
}

/// The argument of `rollback`: `[TO][/max-unavailable/BUDGET][/prune | /no-prune][/only]`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Return {
    pub to: Option<u32>,
    pub max_unavailable: Option<Budget>,
    pub prune: Option<bool>,
    /// The runs before the one that is named go on.
    pub only: bool,
}

impl Return {
    pub fn parse(argument: &str) -> Option<Self> {
        let mut words = argument.split('/').filter(|word| !word.is_empty()).peekable();
        let to = words.next_if(|word| word.parse::<u32>().is_ok()).and_then(|word| word.parse().ok());
        let mut read = Self { to, ..Self::default() };
        while let Some(word) = words.next() {
            match word {
                "prune" | "no-prune" => read.prune = Some(word == "prune"),
                ONLY => read.only = true,
                "max-unavailable" => {
                    read.max_unavailable = Some(words.next()?.parse().ok().filter(|it: &Budget| !it.is_zero())?)
                }
                _ => return None,
            }
        }
        Some(read)
    }
}

impl fmt::Display for Return {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.to.map(|to| to.to_string()),
            self.max_unavailable.map(|budget| format!("max-unavailable/{budget}")),
            self.prune.map(|prune| if prune { "prune" } else { "no-prune" }.to_owned()),
            self.only.then(|| ONLY.to_owned()),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join("/"))
    }
}

/// The argument of `expedite`: `[from/STAGE][/revision/[REPOSITORY=]REVISION]…`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expedite {
    pub from: Option<String>,
    pub revisions: Vec<String>,
}

impl Expedite {
    pub fn parse(argument: &str, is_stage: impl Fn(&str) -> bool) -> Option<Self> {
        const MARKER: &str = "/revision/";
        let revisions = |text: &str| text.split(MARKER).skip(1).map(str::to_owned).collect();
        let Some(rest) = argument.strip_prefix("from/") else {
            let is_sound = argument.is_empty() || argument.starts_with("revision/");
            return is_sound.then(|| Self { from: None, revisions: revisions(&format!("/{argument}")) });
        };
        let mut ends = rest.match_indices(MARKER).map(|(at, _)| at).chain([rest.len()]).peekable();
        let first = *ends.peek()?;
        let (stage, rest) = rest.split_at(ends.find(|&end| is_stage(&rest[..end])).unwrap_or(first));
        Some(Self { from: Some(stage.to_owned()), revisions: revisions(rest) })
    }
}

impl fmt::Display for Expedite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from = self.from.iter().map(|stage| format!("from/{stage}"));
        let revisions = self.revisions.iter().map(|revision| format!("revision/{revision}"));
        f.write_str(&Vec::from_iter(from.chain(revisions)).join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 4] =
        ["prod", "canary in EMEA", "a/step/1/revision/2", "arn:aws:eks:eu-west-1:1:cluster/dry-run"];

    #[test]
    fn arguments_survive_a_round_trip_whatever_the_names_hold() {
        for name in NAMES {
            let exists = |text: &str| text == name;
            for (step, cluster) in [(None, None), (Some(2), None), (Some(2), Some(NAMES[3].to_owned()))] {
                let approval = Approval { stage: name.into(), step, cluster };
                assert_eq!(Approval::parse(&approval.to_string(), exists), Some(approval));
            }
            for (revision, dry_run) in [(None, false), (None, true), (Some(3), false), (Some(3), true)] {
                let undo = Undo { cluster: name.into(), revision, dry_run };
                assert_eq!(Undo::parse(&undo.to_string(), exists), Some(undo));
            }
            for from in [None, Some(name.to_owned())] {
                for revisions in [vec![], vec!["abc".to_owned(), "https://git.test/a/b.git=1.2".to_owned()]] {
                    let expedite = Expedite { from: from.clone(), revisions };
                    assert_eq!(Expedite::parse(&expedite.to_string(), exists), Some(expedite));
                }
            }
        }
        for text in ["", "3", "prune", "3/max-unavailable/100%/no-prune"] {
            assert_eq!(Return::parse(text).map(|it| it.to_string()).as_deref(), Some(text));
        }
        for text in ["x", "3/4", "max-unavailable", "max-unavailable/0"] {
            assert_eq!(Return::parse(text), None, "{text}");
        }
    }

    #[test]
    fn any_text_is_read_or_refused_without_a_panic() {
        let pieces = ["/", "step", "revision", "dry-run", "prod", "7", "-1", "é", " ", "99999999999999999999"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let argument = split_run(&text).map_or(text.as_str(), |(_, argument)| argument);
            assert!(Approval::parse(argument, |name| name == "prod").is_none_or(|read| read.stage == "prod"));
            assert!(Expedite::parse(&format!("from/{argument}"), |name| name == "prod").is_some());
            assert!(Undo::parse(argument, |name| name == "prod").is_none_or(|read| read.cluster == "prod"));
        }
    }
}

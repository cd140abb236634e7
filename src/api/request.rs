//! What people ask of a rollout, as annotations: `echelon.dev/VERB: RUN[/ARGUMENT…]`.
//!
//! Stage and cluster names may hold a slash, so an argument is split by trying the names that exist.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Pause,
    Abort,
    Undo,
    Rollback,
    Retry,
    Expedite,
    Approve,
}

impl Verb {
    /// In the order in which requests that arrive together are carried out: brakes first.
    pub const ALL: [Self; 7] =
        [Self::Pause, Self::Abort, Self::Undo, Self::Rollback, Self::Retry, Self::Expedite, Self::Approve];

    pub fn annotation(self) -> &'static str {
        match self {
            Self::Pause => "echelon.dev/pause",
            Self::Abort => "echelon.dev/abort",
            Self::Undo => "echelon.dev/undo",
            Self::Rollback => "echelon.dev/rollback",
            Self::Retry => "echelon.dev/retry",
            Self::Expedite => "echelon.dev/expedite",
            Self::Approve => "echelon.dev/approve",
        }
    }

    pub fn name(self) -> &'static str {
        self.annotation().trim_start_matches("echelon.dev/")
    }
}

/// `resume` removes the pause, so it has no value; it may leave `-by`, `-reason` and `-id` beside this key.
pub const RESUME: &str = "echelon.dev/resume";

/// Who made a request, and why.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    pub by: Option<String>,
    pub reason: Option<String>,
    pub id: Option<String>,
}

impl Signature {
    pub fn read(annotation: &str, annotations: &BTreeMap<String, String>) -> Self {
        let part = |suffix: &str| {
            let value = annotations.get(&format!("{annotation}-{suffix}"));
            value.filter(|value| !value.is_empty()).cloned()
        };
        Self { by: part("by"), reason: part("reason"), id: part("id") }
    }
}

/// Splits `7/prod` into the run and the argument, which may be empty.
pub fn split_run(value: &str) -> Option<(u32, &str)> {
    let (run, argument) = value.trim().split_once('/').unwrap_or((value.trim(), ""));
    Some((run.parse().ok()?, argument))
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

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 4] = ["prod", "canary in EMEA", "a/step/1", "arn:aws:eks:eu-west-1:1:cluster/dry-run"];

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
            assert!(Undo::parse(argument, |name| name == "prod").is_none_or(|read| read.cluster == "prod"));
        }
    }
}

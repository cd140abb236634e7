//! What follows the run in a request's value, for each verb that takes more than a name.
//!
//! Stage and cluster names may hold a slash, so an argument is split by trying the names that exist.

use std::fmt;

use super::ONLY;
use crate::api::value::Budget;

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
    use crate::api::request::split_run;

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

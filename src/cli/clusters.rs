//! Where each cluster stands in the latest run, from the packed status and the roster beside it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::connect::Session;
use super::output::{Line, Page, Tone, some_of, thousands};
use super::rollout::Rollout;
use crate::api::status::{RolloutStatus, StageStatus};
use crate::model::ledger::{self, Back, Cause, Entry, Standing};
use crate::model::{Record, Roster};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClusterReport {
    pub name: String,
    pub region: String,
    pub state: State,
    /// The stage that took it, or passed it over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
}

/// From least to most worth a look: a cluster is in the last state that one of its apps is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Unchanged,
    Done,
    Pending,
    RolledBack,
    Deferred,
    InFlight,
    RollingBack,
    Undone,
    Failed,
}

impl State {
    fn of(entry: &Entry) -> Self {
        match (entry.back, entry.standing) {
            _ if entry.undone => Self::Undone,
            (Back::Due, _) => Self::RollingBack,
            (Back::Returned, _) => Self::RolledBack,
            (Back::Failed(_), _) | (_, Standing::Failed(_)) => Self::Failed,
            _ if entry.flight.is_some() => Self::InFlight,
            (_, Standing::Done) => Self::Done,
            (_, Standing::Unchanged) => Self::Unchanged,
            _ if entry.deferral.is_some() => Self::Deferred,
            _ => Self::Pending,
        }
    }

    fn look(self) -> (&'static str, Tone, &'static str) {
        match self {
            Self::Unchanged => ("=", Tone::Faint, "unchanged"),
            Self::Done => ("✓", Tone::Good, "done"),
            Self::Pending => ("·", Tone::Faint, "pending"),
            Self::RolledBack => ("←", Tone::Warn, "rolled back"),
            Self::Deferred => ("~", Tone::Warn, "passed over"),
            Self::InFlight => ("●", Tone::Busy, "in flight"),
            Self::RollingBack => ("«", Tone::Busy, "rolling back"),
            Self::Undone => ("!", Tone::Warn, "undone"),
            Self::Failed => ("✗", Tone::Bad, "failed"),
        }
    }

    pub fn cells(self, count: usize) -> Line {
        let (symbol, tone, _) = self.look();
        Line::toned(tone, symbol.repeat(count))
    }

    pub fn words(self) -> &'static str {
        self.look().2
    }
}

fn cause(entry: &Entry) -> Option<&'static str> {
    let ((Back::Failed(cause), _) | (_, Standing::Failed(cause))) = (entry.back, entry.standing) else {
        return None;
    };
    Some(match cause {
        Cause::Sync => "Sync",
        Cause::Degraded => "Degraded",
        Cause::Deadline => "Deadline",
        Cause::Replaced => "Replaced",
        Cause::NotComparable => "NotComparable",
        Cause::Workload => "Workload",
        Cause::Check => "Check",
        Cause::Undone => "Undone",
        Cause::Unwell => "Unwell",
        Cause::Unreachable => "Unreachable",
    })
}

/// Each app of the latest run, and where it stands.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub roster: Arc<Roster>,
    entries: Vec<Entry>,
}

impl Ledger {
    pub fn new(roster: Arc<Roster>, status: &RolloutStatus) -> Result<Self> {
        let entries = ledger::unpack(&status.packed)?;
        ensure!(
            entries.len() == roster.records.len(),
            "status.packed does not match the roster: the controller will rebuild it"
        );
        Ok(Self { roster, entries })
    }

    pub async fn load(session: &Session, rollout: &Rollout) -> Result<Self> {
        Ledgers::default().load(session, rollout).await
    }

    /// The roster remembers deleted apps for a while. Only their failures still matter.
    pub fn apps(&self) -> impl Iterator<Item = (&Record, &Entry)> {
        self.roster
            .records
            .iter()
            .zip(&self.entries)
            .filter(|(_, entry)| entry.proof.gone.is_none() || entry.has_failed())
    }

    pub fn app(&self, name: &str) -> Option<(&Record, &Entry)> {
        let position = self.roster.position(name)?;
        self.roster.records.get(position).zip(self.entries.get(position))
    }

    pub fn entry(&self, app: &str) -> Option<&Entry> {
        self.app(app).map(|(_, entry)| entry)
    }

    /// In order of name.
    pub fn clusters(&self, stages: &[StageStatus]) -> Vec<ClusterReport> {
        let mut worst: BTreeMap<&str, (&Record, &Entry)> = BTreeMap::new();
        for (record, entry) in self.apps().filter(|(it, _)| !it.cluster.is_empty()) {
            let known = worst.entry(&record.cluster).or_insert((record, entry));
            if State::of(entry) > State::of(known.1) {
                *known = (record, entry);
            }
        }
        let report = |(record, entry): (&Record, &Entry)| ClusterReport {
            name: record.cluster.clone(),
            region: record.region.clone(),
            state: State::of(entry),
            stage: entry.stage.and_then(|position| Some(stages.get(usize::from(position))?.title())),
            cause: cause(entry),
        };
        worst.into_values().map(report).collect()
    }
}

/// Keeps the last roster, which never changes under its name.
#[derive(Default)]
pub struct Ledgers {
    names: Vec<String>,
    roster: Arc<Roster>,
}

impl Ledgers {
    pub async fn load(&mut self, session: &Session, rollout: &Rollout) -> Result<Ledger> {
        let Some(run) = &rollout.status.run else {
            return Ok(Ledger::default());
        };
        if run.roster != self.names {
            self.roster = Arc::new(super::fleet::roster(session, rollout, run).await?);
            self.names.clone_from(&run.roster);
        }
        Ledger::new(self.roster.clone(), &rollout.status)
    }
}

/// Adds a line for each state that has clusters, naming the first few.
pub fn summarise(clusters: &[ClusterReport], page: &mut Page) {
    let mut by_state: BTreeMap<State, Vec<&str>> = BTreeMap::new();
    for cluster in clusters {
        let names = by_state.entry(cluster.state).or_default();
        names.push(&cluster.name);
    }
    for (state, names) in by_state.into_iter().rev() {
        let label = format!(" {} {}: ", thousands(names.len()), state.words());
        let label = Line::from("  ").and(state.cells(1)).and(label);
        page.hanging(label, some_of(&names, 8));
    }
}

/// As [`summarise`], for a rollout. Adds nothing for a user who may not read its roster.
pub async fn describe(session: &Session, rollout: &Rollout, page: &mut Page) {
    if let Ok(ledger) = Ledger::load(session, rollout).await {
        summarise(&ledger.clusters(&rollout.status.stages), page);
    }
}

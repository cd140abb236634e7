//! Where each app stands in the latest run. This is the one file outside the controller that reads
//! the packed status and the roster's records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::clusters::{ClusterReport, ClusterState};
use super::rollout::Rollout;
use crate::api::spec::{ProgressiveRollout, RolloutPolicySpec};
use crate::api::status::RolloutStatus;
use crate::model::state::{AppState, Cause, Presence, Progress, WayBack};
use crate::model::{App, Pins, Record, Roster, Time, Written};
use crate::plan;
use crate::store::packed;

#[derive(Clone, Debug, Default)]
pub struct RunApps {
    roster: Arc<Roster>,
    entries: Vec<AppState>,
}

impl RunApps {
    pub fn new(roster: Arc<Roster>, status: &RolloutStatus) -> Result<Self> {
        let entries = packed::unpack(&status.packed)?;
        ensure!(
            entries.len() == roster.records.len(),
            "status.packed does not match the roster: the controller will rebuild it"
        );
        Ok(Self { roster, entries })
    }

    /// True if [`Self::with_marked_workloads`] would name an app. This needs no roster.
    pub fn has_marked_workloads(status: &RolloutStatus) -> Result<bool> {
        Ok(packed::unpack(&status.packed)?.iter().any(|entry| entry.in_cluster.marked))
    }

    /// The apps whose workloads may carry echelon's marks, which hold them at a step.
    pub fn with_marked_workloads(&self) -> Vec<&str> {
        self.all().filter(|(_, entry)| entry.in_cluster.marked).map(|(record, _)| record.app.as_str()).collect()
    }

    /// Every revision that the run is pinned to. The status lists only the first few.
    pub fn revisions(&self) -> impl Iterator<Item = &String> {
        self.roster.pins.values()
    }

    /// The pins of the last good release.
    pub fn good_pins(&self) -> Option<&Pins> {
        self.roster.good_pins.as_ref()
    }

    /// The last spec, with its policy, that the controller found valid.
    pub fn last_valid(&self) -> Option<&Written> {
        self.roster.last_valid.as_deref()
    }

    /// The policy as it stood when the run began.
    pub fn policy(&self) -> Option<&RolloutPolicySpec> {
        self.roster.policy.as_ref()
    }

    /// True if the app is in the run, and is not done, unchanged or failed yet.
    pub fn is_pending(&self, app: &str) -> bool {
        self.entry(app).is_some_and(|entry| entry.is_pending())
    }

    /// True if the app is done, unchanged or failed. A drained or skipped app is none of these.
    pub fn is_reached(&self, app: &str) -> bool {
        self.entry(app).is_some_and(|entry| !entry.is_pending())
    }

    /// The pins of the run that the planner would start for these apps, if it would start one.
    pub fn next_run(&self, rollout: &Rollout, apps: &[App], now: Time) -> Option<Pins> {
        let mut object = ProgressiveRollout::new(&rollout.name, rollout.decoded_spec().ok()?);
        object.metadata.uid = Some(rollout.uid.clone());
        plan::next_run(object, &rollout.status, &self.roster, apps, now)
    }

    pub fn cluster_names(&self) -> BTreeSet<&str> {
        self.clusters_where(|_| true)
    }

    /// Those that a rollback has yet to return, whether or not they are skipped.
    pub fn clusters_due_back(&self) -> BTreeSet<&str> {
        self.clusters_where(|entry| state(entry) == ClusterState::RollingBack)
    }

    fn clusters_where(&self, has: impl Fn(&AppState) -> bool) -> BTreeSet<&str> {
        let found = self.all().filter(|(record, entry)| !record.cluster.is_empty() && has(entry));
        found.map(|(record, _)| record.cluster.as_str()).collect()
    }

    /// In order of name.
    pub fn clusters(&self, status: &RolloutStatus) -> Vec<ClusterReport> {
        let is_skipped = |record: &Record| status.has_skipped(&record.cluster);
        let mut worst: BTreeMap<&str, (&Record, &AppState)> = BTreeMap::new();
        for (record, entry) in self.all().filter(|(it, _)| !it.cluster.is_empty()) {
            let known = worst.entry(&record.cluster).or_insert((record, entry));
            if state(entry) > state(known.1) {
                *known = (record, entry);
            }
        }
        let report = |(record, entry): (&Record, &AppState)| ClusterReport {
            name: record.cluster.clone(),
            region: record.region.clone(),
            state: match state(entry) {
                ClusterState::Pending | ClusterState::Deferred | ClusterState::RollingBack if is_skipped(record) => {
                    ClusterState::Skipped
                }
                state => state,
            },
            stage: entry.stage.and_then(|position| Some(status.stages.get(usize::from(position))?.title())),
            cause: cause(entry),
            apps: Vec::new(),
        };
        worst.into_values().map(report).collect()
    }

    /// True if the app's sources are no longer those that the run fixed for it.
    pub fn is_edited(&self, app: &App) -> bool {
        let record = self.roster.position(&app.name).and_then(|position| self.roster.records.get(position));
        record.is_some_and(|record| record.sources != app.sources)
    }

    pub fn cluster_of(&self, app: &str) -> Option<&str> {
        Some(&self.roster.records.get(self.roster.position(app)?)?.cluster)
    }

    /// The roster remembers deleted apps for a while. They are left out here unless they failed.
    fn all(&self) -> impl Iterator<Item = (&Record, &AppState)> {
        let all = self.roster.records.iter().zip(&self.entries);
        all.filter(|(_, entry)| !matches!(entry.presence, Presence::Gone(_)) || entry.has_failed())
    }

    fn entry(&self, app: &str) -> Option<&AppState> {
        self.entries.get(self.roster.position(app)?)
    }
}

fn state(entry: &AppState) -> ClusterState {
    match (entry.way_back, entry.progress) {
        _ if entry.in_cluster.undone => ClusterState::Undone,
        (WayBack::Due, _) => ClusterState::RollingBack,
        (WayBack::Returned, _) => ClusterState::RolledBack,
        (WayBack::Failed(_), _) | (_, Progress::Failed(_)) => ClusterState::Failed,
        _ if entry.flight.is_some() => ClusterState::InFlight,
        _ if entry.in_cluster.part_way => ClusterState::PartWay,
        (_, Progress::Done(_)) => ClusterState::Done,
        (_, Progress::Unchanged) => ClusterState::Unchanged,
        (_, Progress::PassedOver(_)) => ClusterState::Deferred,
        _ => ClusterState::Pending,
    }
}

fn cause(entry: &AppState) -> Option<&'static str> {
    Some(match entry.failure()? {
        Cause::Sync => "Sync",
        Cause::Degraded => "Degraded",
        Cause::Deadline => "Deadline",
        Cause::Replaced => "Replaced",
        Cause::NotComparable => "NotComparable",
        Cause::Workload => "Workload",
        Cause::Check => "Check",
        Cause::Emptied => "Emptied",
        Cause::NoPods => "NoPods",
        Cause::Undone => "Undone",
        Cause::Unwell => "Unwell",
        Cause::Unreachable => "Unreachable",
    })
}

#[cfg(test)]
impl RunApps {
    /// One app on each cluster, which is given as its name, its region and the symbol of its state.
    pub fn example(clusters: impl Iterator<Item = (String, String, char)>) -> Result<Self> {
        use super::fixtures::at;
        use crate::model::state::{AppFields, Attempts, Flight, FlightPhase, Purpose, Watch};
        use crate::model::{Health, Sources};

        fn entry(state: char) -> AppState {
            let progress = match state {
                '✓' => Progress::Done(Watch::default()),
                '✗' => Progress::Failed(Cause::Degraded),
                '~' => Progress::PassedOver(Attempts { count: 2, at: at(0) }),
                _ => Progress::Pending,
            };
            let flight =
                (state == '●').then(|| Flight::new(Purpose::Release, FlightPhase::Syncing, Health::Healthy, at(0)));
            let way_back = if state == '«' { WayBack::Due } else { WayBack::No };
            AppState::restore(AppFields { progress, flight, way_back, ..AppFields::default() })
        }

        let sources = Arc::new(Sources::new("[]".into(), false, false, Vec::new()));
        let app = |(cluster, region, state): (String, String, char)| {
            let record = Record {
                app: format!("{cluster}-web"),
                uid: 0,
                cluster,
                region,
                sources: sources.clone(),
                deployed: None,
                sync_mark: 0,
                good: None,
                proved: false,
                placements: None,
                joined: None,
                failed_in: None,
                operation_mark: None,
                never_synced: false,
                missed: 0,
            };
            (record, entry(state))
        };
        let (records, entries): (Vec<_>, Vec<_>) = clusters.map(app).unzip();
        let status = RolloutStatus { packed: packed::pack(&entries), ..RolloutStatus::default() };
        Self::new(Arc::new(Roster { records, ..Roster::default() }), &status)
    }
}

//! Where each app stands in the runs that have stages. This is the one file outside the controller that reads
//! the packed status and the rosters' records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::clusters::{ClusterReport, ClusterState};
use super::holding::Carried;
use super::rollout::Rollout;
use crate::api::spec::{ProgressiveRollout, RolloutPolicySpec};
use crate::api::status::RolloutStatus;
use crate::model::state::{AppState, Cause, FlightPhase, Presence, Progress, Purpose, WayBack};
use crate::model::{App, Pins, Record, Roster, Target, Time, Written};
use crate::plan;
use crate::store::packed;

#[derive(Clone, Debug, Default)]
pub struct RunApps {
    latest: OfRun,
    /// Newest first.
    earlier: Vec<OfRun>,
}

#[derive(Clone, Debug, Default)]
struct OfRun {
    number: u32,
    roster: Arc<Roster>,
    entries: Vec<AppState>,
}

/// An app as one run has it.
#[derive(Clone, Copy)]
struct Row<'a> {
    run: u32,
    record: &'a Record,
    entry: &'a AppState,
}

impl OfRun {
    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.roster.records.iter().zip(&self.entries).map(|(record, entry)| Row { run: self.number, record, entry })
    }

    fn row(&self, app: &str) -> Option<Row<'_>> {
        let position = self.roster.position(app)?;
        Some(Row { run: self.number, record: self.roster.records.get(position)?, entry: self.entries.get(position)? })
    }
}

impl RunApps {
    /// `rosters` has the latest run's, and then one for each earlier run that is under way.
    pub fn new(rosters: Vec<Arc<Roster>>, status: &RolloutStatus) -> Result<Self> {
        let mut runs = status.lanes().zip(rosters).map(|(lane, roster)| {
            let entries = packed::unpack(lane.packed)?;
            ensure!(
                entries.len() == roster.records.len(),
                "status.packed does not match the roster: the controller will rebuild it"
            );
            Ok(OfRun { number: lane.run.map_or(0, |run| run.number), roster, entries })
        });
        Ok(Self { latest: runs.next().transpose()?.unwrap_or_default(), earlier: runs.collect::<Result<_>>()? })
    }

    /// True if [`Self::with_marked_workloads`] would name an app. This needs no roster.
    pub fn has_marked_workloads(status: &RolloutStatus) -> Result<bool> {
        status.lanes().try_fold(false, |found, lane| {
            Ok(found || packed::unpack(lane.packed)?.iter().any(|entry| entry.in_cluster.marked))
        })
    }

    /// The apps whose workloads may carry echelon's marks, which hold them at a step.
    pub fn with_marked_workloads(&self) -> Vec<&str> {
        self.all().filter(|row| row.entry.in_cluster.marked).map(|row| row.record.app.as_str()).collect()
    }

    /// Every revision that the run is pinned to, unless it is history. The status lists only the first few.
    pub fn revisions(&self, run: u32) -> impl Iterator<Item = &String> {
        self.of(run).into_iter().flat_map(|it| it.roster.pins.values())
    }

    /// The pins of the last good release.
    pub fn good_pins(&self) -> Option<&Pins> {
        self.earlier.last().unwrap_or(&self.latest).roster.good_pins.as_ref()
    }

    /// The last spec, with its policy, that the controller found valid.
    pub fn last_valid(&self) -> Option<&Written> {
        self.latest.roster.last_valid.as_deref()
    }

    /// The policy as it stood when the latest run began.
    pub fn policy(&self) -> Option<&RolloutPolicySpec> {
        self.latest.roster.policy.as_ref()
    }

    /// True if the app is in this run, and is not done, unchanged or failed yet.
    pub fn is_pending(&self, run: u32, app: &str) -> bool {
        self.of(run).and_then(|it| it.row(app)).is_some_and(|row| row.entry.is_pending())
    }

    /// True if the app is done, unchanged or failed in the latest run. A drained or skipped app is none of these.
    pub fn is_reached(&self, app: &str) -> bool {
        self.latest.row(app).is_some_and(|row| !row.entry.is_pending())
    }

    /// The pins of the run that the planner would start for these apps, if it would start one.
    pub fn next_run(&self, rollout: &Rollout, apps: &[App], now: Time) -> Option<Pins> {
        let mut object = ProgressiveRollout::new(&rollout.name, rollout.decoded_spec().ok()?);
        object.metadata.uid = Some(rollout.uid.clone());
        plan::next_run(object, &rollout.status, &self.latest.roster, apps, now)
    }

    pub fn cluster_names(&self) -> BTreeSet<&str> {
        self.clusters_where(|_| true)
    }

    /// Those that a rollback has yet to return, whether or not they are skipped.
    pub fn clusters_due_back(&self) -> BTreeSet<&str> {
        self.clusters_where(|entry| state(entry) == ClusterState::RollingBack)
    }

    fn clusters_where(&self, has: impl Fn(&AppState) -> bool) -> BTreeSet<&str> {
        let found = self.all().filter(|row| !row.record.cluster.is_empty() && has(row.entry));
        found.map(|row| row.record.cluster.as_str()).collect()
    }

    /// In order of name.
    pub fn clusters(&self, status: &RolloutStatus) -> Vec<ClusterReport> {
        let is_skipped = |record: &Record| status.has_skipped(&record.cluster);
        let mut worst: BTreeMap<&str, Row> = BTreeMap::new();
        for row in self.all().filter(|row| !row.record.cluster.is_empty()) {
            let known = worst.entry(&row.record.cluster).or_insert(row);
            if state(row.entry) > state(known.entry) {
                *known = row;
            }
        }
        let stages_of = |run: u32| {
            let earlier = status.earlier_runs.iter().find(|it| it.run.number == run);
            earlier.map_or(&status.stages, |it| &it.stages)
        };
        let report = |Row { run, record, entry }: Row| ClusterReport {
            name: record.cluster.clone(),
            region: record.region.clone(),
            state: match state(entry) {
                ClusterState::Pending | ClusterState::Deferred | ClusterState::RollingBack if is_skipped(record) => {
                    ClusterState::Skipped
                }
                state => state,
            },
            run: (!self.earlier.is_empty()).then_some(run),
            stage: entry.stage.and_then(|position| Some(stages_of(run).get(usize::from(position))?.title())),
            cause: cause(entry),
            apps: Vec::new(),
        };
        worst.into_values().map(report).collect()
    }

    /// Each app with its cluster, what it runs and what is on its way there.
    pub fn carried(&self, status: &RolloutStatus) -> Vec<(&str, Carried)> {
        let pinned = |row: Row| Some(Target::pinned(&row.record.sources, &self.of(row.run)?.roster.pins)?.revisions);
        let under_way = Vec::from_iter(status.runs_under_way().filter_map(|run| self.of(run.number)));
        let carried = |row: Row| {
            let Row { record, entry, .. } = row;
            let revisions = |target: &Option<Target>| target.as_ref().map(|it| it.revisions.clone());
            let is_settling_back = entry.flies_for(Purpose::Rollback) && entry.is_in_phase(FlightPhase::Settling);
            let runs = match () {
                () if entry.known.unsettled || entry.in_cluster.undone => None,
                () if entry.way_back == WayBack::Returned || is_settling_back => revisions(&record.good),
                () if entry.known.placed && entry.known.vouches => pinned(row),
                // A cluster that joins is synced to an earlier release, and only its record can say to which.
                () if entry.known.placed && !entry.is_late() => None,
                () => revisions(&record.deployed),
            };
            let due = under_way.iter().rev().filter_map(|run| run.row(&record.app));
            let due = due.filter(|row| row.entry.is_pending() && !row.entry.has_moved_on());
            Carried {
                app: record.app.clone(),
                runs,
                coming: due.filter_map(|row| Some((row.run, pinned(row)?))).collect(),
                returns_to: revisions(&record.good).filter(|_| entry.way_back == WayBack::Due),
            }
        };
        self.all().map(|row| (row.record.cluster.as_str(), carried(row))).collect()
    }

    /// True if the app's sources are no longer those that the latest run fixed for it.
    pub fn is_edited(&self, app: &App) -> bool {
        self.latest.row(&app.name).is_some_and(|row| row.record.sources != app.sources)
    }

    pub fn cluster_of(&self, app: &str) -> Option<&str> {
        self.runs().find_map(|it| it.row(app)).map(|row| row.record.cluster.as_str())
    }

    /// Each app once, as the run that keeps it has it. A roster remembers deleted apps for a while. They are left
    /// out here unless they failed.
    fn all(&self) -> impl Iterator<Item = Row<'_>> {
        let keeper = |app: &str| self.runs().filter_map(|it| it.row(app)).find(|row| row.entry.is_kept());
        let of_latest = self.latest.rows().map(move |row| match row.entry.is_kept() {
            true => row,
            false => keeper(&row.record.app).unwrap_or(row),
        });
        let is_only_theirs = |row: &Row| row.entry.is_kept() && self.latest.row(&row.record.app).is_none();
        let all = of_latest.chain(self.earlier.iter().flat_map(OfRun::rows).filter(is_only_theirs));
        all.filter(|row| !matches!(row.entry.presence, Presence::Gone(_)) || row.entry.has_failed())
    }

    fn runs(&self) -> impl Iterator<Item = &OfRun> {
        std::iter::once(&self.latest).chain(&self.earlier)
    }

    fn of(&self, run: u32) -> Option<&OfRun> {
        self.runs().find(|it| it.number == run)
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
            (Arc::new(record), entry(state))
        };
        let (records, entries): (Vec<_>, Vec<_>) = clusters.map(app).unzip();
        let status = RolloutStatus { packed: packed::pack(&entries), ..RolloutStatus::default() };
        Self::new(vec![Arc::new(Roster { records, ..Roster::default() })], &status)
    }
}

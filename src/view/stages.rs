//! The stages in order, each with what the run that has it is doing there.

use chrono::TimeDelta;

use super::pipeline::StageReport;
use super::report::Report;
use super::wording::{shortened, thousands};
use crate::api::status::{StageState, StageStatus, WaitReason, WaitingOn};
use crate::model::Time;

/// A stage, and what its run is doing there.
pub struct StageRow<'a> {
    pub stage: &'a StageStatus,
    /// Which run has it. Empty if there is only one.
    pub release: String,
    /// That run, if there are several.
    pub run: Option<u32>,
    /// Its run is in it, stopped in it, or waits to enter it.
    pub is_current: bool,
    pub wait: Option<WaitReason>,
    /// When its run ended.
    pub ended: Option<Time>,
    /// It has passed, and needs an approval for a cluster to catch up.
    pub awaits_catch_up: bool,
    pub waiting_runs: &'a [u32],
}

impl<'a> StageRow<'a> {
    pub fn all(report: &'a Report) -> Vec<Self> {
        if report.pipeline.is_empty() { of_one_run(report) } else { of_several_runs(report) }
    }

    /// Of too many stages, those around the current one are shown. These are their positions.
    pub fn around_the_run(rows: &[Self], most: usize) -> Vec<usize> {
        let current = rows.iter().position(|row| row.is_current).unwrap_or(rows.len());
        let first = current.saturating_sub(most / 3).min(rows.len().saturating_sub(most));
        (first..rows.len()).take(most).collect()
    }

    /// How long it has been open, or was.
    pub fn took(&self, now: Time) -> Option<TimeDelta> {
        let start = self.stage.started_at.filter(|_| self.stage.state != StageState::Empty)?;
        Some(self.stage.ended_at.or(self.ended).unwrap_or(now) - start)
    }

    /// The quota is fixed only when the stage opens, and is empty if the release changes nothing there.
    pub fn tally(&self) -> String {
        let stage = self.stage;
        match (stage.quota, stage.matched) {
            (0, matched) => format!("-/{}", thousands(matched as usize)),
            (quota, _) => format!("{}/{}", thousands(stage.done as usize), thousands(quota as usize)),
        }
    }

    /// The clusters of its quota that are done, have failed, are in flight and are still to come.
    pub fn progress(&self) -> [usize; 4] {
        let stage = self.stage;
        let [done, failed, flying] = [stage.done, stage.failed, stage.in_flight].map(|it| it as usize);
        [done, failed, flying, (stage.quota.max(1) as usize).saturating_sub(done + failed + flying)]
    }

    pub fn notes(&self) -> String {
        let stage = self.stage;
        let counts = [
            (stage.failed, "failed"),
            (stage.in_flight, "in flight"),
            (stage.deferred, "passed over"),
            (stage.unchanged, "unchanged"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let counts = counts.map(|(count, words)| format!("{} {words}", thousands(count as usize)));
        let waiting = self.waiting_runs.iter().map(|run| format!("run {run} waits"));
        let mut notes: Vec<_> = waiting.chain(counts).collect();
        if stage.approved_at.is_some() && !stage.state.is_cleared() {
            notes.push("approved".to_owned());
        }
        notes.extend(self.awaits_catch_up.then(|| "needs approval to catch up".to_owned()));
        notes.extend(stage.promoted_at.map(|_| "promoted".to_owned()));
        // The cause of a failure is in the headline already.
        if !stage.message.is_empty() && stage.state != StageState::Failed {
            notes.push(stage.message.clone());
        }
        notes.join(", ")
    }

    fn new(
        stage: &'a StageStatus,
        current: Option<&StageStatus>,
        wait: Option<&WaitingOn>,
        ended: Option<Time>,
    ) -> Self {
        let is_current = current.is_some_and(|current| std::ptr::eq(current, stage));
        let named = wait.and_then(|wait| wait.stage.as_ref());
        let waits_elsewhere = named.is_some() && named != current.map(|it| &it.name);
        Self {
            stage,
            release: String::new(),
            run: None,
            is_current,
            wait: wait.map(|wait| wait.reason).filter(|_| is_current && !waits_elsewhere),
            ended,
            awaits_catch_up: waits_elsewhere && named == Some(&stage.name),
            waiting_runs: &[],
        }
    }
}

fn of_one_run(report: &Report) -> Vec<StageRow<'_>> {
    let current = report.stages.iter().find(|stage| !stage.state.is_cleared());
    let (wait, ended) = (report.summary.waiting_on.as_ref(), report.summary.run.as_ref().and_then(|run| run.ended_at));
    report.stages.iter().map(|stage| StageRow::new(stage, current, wait, ended)).collect()
}

fn of_several_runs(report: &Report) -> Vec<StageRow<'_>> {
    let summary = &report.summary;
    let doing = |run: u32| match summary.earlier_runs.iter().find(|it| it.run.number == run) {
        Some(earlier) => (earlier.waiting_on.as_ref(), None),
        None => {
            let own =
                summary.waiting_on.as_ref().filter(|wait| wait.run.is_none()).or(summary.latest_waiting_on.as_ref());
            (own, summary.run.as_ref().and_then(|run| run.ended_at))
        }
    };
    let rows = report.pipeline.iter().map(|StageReport { stage, run, revisions, waiting_runs }| {
        let (wait, ended) = run.map(doing).unwrap_or_default();
        let mut own = report.pipeline.iter().filter(|it| it.run.is_some() && it.run == *run).map(|it| &it.stage);
        let current = own.find(|stage| !stage.state.is_cleared());
        let release = run.map(|run| format!("run {run} {}", shortened(revisions.get(..1).unwrap_or_default())));
        StageRow {
            release: release.unwrap_or_default(),
            run: *run,
            waiting_runs,
            ..StageRow::new(stage, current, wait, ended)
        }
    });
    rows.collect()
}

//! Pins, phases and states as coloured text, the same in every command.

use super::line::{Line, Tone};
use crate::api::status::{Concern, Outcome, Phase, Pin, Run, StageState, Verdict, WaitReason, WorkloadStatus};
use crate::model::Time;
use crate::quote::scrub;
use crate::view::wording::{short, span};
use crate::view::{Category, ClusterState, StageRow, Summary};

/// `9c41d07 → 3f2a1bc  git.example.com/shop.git (main)`.
pub fn pin(pin: &Pin) -> Line {
    let mut source = format!("  {}", scrub(&pin.repository).trim_start_matches("https://"));
    if !pin.chart.is_empty() {
        source += &format!(" chart {}", pin.chart);
    }
    if !pin.target_revision.is_empty() && pin.target_revision != pin.revision {
        source += &format!(" ({}{})", pin.tag_prefix, pin.target_revision);
    }
    if pin.dry {
        source += ", dry";
    }
    let from = pin.from.as_ref().map(|from| format!("{} → ", short(from)));
    Line::from(from.unwrap_or_default()).and(short(&pin.revision)).and_toned(Tone::Faint, source)
}

pub fn phase(summary: &Summary) -> Line {
    let Some(phase) = summary.phase else { return Line::from(&summary.phase_name) };
    let tone = match phase {
        Phase::Healthy => Tone::Good,
        Phase::Progressing | Phase::RollingBack => Tone::Busy,
        Phase::Waiting | Phase::Paused | Phase::RolledBack => Tone::Warn,
        Phase::Failed => Tone::Bad,
        Phase::Initial | Phase::Terminating => Tone::Plain,
    };
    Line::toned(tone, &summary.phase_name)
}

pub fn outcome(run: &Run) -> Line {
    let (tone, words) = match (&run.rollback, run.outcome) {
        (Some(back), _) if back.ended_at.is_none() => (Tone::Busy, "Rolling back"),
        (Some(back), _) if back.failed > 0 => (Tone::Bad, "Rollback failed"),
        (Some(_), _) => (Tone::Warn, "Rolled back"),
        (None, None) => (Tone::Busy, "Under way"),
        (None, Some(Outcome::Succeeded)) => (Tone::Good, "Succeeded"),
        (None, Some(Outcome::Failed)) => (Tone::Bad, "Failed"),
        (None, Some(Outcome::Superseded)) => (Tone::Faint, "Superseded"),
    };
    Line::toned(tone, words)
}

/// The state's symbol, `count` times.
pub fn cells(state: ClusterState, count: usize) -> Line {
    let (symbol, tone) = match state {
        ClusterState::Unchanged => ("=", Tone::Faint),
        ClusterState::Done => ("✓", Tone::Good),
        ClusterState::Pending => ("·", Tone::Faint),
        ClusterState::RolledBack => ("←", Tone::Warn),
        ClusterState::Skipped => ("-", Tone::Warn),
        ClusterState::Deferred => ("~", Tone::Warn),
        ClusterState::PartWay => ("◐", Tone::Warn),
        ClusterState::InFlight => ("●", Tone::Busy),
        ClusterState::RollingBack => ("«", Tone::Busy),
        ClusterState::Undone => ("!", Tone::Warn),
        ClusterState::Failed => ("✗", Tone::Bad),
    };
    Line::toned(tone, symbol.repeat(count))
}

pub fn category(category: Category) -> Line {
    let (tone, title) = match category {
        Category::Failed => (Tone::Bad, "Needs a person: failed"),
        Category::Misconfigured => (Tone::Bad, "Needs a person: misconfigured"),
        Category::Held => (Tone::Warn, "Needs a person: held"),
        Category::Approval => (Tone::Warn, "Needs a person: waiting for approval"),
        Category::Paused => (Tone::Warn, "Needs a person: paused"),
        Category::Foreign => (Tone::Warn, "In a phase that this echelon does not know"),
        Category::RollingBack => (Tone::Busy, "Rolling back"),
        Category::UnderWay => (Tone::Busy, "Under way"),
        Category::Waiting => (Tone::Busy, "Waiting"),
        Category::RolledBack => (Tone::Warn, "Rolled back"),
        Category::NotStarted => (Tone::Plain, "Not started"),
        Category::Healthy => (Tone::Good, "Healthy"),
    };
    Line::toned(tone, title)
}

/// A symbol, its tone, and the same in words.
pub fn stage(row: &StageRow) -> (&'static str, Tone, &'static str) {
    let ended = row.ended.is_some();
    match (row.stage.state, row.wait) {
        (StageState::Passed, _) => ("✓", Tone::Good, "Passed"),
        (StageState::Unchanged, _) => ("=", Tone::Faint, "Unchanged"),
        (StageState::Empty, _) => ("=", Tone::Warn, "Empty"),
        (StageState::Skipped, _) => ("-", Tone::Warn, "Skipped"),
        (StageState::Failed, _) => ("✗", Tone::Bad, "Failed"),
        (StageState::Pending, _) if ended => ("·", Tone::Faint, "Not reached"),
        _ if ended => ("~", Tone::Warn, "Stopped"),
        (_, Some(WaitReason::Approval)) => ("?", Tone::Warn, "Needs approval"),
        (_, Some(WaitReason::Resume)) => ("~", Tone::Warn, "Paused"),
        (_, Some(WaitReason::Window | WaitReason::Drained | WaitReason::Budget | WaitReason::Dependency)) => {
            ("~", Tone::Warn, "Waiting")
        }
        (StageState::Baking, _) => ("●", Tone::Busy, "Baking"),
        (StageState::Progressing, _) => ("●", Tone::Busy, "Progressing"),
        (StageState::Pending, _) => ("·", Tone::Faint, "Pending"),
    }
}

pub fn concern(kind: Concern) -> Line {
    Line::toned(if kind <= Concern::RollbackFailed { Tone::Bad } else { Tone::Warn }, format!("{kind:?}"))
}

pub fn verdict(verdict: Verdict) -> Line {
    match verdict {
        Verdict::Pass => Line::toned(Tone::Good, "✓ Pass"),
        Verdict::NoAnswer => Line::toned(Tone::Warn, "? No answer"),
        Verdict::Fail => Line::toned(Tone::Bad, "✗ Fail"),
    }
}

/// "Waiting, step 2 of 4, weight 25%, 4m left".
pub fn workload(workload: &WorkloadStatus, now: Time) -> Line {
    let state = match workload.needs_approval {
        true => Line::toned(Tone::Warn, "needs approval"),
        false => Line::from(&workload.state),
    };
    let parts = [
        workload.run.map(|run| format!(", run {run}")),
        (workload.steps > 0).then(|| format!(", step {} of {}", workload.step, workload.steps)),
        workload.skipped.then(|| ", steps were skipped".to_owned()),
        workload.weight.map(|weight| format!(", weight {weight}%")),
        workload.pause_ends.filter(|ends| *ends > now).map(|ends| format!(", {} left", span(ends - now))),
    ];
    state.and(String::from_iter(parts.into_iter().flatten()))
}

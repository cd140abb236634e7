//! Pins, phases and states as coloured text, the same in every command.

use super::line::{Line, Tone};
use crate::api::status::{Outcome, Phase, Pin, Run};
use crate::quote::scrub;
use crate::view::wording::short;
use crate::view::{ClusterState, Summary};

/// `9c41d07 → 3f2a1bc  git.example.com/shop.git (main)`.
pub fn pin(pin: &Pin) -> Line {
    let mut source = format!("  {}", scrub(&pin.repository).trim_start_matches("https://"));
    if !pin.chart.is_empty() {
        source += &format!(" chart {}", pin.chart);
    }
    if !pin.target_revision.is_empty() && pin.target_revision != pin.revision {
        source += &format!(" ({}{})", pin.tag_prefix, pin.target_revision);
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

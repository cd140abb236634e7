//! How runs, pins, names and times are put into words, the same in every command.

use super::output::{Line, Tone, some_of};
use crate::api::status::{Outcome, Phase, Pin, Run};
use crate::model::Time;

/// Seven digits of a commit, twelve of a digest, and all of a version.
pub fn short(revision: &str) -> &str {
    let digest = revision.strip_prefix("sha256:");
    let length = match digest.unwrap_or(revision) {
        digits if digits.len() < 40 || !is_hex(digits) => revision.len(),
        _ if digest.is_some() => "sha256:".len() + 12,
        _ => 7,
    };
    revision.get(..length).unwrap_or(revision)
}

pub fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `3f2a1bc, 1.4.0`.
pub fn revisions(run: &Run) -> String {
    let revisions: Vec<_> = run.pins.iter().map(|pin| short(&pin.revision)).collect();
    some_of(&revisions, 3)
}

/// `run 7 (3f2a1bc)`.
pub fn run(run: &Run) -> String {
    match run.pins.is_empty() {
        true => format!("run {}", run.number),
        false => format!("run {} ({})", run.number, revisions(run)),
    }
}

/// `3f2a1bc  git.example.com/shop.git (main)`.
pub fn pin(pin: &Pin) -> Line {
    let repository = pin.repository.trim_start_matches("https://");
    let mut source = format!("  {repository}");
    if !pin.chart.is_empty() {
        source += &format!(" chart {}", pin.chart);
    }
    if !pin.target_revision.is_empty() && pin.target_revision != pin.revision {
        source += &format!(" ({}{})", pin.tag_prefix, pin.target_revision);
    }
    Line::from(short(&pin.revision)).and_toned(Tone::Faint, source)
}

pub fn phase(phase: Phase) -> Line {
    let tone = match phase {
        Phase::Healthy => Tone::Good,
        Phase::Progressing | Phase::RollingBack => Tone::Busy,
        Phase::Waiting | Phase::Paused | Phase::RolledBack => Tone::Warn,
        Phase::Failed => Tone::Bad,
        Phase::Initial | Phase::Terminating => Tone::Plain,
    };
    Line::toned(tone, format!("{phase:?}"))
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

/// In UTC, like the times in a status and in the controller's log.
pub fn time(time: Time) -> String {
    time.format("%Y-%m-%d %H:%M:%SZ").to_string()
}

/// `a, b, c and 7 more`, in about `width` columns.
pub fn names_within(names: &[String], width: usize) -> String {
    let mut used = 0;
    let fits = |name: &&String| {
        used += name.len() + 2;
        used <= width
    };
    let shown = names.iter().take_while(fits).count().max(1);
    some_of(names, shown)
}

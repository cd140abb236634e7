//! A progress bar for each stage, with its checks below it.

use super::cells::shares;
use crate::api::status::{CheckStatus, StageState, StageStatus, Verdict, WaitReason};
use crate::cli::output::{Line, Page, Table, Tone};
use crate::model::Time;
use crate::view::Report;
use crate::view::wording::{count, span, thousands};

const NOTES_WIDTH: usize = "100 in flight".len();

pub fn draw(report: &Report, now: Time, most: usize, page: &mut Page) {
    let stages = &report.stages;
    let current = stages.iter().position(|stage| !stage.state.is_cleared());
    // Of too many stages, those around the current one are shown.
    let first = current.unwrap_or(stages.len()).saturating_sub(most / 3);
    let first = first.min(stages.len().saturating_sub(most));
    let summary = &report.summary;
    let reason = summary.waiting_on.as_ref().map(|wait| wait.reason);
    // A stage that has passed needs an approval when it has a cluster to catch up.
    let named = summary.waiting_on.as_ref().and_then(|wait| wait.stage.as_ref());
    let waits_elsewhere = named.is_some() && named != current.and_then(|it| stages.get(it)).map(|it| &it.name);
    let ended = summary.run.as_ref().and_then(|run| run.ended_at);
    let bar_width = bar_width(stages, page.width());

    let mut table = Table::new(&[]).keeping(NOTES_WIDTH);
    let mut checks = Table::new(&[]).indented(2);
    checks.group(Line::toned(Tone::Strong, "Checks"));
    for (position, stage) in stages.iter().enumerate().skip(first).take(most) {
        let is_current = Some(position) == current;
        let (symbol, tone, state) = look(stage, reason.filter(|_| is_current && !waits_elsewhere), ended.is_some());
        let took = stage.started_at.filter(|_| stage.state != StageState::Empty);
        let took = took.map(|start| span(stage.ended_at.or(ended).unwrap_or(now) - start));
        table.row([
            Line::toned(tone, symbol).and(" ").and(stage.title()),
            bar(stage, bar_width),
            tally(stage).into(),
            Line::toned(tone, state),
            Line::toned(Tone::Faint, took.unwrap_or_default()),
            notes(stage, waits_elsewhere && named == Some(&stage.name)).into(),
        ]);
        // Of the stages that have passed, only the last one's checks are still news.
        let is_recent = position + 2 > current.unwrap_or(stages.len());
        if is_recent && stage.started_at.is_some() {
            for check in &stage.checks {
                checks.row(check_row(stage, check));
            }
        }
    }
    let fold = |hidden: usize, noun: &str, page: &mut Page| {
        if hidden > 0 {
            page.line(Line::toned(Tone::Faint, format!("  {}", count(hidden, noun))));
        }
    };
    fold(first, "earlier stage", page);
    page.table(table);
    fold(stages.len().saturating_sub(first + most), "later stage", page);
    page.table(checks);
}

/// What the other columns leave at their widest, so that a bar keeps its length through a run.
fn bar_width(stages: &[StageStatus], page: usize) -> usize {
    const FIXED: usize = "*     /  Needs approval  10m10s  ".len() + NOTES_WIDTH + 2;
    let titles = stages.iter().map(|stage| Line::from(stage.title()).width());
    let counts = stages.iter().map(|stage| thousands(stage.matched as usize).len());
    let others = titles.max().unwrap_or(0) + 2 * counts.max().unwrap_or(0) + FIXED;
    page.saturating_sub(others).clamp(5, 40)
}

fn look(stage: &StageStatus, wait: Option<WaitReason>, ended: bool) -> (&str, Tone, &str) {
    match (stage.state, wait) {
        (StageState::Passed, _) => ("✓", Tone::Good, "Passed"),
        (StageState::Unchanged, _) => ("=", Tone::Faint, "Unchanged"),
        (StageState::Empty, _) => ("=", Tone::Warn, "Empty"),
        (StageState::Skipped, _) => ("-", Tone::Warn, "Skipped"),
        (StageState::Failed, _) => ("✗", Tone::Bad, "Failed"),
        (StageState::Pending, _) if ended => ("·", Tone::Faint, "Not reached"),
        _ if ended => ("~", Tone::Warn, "Stopped"),
        (_, Some(WaitReason::Approval)) => ("?", Tone::Warn, "Needs approval"),
        (_, Some(WaitReason::Resume)) => ("~", Tone::Warn, "Paused"),
        (_, Some(WaitReason::Window | WaitReason::Drained)) => ("~", Tone::Warn, "Waiting"),
        (StageState::Baking, _) => ("●", Tone::Busy, "Baking"),
        (StageState::Progressing, _) => ("●", Tone::Busy, "Progressing"),
        (StageState::Pending, _) => ("·", Tone::Faint, "Pending"),
    }
}

/// The quota is fixed only when the stage opens, and is empty if the release changes nothing there.
fn tally(stage: &StageStatus) -> String {
    match (stage.quota, stage.matched) {
        (0, matched) => format!("-/{}", thousands(matched as usize)),
        (quota, _) => format!("{}/{}", thousands(stage.done as usize), thousands(quota as usize)),
    }
}

fn bar(stage: &StageStatus, width: usize) -> Line {
    if stage.state.is_cleared() && stage.quota == 0 {
        return Line::toned(Tone::Faint, "─".repeat(width));
    }
    let [done, failed, flying] = [stage.done, stage.failed, stage.in_flight].map(|it| it as usize);
    let rest = (stage.quota.max(1) as usize).saturating_sub(done + failed + flying);
    let looks = [("█", Tone::Good), ("✗", Tone::Bad), ("▒", Tone::Busy), ("░", Tone::Faint)];
    let parts = shares(&[done, failed, flying, rest], width);
    let parts = looks.into_iter().zip(parts);
    parts.fold(Line::default(), |bar, ((symbol, tone), cells)| bar.and_toned(tone, symbol.repeat(cells)))
}

fn notes(stage: &StageStatus, needs_approval: bool) -> String {
    let counts = [
        (stage.failed, "failed"),
        (stage.in_flight, "in flight"),
        (stage.deferred, "passed over"),
        (stage.unchanged, "unchanged"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, words)| format!("{} {words}", thousands(count as usize)));
    let mut notes: Vec<_> = counts.collect();
    if stage.approved_at.is_some() && !stage.state.is_cleared() {
        notes.push("approved".to_owned());
    }
    notes.extend(needs_approval.then(|| "needs approval to catch up".to_owned()));
    notes.extend(stage.promoted_at.map(|_| "promoted".to_owned()));
    // The cause of a failure is in the headline already.
    if !stage.message.is_empty() && stage.state != StageState::Failed {
        notes.push(stage.message.clone());
    }
    notes.join(", ")
}

fn check_row(stage: &StageStatus, check: &CheckStatus) -> [Line; 4] {
    let verdict = match check.verdict {
        Verdict::Pass => Line::toned(Tone::Good, "✓ Pass"),
        Verdict::NoAnswer => Line::toned(Tone::Warn, "? No answer"),
        Verdict::Fail => Line::toned(Tone::Bad, "✗ Fail"),
    };
    let mut reading = check.value.clone();
    reading.extend(check.cluster.iter().map(|name| format!(" in {name}")));
    reading.extend(check.threshold.iter().map(|bounds| format!(" ({bounds})")));
    if check.failures > 0 {
        reading += &format!(", {}", count(check.failures as usize, "failure"));
    }
    [verdict, (&check.name).into(), Line::toned(Tone::Faint, stage.title()), reading.trim().into()]
}

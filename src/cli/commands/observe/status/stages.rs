//! A progress bar for each stage, with its checks below it. With several runs, each stage shows the one that has it.

use super::cells::shares;
use crate::api::status::{CheckStatus, StageState, StageStatus, Verdict, WaitReason, WaitingOn};
use crate::cli::output::{Line, Page, Table, Tone};
use crate::model::Time;
use crate::view::wording::{count, shortened, span, thousands};
use crate::view::{Report, StageReport};

const NOTES_WIDTH: usize = "100 in flight".len();

/// A stage, and what its run is doing there.
struct Row<'a> {
    stage: &'a StageStatus,
    /// Which run has it. Empty if there is only one.
    release: String,
    /// Its run is in it, stopped in it, or waits to enter it.
    is_current: bool,
    wait: Option<WaitReason>,
    /// When its run ended.
    ended: Option<Time>,
    /// It has passed, and needs an approval for a cluster to catch up.
    awaits_catch_up: bool,
    waiting_runs: &'a [u32],
}

pub fn draw(report: &Report, now: Time, most: usize, page: &mut Page) {
    let has_several = !report.pipeline.is_empty();
    let rows = if has_several { of_several_runs(report) } else { of_one_run(report) };
    let shown = if has_several { nearest_to_the_runs(&rows, most) } else { around_the_run(&rows, most) };
    let bar_width = bar_width(&rows, page.width());

    let mut table = Table::new(&[]).keeping(NOTES_WIDTH);
    let mut checks = Table::new(&[]).indented(2);
    checks.group(Line::toned(Tone::Strong, "Checks"));
    for (position, row) in rows.iter().enumerate().filter(|(position, _)| shown.contains(position)) {
        let stage = row.stage;
        let (symbol, tone, state) = look(stage, row.wait, row.ended.is_some());
        let took = stage.started_at.filter(|_| stage.state != StageState::Empty);
        let took = took.map(|start| span(stage.ended_at.or(row.ended).unwrap_or(now) - start));
        table.row([
            Line::toned(tone, symbol).and(" ").and(stage.title()),
            (&row.release).into(),
            bar(stage, bar_width),
            tally(stage).into(),
            Line::toned(tone, state),
            Line::toned(Tone::Faint, took.unwrap_or_default()),
            notes(row).into(),
        ]);
        // Of the stages that a run has passed, only the last one's checks are still news.
        let is_recent = !stage.state.is_cleared() || rows.get(position + 1).is_none_or(|next| next.is_current);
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
    let before = shown.first().copied().unwrap_or(0);
    fold(before, "earlier stage", page);
    page.table(table);
    fold(rows.len() - before - shown.len(), if has_several { "other stage" } else { "later stage" }, page);
    page.table(checks);
}

impl<'a> Row<'a> {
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
            is_current,
            wait: wait.map(|wait| wait.reason).filter(|_| is_current && !waits_elsewhere),
            ended,
            awaits_catch_up: waits_elsewhere && named == Some(&stage.name),
            waiting_runs: &[],
        }
    }
}

fn of_one_run(report: &Report) -> Vec<Row<'_>> {
    let current = report.stages.iter().find(|stage| !stage.state.is_cleared());
    let (wait, ended) = (report.summary.waiting_on.as_ref(), report.summary.run.as_ref().and_then(|run| run.ended_at));
    report.stages.iter().map(|stage| Row::new(stage, current, wait, ended)).collect()
}

fn of_several_runs(report: &Report) -> Vec<Row<'_>> {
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
        Row { release: release.unwrap_or_default(), waiting_runs, ..Row::new(stage, current, wait, ended) }
    });
    rows.collect()
}

/// Of too many stages, those around the current one are shown.
fn around_the_run(rows: &[Row], most: usize) -> Vec<usize> {
    let current = rows.iter().position(|row| row.is_current).unwrap_or(rows.len());
    let first = current.saturating_sub(most / 3).min(rows.len().saturating_sub(most));
    (first..rows.len()).take(most).collect()
}

/// Likewise for several runs, which may be many stages apart.
fn nearest_to_the_runs(rows: &[Row], most: usize) -> Vec<usize> {
    let busy = rows.iter().enumerate().filter(|(_, row)| row.is_current || !row.waiting_runs.is_empty());
    let busy: Vec<_> = busy.map(|(position, _)| position).collect();
    let mut shown: Vec<_> = (0..rows.len()).collect();
    shown.sort_by_key(|position| busy.iter().map(|it| it.abs_diff(*position)).min());
    shown.truncate(most);
    shown.sort_unstable();
    shown
}

/// What the other columns leave at their widest, so that a bar keeps its length through a run.
fn bar_width(rows: &[Row], page: usize) -> usize {
    const FIXED: usize = "*     /  Needs approval  10m10s  ".len() + NOTES_WIDTH + 2;
    let widest = |width: fn(&Row) -> usize| rows.iter().map(width).max().unwrap_or(0);
    let titles = widest(|row| Line::from(row.stage.title()).width());
    let releases = widest(|row| if row.release.is_empty() { 0 } else { Line::from(&row.release).width() + 2 });
    let counts = widest(|row| thousands(row.stage.matched as usize).len());
    page.saturating_sub(titles + releases + 2 * counts + FIXED).clamp(5, 40)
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

fn notes(row: &Row) -> String {
    let stage = row.stage;
    let counts = [
        (stage.failed, "failed"),
        (stage.in_flight, "in flight"),
        (stage.deferred, "passed over"),
        (stage.unchanged, "unchanged"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, words)| format!("{} {words}", thousands(count as usize)));
    let waiting = row.waiting_runs.iter().map(|run| format!("run {run} waits"));
    let mut notes: Vec<_> = waiting.chain(counts).collect();
    if stage.approved_at.is_some() && !stage.state.is_cleared() {
        notes.push("approved".to_owned());
    }
    notes.extend(row.awaits_catch_up.then(|| "needs approval to catch up".to_owned()));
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

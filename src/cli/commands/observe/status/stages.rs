//! A progress bar for each stage, with its checks below it. With several runs, each stage shows the one that has it.

use crate::api::status::{CheckStatus, StageStatus};
use crate::cli::output::{Line, Page, Table, Tone, styled};
use crate::model::Time;
use crate::view::wording::{count, span, thousands};
use crate::view::{Report, StageRow, shares};

const NOTES_WIDTH: usize = "100 in flight".len();

pub fn draw(report: &Report, now: Time, most: usize, page: &mut Page) {
    let has_several = !report.pipeline.is_empty();
    let rows = StageRow::all(report);
    let shown = if has_several { nearest_to_the_runs(&rows, most) } else { StageRow::around_the_run(&rows, most) };
    let bar_width = bar_width(&rows, page.width());

    let mut table = Table::new(&[]).keeping(NOTES_WIDTH);
    let mut checks = Table::new(&[]).indented(2);
    checks.group(Line::toned(Tone::Strong, "Checks"));
    for (position, row) in rows.iter().enumerate().filter(|(position, _)| shown.contains(position)) {
        let stage = row.stage;
        let (symbol, tone, state) = styled::stage(row);
        table.row([
            Line::toned(tone, symbol).and(" ").and(stage.title()),
            (&row.release).into(),
            bar(row, bar_width),
            row.tally().into(),
            Line::toned(tone, state),
            Line::toned(Tone::Faint, row.took(now).map(span).unwrap_or_default()),
            row.notes().into(),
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

/// Of too many stages, those nearest to the runs are shown, which may be many stages apart.
fn nearest_to_the_runs(rows: &[StageRow], most: usize) -> Vec<usize> {
    let busy = rows.iter().enumerate().filter(|(_, row)| row.is_current || !row.waiting_runs.is_empty());
    let busy: Vec<_> = busy.map(|(position, _)| position).collect();
    let mut shown: Vec<_> = (0..rows.len()).collect();
    shown.sort_by_key(|position| busy.iter().map(|it| it.abs_diff(*position)).min());
    shown.truncate(most);
    shown.sort_unstable();
    shown
}

/// What the other columns leave at their widest, so that a bar keeps its length through a run.
fn bar_width(rows: &[StageRow], page: usize) -> usize {
    const FIXED: usize = "*     /  Needs approval  10m10s  ".len() + NOTES_WIDTH + 2;
    let widest = |width: fn(&StageRow) -> usize| rows.iter().map(width).max().unwrap_or(0);
    let titles = widest(|row| Line::from(row.stage.title()).width());
    let releases = widest(|row| if row.release.is_empty() { 0 } else { Line::from(&row.release).width() + 2 });
    let counts = widest(|row| thousands(row.stage.matched as usize).len());
    page.saturating_sub(titles + releases + 2 * counts + FIXED).clamp(5, 40)
}

fn bar(row: &StageRow, width: usize) -> Line {
    if row.stage.state.is_cleared() && row.stage.quota == 0 {
        return Line::toned(Tone::Faint, "─".repeat(width));
    }
    let looks = [("█", Tone::Good), ("✗", Tone::Bad), ("▒", Tone::Busy), ("░", Tone::Faint)];
    let parts = shares(&row.progress(), width);
    let parts = looks.into_iter().zip(parts);
    parts.fold(Line::default(), |bar, ((symbol, tone), cells)| bar.and_toned(tone, symbol.repeat(cells)))
}

fn check_row(stage: &StageStatus, check: &CheckStatus) -> [Line; 4] {
    let mut reading = check.value.clone();
    reading.extend(check.cluster.iter().map(|name| format!(" in {name}")));
    reading.extend(check.threshold.iter().map(|bounds| format!(" ({bounds})")));
    if check.failures > 0 {
        reading += &format!(", {}", count(check.failures as usize, "failure"));
    }
    [
        styled::verdict(check.verdict),
        (&check.name).into(),
        Line::toned(Tone::Faint, stage.title()),
        reading.trim().into(),
    ]
}

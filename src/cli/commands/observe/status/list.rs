//! Draws many rollouts, under a title for each category.

use crate::cli::output::{Line, Page, Table, Tone};
use crate::model::Time;
use crate::view::wording::{self, span, thousands};
use crate::view::{Category, List, Summary};

pub fn draw(list: &List, with_namespaces: bool, now: Time, page: &mut Page) {
    let mut table = Table::new(&[]).indented(2);
    for summaries in list.items().chunk_by(|a, b| Category::of(a) == Category::of(b)) {
        let Some(category) = summaries.first().map(Category::of) else {
            continue;
        };
        let size = format!(" ({})", thousands(summaries.len()));
        table.group(title(category).and(size));
        for summary in summaries {
            table.row(row(summary, with_namespaces, now));
        }
    }
    page.table(table);
}

fn title(category: Category) -> Line {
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

fn row(summary: &Summary, with_namespace: bool, now: Time) -> [Line; 5] {
    let name = match with_namespace {
        true => format!("{}/{}", summary.namespace, summary.name),
        false => summary.name.clone(),
    };
    let run = summary.run.as_ref();
    let since = summary.waiting_on.as_ref().map(|wait| wait.since);
    let since = since.or(run.map(|run| run.ended_at.unwrap_or(run.started_at)));
    let earlier = (!summary.earlier_runs.is_empty()).then(|| format!(" +{}", summary.earlier_runs.len()));
    let age = since.map(|since| span(now - since));
    [
        Line::toned(Tone::Strong, name),
        Line::from(run.map(wording::revisions).unwrap_or_default()).and_toned(Tone::Faint, earlier.unwrap_or_default()),
        summary.progress.clone().unwrap_or_default().into(),
        Line::toned(Tone::Faint, age.unwrap_or_default()),
        summary.in_one_line().into(),
    ]
}

//! Draws many rollouts, under a title for each category.

use crate::cli::output::{Line, Page, Table, Tone, styled};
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
        table.group(styled::category(category).and(size));
        for summary in summaries {
            table.row(row(summary, with_namespaces, now));
        }
    }
    page.table(table);
}

fn row(summary: &Summary, with_namespace: bool, now: Time) -> [Line; 5] {
    let name = match with_namespace {
        true => format!("{}/{}", summary.namespace, summary.name),
        false => summary.name.clone(),
    };
    let run = summary.run.as_ref();
    let earlier = (!summary.earlier_runs.is_empty()).then(|| format!(" +{}", summary.earlier_runs.len()));
    let age = summary.since().map(|since| span(now - since));
    [
        Line::toned(Tone::Strong, name),
        Line::from(run.map(wording::revisions).unwrap_or_default()).and_toned(Tone::Faint, earlier.unwrap_or_default()),
        summary.progress.clone().unwrap_or_default().into(),
        Line::toned(Tone::Faint, age.unwrap_or_default()),
        summary.in_one_line().into(),
    ]
}

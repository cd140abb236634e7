//! The part of the picture that is inside the clusters: undos, and each in-cluster rollout with its pods.

use super::picture::more;
use crate::api::status::UndoState;
use crate::cli::output::{Line, Page, Table, Tone, styled};
use crate::model::Time;
use crate::view::Report;
use crate::view::wording::workload_details;

pub fn draw(report: &Report, now: Time, most: usize, page: &mut Page) {
    let total = report.undos.len() + report.workloads.len();
    if total == 0 {
        return;
    }
    let mut table = Table::new(&[]).indented(2);
    table.group(Line::toned(Tone::Strong, "Inside the clusters"));
    for undo in report.undos.iter().take(most) {
        let verb = if undo.dry_run { "dry run" } else { "undo" };
        let tone = if undo.state == UndoState::Failed { Tone::Bad } else { Tone::Warn };
        table.row([
            (&undo.cluster).into(),
            (&undo.object).into(),
            Line::toned(tone, format!("{verb}: {:?}", undo.state)),
        ]);
    }
    for workload in report.workloads.iter().take(most.saturating_sub(report.undos.len())) {
        table.row([(&workload.cluster).into(), (&workload.object).into(), styled::workload(workload, now)]);
        for detail in workload_details(workload) {
            table.row(["".into(), "".into(), Line::toned(Tone::Faint, detail)]);
        }
    }
    if total > most {
        table.row([more(total - most)]);
    }
    page.table(table);
}

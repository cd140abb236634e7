//! The part of the picture that is inside the clusters: undos, and each in-cluster rollout with its pods.

use super::picture::more;
use crate::api::status::{UndoState, WorkloadStatus};
use crate::cli::output::{Line, Page, Table, Tone};
use crate::model::Time;
use crate::view::Report;
use crate::view::wording::span;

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
        table.row([(&workload.cluster).into(), (&workload.object).into(), standing(workload, now)]);
        for detail in details(workload) {
            table.row(["".into(), "".into(), Line::toned(Tone::Faint, detail)]);
        }
    }
    if total > most {
        table.row([more(total - most)]);
    }
    page.table(table);
}

/// "Waiting, step 2 of 4, weight 25%, 4m left".
fn standing(workload: &WorkloadStatus, now: Time) -> Line {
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

fn details(workload: &WorkloadStatus) -> impl Iterator<Item = String> {
    // The registry and the path are the same in every version, and would push the tags off the line.
    let short =
        |images: &str| Vec::from_iter(images.split(", ").filter_map(|image| image.rsplit('/').next())).join(", ");
    let pods = workload.pods.iter().map(|it| format!("{}/{} ready on {}", it.ready, it.count, short(&it.images)));
    let analysis = workload.analysis.as_ref().map(|analysis| format!("analysis {analysis}"));
    let all = [Vec::from_iter(pods).join("; "), analysis.unwrap_or_default(), workload.message.clone()];
    all.into_iter().filter(|detail| !detail.is_empty())
}

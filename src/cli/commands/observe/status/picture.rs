//! Draws one rollout. What a person on call needs first comes first, since a screen may cut the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{awaited, cells, stages, workloads};
use crate::api::status::{Attention, Concern, WaitReason};
use crate::cli::output::{Line, Page, Table, Tone, styled};
use crate::model::Time;
use crate::view::wording::{self, span, thousands};
use crate::view::{Report, Summary, links};

/// How many rows each part may take.
#[derive(Clone, Copy)]
pub struct Detail {
    pub stages: usize,
    pub clusters: usize,
    /// For the workloads, and for each kind of concern.
    pub listed: usize,
}

impl Detail {
    pub const FULL: Self = Self { stages: 12, clusters: 12, listed: 5 };
    const BRIEF: Self = Self { stages: 8, clusters: 6, listed: 2 };
    const LEAST: Self = Self { stages: 4, clusters: 3, listed: 1 };
}

/// Draws as much detail as `rows` will hold.
pub fn draw_within(report: &Report, now: Time, rows: usize, page: &mut Page) {
    let above = page.clone();
    for detail in [Detail::FULL, Detail::BRIEF, Detail::LEAST] {
        page.clone_from(&above);
        draw(report, now, detail, page);
        if page.height() <= rows {
            return;
        }
    }
}

pub fn draw(report: &Report, now: Time, detail: Detail, page: &mut Page) {
    headline(report, now, detail.listed, page);
    page.gap();
    stages::draw(report, now, detail.stages, page);
    page.gap();
    cells::draw(&report.clusters, detail.clusters, page);
    if let Some(error) = &report.clusters_error {
        let text = format!("Clusters are not shown: {error}");
        page.text(Line::toned(Tone::Faint, text));
    }
    workloads::draw(report, now, detail.listed, page);
    attention(report, detail.listed, page);
}

fn label(text: &str) -> Line {
    Line::toned(Tone::Faint, text).padded(10)
}

fn headline(Report { summary, waits_for, .. }: &Report, now: Time, most: usize, page: &mut Page) {
    let name = Line::toned(Tone::Strong, &summary.name).and("  ");
    let mut title = name.and(styled::phase(summary));
    if let Some(progress) = &summary.progress {
        title = title.and(format!("  {progress} clusters"));
    }
    if let Some(run) = &summary.run {
        title = title.and_toned(Tone::Faint, format!("  {}", wording::age(run, now)));
    }
    page.text(title);
    page.text(&summary.message);
    if !summary.up_to_date && summary.run.is_some() {
        let warning = "The controller has not seen the latest edit of the spec.";
        page.text(Line::toned(Tone::Warn, warning));
    }
    page.gap();
    let pins = summary.run.iter().flat_map(|run| &run.pins);
    for (position, pin) in pins.enumerate() {
        let name = if position == 0 { "Release" } else { "" };
        page.line(label(name).and(styled::pin(pin)).cut(page.width()));
        // A link that is cut or wrapped leads nowhere.
        if let Some(link) = links::compare(pin) {
            page.line(label("").and(link));
        }
    }
    if let Some(cause) = &summary.cause {
        page.hanging(label("Cause"), cause);
    }
    if !summary.releases.is_empty() {
        page.hanging(label("Running"), Vec::from_iter(summary.releases.iter().map(wording::release)).join("; "));
    }
    if let Some(message) = &summary.latest_message {
        page.hanging(label("Latest"), message.as_str());
    }
    earlier_runs(summary, most, page);
    skips(summary, now, most, page);
    if let Some(back) = summary.run.as_ref().and_then(|run| run.rollback.as_ref()) {
        page.hanging(label("Rollback"), wording::rollback(back));
    }
    if let Some(wait) = &summary.waiting_on {
        page.hanging(label("Waits on"), wording::waiting(wait, now));
    }
    awaited::draw(waits_for, label, page);
    let of_the_cause = waits_for.last().into_iter().flat_map(|cause| &cause.commands);
    for (position, command) in summary.commands.iter().chain(of_the_cause).enumerate() {
        let name = if position == 0 { "Next" } else { "  or" };
        page.line(label(name).and_toned(Tone::Strong, command));
    }
}

/// Newest first. Of too many, those that need a person are shown, and then the oldest.
fn earlier_runs(summary: &Summary, most: usize, page: &mut Page) {
    let mut shown: Vec<_> = summary.earlier_runs.iter().collect();
    shown.sort_by_key(|it| (!it.wait_reason().is_some_and(WaitReason::needs_a_person), it.run.number));
    shown.truncate(most);
    let Some(first) = shown.first().copied() else { return };
    shown.sort_by_key(|it| Reverse(it.run.number));
    for (position, earlier) in shown.iter().enumerate() {
        // Its message begins by naming it.
        let message = earlier.message.strip_prefix(&format!("run {}, ", earlier.run.number));
        let text = format!("{}, {}", wording::run(&earlier.run), message.unwrap_or(&earlier.message));
        page.hanging(label(if position == 0 { "Earlier" } else { "" }), text);
    }
    if summary.earlier_runs.len() > most {
        page.hanging(label(""), more(summary.earlier_runs.len() - most));
    }
    let (who, whom) = match summary.earlier_runs.len() {
        1 => ("It goes", "it"),
        _ => ("They go", "one"),
    };
    let advice = format!("{who} on, even after a revert. To stop {whom}, and the runs after it:");
    page.hanging(label(""), Line::toned(Tone::Faint, advice));
    page.line(label("").and_toned(Tone::Faint, &first.abort_command));
}

fn skips(summary: &Summary, now: Time, most: usize, page: &mut Page) {
    for (position, skip) in summary.skips.iter().enumerate().take(most) {
        let signature = wording::signature(skip.by.as_deref(), skip.reason.as_deref());
        let text = format!("{}, for {}{signature}", skip.cluster, span(now - skip.since));
        page.hanging(label(if position == 0 { "Skipped" } else { "" }), text);
    }
    if summary.skips.len() > most {
        page.hanging(label(""), more(summary.skips.len() - most));
    }
}

fn attention(report: &Report, most: usize, page: &mut Page) {
    let mut by_kind: BTreeMap<Concern, Vec<&Attention>> = BTreeMap::new();
    for item in &report.attention {
        by_kind.entry(item.kind).or_default().push(item);
    }
    let mut table = Table::new(&[]).indented(2);
    table.group(Line::toned(Tone::Strong, "Needs a look"));
    for (kind, items) in by_kind {
        for item in items.iter().take(most) {
            let subject = item.cluster.as_ref().or(item.app.as_ref());
            let subject = subject.map(Line::from).unwrap_or_default();
            table.row([styled::concern(kind), subject, (&item.message).into()]);
        }
        let total = report.attention_totals.get(&format!("{kind:?}"));
        let total = total.map_or(items.len(), |total| *total as usize);
        let hidden = total.saturating_sub(items.len().min(most));
        if hidden > 0 {
            table.row([Line::default(), more(hidden)]);
        }
    }
    page.table(table);
}

pub(super) fn more(hidden: usize) -> Line {
    Line::toned(Tone::Faint, format!("and {} more", thousands(hidden)))
}

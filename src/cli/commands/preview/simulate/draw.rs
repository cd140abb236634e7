//! The simulation as a page.

use chrono::TimeDelta;

use super::report::{Report, TimelineEntry};
use crate::api::status::Phase;
use crate::api::value::span;
use crate::cli::output::{Line, Page, Table, Tone};
use crate::view::wording::{count, names_within, thousands};

/// Of a longer row of syncs and steps, the first few and the last are shown.
const MAX_IN_A_ROW: usize = 12;

pub fn page(report: &Report, page: &mut Page) {
    let fleet =
        format!(": a release of {} on {}, simulated", count(report.apps, "app"), count(report.clusters, "cluster"));
    page.text(Line::toned(Tone::Strong, &report.rollout).and(fleet));
    page.gap();
    timeline(&report.timeline, page);
    page.gap();
    for note in &report.notes {
        page.hanging(Line::toned(Tone::Faint, "note: "), note.as_str());
    }
    conclusion(report, page);
}

pub fn timeline(entries: &[TimelineEntry], page: &mut Page) {
    let mut table = Table::new(&[]);
    let width = page.width().saturating_sub(44);
    for row in entries.chunk_by(|a, b| !a.clusters.is_empty() && !b.clusters.is_empty()) {
        for (number, entry) in (1..).zip(row) {
            if row.len() <= MAX_IN_A_ROW || number < MAX_IN_A_ROW - 1 || number == row.len() {
                let whose = entry.rollout.iter().map(|name| Line::toned(Tone::Strong, name));
                let when = Line::toned(Tone::Faint, time(entry.at_seconds));
                table.row([when].into_iter().chain(whose).chain([describe(entry, width)]));
            } else if number == MAX_IN_A_ROW {
                let more = format!("{} more, which -o json lists", thousands(row.len() + 1 - MAX_IN_A_ROW));
                let cells =
                    ["…".to_owned()].into_iter().chain(entry.rollout.as_ref().map(|_| String::new())).chain([more]);
                table.row(cells.map(|cell| Line::toned(Tone::Faint, cell)));
            }
        }
    }
    page.table(table);
}

pub fn time(seconds: i64) -> String {
    span(TimeDelta::seconds(seconds))
}

fn describe(entry: &TimelineEntry, width: usize) -> Line {
    let clusters = names_within(&entry.clusters, width);
    match entry.kind.as_str() {
        "Sync" => {
            Line::toned(Tone::Busy, "sync ").and(clusters).and_toned(Tone::Faint, format!(" ({})", entry.message))
        }
        "Return" => Line::toned(Tone::Warn, "roll back ").and(clusters),
        "Step" => Line::from(format!("{} in {clusters}", entry.message)),
        "StagePassed" | "RunSucceeded" => Line::toned(Tone::Good, &entry.message),
        _ if entry.is_warning => Line::toned(Tone::Bad, &entry.message),
        _ => Line::from(entry.message.as_str()),
    }
}

fn conclusion(report: &Report, page: &mut Page) {
    let tone = match report.phase {
        Phase::Healthy => Tone::Good,
        Phase::Failed | Phase::RolledBack => Tone::Bad,
        _ => Tone::Warn,
    };
    let share = |part| format!("{} of {}", thousands(part), count(report.clusters, "cluster"));
    let about = if report.exact { "" } else { "about " };
    let kept = match report.remaining {
        same if same == report.reached => String::new(),
        0 => ", and is left on none".to_owned(),
        fewer => format!(", and is left on {}", thousands(fewer)),
    };
    let outcome =
        format!(" after {about}{}. The release reached {}{kept}.", time(report.seconds), share(report.reached));
    page.text(Line::toned(tone, format!("{:?}", report.phase)).and(outcome));
    page.text(format!("A release that fails everywhere would reach {}.", share(report.bad_release_reaches)));
}

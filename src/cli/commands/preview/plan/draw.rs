//! The plan as a page.

use chrono::TimeDelta;

use super::report::{Report, StageReport};
use crate::api::spec::Resume;
use crate::api::status::Concern;
use crate::cli::output::{Line, Page, Table, Tone};
use crate::view::wording::{count, names_within, span, thousands};

/// Of a stage with more waves, the first few and the last are shown.
const MAX_WAVES: usize = 8;

const OMISSIONS: [(Concern, &str); 4] = [
    (Concern::NoStage, "in no stage"),
    (Concern::BeyondQuota, "beyond every quota"),
    (Concern::Skipped, "skipped by label"),
    (Concern::NoCluster, "no cluster secret"),
];

pub fn page(report: &Report, page: &mut Page) {
    let fleet = format!(": {} on {}", count(report.apps, "app"), count(report.clusters, "cluster"));
    page.text(Line::toned(Tone::Strong, &report.rollout).and(fleet));
    for (number, stage) in (1..).zip(&report.stages) {
        page.gap();
        page.text(Line::toned(Tone::Strong, format!("{number}. {}", stage.title)).and(summary(stage)));
        page.table(details(stage, page.width().saturating_sub(32)));
    }
    if !report.left_out.is_empty() {
        page.gap();
        page.text(Line::toned(Tone::Warn, format!("Never synced: {}", count(report.left_out.len(), "app"))));
        let mut table = Table::new(&[]).indented(3);
        for (reason, words) in OMISSIONS {
            let apps = report.left_out.iter().filter(|left| left.reason == reason);
            let apps: Vec<_> = apps.map(|left| left.app.clone()).collect();
            if !apps.is_empty() {
                table.row([words.into(), names_within(&apps, page.width().saturating_sub(38)).into()]);
            }
        }
        page.table(table);
    }
    page.gap();
    for warning in &report.warnings {
        page.hanging(Line::toned(Tone::Warn, "warning: "), warning.as_str());
    }
    let shortest = span(TimeDelta::seconds(report.shortest_seconds));
    page.text(format!("At least {shortest}, plus the time that pods, people and windows take."));
}

fn summary(stage: &StageReport) -> String {
    let taken = stage.waves.iter().map(Vec::len).sum::<usize>() + stage.awaited.len();
    let earlier = match stage.reached_earlier {
        0 => String::new(),
        earlier => format!(", {} reached earlier", thousands(earlier)),
    };
    match (stage.matched, taken) {
        (0, _) => ": matches no cluster".to_owned(),
        (_, 0) => format!(": nothing to sync{earlier}"),
        (matched, _) => format!(
            ": {} of {} in {}{earlier}",
            thousands(taken),
            count(matched, "cluster"),
            count(stage.waves.len(), "wave")
        ),
    }
}

fn details(stage: &StageReport, width: usize) -> Table {
    let mut table = Table::new(&[]).indented(3);
    let mut row = |tone, label: &str, text: String| table.row([Line::toned(tone, label), text.into()]);
    if stage.approval {
        row(Tone::Busy, "approval", "waits for `echelon approve`".to_owned());
    }
    for window in &stage.windows {
        row(Tone::Busy, "window", window.clone());
    }
    let last = stage.waves.len();
    for (number, wave) in (1..).zip(&stage.waves) {
        if last <= MAX_WAVES || number < MAX_WAVES - 1 || number == last {
            row(Tone::Faint, &format!("wave {}", thousands(number)), names_within(wave, width));
        } else if number == MAX_WAVES {
            row(Tone::Faint, "…", format!("{} more, which -o json lists", thousands(last + 1 - MAX_WAVES)));
        }
    }
    for (clusters, fate) in [(&stage.passed_over, "passed over"), (&stage.awaited, "the stage waits")] {
        if !clusters.is_empty() {
            row(Tone::Warn, "drained", format!("{} ({fate})", names_within(clusters, width.saturating_sub(18))));
        }
    }
    match stage.steps {
        Some(Resume::Auto) => row(Tone::Busy, "steps", "in-cluster steps are approved by echelon".to_owned()),
        Some(Resume::Manual) => row(Tone::Busy, "steps", "each in-cluster step waits for `echelon approve`".to_owned()),
        None => {}
    }
    if stage.bake_seconds > 0 {
        row(Tone::Busy, "bake", span(TimeDelta::seconds(stage.bake_seconds)));
    }
    if !stage.checks.is_empty() {
        row(Tone::Busy, "checks", stage.checks.join(", "));
    }
    table
}

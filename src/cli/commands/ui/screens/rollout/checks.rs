//! Each check of the stages that have begun, with its recent values.

use maud::{Markup, html};

use super::stages::lane_in;
use crate::api::status::{CheckStatus, Verdict};
use crate::cli::commands::ui::screens::widgets::{badge, cluster_link};
use crate::cli::commands::ui::watch::Entry;
use crate::cli::output::styled;
use crate::view::StageRow;
use crate::view::wording::count;

const IN_WORDS: usize = 5;

pub fn draw(entry: &Entry) -> Markup {
    let rows = StageRow::all(&entry.report);
    let begun = rows.iter().filter_map(|row| Some((lane_in(entry, row)?.number(), row.stage)));
    let checks = Vec::from_iter(begun.flat_map(|(run, stage)| stage.checks.iter().map(move |it| (run, stage, it))));
    html! {
        @if !checks.is_empty() {
            ul.items {
                @for (run, stage, check) in checks {
                    @let recent = entry.readings.of(run, stage, check);
                    li {
                        div {
                            p { b { (check.name) } " " span.faint { (stage.title()) ", run " (run) } }
                            p {
                                (check.value)
                                @if let Some(cluster) = &check.cluster { " in " (cluster_link(cluster)) }
                                @if let Some(bounds) = &check.threshold { span.faint { " (" (bounds) ")" } }
                                @if check.failures > 0 { ", " (count(check.failures as usize, "failure")) }
                            }
                            @if recent.len() > 1 {
                                @let last = recent.iter().skip(recent.len().saturating_sub(IN_WORDS));
                                p.faint { "Recent values: " (Vec::from_iter(last.map(|it| it.value.as_str())).join(" → ")) }
                            }
                        }
                        (sparkline(recent))
                        (badge(&styled::verdict(check.verdict)))
                    }
                }
            }
        }
    }
}

/// Those that are numbers, between their least and their greatest. One that failed is ringed.
fn sparkline(readings: &[CheckStatus]) -> Markup {
    let number = |it: &CheckStatus| {
        Some((it.value.split(" for ").next()?.parse().ok().filter(|it: &f64| it.is_finite())?, it.verdict))
    };
    let values = Vec::from_iter(readings.iter().filter_map(number));
    let least = values.iter().map(|(value, _)| *value).fold(f64::INFINITY, f64::min);
    let range = values.iter().map(|(value, _)| value - least).fold(f64::MIN_POSITIVE, f64::max);
    let point = |(position, (value, verdict)): (usize, &(f64, Verdict))| {
        (4 + position * 112 / (values.len() - 1), 28 - ((value - least) / range * 24.0) as usize, *verdict)
    };
    html! {
        @if values.len() > 1 {
            @let points = Vec::from_iter(values.iter().enumerate().map(point));
            svg.sparkline viewBox="0 0 120 32" aria-hidden="true" {
                polyline points=(Vec::from_iter(points.iter().map(|(x, y, _)| format!("{x},{y}"))).join(" ")) {}
                @for (x, y, _) in points.iter().filter(|(_, _, verdict)| *verdict == Verdict::Fail) { circle cx=(x) cy=(y) r="3" {} }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_spans_the_numbers_rings_a_failure_and_leaves_out_the_rest() {
        let draw = |values: &[&str]| {
            let reading = |value: &&str| {
                let verdict = if *value == "0.5" { Verdict::Fail } else { Verdict::Pass };
                CheckStatus { value: (*value).to_owned(), verdict, ..CheckStatus::default() }
            };
            sparkline(&Vec::from_iter(values.iter().map(reading))).into_string()
        };
        let line = draw(&["0", "no data", "0.25 for {pod=a}, the worst of 2", "NaN", "0.5"]);
        assert!(line.contains(r#"points="4,28 60,16 116,4""#) && line.contains(r#"cx="116" cy="4""#), "{line}");
        assert!(draw(&["1", "1"]).contains(r#"points="4,28 116,28""#));
        assert_eq!(draw(&["HTTP 200", "7"]), "");
    }
}

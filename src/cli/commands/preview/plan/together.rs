//! The plans of several rollouts, and the order in which one commit takes them.

use anyhow::Result;
use chrono::TimeDelta;
use serde::Serialize;

use super::report::Report as Plan;
use crate::argocd::Fleet;
use crate::cli::commands::preview::together::{Ensemble, Setting, Turn, draw_order};
use crate::cli::output::{Line, Page, Tone};
use crate::model::Time;
use crate::view::wording::span;

#[derive(Serialize)]
pub struct Report {
    pub rollouts: Vec<Plan>,
    /// Empty, like `seconds`, if there is too much to play.
    pub order: Vec<Turn>,
    pub seconds: Option<i64>,
    pub warnings: Vec<String>,
}

pub fn report(ensemble: &Ensemble, fleet: &Fleet, now: Time) -> Result<Report> {
    let rollouts = ensemble.each(|proposal| super::report::report(proposal, fleet))?;
    if let Err(error) = ensemble.check_size(&ensemble.itineraries(fleet)?) {
        return Ok(Report { rollouts, order: Vec::new(), seconds: None, warnings: vec![error.to_string()] });
    }
    let course = ensemble.play(fleet, Setting::Shortest, now)?;
    let seconds = Some(course.seconds).filter(|_| course.order.iter().all(|turn| turn.end_seconds.is_some()));
    Ok(Report { rollouts, order: course.order, seconds, warnings: course.notes })
}

pub fn page(report: &Report, page: &mut Page) {
    for plan in &report.rollouts {
        super::draw::page(plan, page);
        page.gap();
    }
    if !report.order.is_empty() {
        page.text(Line::toned(Tone::Strong, "Together").and(", after a commit that changes all of them"));
        page.gap();
        draw_order(&report.order, page);
        page.gap();
    }
    for warning in &report.warnings {
        page.hanging(Line::toned(Tone::Warn, "warning: "), warning.as_str());
    }
    if let Some(seconds) = report.seconds {
        let all = span(TimeDelta::seconds(seconds));
        page.text(format!("About {all} for all, plus the time that pods, people and windows take."));
    }
}

//! One commit through several rollouts.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::draw::{self, time};
use super::fleet::FleetFlags;
use super::report::{TimelineEntry, entry};
use crate::api::status::Phase;
use crate::cli::commands::preview::together::{Ensemble, Setting, Turn, draw_order};
use crate::cli::output::{Line, Page, Tone};
use crate::model::Time;
use crate::view::wording::count;

#[derive(Serialize)]
pub struct Report {
    pub clusters: usize,
    pub apps: usize,
    pub timeline: Vec<TimelineEntry>,
    pub order: Vec<Turn>,
    pub seconds: i64,
    pub notes: Vec<String>,
}

pub fn report(ensemble: &Ensemble, flags: &FleetFlags, start: Time) -> Result<Report> {
    let fleet = flags.shared_fleet(ensemble)?;
    let itineraries = ensemble.itineraries(&fleet)?;
    ensemble.check_size(&itineraries)?;
    let course = ensemble.play(&fleet, Setting::FailingIn(&flags.fail), start)?;
    let timeline =
        course.moments.into_iter().map(|(rollout, it)| TimelineEntry { rollout: Some(rollout), ..entry(it) });
    let homes = fleet.apps.iter().filter_map(|app| Some(fleet.clusters.find(&app.destination)?.0));
    Ok(Report {
        clusters: BTreeSet::from_iter(homes).len(),
        apps: itineraries.iter().map(|it| it.apps).sum(),
        timeline: timeline.collect(),
        order: course.order,
        seconds: course.seconds,
        notes: course.notes,
    })
}

pub fn page(report: &Report, page: &mut Page) {
    let fleet =
        format!(": a release of {} on {}, simulated", count(report.apps, "app"), count(report.clusters, "cluster"));
    page.text(Line::toned(Tone::Strong, count(report.order.len(), "rollout")).and(fleet));
    page.gap();
    draw::timeline(&report.timeline, page);
    page.gap();
    draw_order(&report.order, page);
    page.gap();
    for note in &report.notes {
        page.hanging(Line::toned(Tone::Faint, "note: "), note.as_str());
    }
    let healthy = report.order.iter().filter(|turn| turn.phase == Phase::Healthy).count();
    let tone = if healthy == report.order.len() { Tone::Good } else { Tone::Bad };
    let share = format!("{healthy} of {} Healthy", count(report.order.len(), "rollout"));
    page.text(Line::toned(tone, share).and(format!(" after {}.", time(report.seconds))));
}

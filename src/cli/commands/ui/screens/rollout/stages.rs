//! The stages from left to right, each with the release that is in it. A split stage has a row for each value.

use maud::{Markup, html};

use crate::api::status::StageState;
use crate::cli::commands::ui::offers;
use crate::cli::commands::ui::screens::Scene;
use crate::cli::commands::ui::screens::widgets::{self, badge, bar, buttons, revision};
use crate::cli::commands::ui::watch::{Entry, Rights};
use crate::cli::output::{Tone, styled};
use crate::view::wording::{self, count, span};
use crate::view::{Lane, StageRow};

const PARTS_SHOWN: usize = 8;

pub fn draw(scene: &Scene, entry: &Entry, rights: Option<&Rights>) -> Markup {
    let rows = StageRow::all(&entry.report);
    html! {
        @if !rows.is_empty() {
            h2.unseen { "Stages" }
            ol.flow { @for parts in rows.chunk_by(|a, b| a.stage.name == b.stage.name) { (stage(scene, entry, parts, rights)) } }
        }
    }
}

/// The run that has begun the stage.
pub fn lane_in<'a>(entry: &'a Entry, row: &StageRow) -> Option<Lane<'a>> {
    let has_begun = row.stage.state != StageState::Pending;
    entry.rollout.lane(row.run.unwrap_or(entry.rollout.run_number())).filter(|_| has_begun)
}

/// The part that speaks for a split stage.
pub fn leading<'a, 'b>(parts: &'a [StageRow<'b>]) -> Option<&'a StageRow<'b>> {
    let is_open = |row: &&StageRow| !row.stage.state.is_cleared();
    parts.iter().find(|row| row.is_current).or(parts.iter().find(is_open)).or(parts.last())
}

fn stage(scene: &Scene, entry: &Entry, parts: &[StageRow], rights: Option<&Rights>) -> Markup {
    let Some(row) = leading(parts) else { return html! {} };
    let ((symbol, tone, words), lane) = (styled::stage(row), lane_in(entry, row));
    let shown = StageRow::around_the_run(parts, PARTS_SHOWN);
    let notes = row.notes();
    html! {
        li class={ "stage is-" (widgets::tone(tone)) } aria-current=[row.is_current.then_some("step")] {
            h3 { b class={ "mark " (widgets::tone(tone)) } aria-hidden="true" { (symbol) } (row.stage.name) }
            p.state {
                span class=(widgets::tone(tone)) { (words) }
                @if let Some(took) = row.took(scene.now) { span.faint { (span(took)) } }
            }
            p.release {
                @match lane {
                    Some(lane) if lane.run.rollback.is_some() => {
                        s { (revision(&wording::revisions(lane.run))) } " run " (lane.number()) " " (badge(&styled::outcome(lane.run)))
                    }
                    Some(lane) => { (revision(&wording::revisions(lane.run))) " run " (lane.number()) }
                    None => "No run is in it",
                }
            }
            @for part in shown.iter().filter_map(|at| parts.get(*at)) { (progress(part, row)) }
            @if parts.len() > shown.len() { p.notes { "and " (count(parts.len() - shown.len(), "other value")) } }
            @if !notes.is_empty() { p.notes { (notes) } }
            (buttons(lane.and_then(|lane| offers::for_stage(&entry.rollout, lane.number(), row.stage)), rights, "small"))
        }
    }
}

fn progress(row: &StageRow, leading: &StageRow) -> Markup {
    let (stage, (symbol, tone, words)) = (row.stage, styled::stage(row));
    let [done, failed, flying, rest] = row.progress();
    html! {
        div.part {
            @if let Some(value) = &stage.split {
                span.value {
                    span class=(widgets::tone(tone)) role="img" title=(words) { (symbol) } " "
                    @if value.is_empty() { "unlabelled" } @else { (value) }
                    @if let Some(run) = row.run.filter(|_| row.run != leading.run) { span.faint { " run " (run) } }
                }
            }
            (bar(&[(Tone::Good, done), (Tone::Bad, failed), (Tone::Busy, flying), (Tone::Faint, rest)]))
            span.tally { (row.tally()) }
        }
    }
}

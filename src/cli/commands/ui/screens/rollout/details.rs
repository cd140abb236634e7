//! The smaller boxes of a rollout's screen. Each is empty if it has nothing to say.

use maud::{Markup, html};

use crate::api::status::{Concern, UndoState};
use crate::cli::commands::ui::address::{Key, Place};
use crate::cli::commands::ui::offers;
use crate::cli::commands::ui::screens::Scene;
use crate::cli::commands::ui::screens::widgets::{
    self, ago, badge, bar, buttons, capitalised, cluster_link, prose, revision, without_command,
};
use crate::cli::commands::ui::watch::{Entry, Rights};
use crate::cli::output::{Line, Tone, styled};
use crate::view::Rollout;
use crate::view::wording::{self, thousands};

const LATELY: usize = 6;

fn list(items: Markup) -> Markup {
    html! { @if !items.0.is_empty() { ul.items { (items) } } }
}

pub fn attention(scene: &Scene, rollout: &Rollout, rights: Option<&Rights>) -> Markup {
    let status = &rollout.status;
    // The skips are listed below, with who made them and why.
    let is_a_skip = |kind, cluster: &Option<String>| {
        kind == Concern::Skipped && cluster.as_ref().is_some_and(|it| status.has_skipped(it))
    };
    let unlisted = status
        .attention_totals
        .values()
        .map(|total| *total as usize)
        .sum::<usize>()
        .saturating_sub(status.attention.len());
    list(html! {
        @for item in status.attention.iter().filter(|item| !is_a_skip(item.kind, &item.cluster)) {
            @let is_in_the_way = matches!(item.kind, Concern::Failed | Concern::RollbackFailed | Concern::Member | Concern::Drained | Concern::Unknown);
            li {
                div {
                    p {
                        (badge(&styled::concern(item.kind))) " "
                        @if let Some(cluster) = &item.cluster { (cluster_link(cluster)) } @else if let Some(app) = &item.app { (app) }
                    }
                    p { (prose(&capitalised(&item.message))) }
                }
                (buttons(item.cluster.iter().filter(|_| is_in_the_way).map(|cluster| offers::to_skip(rollout, cluster)), rights, "small"))
            }
        }
        @for skip in &status.skips {
            li {
                div {
                    p { (badge(&Line::toned(Tone::Warn, "Skipped"))) " " (cluster_link(&skip.cluster)) }
                    p { "Taken out " (ago(skip.since, scene.now)) (wording::signature(skip.by.as_deref(), skip.reason.as_deref())) }
                }
                (buttons([offers::to_skip(rollout, &skip.cluster)], rights, "small"))
            }
        }
        @if unlisted > 0 { li.faint { "and " (thousands(unlisted)) " more, for which the status has no room" } }
    })
}

/// Only while there are several. Newest first.
pub fn runs(scene: &Scene, rollout: &Rollout, rights: Option<&Rights>) -> Markup {
    list(html! {
        @for lane in rollout.lanes().filter(|_| !rollout.status.earlier_runs.is_empty()) {
            li id={ "run-" (lane.number()) } {
                div {
                    p { b { (capitalised(&wording::age(lane.run, scene.now))) } " " (revision(&wording::revisions(lane.run))) }
                    @let message = without_command(rollout.status.message_of(lane.number()));
                    p { (prose(&capitalised(message.strip_prefix(&format!("run {}, ", lane.number())).unwrap_or(&message)))) }
                }
                (buttons(offers::for_run(rollout, lane), rights, "small"))
            }
        }
    })
}

pub fn workloads(scene: &Scene, rollout: &Rollout, rights: Option<&Rights>) -> Markup {
    list(html! {
        @for undo in &rollout.status.undos {
            @let tone = if undo.state == UndoState::Failed { Tone::Bad } else { Tone::Warn };
            li {
                div { p { (cluster_link(&undo.cluster)) " " span.faint { (undo.object) } } p { (prose(&undo.message)) } }
                (badge(&Line::toned(tone, format!("{}: {:?}", if undo.dry_run { "Dry run" } else { "Undo" }, undo.state))))
            }
        }
        @for workload in &rollout.status.workloads {
            li {
                div {
                    p { (cluster_link(&workload.cluster)) " " span.faint { (workload.object) } }
                    p { (styled::workload(workload, scene.now)) }
                    @for detail in wording::workload_details(workload) { p.faint { (detail) } }
                }
                span.steps aria-hidden="true" {
                    @for step in 1..=workload.steps.min(20) { b.past[step < workload.step].here[step == workload.step] {} }
                }
                (buttons(offers::for_step(rollout, workload), rights, "small"))
            }
        }
    })
}

pub fn changes(entry: &Entry) -> Markup {
    let summary = &entry.report.summary;
    let fleet: u32 = summary.releases.iter().map(|release| release.clusters).fold(0, u32::saturating_add);
    html! {
        @if let Some(run) = &summary.run {
            dl {
                @for pin in &run.pins { dt { "Release" } dd.pin { (widgets::pin(pin)) } }
                @if let Some(cause) = &summary.cause { dt { "Started by" } dd { (cause) } }
                @for (position, release) in summary.releases.iter().enumerate() {
                    @if position == 0 { dt { "Running" } }
                    @let is_its_own = run.pins.iter().any(|pin| release.revisions.contains(&pin.revision));
                    dd {
                        (wording::release(release))
                        (bar(&[(if is_its_own { Tone::Busy } else { Tone::Plain }, release.clusters as usize), (Tone::Faint, (fleet - release.clusters) as usize)]))
                    }
                }
            }
        }
    }
}

pub fn lately(scene: &Scene, rollout: &Rollout) -> Markup {
    html! {
        @if !rollout.status.log.is_empty() {
            ol.timeline {
                @for entry in rollout.status.log.iter().rev().take(LATELY) {
                    li.warning[entry.kind.is_warning()] {
                        (ago(entry.at, scene.now))
                        p { (prose(&capitalised(&without_command(&entry.message)))) }
                    }
                }
            }
            p.hint { a href=(Place::Runs(Key::of(rollout))) { "See every run" } }
        }
    }
}

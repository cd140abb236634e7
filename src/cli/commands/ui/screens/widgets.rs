//! The small pieces that several screens share. None tells a state by colour alone.

use chrono::TimeDelta;
use maud::{Markup, Render, html};

use super::Scene;
use crate::api::status::{Phase, Pin};
use crate::cli::commands::ui::address::{Address, Key, Place};
use crate::cli::commands::ui::offers;
use crate::cli::commands::ui::order::Order;
use crate::cli::commands::ui::watch::{Entry, Rights};
use crate::cli::output::{Line, Tone, styled};
use crate::model::Time;
use crate::view::wording::{self, span};
use crate::view::{Category, ClusterState, links, shares};

const BAR_UNITS: usize = 100;

impl Render for Place {
    fn render(&self) -> Markup {
        html! { (self.to_string()) }
    }
}

impl Render for Address {
    fn render(&self) -> Markup {
        html! { (self.to_string()) }
    }
}

impl Render for Line {
    fn render(&self) -> Markup {
        html! { @for (own, text) in self.spans() { span class=(tone(own)) { (prose(text)) } } }
    }
}

/// The class that gives it its colour.
pub fn tone(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Strong => "strong",
        Tone::Faint => "faint",
        Tone::Good => "good",
        Tone::Busy => "busy",
        Tone::Warn => "warn",
        Tone::Bad => "bad",
    }
}

pub fn tone_of(line: &Line) -> &'static str {
    tone(line.spans().next().map_or(Tone::Plain, |(own, _)| own))
}

/// Text in which backticks mark a command.
pub fn prose(text: &str) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (position, piece) in text.split('`').enumerate() {
                @if position % 2 == 1 { code { (piece) } } @else { (piece) }
            }
        } @else { (text) }
    }
}

/// For a message of the command line's that begins a paragraph.
pub fn capitalised(text: &str) -> String {
    const OPENINGS: &str = "app rolled run stage cluster the this it cannot no you returning undoing paused resumed started succeeded failed superseded waiting rollout";
    // Any other may begin with a name, which keeps its case.
    match OPENINGS.split(' ').any(|opening| text.split([' ', ':']).next() == Some(opening)) {
        true => text.char_indices().map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c }).collect(),
        false => text.to_owned(),
    }
}

/// A message without its command to approve, since a button or a link stands for that.
pub fn without_command(message: &str) -> String {
    let cut = || {
        let (before, command) = message.split_once(": echelon approve ")?;
        let after = command.split_once(" --run ")?.1.trim_start_matches(|c: char| c.is_ascii_digit());
        Some(format!("{before}{after}"))
    };
    cut().unwrap_or_else(|| message.to_owned())
}

/// A status's `2418/10000` as `2,418/10,000`.
pub fn progress(text: &str) -> String {
    Vec::from_iter(text.split('/').map(|part| part.parse().map_or(part.to_owned(), wording::thousands))).join("/")
}

pub fn badge(line: &Line) -> Markup {
    html! { span class={ "badge " (tone_of(line)) } { (line.plain()) } }
}

/// Its phase, in the tone of its place in the list: a rollout that only bakes is no cause for alarm.
pub fn phase(entry: &Entry) -> Markup {
    let tone = tone_of(&styled::category(entry.category));
    let words = match (entry.category, entry.report.summary.phase) {
        (Category::Approval, _) => "Needs approval",
        (Category::Misconfigured, _) => "Misconfigured",
        (_, Some(Phase::RollingBack)) => "Rolling back",
        (_, Some(Phase::RolledBack)) => "Rolled back",
        _ => &entry.report.summary.phase_name,
    };
    html! { span class={ "badge " (tone) } { (words) } }
}

pub fn rollout_link(scene: &Scene, key: &Key) -> Markup {
    html! {
        a.name href=(Place::Rollout(key.clone())) {
            @if scene.board.has_several_namespaces() { span.faint { (key.namespace) "/" } }
            (key.name)
        }
    }
}

pub fn cluster_link(name: &str) -> Markup {
    html! { a href=(Place::Cluster(name.to_owned())) { (name) } }
}

/// The class that gives a cell its shape and colour, and the value of the filter.
pub fn state_name(state: ClusterState) -> String {
    state.words().replace(' ', "-")
}

pub fn cell(state: ClusterState) -> Markup {
    html! { i class=(state_name(state)) {} }
}

pub fn revision(text: &str) -> Markup {
    html! { @if !text.is_empty() { code.revision { (text) } } }
}

/// From what to what, and where its commits are.
pub fn pin(pin: &Pin) -> Markup {
    html! {
        (styled::pin(pin))
        @if let Some(link) = links::compare(pin) {
            " " a href=(link) target="_blank" rel="noopener noreferrer" { "See the commits" }
        }
    }
}

/// To the minute, so that a long list is not sent again every second.
pub fn roughly(length: TimeDelta) -> String {
    match length.num_minutes() {
        ..1 => "<1m".to_owned(),
        minutes => span(TimeDelta::minutes(minutes)),
    }
}

pub fn ago(time: Time, now: Time) -> Markup {
    html! { time datetime=(time.to_rfc3339()) title=(wording::time(time)) { (roughly(now - time)) " ago" } }
}

/// Parts in proportion, each with its tone. The policy allows no inline style, so it is a drawing.
pub fn bar(parts: &[(Tone, usize)]) -> Markup {
    let widths = shares(&Vec::from_iter(parts.iter().map(|(_, size)| *size)), BAR_UNITS);
    let starts = widths.iter().scan(0, |end, width| Some(std::mem::replace(end, *end + width)));
    html! {
        svg.bar viewBox={ "0 0 " (BAR_UNITS) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for (((own, _), width), start) in parts.iter().zip(&widths).zip(starts) {
                rect class=(tone(*own)) x=(start) width=(width) height="1" {}
            }
        }
    }
}

/// Those of the buttons that the user may use. Each opens a dialog, and sends nothing by itself.
pub fn buttons(orders: impl IntoIterator<Item = Order>, rights: Option<&Rights>, class: &str) -> Markup {
    let allowed = Vec::from_iter(orders.into_iter().filter(|it| rights.is_some_and(|rights| rights.allow(it.action))));
    html! {
        @if !allowed.is_empty() {
            div class={ "buttons " (class) } {
                @for order in allowed { button type="button" data-ask=(order.fields.encoded()) { (offers::label(&order)) } }
            }
        }
    }
}

/// What stands in for a screen or a list that has nothing to show.
pub fn blank(title: &str, advice: Markup) -> Markup {
    html! { div.blank { h2 { (title) } p { (advice) } } }
}

/// A table that scrolls sideways by itself on a narrow screen, also from the keyboard.
pub fn table(label: &str, content: Markup) -> Markup {
    html! { div.scroll role="group" aria-label=(label) tabindex="0" { table { (content) } } }
}

//! The screens, as pure functions from what is known to HTML. The templates escape every value.

pub mod cluster;
pub mod dialog;
mod filters;
pub mod fleet;
pub mod frame;
pub mod history;
pub mod paging;
pub mod rollout;
pub mod rollouts;
mod widgets;

use maud::{Markup, html};

use super::address::Address;
use super::watch::Board;
use crate::model::Time;
use crate::quote::is_control;
use crate::view::Invocation;

/// What every screen is drawn from.
pub struct Scene {
    pub address: Address,
    pub board: Board,
    pub now: Time,
    /// That of the clock, in a simulation.
    pub speed: Option<i32>,
    pub server: String,
    pub user: Option<String>,
    pub is_read_only: bool,
    pub invocation: Invocation,
}

/// A screen is sent in parts, so that a clock that ticks in one does not send 10,000 cells again.
#[derive(Default, PartialEq)]
pub struct Screen {
    pub title: String,
    pub parts: Vec<Part>,
}

#[derive(PartialEq)]
pub struct Part {
    pub id: String,
    /// One element, which has that id.
    pub html: String,
}

impl Screen {
    fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), parts: Vec::new() }
    }

    /// A part that is empty is left out.
    fn add(&mut self, id: &str, class: &str, content: Markup) {
        if !content.0.is_empty() {
            self.parts
                .push(Part { id: id.to_owned(), html: printable(html! { div id=(id) class=(class) { (content) } }) });
        }
    }

    /// The same in a box under a heading.
    fn add_card(&mut self, id: &str, class: &str, title: &str, content: Markup) {
        if !content.0.is_empty() {
            self.add(id, &format!("card {class}"), html! { h2 { (title) } (content) });
        }
    }
}

/// Escaping leaves the characters that reverse the text around them, with which one name could pose as another.
pub fn printable(markup: Markup) -> String {
    let html = markup.into_string();
    let is_plain = html.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_plain { html } else { html.replace(is_control, " ") }
}

//! The controls that narrow a screen. Each leads to a URL, so a filter can be bookmarked and sent to someone.

use maud::{Markup, html};

use crate::cli::commands::ui::address::Address;
use crate::view::wording::thousands;

/// A form that the script follows as one types. `controls` set the filters that are named, and the others stay.
pub fn form(address: &Address, named: &[&str], controls: Markup) -> Markup {
    html! {
        form.filters role="search" data-filters=(address.place) {
            (controls)
            @for (name, value) in address.filters().filter(|(name, _)| *name != "page" && !named.contains(name)) {
                input type="hidden" name=(name) value=(value);
            }
        }
    }
}

pub fn search(address: &Address, name: &str, label: &str) -> Markup {
    html! {
        input id={ "search-" (name) } type="search" name=(name) value=(address.filter(name)) placeholder=(label)
            aria-label=(label) maxlength="100" autocomplete="off" spellcheck="false";
    }
}

/// One value of a filter. An empty one stands for all.
pub fn chip(address: &Address, filter: &'static str, value: &str, label: Markup, count: Option<usize>) -> Markup {
    html! {
        a.chip data-stay href=(address.with(filter, value)) aria-current=[(address.filter(filter) == value).then_some("true")] {
            (label)
            @if let Some(count) = count { " " b { (thousands(count)) } }
        }
    }
}

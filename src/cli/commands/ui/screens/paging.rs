//! Long lists, a page at a time.

use std::ops::Range;

use maud::{Markup, html};

use crate::cli::commands::ui::address::Address;
use crate::view::wording::thousands;

/// The positions that the address's page shows. A page past the end is the last.
pub fn range(address: &Address, total: usize, size: usize) -> Range<usize> {
    let page = address.filter("page").parse().unwrap_or(1).clamp(1, total.div_ceil(size).max(1));
    (page - 1) * size..(page * size).min(total)
}

/// The items of the address's page, and the links to the pages beside it.
pub fn page<'a, T>(address: &Address, all: &'a [T], size: usize) -> (&'a [T], Markup) {
    let shown = range(address, all.len(), size);
    let page = shown.start / size + 1;
    let links = html! {
        @if all.len() > size {
            nav.pages aria-label="Pages" {
                @if page > 1 { a.chip href=(address.with("page", page - 1)) { "Previous" } }
                span.faint { (thousands(shown.start + 1)) " to " (thousands(shown.end)) " of " (thousands(all.len())) }
                @if shown.end < all.len() { a.chip href=(address.with("page", page + 1)) { "Next" } }
            }
        }
    };
    (all.get(shown).unwrap_or_default(), links)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_page_number_shows_a_page_that_exists() {
        let shown = |query, total| range(&Address::parse("", query), total, 10);
        let pages = ["", "page=2", "page=0", "page=x", "page=18446744073709551615"].map(|query| shown(query, 25));
        assert_eq!(pages, [0..10, 10..20, 0..10, 0..10, 20..25]);
        assert_eq!(shown("page=3", 0), 0..0);
    }
}

//! Every cluster as a cell, by region: with its name while they are few, and ever smaller as they grow.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::cli::commands::ui::address::{Address, Place};
use crate::cli::commands::ui::screens::filters;
use crate::cli::commands::ui::screens::widgets::{capitalised, cell, state_name};
use crate::cli::commands::ui::watch::{Clusters, Entry};
use crate::view::wording::{count, thousands};
use crate::view::{ClusterState, Holding, tally};

/// Up to this many, each is a link with its name. More would be too many stops for the Tab key: a filter leads to them.
const NAMED: usize = 120;
const LARGE: usize = 1_500;
/// A region for each cluster would be a list, and no picture.
const REGIONS: usize = 60;
/// The value of the filter for the clusters that have no region. No label can have it.
const NO_REGION: &str = "(no region)";

pub fn draw(address: &Address, entry: &Entry, clusters: Option<&Clusters>) -> Markup {
    match clusters {
        _ if entry.rollout.status.run.is_none() => html! {},
        Some(Ok(all)) => grid(address, all),
        Some(Err(error)) => html! { h2 { "Clusters" } p { "They cannot be shown. " (capitalised(error)) } },
        None => html! { h2 { "Clusters" } p.faint { "Reading the clusters…" } },
    }
}

fn region_of(holding: &Holding) -> &str {
    if holding.cluster.region.is_empty() { NO_REGION } else { &holding.cluster.region }
}

fn grid(address: &Address, all: &[Holding]) -> Markup {
    let (search, region, state) = (address.search("cluster"), address.filter("region"), address.filter("state"));
    let is_found = |it: &&Holding| (region.is_empty() || region == region_of(it)) && search(&[&it.cluster.name]);
    let mut found = Vec::from_iter(all.iter().filter(is_found));
    let (total, states) = (found.len(), tally(found.iter().map(|it| &it.cluster)));
    found.retain(|it| state.is_empty() || state == state_name(it.cluster.state));
    let regions = by_region(&found);
    let has_regions = all.iter().any(|it| !it.cluster.region.is_empty());
    html! {
        h2 { "Clusters" }
        div.toolbar {
            div.chips {
                (filters::chip(address, "state", "", html! { "All" }, Some(total)))
                @for (state, size) in states {
                    (filters::chip(address, "state", &state_name(state), html! { (cell(state)) (state.words()) }, Some(size)))
                }
                @if !region.is_empty() { a.chip data-stay href=(address.with("region", "")) { "Leave " (region) } }
            }
            (filters::form(address, &["cluster"], filters::search(address, "cluster", "Find a cluster")))
        }
        @if found.is_empty() { p.faint { "No cluster matches. " a data-stay href=(address.place) { "Clear the filters" } } }
        @for (name, clusters) in &regions {
            div.region {
                @if has_regions {
                    h3 {
                        @match name {
                            Some(name) => a data-stay href=(address.with("region", name)) { (name) },
                            None => "Other regions",
                        }
                        span.faint { (thousands(clusters.len())) }
                    }
                }
                @if found.len() <= NAMED { (named(clusters)) } @else { (unnamed(clusters, found.len())) }
            }
        }
        @if found.len() > NAMED {
            p.faint.hint { "Point at a cell for its name, and click it for more. A filter or a search that leaves " (NAMED) " or fewer lists them by name." }
        }
    }
}

/// In order of name. Of too many regions, the quietest are merged into one without a name.
fn by_region<'a>(clusters: &[&'a Holding]) -> Vec<(Option<&'a str>, Vec<&'a Holding>)> {
    let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for holding in clusters {
        by_name.entry(Some(region_of(holding))).or_default().push(*holding);
    }
    let mut regions = Vec::from_iter(by_name);
    if regions.len() > REGIONS {
        regions.sort_by_cached_key(|(_, clusters)| Reverse(clusters.iter().map(|it| it.cluster.state).max()));
        let quiet = regions.split_off(REGIONS - 1);
        regions.sort_by_key(|(name, _)| *name);
        regions.push((None, quiet.into_iter().flat_map(|(_, clusters)| clusters).collect()));
    }
    regions
}

fn named(clusters: &[&Holding]) -> Markup {
    html! {
        ul.tiles {
            @for holding in clusters {
                @let cluster = &holding.cluster;
                li {
                    a href=(Place::Cluster(cluster.name.clone())) title=[&cluster.stage.as_ref().map(|stage| format!("stage {stage}"))] {
                        (cell(cluster.state))
                        span.name { (cluster.name) }
                        small {
                            (cluster.state.words())
                            @if let Some(cause) = cluster.cause.filter(|_| cluster.state == ClusterState::Failed) { " (" (cause) ")" }
                            @if holding.apps.iter().any(|app| app.runs.is_some()) { " · " (holding.release()) }
                        }
                    }
                }
            }
        }
    }
}

/// The script makes a link of the cell that is clicked, which keeps 10,000 of them light.
fn unnamed(clusters: &[&Holding], of_all: usize) -> Markup {
    let states = tally(clusters.iter().map(|it| &it.cluster));
    let words = Vec::from_iter(states.iter().map(|(state, size)| format!("{} {}", thousands(*size), state.words())));
    html! {
        div.cells.tiny[of_all > LARGE] role="img" aria-label={ (count(clusters.len(), "cluster")) ": " (words.join(", ")) } {
            @for holding in clusters { i class=(state_name(holding.cluster.state)) title=(holding.cluster.name) {} }
        }
    }
}

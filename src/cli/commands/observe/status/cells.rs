//! The clusters, by region: named while they are few, then a cell for each, then cells to scale.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::cli::output::{Line, Page, Tone, styled};
use crate::view::wording::{count, thousands};
use crate::view::{ClusterReport, shares, tally};

const GUTTER: usize = 2;

struct Region<'a> {
    name: String,
    clusters: Vec<&'a ClusterReport>,
}

pub fn draw(clusters: &[ClusterReport], most_rows: usize, page: &mut Page) {
    if clusters.is_empty() {
        return;
    }
    let regions = regions(clusters, most_rows);
    let names = regions.iter().map(|it| Line::from(&it.name).width());
    let name_width = names.max().unwrap_or(0).min(page.width() / 4);
    let indent = if name_width == 0 { 0 } else { name_width + GUTTER };
    let room = page.width().saturating_sub(indent).max(1);
    let rows_at = |per_row: usize| -> usize {
        let sizes = regions.iter().map(|region| region.clusters.len());
        sizes.map(|size| size.div_ceil(per_row.max(1))).sum()
    };
    let longest = clusters.iter().map(|it| Line::from(&it.name).width()).max();
    let named_width = longest.unwrap_or(0) + "✓ ".chars().count();
    let named_per_row = (room + GUTTER) / (named_width + GUTTER);

    for region in &regions {
        let rows = if named_per_row > 0 && rows_at(named_per_row) <= most_rows {
            rows(region, named_per_row, |cluster| {
                let cell = styled::cells(cluster.state, 1).and(" ").and(&cluster.name);
                cell.padded(named_width + GUTTER)
            })
        } else if rows_at(room) <= most_rows {
            rows(region, room, |cluster| styled::cells(cluster.state, 1))
        } else {
            vec![to_scale(region, room)]
        };
        let mut name = Line::from(&region.name).cut(name_width);
        for row in rows {
            page.line(std::mem::take(&mut name).padded(indent).and(row));
        }
    }
    legend(clusters, indent, page);
}

/// In order of name. Of too many, the quietest are merged into one.
fn regions(clusters: &[ClusterReport], most: usize) -> Vec<Region<'_>> {
    let mut by_name: BTreeMap<&str, Vec<&ClusterReport>> = BTreeMap::new();
    for cluster in clusters {
        by_name.entry(&cluster.region).or_default().push(cluster);
    }
    let unlabelled = if by_name.len() > 1 { "(no region)" } else { "" };
    let regions = by_name
        .into_iter()
        .map(|(name, clusters)| Region { name: if name.is_empty() { unlabelled } else { name }.to_owned(), clusters });
    let mut regions: Vec<_> = regions.collect();
    if regions.len() > most {
        regions.sort_by_cached_key(|it| Reverse(it.clusters.iter().map(|it| it.state).max()));
        let quiet = regions.split_off(most.saturating_sub(1));
        regions.sort_by(|a, b| a.name.cmp(&b.name));
        regions.push(Region {
            name: count(quiet.len(), "other"),
            clusters: quiet.into_iter().flat_map(|it| it.clusters).collect(),
        });
    }
    regions
}

fn rows(region: &Region, per_row: usize, cell: impl Fn(&ClusterReport) -> Line) -> Vec<Line> {
    let row = |clusters: &[&ClusterReport]| {
        let cells = clusters.iter().map(|cluster| cell(cluster));
        cells.fold(Line::default(), Line::and)
    };
    region.clusters.chunks(per_row).map(row).collect()
}

fn to_scale(region: &Region, room: usize) -> Line {
    const TALLY: usize = "  100,000".len();
    let states = tally(region.clusters.iter().copied());
    let counts: Vec<_> = states.iter().map(|(_, count)| *count).collect();
    let cells = states.iter().zip(shares(&counts, room.saturating_sub(TALLY)));
    let cells = cells.map(|((state, _), cells)| styled::cells(*state, cells));
    let total = format!("{:>TALLY$}", thousands(region.clusters.len()));
    cells.fold(Line::default(), Line::and).and_toned(Tone::Faint, total)
}

fn legend(clusters: &[ClusterReport], indent: usize, page: &mut Page) {
    let mut line = Line::default().padded(indent);
    for (state, count) in tally(clusters.iter()) {
        let words = format!(" {} {}", thousands(count), state.words());
        let entry = styled::cells(state, 1).and_toned(Tone::Faint, words);
        if line.width() + entry.width() > page.width() {
            page.line(std::mem::replace(&mut line, Line::default().padded(indent)));
        }
        line = line.and(entry).and("  ");
    }
    page.line(line);
}

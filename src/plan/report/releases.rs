//! What runs where: `status.releases`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::api::status::Release;
use crate::plan::text::{clip, to_u32};
use crate::plan::{Context, GovernedApp};

const LISTED: usize = 8;

pub fn count(cx: &Context<'_>) -> Vec<Release> {
    let mut clusters: BTreeMap<&[String], Vec<_>> = BTreeMap::new();
    let running = cx
        .lanes()
        .iter()
        .flat_map(|lane| &lane.apps)
        .filter(|app| app.state.is_kept() && app.cluster.is_some() && cx.run.has_started());
    let mut running = running.map(|app| (revisions(app), app.cluster_index)).peekable();
    // Neighbours mostly share one list of revisions, which then is looked up once.
    while let Some((revisions, first)) = running.next() {
        let alike = std::iter::from_fn(|| running.next_if(|(theirs, _)| std::ptr::eq(*theirs, revisions)));
        clusters.entry(revisions).or_default().extend(std::iter::once(first).chain(alike.map(|(_, cluster)| cluster)));
    }
    let release = |(revisions, mut clusters): (&[String], Vec<_>)| {
        clusters.sort_unstable();
        clusters.dedup();
        let revisions = revisions.iter().take(LISTED).map(|revision| clip(revision.clone(), 100)).collect();
        Release { revisions, clusters: to_u32(clusters.len()) }
    };
    let mut releases: Vec<_> = clusters.into_iter().map(release).collect();
    releases.sort_by_key(|release| Reverse(release.clusters));
    releases.truncate(LISTED);
    releases
}

/// Empty if nobody knows what it runs.
fn revisions<'s>(app: &'s GovernedApp<'_>) -> &'s [String] {
    app.deployed().filter(|_| !app.state.in_cluster.undone).map_or(&[], |target| &target.revisions)
}

//! What runs where: `status.releases`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::api::status::Release;
use crate::plan::Context;
use crate::plan::text::{clip, to_u32};

const LISTED: usize = 8;

pub fn count(cx: &Context<'_>) -> Vec<Release> {
    let mut clusters: BTreeMap<&[String], Vec<_>> = BTreeMap::new();
    let running = cx
        .lanes()
        .iter()
        .flat_map(|lane| &lane.apps)
        .filter(|app| app.state.is_kept() && app.cluster.is_some() && cx.run.has_started());
    for app in running {
        let deployed = app.deployed().filter(|_| !app.state.in_cluster.undone);
        clusters.entry(deployed.map_or(&[], |target| &target.revisions)).or_default().push(app.cluster_index);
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

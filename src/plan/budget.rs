//! Counting clusters against a stage's limits.

use std::collections::HashSet;

use crate::api::value::Budget;
use crate::model::ledger::Purpose;

use super::Planner;
use super::layout::{Group, Leg};

/// The places left in a quota: in all, and in each topology domain.
#[derive(Clone)]
pub struct Room {
    total: usize,
    domains: Vec<usize>,
}

impl Room {
    pub fn new(total: usize, per_domain: Option<Budget>, sizes: &[usize]) -> Self {
        Self { total, domains: sizes.iter().map(|&size| limit_of(per_domain, size)).collect() }
    }

    pub fn has_room_for(&self, group: &Group<'_>) -> bool {
        self.total > 0 && self.domains[group.domain] > 0
    }

    /// Counts a cluster that is there already, whether or not there was room.
    pub fn fill(&mut self, group: &Group<'_>) {
        self.total = self.total.saturating_sub(1);
        self.domains[group.domain] = self.domains[group.domain].saturating_sub(1);
    }

    pub fn take(&mut self, group: &Group<'_>) -> bool {
        let fits = self.has_room_for(group);
        if fits {
            self.fill(group);
        }
        fits
    }
}

/// A leg's `maxUnavailable`, and the clusters in flight.
pub struct Slots {
    pub limit: usize,
    busy: HashSet<usize>,
    /// For each domain, how many may be in flight and how many are.
    domains: Vec<(usize, usize)>,
}

impl Slots {
    /// `busy` are the sites in flight that count, inside the leg or not.
    pub fn new(leg: &Leg<'_>, quota: usize, sizes: &[usize], busy: HashSet<usize>) -> Self {
        let per_domain = leg.stage.max_unavailable_per_domain;
        let mut domains: Vec<_> = sizes.iter().map(|&size| (limit_of(per_domain, size), 0)).collect();
        leg.groups.iter().filter(|group| busy.contains(&group.site)).for_each(|group| domains[group.domain].1 += 1);
        Self { limit: leg.stage.max_unavailable.of(quota), busy, domains }
    }

    /// A cluster that is in flight already takes over its own slot, unless it has none: with a
    /// limit of 1 and two left over from a wider stage, neither goes until the other has ended.
    pub fn has_room_for(&self, group: &Group<'_>) -> bool {
        let own = usize::from(self.busy.contains(&group.site));
        let (domain_limit, in_domain) = self.domains[group.domain];
        self.busy.len() - own < self.limit && in_domain - own < domain_limit
    }

    /// Counts a cluster that goes whether or not there is room.
    pub fn fill(&mut self, group: &Group<'_>) {
        self.domains[group.domain].1 += usize::from(self.busy.insert(group.site));
    }

    pub fn take(&mut self, group: &Group<'_>) -> bool {
        let fits = self.has_room_for(group);
        if fits {
            self.fill(group);
        }
        fits
    }
}

fn limit_of(per_domain: Option<Budget>, size: usize) -> usize {
    per_domain.map_or(usize::MAX, |budget| budget.of(size))
}

impl Leg<'_> {
    /// `maxClusters` of its clusters, as far as the limit for each domain allows.
    pub fn quota(&self, sizes: &[usize]) -> usize {
        let per_domain = self.stage.max_clusters_per_domain;
        let capped = |&size: &usize| per_domain.map_or(size, |budget| budget.of(size).min(size));
        let wanted = self.stage.max_clusters.of(sizes.iter().sum());
        wanted.min(sizes.iter().map(capped).sum())
    }
}

impl Planner<'_> {
    /// How many clusters the leg has in each domain.
    pub(super) fn domain_sizes(&self, leg: &Leg<'_>) -> Vec<usize> {
        let mut sizes = vec![0; leg.domains];
        for group in leg.groups.iter().filter(|group| group.apps.iter().any(|&i| self.members[i].is_in_stages())) {
            sizes[group.domain] += 1;
        }
        sizes
    }

    /// The leg's quota: the stored one once it has opened.
    pub(super) fn quota(&self, at: usize, sizes: &[usize]) -> usize {
        match self.status.stages[at].quota {
            0 => self.legs[at].quota(sizes),
            stored => stored as usize,
        }
    }

    pub(super) fn places(&self, at: usize, sizes: &[usize]) -> Room {
        let stage = self.legs[at].stage;
        // In a stage that takes everyone, a cluster that is labelled into it must not push another out.
        let total = if self.takes_everyone(at) { usize::MAX } else { self.quota(at, sizes) };
        Room::new(total, stage.max_clusters_per_domain, sizes)
    }

    pub(super) fn takes_everyone(&self, at: usize) -> bool {
        let stage = self.legs[at].stage;
        stage.max_clusters == Budget::Percent(100) && stage.max_clusters_per_domain.is_none()
    }

    /// The release's own flights count wherever they are; any other, only among the leg's clusters.
    /// So do those of its clusters that were done and have turned unwell.
    pub(super) fn slots(&self, at: usize, sizes: &[usize]) -> Slots {
        let leg = &self.legs[at];
        let own = leg.groups.iter().flat_map(|group| &group.apps).map(|&i| &self.members[i]);
        let own = own.filter(|member| member.entry.flight.is_some());
        let is_open = !self.status.stages[at].state.is_cleared();
        let released = self.members.iter().filter(|member| {
            is_open && (member.entry.flies_for(Purpose::Release) || member.entry.flies_for(Purpose::Earlier))
        });
        let busy = own.chain(released).chain(self.slot_debtors(at).map(|i| &self.members[i]));
        Slots::new(leg, self.quota(at, sizes), sizes, busy.map(|member| member.site).collect())
    }
}

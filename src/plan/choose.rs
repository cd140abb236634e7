//! Which clusters a stage takes, and which of them go now.

use std::cmp::Reverse;

use crate::api::status::WaitReason;
use crate::model::ledger::{Flight, Purpose, Standing, Step};
use crate::model::{Health, SyncStatus};

use super::Planner;
use super::layout::Group;
use super::member::has_steps;
use super::outlook::Outlook;

/// Clusters whose turn is near are refreshed ahead, so that a free slot never waits for Argo CD.
const MIN_LOOKAHEAD: usize = 4;
const MAX_SEARCH_AHEAD: usize = 64;

pub type Candidate<'a> = (&'a Group<'a>, Outlook);

/// What lets a cluster go before its turn, the strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Precedence {
    failed_before: bool,
    has_place: bool,
    may_have_it: bool,
}

#[derive(Default)]
pub struct Choice<'a> {
    /// Those that have a place and still need something, in the order of their turns.
    pub chosen: Vec<Candidate<'a>>,
    /// Drained or unknown, and the quota cannot be met without them.
    pub awaited: Vec<Candidate<'a>>,
    /// Drained or unknown, and another has taken their place.
    pub replaced: Vec<Candidate<'a>>,
    /// Without a place, and not yet compared.
    reserves: Vec<&'a Group<'a>>,
    /// A cluster that failed an earlier run has not passed this one, so no other may start.
    on_probation: bool,
    pub done: usize,
    pub unchanged: usize,
    pub failed: usize,
    pub in_flight: usize,
}

impl Choice<'_> {
    pub fn is_complete(&self) -> bool {
        self.chosen.is_empty() && self.awaited.is_empty() && self.in_flight == 0
    }

    pub fn has_syncs(&self) -> bool {
        !self.awaited.is_empty() || self.chosen.iter().any(|(_, outlook)| *outlook == Outlook::Sync)
    }
}

impl<'a> Planner<'a> {
    pub(super) fn choose(&mut self, at: usize, sizes: &[usize]) -> Choice<'a> {
        let mut places = self.places(at, sizes);
        let mut choice = Choice::default();
        let mut open = Vec::new();
        for group in &self.legs[at].groups {
            let Some(outlook) = self.group_outlook(at, group) else {
                continue;
            };
            let failed_before = self.failed_before(at, group);
            choice.on_probation |= failed_before && matches!(outlook, Outlook::InFlight | Outlook::Unknown);
            match outlook {
                Outlook::Unchanged => choice.unchanged += 1,
                Outlook::Done => choice.done += 1,
                Outlook::Failed => choice.failed += 1,
                Outlook::InFlight => choice.in_flight += 1,
                _ => {
                    // Nobody may stand in for a cluster that failed, unless a person drained it.
                    let has_place = self.has_begun(at, group) || (failed_before && outlook != Outlook::Drained);
                    let may_have_it = self.may_have_it(group, outlook);
                    open.push((Precedence { failed_before, has_place, may_have_it }, group, outlook));
                    if has_place {
                        places.fill(group);
                    }
                }
            }
            if outlook.fills_a_place() && !self.is_bystander(group) {
                places.fill(group);
            }
        }
        open.sort_by_key(|&(precedence, ..)| Reverse(precedence));

        let mut passed_over = Vec::new();
        for (Precedence { has_place, .. }, group, outlook) in open {
            match outlook {
                Outlook::Unknown | Outlook::Drained if has_place => choice.awaited.push((group, outlook)),
                Outlook::Unknown | Outlook::Drained if places.has_room_for(group) => passed_over.push((group, outlook)),
                Outlook::Unknown | Outlook::Drained => {}
                _ if has_place
                    || (outlook == Outlook::Verify && self.is_bystander(group) && !self.has_steps_ahead(at, group))
                    || places.take(group) =>
                {
                    // Approving its steps is as much a release as a sync is, and waits at the same gates.
                    let is_gated = outlook == Outlook::Verify && self.has_steps_ahead(at, group);
                    choice.chosen.push((group, if is_gated { Outlook::Sync } else { outlook }));
                }
                Outlook::Unjudged => choice.reserves.push(group),
                _ => {}
            }
        }
        let (awaited, replaced): (Vec<_>, _) = passed_over.into_iter().partition(|(group, _)| places.take(group));
        choice.awaited.extend(awaited);
        choice.replaced = replaced;
        choice.on_probation |= choice.chosen.iter().any(|(group, _)| self.failed_before(at, group));
        choice
    }

    /// The cluster has the release, and no sync is known to have changed it. It is verified, but is no canary.
    fn is_bystander(&self, group: &Group<'_>) -> bool {
        let mut members = group
            .apps
            .iter()
            .map(|&i| &self.members[i])
            .filter(|member| member.is_in_stages() || member.failed_a_stage());
        members.all(|member| match member.entry.standing {
            Standing::Unchanged => true,
            Standing::Failed(_) => false,
            Standing::Pending if !member.entry.flies_for(Purpose::Release) => !member.was_changed_by_a_sync(),
            Standing::Pending | Standing::Done => member.entry.proof.bystander,
        })
    }

    /// The leg has brought the release to one of its apps, so it keeps its place whatever befalls the others.
    fn has_begun(&self, at: usize, group: &Group<'_>) -> bool {
        let mut members = group.apps.iter().map(|&i| &self.members[i]);
        members.any(|member| {
            let has_it = member.entry.standing == Standing::Done && !member.entry.proof.bystander;
            member.is_in_stages() && has_it && member.leg() == Some(at)
        })
    }

    /// One of its apps failed an earlier run in this stage, or in one that is gone, and has not passed since.
    fn failed_before(&self, at: usize, group: &Group<'_>) -> bool {
        let is_here = |name: &String| {
            *name == self.legs[at].stage.name || self.strategy.stages.iter().all(|stage| stage.name != *name)
        };
        let mut members = group.apps.iter().map(|&i| &self.members[i]);
        members.any(|member| {
            member.is_in_stages() && member.is_pending() && member.record.failed_in.as_ref().is_some_and(is_here)
        })
    }

    fn has_steps_ahead(&self, at: usize, group: &Group<'_>) -> bool {
        let is_stepped = self.legs[at].stage.workloads.is_some();
        let mut members = group.apps.iter().map(|&i| &self.members[i]).filter(|member| member.is_pending());
        members.any(|member| {
            // Until it reads Synced, its health may be from before its sync.
            let is_through = member.app.health == Health::Healthy && member.status == SyncStatus::Synced;
            member.entry.marked || (is_stepped && has_steps(member.app) && !is_through)
        })
    }

    fn may_have_it(&self, group: &Group<'_>, outlook: Outlook) -> bool {
        let unproven = || group.apps.iter().any(|&i| self.members[i].is_unproven());
        outlook == Outlook::Verify || (outlook == Outlook::Unjudged && unproven())
    }

    fn refresh_ahead(&mut self, choice: &Choice<'a>, slots: usize) {
        // Each cluster found unchanged widens the search for one that is changed.
        let search = choice.unchanged.min(MAX_SEARCH_AHEAD);
        let near = choice.chosen.iter().take(slots.max(MIN_LOOKAHEAD) + search);
        let unjudged: Vec<_> =
            near.filter(|(_, outlook)| *outlook == Outlook::Unjudged).map(|(group, _)| *group).collect();
        let reserves = choice.reserves.iter().take(if unjudged.is_empty() { 0 } else { search });
        unjudged.iter().chain(reserves).for_each(|group| self.refresh_group(group));
    }

    fn refresh_group(&mut self, group: &Group<'_>) {
        self.in_stages(group).into_iter().for_each(|i| self.refresh_if_due(i));
    }

    pub(super) fn in_stages(&self, group: &Group<'_>) -> Vec<usize> {
        group.apps.iter().copied().filter(|&i| self.members[i].is_in_stages()).collect()
    }

    /// Fills the free slots. Without `may_sync`, only clusters that need no sync are admitted.
    pub(super) fn admit_in_turn(&mut self, at: usize, sizes: &[usize], choice: &Choice<'a>, may_sync: bool) {
        let mut slots = self.slots(at, sizes);
        self.refresh_ahead(choice, slots.limit);
        let lockstep = self.legs[at].stage.workloads.as_ref().is_some_and(|workloads| workloads.lockstep);
        let mut wave = Vec::new();
        let mut wave_is_whole = choice.in_flight == 0;
        for &(group, outlook) in &choice.chosen {
            let held_back = choice.on_probation && !self.failed_before(at, group);
            match outlook {
                Outlook::Verify => {
                    self.admit_group(at, group);
                    slots.fill(group);
                }
                Outlook::Unjudged => {
                    // It keeps its turn, so that the order does not depend on who answers first.
                    if slots.take(group) {
                        wave_is_whole = false;
                        self.refresh_group(group);
                    }
                    let name = &group.cluster.name;
                    self.out.wait(WaitReason::Refresh, Some(name), None, || {
                        format!("waiting for Argo CD to compare cluster {name} with the release")
                    });
                }
                _ if !may_sync || held_back || !(slots.has_room_for(group) || self.needs_curing(group)) => {}
                _ => {
                    if self.in_stages(group).iter().all(|&i| self.window_is_open(i, Purpose::Release, at)) {
                        slots.fill(group);
                        wave.push(group);
                    }
                }
            }
        }
        if !lockstep || wave_is_whole {
            wave.into_iter().for_each(|group| self.admit_group(at, group));
        }
    }

    /// Missing is left out: an edit of the template makes every app read so.
    fn needs_curing(&mut self, group: &Group<'_>) -> bool {
        group.apps.iter().any(|&i| {
            let member = &self.members[i];
            matches!(member.app.health, Health::Progressing | Health::Degraded)
                && member.is_in_stages()
                && member.is_pending()
                && member.entry.flight.is_none()
                && self.is_down(i)
        })
    }

    fn admit_group(&mut self, at: usize, group: &Group<'_>) {
        for i in self.in_stages(group) {
            match self.outlook(i) {
                Outlook::Verify => self.admit(i, Purpose::Release, Step::Settling),
                Outlook::Sync => self.admit(i, Purpose::Release, Step::Queued),
                _ => continue,
            }
            let member = &mut self.members[i];
            member.entry.proof.bystander = member.entry.attempt == 0 && !member.was_changed_by_a_sync();
            member.join_leg(at);
        }
    }

    pub(super) fn admit(&mut self, i: usize, purpose: Purpose, step: Step) {
        let member = &mut self.members[i];
        let health = member.app.health;
        member.entry.attempt = member.entry.attempt.saturating_add(u32::from(step == Step::Queued));
        member.entry.deferral = None;
        member.entry.flight = Some(Flight {
            purpose,
            step,
            since: self.now,
            held: None,
            approved_step: 0,
            began_synced: false,
            began_suspended: health == Health::Suspended,
            began_degraded: health == Health::Degraded,
            turned_synced: step == Step::Settling && member.status == SyncStatus::Synced,
        });
        self.out.store_first = true;
        if step == Step::Settling {
            self.out.plan_again();
        }
    }
}

//! `after`: taking only the pins that another rollout has completed.

use crate::api::status::{Phase, Run, WaitReason};
use crate::model::{PinKey, Pins, SyncStatus, Upstream, is_skipped};

use super::evidence::is_as_recorded;
use super::{Planner, last_standing};

impl<'a> Planner<'a> {
    fn upstream(&self) -> Option<Upstream<'a>> {
        self.snapshot.upstream.filter(|_| self.strategy.after.is_some())
    }

    /// The latest run that the upstream has completed.
    pub(super) fn upstream_run(&self) -> Option<&'a Run> {
        last_standing(self.upstream()?.status)
    }

    pub(super) fn upstream_has_news(&self) -> bool {
        let completed = self.upstream().and_then(|upstream| upstream.roster?.good_pins.as_ref());
        let differs =
            |(key, revision): (&PinKey, &String)| self.release.pins.get(key).is_some_and(|own| own != revision);
        let is_newer = self.upstream_run().map(|run| run.number) > self.run().and_then(|run| run.follows);
        is_newer && completed.is_some_and(|pins| pins.iter().any(differs))
    }

    pub(super) fn check_upstream(&self) -> Option<String> {
        let name = self.strategy.after.as_ref()?;
        let Some(upstream) = self.upstream() else {
            return Some(format!(
                "spec.after.rollout: {name} does not exist in this namespace; create it, or remove `after`"
            ));
        };
        if let Some(cycle) = upstream.cycle {
            return Some(format!("spec.after.rollout: {} wait for each other; remove one `after`", cycle.join(" -> ")));
        }
        let theirs = &upstream.roster?.pins;
        let mut keys = self.members.iter().flat_map(|member| member.app.sources.keys()).peekable();
        (keys.peek().is_some() && !keys.any(|key| theirs.contains_key(key))).then(|| {
            format!("spec.after.rollout: {name} follows none of the repositories and targetRevisions of these apps, so it cannot vouch for them; give both the same")
        })
    }

    /// The pins that the upstream dictates, and its run. `None` until it has completed one.
    pub(super) fn offered_pins(&mut self, triggers: &[usize]) -> Option<(Pins, Option<u32>)> {
        let Some(upstream) = self.upstream() else {
            return Some((Pins::new(), None));
        };
        let completed = upstream.roster.and_then(|roster| roster.good_pins.as_ref());
        let Some((run, completed)) = self.upstream_run().zip(completed) else {
            self.wait_for_upstream();
            return None;
        };
        let followed = self.run().and_then(|own| own.follows);
        let offer = |(key, revision): (&PinKey, &String)| {
            // A commit that changes only our apps starts no run upstream. Its fleet being Synced there stands for one.
            let is_wanted = |head: &&String| {
                let mut reported = triggers.iter().filter_map(|&i| self.members[i].reported()?.revision_of(key));
                self.status.next_run.is_some() || followed.is_none() || reported.any(|revision| revision == *head)
            };
            let kept = self.release.pins.get(key).filter(|_| Some(run.number) <= followed);
            (key.clone(), rests_at(upstream, key).filter(is_wanted).or(kept).unwrap_or(revision).clone())
        };
        Some((completed.iter().map(offer).collect(), followed.max(Some(run.number))))
    }

    pub(super) fn wait_for_upstream(&mut self) {
        if let Some(name) = &self.strategy.after {
            let owed = self.status.next_run.as_ref().filter(|next| !next.requested);
            let retry =
                owed.map(|_| format!("; echelon retry {} runs its last one again", self.name())).unwrap_or_default();
            self.out.wait(WaitReason::Upstream, None, None, || {
                format!("waiting for rollout {name} to complete the release: echelon status {name}{retry}")
            });
        }
    }
}

/// The revision at which every one of a Healthy rollout's apps is Synced.
fn rests_at<'a>(upstream: Upstream<'a>, key: &PinKey) -> Option<&'a String> {
    let roster = upstream.roster?;
    let users = upstream.apps.iter().filter(|app| app.sources.keys().contains(key) && !is_skipped(&app.labels));
    let users = users.filter_map(|app| Some((app, roster.records.get(roster.position(&app.name)?)?)));
    let mut revisions = users.map(|(app, record)| {
        let is_synced = app.comparison.status(false) == SyncStatus::Synced;
        // One that was synced there by hand has the change, and no run has judged it.
        app.comparison.target.as_ref().filter(|_| is_synced && is_as_recorded(app, record))?.revision_of(key)
    });
    let first = revisions.next()??;
    (upstream.status.phase == Phase::Healthy && revisions.all(|revision| revision == Some(first))).then_some(first)
}

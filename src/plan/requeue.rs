//! Clusters that a stage passes over: drained ones, and those that Argo CD cannot compare.

use crate::api::spec::OnExhausted;
use crate::api::status::WaitReason;
use crate::api::strategy::Requeue;
use crate::model::Effect;
use crate::model::ledger::{Cause, Deferral, Step};

use super::Planner;
use super::choose::Choice;
use super::layout::Group;
use super::outlook::Outlook;
use super::output::counted;

impl<'a> Planner<'a> {
    /// Counts attempts, and ends the waits that have run out. Returns why the run fails, if it does.
    pub(super) fn pass_over(&mut self, at: usize, choice: &Choice<'a>) -> Option<String> {
        let awaited = choice.awaited.iter().map(|candidate| (candidate, true));
        for (&(group, outlook), is_awaited) in awaited.chain(choice.replaced.iter().map(|candidate| (candidate, false)))
        {
            let apps: Vec<_> = self.in_stages(group).into_iter().filter(|&i| self.members[i].is_pending()).collect();
            let Some(requeue) = self.legs[at].stage.requeue.as_ref().filter(|_| outlook == Outlook::Drained) else {
                apps.into_iter().for_each(|i| self.await_comparison(at, i, is_awaited));
                continue;
            };
            let exhausted = self.count_attempt(at, &apps, requeue);
            let name = &group.cluster.name;
            match requeue.on_exhausted {
                _ if !is_awaited => {}
                OnExhausted::Fail if exhausted => {
                    let attempts = counted(requeue.attempts.unwrap_or(0) as usize, "attempt");
                    return Some(format!("cluster {name} was still drained after {attempts}"));
                }
                // Going on before any cluster has passed would leave the next stage without a canary.
                OnExhausted::Skip if exhausted && choice.done > 0 => {
                    apps.iter().for_each(|&i| self.members[i].entry.late = true);
                    self.out.store_first = true;
                    self.out.plan_again();
                }
                _ => self.wait_for_drained(group, &apps, requeue),
            }
        }
        None
    }

    /// True once the last attempt's interval has run out.
    fn count_attempt(&mut self, at: usize, apps: &[usize], requeue: &Requeue) -> bool {
        let mut exhausted = false;
        for &i in apps {
            let member = &mut self.members[i];
            let counted = member.entry.deferral.filter(|deferral| deferral.attempts > 0);
            if counted.is_some_and(|deferral| !self.out.reached(deferral.at + requeue.interval)) {
                continue;
            }
            let attempts = counted.map_or(0, |deferral| deferral.attempts);
            if requeue.attempts.is_some_and(|limit| attempts >= limit) {
                exhausted = true;
                continue;
            }
            let attempts = attempts.saturating_add(1);
            member.entry.deferral = Some(Deferral { attempts, at: self.now });
            member.join_leg(at);
            self.out.store_first = true;
            self.out.reached(self.now + requeue.interval);
            self.out.effects.push(Effect::MarkRequeue { app: member.app.clone(), attempt: Some((attempts, self.now)) });
        }
        exhausted
    }

    fn wait_for_drained(&mut self, group: &Group<'_>, apps: &[usize], requeue: &Requeue) {
        let Some(deferral) = apps.first().and_then(|&i| self.members[i].entry.deferral) else {
            return;
        };
        let name = &group.cluster.name;
        let limit = requeue.attempts.map(|limit| format!(" of {limit}")).unwrap_or_default();
        let left = requeue.attempts.and_then(|limit| i32::try_from(limit.saturating_sub(deferral.attempts) + 1).ok());
        let until = left.and_then(|left| deferral.at.checked_add_signed(requeue.interval.checked_mul(left)?));
        self.out.wait(WaitReason::Drained, Some(name), until.filter(|until| *until > self.now), || {
            format!(
                "cluster {name} is drained ({}), attempt {}{limit}: undrain it, or label it echelon.dev/skip=true",
                requeue.selector, deferral.attempts
            )
        });
    }

    fn await_comparison(&mut self, at: usize, i: usize, is_awaited: bool) {
        if self.outlook(i) != Outlook::Unknown {
            return;
        }
        let member = &mut self.members[i];
        let waiting = member.entry.deferral.filter(|deferral| deferral.attempts == 0);
        let deferral = waiting.unwrap_or(Deferral { attempts: 0, at: self.now });
        member.entry.deferral = Some(deferral);
        member.join_leg(at);
        let deadline = deferral.at + self.legs[at].stage.progress_deadline;
        // A broken secret says nothing about the release: its apps wait until it is mended.
        let deadline = Some(deadline).filter(|_| member.cluster.is_none_or(|cluster| cluster.problem.is_none()));
        if is_awaited && deadline.is_some_and(|deadline| self.out.reached(deadline)) {
            self.fail_app(i, Cause::NotComparable);
            self.out.plan_again();
        } else if is_awaited {
            let member = &self.members[i];
            self.out.wait(WaitReason::Comparison, Some(member.cluster_name()), deadline, || {
                format!("{} gets no sync until it can be compared. {}", member.title(), Self::why_unknown(member))
            });
        }
    }

    /// A cluster that has its turn again waits no longer.
    pub(super) fn end_deferrals(&mut self, choice: &Choice<'a>) {
        for &i in choice.chosen.iter().flat_map(|(group, _)| &group.apps) {
            self.members[i].entry.deferral = None;
        }
    }

    pub(super) fn clear_requeue_marks(&mut self) {
        let (active, acts) = (self.is_active(), !self.only_watches());
        for member in &mut self.members {
            let is_open = member.leg().is_some_and(|leg| !self.status.stages[leg].state.is_cleared());
            // A pause stops the deadline of one that cannot be compared, and it begins again.
            let is_timed = member.entry.deferral.is_some_and(|deferral| deferral.attempts == 0);
            if !(active && is_open && member.is_pending() && member.is_in_stages()) || (is_timed && !acts) {
                member.entry.deferral = None;
            }
            // A second write would move the resourceVersion that guards the sync.
            let syncing = member.entry.flight.is_some_and(|flight| matches!(flight.step, Step::Admitted { .. }));
            if acts && member.app.has_requeue_marks && member.entry.deferral.is_none() && !syncing {
                self.out.effects.push(Effect::MarkRequeue { app: member.app.clone(), attempt: None });
            }
        }
    }
}

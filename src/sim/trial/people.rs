//! What willing people do: they bring clusters back, push a good release, and do whatever the status asks.

use std::iter;

use chrono::TimeDelta;

use super::chaos::Kind;
use super::on_call::OnCall;
use super::rare::Rare;
use super::{MAX_REQUESTS, Trial, inside};
use crate::api::request::{Approval, Verb};
use crate::api::status::{Phase, RolloutStatus, WaitReason, WaitingOn};
use crate::model::{Blocked, SKIP_LABEL};
use crate::sim::judge::Ruling;
use crate::sim::workloads::{Controlled, Workload};
use crate::sim::{Action, Change, Reach};

/// Under `resume: Manual`, each step of each workload needs an approval, in each of the runs under way.
const REQUESTS_FOR_EACH_APP: u32 = 16;
const MAX_PROMOTIONS: u32 = 30;

impl Trial {
    /// A rollout that is deleted leaves its unfinished releases held in their clusters, for people to let go.
    fn unpausing(&self) -> Vec<Action> {
        let apps = self.world.app_ids.iter();
        let uid = self.world.hub.rollouts[0].uid();
        let is_abandoned = |it: &Controlled| it.is_abandoned(uid);
        let held = apps.filter(|(_, id)| {
            self.world.apps[**id].live.workloads.iter().filter_map(Workload::controlled).any(is_abandoned)
        });
        held.map(|(name, _)| Action::Unpause(name.clone())).collect()
    }

    pub(super) fn revivals(&self) -> Vec<Action> {
        let cut_off = self.world.members.iter().filter(|member| member.reach != Reach::Up && !member.deleted);
        cut_off.map(|member| Action::SetReach(member.secret.name.clone(), Reach::Up)).collect()
    }

    /// People undo what holds clusters back, push a good release, and do whatever the status asks.
    pub(super) fn mend(&mut self) -> Ruling {
        let mut cures = Vec::new();
        for (name, &id) in &self.world.app_ids {
            let (app, cluster) = (&self.world.apps[id], &self.world.member_of(id).secret);
            for key in ["drained", SKIP_LABEL].map(str::to_owned) {
                if app.object.labels.contains_key(&key) {
                    cures.push(Action::LabelApp { app: name.clone(), key: key.clone(), value: None });
                }
                if cluster.labels.contains_key(&key) {
                    cures.push(Action::LabelCluster { cluster: cluster.name.clone(), key, value: None });
                }
            }
            cures.extend(app.live.mutated.then(|| Action::Mutate(name.clone(), false)));
        }
        // A check on a whole cluster could otherwise fail for ever, for an app of a later stage.
        self.world.checks_see_flaws = false;
        let good = Change { branch: None, ..self.chaos.good_change() };
        if self.chaos.kinds.iter().any(|kind| matches!(kind, Kind::Template | Kind::NewApps)) {
            cures.push(Action::EditTemplate(good.clone(), Some(self.chaos.template.layout.clone())));
        }
        cures.extend(self.on_call.as_ref().and_then(|_| OnCall::stand_down(&mut self.chaos)));
        cures.extend(Rare::resume(&mut self.chaos));
        cures.push(Action::Commit(good));
        self.act(cures)?;
        for _ in 0..MAX_REQUESTS.max(REQUESTS_FOR_EACH_APP * self.world.app_ids.len() as u32) {
            self.come_to_rest()?;
            let cures: Vec<_> = self.termination().into_iter().chain(self.unpausing()).chain(self.answer()).collect();
            if cures.is_empty() {
                break;
            }
            let status = &self.world.hub.rollouts[0].status;
            let said = status.attention.iter().map(|it| &it.message).chain(messages(status));
            let is_stuck_on_old_pods = said.into_iter().any(|message| message.contains("promote --full"));
            self.act(cures)?;
            if is_stuck_on_old_pods {
                self.promote_in_full()?;
            }
        }
        Ok(())
    }

    /// Someone who knows that the old pods are broken watches the run, and promotes each stage that it reaches.
    fn promote_in_full(&mut self) -> Ruling {
        for _ in 0..MAX_PROMOTIONS {
            self.wait(TimeDelta::minutes(1))?;
            let status = &self.world.hub.rollouts[0].status;
            let request = status.lanes().rev().find_map(|lane| {
                let stage = lane.stages.iter().find(|stage| stage.in_flight > 0 && !stage.promoted_in_full)?;
                Some(format!("{}/{}/full", lane.run?.number, stage.name))
            });
            let approval = self.answer().filter(|answer| matches!(answer, Action::Request(_, Verb::Approve, _)));
            self.act(request.map(|request| Action::Request(0, Verb::Promote, request)).or(approval))?;
        }
        Ok(())
    }

    /// echelon never ends someone else's operation, and asks a person to.
    fn termination(&self) -> Option<Action> {
        let mut messages = messages(&self.world.hub.rollouts[0].status);
        let (_, rest) = messages.find_map(|message| message.split_once("argocd app terminate-op "))?;
        let app = rest.split([')', ';', ' ']).next()?.rsplit('/').next()?;
        Some(Action::Terminate(app.to_owned()))
    }

    /// What a willing person does on reading the status. The latest run's failure may hide an earlier one's wait.
    pub(super) fn answer(&self) -> Option<Action> {
        let status = &self.world.hub.rollouts[0].status;
        let latest = status.run.as_ref().map_or(0, |run| run.number);
        let run = status.waiting_on.as_ref().and_then(|wait| wait.run).unwrap_or(latest);
        let mut waits = iter::once((run, status.waiting_on.as_ref(), &status.message))
            .chain(status.earlier_runs.iter().rev().map(|it| (it.run.number, it.waiting_on.as_ref(), &it.message)));
        if let Some(answer) = waits.find_map(|(run, wait, message)| self.end_wait(run, wait?, message)) {
            return answer;
        }
        let request = |verb, argument: String| Action::Request(0, verb, format!("{latest}{argument}"));
        Some(match status.waiting_on {
            _ if let Some(skip) = status.skips.first() => request(Verb::Unskip, format!("/{}", skip.cluster)),
            _ if matches!(status.phase, Phase::Failed | Phase::RolledBack) => request(Verb::Retry, String::new()),
            None if status.run.as_ref().is_some_and(|run| run.hotfix || run.first_stage.is_some()) => {
                request(Verb::Retry, String::new())
            }
            None if status.attention.iter().any(|it| it.message.starts_with("echelon retry")) => {
                request(Verb::Retry, String::new())
            }
            _ => return None,
        })
    }

    /// `None` if the wait asks nothing of a person, and `Some(None)` if it asks for what they cannot do.
    fn end_wait(&self, run: u32, wait: &WaitingOn, message: &str) -> Option<Option<Action>> {
        let blocked = self.world.apps.iter().filter(|app| !app.deleted).find(|app| {
            let mut operation = app.object.operation.iter();
            operation.any(|operation| operation.blocked == Some(Blocked::PruneConfirmation))
        });
        Some(match wait.reason {
            WaitReason::Resume => Some(Action::Resume(0)),
            WaitReason::Approval | WaitReason::StepApproval => {
                approval(&self.world.hub.rollouts[0].status, run, wait).map(|it| Action::Request(0, Verb::Approve, it))
            }
            WaitReason::PruneConfirmation => blocked.map(|app| Action::ConfirmPruning(app.object.name.clone())),
            WaitReason::InCluster => inside::remedy(message, run),
            _ if message.contains("echelon abort") => Some(Action::Request(0, Verb::Abort, run.to_string())),
            _ => return None,
        })
    }
}

fn messages(status: &RolloutStatus) -> impl Iterator<Item = &String> {
    iter::once(&status.message).chain(status.earlier_runs.iter().map(|earlier| &earlier.message))
}

/// The approval that a person gives who copies the command from the status.
fn approval(status: &RolloutStatus, run: u32, wait: &WaitingOn) -> Option<String> {
    let stages = status.lanes().find(|lane| lane.run.is_some_and(|it| it.number == run))?.stages;
    let latest = status.run.as_ref()?.number;
    let waiting = status.workloads.iter().find(|it| it.needs_approval && it.run.unwrap_or(latest) == run);
    let busy = stages.iter().find(|stage| waiting.is_some() && stage.in_flight > 0);
    let open = stages.iter().find(|stage| wait.stage.as_ref() == Some(&stage.name));
    let step = waiting.filter(|_| open.is_none()).map(|workload| workload.step);
    let approval = Approval { stage: open.or(busy)?.name.clone(), step, cluster: None };
    Some(format!("{run}/{approval}"))
}

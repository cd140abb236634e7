//! What must hold once the faults have stopped.

use serde_json::json;

use super::{Judge, Ruling, ensure};
use crate::api::request::Verb;
use crate::api::status::{Concern, Phase, WaitReason};
use crate::model::Effect;
use crate::plan::Memo;
use crate::sim::World;
use crate::sim::workloads::Workload;

fn is_lasting(reason: Option<WaitReason>, message: &str) -> bool {
    let is_for_others = |it| matches!(it, WaitReason::Drained | WaitReason::Comparison | WaitReason::OtherOperation);
    // A pin that was force-pushed away can give no sign of life, and only an abort ends that wait.
    reason.is_some_and(|reason| reason.needs_a_person() || is_for_others(reason)) || message.contains("echelon abort")
}

impl Judge {
    /// Long after anything but a person could move it, the run has ended or names that person's part.
    pub fn has_spoken(&self, world: &World) -> Ruling {
        let status = &self.memory.status;
        let reason = status.waiting_on.as_ref().map(|wait| wait.reason);
        let lasting = is_lasting(reason, &status.message);
        // The latest run's failure says nothing of those before it. They may wait for one another, but not all of them.
        let earlier =
            status.earlier_runs.iter().map(|it| (it.waiting_on.as_ref().map(|wait| wait.reason), &it.message));
        let has_a_cause = earlier.clone().any(|(reason, message)| is_lasting(reason, message))
            || (lasting
                && (status.runs_under_way().count() > earlier.len() || reason == Some(WaitReason::Configuration)));
        for (reason, message) in earlier {
            let is_in_turn = reason == Some(WaitReason::Turn) && has_a_cause;
            ensure!(
                is_lasting(reason, message) || is_in_turn,
                NeverSilent,
                "it stays waiting on {reason:?}: {message}"
            );
        }
        let ended = matches!(status.phase, Phase::Healthy | Phase::Failed | Phase::RolledBack);
        ensure!(
            ended || lasting,
            NeverSilent,
            "it stays {:?}, waiting on {reason:?}: {}",
            status.phase,
            status.message
        );
        // An approval of a step may wait for a cluster's answer. With no roster there is no valid spec to fall back on.
        let annotations = kube::ResourceExt::annotations(&*world.hub.rollouts[0].object);
        let mut verbs = Verb::ALL.into_iter().filter(|verb| *verb != Verb::Approve);
        let lost = verbs.find(|verb| verb.pending_in(annotations, &status.requests).is_some());
        ensure!(
            lost.is_none() || (reason == Some(WaitReason::Configuration) && world.hub.roster_of(status).is_none()),
            Truth,
            "nobody answers the request {lost:?}"
        );
        ensure!(!status.message.is_empty(), NeverSilent, "the status has no message");
        Ok(())
    }

    /// While nothing is due, a plan must find nothing to do, or else a wake was forgotten.
    pub fn has_forgotten_nothing(world: &World) -> Ruling {
        let Some(plan) = world.plan(0, &mut Memo::default()).filter(|_| !world.hub.rollouts[0].deleted) else {
            return Ok(());
        };
        // A write to a member that does not answer is asked for until it does.
        let effect = plan.effects.iter().find(|effect| !matches!(effect, Effect::Workload(_)));
        ensure!(effect.is_none(), NeverSilent, "nothing woke the planner for {effect:?}");
        if plan.status == *world.hub.rollouts[0].status {
            return Ok(());
        }
        let (stored, planned) = (json!(world.hub.rollouts[0].status), json!(plan.status));
        let fields = planned.as_object().into_iter().chain(stored.as_object()).flatten();
        for (field, _) in fields {
            let (old, new) = (&stored[field], &planned[field]);
            ensure!(old == new, NeverSilent, "nothing woke the planner to change {field} from {old} to {new}");
        }
        Ok(())
    }

    /// Every app runs what Git holds, except those that the status says no stage takes.
    pub fn has_converged(&self, world: &World) -> Ruling {
        let status = &self.memory.status;
        ensure!(status.phase == Phase::Healthy, Converges, "it ends {:?}: {}", status.phase, status.message);
        let Some(case) = self.case(world) else {
            return Ok(());
        };
        let parts = case.parts();
        let mut left_out = 0;
        for (name, &id) in &world.app_ids {
            let app = &world.apps[id];
            let wanted = world.git.render(name, &world.git.head(&app.object.sources));
            let is_in_place = *app.live.namespace == app.object.destination.namespace;
            let is_marked = app.live.workloads.iter().any(Workload::is_marked);
            if is_in_place && app.live.manifest() == Some(wanted) && app.live.is_well() && !is_marked {
                continue;
            }
            let covered = parts.iter().any(|part| {
                let takes_all = part.quota() == part.places.len() && part.stage.max_clusters_per_domain.is_none();
                takes_all && part.place_of(id).is_some()
            });
            let pods: Vec<_> = app.live.workloads.iter().map(|workload| world.census(&workload.shares())).collect();
            let marks = if is_marked { ", and marked" } else { "" };
            ensure!(!covered, Converges, "{name} is left behind with {pods:?}{marks}");
            left_out += 1;
        }
        let reported = [Concern::NoStage, Concern::BeyondQuota, Concern::Joining];
        let said = status.attention.iter().any(|attention| reported.contains(&attention.kind));
        ensure!(left_out == 0 || said, NeverSilent, "{left_out} apps are left behind, and the status does not say so");
        ensure!(!world.hub.rollouts[0].has_finalizer() || left_out > 0, Converges, "the finalizer stays");
        Ok(())
    }
}

//! Apps with several workloads. The simulated ones have one, so each case edits a reading and plans once.

use super::*;
use crate::model::{Applied, Effect, Plan, Workload, WorkloadState, WorkloadVerb};
use crate::plan::Memo;

/// An app whose Argo Rollout `web` has reached this wait, with the sync applied.
fn waiting_for(reason: WaitReason, stage: &str) -> Scenario {
    let mut s = stepped(kinds::ARGO_ROLLOUT, "a", "", stage);
    s.release("v2").until_waiting(reason);
    s
}

impl Scenario {
    /// The plan after `later`, with a second workload, `other`, that `edit` makes of the first.
    fn plan_with_twin(&mut self, later: &str, edit: impl FnOnce(&mut Workload)) -> Plan {
        let controller = self.world.controller.as_mut().unwrap();
        let reading = controller.reconcilers[0].readings.get_mut("a-web").unwrap();
        let mut twin = reading.workloads[0].clone();
        twin.object.name = "other".into();
        twin.template_holder = twin.object.clone();
        edit(&mut twin);
        let app = std::sync::Arc::make_mut(controller.cache.apps.get_mut("a-web").unwrap());
        app.operation.as_mut().unwrap().applied.push(Applied { object: twin.object.clone(), changed: true });
        reading.workloads.push(twin);
        self.world.agenda.now += span(later);
        self.world.plan(0, &mut Memo::default()).unwrap()
    }
}

fn approved(plan: &Plan) -> Vec<&str> {
    let actions = plan.effects.iter().filter_map(|effect| match effect {
        Effect::Workload(action) if matches!(action.verb, WorkloadVerb::Approve { .. }) => Some(&*action.object.name),
        _ => None,
    });
    actions.collect()
}

#[test]
fn each_workload_holds_its_own_step() {
    let stage = "workloads: {stepHold: 1m}";
    assert_eq!(approved(&waiting_for(WaitReason::Bake, stage).plan_with_twin("61s", |_| {})), ["web", "other"]);
    let plan = waiting_for(WaitReason::Bake, stage).plan_with_twin("61s", |twin| twin.since += span("30s"));
    assert_eq!(approved(&plan), ["web"]);
}

#[test]
fn one_failed_workload_fails_the_app_and_no_step_of_the_other_is_approved() {
    let mut s = waiting_for(WaitReason::Bake, "workloads: {stepHold: 1m}");
    let plan = s.plan_with_twin("61s", |twin| twin.state = WorkloadState::RolledBack);
    assert_eq!((plan.status.phase, approved(&plan)), (Phase::Failed, vec![]));
}

#[test]
fn a_tolerated_failure_of_one_workload_approves_no_step_of_the_other() {
    let mut s = stepped(kinds::ARGO_ROLLOUT, "a b", "", "maxFailures: 1, workloads: {stepHold: 1m}");
    s.release("v2").until_waiting(WaitReason::Bake);
    let plan = s.plan_with_twin("61s", |twin| twin.state = WorkloadState::RolledBack);
    assert_eq!((plan.status.phase, approved(&plan)), (Phase::Progressing, vec![]));
}

#[test]
fn an_app_is_as_far_as_its_slowest_workload() {
    type Edit = fn(&mut Workload);
    let cases: [(&str, Edit, Phase); 4] = [
        ("both are done", |_| {}, Phase::Healthy),
        ("one still moves", |twin| twin.state = WorkloadState::Moving, Phase::Progressing),
        ("one waits for a person", |twin| twin.state = WorkloadState::NeedsPerson, Phase::Waiting),
        ("one was done later", |twin| twin.since += span("55s"), Phase::Progressing),
    ];
    for (case, edit, phase) in cases {
        let mut s = waiting_for(WaitReason::Health, "minHealthy: 50s, workloads: {}");
        s.until(|s| s.status().message.contains("is done if it stays Healthy"));
        assert_eq!(s.plan_with_twin("1m", edit).status.phase, phase, "{case}");
    }
}

#[test]
fn where_argo_cds_health_is_set_aside_a_deployment_answers_for_itself() {
    for (state, phase) in [(WorkloadState::Done, Phase::Healthy), (WorkloadState::Moving, Phase::Progressing)] {
        let mut s = waiting_for(WaitReason::Health, "minHealthy: 50s, workloads: {}");
        let reconciler = &mut s.world.controller.as_mut().unwrap().reconcilers[0];
        reconciler.readings.get_mut("a-web").unwrap().workloads[0].misread_by_argo = true;
        let plan = s.plan_with_twin("1m", |twin| (twin.object.kind, twin.state) = (kinds::DEPLOYMENT, state));
        assert_eq!(plan.status.phase, phase, "{state:?}");
    }
}

#[test]
fn a_wave_goes_on_when_its_last_peer_returns_to_the_queue() {
    let fleet = Fleet::of("one").with_apps("db web").with_workload(kinds::KRUISE_ROLLOUT);
    let stage = "{name: s, applications: {maxParallel: 1}, workloads: {lockstep: true, resume: Manual}}";
    let slow = Timing { compare: 3_000..=3_000, ..Timing::default() };
    let mut s = Scenario::unstarted(fleet, &format!("stages: [{stage}]"), slow);
    s.until_phase(Phase::Healthy)
        .release("v2")
        .until_waiting(WaitReason::StepApproval)
        .run("1m")
        .commit(Change::unrelated());
    s.until(|s| s.app("one-web").refresh_pending).request(Verb::Approve, "s/step/1").run("1m");
    assert_eq!(s.driven(), "one-db=v2/1");
}

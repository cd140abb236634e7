//! Which buttons apply to a rollout or to one of its clusters, and what each is called.

use std::collections::BTreeSet;

use super::order::{Action, Order};
use crate::api::request::Verb;
use crate::api::status::{Phase, Run, StageState, StageStatus, WorkloadStatus};
use crate::cli::commands::act::pause::Switch;
use crate::cli::commands::act::reach::Reach;
use crate::plan::run_to_return_to;
use crate::view::{ClusterState, Lane, Rollout, next_steps};

const YES: Option<&str> = Some("yes");

fn order(verb: Verb, rollout: &Rollout, run: u32) -> Order {
    Order::new(Action::Ask(verb), rollout, run)
}

/// A brake may reach more runs than the one that it names, and its label must not hide that.
fn with_reach(order: Order, rollout: &Rollout) -> Order {
    let is_only = order.fields.has("only");
    let Reach { ends, .. } = Reach::of(rollout, is_only.then_some(order.run));
    let mut numbers = BTreeSet::from_iter(ends.iter().map(|run| run.number));
    match order.action {
        Action::Ask(Verb::Rollback) => numbers.extend([rollout.run_number()]),
        Action::Ask(Verb::Abort) => {}
        Action::Ask(Verb::Pause) if !is_only => {}
        _ => return order,
    }
    let words = match Vec::from_iter(numbers)[..] {
        [] => None,
        [one] => (one != order.run).then(|| format!("run {one}")),
        [first, second] => Some(format!("runs {first} and {second}")),
        [first, .., last] => Some(format!("runs {first} to {last}")),
    };
    order.with("reach", words)
}

/// Those that end the wait, as `echelon status` suggests them, the one that fits best first.
pub fn to_go_on(rollout: &Rollout) -> Vec<Order> {
    let orders = next_steps::steps(rollout).into_iter().filter_map(|step| {
        let order = Order::new(Action::named(step.verb)?, rollout, step.run);
        Some(order.with("stage", step.stage).with("only", YES.filter(|_| step.only)))
    });
    let orders = orders.filter(|it| it.action != Action::Ask(Verb::Retry) || !rollout.is_run_requested());
    orders.map(|it| with_reach(it, rollout)).collect()
}

/// The others that concern the whole rollout.
pub fn at_any_time(rollout: &Rollout) -> Vec<Order> {
    let Ok(latest) = rollout.latest_run() else { return Vec::new() };
    let (status, is_under_way) = (&rollout.status, !rollout.runs_under_way().is_empty());
    let applies = [
        (Verb::Pause, Switch::Pause.changes(rollout) && !rollout.is_paused_by_spec()),
        (Verb::Expedite, status.newer_release || (is_under_way && !latest.expedited)),
        (Verb::Abort, is_under_way || status.next_run.is_some()),
        (Verb::Rollback, has_a_way_back(rollout, latest)),
    ];
    let suggested = to_go_on(rollout);
    let orders = applies.into_iter().filter(|(_, applies)| *applies && status.phase != Phase::Terminating);
    orders
        .map(|(verb, _)| with_reach(order(verb, rollout, latest.number), rollout))
        .filter(|it| !suggested.contains(it))
        .collect()
}

fn has_a_way_back(rollout: &Rollout, latest: &Run) -> bool {
    match latest.stands() {
        true => run_to_return_to(&rollout.status, None).is_ok(),
        false => rollout.lanes().any(|lane| lane.run.rollback.is_none() && has_spread(lane)),
    }
}

fn has_spread(lane: Lane) -> bool {
    lane.stages.iter().any(|stage| stage.done > 0 || stage.in_flight > 0 || stage.failed > 0)
}

/// The brakes for one of several runs.
pub fn for_run(rollout: &Rollout, lane: Lane) -> Vec<Order> {
    if rollout.status.earlier_runs.is_empty() || !lane.is_under_way() {
        return Vec::new();
    }
    // An abort or a rollback takes the later runs with it, so for the oldest it is the same as for all.
    let has_older = rollout.runs_under_way().iter().any(|run| run.number < lane.number());
    let applies = [
        (Verb::Pause, !rollout.is_paused()),
        (Verb::Abort, has_older),
        (Verb::Rollback, has_older && has_spread(lane)),
    ];
    let verbs = applies.into_iter().filter(|(_, applies)| *applies);
    verbs.map(|(verb, _)| with_reach(order(verb, rollout, lane.number()).with("only", YES), rollout)).collect()
}

/// Promote, if the stage bakes or its workloads wait out a pause.
pub fn for_stage(rollout: &Rollout, run: u32, stage: &StageStatus) -> Option<Order> {
    let lane = rollout.lane(run).filter(|lane| lane.is_under_way() && lane.open_stage() == Some(stage))?;
    let has_a_pause = lane.workloads().any(|it| it.pause_ends.is_some());
    let applies =
        stage.promoted_at.is_none() && !lane.run.expedited && (stage.state == StageState::Baking || has_a_pause);
    applies.then(|| order(Verb::Promote, rollout, run).with("stage", Some(&stage.name)))
}

pub fn for_step(rollout: &Rollout, workload: &WorkloadStatus) -> Option<Order> {
    let run = workload.run.unwrap_or(rollout.run_number());
    workload.needs_approval.then(|| order(Verb::Approve, rollout, run).with("cluster", Some(&workload.cluster)))
}

/// Skip, or unskip if it is skipped.
pub fn to_skip(rollout: &Rollout, cluster: &str) -> Order {
    let verb = if rollout.status.has_skipped(cluster) { Verb::Unskip } else { Verb::Skip };
    order(verb, rollout, rollout.run_number()).with("cluster", Some(cluster))
}

pub fn for_cluster(rollout: &Rollout, cluster: &str, state: ClusterState) -> Vec<Order> {
    use ClusterState::{Done, Failed, InFlight, PartWay, RollingBack};
    let step = rollout.status.workloads.iter().filter(|it| it.cluster == cluster).find_map(|it| for_step(rollout, it));
    let undo = matches!(state, Done | InFlight | PartWay | RollingBack | Failed)
        .then(|| order(Verb::Undo, rollout, rollout.run_number()).with("cluster", Some(cluster)));
    step.into_iter().chain([to_skip(rollout, cluster)]).chain(undo).collect()
}

/// Such as `Approve run 7 for production`.
pub fn label(order: &Order) -> String {
    let (run, fields) = (order.run, &order.fields);
    let (cluster, only) = (fields.get("cluster"), if fields.has("only") { "only " } else { "" });
    let runs = fields.get("reach").map_or(format!("{only}run {run}"), str::to_owned);
    let Action::Ask(verb) = order.action else { return format!("Resume run {run}") };
    match (verb, fields.get("stage"), cluster.unwrap_or_default()) {
        (Verb::Approve, Some(stage), _) => format!("Approve run {run} for {stage}"),
        (Verb::Approve, None, "") => format!("Approve the step of run {run}"),
        (Verb::Approve, None, cluster) => format!("Approve run {run} in {cluster}"),
        (Verb::Promote, ..) => format!("Promote run {run}"),
        (Verb::Pause, ..) if fields.has("only") || fields.has("reach") => format!("Pause {runs}"),
        (Verb::Pause, ..) => format!("Pause at run {run}"),
        (Verb::Abort, ..) => format!("Abort {runs}"),
        (Verb::Rollback, ..) => format!("Roll back {runs}"),
        (Verb::Retry, ..) => format!("Retry after run {run}"),
        (Verb::Expedite, ..) => format!("Expedite after run {run}"),
        (Verb::Skip, _, cluster) => format!("Skip {cluster}"),
        (Verb::Unskip, _, cluster) => format!("Unskip {cluster}"),
        (Verb::Undo, _, cluster) => format!("Undo run {run} in {cluster}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::scenario::Scenario;
    use crate::sim::{Change, Flaw};
    use crate::view::fixtures::{stored, story};

    fn buttons(story: &Scenario) -> String {
        let (rollout, _) = stored(story);
        let of_stages = rollout.lanes().flat_map(|lane| lane.stages.iter().map(move |stage| (lane.number(), stage)));
        let of_stages = of_stages.filter_map(|(run, stage)| for_stage(&rollout, run, stage));
        let all = to_go_on(&rollout).into_iter().chain(of_stages).chain(at_any_time(&rollout));
        Vec::from_iter(all.map(|order| label(&order))).join("; ")
    }

    #[test]
    fn a_button_shows_only_where_it_applies() {
        let brakes =
            |run| format!("Pause at run {run}; Expedite after run {run}; Abort run {run}; Roll back run {run}");
        let mut story = story("approval: Manual");
        assert_eq!(buttons(&story), "Pause at run 1");
        assert_eq!(buttons(story.release("v2").run("1m")), format!("Promote run 2; {}", brakes(2)));
        assert_eq!(buttons(story.settle()), format!("Approve run 2 for prod; {}", brakes(2)));
        assert_eq!(buttons(story.request(Verb::Approve, "prod").settle()), "Pause at run 2; Roll back run 2");
        assert_eq!(buttons(story.request(Verb::Pause, "").settle()), "Resume run 2; Roll back run 2");
        story.resume().commit(Change::flawed("v3", Flaw::Degraded)).settle();
        assert_eq!(buttons(&story), "Retry after run 3; Pause at run 3");
    }

    #[test]
    fn each_of_several_runs_has_its_own_approval_and_brakes() {
        let mut story = story("approval: Manual");
        story.release("v2").settle().release("v3").settle();
        let of_all = "Pause runs 2 and 3; Expedite after run 3; Abort runs 2 and 3; Roll back runs 2 and 3";
        assert_eq!(buttons(&story), format!("Approve run 2 for prod; Approve run 3 for prod; {of_all}"));
        let (rollout, _) = stored(story.release("v4").run("1m"));
        let labels = |run| Vec::from_iter(for_run(&rollout, rollout.lane(run).unwrap()).iter().map(label)).join("; ");
        assert_eq!(labels(2), "Pause only run 2");
        assert_eq!(labels(3), "Pause only run 3; Abort runs 3 and 4; Roll back runs 3 and 4");
        assert_eq!(labels(4), "Pause only run 4; Abort only run 4; Roll back only run 4");
    }
}

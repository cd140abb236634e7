//! `echelon approve`

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::flags::RequestFlags;
use super::request::{self, Draft, Request};
use super::scope::{StageScope, scope};
use super::{choice, settings};
use crate::api::request::{Approval, Verb};
use crate::api::status::{StageStatus, WORKLOADS_LISTED, WorkloadStatus};
use crate::cli::args::{RolloutName, completion, examples};
use crate::cli::client::{Connection, Session};
use crate::cli::output::{self, Line, Page, Table, styled};
use crate::view::wording::{self, count, some_of};
use crate::view::{Lane, Rollout};

/// Let the run into the stage that waits, or its in-cluster rollouts past their step
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("See what waits, and approve it", "approve web"),
    ("Approve this stage and no other, from a script", "approve web --stage prod --run 7 --yes"),
    ("Approve the waiting step in one cluster", "approve web --cluster eu-1"),
    ("Of two runs that wait at a stage, approve the newer and supersede the older", "approve web --run 9"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// The stage [default: the one that waits]
    #[arg(long, value_name = "NAME", add = completion::stages())]
    stage: Option<String>,
    /// Only the in-cluster step that waits in this cluster
    #[arg(long, value_name = "NAME", add = completion::clusters())]
    cluster: Option<String>,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = args.flags.target(&session, &args.rollout.name).await?;
    let draft = draft(&session, &rollout, args.flags.run, args.stage.as_deref(), args.cluster.as_deref()).await?;
    request::make(&session, &rollout, draft, &args.flags).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn draft(
    session: &Session,
    rollout: &Rollout,
    run: Option<u32>,
    stage: Option<&str>,
    cluster: Option<&str>,
) -> Result<Draft> {
    let lane = choice::to_approve(rollout, run, stage, cluster)?;
    let approval = choose(rollout, lane, stage, cluster)?;
    let mut intent = output::page();
    if approval.step.is_some() {
        draw_steps(rollout, lane, &approval, &mut intent);
    } else {
        let stored = settings::stored(session, rollout).await;
        let strategy = settings::strategy(session, rollout, stored.as_ref()).await;
        let scope = match strategy.iter().flat_map(|it| &it.stages).find(|it| it.name == approval.stage) {
            Some(stage) => {
                ensure!(stage.needs_approval, "stage {} has no `approval: Manual`, so it needs none", stage.name);
                scope(session, rollout, lane.number(), stored.as_ref(), stage).await.ok()
            }
            None => None,
        };
        draw_stage(rollout, lane, &approval.stage, scope.as_ref(), &mut intent);
    }
    Ok(Draft { request: Request::for_run(Verb::Approve, lane.number(), approval), intent })
}

fn waiting_steps<'a>(lane: Lane<'a>, cluster: Option<&'a str>) -> impl Iterator<Item = &'a WorkloadStatus> {
    lane.waiting_steps().filter(move |it| cluster.is_none_or(|cluster| cluster == it.cluster))
}

/// A stage that is named is approved even before it waits. Otherwise only what waits now is.
fn choose(rollout: &Rollout, lane: Lane, stage: Option<&str>, cluster: Option<&str>) -> Result<Approval> {
    let name = &rollout.name;
    let gate = lane.stage_to_approve().or(lane.queued_at().map(|stage| stage.name.as_str()));
    // A cluster that catches up may wait, at a stage or a step, after its run has succeeded.
    let is_catching_up = lane.run.stands() && (gate.is_some() || lane.waiting_steps().next().is_some());
    if !is_catching_up && !lane.is_under_way() {
        rollout.run_under_way()?;
    }
    stage.map(|stage| rollout.require_stage(stage)).transpose()?;
    let current = lane.current_stage().or(lane.stages.last());
    let current = current.map(|stage| stage.name.as_str());
    let means_a_step = stage.is_none() || stage == current || cluster.is_some();
    let step = waiting_steps(lane, cluster).map(|it| it.step).max();
    // A full list may have left the cluster out. The controller knows, and refuses if it does not wait.
    let is_cut = rollout.status.workloads.iter().filter(|it| it.needs_approval).count() >= WORKLOADS_LISTED;
    let step = step.or_else(|| lane.waiting_steps().map(|it| it.step).max().filter(|_| is_cut));
    let step = step.filter(|_| means_a_step);
    if let (Some(cluster), None) = (cluster, step) {
        let waiting = lane.waiting_steps().map(|it| it.cluster.as_str());
        let waiting = Vec::from_iter(waiting.collect::<BTreeSet<_>>());
        ensure!(!waiting.is_empty(), "no in-cluster step of {name} waits for approval");
        bail!("no step waits for approval in {cluster:?}, only in {}", some_of(&waiting, 10));
    }
    let waiting = if step.is_some() { current } else { gate };
    let stage = stage.or(waiting).with_context(|| match !rollout.status.earlier_runs.is_empty() {
        true => format!(
            "run {} of {name} does not wait for approval now; --stage approves a stage ahead of time",
            lane.number()
        ),
        false => format!("nothing in {name} waits for approval now; --stage approves a stage ahead of time"),
    })?;
    Ok(Approval { stage: stage.to_owned(), step, cluster: cluster.map(str::to_owned) })
}

fn draw_stage(rollout: &Rollout, lane: Lane, stage: &str, scope: Option<&StageScope>, page: &mut Page) {
    let (run, stages) = (lane.run, lane.stages);
    page.text(format!("This lets run {} of {} into stage {stage}.", run.number, rollout.name));
    for pin in &run.pins {
        page.hanging("  Release  ", styled::pin(pin));
    }
    let earlier: Vec<_> = stages.iter().take_while(|it| it.name != stage).collect();
    for before in earlier.iter().skip(earlier.len().saturating_sub(5)) {
        page.hanging("  So far   ", progress_of(before));
    }
    let parts = stages.iter().filter(|it| it.name == stage);
    let text = match scope {
        Some(scope) => scope.reach(),
        None => format!("up to {}", count(parts.map(|it| it.matched as usize).sum(), "cluster")),
    };
    page.hanging("  Reaches  ", text);
    if let Some(scope) = scope.filter(|scope| !scope.skipped.is_empty()) {
        page.hanging("  Skips    ", some_of(&scope.skipped, 20));
    }
    if let Some(text) = rival(rollout, lane, stage) {
        page.text(text);
    }
}

/// What becomes of another run that waits at the same stage.
fn rival(rollout: &Rollout, lane: Lane, stage: &str) -> Option<String> {
    if let Some(ahead) = lane.unapproved_ahead().filter(|ahead| ahead.stage_to_approve() == Some(stage)) {
        return Some(format!("It supersedes {}, which waits there for approval.", wording::run(ahead.run)));
    }
    let is_behind = |other: &Lane| other.unapproved_ahead().is_some_and(|ahead| ahead.number() == lane.number());
    let behind = rollout.lanes().find(is_behind).filter(|_| lane.stage_to_approve() == Some(stage))?;
    Some(format!(
        "The newer {} waits behind it, and will need an approval of its own; --run {} approves that one instead.",
        wording::run(behind.run),
        behind.number()
    ))
}

fn progress_of(stage: &StageStatus) -> String {
    let mut text = format!("{}: {:?}", stage.title(), stage.state);
    text.extend((stage.done > 0).then(|| format!(" on {}", count(stage.done as usize, "cluster"))));
    text.extend((stage.failed > 0).then(|| format!(", {} failed", stage.failed)));
    for check in &stage.checks {
        text += &format!(", check {}: {:?}", check.name, check.verdict);
    }
    text
}

fn draw_steps(rollout: &Rollout, lane: Lane, approval: &Approval, page: &mut Page) {
    let (run, name) = (wording::run(lane.run), &rollout.name);
    page.text(format!("This lets {run} of {name} past these in-cluster steps:"));
    let mut table = Table::new(&[]).indented(2);
    for it in waiting_steps(lane, approval.cluster.as_deref()) {
        let step = format!("step {} of {}", it.step, it.steps);
        table.row([&it.cluster, &it.object, &step].map(Line::from));
    }
    page.table(table);
    if let (None, Some(step)) = (&approval.cluster, approval.step) {
        let stage = &approval.stage;
        page.text(format!("It also covers any other in stage {stage} that waits at step {step} or before."));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{self, at, pipeline, rollout};

    #[test]
    fn only_what_waits_or_is_named_is_approved() {
        let waiting = |reason: &str, steps: &[(&str, u16)]| {
            let step = |(cluster, step): &(&str, u16)| json!({"cluster": cluster, "object": "", "state": "Waiting", "step": step, "needsApproval": true});
            rollout(json!({
                "run": fixtures::run(7, &[]),
                "waitingOn": {"reason": reason, "since": at(0)},
                "stages": [{"name": "canary", "state": "Passed"}, {"name": "eu"}, {"name": "us"}],
                "workloads": Vec::from_iter(steps.iter().map(step)),
            }))
        };
        let (gate, baking) = (waiting("Approval", &[]), waiting("Bake", &[]));
        let steps = waiting("StepApproval", &[("a", 1), ("b", 2)]);
        let wide = waiting("StepApproval", &[("a", 1); WORKLOADS_LISTED]);
        let ended = |outcome: &str| {
            rollout(json!({
                "run": fixtures::run(7, &[json!({"outcome": outcome})]),
                "waitingOn": {"reason": "Approval", "stage": "canary", "since": at(0)},
                "stages": [{"name": "canary", "state": "Passed"}, {"name": "eu", "state": "Passed"}],
            }))
        };
        let (late, failed) = (ended("Succeeded"), ended("Failed"));
        let cases = [
            ("a cluster that a full list leaves out", &wide, None, Some("c"), Ok("eu/step/1/c")),
            ("the stage that waits", &gate, None, None, Ok("eu")),
            ("a later stage, by name", &gate, Some("us"), None, Ok("us")),
            ("never a stage that does not wait", &baking, None, None, Err("nothing in web waits")),
            ("a misspelt stage", &gate, Some("ue"), None, Err("the nearest are: eu, us")),
            ("the stage of a cluster that catches up", &late, None, None, Ok("canary")),
            ("nothing of a run that has failed", &failed, None, None, Err("run 7 has ended")),
            ("every step that waits", &steps, None, None, Ok("eu/step/2")),
            ("one cluster's own step", &steps, None, Some("a"), Ok("eu/step/1/a")),
            ("a later stage is no step", &steps, Some("us"), None, Ok("us")),
            ("a cluster that does not wait", &steps, None, Some("c"), Err("only in a, b")),
            ("a cluster never opens a stage", &gate, None, Some("a"), Err("no in-cluster step")),
        ];
        for (rule, rollout, stage, cluster, want) in cases {
            match (choose(rollout, rollout.latest_lane().unwrap(), stage, cluster), want) {
                (Ok(got), Ok(want)) => assert_eq!(got.to_string(), want, "{rule}"),
                (Err(got), Err(want)) => assert!(got.to_string().contains(want), "{rule}: {got}"),
                (got, _) => panic!("{rule}: {got:?}"),
            }
        }
    }

    #[test]
    fn of_two_runs_at_a_stage_either_is_approved_and_the_other_is_named() {
        let rollout = pipeline(&[(8, "canary", "Bake"), (7, "prod", "Turn"), (5, "prod", "Approval")]);
        for (run, other) in [(5, "run 7 (7f2a1bc) waits behind it"), (7, "It supersedes run 5 (5f2a1bc)")] {
            let lane = rollout.lane(run).unwrap();
            assert_eq!(choose(&rollout, lane, None, None).unwrap().to_string(), "prod");
            assert!(rival(&rollout, lane, "prod").unwrap().contains(other));
        }
        let baking = rollout.lane(8).unwrap();
        assert!(choose(&rollout, baking, None, None).is_err() && rival(&rollout, baking, "prod").is_none());
    }
}

//! The planner's itinerary, in the shape of `plan -o json`.

use anyhow::Result;
use serde::Serialize;

use crate::api::spec::{Resume, WindowKind};
use crate::api::status::Concern;
use crate::api::strategy::{Stage, Strategy};
use crate::argocd::Fleet;
use crate::cli::commands::preview::proposal::Proposal;
use crate::plan::{Gates, Itinerary, Passage};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub rollout: String,
    pub clusters: usize,
    pub apps: usize,
    pub shortest_seconds: i64,
    pub stages: Vec<StageReport>,
    pub left_out: Vec<LeftOut>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StageReport {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    #[serde(skip)]
    pub title: String,
    pub matched: usize,
    pub reached_earlier: usize,
    pub waves: Vec<Vec<String>>,
    pub passed_over: Vec<String>,
    pub awaited: Vec<String>,
    pub approval: bool,
    pub windows: Vec<String>,
    /// Who approves the steps of in-cluster rollouts, if anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Resume>,
    pub bake_seconds: i64,
    pub checks: Vec<String>,
    pub shortest_seconds: i64,
}

#[derive(Serialize)]
pub struct LeftOut {
    pub app: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub reason: Concern,
}

pub fn report(proposal: &Proposal, fleet: &Fleet) -> Result<Report> {
    let strategy = proposal.strategy()?;
    let itinerary = proposal.itinerary(&strategy, fleet)?;
    let warnings = warnings(proposal, &strategy, &itinerary);
    let gates = itinerary.gates(&strategy);
    let stage = |(passage, gates): (Passage, Gates)| stage_report(&strategy.stages[passage.stage], passage, gates);
    let stages: Vec<_> = itinerary.passages.into_iter().zip(gates).map(stage).collect();
    let left_out =
        itinerary.left_out.into_iter().map(|left| LeftOut { app: left.app, cluster: left.cluster, reason: left.why });
    Ok(Report {
        rollout: proposal.name().to_owned(),
        clusters: itinerary.clusters,
        apps: itinerary.apps,
        shortest_seconds: stages.iter().map(|stage| stage.shortest_seconds).sum(),
        stages,
        left_out: left_out.collect(),
        warnings,
    })
}

fn stage_report(stage: &Stage, passage: Passage, gates: Gates) -> StageReport {
    let windows = stage.windows.iter().filter(|_| gates.others).map(|window| match window.kind {
        WindowKind::Allow => format!("Allow: {}", window.label),
        WindowKind::Deny => format!("Deny: {}", window.label),
    });
    StageReport {
        name: stage.name.clone(),
        split: passage.split,
        title: passage.title,
        matched: passage.matched,
        reached_earlier: passage.reached_earlier,
        waves: passage.waves,
        passed_over: passage.passed_over,
        awaited: passage.awaited,
        approval: gates.approval,
        windows: windows.collect(),
        steps: stage.workloads.as_ref().filter(|_| gates.others).map(|workloads| workloads.resume),
        bake_seconds: if gates.others { stage.bake.num_seconds() } else { 0 },
        checks: stage.checks.iter().filter(|_| gates.others).map(|check| check.name.clone()).collect(),
        shortest_seconds: passage.shortest.num_seconds(),
    }
}

fn warnings(proposal: &Proposal, strategy: &Strategy, itinerary: &Itinerary) -> Vec<String> {
    let mut warnings = itinerary.obstacles.clone();
    if proposal.rollout.spec.paused == Some(true) {
        warnings.push("spec.paused is true: nothing is synced until it is removed".to_owned());
    }
    warnings.extend(
        strategy.after.iter().map(|upstream| format!("a release starts only once rollout {upstream} has completed it")),
    );
    let dependencies = Vec::from_iter(proposal.rollout.spec.dependencies()).join(", ");
    warnings.extend((!dependencies.is_empty()).then(|| format!("on each cluster it first waits for {dependencies}")));
    warnings
}

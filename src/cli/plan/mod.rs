//! `echelon plan`: where a release would go, stage by stage and wave by wave.

mod draw;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::connect::Connection;
use super::output::FormatFlag;
use super::proposal::{Manifests, Proposal};
use crate::api::decode;
use crate::api::spec::{Resume, WindowKind};
use crate::api::status::Concern;
use crate::api::strategy::{Stage, Strategy};
use crate::argocd::Fleet;
use crate::hub::Kind;
use crate::plan::{Itinerary, Passage};

/// Show which clusters a release would reach, in which order, and through which gates
///
/// It assumes a release that changes every app, and writes nothing.
#[derive(clap::Args)]
#[command(after_help = super::examples(&[
    ("Try a manifest on the live fleet", "plan -f rollout.yaml"),
    ("The same offline, from `kubectl -n argocd get secrets,applications -o yaml`", "plan -f rollout.yaml --fleet fleet.yaml"),
]))]
pub struct Args {
    #[command(flatten)]
    manifests: Manifests,
    /// Read cluster secrets and Applications from this file, and contact no cluster
    #[arg(long, value_name = "FILE")]
    fleet: Option<PathBuf>,
    /// Where Argo CD keeps its cluster secrets
    #[arg(long, value_name = "NAMESPACE", default_value = "argocd", value_parser = super::connect::object_name)]
    argocd_namespace: String,
    #[command(flatten)]
    format: FormatFlag,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    rollout: String,
    clusters: usize,
    apps: usize,
    shortest_seconds: i64,
    stages: Vec<StageReport>,
    left_out: Vec<LeftOut>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StageReport {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    split: Option<String>,
    #[serde(skip)]
    title: String,
    matched: usize,
    reached_earlier: usize,
    waves: Vec<Vec<String>>,
    passed_over: Vec<String>,
    awaited: Vec<String>,
    approval: bool,
    windows: Vec<String>,
    /// Who approves the steps of in-cluster rollouts, if anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Resume>,
    bake_seconds: i64,
    checks: Vec<String>,
    shortest_seconds: i64,
}

#[derive(Serialize)]
struct LeftOut {
    app: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    reason: Concern,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let mut proposal = args.manifests.read()?;
    let fleet = match &args.fleet {
        Some(path) => proposal.read_fleet(path)?,
        None => read_live(&mut proposal, connection, &args.argocd_namespace).await?,
    };
    args.format.show(&report(&proposal, &fleet)?, draw::page)?;
    Ok(ExitCode::SUCCESS)
}

/// Also fetches the policy, if the files do not hold it.
async fn read_live(proposal: &mut Proposal, connection: &Connection, argocd_namespace: &str) -> Result<Fleet> {
    let session = connection.open().await?;
    let named = connection.namespace.as_ref().or(proposal.rollout.metadata.namespace.as_ref());
    let namespace = super::connect::object_name(named.unwrap_or(&session.namespace));
    let (hub, namespace) = (session.hub(), namespace.map_err(|cure| anyhow!("the rollout's namespace {cure}"))?);
    if let Some(name) = proposal.missing_policy().filter(|name| super::connect::object_name(name).is_ok())
        && let Some(json) = hub.get(Kind::POLICY, &namespace, name).await?
    {
        let stored: serde_json::Value = serde_json::from_str(&json)?;
        let first = |errors: Vec<_>| {
            anyhow!("RolloutPolicy {name}: {}", errors.first().map(ToString::to_string).unwrap_or_default())
        };
        proposal.policy = Some(decode::policy(&stored["spec"]).map_err(first)?);
    }
    Ok(Fleet::read(&hub, &namespace, argocd_namespace).await?)
}

fn report(proposal: &Proposal, fleet: &Fleet) -> Result<Report> {
    let strategy = proposal.strategy()?;
    let itinerary = proposal.itinerary(&strategy, fleet)?;
    let warnings = warnings(proposal, &strategy, &itinerary);
    let mut stages = Vec::<StageReport>::new();
    for passage in itinerary.passages {
        let stage = &strategy.stages[passage.stage];
        // The values of a split stage share one approval.
        let approved = stages.iter().any(|earlier| earlier.name == stage.name && earlier.approval);
        stages.push(stage_report(stage, passage, approved));
    }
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

/// A stage with nothing to sync has no gates.
fn stage_report(stage: &Stage, passage: Passage, approved: bool) -> StageReport {
    let syncs = !(passage.waves.is_empty() && passage.awaited.is_empty());
    let windows = stage.windows.iter().filter(|_| syncs).map(|window| match window.kind {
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
        approval: stage.needs_approval && syncs && !approved,
        windows: windows.collect(),
        steps: stage.workloads.as_ref().filter(|_| syncs).map(|workloads| workloads.resume),
        bake_seconds: if syncs { stage.bake.num_seconds() } else { 0 },
        checks: stage.checks.iter().filter(|_| syncs).map(|check| check.name.clone()).collect(),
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
    warnings
}

//! `echelon plan`: where a release would go, stage by stage and wave by wave.

mod draw;
mod report;
#[cfg(test)]
mod tests;
pub(super) mod together;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use self::report::report;
use super::proposal::{Manifests, Proposal, Subject, with_a_namespace};
use crate::api::decode;
use crate::argocd::Fleet;
use crate::cli::args::examples;
use crate::cli::client::{Connection, object_name};
use crate::cli::output::FormatFlag;
use crate::hub::Kind;

/// Show which clusters a release would reach, in which order, and through which gates
///
/// It assumes a release that changes every app, and writes nothing.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Try a manifest on the live fleet", "plan -f rollout.yaml"),
    ("The same offline, from a file of Applications and cluster secrets", "plan -f rollout.yaml --fleet fleet.yaml"),
    ("See in which order several rollouts go, under their budget", "plan -f add-ons.yaml -f budget.yaml"),
]))]
pub struct Args {
    #[command(flatten)]
    manifests: Manifests,
    /// Read cluster secrets and Applications from this file, and contact no cluster
    #[arg(long, value_name = "FILE")]
    fleet: Option<PathBuf>,
    /// Where Argo CD keeps its cluster secrets
    #[arg(long, value_name = "NAMESPACE", default_value = "argocd", value_parser = object_name)]
    argocd_namespace: String,
    #[command(flatten)]
    format: FormatFlag,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let mut subject = args.manifests.read()?;
    let fleet = match &args.fleet {
        Some(path) => with_a_namespace(subject.proposals())?.read_fleet(path)?,
        None => read_live(subject.proposals(), connection, &args.argocd_namespace).await?,
    };
    match &subject {
        Subject::One(proposal) => args.format.show(&report(proposal, &fleet)?, draw::page)?,
        Subject::Several(ensemble) => {
            args.format.show(&together::report(ensemble, &fleet, chrono::Utc::now())?, together::page)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Also fetches the policies that the files do not hold.
async fn read_live(proposals: &mut [Proposal], connection: &Connection, argocd_namespace: &str) -> Result<Fleet> {
    let session = connection.open().await?;
    let named = connection.namespace.as_ref().or(with_a_namespace(proposals)?.rollout.metadata.namespace.as_ref());
    let namespace = object_name(named.unwrap_or(&session.namespace));
    let (hub, namespace) = (session.hub(), namespace.map_err(|cure| anyhow!("the rollout's namespace {cure}"))?);
    for proposal in proposals {
        if let Some(name) = proposal.missing_policy().filter(|name| object_name(name).is_ok())
            && let Some(json) = hub.get(Kind::POLICY, &namespace, name).await?
        {
            let stored: serde_json::Value = serde_json::from_str(&json)?;
            let first = |errors: Vec<_>| {
                anyhow!("RolloutPolicy {name}: {}", errors.first().map(ToString::to_string).unwrap_or_default())
            };
            proposal.policy = Some(decode::policy(&stored["spec"]).map_err(first)?);
        }
    }
    Ok(Fleet::read(&hub, &namespace, argocd_namespace).await?)
}

//! `echelon skip` and `echelon unskip`

use std::process::ExitCode;

use anyhow::Result;

use super::flags::RequestFlags;
use super::names;
use super::request::{self, Draft, Request};
use crate::api::request::Verb;
use crate::cli::args::{RolloutName, completion, examples};
use crate::cli::client::{Connection, Session};
use crate::cli::output;
use crate::view::Rollout;

/// Take a cluster out of one rollout, until `unskip`
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Go on without a broken cluster", "skip web --cluster eu-1 --reason 'its nodes are being replaced'"),
]))]
pub struct SkipArgs {
    #[command(flatten)]
    rollout: RolloutName,
    /// The cluster, by its name in Argo CD
    #[arg(long, value_name = "NAME", add = completion::clusters())]
    cluster: String,
    #[command(flatten)]
    flags: RequestFlags,
}

/// Put a skipped cluster back, so that it catches up
#[derive(clap::Args)]
#[command(after_help = examples(&[("The cluster is mended", "unskip web --cluster eu-1")]))]
pub struct UnskipArgs {
    #[command(flatten)]
    rollout: RolloutName,
    /// The cluster, by its name in Argo CD
    #[arg(long, value_name = "NAME", add = completion::skipped_clusters())]
    cluster: String,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn skip(SkipArgs { rollout, cluster, flags }: SkipArgs, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = flags.target(&session, &rollout.name).await?;
    let draft = draft_skip(&session, &rollout, flags.run, &cluster).await?;
    request::make(&session, &rollout, draft, &flags).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn draft_skip(session: &Session, rollout: &Rollout, run: Option<u32>, cluster: &str) -> Result<Draft> {
    rollout.readable_status()?;
    names::require_cluster(session, rollout, cluster).await?;
    let mut intent = output::page();
    intent.text(format!(
        "This takes {cluster} out of {}. It keeps what it runs, and gets no release and no rollback until {}.",
        rollout.name,
        request::suggestion(session, rollout, "unskip", &["--cluster", cluster]),
    ));
    Ok(Draft { request: Request::lasting(Verb::Skip, run, cluster), intent })
}

pub async fn unskip(UnskipArgs { rollout, cluster, flags }: UnskipArgs, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = flags.target(&session, &rollout.name).await?;
    request::make(&session, &rollout, draft_unskip(&rollout, flags.run, &cluster)?, &flags).await?;
    Ok(ExitCode::SUCCESS)
}

pub fn draft_unskip(rollout: &Rollout, run: Option<u32>, cluster: &str) -> Result<Draft> {
    let skipped = rollout.readable_status()?.skips.iter().map(|skip| skip.cluster.as_str());
    names::require(&format!("cluster that `echelon skip` has taken out of {}", rollout.name), cluster, skipped)?;
    let mut intent = output::page();
    intent.text(format!("This puts {cluster} back into {}, where it catches up with the others.", rollout.name));
    Ok(Draft { request: Request::lasting(Verb::Unskip, run, cluster), intent })
}

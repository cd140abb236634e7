//! `echelon rollback`

use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};

use super::clusters;
use super::request::{self, Request, RequestFlags};
use crate::api::request::Verb;
use crate::api::status::{Concern, Rollback};
use crate::cli::args::{RolloutName, examples};
use crate::cli::client::{Connection, rollouts};
use crate::cli::exit::{Exit, ExitError};
use crate::cli::output;
use crate::view::Rollout;
use crate::view::wording::{self, count, thousands};

/// Return the fleet to its last good release, or to an earlier run's
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Take back the latest release", "rollback web --reason 'errors after the release'"),
    ("Return to a run from `echelon history`", "rollback web --to 41"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// The run to return to [default: the last good release before the latest run]
    #[arg(long, value_name = "RUN")]
    to: Option<u32>,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = rollouts::get(&session, &args.rollout.name).await?;
    let mut intent = output::page();
    intent.text(intention(&rollout, args.to)?);
    clusters::describe(&session, &rollout, &mut intent).await;
    let request = Request::new(Verb::Rollback, &rollout, args.to.map(|to| to.to_string()));
    let mut accepted = request::make(&session, &rollout, request, intent, &args.flags).await?;

    let mut reported = 0;
    let follow = |now: &Rollout| {
        let back = rollback_of(now, rollout.run_number())?;
        if back.ended_at.is_none() && back.returned > reported {
            reported = back.returned;
            output::remark(progress(back));
        }
        Ok(back.ended_at.map(|_| back.clone()))
    };
    let back = accepted.until("the rollback", follow).await?;
    let mut page = output::page();
    page.text(progress(&back));
    clusters::describe(&session, &accepted.rollout, &mut page).await;
    let mut left = accepted.rollout.status.attention.clone();
    left.retain(|it| matches!(it.kind, Concern::RollbackFailed | Concern::NoGoodTarget));
    for item in &left {
        let subject = item.cluster.as_ref().or(item.app.as_ref());
        let subject = subject.map_or("", String::as_str);
        page.hanging(format!("  {subject}: "), &item.message);
    }
    output::print(&page)?;
    if back.failed > 0 || !left.is_empty() {
        let problem = format!("some apps have not returned: see `echelon status {}`", rollout.name);
        bail!(ExitError(Exit::Failed, problem));
    }
    Ok(ExitCode::SUCCESS)
}

fn intention(rollout: &Rollout, to: Option<u32>) -> Result<String> {
    let (name, latest) = (&rollout.name, rollout.latest_run()?);
    let target = match to {
        None => "its last good release".to_owned(),
        Some(to) => {
            let run = rollout.runs().find(|run| run.number == to);
            let run = run
                .ok_or_else(|| anyhow!("{name} has no run {to}: `echelon history {name}` lists those that it keeps"))?;
            ensure!(to != latest.number, "run {to} is the latest: name an earlier one, or leave out --to");
            wording::run(run)
        }
    };
    Ok(format!(
        "This takes {name} from {} back to {target}: failed clusters at once, the rest latest stage first. Where they stand now:",
        wording::run(latest)
    ))
}

fn rollback_of(rollout: &Rollout, number: u32) -> Result<&Rollback> {
    let latest = rollout.latest_run()?;
    let run = rollout.runs().find(|run| run.number == number);
    let back = run.and_then(|run| run.rollback.as_ref());
    back.filter(|back| latest.number == number || back.ended_at.is_some()).ok_or_else(|| {
        let problem = format!("{} has taken the rollback's place", wording::run(latest));
        anyhow!(ExitError(Exit::Superseded, problem))
    })
}

fn progress(back: &Rollback) -> String {
    let apps = count(back.total as usize, "app");
    format!("{} of {apps} returned.", thousands(back.returned as usize))
}

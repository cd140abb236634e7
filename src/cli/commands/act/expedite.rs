//! `echelon expedite`

use std::process::ExitCode;

use anyhow::{Error, Result, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::flags::RequestFlags;
use super::request::{self, Draft, Request};
use super::settings;
use crate::api::request::{Expedite, Verb};
use crate::api::status::Pin;
use crate::cli::args::{RolloutName, completion, examples};
use crate::cli::client::{Connection, Session};
use crate::cli::output::{self, Page, styled};
use crate::plan::check_expedite;
use crate::view::{Rollout, RunApps, wording};

/// Start a run that skips bakes and echelon's windows, for an urgent fix
#[derive(clap::Args)]
#[command(
    mut_arg("reason", |reason| reason.required(true)),
    after_help = examples(&[
        ("Ship a fix during a freeze", "expedite web --reason 'checkout is down'"),
        ("Ship a fix that was cut from the good release, past a broken stage",
         "expedite web --from prod --revision \"$(git rev-parse HEAD)\" --reason 'checkout is down'"),
    ])
)]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// Begin at this stage, as far as spec.expedite.firstStage allows [default: the first]
    #[arg(long, value_name = "STAGE", add = completion::stages())]
    from: Option<String>,
    /// Carry this revision in place of the newest. With several repositories, repeat it as REPO=REV
    #[arg(long, value_name = "[REPO=]REV", value_parser = NonEmptyStringValueParser::new(), add = completion::revisions())]
    revision: Vec<String>,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = args.flags.target(&session, &args.rollout.name).await?;
    let draft = draft(&session, &rollout, args.from, &args.revision).await?;
    request::make(&session, &rollout, draft, &args.flags).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn draft(session: &Session, rollout: &Rollout, from: Option<String>, revisions: &[String]) -> Result<Draft> {
    // A URL that is copied from an Application may hold credentials, and the annotation is for all to read.
    let expedite = Expedite { from, revisions: revisions.iter().map(|it| crate::quote::scrub(it)).collect() };
    let pins = check(session, rollout, &expedite).await?;
    let mut intent = output::page();
    draw(rollout, &expedite, &pins, &mut intent);
    Ok(Draft { request: Request::new(Verb::Expedite, rollout, expedite), intent })
}

/// The pins that the request names. Whatever the user may not read is left for the controller to check.
async fn check(session: &Session, rollout: &Rollout, expedite: &Expedite) -> Result<Vec<Pin>> {
    let (status, stored) = (rollout.readable_status()?, settings::stored(session, rollout).await);
    let is_stage = |name: &str| expedite.from.as_deref() == Some(name);
    ensure!(
        Expedite::parse(&expedite.to_string(), is_stage).as_ref() == Some(expedite),
        "--revision cannot hold \"/revision/\", which parts the revisions in the annotation"
    );
    let Some(strategy) = settings::strategy(session, rollout, stored.as_ref()).await else {
        return Ok(Vec::new());
    };
    let mut known = expedite.clone();
    if stored.is_none() && status.run.is_some() {
        known.revisions.clear();
    }
    let next = check_expedite(&strategy, status, stored.as_ref().and_then(RunApps::good_pins), &known);
    Ok(next.map_err(Error::msg)?.pins)
}

fn draw(rollout: &Rollout, expedite: &Expedite, pins: &[Pin], page: &mut Page) {
    page.text(format!(
        "This asks for a run of {} that skips bakes and echelon's windows, a freeze included. Order, budgets, approvals, checks and the AppProject's windows without manualSync still hold.",
        rollout.name,
    ));
    match (expedite.revisions.as_slice(), pins) {
        ([], _) => page.hanging("  Release  ", "the newest"),
        (named, []) => page.hanging("  Release  ", named.join(", ")),
        _ => pins.iter().for_each(|pin| page.hanging("  Release  ", styled::pin(pin))),
    }
    if !expedite.revisions.is_empty() {
        page.hanging("  Base     ", "the last good release; the branch may lack this fix");
    }
    if let Some(stage) = &expedite.from {
        page.hanging("  Begins   ", format!("at stage {stage}; any before it are left as they are"));
    }
    let under_way = rollout.runs_under_way();
    if !under_way.is_empty() {
        page.text(format!("It takes the place of {}.", wording::runs(&under_way)));
    }
}

//! `echelon rollback`

use std::process::ExitCode;

use anyhow::{Error, Result, anyhow, bail, ensure};

use super::answer::Accepted;
use super::clusters;
use super::flags::RequestFlags;
use super::reach::{self, Reach};
use super::request::{self, Draft, Request};
use super::settings;
use crate::api::request::{Return, Verb};
use crate::api::status::{Attention, Concern, Rollback};
use crate::api::value::Budget;
use crate::cli::args::{RolloutName, completion, examples};
use crate::cli::client::{Connection, Session, fleet};
use crate::cli::exit::{Exit, ExitError};
use crate::cli::output::{self, Page};
use crate::model::Pins;
use crate::plan::run_to_return_to;
use crate::view::wording::{self, count, short, some_of, thousands};
use crate::view::{Rollout, RunApps};

/// Return the fleet to the last good release that differs, or to an earlier run's
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Take back the latest release", "rollback web --reason 'errors after the release'"),
    ("A whole stage at a time, and delete what the release added", "rollback web --max-unavailable 100% --prune"),
    ("Return to a run from `echelon history`", "rollback web --to 41"),
    ("Of several runs, take back run 43 and let the older ones go on", "rollback web --run 43 --only"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// The run to return to [default: the last good release that differs]
    #[arg(long, value_name = "RUN", add = completion::successful_runs())]
    to: Option<u32>,
    /// How many of a stage's clusters return at once, such as 5 or 100% [default: spec.rollback.maxUnavailable]
    #[arg(long, value_name = "BUDGET", value_parser = budget)]
    max_unavailable: Option<Budget>,
    /// Delete the resources that the good release lacks [default: spec.rollback.prune]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prune: Option<bool>,
    /// Only the run that --run names, and the runs after it, which hold its commits
    #[arg(long, requires = "run")]
    only: bool,
    #[command(flatten)]
    flags: RequestFlags,
}

fn budget(text: &str) -> Result<Budget> {
    let budget: Budget = text.parse()?;
    ensure!(!budget.is_zero(), "no cluster would ever return");
    Ok(budget)
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = args.flags.target(&session, &args.rollout.name).await?;
    let way = Return { to: args.to, max_unavailable: args.max_unavailable, prune: args.prune, only: args.only };
    let draft = draft(&session, &rollout, args.flags.run, way).await?;
    let mut accepted = request::make(&session, &rollout, draft, &args.flags).await?;

    let run = run_with_the_rollback(&accepted.rollout, rollout.run_number());
    let (back, last) = follow(&mut accepted, run).await?;
    let mut page = output::page();
    page.text(progress(&back));
    let mut skipped = Vec::new();
    if last == accepted.rollout {
        let run_apps = fleet::run_apps(&session, &last).await.ok();
        if let Some(run_apps) = &run_apps {
            clusters::draw(run_apps, &last, &mut page);
        }
        skipped = still_due(&last, run_apps.as_ref());
    }
    let are_all_back = draw_what_is_left(&last, &skipped, &mut page) && back.failed == 0;
    reach::draw_the_rest(&accepted.rollout, &mut page);
    output::print(&page)?;
    if !are_all_back {
        let problem = format!("some apps have not returned: see `echelon status {}`", rollout.name);
        bail!(ExitError(Exit::Failed, problem));
    }
    // One that ends in the plan in which it began had nothing to do.
    ensure!(
        back.total > 0 && back.ended_at != Some(back.started_at),
        "nothing went back, since no app differs from that release: --to names an earlier run from `echelon history {}`",
        rollout.name
    );
    Ok(ExitCode::SUCCESS)
}

pub async fn draft(session: &Session, rollout: &Rollout, run: Option<u32>, way: Return) -> Result<Draft> {
    let only = run.filter(|_| way.only);
    let stored = settings::stored(session, rollout).await;
    let mut intent = output::page();
    intent.text(intention(rollout, way, only, stored.as_ref().and_then(RunApps::good_pins))?);
    if let Some(run_apps) = &stored {
        clusters::draw(run_apps, rollout, &mut intent);
    }
    let request = Request::for_run(Verb::Rollback, only.unwrap_or(rollout.run_number()), way);
    Ok(Draft { request, intent })
}

/// Refuses a rollback that has no other release to go to. `good` are the pins of the last good release.
fn intention(rollout: &Rollout, way: Return, only: Option<u32>, good: Option<&Pins>) -> Result<String> {
    let (name, latest) = (&rollout.name, rollout.latest_run()?);
    let reach = Reach::of(rollout, only);
    ensure!(
        way.to.is_none() || reach.spares.is_empty(),
        "{} would go on from another release than --to names: leave out --only, or --to",
        wording::runs(&reach.spares)
    );
    // The latest run is taken back even if it has ended.
    let taken_back: Vec<_> =
        reach.ends.iter().copied().filter(|run| run.number != latest.number).chain([latest]).collect();
    let target = match (run_to_return_to(&rollout.status, way.to).map_err(Error::msg)?, good) {
        (Some(run), _) => wording::run(run),
        (None, _) if !reach.spares.is_empty() => "the last release that passed on each cluster".to_owned(),
        (None, Some(pins)) if !pins.is_empty() => {
            let revisions: Vec<_> = pins.values().map(|revision| short(revision)).collect();
            format!("its last good release ({})", some_of(&revisions, 3))
        }
        (None, _) => "its last good release".to_owned(),
    };
    let pace = way.max_unavailable.map(|budget| format!(", {budget} of a stage at a time")).unwrap_or_default();
    let pruning = match way.prune {
        Some(true) => " It deletes the resources which that release lacks.",
        Some(false) => " It deletes no resource.",
        None => "",
    };
    Ok(format!(
        "This takes {name} from {} back to {target}: failed clusters at once, the rest latest stage first{pace}.{pruning}{} Where they stand now:",
        wording::runs(&taken_back),
        reach.who_goes_on()
    ))
}

/// The latest run has the rollback, whichever was named. That is a later one than the user was shown, if one has
/// begun meanwhile.
fn run_with_the_rollback(answered: &Rollout, shown: u32) -> u32 {
    let since = answered.runs().filter(|run| run.number >= shown && run.rollback.is_some());
    since.map(|run| run.number).next().unwrap_or(shown)
}

/// The rollback once it has ended, and the last version of the rollout that was about its run.
/// A retry that waited for it may begin the next run in the same write.
async fn follow(accepted: &mut Accepted, run: u32) -> Result<(Rollback, Rollout)> {
    let (mut reported, mut last) = (0, accepted.rollout.clone());
    let look = |now: &Rollout| {
        let back = rollback_of(now, run)?;
        if now.run_number() == run {
            last.clone_from(now);
        }
        if back.ended_at.is_none() && back.returned > reported {
            reported = back.returned;
            output::remark(progress(back));
        }
        Ok(back.ended_at.map(|_| back.clone()))
    };
    let back = accepted.until("the rollback", look).await?;
    Ok((back, last))
}

/// The clusters that an ended rollback has not waited for, as it does not for one that is skipped.
/// For a user who may not read the roster, any skipped cluster may be one.
fn still_due(rollout: &Rollout, run_apps: Option<&RunApps>) -> Vec<String> {
    match run_apps {
        Some(run_apps) => run_apps.clusters_due_back().into_iter().map(str::to_owned).collect(),
        None => listed(rollout, Concern::Skipped).filter_map(|item| item.cluster.clone()).collect(),
    }
}

fn listed(rollout: &Rollout, kind: Concern) -> impl Iterator<Item = &Attention> {
    rollout.status.attention.iter().filter(move |item| item.kind == kind)
}

/// Lists the apps that have not returned, and the resources that were not pruned. True if all apps have returned.
fn draw_what_is_left(rollout: &Rollout, still_due: &[String], page: &mut Page) -> bool {
    let draw = |item: &Attention, page: &mut Page| {
        let subject = item.app.as_ref().or(item.cluster.as_ref());
        page.hanging(format!("  {}: ", subject.map_or("", String::as_str)), &item.message);
    };
    let mut are_all_back = still_due.is_empty();
    for (kind, heading) in [
        (Concern::RollbackFailed, "Failed to return:"),
        (Concern::NoGoodTarget, "Not returned:"),
        (Concern::LeftBehind, "Left behind:"),
    ] {
        let items: Vec<_> = listed(rollout, kind).collect();
        if items.is_empty() {
            continue;
        }
        are_all_back &= kind == Concern::LeftBehind;
        page.text(heading);
        items.iter().for_each(|item| draw(item, page));
        if let more @ 1.. = rollout.total_of(kind).saturating_sub(items.len()) {
            page.text(format!("  and {}", count(more, "more app")));
        }
    }
    if !still_due.is_empty() {
        page.text(format!("Passed over, and not returned: {}", some_of(still_due, 20)));
        let is_due = |item: &&Attention| item.cluster.as_ref().is_some_and(|cluster| still_due.contains(cluster));
        listed(rollout, Concern::Skipped).filter(is_due).for_each(|item| draw(item, page));
    }
    are_all_back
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::fixtures::pipeline;

    #[test]
    fn it_says_which_runs_are_taken_back_and_which_go_on() {
        let rollout = pipeline(&[(8, "canary", "Failed"), (7, "staging", "Bake"), (5, "prod", "Bake")]);
        let cases = [
            (None, "runs 5 (5f2a1bc), 7 (7f2a1bc) and 8 (8f2a1bc) back to its last good release", "first. Where"),
            (
                Some(7),
                "runs 7 (7f2a1bc) and 8 (8f2a1bc) back to the last release that passed",
                "Run 5 (5f2a1bc) goes on",
            ),
            (Some(8), "run 8 (8f2a1bc) back to", "Runs 5 (5f2a1bc) and 7 (7f2a1bc) go on"),
        ];
        for (only, taken, spared) in cases {
            let text = intention(&rollout, Return::default(), only, None).unwrap();
            assert!(text.contains(&format!("from {taken}")) && text.contains(spared), "{text}");
        }
        let refusal = intention(&rollout, Return { to: Some(3), ..Return::default() }, Some(7), None).unwrap_err();
        assert!(refusal.to_string().starts_with("run 5 (5f2a1bc) would go on from another release"), "{refusal}");
    }

    #[test]
    fn a_digest_is_cut_short_like_a_commit() {
        let good = Pins::from([(Default::default(), format!("sha256:{}", "ab".repeat(32)))]);
        let text = intention(&pipeline(&[(8, "canary", "Failed")]), Return::default(), None, Some(&good)).unwrap();
        assert!(text.contains("its last good release (sha256:abababababab)"), "{text}");
    }

    #[test]
    fn the_rollback_is_followed_on_a_run_that_began_while_the_user_was_asked() {
        let mut answered = pipeline(&[(8, "canary", "Failed"), (5, "prod", "Bake")]);
        answered.status.run.as_mut().unwrap().rollback = Some(Rollback::default());
        assert_eq!(run_with_the_rollback(&answered, 7), 8);
    }
}

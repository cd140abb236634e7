//! `echelon pause` and `echelon resume`, for one rollout or many.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::ArgGroup;
use futures::StreamExt;

use super::flags::RequestFlags;
use super::request::{self, Draft, Request};
use super::{clusters, delivery, reach};
use crate::api::request::{ONLY, Verb};
use crate::cli::args::completion;
use crate::cli::client::{Connection, Selection, Session, object_name};
use crate::cli::output::{self, Line, Tone};
use crate::view::wording::{self, count, some_of};
use crate::view::{Invocation, Rollout};

/// Each request holds a watch open until it is answered.
const AT_ONCE: usize = 64;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["name", "all", "selector"]).required(true).multiple(true))]
#[command(mut_arg("run", |run| run.conflicts_with_all(["all", "selector", "all_namespaces"])))]
pub struct Args {
    /// The rollout
    #[arg(value_parser = object_name, add = completion::rollout_names())]
    name: Option<String>,
    /// Every rollout of the namespace
    #[arg(long, conflicts_with = "name")]
    all: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    flags: RequestFlags,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    args: Args,
    /// Only the run that --run names. The runs after it go as far as its stage
    #[arg(long, requires = "run")]
    only: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    Pause,
    PauseOnly(u32),
    Resume,
}

impl Switch {
    fn request(self, run: Option<u32>) -> Request {
        match self {
            Self::Pause => Request::lasting(Verb::Pause, run, ""),
            Self::PauseOnly(run) => Request::for_run(Verb::Pause, run, ONLY),
            Self::Resume => Request::resume(run),
        }
    }

    fn intent(self, whom: &str, until: &str) -> String {
        match self {
            Self::Pause | Self::PauseOnly(_) => format!(
                "This pauses {whom}. Syncs in flight finish; no other sync or in-cluster step starts until {until}."
            ),
            Self::Resume => format!("This resumes {whom}."),
        }
    }

    /// False if the rollout is that way already.
    pub fn changes(self, rollout: &Rollout) -> bool {
        let is_paused = rollout.is_paused_by_request();
        match self {
            // A second pause would only replace the record of who made the first, and why.
            Self::Pause => !is_paused || rollout.paused_run().is_some(),
            Self::PauseOnly(run) => !is_paused || rollout.paused_run().is_some_and(|paused| paused != run),
            Self::Resume => is_paused,
        }
    }
}

pub async fn pause(PauseArgs { args, only }: PauseArgs, connection: &Connection) -> Result<ExitCode> {
    run(args.flags.run.filter(|_| only).map_or(Switch::Pause, Switch::PauseOnly), args, connection).await
}

pub async fn resume(args: Args, connection: &Connection) -> Result<ExitCode> {
    run(Switch::Resume, args, connection).await
}

async fn run(switch: Switch, args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollouts = match &args.name {
        Some(name) => vec![args.flags.target(&session, name).await?],
        None => args.selection.list(&session).await?,
    };
    ensure!(!rollouts.is_empty(), "no rollouts {}", args.selection.describe(&session));
    let name = |rollout: &Rollout| match args.selection.all_namespaces {
        true => format!("{}/{}", rollout.namespace, rollout.name),
        false => rollout.name.clone(),
    };
    let (due, others): (Vec<_>, Vec<_>) = rollouts.iter().partition(|it| switch.changes(it));
    let unchanged = others.iter().filter(|it| switch != Switch::Resume || !it.is_paused());
    let unchanged: Vec<_> = unchanged.map(|it| name(it)).collect();
    if !unchanged.is_empty() {
        let state = if switch == Switch::Resume { "Not paused" } else { "Paused already" };
        output::say(format!("{state}: {}", some_of(&unchanged, 20)))?;
    }
    match due.as_slice() {
        [] => {}
        [rollout] if args.name.is_some() => one(&session, switch, rollout, &args.flags).await?,
        _ => many(&session, switch, &due, name, &args.flags).await?,
    }
    let paused_by_spec = rollouts.iter().filter(|it| it.is_paused_by_spec());
    let paused_by_spec: Vec<_> = paused_by_spec.map(name).collect();
    if switch == Switch::Resume && !paused_by_spec.is_empty() {
        let problem =
            format!("spec.paused still holds {}: remove that line from the manifest", some_of(&paused_by_spec, 20));
        ensure!(args.name.is_none(), problem);
        output::remark(Line::toned(Tone::Warn, "warning: ").and(problem));
    }
    Ok(ExitCode::SUCCESS)
}

async fn one(session: &Session, switch: Switch, rollout: &Rollout, flags: &RequestFlags) -> Result<()> {
    let accepted = request::make(session, rollout, draft(session, rollout, flags.run, switch)?, flags).await?;
    let mut page = output::page();
    if !accepted.rollout.runs_under_way().is_empty() {
        clusters::describe(session, &accepted.rollout, &mut page).await;
    }
    output::print(&page)
}

pub fn draft(session: &Session, rollout: &Rollout, run: Option<u32>, switch: Switch) -> Result<Draft> {
    let mut intent = output::page();
    intent.text(intention(switch, rollout, &session.invocation)?);
    Ok(Draft { request: switch.request(run), intent })
}

fn intention(switch: Switch, rollout: &Rollout, invocation: &Invocation) -> Result<String> {
    let (name, mut others) = (&rollout.name, rollout.runs_under_way());
    let (whom, run, rest) = match switch {
        Switch::PauseOnly(number) => {
            let run = reach::require_under_way(rollout, number)?;
            others.retain(|other| other.number != number);
            (format!("{} of {name}", wording::run(run)), number, reach::who_goes_on(&others))
        }
        Switch::Pause if !rollout.status.earlier_runs.is_empty() => {
            (format!("{name}, with {}", wording::runs(&others)), rollout.run_number(), String::new())
        }
        _ => (name.clone(), rollout.run_number(), String::new()),
    };
    let resume = invocation.command("resume", rollout, &["--run", &run.to_string()]);
    Ok(switch.intent(&whom, &format!("`{resume}`")) + &rest)
}

async fn many(
    session: &Session,
    switch: Switch,
    rollouts: &[&Rollout],
    name: impl Fn(&Rollout) -> String,
    flags: &RequestFlags,
) -> Result<()> {
    let names: Vec<_> = rollouts.iter().map(|it| name(it)).collect();
    let whom = format!("{}: {}", count(names.len(), "rollout"), some_of(&names, 20));
    let mut intent = output::page();
    intent.text(switch.intent(&whom, "they are resumed"));
    output::confirm(&intent, flags.yes)?;

    // All are stored before any answer is awaited, or a silent controller would delay the rest.
    let by = delivery::whoami(session).await;
    let store = async |it: &&Rollout| delivery::store(session, it, switch.request(flags.run), by.clone(), flags).await;
    let stored = futures::stream::iter(rollouts).map(store).buffered(AT_ONCE);
    let stored: Vec<_> = stored.collect().await;
    let answers = futures::stream::iter(stored).map(async |sent| sent?.answer().await);
    let mut answers = answers.buffered(AT_ONCE).zip(futures::stream::iter(&names));
    let mut failures = 0;
    while let Some((answer, name)) = answers.next().await {
        failures += usize::from(answer.is_err());
        output::say(match answer {
            Ok(it) => Line::toned(Tone::Good, "✓ ").and(format!("{name}: {}", it.message)),
            Err(error) => Line::toned(Tone::Bad, "✗ ").and(format!("{name}: {error:#}")),
        })?;
    }
    if failures > 0 {
        bail!("{failures} of {} did not confirm it", count(names.len(), "rollout"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::request::WITNESS;
    use crate::view::fixtures::{at, invocation, pipeline, rollout};
    use crate::view::next_steps;

    #[test]
    fn a_pause_whose_annotation_was_wiped_can_be_lifted() {
        let answered =
            |verb| rollout(json!({"requests": [{"verb": verb, "at": at(0), "accepted": true, "message": ""}]}));
        assert!(Switch::Resume.changes(&answered("pause")));
        assert!(!Switch::Resume.changes(&answered("resume")));
    }

    #[test]
    fn a_pause_whose_annotation_was_wiped_is_shown_and_is_not_narrowed_to_one_run() {
        let mut rollout = pipeline(&[(7, "canary", "Resume"), (5, "prod", "Resume")]);
        let answer = json!([{"verb": "pause", "value": "7", "at": at(0), "accepted": true, "message": ""}]);
        rollout.status.requests = serde_json::from_value(answer).unwrap();
        let narrow = Switch::PauseOnly(5).request(Some(5));
        assert!(narrow.check(&rollout).is_err_and(|error| error.to_string().starts_with("all of web is paused")));
        assert_eq!(next_steps::commands(&rollout, &invocation()), ["echelon resume web --run 7"]);

        // Whoever lifts a pause by hand leaves its witness.
        rollout.annotations.insert(WITNESS.into(), "true".into());
        assert!(narrow.check(&rollout).is_ok() && Switch::Pause.changes(&rollout));
    }

    #[test]
    fn a_rollout_with_one_run_paused_can_be_paused_as_a_whole() {
        let changes = |pause: &str| {
            let mut rollout = pipeline(&[(7, "canary", "Bake"), (5, "prod", "Bake")]);
            rollout.annotations.insert(Verb::Pause.annotation().into(), pause.into());
            [Switch::Pause, Switch::PauseOnly(5), Switch::Resume].map(|switch| switch.changes(&rollout))
        };
        assert_eq!(changes("5/only"), [true, false, true]);
        assert_eq!(changes("4/only"), [true, true, true]);
        assert_eq!(changes("7"), [false, false, true]);
    }

    #[test]
    fn it_says_which_runs_are_paused() {
        let rollout = pipeline(&[(7, "canary", "Bake"), (5, "prod", "Bake")]);
        let text = |switch| intention(switch, &rollout, &invocation()).unwrap();
        assert!(text(Switch::Pause).starts_with("This pauses web, with runs 5 (5f2a1bc) and 7 (7f2a1bc)."));
        let one = text(Switch::PauseOnly(5));
        assert!(one.starts_with("This pauses run 5 (5f2a1bc) of web."), "{one}");
        assert!(one.ends_with("`echelon resume web --run 5`. Run 7 (7f2a1bc) goes on."), "{one}");
    }
}

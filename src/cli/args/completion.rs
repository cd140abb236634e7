//! The answers that a shell asks for at each Tab.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgMatches, Command, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use crate::api::status::Outcome;
use crate::cli::client::{Connection, Selection, Session, fleet, rollouts};
use crate::cli::process::block_on;
use crate::quote::is_control;
use crate::view::Rollout;

/// The shell sets it when it calls for completions.
pub const VARIABLE: &str = "ECHELON_COMPLETE";
/// A shell that hangs on Tab is worse than one that offers nothing.
const PATIENCE: Duration = Duration::from_secs(3);

/// Builds the whole command line. clap passes nothing to the function that lists an argument's
/// candidates, and that function has to parse the unfinished line.
static COMMAND_LINE: OnceLock<fn() -> Command> = OnceLock::new();

/// If it was a shell that started this process, answers it and exits.
pub fn answer_the_shell(command_line: fn() -> Command) {
    COMMAND_LINE.get_or_init(|| command_line);
    CompleteEnv::with_factory(command_line).var(VARIABLE).complete();
}

pub fn rollout_names() -> ArgValueCandidates {
    from_the_cluster(async |session, _| {
        let described = |rollout: Rollout| {
            let phase = rollout.phase_name();
            CompletionCandidate::new(rollout.name).help(Some(phase.into()))
        };
        Ok(Selection::default().list(session).await?.into_iter().map(described).collect())
    })
}

pub fn stages() -> ArgValueCandidates {
    from_the_rollout(|rollout| rollout.status.stages.iter().map(|stage| stage.name.clone()).collect())
}

pub fn clusters() -> ArgValueCandidates {
    from_the_cluster(async |session, line| {
        let run_apps = fleet::run_apps(session, &named_rollout(session, line).await?).await?;
        Ok(run_apps.cluster_names().into_iter().map(CompletionCandidate::new).collect())
    })
}

pub fn skipped_clusters() -> ArgValueCandidates {
    from_the_rollout(|rollout| rollout.status.skips.iter().map(|skip| skip.cluster.clone()).collect())
}

/// The latest, and the earlier ones that are under way.
pub fn current_runs() -> ArgValueCandidates {
    from_the_rollout(|rollout| {
        let earlier = rollout.status.earlier_runs.iter().map(|it| it.run.number);
        [rollout.run_number()].into_iter().chain(earlier).map(|run| run.to_string()).collect()
    })
}

pub fn successful_runs() -> ArgValueCandidates {
    from_the_rollout(|rollout| {
        let runs = rollout.status.history.iter().filter(|run| run.outcome == Some(Outcome::Succeeded));
        runs.map(|run| run.number.to_string()).collect()
    })
}

pub fn revisions() -> ArgValueCandidates {
    from_the_rollout(|rollout| rollout.runs().flat_map(|run| &run.pins).map(|pin| pin.revision.clone()).collect())
}

/// Words from the status of the rollout that the line names, each once.
fn from_the_rollout(words: fn(&Rollout) -> Vec<String>) -> ArgValueCandidates {
    from_the_cluster(async move |session, line| {
        let (words, mut seen) = (words(&named_rollout(session, line).await?), HashSet::new());
        Ok(words.into_iter().filter(|word| seen.insert(word.clone())).map(CompletionCandidate::new).collect())
    })
}

/// Offers nothing if `find` fails or is slow.
fn from_the_cluster(
    find: impl AsyncFn(&Session, &ArgMatches) -> Result<Vec<CompletionCandidate>> + Send + Sync + 'static,
) -> ArgValueCandidates {
    ArgValueCandidates::new(move || {
        let found = async {
            let line = typed_so_far()?;
            find(&Connection::from_arg_matches(&line)?.open().await?, &line).await
        };
        let found = block_on(tokio::runtime::Builder::new_current_thread(), async {
            tokio::time::timeout(PATIENCE, found).await?
        });
        // The shell prints them as they are.
        let mut found = found.unwrap_or_default();
        found.retain(|candidate| !candidate.get_value().to_string_lossy().contains(is_control));
        found
    })
}

async fn named_rollout(session: &Session, line: &ArgMatches) -> Result<Rollout> {
    let name = line.subcommand().and_then(|(_, arguments)| arguments.try_get_one::<String>("name").ok()?);
    rollouts::get(session, name.context("the line names no rollout yet")?).await
}

/// The shell passes the unfinished line after `--`. Its `-n` and `--context` say where to look.
fn typed_so_far() -> Result<ArgMatches> {
    let line = std::env::args_os().skip_while(|word| word != "--").skip(1);
    let line = line.filter(|word| !word.is_empty());
    let command_line = COMMAND_LINE.get().context("no shell has asked for completions")?;
    Ok(command_line().ignore_errors(true).try_get_matches_from(line)?)
}

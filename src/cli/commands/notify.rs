//! `echelon notify test`: has the controller send a sample, since only it has the Secret and the way out.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::api::notifier::{RolloutNotifier, TEST_ANNOTATION, TestResult};
use crate::cli::args::{duration, examples};
use crate::cli::client::{Connection, Session, object_name};
use crate::cli::exit::{Exit, ExitError};
use crate::cli::output::{self, Line, Tone};

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Try out a RolloutNotifier
#[derive(clap::Args)]
#[command(after_help = examples(&[("Have a sample sent", "notify test releases")]))]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Have the controller send a sample, and say what became of it
    ///
    /// PagerDuty gets an alert that is resolved at once. GitHub and GitLab get a status named
    /// echelon/test on a commit that one of the notifier's rollouts has released. Exits with 1 if the
    /// sample was not delivered, and with 5 if no controller answers.
    #[command(after_help = examples(&[("Check a new notifier", "notify test releases -n argocd")]))]
    Test {
        /// The notifier
        #[arg(value_parser = object_name)]
        name: String,
        /// How long to wait for the controller's answer
        #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
        timeout: Duration,
    },
}

pub async fn run(Args { command }: Args, connection: &Connection) -> Result<ExitCode> {
    let Command::Test { name, timeout: patience } = command;
    let session = connection.open().await?;
    let Ok(result) = timeout(patience, test(&session, &name)).await else {
        let why = format!(
            "no controller has answered for notifier {name}: check that the shard of its label echelon.dev/shard is \
             running, and watches this namespace. The sample is sent once it is"
        );
        bail!(ExitError(Exit::TimedOut, why));
    };
    let TestResult { delivered, message, .. } = result?;
    ensure!(delivered, "notifier {name}: {message}");
    output::say(Line::toned(Tone::Good, format!("Notifier {name} works: {message}.")))?;
    Ok(ExitCode::SUCCESS)
}

async fn test(session: &Session, name: &str) -> Result<TestResult> {
    // It is not decoded, so that one with an invalid spec gets its answer too.
    let kind = ApiResource::erase::<RolloutNotifier>(&());
    let api = Api::<DynamicObject>::namespaced_with(session.client.clone(), &session.namespace, &kind);
    let id = format!("{:016x}", fastrand::u64(..));
    let (params, ask) =
        (PatchParams::default(), Patch::Merge(json!({"metadata": {"annotations": {TEST_ANNOTATION: id}}})));
    session.call(&format!("ask notifier {name} for a test"), api.patch(name, &params, &ask)).await?;
    loop {
        sleep(LOOK_EVERY).await;
        let notifier = session.call(&format!("read notifier {name}"), api.get(name)).await?;
        let answer = serde_json::from_value::<TestResult>(notifier.data["status"]["test"].clone());
        if let Some(answer) = answer.ok().filter(|answer| answer.id == id) {
            return Ok(answer);
        }
        let asked = notifier.metadata.annotations.unwrap_or_default().remove(TEST_ANNOTATION);
        ensure!(asked.as_ref() == Some(&id), "another test of notifier {name} has replaced this one: try again");
    }
}

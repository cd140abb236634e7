//! `echelon ui`: a live page of the whole fleet, served from this process.
//!
//! | Module | Job |
//! |---|---|
//! | `server`, `door`, `broadcast` | HTTP, who is let in, and one drawing of a screen for all who look at it |
//! | `gather` | Collects what one screen needs, and has it drawn |
//! | `screens`, `offers`, `address` | Pure: the HTML, the buttons that apply, and the URL of each screen |
//! | `watch` | One copy of the rollouts for all viewers, and what is looked up beside them |
//! | `order` | What a button asks for, drafted and sent as the command line does |
//! | `simulated` | An API server in memory, in front of the simulated fleet |

mod address;
mod broadcast;
mod door;
mod gather;
mod launch;
mod offers;
mod order;
mod screens;
mod server;
mod simulated;
#[cfg(test)]
mod tests;
mod watch;

/// What reads a browser's requests, for the fuzzer.
#[cfg(any(test, fuzzing))]
pub mod input {
    pub use super::address::{Address, Place};
    pub use super::door::{Door, public_url};
    pub use super::order::Fields;
}

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::Utc;
use tokio::net::TcpListener;
use url::Url;

use self::door::Door;
use self::gather::Source;
use self::simulated::Simulation;
use super::preview::live;
use super::preview::simulate::FleetFlags;
use crate::cli::args::examples;
use crate::cli::client::{Connection, object_name};
use crate::cli::output::{self, Line, Tone};
use crate::hub::ALL_NAMESPACES;
use crate::task::off_thread;

const USUAL_ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7433);
const FLEET_FLAGS: [&str; 5] = ["clusters", "regions", "fleet", "fail", "drain"];

/// See the whole fleet in a browser, live, and act on it
///
/// The page reads and acts with your own kubeconfig, so you may do there what you may do here.
#[derive(clap::Args)]
#[command(
    mut_args(|flag| match FLEET_FLAGS.contains(&flag.get_id().as_str()) {
        true => flag.requires("simulate").help_heading("Simulation"),
        false => flag,
    }),
    mut_arg("clusters", |flag| flag.default_value("36")),
    mut_arg("fail", |flag| flag.help("A bad release fails in this cluster, and not in all; may be repeated")),
    after_help = examples(&[
        ("Have a first look, with no cluster", "ui --simulate"),
        ("Watch the rollouts of every namespace", "ui -A"),
        ("Try your own manifest on 200 made-up clusters", "ui --simulate -f rollout.yaml --clusters 200"),
    ])
)]
pub struct Args {
    /// The address to listen on. Beyond loopback it needs --read-only
    #[arg(long, value_name = "IP:PORT", default_value_t = USUAL_ADDRESS)]
    listen: SocketAddr,
    /// Only print the URL, and open no browser
    #[arg(long)]
    no_open: bool,
    /// Show the rollouts of every namespace
    #[arg(short = 'A', long, conflicts_with = "simulate")]
    all_namespaces: bool,
    /// Show the rollouts of this namespace; may be repeated [default: the one of -n]
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with_all = ["simulate", "all_namespaces"])]
    watch_namespace: Vec<String>,
    /// Show no buttons, and refuse every request
    #[arg(long)]
    read_only: bool,
    /// Let in whoever can reach the port, for a copy behind your own sign-in
    #[arg(long, requires = "read_only")]
    no_token: bool,
    /// A URL under which a proxy serves the page; may be repeated. No other host name is answered
    #[arg(long, value_name = "URL", value_parser = door::public_url)]
    url: Vec<Url>,
    /// Play rollouts on a simulated fleet, with no cluster
    #[arg(long, help_heading = "Simulation")]
    simulate: bool,
    /// A file with the rollouts to simulate, and their policies and budgets [default: a tour of four]
    #[arg(short = 'f', long = "filename", value_name = "FILE", requires = "simulate", help_heading = "Simulation")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    fleet: FleetFlags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let Args { listen, no_open, read_only, no_token, simulate, .. } = args;
    ensure!(
        listen.ip().is_loopback() || read_only,
        "--listen {listen} would let other machines act with your credentials: add --read-only, or listen on 127.0.0.1"
    );
    let door = Door::new(no_token, args.url.clone())?;
    let listener = TcpListener::bind(listen).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "{listen} is in use: choose another port with --listen, or any free one with --listen {}",
            SocketAddr::new(listen.ip(), 0)
        ),
        _ => anyhow!("cannot listen on {listen} ({error}): choose another address with --listen"),
    })?;
    let source = Arc::new(source(args, connection).await?);

    let url = door.entrance(listener.local_addr().context("cannot tell the port")?);
    let mut page = output::page();
    // A URL that is wrapped leads nowhere.
    page.line(Line::from("The page is at ").and_toned(Tone::Strong, &url));
    output::print(&page)?;
    output::remark(match (no_token, read_only || simulate) {
        (true, _) => "Whoever can reach the port can read it. Ctrl-C stops it.",
        (false, true) => "Ctrl-C stops it.",
        (false, false) => "Whoever has that URL can act as you, so keep it to yourself. Ctrl-C stops it.",
    });
    let _redirect = if no_open { None } else { launch::browser(&url, !simulate) };
    tokio::select! {
        ended = server::serve(listener, door, source) => ended.context("the page's server has stopped")?,
        () = launch::until_stopped() => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn source(args: Args, connection: &Connection) -> Result<Source> {
    let Args { files, fleet, read_only, .. } = args;
    if args.simulate {
        let simulation = Simulation::start(off_thread(move || live::stage(&files, &fleet, Utc::now())).await?);
        let session = simulation.session();
        return Source::open(vec![session.namespace.clone()], session, Some(simulation), read_only).await;
    }
    let session = connection.open().await?;
    let namespaces = match (args.all_namespaces, args.watch_namespace) {
        (true, _) => vec![ALL_NAMESPACES.to_owned()],
        (false, named) if named.is_empty() => vec![session.namespace.clone()],
        (false, named) => named,
    };
    Source::open(namespaces, session, None, read_only).await
}

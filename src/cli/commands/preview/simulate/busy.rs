//! `simulate --commit-every`: what each stage gets of a busy branch, under each `onNewRelease`.

use anyhow::{Result, ensure};
use chrono::TimeDelta;
use serde::Serialize;

use super::fleet::FleetFlags;
use super::report::{assumptions, copy, waves};
use crate::api::spec::OnNewRelease;
use crate::api::status::Phase;
use crate::api::strategy::Stage;
use crate::api::value::{self, span};
use crate::cli::commands::preview::proposal::Proposal;
use crate::cli::output::{Line, Page, Table, Tone};
use crate::model::Time;
use crate::sim::rehearsal::busy::{Branch, Service};
use crate::sim::rehearsal::{self, Rehearsal, Release};
use crate::view::wording::{self, count, thousands};

const MODES: [OnNewRelease; 3] = [OnNewRelease::Restart, OnNewRelease::Finish, OnNewRelease::Pipeline];
/// Each mode plays dozens of releases over the whole fleet.
const MAX_APPS: usize = 1_000;
/// So each of them may cost only a part of what one release by itself may.
const RELEASES: usize = 40;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub rollout: String,
    pub clusters: usize,
    pub apps: usize,
    pub commit_every_seconds: i64,
    /// How many commits were measured.
    pub commits: i64,
    /// How long one release takes on a quiet branch.
    pub alone_seconds: i64,
    pub modes: Vec<Mode>,
    /// False if several waves or commits were taken as one.
    pub exact: bool,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mode {
    pub on_new_release: OnNewRelease,
    /// True for the one that the manifest has.
    pub own: bool,
    pub stages: Vec<StageService>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StageService {
    pub name: String,
    /// The commits that it passed as a release of their own, and their share of all.
    pub releases: i64,
    pub share: f64,
    /// The commits that it passed, by themselves or inside a later release. The lead times are theirs.
    pub arrived: i64,
    pub mean_lead_seconds: Option<i64>,
    pub longest_lead_seconds: Option<i64>,
}

/// Reads `--commit-every`.
pub fn interval(text: &str) -> Result<TimeDelta> {
    let every = value::duration(text)?;
    ensure!(every >= TimeDelta::seconds(1), "it must be at least 1s, such as 20m");
    Ok(every)
}

pub fn report(proposal: &Proposal, flags: &FleetFlags, every: TimeDelta, start: Time) -> Result<Report> {
    let strategy = proposal.strategy()?;
    let fleet = flags.fleet(proposal, &strategy)?;
    let itinerary = proposal.itinerary(&strategy, &fleet)?;
    ensure!(
        itinerary.apps <= MAX_APPS,
        "--commit-every plays dozens of releases, and so takes up to {} apps, not {}: use a smaller fleet, with budgets that give as many waves",
        thousands(MAX_APPS),
        thousands(itinerary.apps)
    );
    let strides = rehearsal::strides(&waves(&strategy, &itinerary, |_| usize::MAX), itinerary.apps * RELEASES);
    let rehearsal = Rehearsal {
        name: proposal.name(),
        spec: &proposal.rollout.spec,
        policy: proposal.policy.as_ref(),
        strategy: &strategy,
        strides: &strides,
        release: Release::FailingIn(&[]),
        start,
    };
    let alone = rehearsal.play(copy(&fleet));
    ensure!(
        alone.status.phase == Phase::Healthy,
        "not even one release gets through, as `echelon simulate` shows without --commit-every: {}",
        alone.status.message
    );
    let branch = Branch::new(every, alone.took, &strategy, itinerary.apps);
    let commits = branch.measured_commits();
    let service = |(stage, it): (&Stage, Service)| StageService {
        name: stage.name.clone(),
        releases: it.releases,
        share: it.releases as f64 / commits as f64,
        arrived: it.arrived,
        mean_lead_seconds: it.mean_lead.map(|lead| lead.num_seconds()),
        longest_lead_seconds: it.longest_lead.map(|lead| lead.num_seconds()),
    };
    let mode = |mode| Mode {
        on_new_release: mode,
        own: mode == strategy.on_new_release,
        stages: strategy.stages.iter().zip(rehearsal.play_busy(copy(&fleet), branch, mode)).map(service).collect(),
    };
    let mut notes = assumptions(proposal, flags, &strategy, &strides);
    notes.extend((branch.commits_per_push > 1).then(|| {
        let (each, push) = (thousands(branch.commits_per_push as usize), wording::span(branch.time_of(branch.commits_per_push)));
        format!("commits are played {each} at a time, as one push every {push}, so a stage that takes less than that would fare otherwise")
    }));
    Ok(Report {
        rollout: proposal.name().to_owned(),
        clusters: itinerary.clusters,
        apps: itinerary.apps,
        commit_every_seconds: every.num_seconds(),
        commits,
        alone_seconds: alone.took.num_seconds(),
        modes: MODES.map(mode).into(),
        exact: branch.commits_per_push == 1 && strides.iter().all(|stride| *stride == rehearsal::Stride::EXACT),
        notes,
    })
}

pub fn draw(report: &Report, page: &mut Page) {
    let (commits, every) =
        (count(report.commits as usize, "commit"), span(TimeDelta::seconds(report.commit_every_seconds)));
    let fleet = count(report.clusters, "cluster");
    page.text(
        Line::toned(Tone::Strong, &report.rollout)
            .and(format!(": {commits}, one every {every}, on {fleet}, simulated")),
    );
    page.text(format!("On a quiet branch a release takes {}.", time(report.alone_seconds)));
    page.gap();
    let mut table = Table::new(&["ON NEW RELEASE", "STAGE", "RELEASES", "LEAD TIME", "LONGEST"]);
    for mode in &report.modes {
        let own = if mode.own { " (yours)" } else { "" };
        let mut name = Line::toned(Tone::Strong, format!("{:?}", mode.on_new_release)).and(own);
        for stage in &mode.stages {
            let share = format!("{} ({}%)", thousands(stage.releases as usize), percent(stage.share));
            let [mean, longest] = leads(stage, report.commits);
            table.row([std::mem::take(&mut name), (&stage.name).into(), share.into(), mean, longest]);
        }
    }
    page.table(table);
    page.gap();
    let key = "RELEASES are the commits that the stage passed by themselves. LEAD TIME is the mean from a commit until the stage has passed it, or a later release that holds it.";
    page.text(Line::toned(Tone::Faint, key));
    for note in &report.notes {
        page.hanging(Line::toned(Tone::Faint, "note: "), note.as_str());
    }
}

fn leads(stage: &StageService, commits: i64) -> [Line; 2] {
    match (stage.mean_lead_seconds.zip(stage.longest_lead_seconds), commits - stage.arrived) {
        (None, _) => [Line::toned(Tone::Bad, "starved"), Line::default()],
        (Some((mean, longest)), 0) => [time(mean).into(), time(longest).into()],
        (Some((mean, _)), lost) => {
            [time(mean).into(), Line::toned(Tone::Bad, format!("{} never arrived", thousands(lost as usize)))]
        }
    }
}

/// Never rounds a stage that got something down to nothing.
fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.01 { "<1".to_owned() } else { format!("{:.0}", share * 100.0) }
}

fn time(seconds: i64) -> String {
    wording::span(TimeDelta::seconds(seconds))
}

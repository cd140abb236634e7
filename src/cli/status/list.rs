//! Many rollouts, grouped by what they wait for. Those that need a person come first.

use serde::Serialize;

use super::report::Summary;
use crate::api::status::{Phase, WaitReason};
use crate::cli::output::{Line, Page, Table, Tone, span, thousands};
use crate::cli::prompt::Prompt;
use crate::cli::rollout::Rollout;
use crate::cli::wording;
use crate::model::Time;

#[derive(Serialize)]
pub struct List {
    items: Vec<Summary>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Failed,
    Misconfigured,
    Held,
    Approval,
    Paused,
    Foreign,
    RollingBack,
    UnderWay,
    Waiting,
    RolledBack,
    NotStarted,
    Healthy,
}

impl Group {
    fn of(summary: &Summary) -> Self {
        use WaitReason::{Approval, Configuration, PruneConfirmation, Resume, Retry, StepApproval};
        let Some(phase) = summary.phase else { return Self::Foreign };
        match (phase, summary.waiting_on.as_ref().map(|it| it.reason)) {
            (_, Some(Configuration)) => Self::Misconfigured,
            (Phase::Failed, _) => Self::Failed,
            (_, Some(Retry)) => Self::Held,
            (_, Some(Approval | StepApproval | PruneConfirmation)) => Self::Approval,
            (Phase::Paused, _) | (_, Some(Resume)) => Self::Paused,
            (Phase::RollingBack, _) => Self::RollingBack,
            (Phase::Progressing | Phase::Terminating, _) => Self::UnderWay,
            (Phase::Waiting, _) => Self::Waiting,
            (Phase::RolledBack, _) => Self::RolledBack,
            (Phase::Initial, _) => Self::NotStarted,
            (Phase::Healthy, _) => Self::Healthy,
        }
    }

    fn title(self) -> Line {
        let (tone, title) = match self {
            Self::Failed => (Tone::Bad, "Needs a person: failed"),
            Self::Misconfigured => (Tone::Bad, "Needs a person: misconfigured"),
            Self::Held => (Tone::Warn, "Needs a person: held until a retry"),
            Self::Approval => (Tone::Warn, "Needs a person: waiting for approval"),
            Self::Paused => (Tone::Warn, "Needs a person: paused"),
            Self::Foreign => (Tone::Warn, "In a phase that this echelon does not know"),
            Self::RollingBack => (Tone::Busy, "Rolling back"),
            Self::UnderWay => (Tone::Busy, "Under way"),
            Self::Waiting => (Tone::Busy, "Waiting"),
            Self::RolledBack => (Tone::Warn, "Rolled back"),
            Self::NotStarted => (Tone::Plain, "Not started"),
            Self::Healthy => (Tone::Good, "Healthy"),
        };
        Line::toned(tone, title)
    }
}

impl List {
    pub fn new(rollouts: &[Rollout], prompt: &Prompt) -> Self {
        let summaries = rollouts.iter().map(|it| Summary::new(it, prompt));
        let mut items: Vec<_> = summaries.collect();
        items.sort_by_cached_key(|it| (Group::of(it), it.namespace.clone(), it.name.clone()));
        Self { items }
    }

    pub fn items(&self) -> &[Summary] {
        &self.items
    }

    pub fn draw(&self, with_namespaces: bool, now: Time, page: &mut Page) {
        let mut table = Table::new(&[]).indented(2);
        for members in self.items.chunk_by(|a, b| Group::of(a) == Group::of(b)) {
            let Some(group) = members.first().map(Group::of) else {
                continue;
            };
            let size = format!(" ({})", thousands(members.len()));
            table.group(group.title().and(size));
            for summary in members {
                table.row(row(summary, with_namespaces, now));
            }
        }
        page.table(table);
    }
}

fn row(summary: &Summary, with_namespace: bool, now: Time) -> [Line; 5] {
    let name = match with_namespace {
        true => format!("{}/{}", summary.namespace, summary.name),
        false => summary.name.clone(),
    };
    let run = summary.run.as_ref();
    let since = summary.waiting_on.as_ref().map(|wait| wait.since);
    let since = since.or(run.map(|run| run.ended_at.unwrap_or(run.started_at)));
    let age = since.map(|since| span(now - since));
    [
        Line::toned(Tone::Strong, name),
        run.map(wording::revisions).unwrap_or_default().into(),
        summary.progress.clone().unwrap_or_default().into(),
        Line::toned(Tone::Faint, age.unwrap_or_default()),
        (&summary.message).into(),
    ]
}

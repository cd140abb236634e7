//! A run or an event in words. Everything here is plain text of bounded length: each sink keeps it so in its own format.

use url::Url;

use crate::api::notifier::{FollowedRollout, FollowedRun, NotifierEvent, QueuedEvent, RunState};
use crate::api::status::{Outcome, Pin, Run, StageState, StageStatus, TransitionKind};
use crate::model::Time;
use crate::quote::{clip, is_control};
use crate::view::wording::{self, count, short, thousands};
use crate::view::{Invocation, Rollout, links, next_steps};

const TEXT_BYTES: usize = 800;
const LINE_BYTES: usize = 200;
const LINK_BYTES: usize = 500;
const STAGES_SHOWN: usize = 12;
const CHANGES_SHOWN: usize = 4;
const COMMANDS_SHOWN: usize = 3;

#[derive(Clone, Default)]
pub struct Message {
    /// The same in a repeat.
    pub id: String,
    pub namespace: String,
    pub rollout: String,
    /// The rollout's.
    pub uid: String,
    pub run: u32,
    pub state: RunState,
    pub tone: Tone,
    pub title: String,
    pub text: String,
    pub pins: Vec<Pin>,
    /// A line for each stage.
    pub stages: Vec<String>,
    /// The line of the stage that the run is in.
    pub progress: Option<String>,
    /// The one that fits best comes first.
    pub commands: Vec<String>,
    /// The rollout's page.
    pub page: Option<String>,
    /// `None` for a message that stands for the whole run.
    pub occasion: Option<Occasion>,
}

#[derive(Clone)]
pub struct Occasion {
    /// `None` for a sample.
    pub event: Option<NotifierEvent>,
    pub at: Time,
    pub stage: Option<String>,
    pub cluster: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tone {
    #[default]
    Neutral,
    Good,
    NeedsPerson,
    Bad,
}

/// One source's step from the last good release.
pub struct Change {
    pub text: String,
    pub compare: Option<String>,
}

impl Message {
    /// All that the notifier itself remembers of a run. That is enough after its rollout has forgotten it.
    pub fn of_record(namespace: &str, rollout: &FollowedRollout, run: &FollowedRun, ui: Option<&Url>) -> Self {
        let (tone, predicate) = match run.state {
            RunState::UnderWay => (Tone::Neutral, "is under way"),
            RunState::Succeeded => (Tone::Good, "succeeded"),
            RunState::Failed => (Tone::Bad, "failed"),
            RunState::Superseded => (Tone::Neutral, "was superseded"),
            RunState::RollingBack => (Tone::Bad, "is being rolled back"),
            RunState::RolledBack => (Tone::Bad, "was rolled back"),
            RunState::RollbackFailed => (Tone::Bad, "could not be rolled back"),
            RunState::Abandoned => (Tone::Neutral, "is no longer followed"),
        };
        let text = match run.state {
            RunState::Abandoned => "its rollout was deleted or replaced, or this notifier no longer selects it",
            _ => "",
        };
        let page = ui.map(|ui| format!("{}/rollouts/{namespace}/{}", ui.as_str().trim_end_matches('/'), rollout.name));
        let message = Self {
            namespace: namespace.to_owned(),
            rollout: rollout.name.clone(),
            uid: rollout.uid.clone(),
            run: run.number,
            state: run.state,
            text: text.to_owned(),
            pins: run.pins.clone(),
            page,
            ..Self::default()
        };
        message.titled(tone, predicate)
    }

    /// Adds what the rollout's status says of the run now.
    pub fn with_status(mut self, rollout: &Rollout, run: &Run) -> Self {
        let lane = rollout.lane(run.number);
        self.commands = commands(rollout, run.number);
        let speaks = lane.is_some_and(|lane| lane.is_under_way() || self.state == RunState::RollingBack);
        self.text = match speaks || (lane.is_some() && !self.commands.is_empty()) {
            true => plain(rollout.status.message_of(run.number), TEXT_BYTES),
            false => plain(&wording::ending(run), TEXT_BYTES),
        };
        let Some(lane) = lane else {
            // The history keeps no stages, only which of them passed.
            let passed = run.timeline.iter().filter(|it| it.kind == TransitionKind::StagePassed);
            let lines = Vec::from_iter(passed.map(|it| plain(&it.message, LINE_BYTES)));
            self.stages = around(&lines, lines.len());
            return self;
        };
        let lines = Vec::from_iter(lane.stages.iter().map(stage_line));
        let current = lane.stages.iter().position(|stage| !stage.state.is_cleared());
        self.progress = current.and_then(|position| lines.get(position).cloned());
        self.stages = around(&lines, current.unwrap_or(lines.len()));
        match lane.wait_reason().filter(|_| lane.is_under_way()).and_then(wording::need) {
            Some(need) => self.titled(Tone::NeedsPerson, need),
            None => self,
        }
    }

    /// For a run that is under way: one line that stays the same until it ends, whatever it waits for.
    pub fn without_progress(self) -> Self {
        Self { progress: None, ..self }.titled(Tone::Neutral, "is under way")
    }

    /// One event of this run.
    pub fn about(self, event: &QueuedEvent) -> Self {
        let (tone, predicate) = match event.event {
            NotifierEvent::RunStarted => (Tone::Neutral, "started"),
            NotifierEvent::StagePassed => (Tone::Neutral, "passed a stage"),
            NotifierEvent::PersonNeeded => (Tone::NeedsPerson, "needs a person"),
            NotifierEvent::ClusterFailed => (Tone::Bad, "failed on a cluster"),
            NotifierEvent::RunFailed => (Tone::Bad, "failed"),
            NotifierEvent::RunSucceeded => (Tone::Good, "succeeded"),
            NotifierEvent::RunSuperseded => (Tone::Neutral, "was superseded"),
            NotifierEvent::RollbackStarted => (Tone::Bad, "is being rolled back"),
            // Its sentence says how many apps went back, which may be none.
            NotifierEvent::RolledBack => (Tone::Neutral, "has ended its rollback"),
            NotifierEvent::RollbackFailed => (Tone::Bad, "could not be rolled back"),
            NotifierEvent::RequestAccepted => (Tone::Neutral, "took a request"),
        };
        let (stage, cluster) = (event.stage.clone(), event.cluster.clone());
        let message = Self {
            id: format!("{}-{}-{}", event.uid, event.number, event.at.timestamp()),
            text: plain(&event.message, TEXT_BYTES),
            commands: event.commands.clone(),
            occasion: Some(Occasion { event: Some(event.event), at: event.at, stage, cluster }),
            ..self
        };
        message.titled(tone, predicate)
    }

    /// What `echelon notify test` sends.
    pub fn sample(namespace: &str, notifier: &str, id: String, now: Time) -> Self {
        Self {
            uid: id.clone(),
            id,
            namespace: namespace.to_owned(),
            state: RunState::Succeeded,
            title: format!("A test of the notifier {namespace}/{notifier}"),
            text: "Someone ran echelon notify test. No release is concerned.".to_owned(),
            occasion: Some(Occasion { event: None, at: now, stage: None, cluster: None }),
            ..Self::default()
        }
    }

    pub fn is_sample(&self) -> bool {
        self.occasion.as_ref().is_some_and(|occasion| occasion.event.is_none())
    }

    /// The title and the text, for a place that has one line.
    pub fn line(&self) -> String {
        match self.text.strip_prefix(self.headline()) {
            Some(rest) => format!("{}{rest}", self.title),
            None if self.text.is_empty() => self.title.clone(),
            None => format!("{}. {}", self.title, self.text),
        }
    }

    /// The title without the rollout's name.
    pub fn headline(&self) -> &str {
        self.title.split_once(": ").map_or(&self.title, |(_, headline)| headline)
    }

    pub fn changes(&self) -> Vec<Change> {
        let change = |pin: &Pin| {
            let location = links::location(&pin.repository).filter(|_| pin.chart.is_empty());
            let source = location.map(|(_, path)| path).unwrap_or(if pin.chart.is_empty() {
                &pin.repository
            } else {
                &pin.chart
            });
            let from = pin.from.as_deref().map(|from| format!("{} → ", short(from))).unwrap_or_default();
            Change {
                text: plain(&format!("{}: {from}{}", plain(source, LINE_BYTES / 2), short(&pin.revision)), LINE_BYTES),
                compare: links::compare(pin).filter(|link| link.len() <= LINK_BYTES),
            }
        };
        released(&self.pins).take(CHANGES_SHOWN).map(change).collect()
    }

    fn titled(self, tone: Tone, predicate: &str) -> Self {
        let subject = if self.run == 0 { "the rollout".to_owned() } else { format!("run {}", self.run) };
        Self { tone, title: format!("{}/{}: {subject} {predicate}", self.namespace, self.rollout), ..self }
    }
}

/// The pins that a run changes, or all if none is known to.
pub fn released(pins: &[Pin]) -> impl Iterator<Item = &Pin> {
    let changes_any = pins.iter().any(|pin| pin.from.is_some());
    pins.iter().filter(move |pin| pin.from.is_some() || !changes_any)
}

pub fn state_of(rollout: &Rollout, run: &Run) -> RunState {
    match (&run.rollback, run.outcome) {
        (Some(back), _) if back.ended_at.is_none() && rollout.lane(run.number).is_some() => RunState::RollingBack,
        (Some(back), _) if back.failed > 0 => RunState::RollbackFailed,
        (Some(back), _) if back.returned > 0 => RunState::RolledBack,
        (_, None) => RunState::UnderWay,
        (_, Some(Outcome::Succeeded)) => RunState::Succeeded,
        (_, Some(Outcome::Failed)) => RunState::Failed,
        (_, Some(Outcome::Superseded)) => RunState::Superseded,
    }
}

/// What `echelon status` suggests for this run. Each names its namespace, since the reader's own is not known.
pub fn commands(rollout: &Rollout, run: u32) -> Vec<String> {
    let invocation = Invocation { program: "echelon", kubeconfig: None, context: None, namespace: String::new() };
    let of_run = format!(" --run {run} ");
    let all = next_steps::commands(rollout, &invocation).into_iter();
    all.filter(|command| command.contains(&of_run)).take(COMMANDS_SHOWN).collect()
}

/// On one line, and cut short.
pub fn plain(text: &str, bytes: usize) -> String {
    clip(text.replace(is_control, " "), bytes)
}

/// `prod: 37 of 120 clusters`.
fn stage_line(stage: &StageStatus) -> String {
    let total = if stage.quota == 0 { stage.matched } else { stage.quota };
    let progress = format!("{} of {}", thousands(stage.done as usize), count(total as usize, "cluster"));
    let mut words = match stage.state {
        StageState::Pending => "not begun".to_owned(),
        StageState::Progressing => progress,
        StageState::Baking => format!("{progress}, baking"),
        StageState::Passed => format!("passed on {}", count(stage.done as usize, "cluster")),
        StageState::Unchanged => "unchanged".to_owned(),
        StageState::Empty => "no clusters".to_owned(),
        StageState::Skipped => "skipped".to_owned(),
        StageState::Failed => format!("stopped at {progress}"),
    };
    words.extend((stage.failed > 0).then(|| format!(", {} failed", thousands(stage.failed as usize))));
    format!("{}: {words}", plain(&stage.title(), LINE_BYTES / 2))
}

/// The lines near this position, and how many are left out on each side.
fn around(lines: &[String], position: usize) -> Vec<String> {
    let start = position.saturating_sub(STAGES_SHOWN / 2).min(lines.len().saturating_sub(STAGES_SHOWN));
    let later = lines.len().saturating_sub(start + STAGES_SHOWN);
    let before = (start > 0).then(|| count(start, "earlier stage"));
    let after = (later > 0).then(|| count(later, "later stage"));
    before.into_iter().chain(lines.iter().skip(start).take(STAGES_SHOWN).cloned()).chain(after).collect()
}

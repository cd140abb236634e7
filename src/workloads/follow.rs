//! The task that follows one app's workloads: read, report, write, and again.
//!
//! It polls. A watch cannot say how fresh it is, goes silent unnoticed, and takes a connection for
//! each kind, while an app is followed only for the minutes that it is in flight.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::argocd::Writer;
use crate::model::{Reading, Time, Workload, WorkloadAction};

use super::member::{Failure, Member};
use super::survey::{Question, Survey};

/// The pause between readings doubles while nothing changes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const PAUSE_AFTER_TROUBLE: Duration = Duration::from_secs(2);

pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// What the latest plan wants. Any change brings the next reading forward.
#[derive(Clone, PartialEq)]
pub struct Orders {
    pub fresh_after: Time,
    /// Argo CD watches the member, so news of the app is a hint that a workload has changed.
    pub app_version: u64,
    pub writer: Writer,
    pub actions: Vec<WorkloadAction>,
}

pub struct Follower {
    member: Option<Arc<Member>>,
    question: Question,
    orders: watch::Sender<Orders>,
    reading: watch::Receiver<Option<Reading>>,
    task: JoinHandle<()>,
}

impl Follower {
    pub fn start(member: Option<Arc<Member>>, question: Question, orders: Orders, wake: Wake) -> Self {
        let (orders, incoming) = watch::channel(orders);
        let (outgoing, reading) = watch::channel(None);
        let task = Task {
            question: question.clone(),
            orders: incoming,
            reading: outgoing,
            wake,
            announced: None,
            known: Vec::new(),
            write_error: None,
        };
        Self { task: tokio::spawn(task.run(member.clone())), member, question, orders, reading }
    }

    pub fn asks(&self, member: Option<&Arc<Member>>, question: &Question) -> bool {
        self.member.as_ref().map(Arc::as_ptr) == member.map(Arc::as_ptr) && self.question == *question
    }

    pub fn order(&self, orders: Orders) {
        if *self.orders.borrow() != orders {
            self.orders.send_replace(orders);
        }
    }

    pub fn call_off(&self) {
        self.orders.send_if_modified(|orders| !std::mem::take(&mut orders.actions).is_empty());
    }

    pub fn reading(&self) -> Option<Reading> {
        self.reading.borrow().clone()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Task {
    question: Question,
    orders: watch::Receiver<Orders>,
    reading: watch::Sender<Option<Reading>>,
    wake: Wake,
    /// The `read_at` of the last reading that the planner was woken for.
    announced: Option<Time>,
    /// From the last reading that worked.
    known: Vec<Workload>,
    write_error: Option<String>,
}

enum Round {
    Quiet,
    Busy,
    Trouble,
}

impl Task {
    async fn run(mut self, member: Option<Arc<Member>>) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            self.orders.mark_unchanged();
            pause = match self.round(member.as_deref()).await {
                Round::Busy => SHORTEST_PAUSE,
                Round::Quiet => LONGEST_PAUSE.min(pause * 2),
                Round::Trouble => PAUSE_AFTER_TROUBLE,
            };
            sleep(SHORTEST_PAUSE).await;
            let rest = pause.saturating_sub(SHORTEST_PAUSE);
            if let Ok(Err(_)) = timeout(rest, self.orders.changed()).await {
                return;
            }
        }
    }

    async fn round(&mut self, member: Option<&Member>) -> Round {
        let read_at = Utc::now();
        let Some(member) = member else {
            let app = &self.question.owner.app;
            let problem = format!("no cluster secret matches the destination of {app}: add one");
            return self.report_trouble(read_at, problem);
        };
        let survey = match Survey::take(member, &self.question).await {
            Ok(survey) => survey,
            Err(problem) => return self.report_trouble(read_at, member.says(&problem)),
        };
        let notes = survey.notes.iter().map(|note| member.says(note));
        let mut reading = Reading {
            read_at,
            workloads: self.workloads(&survey),
            notes: notes.collect(),
            read_error: None,
            write_error: self.write_error.clone(),
        };
        let changed = self.publish(reading.clone());

        let outcome = self.act(member, &survey).await;
        self.write_error = outcome.clone().err().map(|problem| member.says(&problem));
        reading.write_error.clone_from(&self.write_error);
        self.publish(reading);
        match outcome {
            Err(_) => Round::Trouble,
            Ok(wrote) if wrote || changed => Round::Busy,
            Ok(_) => Round::Quiet,
        }
    }

    fn workloads(&mut self, survey: &Survey) -> Vec<Workload> {
        let mut workloads = survey.workloads(Utc::now());
        for new in &mut workloads {
            let unchanged = self.known.iter().find(|old| {
                (&old.object, &old.template, old.state, old.step) == (&new.object, &new.template, new.state, new.step)
            });
            new.since = unchanged.map_or(new.since, |old| old.since);
        }
        self.known.clone_from(&workloads);
        workloads
    }

    /// Tries every action, whatever becomes of the others. True if there is news to read.
    async fn act(&self, member: &Member, survey: &Survey) -> Result<bool, String> {
        let actions = self.orders.borrow().actions.clone();
        let tidying = survey.lapsed_suspensions(&self.question.owner.app);
        let mut written = HashSet::new();
        let mut refusal = None;
        for action in actions.iter().chain(&tidying) {
            let stands = tidying.contains(action) || self.orders.borrow().actions.contains(action);
            // A second write would rest on what was read before the first.
            if !stands || written.contains(&action.object) {
                continue;
            }
            match self.carry_out(member, survey, action).await {
                Ok(true) => drop(written.insert(&action.object)),
                Ok(false) => {}
                Err(problem) => refusal = refusal.or(Some(problem)),
            }
        }
        refusal.map_or(Ok(!written.is_empty()), Err)
    }

    async fn carry_out(&self, member: &Member, survey: &Survey, action: &WorkloadAction) -> Result<bool, String> {
        let Some(write) = survey.write_for(action)? else {
            return Ok(false);
        };
        let account = match self.orders.borrow().writer.clone() {
            Writer::Cluster => None,
            Writer::Account(account) => Some(account),
            Writer::Nobody(why) => return Err(format!("cannot write to {}: {why}", write.object)),
        };
        match member.patch(&write.path, &write.patch, account.as_deref()).await {
            Ok(()) => tracing::info!(
                cluster = member.name(),
                app = action.app,
                object = %write.object,
                verb = ?action.verb,
                "wrote to a workload"
            ),
            // The next round decides again, for the same template and step.
            Err(Failure::Conflict | Failure::NotFound) => {}
            Err(failure) => return Err(format!("cannot write to {}: {failure}", write.object)),
        }
        Ok(true)
    }

    fn report_trouble(&mut self, read_at: Time, problem: String) -> Round {
        self.publish(Reading {
            read_at,
            workloads: Vec::new(),
            notes: Vec::new(),
            read_error: Some(problem),
            write_error: self.write_error.clone(),
        });
        Round::Trouble
    }

    /// True if it says something new.
    fn publish(&mut self, reading: Reading) -> bool {
        let read_at = reading.read_at;
        let before = self.reading.send_replace(Some(reading.clone()));
        let changed = before.map(|before| Reading { read_at, ..before }) != Some(reading);
        let fresh_after = self.orders.borrow().fresh_after;
        let newly_fresh = self.announced < Some(fresh_after) && fresh_after <= read_at;
        if changed || newly_fresh {
            self.announced = Some(read_at);
            (self.wake)();
        }
        changed
    }
}

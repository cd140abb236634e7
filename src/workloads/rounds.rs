//! The task that follows one app's workloads: survey, list if need be, report, write, wait.
//!
//! Separate watches are not ordered: a Rollout's may be ahead of its pods'. So a watch only says when to look.
//! Apart from the counts of pods, whatever is reported or written comes from a list of everything.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::attempts::{Attempts, Outcome};
use super::follow::Orders;
use super::member::{Failure, Member};
use super::object::Write;
use super::outlet::{Outlet, outline};
use super::stock::Stock;
use super::survey::{Question, Survey};
use crate::argocd::Writer;
use crate::model::{Reading, Time, Workload, WorkloadAction};

/// Events come in bursts, and are gathered for this long. A survey of many pods gets a longer rest.
const SHORTEST_GATHERING: Duration = Duration::from_millis(3);
const LONGEST_GATHERING: Duration = Duration::from_millis(100);
/// An app whose workloads never stand still is listed once in this time, after a burst of [`BURST`] lists.
const LIST_COST: Duration = Duration::from_millis(200);
const BURST: u32 = 25;

pub struct Rounds {
    stock: Stock,
    orders: watch::Receiver<Orders>,
    outlet: Outlet,
    attempts: Attempts,
    listed: Option<Listed>,
    /// From the last list that worked.
    known: Vec<Workload>,
    /// When the lists so far will have been paid for, at [`LIST_COST`] each.
    paid_at: Instant,
    probe_at: Instant,
}

/// The last list of everything.
struct Listed {
    began: Time,
    question: Question,
    outline: Reading,
    is_before_a_write: bool,
}

/// What the ordered actions need, going by one survey.
#[derive(Default)]
struct Needs<'a> {
    due: Vec<(&'a WorkloadAction, Write)>,
    /// When the first of the others may be made.
    next: Option<Instant>,
    problem: Option<String>,
}

impl Rounds {
    pub fn new(member: Arc<Member>, orders: watch::Receiver<Orders>, outlet: Outlet) -> Self {
        Self {
            probe_at: member.next_probe(),
            stock: Stock::new(member),
            orders,
            outlet,
            attempts: Attempts::default(),
            listed: None,
            known: Vec::new(),
            paid_at: Instant::now(),
        }
    }

    pub async fn run(mut self) {
        loop {
            let orders = self.orders.borrow_and_update().clone();
            self.attempts.keep(&orders.actions);
            let began = Instant::now();
            let survey = Survey::take(&orders.question, &self.stock);
            let (reading, needs) = (self.reading(&survey), self.needs(&orders, &survey));
            let cost = began.elapsed();
            if survey.is_partial || !needs.due.is_empty() || self.is_outdated(&orders, &reading) {
                self.list_and_write(&orders, survey).await;
                continue;
            }
            self.publish(&orders, reading, needs.problem);
            let fresh_at = (orders.fresh_after - Utc::now()).to_std().ok().map(|left| Instant::now() + left);
            let alarms = [needs.next, self.stock.due(), fresh_at];
            if !self.wait(alarms.into_iter().flatten().min(), cost).await {
                return;
            }
        }
    }

    /// Whether `reading`, which is from the watches, may not be published without a list.
    fn is_outdated(&self, orders: &Orders, reading: &Reading) -> bool {
        let Some(listed) = self.listed.as_ref().filter(|listed| listed.question == orders.question) else {
            return true;
        };
        (listed.began < orders.fresh_after && orders.fresh_after <= Utc::now())
            || (listed.is_before_a_write && orders.actions.is_empty())
            || self.stock.due().is_some_and(|due| due <= Instant::now())
            || (reading.read_error.is_none() && outline(reading) != listed.outline)
    }

    async fn list_and_write(&mut self, orders: &Orders, survey: Survey) {
        let survey = self.list(&orders.question, survey).await;
        // An action that came during the list is decided on that list too, and saves another.
        let actions = self.orders.borrow().actions.clone();
        let orders = &Orders { actions, ..orders.clone() };
        let (reading, needs) = (self.reading(&survey), self.needs(orders, &survey));
        self.publish(orders, reading, needs.problem);
        for (action, write) in needs.due {
            self.write(orders, action, &write).await;
        }
    }

    /// `survey` says what to list first. What that shows may call for more, such as the pods of a workload.
    async fn list(&mut self, question: &Question, mut survey: Survey) -> Survey {
        self.paid_at = self.paid_at.max(Instant::now()) + LIST_COST;
        if let Some(turn) = self.paid_at.checked_sub(LIST_COST * BURST).filter(|turn| Instant::now() < *turn) {
            sleep_until(turn).await;
        }
        let (began, mut fetched) = (Utc::now(), Vec::new());
        loop {
            survey.sources.retain(|source| !fetched.contains(source));
            let wanted = std::mem::take(&mut survey.sources);
            self.stock.fetch(&wanted).await;
            fetched.extend(wanted);
            survey = Survey::take(question, &self.stock);
            if survey.sources.iter().all(|source| fetched.contains(source)) {
                break;
            }
        }
        self.stock.keep(&survey.sources);
        let reading = self.reading(&survey);
        let outline = outline(&reading);
        if reading.read_error.is_none() {
            self.known = reading.workloads;
        }
        self.listed = Some(Listed { began, question: question.clone(), outline, is_before_a_write: false });
        survey
    }

    fn reading(&self, survey: &Survey) -> Reading {
        survey.reading(Utc::now(), &self.known)
    }

    fn publish(&mut self, orders: &Orders, reading: Reading, write_error: Option<String>) {
        let Some(listed) = &self.listed else {
            return;
        };
        let says = |message: String| self.stock.member().says(&message);
        let reading = Reading {
            read_at: listed.began,
            is_quiet: !listed.is_before_a_write,
            notes: reading.notes.into_iter().map(says).collect(),
            read_error: reading.read_error.map(says),
            write_error: write_error.map(says),
            ..reading
        };
        self.outlet.publish(&orders.question, reading);
    }

    /// No action keeps another from being tried.
    fn needs<'a>(&self, orders: &'a Orders, survey: &Survey) -> Needs<'a> {
        let mut needs = Needs::default();
        for action in &orders.actions {
            let problem = match (survey.write_for(action), &orders.writer) {
                (Ok(None), _) => None,
                (Err(problem), _) => Some(problem),
                (Ok(Some(write)), Writer::Nobody(why)) => Some(format!("cannot write to {}: {why}", write.object)),
                (Ok(Some(write)), _) => {
                    let refusal = self.attempts.refusal(action, &write);
                    match self.attempts.held_until(action, &write) {
                        Some(at) => needs.next = Some(needs.next.map_or(at, |next| next.min(at))),
                        // A second write to one object would rest on what was read before the first.
                        None if needs.due.iter().any(|(_, first)| first.object == write.object) => {}
                        None => needs.due.push((action, write)),
                    }
                    refusal
                }
            };
            needs.problem = needs.problem.or(problem);
        }
        needs
    }

    async fn write(&mut self, orders: &Orders, action: &WorkloadAction, write: &Write) {
        let stands = || {
            let latest = self.orders.borrow();
            latest.actions.contains(action) && latest.question == orders.question && latest.writer == orders.writer
        };
        let account = match &orders.writer {
            Writer::Account(account) => Some(account.as_str()),
            Writer::Cluster => None,
            Writer::Nobody(_) => return,
        };
        let member = self.stock.member();
        let outcome = match member.patch(&write.path(), &write.patch, account, stands).await {
            Ok(()) => {
                let (cluster, app, object, verb) = (member.name(), &action.app, &write.object, &action.verb);
                tracing::info!(cluster, app, %object, ?verb, "wrote to a workload");
                Outcome::Written
            }
            Err(Failure::Withdrawn) => return,
            Err(Failure::Conflict | Failure::NotFound) => Outcome::Overtaken,
            Err(failure) => Outcome::Refused(format!("cannot write to {}: {failure}", write.object)),
        };
        self.attempts.record(action, write, outcome);
        // Even one that was not answered may have landed.
        self.listed.iter_mut().for_each(|listed| listed.is_before_a_write = true);
    }

    /// False once there is nobody left to follow for. `cost` is that of a survey.
    async fn wait(&mut self, alarm: Option<Instant>, cost: Duration) -> bool {
        tokio::select! {
            changed = self.orders.changed() => return changed.is_ok(),
            news = self.stock.news() => {
                self.stock.take_in(news).await;
                let gathered = Instant::now() + (cost * 10).clamp(SHORTEST_GATHERING, LONGEST_GATHERING);
                while Instant::now() < gathered && let Ok(news) = timeout_at(gathered, self.stock.news()).await {
                    self.stock.take_in(news).await;
                }
            }
            () = sleep_until(alarm.unwrap_or(self.probe_at)), if alarm.is_some() => {}
            () = sleep_until(self.probe_at) => self.probe().await,
        }
        true
    }

    /// A watch can fall silent without ending, and only a list can tell.
    async fn probe(&mut self) {
        let turn = self.stock.member().take_probe_turn();
        self.probe_at = turn.err().unwrap_or_else(|| self.stock.member().next_probe());
        if let Some(source) = self.stock.longest_unheard().filter(|_| turn.is_ok()) {
            self.stock.fetch(&[source]).await;
        }
    }
}

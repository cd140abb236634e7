//! A worker's hold on the task that follows one app: orders go in, and readings come out.

use std::sync::{Arc, Weak};

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::member::Member;
use super::outlet::{Outlet, Wake};
use super::rounds::Rounds;
use super::survey::Question;
use crate::argocd::Writer;
use crate::model::{Reading, Time, WorkloadAction};

/// What the latest plan wants.
#[derive(Clone, PartialEq)]
pub struct Orders {
    pub question: Question,
    pub fresh_after: Time,
    pub writer: Writer,
    pub actions: Vec<WorkloadAction>,
}

/// The app's cluster, or why it has none.
pub type Way = Result<Arc<Member>, String>;

pub struct Follower {
    way: Result<Weak<Member>, String>,
    orders: watch::Sender<Orders>,
    reading: watch::Sender<Option<Reading>>,
    task: JoinHandle<()>,
}

impl Follower {
    pub fn start(way: Way, orders: Orders, wake: Wake) -> Self {
        let (orders, incoming) = watch::channel(orders);
        let reading = watch::Sender::new(None);
        let outlet = Outlet::new(reading.clone(), incoming.clone(), wake);
        let (way, task) = match way {
            Ok(member) => (Ok(Arc::downgrade(&member)), tokio::spawn(Rounds::new(member, incoming, outlet).run())),
            Err(problem) => (Err(problem.clone()), tokio::spawn(report(problem, incoming, outlet))),
        };
        Self { way, orders, reading, task }
    }

    pub fn goes(&self, way: &Way) -> bool {
        self.way.as_ref().map(Weak::as_ptr) == way.as_ref().map(Arc::as_ptr)
    }

    /// The reading is corrected here and not by the task, since the next plan may come before the task has run.
    pub fn order(&self, orders: Orders) {
        if *self.orders.borrow() == orders {
            return;
        }
        let (is_same_question, asks_for_writes) =
            (self.orders.borrow().question == orders.question, !orders.actions.is_empty());
        self.orders.send_replace(orders);
        self.reading.send_modify(|reading| match reading {
            Some(reading) if is_same_question => reading.is_quiet &= !asks_for_writes,
            // The answer to another question would pass for a fresh one.
            _ => *reading = None,
        });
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

/// Answers every order with the same problem.
async fn report(problem: String, mut orders: watch::Receiver<Orders>, mut outlet: Outlet) {
    loop {
        let Orders { question, fresh_after, .. } = orders.borrow_and_update().clone();
        let read_at = fresh_after.max(chrono::Utc::now());
        let reading = Reading { read_at, is_quiet: true, read_error: Some(problem.clone()), ..Reading::default() };
        outlet.publish(&question, reading);
        if orders.changed().await.is_err() {
            return;
        }
    }
}

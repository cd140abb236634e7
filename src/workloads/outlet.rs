//! Hands readings to the worker, and wakes it for those that say something new.

use std::sync::Arc;

use tokio::sync::watch;

use super::follow::Orders;
use super::survey::Question;
use crate::model::{Census, Reading, Time, Workload};

pub type Wake = Arc<dyn Fn(Change) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// Pods have come or gone, and no workload has become ready or unready by it.
    Counts,
    /// Anything that a step may be waiting for.
    Progress,
}

pub struct Outlet {
    reading: watch::Sender<Option<Reading>>,
    orders: watch::Receiver<Orders>,
    wake: Wake,
    /// The `read_at` of the last reading that the worker was woken for without delay.
    announced: Option<Time>,
}

impl Outlet {
    pub fn new(reading: watch::Sender<Option<Reading>>, orders: watch::Receiver<Orders>, wake: Wake) -> Self {
        Self { reading, orders, wake, announced: None }
    }

    /// The orders may have changed while it was being read, so it is held against the latest.
    pub fn publish(&mut self, question: &Question, mut reading: Reading) {
        let (read_at, mut change) = (reading.read_at, None);
        self.reading.send_modify(|published| {
            let orders = self.orders.borrow();
            if orders.question != *question {
                return;
            }
            reading.is_quiet &= orders.actions.is_empty();
            let is_newly_fresh = self.announced < Some(orders.fresh_after) && orders.fresh_after <= read_at;
            change = match published.take() {
                Some(before) if !is_newly_fresh => between(&Reading { read_at, ..before }, &reading),
                _ => Some(Change::Progress),
            };
            *published = Some(reading);
        });
        if change == Some(Change::Progress) {
            self.announced = Some(read_at);
        }
        if let Some(change) = change {
            (self.wake)(change);
        }
    }
}

fn between(before: &Reading, after: &Reading) -> Option<Change> {
    let readiness = |workload: &Workload| (workload.pods.are_lacking(), workload.is_whole());
    let is_as_ready = before.workloads.iter().map(readiness).eq(after.workloads.iter().map(readiness));
    let change = if is_as_ready && outline(before) == outline(after) { Change::Counts } else { Change::Progress };
    (before != after).then_some(change)
}

/// All of a reading but its pods.
pub fn outline(reading: &Reading) -> Reading {
    let mut outline = reading.clone();
    for workload in outline.workloads.iter_mut().chain(&mut outline.strays) {
        workload.pods = Census::default();
    }
    outline
}

//! The simulated fleet behind the page: its clock, and the controls that a person has over it.

pub mod api;

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use chrono::TimeDelta;
use tokio::sync::watch;

use super::order::Fields;
use crate::cli::client::Session;
use crate::cli::client::fleet::USUAL_ARGOCD_NAMESPACE;
use crate::model::Time;
use crate::sim::rehearsal::live::{Live, Push};
use crate::task::off_thread;

/// Simulated seconds in a real one.
pub const SPEEDS: [i32; 4] = [0, 1, 30, 300];
const FIRST_SPEED: i32 = 30;
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Time,
    pub speed: i32,
}

#[derive(Clone)]
pub struct Simulation {
    live: Arc<Mutex<Live>>,
    /// It is sent after whatever may have changed the world.
    clock: watch::Sender<Clock>,
}

impl Simulation {
    pub fn start(live: Live) -> Self {
        let clock = watch::Sender::new(Clock { now: live.now(), speed: FIRST_SPEED });
        let live = Arc::new(Mutex::new(live));
        tokio::spawn(keep_time(Arc::downgrade(&live), clock.clone()));
        Self { live, clock }
    }

    /// It reads and acts as on a real cluster, so the page has no second path for a simulation.
    pub fn session(&self) -> Session {
        Session::within(kube::Client::new(api::router(self.clone()), USUAL_ARGOCD_NAMESPACE), "the simulated fleet")
    }

    pub fn clock(&self) -> Clock {
        *self.clock.borrow()
    }

    /// Returns what was done, in words.
    pub async fn steer(&self, fields: &Fields) -> Result<String> {
        if let Some(speed) = fields.number("speed")? {
            ensure!(SPEEDS.contains(&speed), "the field speed must be one of {SPEEDS:?}");
            self.clock.send_modify(|clock| clock.speed = speed);
            return Ok(String::new());
        }
        let (push, words) = match fields.get("push") {
            Some("good") => (Push::Good, "a good release"),
            Some("bad") => (Push::Bad, "whose pods crash"),
            _ => bail!("the field push must be good or bad"),
        };
        let rollout = fields.get("name").map(str::to_owned);
        let version = self.with(move |live| live.push(push, rollout.as_deref())).await?;
        Ok(format!("Pushed {version}, {words}, to {}.", fields.get("name").unwrap_or("every rollout")))
    }

    pub(super) async fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Live) -> T + Send + 'static) -> T {
        let live = self.live.clone();
        off_thread(move || work(&mut live.lock().unwrap_or_else(PoisonError::into_inner))).await
    }
}

/// If the fleet is too large for the speed, the clock runs slower, and the page still gets its turns.
async fn keep_time(live: Weak<Mutex<Live>>, clock: watch::Sender<Clock>) {
    let mut last = Instant::now();
    while let Some(live) = live.upgrade() {
        let simulation = Simulation { live, clock: clock.clone() };
        let passed = TimeDelta::from_std(last.elapsed().min(TICK * 5)).unwrap_or_default();
        let length = passed * simulation.clock().speed;
        last = Instant::now();
        let advance = move |live: &mut Live| {
            let began = Instant::now();
            live.advance(length, || began.elapsed() < TICK * 2);
            live.now()
        };
        let now = simulation.with(advance).await;
        clock.send_modify(|clock| clock.now = now);
        tokio::time::sleep(TICK).await;
    }
}

//! Draws each address once for all who look at it, and sends each of them the parts that have changed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::response::sse::Event;
use futures::Stream;
use http::StatusCode;
use serde::Serialize;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::address::Address;
use super::door::Refusal;
use super::gather::Source;
use super::screens::Screen;

pub const MOST_VIEWERS: usize = 500;
/// The page takes a longer silence for a lost connection.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// Screens show times in seconds.
const TICK: Duration = Duration::from_secs(1);
const BETWEEN_DRAWINGS: Duration = Duration::from_millis(200);

type Channel = watch::Sender<Arc<Screen>>;

#[derive(Clone)]
pub struct Broadcast {
    source: Arc<Source>,
    channels: Arc<Mutex<HashMap<Address, Channel>>>,
    seats: Arc<Semaphore>,
}

/// Every part in order. One without HTML is as the viewer has it.
#[derive(Serialize)]
struct Update<'a> {
    title: &'a str,
    parts: Vec<(&'a str, Option<&'a str>)>,
}

impl Broadcast {
    pub fn new(source: Arc<Source>) -> Self {
        Self { source, channels: Arc::default(), seats: Arc::new(Semaphore::new(MOST_VIEWERS)) }
    }

    /// A viewer who reads slowly misses drawings, and nothing queues up for them.
    pub fn join(&self, address: Address) -> Result<impl Stream<Item = Result<Event, axum::Error>> + use<>, Refusal> {
        let full =
            (StatusCode::SERVICE_UNAVAILABLE, "Too many pages are open. This one goes on when another is closed.");
        let seat = self.seats.clone().try_acquire_owned().map_err(|_| full)?;
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        let channel = channels.entry(address.clone()).or_insert_with(|| {
            let channel = Channel::default();
            tokio::spawn(self.clone().keep_drawing(address, channel.clone()));
            channel
        });
        let start = (channel.subscribe(), Arc::<Screen>::default(), seat);
        Ok(futures::stream::unfold(start, async |(mut screens, sent, seat)| {
            let screen = screens.wait_for(|screen| *screen != sent).await.ok()?.clone();
            let parts =
                screen.parts.iter().map(|part| (&*part.id, (!sent.parts.contains(part)).then_some(&*part.html)));
            let event = Event::default().json_data(Update { title: &screen.title, parts: parts.collect() });
            Some((event, (screens, screen, seat)))
        }))
    }

    async fn keep_drawing(self, address: Address, channel: Channel) {
        let mut changes = self.source.mirror.changes();
        loop {
            let began = Instant::now();
            changes.mark_unchanged();
            let screen = Arc::new(self.source.draw(&address).await);
            channel.send_if_modified(|shown| std::mem::replace(shown, screen) != *shown);
            tokio::select! {
                _ = changes.changed() => sleep_until(began + BETWEEN_DRAWINGS).await,
                () = sleep(TICK) => {}
                () = channel.closed() => {}
            }
            // Under the lock, so that nobody joins a channel that is about to end.
            let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
            if channel.receiver_count() == 0 {
                channels.remove(&address);
                return;
            }
        }
    }
}

//! One list and watch, kept up for ever.
//!
//! kube's `watcher` does not say when a watch has been resumed, and on a quiet resource no event
//! does either. Plans must stop while a cache may be stale and go on once it is not, so this does.
//!
//! Nor does anything say that etcd was restored from a backup: the server accepts a watch from a
//! revision that it has not reached, and is silent. So a feed resumes unasked only after a watch
//! that ran its whole length.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::cache::{Cache, FeedId, Listed};
use super::fitness::Doubts;
use crate::argocd::Application;
use crate::hub::{self, Call, Hub, HubError, Identity, Kind};
use crate::task::backoff;
use crate::telemetry::Health;

/// The server ends each watch after about this long, so one that outlasts it is a dead connection.
const WATCH_LENGTH: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(5);
/// Nothing marks the end of the events that were missed, so a resumed watch is given time for them.
pub const CATCH_UP: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// Of something that echelon does without.
const OPTIONAL_RETRY: Duration = Duration::from_secs(300);
/// An event that has taken this long to come was not waiting to be read.
const LULL: Duration = Duration::from_millis(1);
/// After this many events, the rollout that one of them woke gets the thread.
const BURST: u32 = 8;

pub struct Feed {
    id: FeedId,
    hub: Hub,
    cache: Arc<Cache>,
    health: Health,
    doubts: Doubts,
    /// The resourceVersion that the cache has reached.
    position: String,
    must_list: bool,
    /// The latest watch has brought something, if only a bookmark.
    has_heard: bool,
    /// It has, and ran its whole length.
    is_unbroken: bool,
    failures: u32,
}

#[derive(Deserialize)]
struct WatchEvent<'a, T> {
    #[serde(rename = "type")]
    kind: &'a str,
    object: T,
}

impl Feed {
    /// From this call on, nothing that depends on the feed is planned until it has listed.
    pub fn new(id: FeedId, hub: Hub, cache: Arc<Cache>, health: Health, doubts: Doubts) -> Self {
        cache.set_live(&id, false);
        health.fail(&id.to_string(), "not listed yet");
        Self {
            id,
            hub,
            cache,
            health,
            doubts,
            position: String::new(),
            must_list: true,
            has_heard: false,
            is_unbroken: false,
            failures: 0,
        }
    }

    pub async fn run(mut self) {
        loop {
            let began = Instant::now();
            let ended = self.follow().await;
            // The server ends the watches of a kind whose CRD has changed.
            if !self.is_unbroken && self.id.kind.group == Kind::ROLLOUT.group {
                self.doubts.crds.notify_one();
            }
            match ended {
                // A proxy that ends every watch at once must not be asked without a pause.
                Ok(()) => sleep_until(began + FIRST_RETRY).await,
                Err(error) => sleep(self.fail(&error)).await,
            }
        }
    }

    /// Lists if it has to, then follows one watch to its end.
    async fn follow(&mut self) -> Result<(), HubError> {
        if !std::mem::take(&mut self.is_unbroken) && !self.must_list {
            self.check_position().await?;
        }
        let listed = self.must_list;
        if listed {
            self.list().await?;
        }
        let length = WATCH_LENGTH.mul_f32(1.0 - fastrand::f32() / 4.0);
        let began = Instant::now();
        self.has_heard = false;
        let FeedId { kind, namespace } = &self.id;
        let events = self.hub.watch(*kind, namespace, &self.position, length).await?;
        let mut events = pin!(events);
        let mut line = Vec::new();
        let end = Instant::now() + length + GRACE;
        if listed {
            self.go_live();
        }
        if self.failures > 0 {
            // A list that works must not reset the backoff of a watch that does not.
            if let Ok(ended) = timeout_at(Instant::now() + CATCH_UP, self.read(&mut events, &mut line)).await {
                return ended;
            }
            self.failures = 0;
            self.go_live();
        }
        let ended = timeout_at(end, self.read(&mut events, &mut line)).await;
        ended.unwrap_or_else(|_| Err(self.watching().failed(None, "the connection has gone silent")))?;
        self.is_unbroken = began.elapsed() + GRACE >= length && self.has_heard;
        Ok(())
    }

    /// Finds out whether a watch from the position would still bring every change.
    async fn check_position(&mut self) -> Result<(), HubError> {
        match self.hub.position(self.id.kind, &self.id.namespace).await {
            Ok(reached) if hub::version(&reached) >= hub::version(&self.position) => Ok(()),
            Ok(_) => {
                self.cache.set_live(&self.id, false);
                self.health.fail(&self.id.to_string(), "not listed yet");
                self.must_list = true;
                Ok(())
            }
            Err(error) => {
                // While the server is away it may be restored, and pass the position again unseen.
                self.must_list = error.code != Some(429);
                Err(error)
            }
        }
    }

    /// Replaces the cached objects one by one, so a relist needs no second cache.
    async fn list(&mut self) -> Result<(), HubError> {
        let (id, hub, cache) = (&self.id, &self.hub, &self.cache);
        loop {
            let mut listed = Listed::default();
            // The earliest of the cached versions that are later than what the list has.
            let mut unlisted = u64::MAX;
            let each = |json: &str| {
                let identity = Identity::of(json);
                if let Some(cached) = cache.version(id.kind, &identity).filter(|cached| *cached > identity.version()) {
                    unlisted = unlisted.min(cached);
                }
                cache.put(id.kind, &identity, json, true);
                listed.insert(&identity.namespace, &identity.name);
            };
            let position = hub.list(id.kind, &id.namespace, each).await?;
            // The answer to a write may be ahead of a list. But a list that has passed a version
            // and lacks it comes from a backup, and the cache would keep that version as the newer.
            let reached = hub::version(&position);
            let rewound = reached < hub::version(&self.position) || unlisted <= reached;
            if rewound {
                tracing::warn!("{id} have gone back to an earlier state, as when etcd is restored; starting afresh");
                listed = Listed::default();
            }
            cache.retain(id, &listed);
            self.position = position;
            if !rewound {
                self.must_list = false;
                return Ok(());
            }
        }
    }

    /// May be cancelled: what has been read of an event stays in `line`.
    async fn read(&mut self, events: &mut (impl AsyncBufRead + Unpin), line: &mut Vec<u8>) -> Result<(), HubError> {
        for count in (1..=BURST).cycle() {
            let began = Instant::now();
            let read = events.read_until(b'\n', line).await;
            let had_caught_up = began.elapsed() >= LULL;
            if read.map_err(|_| self.watching().failed(None, "the connection broke"))? == 0 {
                break;
            }
            self.apply(line)?;
            self.has_heard = true;
            line.clear();
            match self.cache.traffic.watch_rest() {
                Some(rest) if had_caught_up && self.id.kind == Kind::APPLICATION => sleep(rest).await,
                _ if count == BURST => tokio::task::yield_now().await,
                _ => {}
            }
        }
        Ok(())
    }

    fn apply(&mut self, line: &[u8]) -> Result<(), HubError> {
        if self.id.kind == Kind::APPLICATION && self.apply_to_app(line).is_some() {
            return Ok(());
        }
        let event: WatchEvent<'_, &RawValue> =
            serde_json::from_slice(line).map_err(|_| self.watching().failed(None, "an event was cut short"))?;
        let json = event.object.get();
        if event.kind == "ERROR" {
            return Err(self.watching().refused(&serde_json::from_str(json).unwrap_or_default()));
        }
        let identity = Identity::of(json);
        match event.kind {
            "ADDED" | "MODIFIED" => self.cache.put(self.id.kind, &identity, json, false),
            "DELETED" => self.cache.remove(self.id.kind, &identity.namespace, &identity.name),
            _ => {}
        }
        if !identity.resource_version.is_empty() {
            self.position = identity.resource_version;
        }
        Ok(())
    }

    /// Nearly every event brings a well-formed app, so that is read in one pass. `None` for any other.
    fn apply_to_app(&mut self, line: &[u8]) -> Option<()> {
        let event: WatchEvent<'_, Application<'_>> = serde_json::from_str(str::from_utf8(line).ok()?).ok()?;
        let identity = Some(event.object.identity())
            .filter(|identity| matches!(event.kind, "ADDED" | "MODIFIED") && identity.version() > 0)?;
        self.cache.put_app(&identity, false, |similar| event.object.into_app(similar));
        self.position = identity.resource_version;
        Some(())
    }

    fn go_live(&self) {
        self.cache.set_live(&self.id, true);
        if self.health.clear(&self.id.to_string()) {
            tracing::info!("watching {}", self.id);
        }
    }

    /// Returns how long to wait.
    fn fail(&mut self, error: &HubError) -> Duration {
        // 410: the position has been compacted away. 504: the server has not reached it.
        let lost_position = matches!(error.code, Some(404 | 410 | 504));
        self.must_list |= lost_position;
        if self.id.kind == Kind::SETTINGS && error.is_forbidden() {
            self.cache.set_live(&self.id, true);
            if self.health.clear(&self.id.to_string()) {
                tracing::warn!("sync windows of global projects will not be seen: {error}");
            }
            return OPTIONAL_RETRY;
        }
        self.cache.set_live(&self.id, false);
        self.failures = self.failures.saturating_add(1);
        if error.code == Some(410) && self.failures == 1 {
            tracing::debug!("listing {} again", self.id);
            return Duration::ZERO;
        }
        if self.health.fail(&self.id.to_string(), error) {
            tracing::warn!("{error}");
        }
        backoff(self.failures, FIRST_RETRY, LONGEST_RETRY)
    }

    fn watching(&self) -> Call<'_> {
        Call { verb: "watch", kind: self.id.kind, namespace: &self.id.namespace }
    }
}

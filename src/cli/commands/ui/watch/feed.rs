//! One list and watch, which keeps the board up to date and says when it cannot.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::board::{Board, Entry, Link};
use crate::cli::client::Session;
use crate::cli::commands::ui::address::Key;
use crate::hub::{ALL_NAMESPACES, Call, HubError, Identity, Kind};
use crate::quote::excerpt;
use crate::store::Budget;
use crate::task::backoff;
use crate::view::{RawRollout, Rollout};

/// A connection that has died in silence is noticed only when its watch fails to end, so watches are short.
const WATCH_LENGTH: Duration = Duration::from_secs(20);
const GRACE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(4);
const AFTER_A_REFUSAL: Duration = Duration::from_secs(10);

pub struct Feed {
    pub session: Session,
    pub kind: Kind,
    pub namespace: String,
    pub board: watch::Sender<Board>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Feed {
    pub async fn run(self) {
        let mut failures = 0;
        loop {
            let wait = match self.follow(&mut failures).await {
                // The server has forgotten the position, which a new list mends.
                Ok(()) | Err(HubError { code: Some(410), .. }) => FIRST_RETRY,
                Err(error) if error.is_forbidden() => {
                    self.keep_only(&BTreeSet::new());
                    self.set_link(|_| Link::Forbidden(with_cure(&error)));
                    AFTER_A_REFUSAL
                }
                Err(error) => {
                    self.set_link(|link| {
                        let since = if let Link::Lost { since, .. } = link { *since } else { Utc::now() };
                        Link::Lost { since, why: with_cure(&error) }
                    });
                    failures = failures.saturating_add(1);
                    backoff(failures, FIRST_RETRY, LONGEST_RETRY)
                }
            };
            sleep(wait).await;
        }
    }

    /// Lists, and watches until a watch ends early. The server may have been restored then, so the next call lists again.
    async fn follow(&self, failures: &mut u32) -> Result<(), HubError> {
        let (hub, mut listed) = (self.session.hub(), BTreeSet::new());
        let call = Call { verb: "watch", kind: self.kind, namespace: &self.namespace };
        let mut position = hub.list(self.kind, &self.namespace, |json| _ = listed.insert(self.put(json))).await?;
        self.keep_only(&listed);
        loop {
            let began = Instant::now();
            let mut lines = pin!(hub.watch(self.kind, &self.namespace, &position, WATCH_LENGTH).await?.lines());
            *failures = 0;
            self.set_link(|_| Link::Live);
            let read = async {
                while let Some(line) = lines.next().await {
                    position = self.apply(&line.map_err(|_| call.failed(None, "the connection broke"))?, call)?;
                }
                Ok(())
            };
            let ended = timeout(WATCH_LENGTH + GRACE, read).await;
            ended.unwrap_or_else(|_| Err(call.failed(None, "the connection has gone silent")))?;
            if began.elapsed() + GRACE < WATCH_LENGTH {
                return Ok(());
            }
        }
    }

    /// Returns the new position.
    fn apply(&self, line: &str, call: Call<'_>) -> Result<String, HubError> {
        let event: Event = serde_json::from_str(line).map_err(|_| call.failed(None, "an event was cut short"))?;
        let (json, identity) = (event.object.get(), Identity::of(event.object.get()));
        match event.kind {
            "ERROR" => return Err(call.refused(&serde_json::from_str(json).unwrap_or_default())),
            "ADDED" | "MODIFIED" => drop(self.put(json)),
            "DELETED" => self.retain(|key| (&key.namespace, &key.name) != (&identity.namespace, &identity.name)),
            _ => {}
        }
        Ok(identity.resource_version)
    }

    fn put(&self, json: &str) -> Key {
        let identity = Identity::of(json);
        let key = Key::new(&identity.namespace, &identity.name);
        if self.kind == Kind::BUDGET {
            self.board.send_modify(|board| drop(board.budgets.insert(key.clone(), Arc::new(Budget::decode(json)))));
        } else if let Ok(raw) = serde_json::from_str::<RawRollout>(json) {
            let before = self.board.borrow().rollouts.get(&key).cloned();
            let entry = Entry::new(Rollout::from(raw), identity.version(), before.as_deref(), &self.session.invocation);
            self.board.send_modify(|board| drop(board.rollouts.insert(key.clone(), Arc::new(entry))));
        }
        key
    }

    fn keep_only(&self, listed: &BTreeSet<Key>) {
        self.retain(|key| listed.contains(key) || ![ALL_NAMESPACES, &key.namespace].contains(&&*self.namespace));
    }

    fn retain(&self, stays: impl Fn(&Key) -> bool) {
        self.board.send_modify(|board| match self.kind {
            Kind::BUDGET => board.budgets.retain(|key, _| stays(key)),
            _ => board.rollouts.retain(|key, _| stays(key)),
        });
    }

    /// The page does without budgets, so only the rollouts' feed speaks for the link.
    fn set_link(&self, next: impl FnOnce(&Link) -> Link) {
        self.board.send_if_modified(|board| {
            let link = board.links.get_mut(&self.namespace).filter(|_| self.kind == Kind::ROLLOUT);
            link.is_some_and(|link| std::mem::replace(link, next(link)) != *link)
        });
    }
}

pub fn with_cure(error: &HubError) -> String {
    let cure = match error.code {
        None => "; check the network and --context",
        Some(401) => "; log in again, and start echelon ui anew",
        _ => "",
    };
    format!("{}{cure}", excerpt(&error.to_string()))
}

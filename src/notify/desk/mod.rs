//! Decides what one notifier sends, and when. It is pure: the time is an argument, and its memory is its status.
//!
//! Two things are sent. An *event* is copied from a rollout's log into the status's queue, and leaves that once the sink
//! has taken it. A *card* is a Slack message or a commit status: it is never queued, but written again whenever it
//! differs from what the run is doing, so that it costs the same however much has happened meanwhile.
//!
//! Whoever runs a desk stores [`Desk::status`] between [`Desk::next`] and carrying out its job. What is not in the
//! status is rebuilt from the rollouts, or only makes a new process wait.

mod cards;
mod intake;
mod jobs;
mod outcomes;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use url::Url;

use self::cards::{Card, Turn};
use self::intake::MAX_ROLLOUTS;
pub use self::jobs::{Job, Next};
use super::letter::Commit;
use super::message::Message;
use super::sinks::{Manner, Route};
use crate::api::notifier::validate::SinkSettings;
use crate::api::notifier::{Note, NotifierEvent, NotifierStatus, TEST_ANNOTATION};
use crate::api::status::Condition;
use crate::model::{Time, fingerprint};
use crate::store::Notifier;

const DELIVERY_FAILED: &str = "DeliveryFailed";

pub struct Desk {
    notifier: Notifier,
    /// `None` while the spec is invalid.
    route: Option<Arc<Route>>,
    ui: Option<Url>,
    status: NotifierStatus,
    /// By the rollout's UID.
    seen: HashMap<String, Seen>,
    /// The rollouts that it selects and has no room for.
    unfollowed: HashSet<String>,
    started: Time,
    setup: Setup,
    /// Why the last call failed, if it did.
    failure: Option<String>,
    /// How many calls in a row have failed.
    failures: u32,
    /// No call is made before this, to keep to the service's rate.
    paused_until: Time,
    /// Only a test is tried before this.
    retry_at: Time,
    /// How many letters of the present test have been taken.
    test_step: usize,
}

/// Whether the spec, the Secret and the URL can be used.
#[derive(PartialEq)]
enum Setup {
    Unchecked,
    Sound,
    Broken(String),
}

/// What this process knows of a rollout that the status follows.
#[derive(Default)]
struct Seen {
    /// It was deleted, or is no longer selected.
    is_gone: bool,
    /// Its alert may be resolved.
    has_recovered: bool,
    latest_run: u32,
    /// A commit of the latest run that this sink can mark.
    commit: Option<Commit>,
    /// For each run that the status follows and the rollout still has.
    messages: BTreeMap<u32, Message>,
    /// Those that are out of date.
    cards: Vec<Card>,
    /// By a card's run and key.
    turns: BTreeMap<(u32, String), Turn>,
}

impl Desk {
    /// It has yet to [`see`](Self::see) the rollouts.
    pub fn new(notifier: Notifier, status: NotifierStatus, ui: Option<Url>, now: Time) -> Self {
        let failed = status.conditions.iter().find(|it| it.reason == DELIVERY_FAILED);
        let failure = failed.filter(|it| Some(it.observed_generation) == notifier.metadata.generation);
        let mut desk = Self {
            failure: failure.map(|it| it.message.clone()),
            notifier,
            route: None,
            ui,
            status,
            seen: HashMap::new(),
            unfollowed: HashSet::new(),
            started: now,
            setup: Setup::Unchecked,
            failures: 0,
            paused_until: now,
            retry_at: now,
            test_step: 0,
        };
        desk.configure();
        desk
    }

    /// Returns true if the spec has changed, so that it must see every rollout again.
    pub fn edit(&mut self, notifier: Notifier, now: Time) -> bool {
        let before = std::mem::replace(&mut self.notifier, notifier);
        if test_id(&before) != test_id(&self.notifier) {
            self.test_step = 0;
        }
        let has_changed = before.metadata.generation != self.notifier.metadata.generation;
        if has_changed {
            (self.failure, self.test_step) = (None, 0);
            self.try_again(now);
            self.configure();
        }
        has_changed
    }

    pub fn notifier(&self) -> &Notifier {
        &self.notifier
    }

    /// What is to be stored.
    pub fn status(&mut self, now: Time) -> &NotifierStatus {
        if self.setup == Setup::Unchecked {
            return &self.status;
        }
        let trouble = self.trouble();
        let ready = ("Ready", trouble.is_none());
        let (reason, message) = trouble.unwrap_or(("Ready", String::new()));
        let before = self.status.conditions.first();
        if !message.is_empty() && before.is_none_or(|before| before.message != message) {
            self.status.last_error = Some(Note { at: now, message: message.clone() });
        }
        let generation = self.notifier.metadata.generation.unwrap_or_default();
        self.status.observed_generation = generation;
        self.status.conditions =
            vec![Condition::after(&self.status.conditions, ready, reason, message, generation, now)];
        &self.status
    }

    fn configure(&mut self) {
        let route = match self.notifier.settings() {
            Ok(settings) => Arc::new(Route::new(settings)),
            Err(why) => return (self.route, self.setup) = (None, Setup::Broken(why)),
        };
        if std::mem::replace(&mut self.status.destination, route.destination()) != self.status.destination {
            self.seen.clear();
            for rollout in &mut self.status.rollouts {
                rollout.alerted = None;
                for run in &mut rollout.runs {
                    run.open &= route.has_cards();
                    (run.posting, run.thread, run.shown, run.writes) = Default::default();
                }
            }
        }
        let is_followed = |uid: &str| self.status.rollouts.iter().any(|it| it.uid == uid);
        self.status.queue.retain(|queued| route.queues(queued.event) && is_followed(&queued.uid));
        // What was queued for another sink will trigger an alert too.
        for queued in self.status.queue.iter().filter(|_| route.profile.manner == Manner::Alert) {
            if let Some(rollout) = self.status.rollouts.iter_mut().find(|it| it.uid == queued.uid) {
                rollout.alerted = rollout.alerted.max(Some(queued.run));
            }
        }
        (self.route, self.setup) = (Some(route), Setup::Unchecked);
    }

    /// Someone may have mended the cause, so nothing waits out its backoff.
    fn try_again(&mut self, now: Time) {
        (self.failures, self.retry_at) = (0, now);
        self.seen.values_mut().for_each(|seen| seen.turns.retain(|_, turn| turn.trouble.is_none()));
    }

    /// The reason and the message of a Ready that is False.
    fn trouble(&self) -> Option<(&'static str, String)> {
        if let Setup::Broken(why) = &self.setup {
            return Some(("Misconfigured", why.clone()));
        }
        let of_cards =
            || self.seen.values().flat_map(|seen| seen.turns.values()).filter_map(|turn| turn.trouble.as_ref());
        if let Some(why) = self.failure.as_ref().or_else(|| of_cards().min()) {
            return Some((DELIVERY_FAILED, why.clone()));
        }
        if !self.unfollowed.is_empty() {
            let why =
                format!("spec.rollouts: it follows only {MAX_ROLLOUTS} of its rollouts; divide them among notifiers");
            return Some(("Misconfigured", why));
        }
        let route = self.route.as_ref().filter(|route| route.profile.manner == Manner::Commits)?;
        let mut with_runs = self.seen.values().filter(|seen| seen.latest_run > 0 && !seen.is_gone).peekable();
        (with_runs.peek().is_some() && with_runs.all(|seen| seen.commit.is_none()))
            .then(|| ("NoCommit", no_commit(route)))
    }

    fn drop_messages(&mut self, count: u64, message: String, now: Time) {
        self.status.dropped = self.status.dropped.saturating_add(count);
        self.status.last_drop = Some(Note { at: now, message });
    }
}

impl Route {
    /// Where its cards and alerts are. Another Secret leads to the same place, as far as anyone can tell.
    fn destination(&self) -> String {
        let place = match &self.settings.sink {
            SinkSettings::Slack { channel } => channel.as_deref(),
            SinkSettings::GitHub(commits) | SinkSettings::GitLab(commits) => Some(commits.context.as_str()),
            _ => None,
        };
        let api = self.settings.url.as_ref().filter(|_| self.profile.default_url.is_some());
        format!("{:016x}", fingerprint([self.settings.field, place.unwrap_or(""), api.map_or("", Url::as_str)]))
    }

    fn has_cards(&self) -> bool {
        matches!(self.profile.manner, Manner::Thread | Manner::Commits)
    }

    /// A run's card already says that it has started.
    fn queues(&self, event: NotifierEvent) -> bool {
        self.wants(event) && !(self.has_cards() && event == NotifierEvent::RunStarted)
    }
}

fn test_id(notifier: &Notifier) -> Option<&str> {
    let id = notifier.metadata.annotations.as_ref()?.get(TEST_ANNOTATION)?;
    id.get(..id.floor_char_boundary(64))
}

fn no_commit(route: &Route) -> String {
    format!(
        "spec.{}: none of its rollouts releases a commit of this host or repository, and a chart version has no \
         commit; check url, repository and spec.rollouts",
        route.settings.field
    )
}

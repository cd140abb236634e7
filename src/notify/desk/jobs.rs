//! Chooses the next call. There is one at a time, which is what keeps the order.

use std::sync::Arc;

use super::cards::Card;
use super::{Desk, Setup, no_commit, test_id};
use crate::api::notifier::{FollowedRollout, QueuedEvent, TestResult};
use crate::model::{Time, fingerprint};
use crate::notify::letter::{Act, Letter};
use crate::notify::message::Message;
use crate::notify::sinks::{Manner, Route};

pub enum Next {
    Do(Box<Job>),
    /// Until this time, or else until something happens.
    Wait(Option<Time>),
}

pub struct Job {
    pub(crate) route: Arc<Route>,
    /// `None` if the Secret and the URL are only to be checked.
    pub(crate) letter: Option<Letter>,
    pub(super) errand: Errand,
}

impl Job {
    pub fn is_a_call(&self) -> bool {
        self.letter.is_some()
    }
}

/// What the desk does with a job's outcome.
pub(super) enum Errand {
    Check,
    Test { id: String, is_last: bool },
    Event { number: u64, at: Time },
    Card { key: String, gist: String },
    Resolve,
}

/// What could be sent.
enum Candidate<'a> {
    Event(&'a FollowedRollout, &'a QueuedEvent),
    Card(&'a Card),
    Resolve(&'a FollowedRollout),
}

impl Desk {
    /// Every job must come back through [`Self::done`] or [`Self::call_off`] before this is asked again.
    pub fn next(&mut self, now: Time) -> Next {
        let test = test_id(&self.notifier).filter(|id| self.status.test.as_ref().is_none_or(|it| it.id != *id));
        let test = test.map(str::to_owned);
        let Some(route) = self.route.clone() else {
            if let (Some(id), Setup::Broken(why)) = (test, &self.setup) {
                self.status.test = Some(TestResult { id, delivered: false, message: why.clone() });
            }
            return Next::Wait(None);
        };
        let job = |(letter, errand)| Next::Do(Box::new(Job { route: route.clone(), letter, errand }));
        if let Some(id) = test {
            if now < self.paused_until {
                return Next::Wait(Some(self.paused_until));
            }
            let letters = self.sample(&route, &id, now);
            let is_last = self.test_step + 1 >= letters.len();
            match letters.into_iter().nth(self.test_step) {
                Some(letter) => return job((Some(letter), Errand::Test { id, is_last })),
                None => self.status.test = Some(TestResult { id, delivered: false, message: no_commit(&route) }),
            }
        }
        if self.setup != Setup::Sound {
            return if now < self.retry_at { Next::Wait(Some(self.retry_at)) } else { job((None, Errand::Check)) };
        }
        let earliest = now.max(self.paused_until).max(self.retry_at);
        let (letter, errand) = match self.choose(&route, earliest) {
            None => return Next::Wait(None),
            Some((due, _)) if due > now => return Next::Wait(Some(due)),
            Some((_, candidate)) => self.address(candidate),
        };
        // If the answer is lost, the next process knows to look for the message before it posts another.
        if matches!((&errand, &letter.act), (Errand::Card { .. }, Act::Post { .. }))
            && let Some(record) = self.record_mut(&letter.message)
        {
            record.posting = Some(now);
        }
        job((Some(letter), errand))
    }

    /// The first event goes before all else. Of the cards, the one that has waited longest does.
    fn choose(&self, route: &Route, earliest: Time) -> Option<(Time, Candidate<'_>)> {
        let mut cards = Vec::new();
        for followed in self.status.rollouts.iter().filter(|it| !it.runs.is_empty()) {
            let Some(seen) = self.seen.get(&followed.uid) else { continue };
            for card in &seen.cards {
                let record = followed.runs.iter().find(|record| record.number == card.message.run);
                cards
                    .extend(record.map(|record| (card.due(seen, record, self.started), card, record.thread.is_none())));
            }
        }
        let first = self.status.queue.first().and_then(|event| {
            let followed = self.status.rollouts.iter().find(|it| it.uid == event.uid)?;
            // A reply waits for the message that it replies to.
            let is_its = |card: &Card| card.message.uid == event.uid && card.message.run == event.run;
            Some(match cards.iter().find(|(_, card, is_unposted)| *is_unposted && is_its(card)) {
                Some((due, card, _)) => (*due, Candidate::Card(card)),
                None => (earliest, Candidate::Event(followed, event)),
            })
        });
        let mut alerts = self.status.rollouts.iter().filter(|_| route.profile.manner == Manner::Alert);
        let resolve = alerts.find(|it| self.may_resolve(it)).map(|it| (earliest, Candidate::Resolve(it)));
        let card = cards.iter().min_by_key(|(due, ..)| *due).map(|(due, card, _)| (*due, Candidate::Card(card)));
        let all = [first, resolve, card].into_iter().flatten();
        all.map(|(due, candidate)| (due.max(earliest), candidate)).min_by_key(|(due, _)| *due)
    }

    pub(super) fn may_resolve(&self, followed: &FollowedRollout) -> bool {
        followed.alerted.is_some()
            && self.seen.get(&followed.uid).is_some_and(|seen| seen.has_recovered)
            && self.status.queue.iter().all(|queued| queued.uid != followed.uid)
    }

    fn address(&self, candidate: Candidate<'_>) -> (Letter, Errand) {
        match candidate {
            Candidate::Event(followed, event) => {
                let mut message = self.message_of(followed, event.run).about(event);
                // The stages are as they stand now, which would belie an event that others have followed.
                if self.status.queue.iter().skip(1).any(|later| (&later.uid, later.run) == (&event.uid, event.run)) {
                    message.stages.clear();
                }
                let thread = self.record(&message).and_then(|record| record.thread.clone());
                (Letter { message, act: Act::Post { thread } }, Errand::Event { number: event.number, at: event.at })
            }
            Candidate::Card(card) => {
                let record = self.record(&card.message);
                let act =
                    match (&card.commit, record.and_then(|it| it.thread.clone()), record.and_then(|it| it.posting)) {
                        (Some(commit), ..) => Act::Mark(commit.clone()),
                        (None, Some(thread), _) => Act::Edit { thread },
                        (None, None, Some(around)) => Act::Find { around },
                        (None, None, None) => Act::Post { thread: None },
                    };
                (
                    Letter { message: card.message.clone(), act },
                    Errand::Card { key: card.key.clone(), gist: card.gist.clone() },
                )
            }
            Candidate::Resolve(followed) => {
                let message = self.message_of(followed, followed.alerted.unwrap_or_default());
                let title = format!("{}/{}: the alert is resolved", message.namespace, message.rollout);
                (Letter { message: Message { title, ..message }, act: Act::Resolve }, Errand::Resolve)
            }
        }
    }

    /// A test tries each kind of call that needs a permission of its own, and leaves no alert behind.
    fn sample(&self, route: &Route, id: &str, now: Time) -> Vec<Letter> {
        let id = format!("test-{:016x}", fingerprint([self.notifier.uid(), id]));
        let message = Message::sample(self.notifier.namespace(), self.notifier.name(), id, now);
        let post = Act::Post { thread: None };
        let acts = match route.profile.manner {
            Manner::Events => vec![post],
            Manner::Thread => vec![post, Act::Find { around: now }],
            Manner::Alert => vec![post, Act::Resolve],
            Manner::Commits => {
                let commit = self.status.rollouts.iter().find_map(|it| self.seen.get(&it.uid)?.commit.clone());
                commit.map(Act::Mark).into_iter().collect()
            }
        };
        acts.into_iter().map(|act| Letter { message: message.clone(), act }).collect()
    }
}

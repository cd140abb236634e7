//! Takes in what has become of a job.

use std::sync::Arc;

use chrono::TimeDelta;

use super::cards::{Turn, doubled};
use super::jobs::{Errand, Job};
use super::{Desk, Setup};
use crate::api::notifier::{FollowedRun, Note, RunState, TestResult};
use crate::model::Time;
use crate::notify::letter::{Act, Failure, Fault, Letter, Outcome, Receipt};
use crate::notify::message::Message;
use crate::view::wording::short;

const FIRST_RETRY: TimeDelta = TimeDelta::seconds(1);
const LONGEST_RETRY: TimeDelta = TimeDelta::minutes(1);
/// No watch tells when a Secret has been mended.
const LONGEST_RECHECK: TimeDelta = TimeDelta::seconds(15);
/// About a day's worth. A commit or a repository may be gone for good, and must not keep the notifier failing for ever.
const MOST_REFUSALS: u32 = 150;

impl Desk {
    pub fn done(&mut self, job: Job, outcome: Outcome, now: Time) {
        // After an edit of the spec, this says nothing about the new one.
        let is_current = self.route.as_ref().is_some_and(|route| Arc::ptr_eq(route, &job.route));
        if is_current {
            self.note_health(&job, &outcome, now);
        }
        let Some(letter) = &job.letter else { return };
        let is_rejected = outcome.as_ref().is_err_and(|failure| failure.fault == Fault::Rejected);
        let is_delivered =
            outcome.as_ref().is_ok_and(|it| *it != Receipt::Absent) && !matches!(letter.act, Act::Find { .. });
        if is_delivered {
            self.status.last_delivery = Some(Note { at: now, message: label(letter) });
        }
        match &outcome {
            Err(failure) if is_rejected && !letter.message.is_sample() && !matches!(letter.act, Act::Find { .. }) => {
                self.drop_messages(1, format!("{}, since {}", label(letter), failure.message), now);
            }
            _ => {}
        }
        let is_same_place = self.route.as_ref().is_none_or(|route| route.destination() == job.route.destination());
        let uid = &letter.message.uid;
        match job.errand {
            Errand::Test { id, is_last } if is_current => self.tested(id, is_last, letter, outcome, now),
            Errand::Event { number, at } if is_delivered || is_rejected => {
                self.status.queue.retain(|it| (&it.uid, it.number, it.at) != (uid, number, at));
            }
            Errand::Event { .. } if outcome.is_ok() => self.forget_thread(&letter.message),
            Errand::Card { key, gist } if is_same_place => self.wrote_card(letter, key, gist, outcome, now),
            Errand::Resolve if is_delivered || is_rejected => {
                // The rollout may have failed again meanwhile.
                if let Some(at) = self.status.rollouts.iter().position(|it| it.uid == *uid && self.may_resolve(it)) {
                    self.status.rollouts[at].alerted = None;
                }
            }
            _ => {}
        }
        self.tidy(uid);
    }

    /// The job was not begun.
    pub fn call_off(&mut self, job: Job) {
        if let (Errand::Card { .. }, Some(Letter { message, act: Act::Post { .. } })) = (&job.errand, &job.letter)
            && let Some(record) = self.record_mut(message)
        {
            record.posting = None;
        }
    }

    fn note_health(&mut self, job: &Job, outcome: &Outcome, now: Time) {
        let was_broken = matches!(std::mem::replace(&mut self.setup, Setup::Sound), Setup::Broken(_));
        if job.letter.is_some() {
            self.paused_until = now + job.route.profile.pause;
        }
        let is_card = matches!(job.errand, Errand::Card { .. });
        let Err(Failure { fault, message, retry_after }) = outcome else {
            // That a message can be looked for does not show that one can be posted.
            if job.letter.as_ref().is_some_and(|letter| !matches!(letter.act, Act::Find { .. })) {
                (self.failure, self.failures) = (None, 0);
            } else if was_broken {
                self.failures = 0;
            }
            return;
        };
        match fault {
            Fault::Setup => {
                (self.setup, self.failures) = (Setup::Broken(message.clone()), self.failures.saturating_add(1));
                self.retry_at = now + doubled(FIRST_RETRY, self.failures, LONGEST_RECHECK);
            }
            // The card's own turn keeps this.
            Fault::Repository if is_card => (self.failure, self.failures) = (None, 0),
            Fault::Rejected => (self.failure, self.failures) = (Some(message.clone()), 0),
            _ => {
                (self.failure, self.failures) = (Some(message.clone()), self.failures.saturating_add(1));
                self.retry_at = now + doubled(FIRST_RETRY, self.failures, LONGEST_RETRY);
            }
        }
        self.retry_at = self.retry_at.max(now + retry_after.unwrap_or_default());
    }

    fn wrote_card(&mut self, letter: &Letter, key: String, gist: String, outcome: Outcome, now: Time) {
        let fault = outcome.as_ref().err().map(|failure| failure.fault);
        if let Some(seen) = self.seen.get_mut(&letter.message.uid) {
            let turn = seen.turns.entry((letter.message.run, key.clone()));
            let turn = turn.or_insert(Turn { at: now, failures: 0, trouble: None });
            turn.at = now;
            match &outcome {
                Err(failure) if failure.fault == Fault::Repository => {
                    (turn.failures, turn.trouble) = (turn.failures.saturating_add(1), Some(failure.message.clone()));
                }
                Err(_) => {}
                Ok(_) => (turn.failures, turn.trouble) = (0, None),
            }
        }
        if let Err(failure) = &outcome
            && failure.fault == Fault::Repository
            && self.is_hopeless(&letter.message, &key)
        {
            self.drop_messages(1, format!("{}, since for a day: {}", label(letter), failure.message), now);
            self.record_mut(&letter.message).and_then(|record| record.shown.insert(key, gist));
            return;
        }
        if outcome == Ok(Receipt::Absent) {
            return self.forget_thread(&letter.message);
        }
        let Some(record) = self.record_mut(&letter.message) else { return };
        let is_search = matches!(letter.act, Act::Find { .. });
        // Where the channel cannot be searched, a second message is better than none.
        let stays_unknown =
            fault.is_some_and(|fault| if is_search { fault != Fault::Rejected } else { fault == Fault::Uncertain });
        record.posting.take_if(|_| !stays_unknown);
        if let Ok(Receipt::Thread(thread)) = outcome {
            record.thread = Some(thread);
        }
        match fault {
            None | Some(Fault::Rejected) if !is_search => {
                record.shown.insert(key, gist);
                record.writes = record.writes.saturating_add(1);
            }
            // It may say the one thing or the other now.
            Some(Fault::Uncertain) => drop(record.shown.remove(&key)),
            _ => {}
        }
    }

    /// The latest run's status is never given up, nor is one that would stay pending.
    fn is_hopeless(&self, message: &Message, key: &str) -> bool {
        let (Some(seen), Some(record)) = (self.seen.get(&message.uid), self.record(message)) else { return false };
        seen.turns.get(&(message.run, key.to_owned())).is_some_and(|turn| turn.failures >= MOST_REFUSALS)
            && message.run != seen.latest_run
            && record.state != RunState::UnderWay
            && !record.shown.contains_key(key)
    }

    /// Someone has deleted the run's message, or it was never posted.
    fn forget_thread(&mut self, message: &Message) {
        if let Some(record) = self.record_mut(message) {
            (record.posting, record.thread, record.shown) = Default::default();
        }
    }

    fn tested(&mut self, id: String, is_last: bool, letter: &Letter, outcome: Outcome, now: Time) {
        if super::test_id(&self.notifier) != Some(&id) {
            return;
        }
        let (delivered, message) = match outcome {
            Ok(_) if !is_last => return self.test_step += 1,
            Ok(_) => {
                self.try_again(now);
                let what = match &letter.act {
                    Act::Mark(commit) => format!("a status was set on {} of {}", short(&commit.sha), commit.repository),
                    Act::Resolve => "an alert was triggered and resolved".to_owned(),
                    _ => "a sample was sent".to_owned(),
                };
                (true, what)
            }
            Err(failure) if self.test_step > 0 => {
                (false, format!("the sample was sent, but then: {}", failure.message))
            }
            Err(failure) => (false, failure.message),
        };
        (self.status.test, self.test_step) = (Some(TestResult { id, delivered, message }), 0);
    }

    pub(super) fn record(&self, message: &Message) -> Option<&FollowedRun> {
        let followed = self.status.rollouts.iter().find(|it| it.uid == message.uid)?;
        followed.runs.iter().find(|record| record.number == message.run)
    }

    pub(super) fn record_mut(&mut self, message: &Message) -> Option<&mut FollowedRun> {
        let followed = self.status.rollouts.iter_mut().find(|it| it.uid == message.uid)?;
        followed.runs.iter_mut().find(|record| record.number == message.run)
    }
}

fn label(letter: &Letter) -> String {
    match &letter.act {
        Act::Mark(commit) => format!("{} (on {} of {})", letter.message.title, short(&commit.sha), commit.repository),
        _ => letter.message.title.clone(),
    }
}

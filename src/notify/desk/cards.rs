//! Which Slack messages and commit statuses are out of date, and when a run or a rollout can be forgotten.

use std::collections::HashSet;

use chrono::TimeDelta;

use super::{Desk, Seen};
use crate::api::notifier::{FollowedRollout, FollowedRun, RunState};
use crate::model::{Time, fingerprint};
use crate::notify::letter::Commit;
use crate::notify::message::{self, Message};
use crate::notify::sinks::{Manner, Route};

/// The least time between two writes of one card.
pub const EDIT_INTERVAL: TimeDelta = TimeDelta::seconds(10);
/// GitHub takes 500 writes an hour, and 1,000 for one commit and name. So after the first few, a commit's
/// progress is written once a minute, and in the end no longer at all.
const QUICK_WRITES: u32 = 10;
const SLOW_INTERVAL: TimeDelta = TimeDelta::minutes(1);
const PROGRESS_WRITES: u32 = 300;

/// What a run's Slack message, or its status on one commit, ought to say.
#[derive(Clone)]
pub struct Card {
    pub key: String,
    /// Hash of what the sink shows of the message.
    pub gist: String,
    pub commit: Option<Commit>,
    pub message: Message,
    interval: TimeDelta,
}

/// The last call about one card.
pub struct Turn {
    pub at: Time,
    /// How many in a row have failed for a reason of this card's own, and that reason.
    pub failures: u32,
    pub trouble: Option<String>,
}

impl Card {
    /// `started` is when this process began, and the one before may have written the card just then.
    pub fn due(&self, seen: &Seen, record: &FollowedRun, started: Time) -> Time {
        match seen.turns.get(&(record.number, self.key.clone())) {
            Some(turn) => turn.at + self.interval.max(doubled(EDIT_INTERVAL, turn.failures, TimeDelta::minutes(10))),
            None if record.writes > 0 || record.posting.is_some() => started + EDIT_INTERVAL,
            None => Time::MIN_UTC,
        }
    }
}

/// The wait after this many failures in a row.
pub fn doubled(first: TimeDelta, failures: u32, longest: TimeDelta) -> TimeDelta {
    (first * (1 << failures.saturating_sub(1).min(16))).min(longest)
}

impl Desk {
    /// The run as it stands, or as it was last seen.
    pub(super) fn message_of(&self, followed: &FollowedRollout, run: u32) -> Message {
        let live = self.seen.get(&followed.uid).and_then(|seen| seen.messages.get(&run));
        let message = live.cloned().unwrap_or_else(|| {
            let unknown = FollowedRun { number: run, ..FollowedRun::default() };
            let record = followed.runs.iter().find(|record| record.number == run).unwrap_or(&unknown);
            Message::of_record(self.notifier.namespace(), followed, record, self.ui.as_ref())
        });
        Message { id: format!("echelon-{}-{}-{run}", self.notifier.uid(), followed.uid), ..message }
    }

    /// Works out a rollout's cards again, closes those that have said their last, and forgets what is not needed.
    pub(super) fn tidy(&mut self, uid: &str) {
        let position = self.status.rollouts.iter().position(|it| it.uid == uid);
        let (Some(route), Some(position)) = (self.route.clone(), position) else { return };
        let followed = &self.status.rollouts[position];
        let messages =
            Vec::from_iter(followed.runs.iter().map(|it| it.open.then(|| self.message_of(followed, it.number))));
        let Some(seen) = self.seen.get_mut(uid) else { return };
        let followed = &mut self.status.rollouts[position];
        // Two runs may carry one commit, as after a retry. Its status is the newer one's.
        let mut taken = HashSet::new();
        seen.cards.clear();
        for (record, message) in followed.runs.iter_mut().zip(messages).rev() {
            let Some(message) = message else { continue };
            let is_final =
                message.commands.is_empty() && !matches!(record.state, RunState::UnderWay | RunState::RollingBack);
            let mut cards = cards_of(&route, record, message);
            cards.retain(|card| card.commit.is_none() || taken.insert(card.key.clone()));
            record.shown.retain(|key, _| cards.iter().any(|card| card.key == *key));
            cards.retain(|card| record.shown.get(&card.key) != Some(&card.gist));
            record.open = !(is_final && cards.is_empty());
            seen.cards.splice(..0, cards);
        }
        let queued: HashSet<_> = self.status.queue.iter().filter(|it| it.uid == uid).map(|it| it.run).collect();
        followed.runs.retain_mut(|record| {
            if record.open || queued.contains(&record.number) {
                return true;
            }
            record.pins.clear();
            // Even a run that has succeeded may yet be rolled back, for as long as it is the latest.
            let may_go_on = record.number == seen.latest_run || record.state == RunState::UnderWay;
            may_go_on && (record.thread.is_some() || record.failures > 0)
        });
        let is_kept = |run: u32| followed.runs.iter().any(|record| record.number == run);
        let is_due = |run: u32, key: &String| seen.cards.iter().any(|card| card.message.run == run && card.key == *key);
        seen.turns.retain(|(run, key), turn| is_kept(*run) && (turn.trouble.is_none() || is_due(*run, key)));
        seen.messages.retain(|run, _| is_kept(*run));
        if seen.is_gone && followed.runs.is_empty() && followed.alerted.is_none() && queued.is_empty() {
            self.status.rollouts.remove(position);
            self.seen.remove(uid);
        }
    }
}

fn cards_of(route: &Route, record: &FollowedRun, mut message: Message) -> Vec<Card> {
    let counts_writes = route.profile.manner == Manner::Commits && record.state == RunState::UnderWay;
    let interval = if counts_writes && record.writes >= QUICK_WRITES { SLOW_INTERVAL } else { EDIT_INTERVAL };
    if counts_writes && record.writes >= PROGRESS_WRITES {
        message = message.without_progress();
    }
    let gist = format!("{:016x}", fingerprint([route.sink.gist(&message)]));
    let card = |key, commit| Card { key, gist: gist.clone(), commit, message: message.clone(), interval };
    if route.profile.manner != Manner::Commits {
        return vec![card("message".to_owned(), None)];
    }
    // A commit that the run only carries along keeps the status of the run that brought it.
    let released = message::released(&record.pins);
    let commits =
        released.filter_map(|pin| Some(Commit { repository: route.sink.repository(pin)?, sha: pin.revision.clone() }));
    commits.map(|commit| card(format!("{}@{}", commit.repository, commit.sha), Some(commit))).collect()
}

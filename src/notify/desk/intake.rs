//! Takes in what has happened to the rollouts.

use chrono::TimeDelta;

use super::{Desk, Seen};
use crate::api::notifier::{FollowedRollout, FollowedRun, NotifierEvent, QueuedEvent, RunState};
use crate::api::selector::Labels;
use crate::api::status::{Phase, Transition, TransitionKind};
use crate::model::Time;
use crate::notify::letter::Commit;
use crate::notify::message::{self, Message};
use crate::notify::sinks::{Manner, Route};
use crate::view::Rollout;

/// These three keep a status well inside what the API server stores.
pub const MAX_ROLLOUTS: usize = 1000;
const MAX_QUEUED: usize = 500;
const MAX_ENDED_CARDS: usize = 500;
/// So a thousand clusters that fail make no more messages than ten.
const FAILURES_TOLD: u32 = 5;
/// Of a rollout that it meets for the first time, entries this young are news. They may have been logged
/// while no replica led.
const NEWS_FOR: TimeDelta = TimeDelta::minutes(2);

impl Desk {
    /// `None` while the spec does not say.
    pub fn selects(&self, labels: &Labels) -> Option<bool> {
        Some(self.route.as_ref()?.settings.selector.matches(labels))
    }

    /// Takes in a stored version of a rollout that it selects. Versions may be left out, but must come in order.
    pub fn see(&mut self, rollout: &Rollout, now: Time) {
        let Some(route) = self.route.clone() else { return };
        let Some(position) = self.follow(rollout, now) else { return };
        let (followed, log) = (&mut self.status.rollouts[position], &rollout.status.log);
        let is_read = |entry: &Transition| entry.number <= followed.number && Some(entry.at) <= followed.at;
        let news = &log[log.iter().rposition(is_read).map_or(0, |last| last + 1)..];
        let missed = news.first().map_or(0, |first| first.number.saturating_sub(followed.number.saturating_add(1)));
        if let Some(last) = news.last() {
            (followed.number, followed.at) = (last.number, Some(last.at));
        }
        self.status.queue.extend(news.iter().filter_map(|entry| take(&route, followed, rollout, entry)));
        if missed > 0 {
            let why =
                format!("entries of the log of {} had made room for newer ones before they were read", rollout.name);
            self.drop_messages(missed, format!("{missed} {why}"), now);
        }
        self.look_at_runs(&route, position, rollout);
        if !news.is_empty() {
            self.keep_within_bounds(now);
        }
        self.tidy(&rollout.uid);
    }

    /// The rollout was deleted, or is no longer selected. What is queued of it is still sent, and what is open is closed.
    pub fn lose(&mut self, uid: &str) {
        self.unfollowed.remove(uid);
        if let Some(followed) = self.status.rollouts.iter_mut().find(|it| it.uid == uid) {
            followed.runs.iter_mut().for_each(abandon);
            let seen = self.seen.entry(uid.to_owned()).or_default();
            *seen =
                Seen { is_gone: true, has_recovered: true, turns: std::mem::take(&mut seen.turns), ..Seen::default() };
            self.tidy(uid);
        }
    }

    /// Loses every rollout but those that still exist.
    pub fn keep_only(&mut self, exists: impl Fn(&str) -> bool) {
        let known = self.status.rollouts.iter().map(|it| &it.uid).chain(&self.unfollowed);
        for uid in Vec::from_iter(known.filter(|uid| !exists(uid)).cloned()) {
            self.lose(&uid);
        }
    }

    /// Its position in the status, unless there is no room for it.
    fn follow(&mut self, rollout: &Rollout, now: Time) -> Option<usize> {
        let all = &mut self.status.rollouts;
        if let Some(position) = all.iter().position(|it| it.uid == rollout.uid) {
            return Some(position);
        }
        if all.len() >= MAX_ROLLOUTS {
            self.unfollowed.insert(rollout.uid.clone());
            return None;
        }
        self.unfollowed.remove(&rollout.uid);
        // A creation time is rounded down to a second.
        let created = self.notifier.metadata.creation_timestamp.as_ref();
        let created = created.and_then(|at| Time::from_timestamp(at.0.as_second() + 1, 0));
        let since = created.unwrap_or(now).max(now - NEWS_FOR);
        let log = &rollout.status.log;
        let (number, at) = match log.iter().rfind(|entry| entry.at < since) {
            Some(old) => (old.number, Some(old.at)),
            None => (log.first().map_or(0, |first| first.number.saturating_sub(1)), None),
        };
        let position = all.partition_point(|it| it.name <= rollout.name);
        let (name, uid) = (rollout.name.clone(), rollout.uid.clone());
        all.insert(position, FollowedRollout { name, uid, number, at, ..FollowedRollout::default() });
        Some(position)
    }

    fn look_at_runs(&mut self, route: &Route, position: usize, rollout: &Rollout) {
        let (followed, status) = (&mut self.status.rollouts[position], &rollout.status);
        let find = |number| status.runs().find(|run| run.number == number);
        for record in &mut followed.runs {
            match find(record.number) {
                Some(run) => (record.state, record.pins) = (message::state_of(rollout, run), run.pins.clone()),
                None => abandon(record),
            }
        }
        let seen = self.seen.entry(rollout.uid.clone()).or_default();
        let message = |record: &FollowedRun| {
            let run = find(record.number)?;
            let known = Message::of_record(&rollout.namespace, followed, record, self.ui.as_ref());
            Some((record.number, known.with_status(rollout, run)))
        };
        seen.messages = followed.runs.iter().filter_map(message).collect();
        // On a busy branch some run is always under way, and the phase is never Healthy.
        let is_mended = |failed| status.runs().any(|run| run.number > failed && run.stands());
        // After a hotfix, a rollout is Healthy and yet waits for a person.
        let is_needed = route.wants(NotifierEvent::PersonNeeded) && status.run.as_ref().is_some_and(|run| run.held);
        seen.has_recovered = !is_needed && (status.phase == Phase::Healthy || followed.alerted.is_some_and(is_mended));
        let mut pins = status.run.iter().flat_map(|run| &run.pins);
        seen.commit =
            pins.find_map(|pin| Some(Commit { repository: route.sink.repository(pin)?, sha: pin.revision.clone() }));
        (seen.is_gone, seen.latest_run) = (false, rollout.run_number());
    }

    /// Gives up the oldest events, and of those first the ones that ask nothing of anyone.
    fn keep_within_bounds(&mut self, now: Time) {
        while self.status.queue.len() > MAX_QUEUED {
            let routine = self.status.queue.iter().position(|queued| !is_urgent(queued.event));
            let dropped = self.status.queue.remove(routine.unwrap_or(0));
            let name = self.status.rollouts.iter().find(|it| it.uid == dropped.uid).map_or("", |it| &it.name);
            let why =
                format!("{:?} of {name} run {}, since {MAX_QUEUED} events were waiting", dropped.event, dropped.run);
            self.drop_messages(1, why, now);
            self.tidy(&dropped.uid);
        }
        // Each rollout may have one more, so that many rollouts which fail together lose none.
        let has_ended = |run: &&mut FollowedRun| run.open && run.state != RunState::UnderWay;
        loop {
            let ended = self.status.rollouts.iter_mut().flat_map(|FollowedRollout { name, uid, runs, .. }| {
                let (name, uid, count) = (&*name, &*uid, runs.len());
                runs.iter_mut().rev().skip(1).filter(has_ended).map(move |run| (name, uid, count, run))
            });
            let ended = Vec::from_iter(ended);
            let is_full = ended.len() > MAX_ENDED_CARDS;
            // One that was never shown leaves nothing pending behind.
            let least_missed =
                ended.into_iter().min_by_key(|(.., count, run)| (run.writes > 0, usize::MAX - count, run.number));
            let Some((name, uid, _, run)) = least_missed.filter(|_| is_full) else { return };
            run.open = false;
            let (uid, why) =
                (uid.clone(), format!("the end of {name} run {}, since {MAX_ENDED_CARDS} were waiting", run.number));
            self.drop_messages(1, why, now);
            self.tidy(&uid);
        }
    }
}

/// Notes one entry of the log, and returns what is to be queued for it.
fn take(route: &Route, followed: &mut FollowedRollout, rollout: &Rollout, entry: &Transition) -> Option<QueuedEvent> {
    let event = event_of(entry.kind)?;
    let position = followed.runs.binary_search_by_key(&entry.run, |run| run.number).unwrap_or_else(|position| {
        followed.runs.insert(position, FollowedRun { number: entry.run, ..FollowedRun::default() });
        position
    });
    let record = &mut followed.runs[position];
    // A stall, a pause or a new cluster's failure may come weeks after the latest run, and is no reason to show that again.
    let is_about_the_run = rollout.is_under_way(entry.run)
        || !matches!(
            entry.kind,
            TransitionKind::Stalled | TransitionKind::RequestAccepted | TransitionKind::ClusterFailed
        );
    let is_shown = record.thread.is_some() || route.wants(NotifierEvent::RunStarted) || route.wants(event);
    record.open |= route.has_cards() && is_about_the_run && is_shown;
    if !route.queues(event) {
        return None;
    }
    if event == NotifierEvent::ClusterFailed {
        record.failures = Some(record.failures + 1).filter(|told| *told <= FAILURES_TOLD)?;
    }
    if route.profile.manner == Manner::Alert {
        followed.alerted = followed.alerted.max(Some(entry.run));
    }
    let has_an_answer = is_urgent(event) || event == NotifierEvent::RolledBack;
    Some(QueuedEvent {
        uid: rollout.uid.clone(),
        number: entry.number,
        at: entry.at,
        event,
        run: entry.run,
        stage: entry.stage.clone(),
        cluster: entry.cluster.clone(),
        message: entry.message.clone(),
        commands: if has_an_answer { message::commands(rollout, entry.run) } else { Vec::new() },
    })
}

/// Nothing will say any more how it ends.
fn abandon(run: &mut FollowedRun) {
    if matches!(run.state, RunState::UnderWay | RunState::RollingBack) {
        run.state = RunState::Abandoned;
    }
}

fn is_urgent(event: NotifierEvent) -> bool {
    matches!(event, NotifierEvent::PersonNeeded | NotifierEvent::RunFailed | NotifierEvent::RollbackFailed)
}

fn event_of(kind: TransitionKind) -> Option<NotifierEvent> {
    Some(match kind {
        TransitionKind::RunStarted => NotifierEvent::RunStarted,
        TransitionKind::StagePassed => NotifierEvent::StagePassed,
        TransitionKind::PersonNeeded | TransitionKind::Stalled => NotifierEvent::PersonNeeded,
        TransitionKind::ClusterFailed => NotifierEvent::ClusterFailed,
        TransitionKind::RunFailed => NotifierEvent::RunFailed,
        TransitionKind::RunSucceeded => NotifierEvent::RunSucceeded,
        TransitionKind::RunSuperseded => NotifierEvent::RunSuperseded,
        TransitionKind::RollbackStarted => NotifierEvent::RollbackStarted,
        TransitionKind::RolledBack => NotifierEvent::RolledBack,
        TransitionKind::RollbackFailed => NotifierEvent::RollbackFailed,
        TransitionKind::RequestAccepted => NotifierEvent::RequestAccepted,
        _ => return None,
    })
}

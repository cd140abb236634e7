//! When a rollout is planned again.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{LastPlan, Setback, Worker};
use crate::controller::cache::{Touched, Urgency};
use crate::controller::feed::CATCH_UP;
use crate::controller::pace;

/// Windows open by the wall clock, which can jump, and timers do not follow it.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// A timer that is this late means that the process has been standing still.
const FROZEN: Duration = Duration::from_secs(2);

impl Worker {
    /// Keeps the writes going until a plan is due.
    pub(super) async fn wait(&mut self) {
        loop {
            let urgency = self.touch.urgency();
            let due_in = self.due_in(urgency);
            if due_in.is_some_and(|left| left.is_zero()) {
                if self.overdue().is_some_and(|late| late > FROZEN) {
                    // The caches have stood still too, and a deadline must not be judged on them.
                    sleep(CATCH_UP).await;
                }
                return;
            }
            tokio::select! {
                () = self.touch.above(urgency) => {}
                urgency = self.calls.next() => self.touch.raise(urgency),
                failed = self.writes.next() => {
                    self.touch.raise(if failed { Urgency::Progress } else { Urgency::Chatter });
                }
                () = sleep(due_in.unwrap_or_default().min(LONGEST_SLEEP)), if due_in.is_some() => {}
            }
        }
    }

    /// `None` if only a change can make a plan due.
    fn due_in(&self, touched: Option<Urgency>) -> Option<Duration> {
        let now = Instant::now();
        let until = |time: Instant| time.saturating_duration_since(now);
        if let Some(Setback { retry_at, obstacle: None, .. }) = self.setback {
            return Some(until(retry_at));
        }
        let gather = if self.observer.is_following() { pace::gather_between_steps } else { pace::gather };
        let LastPlan { at, cost, in_flight, .. } = self.last;
        let backlog = self.backlog();
        let gathered =
            |urgency| until(at + gather(urgency, cost, in_flight) + backlog.before_a_plan(urgency, in_flight));
        let woken = |wake| self.shell.cache.clock.until(wake).max(gathered(Urgency::Progress));
        let reasons = [
            touched.map(gathered),
            self.last.wake.map(woken),
            self.unstored.as_ref().map(|_| until(self.lazy_at)),
            self.writes.retry_at().map(until),
            self.calls.retry_at().map(until),
            self.setback.as_ref().map(|setback| until(setback.retry_at)),
        ];
        reasons.into_iter().flatten().min()
    }

    pub(super) fn backlog(&self) -> pace::Backlog {
        pace::Backlog::new(self.shell.cache.traffic.busy_rollouts(), self.write_time)
    }

    /// When the news or the timer came that may have freed a slot for the plan about to be made.
    pub(super) fn slot_freed_at(&self, touched: Option<Touched>) -> Option<Instant> {
        let news = touched.filter(|touched| touched.urgency == Urgency::Progress);
        let timer = self.overdue().and_then(|late| Instant::now().checked_sub(late));
        let causes = news.map(|touched| touched.at).into_iter().chain(timer);
        causes.min().filter(|_| self.last.in_flight > 0)
    }

    /// How long ago the last plan wanted to be woken.
    fn overdue(&self) -> Option<Duration> {
        (self.shell.cache.clock.now() - self.last.wake?).to_std().ok()
    }
}

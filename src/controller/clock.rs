//! The time that plans and caches share.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use crate::model::Time;

/// Whole milliseconds, since stored times are, and never going back.
#[derive(Default)]
pub struct Clock {
    latest: AtomicI64,
}

impl Clock {
    pub fn now(&self) -> Time {
        self.at(chrono::Utc::now())
    }

    /// How long until [`Self::now`] has reached `time`.
    pub fn until(&self, time: Time) -> Duration {
        match (time - self.now()).to_std() {
            Ok(left) if !left.is_zero() => left.max(Duration::from_millis(1)),
            _ => Duration::ZERO,
        }
    }

    fn at(&self, wall: Time) -> Time {
        let millis = wall.timestamp_millis();
        let latest = self.latest.fetch_max(millis, Ordering::Relaxed).max(millis);
        Time::from_timestamp_millis(latest).unwrap_or(wall)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_whole_milliseconds_and_stands_still_while_the_wall_clock_is_behind() {
        let clock = Clock::default();
        let read = |micros| clock.at(Time::from_timestamp_micros(micros).unwrap()).timestamp_micros();
        assert_eq!([read(5_999), read(2_000), read(7_001)], [5_000, 5_000, 7_000]);
    }
}

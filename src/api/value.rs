//! Budgets and durations.

use std::fmt::{self, Write};
use std::str::FromStr;

use chrono::TimeDelta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// A count, or a share of some total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Count(u32),
    Percent(u32),
}

impl Budget {
    /// A percentage rounds down, but never below 1: 25% of 3 is 1, and of 10 is 2.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(_) => self.of_or_zero(total),
            Self::Percent(_) => self.of_or_zero(total).max(1),
        }
    }

    /// Like [`Self::of`], for a budget that may be nothing: 25% of 3 is 0.
    pub fn of_or_zero(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => total.saturating_mul(percent as usize) / 100,
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} must be a count such as 3, or a whole percentage up to 100% such as 25%")]
pub struct InvalidBudget(String);

impl FromStr for Budget {
    type Err = InvalidBudget;

    fn from_str(text: &str) -> Result<Self, InvalidBudget> {
        let number = |digits: &str| {
            // No sign and no leading zero, which some readers of YAML take for octal.
            let plain = digits.len() <= 9 && (digits == "0" || !digits.starts_with(['0', '+']));
            digits.parse::<u32>().ok().filter(|_| plain)
        };
        match text.strip_suffix('%') {
            Some(digits) => number(digits).filter(|n| *n <= 100).map(Self::Percent),
            None => number(text).map(Self::Count),
        }
        .ok_or_else(|| InvalidBudget(text.to_owned()))
    }
}

impl TryFrom<&IntOrString> for Budget {
    type Error = InvalidBudget;

    fn try_from(value: &IntOrString) -> Result<Self, InvalidBudget> {
        match value {
            IntOrString::Int(count) => {
                u32::try_from(*count).map(Self::Count).map_err(|_| InvalidBudget(count.to_string()))
            }
            IntOrString::String(text) => text.parse(),
        }
    }
}

/// Keeps every sum of a time and a few durations far from overflow.
pub const MAX_DURATION: TimeDelta = TimeDelta::days(366);

/// Go's and humantime's units, less months and years: `5M` is more likely a slip for `5m`.
pub const DURATION_UNITS: &[&str] = &[
    "ns", "us", "µs", "ms", "msec", "millis", "s", "sec", "secs", "second", "seconds", "m", "min", "mins", "minute",
    "minutes", "h", "hr", "hrs", "hour", "hours", "d", "day", "days", "w", "week", "weeks",
];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} must be a duration up to 366d, such as 90s, 1h30m or 2d")]
pub struct InvalidDuration(String);

/// Reads `1h30m`, `1.5h`, `2d` or `90 min`.
pub fn duration(text: &str) -> Result<TimeDelta, InvalidDuration> {
    let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.' || c == ' ').filter(|unit| !unit.is_empty());
    // humantime skips spaces even inside a number, and would read "1 30m" as 130m.
    let split_number = text.split(char::is_alphabetic).any(|n| n.trim().contains(' '));
    let readable =
        text.len() <= 32 && !text.ends_with(' ') && !split_number && units.all(|unit| DURATION_UNITS.contains(&unit));
    readable
        .then(|| length_of(text))
        .flatten()
        .filter(|length| *length <= MAX_DURATION)
        .ok_or_else(|| InvalidDuration(text.to_owned()))
}

/// Reads a duration of Argo CD's, which has no days and no spaces, and may run to 290 years.
pub fn go_duration(text: &str) -> Option<TimeDelta> {
    let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.');
    let in_go = units.all(|unit| ["", "ns", "us", "µs", "ms", "s", "m", "h"].contains(&unit));
    (in_go && text.len() <= 64).then(|| length_of(text))?.filter(|length| length.num_nanoseconds().is_some())
}

fn length_of(text: &str) -> Option<TimeDelta> {
    // humantime panics on a sum of exactly 2^64 seconds, which so few digits cannot reach.
    let mut numbers = text.split(|c: char| !c.is_ascii_digit());
    let is_small = numbers.all(|digits| digits.trim_start_matches('0').len() <= 12);
    TimeDelta::from_std(is_small.then(|| humantime::parse_duration(text))?.ok()?).ok()
}

/// A duration for a message, such as "1h30m". From one second up, fractions are dropped.
pub fn span(length: TimeDelta) -> String {
    let mut seconds = length.num_seconds();
    if seconds <= 0 {
        return match length.num_milliseconds() {
            millis @ 1.. => format!("{millis}ms"),
            _ => "0s".to_owned(),
        };
    }
    let mut text = String::new();
    for (unit, size) in [('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)] {
        if seconds >= size {
            let _ = write!(text, "{}{unit}", seconds / size);
            seconds %= size;
        }
    }
    text
}

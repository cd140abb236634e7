//! A window, parsed. The planner works out when it is open.

use std::str::FromStr;

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use chrono_tz::Tz;

use super::schedule::Schedule;
use super::spec::WindowKind;

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub kind: WindowKind,
    pub when: When,
    pub zone: Zone,
    /// For messages: its reason, or else its times as they were written.
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Recurring { schedule: Schedule, duration: TimeDelta },
    Between { from: Option<Moment>, until: Option<Moment> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Zone {
    Named(Tz),
    /// The key of the cluster secret's annotation that names it.
    FromAnnotation(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Exact(DateTime<Utc>),
    /// On the clocks of the window's time zone.
    Local(NaiveDateTime),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} must be a time such as 2027-11-25T00:00:00Z, or without the Z for local time")]
pub struct InvalidMoment(String);

impl FromStr for Moment {
    type Err = InvalidMoment;

    fn from_str(text: &str) -> Result<Self, InvalidMoment> {
        // chrono also takes a space for the T, and lower case; the API server does not.
        let regular = text.get(10..11) == Some("T") && !text.ends_with('z');
        let exact = |text: &str| DateTime::parse_from_rfc3339(text).ok().filter(|_| regular);
        match text.len() {
            19 => exact(&format!("{text}Z")).map(|time| Self::Local(time.naive_utc())),
            _ => exact(text).map(|time| Self::Exact(time.to_utc())),
        }
        .ok_or_else(|| InvalidMoment(text.to_owned()))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} must be an IANA time zone, such as Europe/London or UTC")]
pub struct InvalidZone(String);

pub fn time_zone(name: &str) -> Result<Tz, InvalidZone> {
    name.parse().map_err(|_| InvalidZone(name.chars().take(64).collect()))
}

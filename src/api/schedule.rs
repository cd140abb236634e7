//! Cron schedules, in the dialect of Argo CD's sync windows.
//!
//! Cron libraries differ on `5/15`, on `*/2` as a day and on how day and weekday combine. An
//! AppProject's windows must be read as Argo CD reads them, so its dialect is spelt out here.

use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Field {
    /// Bit N is set when the value N matches.
    bits: u64,
    /// Written `*` or `?`, with no step above 1.
    wildcard: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}; a schedule is minute, hour, day, month and weekday, such as \"0 9 * * MON-THU\"")]
pub struct InvalidSchedule(String);

/// From one 29th of February to the next, across a century.
const LONGEST_PAUSE_IN_DAYS: usize = 8 * 366;

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

impl FromStr for Schedule {
    type Err = InvalidSchedule;

    fn from_str(text: &str) -> Result<Self, InvalidSchedule> {
        let fields: Vec<_> = text.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(InvalidSchedule(format!("{text:?} does not have 5 fields")));
        };
        let field = |text, what, min, max, names| {
            Field::parse(text, min, max, names)
                .ok_or_else(|| InvalidSchedule(format!("{text:?} is no range of {what} within {min}-{max}")))
        };
        Ok(Self {
            minutes: field(minutes, "minutes", 0, 59, &[])?,
            hours: field(hours, "hours", 0, 23, &[])?,
            days: field(days, "days", 1, 31, &[])?,
            months: field(months, "months", 1, 12, MONTHS)?,
            weekdays: field(weekdays, "weekdays", 0, 6, WEEKDAYS)?,
        })
    }
}

impl Schedule {
    /// When both day and weekday are given, either is enough.
    fn fires_on(&self, date: NaiveDate) -> bool {
        let day = self.days.has(date.day());
        let weekday = self.weekdays.has(date.weekday().num_days_from_sunday());
        let both_needed = self.days.wildcard || self.weekdays.wildcard;
        self.months.has(date.month()) && if both_needed { day && weekday } else { day || weekday }
    }

    /// Its last firing at or before `time`, if there is one on or after the day of `since`.
    pub fn last(&self, time: NaiveDateTime, since: NaiveDateTime) -> Option<NaiveDateTime> {
        let days = std::iter::successors(Some(time.date()), NaiveDate::pred_opt).take_while(|day| *day >= since.date());
        days.filter(|day| self.fires_on(*day)).find_map(|day| {
            let mut firings = self.hours.values().rev().filter_map(|hour| {
                let this_hour = day == time.date() && hour == time.hour();
                let latest = if this_hour { time.minute() } else { 59 };
                day.and_hms_opt(hour, self.minutes.values().rfind(|it| *it <= latest)?, 0)
            });
            firings.find(|firing| *firing <= time)
        })
    }

    /// Its first firing after `time`.
    pub fn next(&self, time: NaiveDateTime) -> Option<NaiveDateTime> {
        let days = time.date().iter_days().take(LONGEST_PAUSE_IN_DAYS);
        days.filter(|day| self.fires_on(*day)).find_map(|day| {
            let mut firings = self.hours.values().filter_map(|hour| {
                let this_hour = day == time.date() && hour == time.hour();
                let earliest = if this_hour { time.minute() + 1 } else { 0 };
                day.and_hms_opt(hour, self.minutes.values().find(|it| *it >= earliest)?, 0)
            });
            firings.find(|firing| *firing > time)
        })
    }

    /// False for the 30th of February.
    pub fn ever_fires(&self) -> bool {
        self.next(NaiveDateTime::default()).is_some()
    }

    /// Whether it fires in every minute there is.
    pub fn is_constant(&self) -> bool {
        let Self { minutes, hours, days, months, weekdays } = self;
        [minutes, hours, days, months, weekdays].map(|it| it.bits.count_ones()) == [60, 24, 31, 12, 7]
    }
}

impl Field {
    fn has(self, value: u32) -> bool {
        self.bits >> value & 1 == 1
    }

    fn values(self) -> impl DoubleEndedIterator<Item = u32> {
        (0..60).filter(move |value| self.has(*value))
    }

    fn parse(text: &str, min: u32, max: u32, names: &[&str]) -> Option<Self> {
        let value = |word: &str| {
            let named = (min..).zip(names).find(|(_, name)| name.eq_ignore_ascii_case(word));
            named.map(|(value, _)| value).or_else(|| word.parse().ok())
        };
        let mut field = Self { bits: 0, wildcard: false };
        for term in text.split(',').filter(|term| !term.is_empty()) {
            let (range, step) = match term.split_once('/') {
                Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
                None => (term, None),
            };
            let (first, last) = match range.split_once('-') {
                None if range == "*" || range == "?" => {
                    field.wildcard |= step.unwrap_or(1) == 1;
                    (min, max)
                }
                None if step.is_some() => (value(range)?, max),
                None => (value(range)?, value(range)?),
                Some((first, last)) => (value(first)?, value(last)?),
            };
            if first < min || last > max || first > last {
                return None;
            }
            for value in (first..=last).step_by(step.unwrap_or(1)) {
                field.bits |= 1 << value;
            }
        }
        Some(field)
    }
}

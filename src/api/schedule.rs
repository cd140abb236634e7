//! Cron schedules, in the dialect of Argo CD's sync windows.
//!
//! Cron libraries differ on `5/15`, on `*/2` as a day and on how day and weekday combine. An
//! AppProject's windows must be read as Argo CD reads them, so its dialect is spelt out here.

use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveTime};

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

const MONTHS: &[&str] = &[
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

impl FromStr for Schedule {
    type Err = InvalidSchedule;

    fn from_str(text: &str) -> Result<Self, InvalidSchedule> {
        let fields: Vec<_> = text.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(InvalidSchedule(format!("{text:?} does not have 5 fields")));
        };
        let field = |text, what, min, max, names| {
            Field::parse(text, min, max, names).ok_or_else(|| {
                InvalidSchedule(format!("{text:?} is no range of {what} within {min}-{max}"))
            })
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
    pub fn fires_on(&self, date: NaiveDate) -> bool {
        let day = self.days.has(date.day());
        let weekday = self.weekdays.has(date.weekday().num_days_from_sunday());
        let both_needed = self.days.wildcard || self.weekdays.wildcard;
        self.months.has(date.month())
            && if both_needed {
                day && weekday
            } else {
                day || weekday
            }
    }

    /// The times at which it fires on such a day, in order.
    pub fn times(&self) -> impl DoubleEndedIterator<Item = NaiveTime> + use<> {
        let Self { hours, minutes, .. } = *self;
        (0..24)
            .filter(move |hour| hours.has(*hour))
            .flat_map(move |hour| {
                (0..60)
                    .filter(move |minute| minutes.has(*minute))
                    .filter_map(move |minute| NaiveTime::from_hms_opt(hour, minute, 0))
            })
    }

    /// False for the 30th of February.
    pub fn ever_fires(&self) -> bool {
        let leap_year = NaiveDate::from_ymd_opt(2024, 1, 1).unwrap_or_default();
        leap_year
            .iter_days()
            .take(366)
            .any(|date| self.fires_on(date))
    }
}

impl Field {
    fn has(self, value: u32) -> bool {
        self.bits >> value & 1 == 1
    }

    fn parse(text: &str, min: u32, max: u32, names: &[&str]) -> Option<Self> {
        let value = |word: &str| {
            let named = (min..)
                .zip(names)
                .find(|(_, name)| name.eq_ignore_ascii_case(word));
            named.map(|(value, _)| value).or_else(|| word.parse().ok())
        };
        let mut field = Self {
            bits: 0,
            wildcard: false,
        };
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

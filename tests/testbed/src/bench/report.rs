//! Results as a Markdown table.

use std::fmt;
use std::time::Duration;

/// Each row is pairs of a heading and a value. The first row gives the headings.
#[derive(Default)]
pub struct Table(Vec<Vec<(&'static str, String)>>);

impl Table {
    /// Also shows the row at once, since the next may take minutes.
    pub fn push(&mut self, row: impl Into<Vec<(&'static str, String)>>) {
        let row = row.into();
        let pairs = row.iter().map(|(heading, value)| format!("{heading} {value}"));
        eprintln!("  {}", pairs.collect::<Vec<_>>().join(", ").trim());
        self.0.push(row);
    }

    pub fn column(&self, heading: &str) -> Vec<&str> {
        let cells = self.0.iter().flatten().filter(|(own, _)| *own == heading);
        cells.map(|(_, value)| value.as_str()).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(first) = self.0.first() else {
            return Ok(());
        };
        let headings: Vec<_> = first.iter().map(|(heading, _)| *heading).collect();
        writeln!(f, "| {} |\n|{}", headings.join(" | "), "---|".repeat(headings.len()))?;
        self.0.iter().try_for_each(|row| {
            let values: Vec<_> = row.iter().map(|(_, value)| value.as_str()).collect();
            writeln!(f, "| {} |", values.join(" | "))
        })
    }
}

pub fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f64())
}

pub fn milliseconds(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1000.0)
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

pub fn median(times: Vec<Duration>) -> String {
    median_of(times).map_or_else(|| "none".to_owned(), milliseconds)
}

pub fn median_of(mut times: Vec<Duration>) -> Option<Duration> {
    times.sort();
    Some((*times.get(times.len().saturating_sub(1) / 2)? + *times.get(times.len() / 2)?) / 2)
}

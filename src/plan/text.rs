//! Small pieces of the sentences in a status.

use chrono::SecondsFormat;

use crate::model::Time;
pub use crate::model::revision::{is_commit, short};
pub use crate::quote::clip;

/// What follows the first of `total` things.
pub fn and_more(total: usize) -> String {
    if total > 1 { format!(" (and {} more)", total - 1) } else { String::new() }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn clock(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn to_u32(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

/// ": text", or nothing.
pub fn aside(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(": {text}") }
}

/// Quotes a name for a command that people will paste.
pub fn shell_word(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@".contains(c);
    if !name.is_empty() && name.chars().all(is_plain) {
        name.to_owned()
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}

/// Refuses a name, with the nearest of those that there are.
pub fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let mut known = Vec::from_iter(std::collections::BTreeSet::from_iter(known));
    // An annotation can be as long as the whole object.
    let name = clip(name.to_owned(), 100);
    known.sort_by_cached_key(|it| strsim::osa_distance(&name, it));
    let nearest = if known.is_empty() {
        "there is none".to_owned()
    } else {
        format!("the nearest are: {}", known[..known.len().min(3)].join(", "))
    };
    format!("{name:?} is no {what}; {nearest}")
}

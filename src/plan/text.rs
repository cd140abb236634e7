//! Small pieces of the sentences in a status.

use chrono::SecondsFormat;

use crate::model::Time;

pub fn clip(mut text: String, length: usize) -> String {
    if text.len() > length {
        text.truncate(text.floor_char_boundary(length.saturating_sub('…'.len_utf8())));
        text.push('…');
    }
    text
}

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
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    if name.chars().all(is_plain) { name.to_owned() } else { format!("'{}'", name.replace('\'', r"'\''")) }
}

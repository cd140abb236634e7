//! Everything that a command prints goes through here, so that nothing from a cluster or a file can
//! control the terminal. Commands build a [`Page`] in pure code; these functions only write it.

mod live;
mod page;
mod table;
mod text;

use std::fmt::Write as _;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use serde::Serialize;

pub use self::live::Live;
pub use self::page::Page;
pub use self::table::Table;
pub use self::text::{Line, Tone, count, some_of, span, thousands};

/// Wide enough that a log keeps a message on one line or two.
const WIDTH_OF_A_PIPE: usize = 120;
const NARROWEST: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// The flag of every command that reads.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct FormatFlag {
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Format,
}

impl FormatFlag {
    /// Prints `report` as JSON, or as the page that `draw` fills.
    pub fn show<T: Serialize>(self, report: &T, draw: impl FnOnce(&T, &mut Page)) -> Result<()> {
        if self.output == Format::Json {
            return json(report);
        }
        let mut page = page();
        draw(report, &mut page);
        print(&page)
    }
}

/// An empty page as wide as `COLUMNS`, or else as the terminal.
pub fn page() -> Page {
    let asked = std::env::var("COLUMNS").ok().and_then(|it| it.parse().ok());
    let width = asked.or(size().map(|(width, _)| width));
    Page::new(width.unwrap_or(WIDTH_OF_A_PIPE).clamp(NARROWEST, 1000))
}

/// Columns and rows, if standard output is a terminal.
pub fn size() -> Option<(usize, usize)> {
    let (width, height) = terminal_size::terminal_size_of(io::stdout())?;
    Some((width.0.into(), height.0.into()))
}

pub fn print(page: &Page) -> Result<()> {
    write(&page.render(takes_colour(&io::stdout()))).map(drop)
}

/// Prints to standard error what is not the command's result: progress, warnings, questions.
pub fn note(page: &Page) {
    let text = page.render(takes_colour(&io::stderr()));
    // With standard error gone, there is nowhere left to complain.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Prints one sentence to standard error.
pub fn remark(text: impl Into<Line>) {
    let mut page = page();
    page.text(text);
    note(&page);
}

/// Prints one sentence to standard output.
pub fn say(text: impl Into<Line>) -> Result<()> {
    let mut page = page();
    page.text(text);
    print(&page)
}

/// Prints one line, never wrapped, so that it can be searched for.
pub fn error(message: &str) {
    let mut page = page();
    page.line(Line::toned(Tone::Bad, "error: ").and(message));
    note(&page);
}

pub fn json(value: &impl Serialize) -> Result<()> {
    verbatim(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Prints JSON or YAML as it is, apart from characters that a terminal would obey. Both formats
/// read the `\uXXXX` that replaces one as the same character, inside a double-quoted string.
pub fn verbatim(text: &str) -> Result<()> {
    write(&escaped(text)).map(drop)
}

fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if crate::quote::is_control(c) && !matches!(c, '\n' | '\t') {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// False if the reader has gone, as `head` does. That is no error: it has read what it wanted.
fn write(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write the output"),
    }
}

fn takes_escapes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

fn takes_colour(stream: &impl IsTerminal) -> bool {
    takes_escapes(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Says what is about to happen and, on a terminal, asks. An error means: do nothing.
pub fn confirm(intent: &Page, yes: bool) -> Result<()> {
    note(intent);
    if yes || !io::stdin().is_terminal() {
        return Ok(());
    }
    let _ = io::stderr().write_all(b"Go ahead? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("not confirmed, so nothing was changed");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_holds_no_control_character() {
        let text = "a\u{1b}[2J\u{9b}31m\u{7f}\u{202e}é\n";
        let printed = escaped(&serde_json::to_string(text).unwrap());
        assert!(!printed.chars().any(crate::quote::is_control), "{printed:?}");
        assert_eq!(serde_json::from_str::<String>(&printed).unwrap(), text);
    }
}

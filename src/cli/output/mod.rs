//! Everything that a command prints goes through here, so that nothing from a cluster or a file can
//! control the terminal. Commands build a [`Page`] in pure code; these functions only write it.

mod line;
mod live;
mod page;
pub mod styled;
mod table;
mod terminal;

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use serde::Serialize;

pub use self::line::{Line, Tone};
pub use self::live::Live;
pub use self::page::Page;
pub use self::table::Table;
use self::terminal::{escaped, size, takes_colour, write};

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

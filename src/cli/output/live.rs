//! Output that goes on for as long as something is watched.

use std::io;

use anyhow::Result;
use serde::Serialize;

use super::page::Page;
use super::terminal::{escaped, size, takes_colour, takes_escapes, write};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const CLEAR_BELOW: &str = "\x1b[J";
const CLEAR_LINE: &str = "\x1b[2K";

/// Each method returns false once the reader has gone, and prints nothing that would be a repeat.
///
/// It changes no mode of the terminal, so Ctrl-C needs no cleaning up and the last frame stays.
#[derive(Default)]
pub struct Live {
    last: String,
    screen: Option<(usize, usize)>,
}

impl Live {
    /// The rows that a frame may use, if standard output can be redrawn.
    pub fn rows() -> Option<usize> {
        let (_, rows) = size().filter(|_| takes_escapes(&io::stdout()))?;
        Some(rows.saturating_sub(1).max(1))
    }

    /// Draws over the last frame.
    pub fn redraw(&mut self, page: Page, rows: usize) -> Result<bool> {
        let frame = page.cropped(rows).render(takes_colour(&io::stdout()));
        let before = std::mem::replace(&mut self.screen, size());
        let mut text = match self.last.lines().count() {
            0 => String::new(),
            // A resized terminal has wrapped the old frame anew, so its height is unknown.
            _ if before != self.screen => CLEAR_SCREEN.to_owned(),
            _ if frame == self.last => return Ok(true),
            height => format!("\r\x1b[{height}A"),
        };
        text.extend(frame.lines().flat_map(|line| [CLEAR_LINE, line, "\n"]));
        self.last = frame;
        write(&(text + CLEAR_BELOW))
    }

    /// Prints below the last page, for a log.
    pub fn append(&mut self, page: &Page) -> Result<bool> {
        self.print(page.render(false))
    }

    /// Prints one line of JSON.
    pub fn append_json(&mut self, value: &impl Serialize) -> Result<bool> {
        self.print(escaped(&serde_json::to_string(value)?) + "\n")
    }

    fn print(&mut self, text: String) -> Result<bool> {
        if text == self.last {
            return Ok(true);
        }
        self.last = text;
        write(&self.last)
    }
}

//! What a command will print, before anything is printed.

use super::line::{Line, Tone};
use crate::view::wording::count;

#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    width: usize,
    lines: Vec<Line>,
    passages: Vec<(Line, Line)>,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { width, lines: Vec::new(), passages: Vec::new() }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Adds one line, however long.
    pub fn line(&mut self, line: impl Into<Line>) {
        self.lines.push(line.into());
    }

    /// Leaves one empty line, except at the top or after another.
    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|line| line.width() > 0) {
            self.lines.push(Line::default());
        }
    }

    /// Adds text, wrapped to the page.
    pub fn text(&mut self, text: impl Into<Line>) {
        self.hanging("", text);
    }

    /// Adds `label`, and beside it wrapped text that stays clear of it.
    pub fn hanging(&mut self, label: impl Into<Line>, text: impl Into<Line>) {
        let (mut label, text) = (label.into(), text.into());
        self.passages.push((label.clone(), text.clone()));
        let indent = label.width();
        let room = self.width.saturating_sub(indent).max(self.width / 4);
        for part in text.wrapped(room) {
            self.line(std::mem::take(&mut label).padded(indent).and(part));
        }
    }

    /// Each label and its text as they were before wrapping, for a browser, which wraps by itself.
    pub fn passages(&self) -> &[(Line, Line)] {
        &self.passages
    }

    pub fn height(&self) -> usize {
        self.lines.len()
    }

    /// Cuts what would not fit a screen of `rows`, and says so.
    pub(super) fn cropped(mut self, rows: usize) -> Self {
        if self.lines.len() > rows {
            let kept = rows.saturating_sub(1);
            let hidden = count(self.lines.len() - kept, "more line");
            self.lines.truncate(kept);
            self.line(Line::toned(Tone::Faint, format!("… {hidden}")));
        }
        let lines = self.lines.into_iter().map(|line| line.cut(self.width));
        Self { lines: lines.collect(), ..self }
    }

    pub fn render(&self, colour: bool) -> String {
        let lines = self.lines.iter();
        lines.map(|line| line.render(colour) + "\n").collect()
    }
}

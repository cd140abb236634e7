//! A line of text that is safe to print.

use std::iter::Peekable;
use std::ops::Range;
use std::str::Chars;

use anstyle::{AnsiColor, Style};
use textwrap::WordSeparator;
use textwrap::core::{Word, break_words};
use textwrap::wrap_algorithms::wrap_first_fit;
use unicode_width::UnicodeWidthStr;

use crate::quote::is_control;

/// What a piece of text means. Colour only repeats what its words or symbols say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Warn,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Cyan.on_default(),
            Self::Warn => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
        }
    }
}

/// Text without control characters: they are removed on the way in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line(Vec<(Tone, String)>);

impl<T: AsRef<str>> From<T> for Line {
    fn from(text: T) -> Self {
        Self::toned(Tone::Plain, text)
    }
}

impl Line {
    pub fn toned(tone: Tone, text: impl AsRef<str>) -> Self {
        Self(vec![(tone, printable(text.as_ref()))])
    }

    pub fn and(mut self, more: impl Into<Self>) -> Self {
        for (tone, text) in more.into().0 {
            self.push(tone, &text);
        }
        self
    }

    pub fn and_toned(self, tone: Tone, text: impl AsRef<str>) -> Self {
        self.and(Self::toned(tone, text))
    }

    fn push(&mut self, tone: Tone, text: &str) {
        match self.0.last_mut() {
            Some((last, own)) if *last == tone => own.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push((tone, text.to_owned())),
        }
    }

    /// In terminal columns.
    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn padded(self, width: usize) -> Self {
        let missing = width.saturating_sub(self.width());
        self.and(" ".repeat(missing))
    }

    /// Ends in `…` if it had to be cut.
    pub fn cut(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let (text, room) = (self.plain(), width.saturating_sub(1));
        let start = Word::from(text.as_str()).break_apart(room).next();
        self.slice(0..start.filter(|start| start.word.width() <= room).map_or(0, |start| start.word.len())).and("…")
    }

    /// Breaks at spaces, but keeps a `quoted command` whole if it fits on a line, for copying.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        if self.width() <= width {
            return vec![self.clone()];
        }
        let text = self.plain();
        // A phrase that is wider than a line is first broken into pieces that fit.
        let pieces = phrases(&text).flat_map(|phrase| {
            let words = break_words(WordSeparator::AsciiSpace.find_words(phrase), width);
            fill(&words, width).into_iter().filter_map(|piece| phrase.get(piece)).map(Word::from)
        });
        let without_gap = |row: Range<usize>| row.start..row.start + text[row].trim_end_matches(' ').len();
        fill(&pieces.collect::<Vec<_>>(), width).into_iter().map(|row| self.slice(without_gap(row))).collect()
    }

    pub fn spans(&self) -> impl Iterator<Item = (Tone, &str)> {
        self.0.iter().map(|(tone, text)| (*tone, text.as_str()))
    }

    pub fn plain(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }

    /// These bytes of the plain text, with their tones.
    fn slice(&self, bytes: Range<usize>) -> Self {
        let (mut line, mut before) = (Self::default(), 0);
        for (tone, text) in &self.0 {
            let within = |position: usize| position.saturating_sub(before).min(text.len());
            line.push(*tone, text.get(within(bytes.start)..within(bytes.end)).unwrap_or_default());
            before += text.len();
        }
        line
    }

    pub(super) fn render(&self, colour: bool) -> String {
        let spans = self.0.iter().map(|(tone, text)| match tone.style() {
            style if colour && !text.is_empty() => format!("{style}{text}{style:#}"),
            _ => text.clone(),
        });
        spans.collect::<String>().trim_end().to_owned()
    }
}

/// Splits after each run of spaces that is not between backticks.
fn phrases(text: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut next) = (false, text.chars().skip(1));
    text.split_inclusive(move |c| {
        is_quoted ^= c == '`';
        next.next() != Some(' ') && c == ' ' && !is_quoted
    })
}

/// Puts the words on rows of `width` columns, and gives the bytes that each row takes of their text.
fn fill(words: &[Word<'_>], width: usize) -> Vec<Range<usize>> {
    let mut end = 0;
    let bytes = |row: &[Word<'_>]| {
        let start = end;
        end += row.iter().map(|word| word.word.len() + word.whitespace.len()).sum::<usize>();
        start..end
    };
    wrap_first_fit(words, &[width as f64]).into_iter().map(bytes).collect()
}

fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut rest = text.chars().peekable();
    while let Some(c) = rest.next() {
        match c {
            '\n' | '\t' => safe.push(' '),
            '\x1b' if rest.next_if_eq(&'[').is_some() => skip_parameters(&mut rest),
            '\u{9b}' => skip_parameters(&mut rest),
            c if is_control(c) => {}
            c => safe.push(c),
        }
    }
    safe
}

/// Drops the rest of a colour or cursor code, which would be harmless litter without its escape.
fn skip_parameters(rest: &mut Peekable<Chars>) {
    while rest.next_if(|c| ('0'..='?').contains(c)).is_some() {}
    rest.next_if(|c| ('@'..='~').contains(c));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_control_the_terminal() {
        let cases = [
            ("colour", "\x1b[1;31mred\x1b[0m", "red"),
            ("eight-bit codes", "a\u{9b}2Jb\u{9d}c", "abc"),
            ("a window title", "\x1b]0;title\x07", "]0;title"),
            ("overwriting", "failed\rpassed\x08", "failedpassed"),
            ("a forged line", "one\nerror: two", "one error: two"),
            ("reversed text", "a\u{202e}bc", "abc"),
            ("other scripts", "東京 é", "東京 é"),
        ];
        for (rule, given, want) in cases {
            assert_eq!(Line::from(given).render(true), want, "{rule}");
        }
    }

    #[test]
    fn wrapping_keeps_a_command_whole() {
        let lines = Line::from("it waits: run `echelon approve web` now").wrapped(24);
        let lines: Vec<_> = lines.iter().map(|line| line.render(false)).collect();
        assert_eq!(lines, ["it waits: run", "`echelon approve web`", "now"]);
    }

    #[test]
    fn any_text_fits_and_wrapping_loses_none() {
        let pieces = ["a", "word", " ", "`", "東", "e\u{301}", "\x1b[", "\n"];
        let mut random = fastrand::Rng::with_seed(1);
        let ink = |line: &Line| line.render(false).replace(' ', "");
        for _ in 0..2000 {
            let text: String = (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let (line, width) = (Line::from(text), random.usize(2..20));
            let wrapped = line.wrapped(width);
            assert!(wrapped.iter().all(|part| part.width() <= width), "{line:?}");
            assert_eq!(wrapped.iter().map(ink).collect::<String>(), ink(&line));
            assert!(line.cut(width).width() <= width);
        }
    }
}

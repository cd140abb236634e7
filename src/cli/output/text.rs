//! A line of text that is safe to print, and the wording of numbers and times.

use std::iter::Peekable;
use std::str::Chars;

use crate::quote::is_control;
use chrono::TimeDelta;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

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
    fn code(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Strong => Some("1"),
            Self::Faint => Some("2"),
            Self::Good => Some("32"),
            Self::Busy => Some("36"),
            Self::Warn => Some("33"),
            Self::Bad => Some("1;31"),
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
        let letters = self.letters();
        let kept = letters.iter().take(fitting(&letters, width.saturating_sub(1)));
        Self::of_letters(kept).and("…")
    }

    /// Breaks at spaces, but keeps a `quoted command` whole if it fits on a line, for copying.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        if self.width() <= width {
            return vec![self.clone()];
        }
        let letters = self.letters();
        let (mut rest, mut lines, mut quoted) = (letters.as_slice(), Vec::new(), false);
        while !rest.is_empty() {
            let (head, tail) = rest.split_at(break_at(rest, width, quoted));
            quoted ^= head.iter().filter(|(_, c)| *c == '`').count() % 2 == 1;
            lines.push(Self::of_letters(head));
            let spaces = tail.iter().take_while(|(_, c)| *c == ' ').count();
            rest = tail.split_at(spaces).1;
        }
        lines
    }

    fn letters(&self) -> Vec<(Tone, char)> {
        let spans = self.0.iter();
        spans.flat_map(|(tone, text)| text.chars().map(|c| (*tone, c))).collect()
    }

    fn of_letters<'a>(letters: impl IntoIterator<Item = &'a (Tone, char)>) -> Self {
        let mut line = Self::default();
        for (tone, c) in letters {
            line.push(*tone, c.encode_utf8(&mut [0; 4]));
        }
        line
    }

    pub(super) fn render(&self, colour: bool) -> String {
        let spans = self.0.iter().map(|(tone, text)| match tone.code() {
            Some(code) if colour && !text.is_empty() => format!("\x1b[{code}m{text}\x1b[0m"),
            _ => text.clone(),
        });
        spans.collect::<String>().trim_end().to_owned()
    }
}

/// How many of the letters fit in `width` columns.
fn fitting(letters: &[(Tone, char)], width: usize) -> usize {
    let mut used = 0;
    let fits = |(_, c): &&(Tone, char)| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    letters.iter().take_while(fits).count()
}

/// How many letters go on this line: at least one, and no more than there are.
fn break_at(letters: &[(Tone, char)], width: usize, mut quoted: bool) -> usize {
    let fit = fitting(letters, width).max(1);
    if fit == letters.len() {
        return fit;
    }
    let (mut any, mut unquoted) = (None, None);
    for (at, (_, c)) in letters.iter().enumerate().take(fit + 1) {
        quoted ^= *c == '`';
        if *c == ' ' && at > 0 {
            any = Some(at);
            unquoted = if quoted { unquoted } else { any };
        }
    }
    unquoted.or(any).unwrap_or(fit)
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

/// `10,000`.
pub fn thousands(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// `1 cluster`, `10,000 clusters`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", thousands(number))
}

/// `a, b, c and 7 more`.
pub fn some_of<T: AsRef<str>>(names: &[T], most: usize) -> String {
    let shown: Vec<_> = names.iter().take(most).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), thousands(more)),
    }
}

/// The two largest units: `45s`, `4m10s`, `2h`, `3d4h`.
pub fn span(length: TimeDelta) -> String {
    let seconds = length.num_seconds().max(0);
    let (large, unit, small, subunit) = match seconds {
        0..60 => return format!("{seconds}s"),
        60..3600 => (seconds / 60, 'm', seconds % 60, 's'),
        3600..86_400 => (seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
        _ => (seconds / 86_400, 'd', seconds % 86_400 / 3600, 'h'),
    };
    match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{subunit}"),
    }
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

    #[test]
    fn numbers_and_times_read_at_a_glance() {
        assert_eq!(count(1, "app"), "1 app");
        assert_eq!(count(1_000_020, "app"), "1,000,020 apps");
        let spans = [-5, 59, 250, 7200, 273_600].map(|it| span(TimeDelta::seconds(it)));
        assert_eq!(spans, ["0s", "59s", "4m10s", "2h", "3d4h"]);
    }
}

//! Aligned columns that fit the page: the last one wraps, and the widest of the others are cut.
//!
//! Cells are [`Line`]s, so a command in the last column stays whole and colours take up no width.

use std::collections::BTreeMap;

use super::line::{Line, Tone};
use super::page::Page;

const GUTTER: usize = 2;
/// No column is squeezed below this.
const NARROWEST: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Table {
    indent: usize,
    kept_for_last: Option<usize>,
    rows: Vec<Vec<Line>>,
    /// By the row that they come before.
    titles: BTreeMap<usize, Line>,
}

impl Page {
    pub fn table(&mut self, table: Table) {
        table.draw(self);
    }
}

impl Table {
    /// With no headings, the table has no first row of them.
    pub fn new(headings: &[&str]) -> Self {
        let mut table = Self::default();
        if !headings.is_empty() {
            table.row(headings.iter().map(|it| Line::toned(Tone::Faint, it)));
        }
        table
    }

    pub fn indented(self, indent: usize) -> Self {
        Self { indent, ..self }
    }

    /// The room that the last column keeps when the others are short of it. By default a third.
    pub fn keeping(self, columns: usize) -> Self {
        Self { kept_for_last: Some(columns), ..self }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Line>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// Starts a group of rows, whose columns line up with the other groups'.
    pub fn group(&mut self, title: Line) {
        self.titles.insert(self.rows.len(), title);
    }

    fn draw(mut self, page: &mut Page) {
        let widths = self.widths(page.width().saturating_sub(self.indent));
        for (position, row) in self.rows.into_iter().enumerate() {
            if let Some(title) = self.titles.remove(&position) {
                page.gap();
                page.text(title);
            }
            let mut cells = row.into_iter();
            let mut label = Line::default().padded(self.indent);
            for (width, cell) in widths.iter().zip(&mut cells) {
                if *width > 0 {
                    label = label.and(cell.cut(*width).padded(width + GUTTER));
                }
            }
            page.hanging(label, cells.next().unwrap_or_default());
        }
    }

    /// Of every column but the last.
    fn widths(&self, room: usize) -> Vec<usize> {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(Line::width).max().unwrap_or(0).min(room)
        };
        let mut widths: Vec<_> = (0..columns).map(widest).collect();
        let last = widths.pop().unwrap_or(0).min(self.kept_for_last.unwrap_or(room / 3));
        let drawn = widths.iter().filter(|width| **width > 0);
        let needed = drawn.map(|width| width + GUTTER).sum::<usize>() + last;
        for _ in room..needed {
            match widths.iter_mut().max() {
                Some(widest) if *widest > NARROWEST => *widest -= 1,
                _ => break,
            }
        }
        widths
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_cuts_its_widest_column_and_wraps_its_last() {
        let mut table = Table::new(&["CLUSTER", "STATE", "NOTE"]);
        table.row(["arn:aws:eks:eu-west-1:1:cluster/a", "done", "two lines of text"].map(Line::from));
        table.row(["東京", "failed"].map(Line::from));
        let mut page = Page::new(40);
        page.table(table);
        let want = [
            "CLUSTER            STATE   NOTE",
            "arn:aws:eks:eu-w…  done    two lines of",
            "                           text",
            "東京               failed",
        ];
        assert_eq!(page.render(false).lines().collect::<Vec<_>>(), want);
    }
}

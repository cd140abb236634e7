//! Gathers the findings of all the files, and draws them.

use std::collections::HashSet;

use serde::Serialize;

use super::rules::check;
use super::together::Neighbours;
use crate::cli::files::{Catalog, Document, Finding};
use crate::cli::output::{Line, Page, Tone};
use crate::view::wording::count;

/// A file of a million broken rollouts must not fill the memory with findings.
const MAX_LISTED: usize = 50_000;

#[derive(Default, Serialize)]
pub struct Report {
    pub valid: bool,
    /// How many of echelon's resources were found.
    checked: usize,
    findings: Vec<Finding>,
    /// How many findings came after the list was full.
    #[serde(skip_serializing_if = "Option::is_none")]
    unlisted: Option<usize>,
    /// These two count the unlisted findings too.
    #[serde(skip)]
    errors: usize,
    #[serde(skip)]
    warnings: usize,
}

impl Report {
    /// With its place, its object and its field.
    pub fn first_error(&self) -> Option<String> {
        let Finding { file, line, object, field, message, .. } = self.findings.iter().find(|it| it.is_error())?;
        Some(format!("{file}:{}: {}: {}: {message}", line.as_ref()?, object.as_ref()?, field.as_ref()?))
    }
}

pub fn examine(catalog: &Catalog, unreadable: Vec<Finding>) -> Report {
    let (mut report, mut checked, mut listed) = (Report::default(), 0, HashSet::new());
    let neighbours = Neighbours::of(catalog);
    let found = catalog.documents().filter(Document::is_meant_for_echelon).flat_map(|document| {
        checked += 1;
        let mut found = check(&document, catalog, &neighbours);
        found.sort_by_key(|finding| (finding.file != *document.file, finding.line));
        found
    });
    for finding in unreadable.into_iter().chain(found) {
        // Rollouts that share a set or a policy find the same things in it.
        let key = (finding.file.clone(), finding.line, finding.field.clone(), finding.message.clone());
        if listed.contains(&key) {
            continue;
        }
        report.errors += usize::from(finding.is_error());
        report.warnings += usize::from(finding.is_warning());
        if report.findings.len() < MAX_LISTED {
            listed.insert(key);
            report.findings.push(finding);
        } else {
            *report.unlisted.get_or_insert(0) += 1;
        }
    }
    Report { valid: checked > 0 && report.errors == 0, checked, ..report }
}

pub fn draw(report: &Report, page: &mut Page) {
    for finding in &report.findings {
        page.line(finding.draw());
    }
    if let Some(unlisted) = report.unlisted {
        page.line(format!("and {}, not listed", count(unlisted, "more finding")));
    }
    let (errors, warnings) = (report.errors, count(report.warnings, "warning"));
    let tone = if report.valid { Tone::Good } else { Tone::Bad };
    let summary = match (report.checked, errors) {
        (0, 0) => "no resource of echelon.dev in these files".to_owned(),
        (checked, _) => format!("{} checked: {}, {warnings}", count(checked, "resource"), count(errors, "error")),
    };
    page.line(Line::toned(tone, summary));
}

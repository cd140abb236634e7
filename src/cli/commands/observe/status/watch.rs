//! `status --watch`: a picture on a terminal, and elsewhere a line for each change.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::Utc;

use super::{awaited, list, picture};
use crate::cli::client::fleet::RosterCache;
use crate::cli::client::{RolloutWatch, Selection, Session, Update, rollouts};
use crate::cli::output::{self, Format, Line, Live, Page, Tone, styled};
use crate::view::{List, Report, Summary};

/// The picture shows times in seconds.
const TICK: Duration = Duration::from_secs(1);
const BETWEEN_LISTS: Duration = Duration::from_secs(2);

pub async fn one(session: &Session, name: &str, format: Format) -> Result<()> {
    let mut rollout = rollouts::get(session, name).await?;
    let (mut watch, mut rosters) = (RolloutWatch::new(session, &rollout), RosterCache::default());
    let mut report = Report::new(&rollout, &rosters.run_apps(session, &rollout).await, &session.invocation);
    let (mut live, mut outage, mut next_list) = (Live::default(), None, Instant::now());
    loop {
        // The rollouts that it waits for move on without a change of its own.
        if next_list <= Instant::now() {
            report.waits_for = awaited::read(session, &rollout).await;
            next_list = Instant::now() + BETWEEN_LISTS;
        }
        let mut page = output::page();
        let has_reader = match (format, Live::rows()) {
            (Format::Json, _) => live.append_json(&report)?,
            (Format::Text, None) => {
                page.line(log_line(&report.summary, false));
                live.append(&page)?
            }
            (Format::Text, Some(rows)) => {
                warn(outage.as_ref(), &mut page);
                picture::draw_within(&report, Utc::now(), rows, &mut page);
                live.redraw(page, rows)?
            }
        };
        if !has_reader {
            return Ok(());
        }
        let Ok(update) = tokio::time::timeout(TICK, watch.next()).await else {
            continue;
        };
        match update? {
            Update::Changed(changed) => {
                (rollout, next_list) = (*changed, Instant::now());
                report = Report::new(&rollout, &rosters.run_apps(session, &rollout).await, &session.invocation);
                outage = None;
            }
            Update::Interrupted(error) => outage = Some(report_outage(error, outage.as_ref(), format)),
        }
    }
}

pub async fn many(session: &Session, selection: &Selection, format: Format) -> Result<()> {
    let mut list = List::new(&selection.list(session).await?, &session.invocation);
    let (mut live, mut outage, mut logged) = (Live::default(), None, HashMap::new());
    loop {
        let mut page = output::page();
        let has_reader = match (format, Live::rows()) {
            (Format::Json, _) => live.append_json(&list)?,
            (Format::Text, None) => {
                for summary in list.items() {
                    let said = (summary.phase_name.clone(), summary.progress.clone(), summary.in_one_line());
                    if logged.insert((summary.namespace.clone(), summary.name.clone()), said.clone()) != Some(said) {
                        page.line(log_line(summary, selection.all_namespaces));
                    }
                }
                live.append(&page)?
            }
            (Format::Text, Some(rows)) => {
                warn(outage.as_ref(), &mut page);
                list::draw(&list, selection.all_namespaces, Utc::now(), &mut page);
                live.redraw(page, rows)?
            }
        };
        if !has_reader {
            return Ok(());
        }
        tokio::time::sleep(BETWEEN_LISTS).await;
        match selection.list(session).await {
            Ok(rollouts) => (list, outage) = (List::new(&rollouts, &session.invocation), None),
            Err(error) => outage = Some(report_outage(error, outage.as_ref(), format)),
        }
    }
}

/// A log gets the start of an outage once. A picture shows it for as long as it lasts.
fn report_outage(error: anyhow::Error, earlier: Option<&String>, format: Format) -> String {
    let outage = format!("This may be out of date: {error:#}");
    if earlier.is_none() && (format == Format::Json || Live::rows().is_none()) {
        output::remark(&outage);
    }
    outage
}

fn warn(outage: Option<&String>, page: &mut Page) {
    if let Some(outage) = outage {
        page.text(Line::toned(Tone::Bad, outage));
    }
}

fn log_line(summary: &Summary, with_namespace: bool) -> Line {
    let namespace = if with_namespace { format!("{}/", summary.namespace) } else { String::new() };
    let progress = summary.progress.as_deref().unwrap_or("-");
    Line::from(format!("{namespace}{}  ", summary.name))
        .and(styled::phase(summary))
        .and(format!("  {progress}  {}", summary.in_one_line()))
}

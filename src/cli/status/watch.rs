//! `status --watch`: a picture on a terminal, and elsewhere a line for each change.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;

use super::list::List;
use super::picture;
use super::report::{Report, Summary};
use crate::cli::clusters::Ledgers;
use crate::cli::connect::Session;
use crate::cli::follow::{Follower, Update};
use crate::cli::output::{self, Format, Line, Live, Page, Tone};
use crate::cli::rollout::{self, Selection};

/// The picture shows times in seconds.
const TICK: Duration = Duration::from_secs(1);
const BETWEEN_LISTS: Duration = Duration::from_secs(2);

pub async fn one(session: &Session, name: &str, format: Format) -> Result<()> {
    let rollout = rollout::get(session, name).await?;
    let (mut follower, mut ledgers) = (Follower::new(session, &rollout), Ledgers::default());
    let mut report = Report::new(&rollout, &ledgers.load(session, &rollout).await, &session.prompt);
    let (mut live, mut trouble) = (Live::default(), None);
    loop {
        let mut page = output::page();
        let is_read = match (format, Live::rows()) {
            (Format::Json, _) => live.append_json(&report)?,
            (Format::Text, None) => {
                page.line(log_line(&report.summary, false));
                live.append(&page)?
            }
            (Format::Text, Some(rows)) => {
                warn(trouble.as_ref(), &mut page);
                picture::draw_within(&report, Utc::now(), rows, &mut page);
                live.redraw(page, rows)?
            }
        };
        if !is_read {
            return Ok(());
        }
        let Ok(update) = tokio::time::timeout(TICK, follower.next()).await else {
            continue;
        };
        match update? {
            Update::Changed(rollout) => {
                report = Report::new(&rollout, &ledgers.load(session, &rollout).await, &session.prompt);
                trouble = None;
            }
            Update::Interrupted(error) => trouble = Some(noted(error, trouble.as_ref(), format)),
        }
    }
}

pub async fn many(session: &Session, selection: &Selection, format: Format) -> Result<()> {
    let mut list = List::new(&selection.list(session).await?, &session.prompt);
    let (mut live, mut trouble, mut logged) = (Live::default(), None, HashMap::new());
    loop {
        let mut page = output::page();
        let is_read = match (format, Live::rows()) {
            (Format::Json, _) => live.append_json(&list)?,
            (Format::Text, None) => {
                for summary in list.items() {
                    let said = (summary.phase_name.clone(), summary.progress.clone(), summary.message.clone());
                    if logged.insert((summary.namespace.clone(), summary.name.clone()), said.clone()) != Some(said) {
                        page.line(log_line(summary, selection.all_namespaces));
                    }
                }
                live.append(&page)?
            }
            (Format::Text, Some(rows)) => {
                warn(trouble.as_ref(), &mut page);
                list.draw(selection.all_namespaces, Utc::now(), &mut page);
                live.redraw(page, rows)?
            }
        };
        if !is_read {
            return Ok(());
        }
        tokio::time::sleep(BETWEEN_LISTS).await;
        match selection.list(session).await {
            Ok(rollouts) => (list, trouble) = (List::new(&rollouts, &session.prompt), None),
            Err(error) => trouble = Some(noted(error, trouble.as_ref(), format)),
        }
    }
}

/// A log gets the start of an outage once. A picture shows it for as long as it lasts.
fn noted(error: anyhow::Error, earlier: Option<&String>, format: Format) -> String {
    let trouble = format!("This may be out of date: {error:#}");
    if earlier.is_none() && (format == Format::Json || Live::rows().is_none()) {
        output::remark(&trouble);
    }
    trouble
}

fn warn(trouble: Option<&String>, page: &mut Page) {
    if let Some(trouble) = trouble {
        page.text(Line::toned(Tone::Bad, trouble));
    }
}

fn log_line(summary: &Summary, with_namespace: bool) -> Line {
    let namespace = if with_namespace { format!("{}/", summary.namespace) } else { String::new() };
    let progress = summary.progress.as_deref().unwrap_or("-");
    Line::from(format!("{namespace}{}  ", summary.name))
        .and(summary.phase_line())
        .and(format!("  {progress}  {}", summary.message))
}

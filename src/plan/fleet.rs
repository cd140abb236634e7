//! The apps that a rollout governs, each joined with its cluster, its record and its entry.

use std::borrow::Cow;
use std::sync::Arc;

use crate::api::status::Concern;
use crate::api::strategy::Strategy;
use crate::model::ledger::Entry;
use crate::model::{Record, Roster, Snapshot};

use super::evidence::first_sight;
use super::member::Member;
use super::memo::Memo;
use super::output::Output;

pub struct Fleet<'a> {
    /// `None` if there is none yet, or it is lost.
    pub roster: Option<&'a Roster>,
    pub members: Vec<Member<'a>>,
    pub absent: Vec<Absentee<'a>>,
}

/// An app of the roster that has been deleted, or has left the rollout. It may come back.
pub struct Absentee<'a> {
    /// Its position in the stored roster.
    pub slot: usize,
    pub record: Cow<'a, Record>,
    pub entry: Entry,
    /// Its Application is still being deleted, from a cluster that stays. It cannot be made again before that ends.
    pub is_terminating: bool,
}

pub fn gather<'a>(
    snapshot: &Snapshot<'a>,
    strategy: &Strategy,
    stored: Option<(&'a Arc<Roster>, Vec<Entry>)>,
    memo: &mut Memo,
    out: &mut Output,
) -> Fleet<'a> {
    let (roster, mut entries) = stored.map_or((None, Vec::new()), |(roster, entries)| (Some(roster), entries));
    let records = roster.map_or(&[][..], |roster| &roster.records);
    let mut members = Vec::with_capacity(snapshot.apps.len());
    let mut terminating = Vec::new();
    for (app, link) in memo.links(snapshot, strategy, roster) {
        let entry = link.slot.and_then(|slot| entries.get_mut(slot));
        // One that is labelled out of the rollout is treated as skipped for as long as it holds a slot.
        let holds_a_slot = entry.as_ref().is_some_and(|entry| entry.flight.is_some());
        terminating.extend(link.slot.filter(|_| app.deleting && link.site.is_some()));
        if app.deleting || !(link.is_claimed || holds_a_slot) {
            continue;
        }
        if let Some(elder) = snapshot.elders.iter().find(|elder| app.is_claimed_by(&elder.claim)) {
            out.note(Concern::Claimed, None, || {
                let (app, elder) = (&app.name, &elder.name);
                format!("app {app} belongs to the older rollout {elder}: narrow the applicationSelector of one of them")
            });
            continue;
        }
        let status = app.comparison.status(strategy.prune);
        let record = link.slot.and_then(|slot| records.get(slot));
        members.push(Member {
            app,
            cluster: link.site.and_then(|site| snapshot.clusters.all().get(site)),
            site: link.site.unwrap_or(usize::MAX),
            slot: link.slot,
            enrolled: record.is_some(),
            is_a_namesake: link.is_a_namesake,
            placement: link.placement,
            record: record.map_or_else(|| Cow::Owned(first_sight(app, status, link.placement)), Cow::Borrowed),
            entry: entry.map(std::mem::take).unwrap_or_default(),
            target: link.target.clone(),
            sync_mark: link.sync_mark,
            status,
            skipped: !link.is_claimed || link.is_skipped,
            selected_by: link.selected_by,
            first: None,
            home: None,
            drained_somewhere: false,
            relabelled: false,
        });
    }
    // Both lists are in order of name.
    let mut present = members.iter().filter_map(|member| member.slot).peekable();
    let absent = records.iter().zip(entries).enumerate().filter(|(slot, _)| present.next_if_eq(slot).is_none());
    let absent = absent.map(|(slot, (record, entry))| Absentee {
        slot,
        record: Cow::Borrowed(record),
        is_terminating: terminating.binary_search(&slot).is_ok(),
        entry: Entry { flight: None, ..entry },
    });
    Fleet { roster: roster.map(Arc::as_ref), absent: absent.collect(), members }
}

//! A stage passes a pin on only if one of its apps vouches for it.

use std::collections::BTreeSet;

use crate::model::{PinKey, PinKind, Roster, SyncStatus};
use crate::plan::{Context, GovernedApp, Leg};

/// A leg whose apps never saw a pin cannot let it through to a later one that still needs it. Says which pin.
pub fn gap<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> Option<String> {
    let release = &cx.state.release;
    if cx.facts.legs.last_key() == Some(leg.index) {
        // A successful run's pins are what apps that join are synced to. Those from an upstream have passed there.
        let unseen = unseen_by(release, cx.apps.iter().filter(|_| super::upstream::followed(cx).is_none()));
        let pin = unseen.into_iter().filter(|key| release.is_new(key)).find_map(|key| release.pins.get(key))?;
        return Some(format!("no app has seen {pin}, so none can vouch for it"));
    }
    let unseen = Some(unseen_by(release, cx.apps_in(leg))).filter(|unseen| !unseen.is_empty())?;
    let later = cx
        .apps
        .iter()
        .filter(|app| app.last_leg > Some(leg.index) && app.state.is_pending() && !app.has_rested_at_pin());
    let mut needed = later.flat_map(|app| {
        let is_edited = app.record.good.as_ref().is_some_and(|good| good.sources != app.record.sources);
        keys(app).filter(move |key| is_edited || release.is_new(key))
    });
    let pin = release.pins.get(needed.find(|key| unseen.contains(key))?)?;
    Some(format!("no app of stage {} has seen {pin}, so it cannot vouch for it", cx.status_of(leg).title()))
}

/// An app vouches for a dry commit by what that became on its own branch.
fn keys<'a>(app: &'a GovernedApp<'a>) -> impl Iterator<Item = &'a PinKey> {
    app.record.sources.keys().iter().chain(app.live.dry_key())
}

/// The keys that those of these apps use which are through, and whose pins none of them was at.
fn unseen_by<'a>(release: &Roster, apps: impl Iterator<Item = &'a GovernedApp<'a>> + Clone) -> BTreeSet<&'a PinKey> {
    let apps = apps.filter(|app| app.is_in_stages() && app.state.is_through());
    let mut unseen: BTreeSet<&PinKey> = apps.clone().flat_map(keys).collect();
    for app in apps {
        let reported = || app.reported().filter(|_| app.status == SyncStatus::Synced && !app.is_edited());
        let is_at_pin = |key: &&PinKey| {
            let is_reported = match key.kind {
                PinKind::Dry => reported().is_some() && reported() == app.target.as_ref(),
                PinKind::Synced => reported().and_then(|target| target.revision_of(key)) == release.pins.get(key),
            };
            app.state.known.vouches || is_reported
        };
        keys(app).filter(is_at_pin).for_each(|key| _ = unseen.remove(key));
    }
    unseen
}

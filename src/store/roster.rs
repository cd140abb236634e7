//! Rosters as ControllerRevisions, owned by their rollout and named by their content.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Rollout, format};
use crate::api::status::RolloutStatus;
use crate::hub::{Hub, HubError, Identity, Kind};
use crate::model::{App, Roster};
use crate::task::off_thread;

const OWNER_LABEL: &str = "echelon.dev/rollout-uid";
/// In base64 this is two thirds of a MiB, and etcd takes one and a half.
const PART_SIZE: usize = 512 << 10;

#[derive(Debug, thiserror::Error)]
pub enum RosterError {
    /// For good: it was deleted, or is damaged.
    #[error("roster {0} is missing or damaged")]
    Lost(String),
    #[error("roster {0} was written by a newer echelon; upgrade this one")]
    Newer(String),
    #[error(transparent)]
    Unavailable(#[from] HubError),
}

/// Returns the names for `status.run.roster`.
pub async fn save_roster(hub: &Hub, rollout: &Rollout, run: u32, roster: Arc<Roster>) -> Result<Vec<String>, HubError> {
    let bytes = off_thread(move || format::encode(&roster)).await;
    let mut names = Vec::new();
    for (name, revision) in revisions(rollout, run, &bytes) {
        match hub.create(Kind::REVISION, rollout.namespace(), &revision).await {
            Err(error) if error.is_conflict() => repair(hub, rollout.namespace(), &name, &revision).await?,
            reply => drop(reply?),
        }
        names.push(name);
    }
    Ok(names)
}

/// Sources that one of `apps` also has share its memory, which makes comparing them cheap.
pub async fn load_roster(
    hub: &Hub,
    namespace: &str,
    names: &[String],
    apps: &[Arc<App>],
) -> Result<Roster, RosterError> {
    let mut bytes = Vec::new();
    for name in names {
        let json = hub.get(Kind::REVISION, namespace, name).await?;
        bytes.extend(part(name, json.as_deref().unwrap_or(""))?);
    }
    let live: Vec<_> = apps.iter().map(|app| app.sources.clone()).collect();
    let roster = off_thread(move || format::decode(&bytes, &live)).await;
    roster.ok_or_else(|| RosterError::Lost(names.join(", ")))
}

/// The ControllerRevisions that some run in the status needs.
pub fn named_rosters(status: &RolloutStatus) -> BTreeSet<&String> {
    status.runs().flat_map(|run| &run.roster).collect()
}

/// The rollout's ControllerRevisions, needed or not.
pub async fn stored_rosters(hub: &Hub, rollout: &Rollout) -> Result<Vec<String>, HubError> {
    let mut names = Vec::new();
    let label = format!("{OWNER_LABEL}={}", rollout.uid());
    hub.list_metadata(Kind::REVISION, rollout.namespace(), &label, |json| names.push(Identity::of(json).name)).await?;
    Ok(names)
}

/// Deletes those of `stored` that the rollout's status does not name.
///
/// `stored` must have been listed before that status was written. Another process that has saved
/// one of them, and not yet named it, will then find its own write refused.
pub async fn delete_rosters(hub: &Hub, rollout: &Rollout, stored: &[String]) -> Result<(), HubError> {
    let named = named_rosters(&rollout.status);
    for name in stored.iter().filter(|name| !named.contains(name)) {
        hub.delete(Kind::REVISION, rollout.namespace(), name).await?;
    }
    Ok(())
}

fn revisions(rollout: &Rollout, run: u32, bytes: &[u8]) -> Vec<(String, Value)> {
    // The UID keeps a rollout from adopting a deleted namesake's, which is about to be collected.
    let digest = Sha256::new().chain_update(rollout.uid()).chain_update(bytes).finalize();
    let digest = hex::encode(&digest[..8]);
    let prefix = rollout.name_prefix();
    let parts = bytes.chunks(PART_SIZE).enumerate().map(|(position, part)| {
        let name = format!("{prefix}-{digest}-{position}");
        let revision = json!({
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {
                "name": name,
                "labels": {OWNER_LABEL: rollout.uid(), "app.kubernetes.io/managed-by": "echelon"},
                "ownerReferences": [rollout.reference()],
            },
            "revision": run,
            "data": roster_data(part),
        });
        (name, revision)
    });
    parts.collect()
}

/// The `data` of the ControllerRevision that holds these bytes of a roster.
pub fn roster_data(part: &[u8]) -> Value {
    json!({"format": format::VERSION, "roster": BASE64.encode(part)})
}

fn part(name: &str, json: &str) -> Result<Vec<u8>, RosterError> {
    let revision: Value = serde_json::from_str(json).unwrap_or_default();
    let text = revision.pointer("/data/roster").and_then(Value::as_str);
    match revision.pointer("/data/format").and_then(Value::as_u64) {
        Some(version) if version > format::VERSION => Err(RosterError::Newer(name.to_owned())),
        _ => text.and_then(|text| BASE64.decode(text).ok()).ok_or_else(|| RosterError::Lost(name.to_owned())),
    }
}

/// One of that name exists. It has the same content, unless someone has replaced it.
async fn repair(hub: &Hub, namespace: &str, name: &str, revision: &Value) -> Result<(), HubError> {
    let stored = hub.get(Kind::REVISION, namespace, name).await?;
    let stored: Value = stored.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    if stored.get("data") != revision.get("data") {
        hub.delete(Kind::REVISION, namespace, name).await?;
        hub.create(Kind::REVISION, namespace, revision).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rollout(name: &str, uid: &str) -> Rollout {
        Rollout::decode(&json!({"metadata": {"name": name, "uid": uid}}).to_string())
    }

    #[test]
    fn a_large_roster_is_split_into_parts_that_etcd_takes() {
        let bytes: Vec<u8> = (0..3 * PART_SIZE + 1).map(|at| (at % 251) as u8).collect();
        let long_name = format!("{}.{}", "a".repeat(199), "b".repeat(53));
        let parts = revisions(&rollout(&long_name, "u"), 1, &bytes);
        assert_eq!(parts.len(), 4);
        let mut joined = Vec::new();
        for (name, revision) in parts {
            assert!(name.len() <= 253 && !name.contains(".-"), "{name}");
            assert!(revision.to_string().len() < 1 << 20);
            joined.extend(part(&name, &revision.to_string()).unwrap());
        }
        assert_eq!(joined, bytes);
    }

    #[test]
    fn the_name_follows_the_content_and_the_owner() {
        let name = |uid, run, bytes: &[u8]| revisions(&rollout("web", uid), run, bytes)[0].0.clone();
        assert_eq!(name("u", 1, b"x"), name("u", 2, b"x"));
        assert_ne!(name("u", 1, b"x"), name("u", 1, b"y"));
        assert_ne!(name("u", 1, b"x"), name("v", 1, b"x"));
    }

    #[test]
    fn a_newer_format_is_never_taken_for_a_loss() {
        let newer = json!({"data": {"format": 3, "laidOut": "otherwise"}}).to_string();
        assert!(matches!(part("a", &newer), Err(RosterError::Newer(_))));
        for lost in ["", "{}", r#"{"data": {"format": 1, "roster": "?"}}"#] {
            assert!(matches!(part("a", lost), Err(RosterError::Lost(_))), "{lost}");
        }
    }
}

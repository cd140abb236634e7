//! What an app is synced to: its sources, and the revisions that they resolve to.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{App, Cluster, fingerprint};
use crate::api::status::Pin;

/// What a release fixes one revision for: all that decides what a `targetRevision` resolves to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PinKey {
    #[serde(default, skip_serializing_if = "PinKind::is_synced")]
    pub kind: PinKind,
    pub repository: String,
    pub chart: String,
    pub target_revision: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tag_prefix: String,
}

/// A dry commit sorts first, since a release goes by its first pin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum PinKind {
    /// What the hydrated branches' pins were rendered from. No app is synced to it.
    Dry,
    #[default]
    Synced,
}

impl PinKind {
    pub fn is_synced(&self) -> bool {
        *self == Self::Synced
    }
}

pub type Pins = BTreeMap<PinKey, String>;

impl PinKey {
    pub fn of(pin: &Pin) -> Self {
        let Pin { repository, chart, target_revision, tag_prefix, dry, .. } = pin.clone();
        Self { kind: if dry { PinKind::Dry } else { PinKind::Synced }, repository, chart, target_revision, tag_prefix }
    }

    pub fn at(&self, revision: &str) -> Pin {
        let Self { kind, repository, chart, target_revision, tag_prefix } = self.clone();
        Pin {
            repository,
            chart,
            target_revision,
            tag_prefix,
            dry: !kind.is_synced(),
            revision: revision.to_owned(),
            from: None,
        }
    }
}

/// An app's `source` or `sources`, kept as text since echelon only compares them and hands them back.
#[derive(Debug)]
pub struct Sources {
    json: Box<str>,
    multiple: bool,
    has_ref: bool,
    keys: Box<[PinKey]>,
    digest: u64,
}

impl Sources {
    /// `json` is an array in canonical form, and `keys` has one entry for each of its sources.
    pub fn new(json: String, multiple: bool, has_ref: bool, keys: Vec<PinKey>) -> Self {
        let digest = fingerprint([&json]);
        Self { json: json.into(), multiple, has_ref, keys: keys.into(), digest }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// True if they were written as `sources`, even a list of one.
    pub fn is_multiple(&self) -> bool {
        self.multiple
    }

    /// True if one of them is a `ref` for another's values.
    pub fn has_ref(&self) -> bool {
        self.has_ref
    }

    pub fn keys(&self) -> &[PinKey] {
        &self.keys
    }

    pub fn digest(&self) -> u64 {
        self.digest
    }
}

impl PartialEq for Sources {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.json == other.json
    }
}

// With `Eq`, comparing two `Arc`s of the same sources is a comparison of pointers.
impl Eq for Sources {}

#[derive(Clone, Debug, Eq)]
pub struct Target {
    pub sources: Arc<Sources>,
    /// One for each source.
    pub revisions: Arc<[String]>,
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        // `Arc` takes this shortcut by itself only for what has a size.
        let same_revisions = Arc::ptr_eq(&self.revisions, &other.revisions) || self.revisions == other.revisions;
        same_revisions && self.sources == other.sources
    }
}

impl Target {
    /// `None` if a source has no pin.
    pub fn pinned(sources: &Arc<Sources>, pins: &Pins) -> Option<Self> {
        let revisions = sources.keys().iter().map(|key| pins.get(key).cloned());
        Some(Self { sources: sources.clone(), revisions: revisions.collect::<Option<_>>()? })
    }

    pub fn revision_of(&self, key: &PinKey) -> Option<&String> {
        self.pins().find(|(own, _)| *own == key).map(|(_, revision)| revision)
    }

    pub fn pins(&self) -> impl Iterator<Item = (&PinKey, &String)> {
        self.sources.keys().iter().zip(self.revisions.iter())
    }
}

/// Where an app's resources go, as fingerprints. No operation can pin it: a sync goes where the spec says then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// Of the cluster's server. 0 while no secret matches the app.
    pub cluster: u32,
    /// Of the destination namespace and its `managedNamespaceMetadata`.
    pub namespace: u32,
}

impl Placement {
    pub fn of(app: &App, cluster: Option<&Cluster>) -> Self {
        let short = |parts: &[&[u8]]| (fingerprint(parts) >> 32) as u32;
        Self {
            cluster: cluster.map_or(0, |cluster| short(&[cluster.server.as_bytes()]).max(1)),
            namespace: short(&[app.destination.namespace.as_bytes(), &app.namespace_metadata.to_le_bytes()]),
        }
    }

    /// A cluster secret that is missing for a while has moved nothing.
    pub fn agrees_with(self, other: Self) -> bool {
        self.namespace == other.namespace && (self.cluster == other.cluster || self.cluster == 0 || other.cluster == 0)
    }
}

//! The versions of a workload, and the rolling update that several controllers share.

use serde_json::Value;

use super::Time;
use super::json::{percent, share};

/// A ReplicaSet or a ControllerRevision, with its pods. A workload's list of them is in order of creation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Version {
    pub hash: String,
    /// Without the label that holds the hash.
    pub template: Value,
    /// A template that returns keeps its version, under a new number.
    pub revision: i64,
    /// How many pods the controller asks for. The shell moves `pods` there, and removes unready ones first.
    pub wanted: i64,
    pub pods: i64,
    pub ready: i64,
    /// When Argo Rollouts will take its pods away, after a blue-green promotion.
    pub scale_down_at: Option<Time>,
    /// The shell lets the progress deadline run out at once for its unready pods.
    pub is_overdue: bool,
}

/// Stands for a controller's hash of a template. No two controllers agree, so each has a `salt`.
pub fn hash_of(template: &Value, salt: &str) -> String {
    let mut hash = 0xcbf2_9ce4_8422_2325;
    feed(&mut hash, salt);
    feed_value(&mut hash, template);
    format!("{:010x}", hash >> 24)
}

fn feed(hash: &mut u64, text: &str) {
    for byte in text.bytes().chain([0, 0, 0]) {
        *hash = (*hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    }
}

fn feed_value(hash: &mut u64, value: &Value) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| {
            feed(hash, key);
            feed_value(hash, field);
        }),
        Value::Array(items) => items.iter().for_each(|item| feed_value(hash, item)),
        Value::String(text) => feed(hash, text),
        other => feed(hash, &other.to_string()),
    }
}

/// The API server fills defaults into a ReplicaSet's template, so a version may match by its hash alone.
pub fn find(versions: &[Version], template: &Value) -> Option<usize> {
    versions.iter().position(|version| version.template == *template).or_else(|| {
        let hash = hash_of(template, "");
        versions.iter().position(|version| version.hash == hash)
    })
}

/// The position of the template's version, which is created if need be and gets the highest number.
pub fn adopt(versions: &mut Vec<Version>, template: &Value) -> usize {
    let highest = versions.iter().map(|version| version.revision).max().unwrap_or(0);
    let position = find(versions, template).unwrap_or_else(|| {
        versions.push(Version { hash: hash_of(template, ""), template: template.clone(), ..Version::default() });
        versions.len() - 1
    });
    if versions[position].revision < highest.max(1) {
        versions[position].revision = highest + 1;
    }
    position
}

pub fn total(versions: &[Version], counter: impl Fn(&Version) -> i64) -> i64 {
    versions.iter().map(counter).sum()
}

/// How far a rolling update may go above and below the replicas.
#[derive(Clone, Copy)]
pub struct Leeway {
    pub surge: i64,
    pub unavailable: i64,
}

impl Leeway {
    /// From an object with `maxSurge` and `maxUnavailable`. Each is 25% unless stated; the second rounds down.
    pub fn of(settings: &Value, replicas: i64) -> Self {
        let surge = share(&settings["maxSurge"], replicas).unwrap_or((replicas + 3) / 4);
        let stated = &settings["maxUnavailable"];
        let unavailable = stated.as_i64().unwrap_or(percent(stated).unwrap_or(25) * replicas / 100);
        Self { surge, unavailable: if surge == 0 { unavailable.max(1) } else { unavailable } }
    }
}

/// One move of a rolling update toward `goal`, which gives each position its final count of pods.
pub fn roll(versions: &mut [Version], replicas: i64, leeway: Leeway, goal: impl Fn(usize) -> i64) {
    let mut spare = total(versions, |version| version.ready.min(version.wanted)) - (replicas - leeway.unavailable);
    let newest = versions.iter().max_by_key(|version| version.revision);
    let starting = newest.map_or(0, |new| (new.wanted - new.ready).max(0));
    // Unready old pods go first, but no faster than their replacements come up.
    let mut removable = total(versions, |version| version.wanted) - (replicas - leeway.unavailable) - starting;
    for only_unready in [true, false] {
        for (position, version) in versions.iter_mut().enumerate() {
            let excess = version.wanted - goal(position);
            let limit = if only_unready { version.wanted - version.ready } else { spare };
            let removed = excess.min(limit).min(removable).max(0);
            version.wanted -= removed;
            removable -= removed;
            spare -= if only_unready { 0 } else { removed };
        }
    }
    // A version that alone has pods is only being scaled, and needs no replacement for those that go.
    let mut active = versions.iter_mut().filter(|version| version.wanted > 0);
    if let (Some(only), None) = (active.next(), active.next()) {
        only.wanted = only.wanted.min(replicas);
    }
    let mut room = replicas + leeway.surge - total(versions, |version| version.wanted);
    for (position, version) in versions.iter_mut().enumerate() {
        let added = (goal(position) - version.wanted).min(room).max(0);
        version.wanted += added;
        room -= added;
    }
}

//! A roster as bytes: JSON in zlib, with each distinct set of sources and of revisions written once.
//!
//! A field with a default can be added within a version. Any other change needs the next one.
//! Version 1 lacks the fields that have a default here.

use std::collections::HashMap;
use std::hash::Hash;
use std::io::{BufReader, BufWriter, Read};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use serde::{Deserialize, Serialize};

use crate::api::spec::RolloutPolicySpec;
use crate::model::{PinKey, Pins, Placements, Record, Roster, Sources, Target, Time, Written};

pub const VERSION: u64 = 2;
/// Room for three versions of the most sources that the planner allows.
const MAX_UNPACKED: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    pins: Vec<(PinKey, String)>,
    good_pins: Option<Vec<(PinKey, String)>>,
    edited_since_good: bool,
    #[serde(default)]
    good_stages: Option<Vec<String>>,
    #[serde(default)]
    owner: Option<String>,
    policy: Option<RolloutPolicySpec>,
    #[serde(default)]
    last_valid: Option<Arc<Written>>,
    #[serde(default)]
    bypassed: Option<Vec<(PinKey, String)>>,
    sources: Vec<StoredSources>,
    revisions: Vec<Arc<[String]>>,
    records: Vec<StoredRecord>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredSources {
    json: String,
    multiple: bool,
    has_ref: bool,
    keys: Vec<PinKey>,
}

/// Positions in [`Stored::sources`] and [`Stored::revisions`].
type StoredTarget = (usize, usize);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredRecord {
    app: String,
    uid: u32,
    cluster: String,
    region: String,
    sources: usize,
    deployed: Option<StoredTarget>,
    sync_mark: u64,
    #[serde(default)]
    operation_mark: Option<u16>,
    good: Option<StoredTarget>,
    #[serde(default)]
    proved: Option<bool>,
    #[serde(default)]
    missed: u8,
    #[serde(default)]
    placements: Option<Placements>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    joined: Option<Time>,
    failed_in: Option<String>,
    restless: bool,
}

/// Numbers values in order of first appearance.
struct Table<K, V> {
    positions: HashMap<K, usize>,
    values: Vec<V>,
}

impl<K: Hash + Eq, V> Table<K, V> {
    fn new() -> Self {
        Self { positions: HashMap::new(), values: Vec::new() }
    }

    fn position(&mut self, key: K, value: impl FnOnce() -> V) -> usize {
        *self.positions.entry(key).or_insert_with(|| {
            self.values.push(value());
            self.values.len() - 1
        })
    }
}

/// The same roster always gives the same bytes.
pub fn encode(roster: &Roster) -> Vec<u8> {
    fn intern<'a>(table: &mut Table<(&'a str, bool), StoredSources>, sources: &'a Sources) -> usize {
        table.position((sources.json(), sources.is_multiple()), || StoredSources {
            json: sources.json().to_owned(),
            multiple: sources.is_multiple(),
            has_ref: sources.has_ref(),
            keys: sources.keys().to_vec(),
        })
    }
    let (mut sources, mut revisions) = (Table::new(), Table::new());
    let records = roster.records.iter().map(|record| {
        let [deployed, good] = [&record.deployed, &record.good].map(|target| {
            let target = target.as_ref()?;
            let at = revisions.position(&target.revisions, || target.revisions.clone());
            Some((intern(&mut sources, &target.sources), at))
        });
        StoredRecord {
            app: record.app.clone(),
            uid: record.uid,
            cluster: record.cluster.clone(),
            region: record.region.clone(),
            sources: intern(&mut sources, &record.sources),
            deployed,
            sync_mark: record.sync_mark,
            operation_mark: record.operation_mark,
            good,
            proved: Some(record.proved),
            missed: record.missed,
            placements: record.placements,
            joined: record.joined,
            failed_in: record.failed_in.clone(),
            restless: record.never_synced,
        }
    });
    let records = records.collect();
    let pairs = |pins: &Pins| pins.clone().into_iter().collect();
    let stored = Stored {
        pins: pairs(&roster.pins),
        good_pins: roster.good_pins.as_ref().map(pairs),
        edited_since_good: roster.edited_since_good,
        good_stages: roster.good_stages.clone(),
        owner: roster.owner.clone(),
        policy: roster.policy.clone(),
        last_valid: roster.last_valid.clone(),
        bypassed: roster.bypassed.as_ref().map(pairs),
        sources: sources.values,
        revisions: revisions.values,
        records,
    };
    // None of this can fail: it writes to memory.
    let mut writer = BufWriter::new(ZlibEncoder::new(Vec::new(), Compression::new(3)));
    let written = serde_json::to_writer(&mut writer, &stored).ok();
    let encoder = written.and_then(|()| writer.into_inner().ok());
    encoder.and_then(|encoder| encoder.finish().ok()).unwrap_or_default()
}

/// `None` if it is damaged. Sources that equal one of `live` share its memory.
pub fn decode(bytes: &[u8], live: &[Arc<Sources>]) -> Option<Roster> {
    let reader = BufReader::new(ZlibDecoder::new(bytes).take(MAX_UNPACKED));
    let stored: Stored = serde_json::from_reader(reader).ok()?;
    let live: HashMap<_, _> = live.iter().map(|sources| ((sources.json(), sources.is_multiple()), sources)).collect();
    let sources = stored.sources.into_iter().map(|stored| {
        let known = live.get(&(stored.json.as_str(), stored.multiple)).map(|known| Arc::clone(known));
        known.unwrap_or_else(|| Arc::new(Sources::new(stored.json, stored.multiple, stored.has_ref, stored.keys)))
    });
    let sources: Vec<_> = sources.collect();
    let target = |positions: Option<StoredTarget>| match positions {
        None => Some(None),
        Some((sources_at, revisions_at)) => Some(Some(Target {
            sources: sources.get(sources_at)?.clone(),
            revisions: stored.revisions.get(revisions_at)?.clone(),
        })),
    };
    let (pins, good_pins): (Pins, Option<Pins>) =
        (stored.pins.into_iter().collect(), stored.good_pins.map(|pins| pins.into_iter().collect()));
    // Version 1 also called a target good that an app was merely found on, even the release under way.
    let was_proved = |good: &Target| {
        good_pins.as_ref().is_some_and(|passed| {
            good.pins().all(|(key, revision)| pins.get(key) != Some(revision) || passed.get(key) == Some(revision))
        })
    };
    let records = stored.records.into_iter().map(|record| {
        Some(Arc::new(Record {
            app: record.app,
            uid: record.uid,
            cluster: record.cluster,
            region: record.region,
            sources: sources.get(record.sources)?.clone(),
            deployed: target(record.deployed)?,
            sync_mark: record.sync_mark,
            operation_mark: record.operation_mark,
            good: target(record.good)?,
            proved: record
                .proved
                .unwrap_or_else(|| target(record.good).flatten().is_some_and(|good| was_proved(&good))),
            missed: record.missed,
            placements: record.placements,
            joined: record.joined.filter(|time| (0..1 << 38).contains(&time.timestamp())),
            failed_in: record.failed_in,
            never_synced: record.restless,
        }))
    });
    let records: Vec<Arc<Record>> = records.collect::<Option<_>>()?;
    records.is_sorted_by(|a, b| a.app < b.app).then_some(Roster {
        pins,
        good_pins,
        edited_since_good: stored.edited_since_good,
        good_stages: stored.good_stages,
        owner: stored.owner,
        policy: stored.policy,
        last_valid: stored.last_valid,
        bypassed: stored.bypassed.map(Pins::from_iter),
        records,
    })
}

#[cfg(test)]
mod frozen;

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(path: &str) -> Arc<Sources> {
        let key = PinKey { repository: "https://git.test/a".into(), ..PinKey::default() };
        Arc::new(Sources::new(format!(r#"[{{"path":"{path}"}}]"#), false, false, vec![key]))
    }

    fn roster() -> Roster {
        let target = |path, revision: &str| Target { sources: sources(path), revisions: [revision.to_owned()].into() };
        let record = |app: &str| Record {
            app: app.into(),
            uid: 7,
            cluster: "east".into(),
            region: "eu".into(),
            sources: sources("new"),
            deployed: Some(target("new", "b2")),
            sync_mark: u64::MAX,
            good: Some(target("old", "a1")),
            proved: true,
            missed: 1,
            placements: Some(Placements::all(crate::model::Placement { cluster: 1, namespace: 2 })),
            joined: Time::from_timestamp(1_800_000_000, 0),
            failed_in: Some("canary".into()),
            operation_mark: Some(7),
            never_synced: true,
        };
        let pins = Pins::from([(sources("new").keys()[0].clone(), "c3".into())]);
        Roster {
            good_pins: Some(pins.clone()),
            edited_since_good: true,
            good_stages: Some(vec!["canary".into()]),
            owner: Some("uid".into()),
            last_valid: Some(Arc::new(Written { spec: Default::default(), policy: None })),
            bypassed: Some(pins.clone()),
            pins,
            policy: Some(RolloutPolicySpec { history_limit: Some(3), ..RolloutPolicySpec::default() }),
            records: vec![record("a").into(), Record { deployed: None, good: None, ..record("b") }.into()],
        }
    }

    #[test]
    fn a_roster_comes_back_equal_and_shares_its_sources() {
        let live = sources("new");
        let read = decode(&encode(&roster()), std::slice::from_ref(&live)).unwrap();
        assert_eq!(read, roster());
        assert!(read.records.iter().all(|record| Arc::ptr_eq(&record.sources, &live)));
        assert_eq!(encode(&read), encode(&roster()));
    }

    #[test]
    fn damage_is_noticed_wherever_it_is() {
        let bytes = encode(&roster());
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 0x10;
            for damaged in [&flipped[..], &bytes[..at]] {
                assert!(decode(damaged, &[]).is_none_or(|read| read == roster()), "byte {at}");
            }
        }
        assert_eq!(decode(&bytes[..bytes.len() / 2], &[]), None);
    }
}

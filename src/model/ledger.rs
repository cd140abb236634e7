//! Where each app of the roster stands in the run, packed into `status.packed`.
//!
//! Format 2 is `2:` and, in postcard and base64, the entries followed by their proofs, or `2z:` if they
//! are also deflated. Format 1 is the same without the proofs.
//! Postcard goes by position: any change to these types, other than a variant added last, is a new format.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use chrono::serde::{ts_milliseconds, ts_milliseconds_option};
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};

use super::Time;
use super::proof::{Excuse, Proof};

/// Below this, setting up a compressor costs more than it saves.
const WORTH_DEFLATING: usize = 1024;
const MAX_UNPACKED: u64 = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub standing: Standing,
    /// The position in `status.stages` of the stage that took it, or passed it over.
    pub stage: Option<u16>,
    /// Syncs that it was admitted to in this run.
    pub attempt: u32,
    pub flight: Option<Flight>,
    pub back: Back,
    /// Set while it is passed over.
    pub deferral: Option<Deferral>,
    /// Set after a repair of drift, until the app has stayed Synced for a while.
    pub repair: Option<Deferral>,
    /// Failures of each of its stage's checks.
    pub strikes: Vec<u8>,
    /// It joined during the run or missed its turn, so it belongs to the last stage that selects it.
    pub late: bool,
    /// It was not there when the run began.
    pub newcomer: bool,
    /// It was Synced at the run's pins, or synced to them.
    pub vouches: bool,
    /// It has been Synced at some time in this run.
    pub was_synced: bool,
    /// A sync was admitted and has not succeeded, so nobody knows what it runs.
    pub unsettled: bool,
    /// Its workloads may carry echelon's marks.
    pub marked: bool,
    /// Someone undid its cluster. Nothing more is asked of it in this run.
    pub undone: bool,
    /// One release changed each of its workloads, so their previous revisions are its good ones.
    pub one_step_from_good: bool,
    /// Its rollback sync could not run, so its workloads are to be undone instead.
    pub owes_undo: bool,
    #[serde(skip)]
    pub proof: Proof,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// Not reached yet, or in flight.
    #[default]
    Pending,
    Unchanged,
    Done,
    Failed(Cause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Sync,
    Degraded,
    Deadline,
    Replaced,
    NotComparable,
    Workload,
    Check,
    Undone,
    /// It was done, and then unwell for too long.
    Unwell,
    /// It was done, and then its cluster stopped answering.
    Unreachable,
}

impl Cause {
    /// False of what is found out about a release after it has arrived.
    pub fn is_about_a_sync(self) -> bool {
        !matches!(self, Self::Check | Self::Unwell | Self::Unreachable | Self::Degraded)
    }
}

/// Its part in a rollback.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Back {
    #[default]
    No,
    Due,
    Returned,
    Failed(Cause),
    NoTarget,
}

/// A sync and the wait for health after it. A cluster holds a slot while one of its apps has a flight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flight {
    pub purpose: Purpose,
    pub step: Step,
    /// The deadline counts from here. It moves on by the length of each hold.
    #[serde(with = "ts_milliseconds")]
    pub since: Time,
    /// Since when the deadline's clock has stood still.
    #[serde(with = "ts_milliseconds_option")]
    pub held: Option<Time>,
    /// The in-cluster step up to which a person has approved.
    pub approved_step: u16,
    /// It was Synced when its sync was admitted, so being Synced afterwards proves nothing.
    pub began_synced: bool,
    pub began_suspended: bool,
    pub began_degraded: bool,
    /// It has been Synced since its sync was admitted.
    pub turned_synced: bool,
}

/// An operation's `info` holds it by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Release,
    /// To the run's pins, after its stage has passed.
    CatchUp,
    /// To the last successful run's pins.
    Join,
    Repair,
    Rollback,
    /// Left over from a run that has ended. It only holds a slot.
    Earlier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Its cluster is admitted, and it waits for its turn.
    Queued,
    /// The sync may or may not have been written. The mark of the operation before it tells.
    Admitted { before: u16 },
    /// The operation was seen.
    Syncing,
    /// The sync has succeeded, or none was needed.
    Settling,
    /// It has failed or is called off, and its operation has yet to end.
    Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deferral {
    pub attempts: u32,
    /// When the last attempt was counted.
    #[serde(with = "ts_milliseconds")]
    pub at: Time,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("status.packed was written by a newer echelon: upgrade this one")]
    Newer,
    #[error("status.packed is damaged")]
    Damaged,
}

pub fn pack(entries: &[Entry]) -> String {
    // Neither writer can fail: both write to memory.
    let proofs: Vec<_> = entries.iter().map(|entry| &entry.proof).collect();
    let plain = postcard::to_allocvec(&(entries, proofs)).unwrap_or_default();
    if plain.len() < WORTH_DEFLATING {
        return format!("2:{}", BASE64.encode(plain));
    }
    let mut deflater = DeflateEncoder::new(Vec::new(), Compression::new(3));
    let deflated = deflater.write_all(&plain).and_then(|()| deflater.finish());
    format!("2z:{}", BASE64.encode(deflated.unwrap_or_default()))
}

pub fn unpack(packed: &str) -> Result<Vec<Entry>, Unreadable> {
    if packed.is_empty() {
        return Ok(Vec::new());
    }
    let (format, text) = packed.split_once(':').ok_or(Unreadable::Damaged)?;
    let decoded = || BASE64.decode(text).map_err(|_| Unreadable::Damaged);
    let plain = match format {
        "1" | "2" => decoded()?,
        "1z" | "2z" => {
            let mut plain = Vec::new();
            let inflated = DeflateDecoder::new(&decoded()?[..]).take(MAX_UNPACKED).read_to_end(&mut plain);
            inflated.map(|_| plain).map_err(|_| Unreadable::Damaged)?
        }
        _ if format.starts_with(|first: char| first.is_ascii_digit()) => {
            return Err(Unreadable::Newer);
        }
        _ => return Err(Unreadable::Damaged),
    };
    let (mut entries, rest): (Vec<Entry>, _) = postcard::take_from_bytes(&plain).map_err(|_| Unreadable::Damaged)?;
    let proofs: Vec<Proof> = match format.starts_with('1') {
        // Format 1 did not say with which health an app was done, and Suspended was enough for some.
        true => vec![Proof { excuse: Excuse::Suspended, ..Proof::default() }; entries.len()],
        false => postcard::from_bytes(rest).map_err(|_| Unreadable::Damaged)?,
    };
    if proofs.len() != entries.len() {
        return Err(Unreadable::Damaged);
    }
    entries.iter_mut().zip(proofs).for_each(|(entry, proof)| entry.proof = proof);
    entries.iter().all(Entry::has_sane_times).then_some(entries).ok_or(Unreadable::Damaged)
}

impl Entry {
    /// Adding a duration to a time near the end of chrono's range would panic.
    fn has_sane_times(&self) -> bool {
        let flight = self.flight.iter().flat_map(|flight| [Some(flight.since), flight.held]).flatten();
        let waits = self.deferral.iter().chain(&self.repair).map(|wait| wait.at);
        flight.chain(waits).chain(self.proof.times()).all(|time| (0..1 << 38).contains(&time.timestamp()))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.standing, Standing::Failed(_))
    }

    pub fn flies_for(&self, purpose: Purpose) -> bool {
        self.flight.is_some_and(|flight| flight.purpose == purpose)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_flight(millisecond: i64, step: Step) -> Entry {
        let flight = Flight {
            purpose: Purpose::Release,
            step,
            since: Time::from_timestamp_millis(1_800_000_000_000 + millisecond).unwrap(),
            held: None,
            approved_step: 0,
            began_synced: false,
            began_suspended: false,
            began_degraded: false,
            turned_synced: false,
        };
        Entry { stage: Some(1), attempt: 1, flight: Some(flight), unsettled: true, ..Entry::default() }
    }

    #[test]
    fn ten_thousand_apps_in_flight_leave_room_in_the_status() {
        let mut random = fastrand::Rng::with_seed(1);
        let entry = |n| {
            let step = if n % 10 == 0 { Step::Admitted { before: random.u16(..) } } else { Step::Syncing };
            in_flight(random.i64(0..100) * 250, step)
        };
        let entries: Vec<_> = (0..10_000).map(entry).collect();
        let packed = pack(&entries);
        assert!(packed.len() < 40 * 1024, "{} bytes", packed.len());
        assert_eq!(unpack(&packed), Ok(entries));
    }

    #[test]
    fn a_later_format_is_not_taken_for_damage() {
        assert_eq!(unpack("3:AAAA"), Err(Unreadable::Newer));
        assert_eq!(unpack("rubbish"), Err(Unreadable::Damaged));
    }

    #[test]
    fn damaged_bytes_are_refused_or_read_as_entries_that_pack_again() {
        let mut random = fastrand::Rng::with_seed(2);
        let plain = BASE64.decode(&pack(&vec![in_flight(0, Step::Syncing); 3])[2..]).unwrap();
        for _ in 0..20_000 {
            let mut bytes = plain.clone();
            for _ in 0..random.usize(1..4) {
                bytes.insert(random.usize(..bytes.len()), random.u8(..));
            }
            if let Ok(entries) = unpack(&format!("2:{}", BASE64.encode(bytes))) {
                assert_eq!(unpack(&pack(&entries)), Ok(entries));
            }
        }
    }
}

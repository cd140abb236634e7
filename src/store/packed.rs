//! The apps' states as `status.packed`, one for each record of the roster.
//!
//! Format 2 is `2:` and, in postcard and base64, the entries, their proofs and, as far as any app has them, the records of
//! their workloads and their places in a pipeline, or `2z:` if they are also deflated. Format 1 has the entries alone. Postcard goes by position: any change
//! to the types here, other than a variant added last, is a new format.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};

use super::packed_workloads::{self, StoredWorkloads};
use super::spans::{self, Cursor, Spans};
use crate::model::Time;
use crate::model::state::{
    AppFields, AppState, Attempts, Cause, Contents, Custody, Debt, Excuse, Flight, FlightPhase, InCluster, Known,
    Presence, Progress, Purpose, Role, Trend, Watch, WayBack,
};

/// Below this, setting up a compressor costs more than it saves.
const WORTH_DEFLATING: usize = 1024;
const MAX_UNPACKED: u64 = 16 << 20;
/// How far back a state looks for one that is the same, whose memory it then shares.
const NEIGHBOURS: usize = 4;

pub(super) type Milliseconds = i64;
type Seconds = i64;
/// When it opened, its trend and since when, what was owed then, whether it is early, and when its spell began.
pub(super) type StoredDebt = (Milliseconds, Trend, Milliseconds, u32, bool, Option<i64>);

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    standing: Standing,
    stage: Option<u16>,
    attempt: u32,
    flight: Option<StoredFlight>,
    way_back: WayBack,
    passed_over: Option<(u32, Milliseconds)>,
    repairs: Option<(u32, Milliseconds)>,
    strikes: Vec<u8>,
    late: bool,
    newcomer: bool,
    vouches: bool,
    was_synced: bool,
    unsettled: bool,
    marked: bool,
    undone: bool,
    one_step_from_good: bool,
    owes_undo: bool,
}

#[derive(Clone, Serialize, Deserialize)]
enum Standing {
    Pending,
    Unchanged,
    Done,
    Failed(Cause),
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredFlight {
    purpose: Purpose,
    phase: FlightPhase,
    since: Milliseconds,
    clock_stopped: Option<Milliseconds>,
    approved_step: u16,
    /// It began Synced, Suspended and Degraded, and has turned Synced.
    flags: [bool; 4],
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Proof {
    debt: Option<StoredDebt>,
    done_at: Option<Seconds>,
    faltered: bool,
    excuse: Excuse,
    bystander: bool,
    untried: bool,
    placed: bool,
    contents: Contents,
    gone: Option<Seconds>,
    remade: bool,
    lost_sync: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("status.packed was written by a newer echelon: upgrade this one")]
    Newer,
    #[error("status.packed is damaged")]
    Damaged,
}

pub fn pack<'a>(states: impl IntoIterator<Item = &'a AppState>) -> String {
    let mut alike: Spans<&AppState> = Vec::new();
    for state in states {
        match alike.last_mut() {
            Some((last, count)) if last.is_shared_with(state) => *count += 1,
            _ => alike.push((state, 1)),
        }
    }
    let (apps, counts) = (alike.iter().map(|(_, count)| count).sum(), alike.iter().map(|(_, count)| *count));
    let (entries, proofs): (Vec<_>, Vec<_>) = alike.iter().map(|(state, _)| store(state)).unzip();
    let workloads = Vec::from_iter(alike.iter().map(|(state, _)| packed_workloads::store(state)));
    let custodies = Vec::from_iter(alike.iter().map(|(state, _)| (state.custody, state.known.differs)));
    let mut plain = spans::write(Vec::new(), entries.iter().zip(counts.clone()), apps);
    plain = spans::write(plain, proofs.iter().zip(counts.clone()), apps);
    let is_shared = custodies.iter().any(|custody| *custody != Default::default());
    if is_shared || workloads.iter().any(Option::is_some) {
        plain = spans::write(plain, workloads.iter().zip(counts.clone()), apps);
    }
    if is_shared {
        plain = spans::write(plain, custodies.iter().zip(counts), apps);
    }
    if plain.len() < WORTH_DEFLATING {
        return format!("2:{}", BASE64.encode(plain));
    }
    let mut deflater = DeflateEncoder::new(Vec::new(), Compression::new(3));
    let deflated = deflater.write_all(&plain).and_then(|()| deflater.finish());
    format!("2z:{}", BASE64.encode(deflated.unwrap_or_default()))
}

pub fn unpack(packed: &str) -> Result<Vec<AppState>, Unreadable> {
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
        _ if format.starts_with(|first: char| first.is_ascii_digit()) => return Err(Unreadable::Newer),
        _ => return Err(Unreadable::Damaged),
    };
    let (entries, apps, rest) = spans::read::<Entry>(&plain).ok_or(Unreadable::Damaged)?;
    let (mut proofs, rest) = match format.starts_with('1') {
        // Format 1 did not say with which health an app was done, and Suspended was enough for some.
        true => (Cursor::new(vec![(Proof { excuse: Excuse::Suspended, ..Proof::default() }, apps)]), &[][..]),
        false => section(rest, apps)?,
    };
    let (mut workloads, rest) = optional_section::<Option<Box<StoredWorkloads>>>(rest, apps)?;
    let (mut custodies, _) = optional_section(rest, apps)?;
    let (mut states, mut recent) = (Vec::with_capacity(apps), Vec::<AppState>::new());
    for (entry, mut left) in entries {
        while left > 0 {
            let count = left.min(proofs.left()).min(workloads.left()).min(custodies.left());
            let mut fields = restore(entry.clone(), proofs.take(count), custodies.take(count))?;
            workloads.take(count).map(|stored| packed_workloads::restore(*stored, &mut fields)).transpose()?;
            let same = recent.iter().rev().take(NEIGHBOURS).find(|other| ***other == fields).cloned();
            let state = same.unwrap_or_else(|| AppState::restore(fields));
            states.extend(std::iter::repeat_n(state.clone(), count));
            recent.push(state);
            left -= count;
        }
    }
    Ok(states)
}

type Section<'a, T> = Result<(Cursor<T>, &'a [u8]), Unreadable>;

/// A list that has an item for each app.
fn section<'a, T: Deserialize<'a> + Clone + Default>(bytes: &'a [u8], apps: usize) -> Section<'a, T> {
    let read = spans::read(bytes).filter(|(_, length, _)| *length == apps);
    read.map(|(items, _, rest)| (Cursor::new(items), rest)).ok_or(Unreadable::Damaged)
}

/// One that is left out when no app needs it.
fn optional_section<'a, T: Deserialize<'a> + Clone + Default>(bytes: &'a [u8], apps: usize) -> Section<'a, T> {
    if bytes.is_empty() { Ok((Cursor::new(Vec::new()), bytes)) } else { section(bytes, apps) }
}

fn store(state: &AppState) -> (Entry, Proof) {
    let attempts = |Attempts { count, at }| (count, at.timestamp_millis());
    let Known { newcomer, vouches, was_synced, unsettled, lost_sync, placed, bystander, contents, differs: _ } =
        state.known;
    let InCluster { marked, undone, one_step_from_good, owes_undo, part_way: _ } = state.in_cluster;
    let Watch { debt, done_at, faltered, excuse } = state.watch().copied().unwrap_or_default();
    let entry = Entry {
        standing: match state.progress {
            Progress::Pending | Progress::PassedOver(_) => Standing::Pending,
            Progress::Unchanged => Standing::Unchanged,
            Progress::Done(_) => Standing::Done,
            Progress::Failed(cause) => Standing::Failed(cause),
        },
        stage: state.stage,
        attempt: state.attempt,
        flight: state.flight.map(|flight| StoredFlight {
            purpose: flight.purpose,
            phase: flight.phase,
            since: flight.since.timestamp_millis(),
            clock_stopped: flight.clock_stopped.map(|time| time.timestamp_millis()),
            approved_step: flight.approved_step,
            flags: [flight.began_synced, flight.began_suspended, flight.began_degraded, flight.turned_synced],
        }),
        way_back: state.way_back,
        passed_over: state.passed_over().map(attempts),
        repairs: state.repairs.map(attempts),
        strikes: state.strikes.clone(),
        late: state.is_late(),
        newcomer,
        vouches,
        was_synced,
        unsettled,
        marked,
        undone,
        one_step_from_good,
        owes_undo,
    };
    let proof = Proof {
        debt: debt.map(store_debt),
        done_at: done_at.map(|time| time.timestamp()),
        faltered,
        excuse,
        bystander,
        untried: state.role == Role::Untried,
        placed,
        contents,
        gone: if let Presence::Gone(time) = state.presence { Some(time.timestamp()) } else { None },
        remade: state.presence == Presence::Remade,
        lost_sync,
    };
    (entry, proof)
}

fn restore(entry: Entry, proof: Proof, (custody, differs): (Custody, bool)) -> Result<AppFields, Unreadable> {
    let Entry { newcomer, vouches, was_synced, unsettled, marked, undone, one_step_from_good, owes_undo, .. } = entry;
    let Proof { faltered, excuse, bystander, placed, contents, lost_sync, .. } = proof;
    let attempts = |(count, at)| Ok(Attempts { count, at: time(at)? });
    let seconds = |seconds: Seconds| time(seconds.saturating_mul(1_000));
    let flight = |StoredFlight { purpose, phase, since, clock_stopped, approved_step, flags }| {
        let [began_synced, began_suspended, began_degraded, turned_synced] = flags;
        let (since, clock_stopped) = (time(since)?, clock_stopped.map(time).transpose()?);
        Ok(Flight {
            purpose,
            phase,
            since,
            clock_stopped,
            approved_step,
            began_synced,
            began_suspended,
            began_degraded,
            turned_synced,
        })
    };
    Ok(AppFields {
        progress: match entry.standing {
            Standing::Pending => {
                entry.passed_over.map(attempts).transpose()?.map_or(Progress::Pending, Progress::PassedOver)
            }
            Standing::Unchanged => Progress::Unchanged,
            Standing::Done => {
                let (debt, done_at) =
                    (proof.debt.map(restore_debt).transpose()?, proof.done_at.map(seconds).transpose()?);
                Progress::Done(Watch { debt, done_at, faltered, excuse })
            }
            Standing::Failed(cause) => Progress::Failed(cause),
        },
        flight: entry.flight.map(flight).transpose()?,
        way_back: entry.way_back,
        role: match (proof.untried, entry.late) {
            (true, _) => Role::Untried,
            (_, true) => Role::Late,
            _ => Role::InStages,
        },
        presence: match (proof.gone, proof.remade) {
            (Some(gone), _) => Presence::Gone(seconds(gone)?),
            (_, true) => Presence::Remade,
            _ => Presence::Here,
        },
        custody,
        stage: entry.stage,
        attempt: entry.attempt,
        repairs: entry.repairs.map(attempts).transpose()?,
        strikes: entry.strikes,
        known: Known { newcomer, vouches, differs, was_synced, unsettled, lost_sync, placed, bystander, contents },
        in_cluster: InCluster { marked, undone, one_step_from_good, owes_undo, part_way: false },
        workloads: Vec::new(),
        marked_among: None,
    })
}

pub(super) fn store_debt(Debt { opened, trend, since, milliseconds, early, spell_began }: Debt) -> StoredDebt {
    (opened.timestamp_millis(), trend, since.timestamp_millis(), milliseconds, early, spell_began)
}

pub(super) fn restore_debt(stored: StoredDebt) -> Result<Debt, Unreadable> {
    let (opened, trend, since, milliseconds, early, spell_began) = stored;
    Ok(Debt { opened: time(opened)?, trend, since: time(since)?, milliseconds, early, spell_began })
}

/// Adding a duration to a time near the end of chrono's range would panic.
pub(super) fn time(milliseconds: Milliseconds) -> Result<Time, Unreadable> {
    Time::from_timestamp_millis(milliseconds)
        .filter(|time| (0..1 << 38).contains(&time.timestamp()))
        .ok_or(Unreadable::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Health;

    fn in_flight(millisecond: i64, step: FlightPhase) -> AppState {
        let since = Time::from_timestamp_millis(1_800_000_000_000 + millisecond).unwrap();
        let flight = Some(Flight::new(Purpose::Release, step, Health::Healthy, since));
        let known = Known { unsettled: true, ..Known::default() };
        AppState::restore(AppFields { stage: Some(1), attempt: 1, flight, known, ..AppFields::default() })
    }

    #[test]
    fn ten_thousand_apps_in_flight_leave_room_in_the_status() {
        let mut random = fastrand::Rng::with_seed(1);
        let entry = |n| {
            let step =
                if n % 10 == 0 { FlightPhase::Requested { before: random.u16(..) } } else { FlightPhase::Syncing };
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
        let plain = BASE64.decode(&pack(&vec![in_flight(0, FlightPhase::Syncing); 3])[2..]).unwrap();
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

//! Format 2 is frozen. The files in `tests/e2e/stored/format-2/` have every field and variant of it, and are never edited.
//!
//! A test that reads them holds for good. One that writes them holds until there is a format 3.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::budget::BudgetStatus;
use crate::api::notifier::NotifierStatus;
use crate::api::status::RolloutStatus;
use crate::model::state::*;
use crate::model::{
    ObjectRef, OperationPhase, PinKey, PinKind, Pins, Placement, Placements, Record, Roster, Sources, Target, Time,
    Written,
};
use crate::store::{Rollout, format, packed, roster_data};
use crate::{argocd, sim};

/// So many times the states are enough to be deflated.
const COPIES: usize = 2;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/stored/format-2").join(name)
}

fn frozen(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path(name)).unwrap()).unwrap()
}

fn at(second: i64) -> Time {
    Time::from_timestamp(1_800_000_000 + second, 0).unwrap()
}

fn at_milli(millisecond: i64) -> Time {
    at(0) + chrono::TimeDelta::milliseconds(millisecond)
}

/// One copy of `base` for each edit. With one flag set in each, two flags cannot swap places unnoticed.
fn each<T: Clone>(base: &T, edits: &[fn(&mut T)]) -> Vec<T> {
    let edited = |edit: &fn(&mut T)| {
        let mut copy = base.clone();
        edit(&mut copy);
        copy
    };
    edits.iter().map(edited).collect()
}

fn debt(trend: Trend, early: bool) -> Debt {
    Debt { opened: at_milli(1), trend, since: at_milli(2), milliseconds: 70_000, early, spell_began: Some(3) }
}

fn progress() -> Vec<AppFields> {
    use Cause::*;
    let causes = [
        Sync,
        Degraded,
        Deadline,
        Replaced,
        NotComparable,
        Workload,
        Check,
        Undone,
        Unwell,
        Unreachable,
        Emptied,
        NoPods,
    ];
    let watches = each(
        &Watch::default(),
        &[
            |it| it.debt = Some(debt(Trend::Rising, true)),
            |it| it.debt = Some(debt(Trend::Falling, false)),
            |it| it.debt = Some(Debt { spell_began: None, ..debt(Trend::Still, false) }),
            |it| it.done_at = Some(at(4)),
            |it| it.faltered = true,
            |it| it.excuse = Excuse::Suspended,
            |it| it.excuse = Excuse::Progressing,
        ],
    );
    let others = [Progress::Pending, Progress::PassedOver(Attempts { count: 5, at: at_milli(6) }), Progress::Unchanged];
    let all = others.into_iter().chain(watches.into_iter().map(Progress::Done)).chain(causes.map(Progress::Failed));
    all.map(|progress| AppFields { progress, ..AppFields::default() }).collect()
}

fn flights() -> Vec<AppFields> {
    let flights = each(
        &Flight::new(Purpose::Release, FlightPhase::Queued, crate::model::Health::Healthy, at_milli(7)),
        &[
            |it| (it.clock_stopped, it.approved_step) = (Some(at_milli(8)), 9),
            |it| (it.purpose, it.phase) = (Purpose::CatchUp, FlightPhase::Requested { before: 300 }),
            |it| (it.purpose, it.phase, it.began_synced) = (Purpose::Join, FlightPhase::Syncing, true),
            |it| (it.purpose, it.phase, it.began_suspended) = (Purpose::Repair, FlightPhase::Settling, true),
            |it| (it.purpose, it.phase, it.began_degraded) = (Purpose::Rollback, FlightPhase::Ending, true),
            |it| (it.purpose, it.turned_synced) = (Purpose::Earlier, true),
        ],
    );
    flights.into_iter().map(|flight| AppFields { flight: Some(flight), ..AppFields::default() }).collect()
}

fn findings() -> Vec<AppFields> {
    each(
        &AppFields::default(),
        &[
            |it| (it.stage, it.attempt, it.strikes) = (Some(10), 11, vec![12, 0, 13]),
            |it| it.repairs = Some(Attempts { count: 14, at: at_milli(15) }),
            |it| it.way_back = WayBack::Due,
            |it| it.way_back = WayBack::Returned,
            |it| it.way_back = WayBack::Failed(Cause::Deadline),
            |it| it.way_back = WayBack::NoTarget,
            |it| it.role = Role::Late,
            |it| it.role = Role::Untried,
            |it| it.presence = Presence::Gone(at(16)),
            |it| it.presence = Presence::Remade,
            |it| it.known.newcomer = true,
            |it| it.known.vouches = true,
            |it| it.known.was_synced = true,
            |it| it.known.unsettled = true,
            |it| it.known.lost_sync = true,
            |it| it.known.placed = true,
            |it| it.known.bystander = true,
            |it| it.known.contents = Contents::Some,
            |it| it.known.contents = Contents::Nothing,
            |it| it.in_cluster.marked = true,
            |it| it.in_cluster.undone = true,
            |it| it.in_cluster.one_step_from_good = true,
            |it| it.in_cluster.owes_undo = true,
        ],
    )
}

/// The fingerprints are worked out anew, since one that changed would no longer find its workload or its template.
fn workloads() -> Vec<AppFields> {
    let kinds = [
        "Deployment",
        "KruiseRollout",
        "ArgoRollout",
        "CloneSet",
        "StatefulSet",
        "AdvancedStatefulSet",
        "DaemonSet",
        "AdvancedDaemonSet",
    ];
    let objects: [ObjectRef; _] = kinds.map(|kind| read(json!({"kind": kind, "namespace": "shop", "name": "web"})));
    fn print(version: &str) -> Option<Print> {
        Some(Print::of_template(version))
    }
    let records = each(
        &WorkloadRecord { key: Print::of_object(&objects[0], "shop"), ..WorkloadRecord::default() },
        &[
            |it| it.good = print("v1").map(|template| Good { template, target: Print::of_target(Some(&target("a1"))) }),
            |it| (it.release, it.proved) = (print("v2"), print("v3")),
            |it| (it.had_pods, it.undone_to) = (print("v4"), print("v5")),
            |it| (it.stand, it.allowed, it.passed) = (Some((Stand::Step(17), at_milli(18))), 19, 20),
            |it| it.stand = Some((Stand::End, at_milli(21))),
            |it| (it.debt, it.pods_changed) = (Some(debt(Trend::Falling, true)), Some(22)),
            |it| it.awaits_release = true,
            |it| it.may_retry = true,
            |it| it.has_skipped = true,
        ],
    );
    let part_way = InCluster { part_way: true, ..InCluster::default() };
    vec![
        AppFields { workloads: records, ..AppFields::default() },
        AppFields::default(),
        AppFields { in_cluster: part_way, ..AppFields::default() },
        AppFields { marked_among: Some(objects.into()), ..AppFields::default() },
    ]
}

fn custodies() -> Vec<AppFields> {
    each(
        &AppFields::default(),
        &[
            |it| it.custody = Custody::Awaited,
            |it| it.custody = Custody::HandedOn,
            |it| it.custody = Custody::Overtaken,
            |it| it.known.differs = true,
        ],
    )
}

/// The sections for workloads and for custody are there only if some app needs them.
fn states() -> Vec<(&'static str, Vec<AppState>)> {
    let all = [progress(), flights(), findings(), workloads(), custodies()].concat();
    let lists = [
        ("progress", progress()),
        ("flights", flights()),
        ("findings", findings()),
        ("workloads", workloads()),
        ("custodies", custodies()),
        ("deflated", vec![all; COPIES].concat()),
    ];
    lists.into_iter().map(|(name, list)| (name, list.into_iter().map(AppState::restore).collect())).collect()
}

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn key(kind: PinKind) -> PinKey {
    let [repository, chart, target_revision, tag_prefix] =
        ["oci://charts.test", "web", "1.*", "web-"].map(str::to_owned);
    PinKey { kind, repository, chart, target_revision, tag_prefix }
}

fn sources(path: &str, multiple: bool, has_ref: bool) -> Arc<Sources> {
    Arc::new(Sources::new(json!([{"path": path}]).to_string(), multiple, has_ref, vec![key(PinKind::Synced)]))
}

fn target(revision: &str) -> Target {
    Target { sources: sources(revision, true, false), revisions: [revision.to_owned()].into() }
}

fn roster() -> Roster {
    let cluster = sim::Fleet::cluster("east", Default::default());
    let app = argocd::app(&frozen("dry-run.json").to_string(), Default::default());
    let place = |cluster, namespace| Placement { cluster, namespace };
    let full = Record {
        app: "a".into(),
        uid: 1,
        cluster: "east".into(),
        region: "eu".into(),
        sources: sources("c3", false, true),
        deployed: Some(target("b2")),
        sync_mark: app.sync_mark(),
        operation_mark: Some(2),
        good: Some(target("a1")),
        proved: true,
        missed: 3,
        placements: Some(Placements {
            fixed: Placement::of(&app, Some(&cluster)),
            deployed: place(4, 5),
            good: place(6, 7),
        }),
        joined: Some(at(8)),
        failed_in: Some("canary".into()),
        never_synced: false,
    };
    let other = Record { app: "b".into(), deployed: None, proved: false, never_synced: true, ..full.clone() };
    let pins = |revision: &str| Pins::from([(key(PinKind::Synced), revision.into()), (key(PinKind::Dry), "d4".into())]);
    let spec = read(json!({"sourceRef": {"name": "web"}, "stages": [{"name": "all"}]}));
    Roster {
        pins: pins("c3"),
        good_pins: Some(pins("a1")),
        edited_since_good: true,
        good_stages: Some(vec!["canary".into()]),
        owner: Some("r-1".into()),
        policy: read(json!({"historyLimit": 9})),
        last_valid: Some(Arc::new(Written { spec, policy: read(json!({"historyLimit": 10})) })),
        bypassed: Some(pins("e5")),
        records: vec![full.into(), other.into()],
    }
}

#[test]
fn the_states_of_apps_read_as_they_were_meant() {
    let file = frozen("packed.json");
    assert!(file["deflated"].as_str().unwrap().starts_with("2z:"));
    for (name, states) in states() {
        assert_eq!(packed::unpack(file[name].as_str().unwrap()), Ok(states), "{name}");
    }
}

/// Which bytes a compressor gives is no part of the format.
#[test]
fn the_states_of_apps_are_written_as_they_were() {
    let file = frozen("packed.json");
    for (name, states) in states().into_iter().filter(|(name, _)| *name != "deflated") {
        assert_eq!(packed::pack(&states), file[name], "{name}: this needs a new format");
    }
}

#[test]
fn a_roster_reads_as_it_was_meant() {
    let data = frozen("roster.json");
    let read = format::decode(&BASE64.decode(data["roster"].as_str().unwrap()).unwrap(), &[]).unwrap();
    // Sources are equal if their text is, and this compares the rest of them too.
    assert_eq!(format!("{read:#?}"), format!("{:#?}", roster()));
}

#[test]
fn no_field_of_a_status_is_lost() {
    /// Fields that were added since may have defaults that are written out.
    fn assert_within(stored: &Value, kept: &Value, path: &str) {
        match stored {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, field)| assert_within(field, &kept[key], &format!("{path}.{key}")));
            }
            Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| assert_within(item, &kept[at], path)),
            _ => assert_eq!(kept, stored, "{path}"),
        }
    }
    fn assert_kept<T: Serialize + DeserializeOwned>(file: &str) {
        assert_within(&frozen(file), &json!(read::<T>(frozen(file))), file);
    }
    assert_kept::<RolloutStatus>("rollout-status.json");
    assert_kept::<BudgetStatus>("budget-status.json");
    assert_kept::<NotifierStatus>("notifier-status.json");
    assert_eq!(Rollout::decode(&json!({"status": frozen("rollout-status.json")}).to_string()).status_error, None);
}

/// A dry run replaces an Application's last operation, and carries what that was.
#[test]
fn a_dry_run_reads_as_it_was_meant() {
    let app = argocd::app(&frozen("dry-run.json").to_string(), Default::default());
    let (asked, last) = (app.dry_run.unwrap().id, app.operation.unwrap());
    assert_eq!(
        (&*asked.rollout, asked.run, asked.question, asked.failures, asked.was_unreachable),
        ("r-1", 2, 3, 1, true)
    );
    assert_eq!(last.id.map(|id| (id.run, id.attempt)), Some((2, 4)));
    assert_eq!((last.purpose, last.phase), (Some(Purpose::CatchUp), OperationPhase::Succeeded));
    assert_eq!((last.started, last.finished, &*last.message), (Some(5), Some(6), "synced"));
    assert_eq!((last.target, last.left_behind.as_deref()), (app.comparison.target, Some("ConfigMap old")));
    assert!(last.changed && last.is_void && last.ran_a_post_sync_hook);
    assert_eq!(Vec::from_iter(last.applied.iter().map(|it| (&it.object, it.changed))), [(&app.workloads[0], true)]);
}

#[test]
#[ignore = "shows how the files that hold bytes were made, and overwrites none"]
fn capture_the_bytes() {
    let packed = Value::from_iter(states().into_iter().map(|(name, states)| (name, packed::pack(&states))));
    for (name, value) in [("packed.json", packed), ("roster.json", roster_data(&format::encode(&roster())))] {
        if !path(name).exists() {
            std::fs::write(path(name), format!("{value:#}\n")).unwrap();
        }
    }
}

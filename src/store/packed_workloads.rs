//! The records of an app's workloads, as the last part of `status.packed` holds them: by position.

use serde::{Deserialize, Serialize};

use super::packed::{Milliseconds, StoredDebt, Unreadable, restore_debt, store_debt, time};
use crate::model::ObjectRef;
use crate::model::state::{AppFields, Good, Print, Stand, WorkloadRecord};

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredWorkloads {
    part_way: bool,
    marked_among: Option<Box<[ObjectRef]>>,
    records: Vec<StoredRecord>,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredRecord {
    key: Print,
    good: Option<Good>,
    release: Option<Print>,
    proved: Option<Print>,
    had_pods: Option<Print>,
    undone_to: Option<Print>,
    stand: Option<(Stand, Milliseconds)>,
    allowed: u16,
    passed: u16,
    debt: Option<StoredDebt>,
    pods_changed: Option<i64>,
    /// It awaits its release, may retry, and has skipped.
    flags: [bool; 3],
}

pub fn store(app: &AppFields) -> Option<Box<StoredWorkloads>> {
    let record = |&it: &WorkloadRecord| {
        let WorkloadRecord { key, good, release, proved, had_pods, undone_to, allowed, passed, pods_changed, .. } = it;
        let (stand, debt) = (it.stand.map(|(stand, since)| (stand, since.timestamp_millis())), it.debt.map(store_debt));
        let flags = [it.awaits_release, it.may_retry, it.has_skipped];
        StoredRecord {
            key,
            good,
            release,
            proved,
            had_pods,
            undone_to,
            stand,
            allowed,
            passed,
            debt,
            pods_changed,
            flags,
        }
    };
    (app.in_cluster.part_way || app.marked_among.is_some() || !app.workloads.is_empty()).then(|| {
        Box::new(StoredWorkloads {
            part_way: app.in_cluster.part_way,
            marked_among: app.marked_among.as_deref().map(Box::from),
            records: app.workloads.iter().map(record).collect(),
        })
    })
}

pub fn restore(stored: StoredWorkloads, app: &mut AppFields) -> Result<(), Unreadable> {
    let record = |it: StoredRecord| {
        let StoredRecord { key, good, release, proved, had_pods, undone_to, allowed, passed, pods_changed, .. } = it;
        let [awaits_release, may_retry, has_skipped] = it.flags;
        Ok(WorkloadRecord {
            key,
            good,
            release,
            awaits_release,
            proved,
            had_pods,
            may_retry,
            undone_to,
            stand: it.stand.map(|(stand, since)| Ok((stand, time(since)?))).transpose()?,
            allowed,
            passed,
            has_skipped,
            debt: it.debt.map(restore_debt).transpose()?,
            pods_changed,
        })
    };
    app.workloads = stored.records.into_iter().map(record).collect::<Result<_, _>>()?;
    (app.in_cluster.part_way, app.marked_among) = (stored.part_way, stored.marked_among.map(Into::into));
    Ok(())
}

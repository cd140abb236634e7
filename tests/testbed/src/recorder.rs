//! Watches the bed, and files each change in the record of the fleet that it belongs to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use futures::StreamExt;

use crate::json_api::{APPLICATION, DEPLOYMENT, ROLLOUT, Seen, text};
use crate::{JsonApi, Kind, Record, Task};

type Records = Arc<Mutex<HashMap<String, Weak<Mutex<Record>>>>>;

pub(crate) struct Recorder {
    records: Records,
    _watches: [Task; 3],
}

impl Recorder {
    pub fn start(hub: &JsonApi, member: &JsonApi) -> Self {
        let records = Records::default();
        let watches = [
            file(&records, hub, APPLICATION, "/metadata/name"),
            file(&records, hub, ROLLOUT, "/metadata/name"),
            file(&records, member, DEPLOYMENT, "/metadata/namespace"),
        ];
        Self { records, _watches: watches }
    }

    /// Records another kind of workload as it does Deployments, for as long as the result is kept.
    pub fn include(&self, member: &JsonApi, kind: Kind<'static>) -> Task {
        file(&self.records, member, kind, "/metadata/namespace")
    }

    /// Records a fleet for as long as the result is kept.
    pub fn follow(&self, fleet: &str) -> Arc<Mutex<Record>> {
        let record = Arc::new(Mutex::new(Record::new(fleet)));
        self.records.lock().unwrap().insert(fleet.to_owned(), Arc::downgrade(&record));
        record
    }
}

fn file(records: &Records, api: &JsonApi, kind: Kind<'static>, starts_with_fleet: &'static str) -> Task {
    let (mut changes, records) = (api.watch(kind, ""), records.clone());
    Task::spawn(async move {
        while let Some(seen) = changes.next().await {
            let (Seen::Applied(object) | Seen::Deleted(object)) = &seen;
            let fleet = text(object, starts_with_fleet).split('-').next();
            let record = fleet.and_then(|fleet| records.lock().unwrap().get(fleet)?.upgrade());
            // A test that panics while reading poisons only its own record.
            if let Some(Ok(mut record)) = record.as_ref().map(|record| record.lock()) {
                record.add(kind, seen);
            }
        }
    })
}

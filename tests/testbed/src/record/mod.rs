//! What happened to one fleet: what its clusters ran, and which syncs were requested.
//!
//! Clusters go by their short names here (`canary`, `prod-1`), and time is etcd's revision.

mod assertions;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::Kind;
use crate::json_api::{APPLICATION, ROLLOUT, Seen, condition, items, revision, text};
use crate::manifests::version_of;

/// One version of one object, as a watch reported it.
#[derive(Clone)]
pub struct Change {
    pub revision: u64,
    pub seen_at: Instant,
    pub object: Arc<Value>,
    pub deleted: bool,
}

/// A Deployment was set to a version. So was an Argo Rollout, on a bed that records those.
#[derive(Clone, Debug)]
pub struct Ran {
    pub cluster: String,
    pub deployment: String,
    pub version: String,
    pub started: u64,
    pub started_at: Instant,
    /// When every replica was of this version and available.
    pub ready: Option<u64>,
    pub ready_at: Option<Instant>,
    /// A watch may report late, so a span that must not come out too short starts here instead.
    pub ready_at_earliest: Option<Instant>,
    /// When it first had no available replica, after it had been ready.
    pub crashed: Option<u64>,
    pub crashed_at: Option<Instant>,
}

/// Somebody wrote an Application's `operation`.
#[derive(Clone, Debug)]
pub struct SyncRequest {
    pub cluster: String,
    /// The Application's full name.
    pub app: String,
    pub operation: Value,
    pub requested: u64,
    pub requested_at: Instant,
    pub ended: Option<u64>,
    /// The operation's final phase; empty until it has one.
    pub outcome: String,
}

impl SyncRequest {
    /// The revisions that it names, for one source or several.
    pub fn pins(&self) -> Vec<&str> {
        let several = items(&self.operation, "/sync/revisions").iter();
        several.chain(self.operation.pointer("/sync/revision")).filter_map(Value::as_str).collect()
    }

    pub fn is_dry_run(&self) -> bool {
        self.operation["sync"]["dryRun"] == true
    }
}

#[derive(Clone)]
pub struct Record {
    fleet: String,
    /// Earlier events are set-up: they show in the current state, but in no history.
    since: u64,
    apps: BTreeMap<String, Vec<Change>>,
    rollouts: BTreeMap<String, Vec<Change>>,
    deployments: BTreeMap<String, Vec<Change>>,
    ran: Vec<Ran>,
    syncs: Vec<SyncRequest>,
}

impl Record {
    pub(crate) fn new(fleet: &str) -> Self {
        Self {
            fleet: fleet.to_owned(),
            since: 0,
            apps: BTreeMap::new(),
            rollouts: BTreeMap::new(),
            deployments: BTreeMap::new(),
            ran: Vec::new(),
            syncs: Vec::new(),
        }
    }

    /// Every version that a Deployment was set to, oldest first.
    pub fn ran(&self) -> Vec<&Ran> {
        self.ran.iter().filter(|ran| ran.started > self.since).collect()
    }

    /// The versions that a cluster was given, oldest first.
    pub fn versions(&self, cluster: &str) -> Vec<&str> {
        let here = self.ran().into_iter().filter(|ran| ran.cluster == cluster);
        here.map(|ran| ran.version.as_str()).collect()
    }

    /// The version that a cluster was given last, during set-up or since.
    pub fn version(&self, cluster: &str) -> &str {
        let last = self.ran.iter().rfind(|ran| ran.cluster == cluster);
        last.map_or("", |ran| &ran.version)
    }

    /// The clusters that were given a version, in order.
    pub fn reached(&self, version: &str) -> Vec<&str> {
        let given = self.ran().into_iter().filter(|ran| ran.version == version);
        given.map(|ran| ran.cluster.as_str()).collect()
    }

    /// Since when all of a cluster's Deployments have been ready on `version`, if they are now.
    pub fn running_since(&self, cluster: &str, version: &str) -> Option<u64> {
        let here = self.ran.iter().filter(|ran| ran.cluster == cluster);
        let latest: BTreeMap<_, _> = here.map(|ran| (&ran.deployment, ran)).collect();
        let ready = latest.values().map(|ran| ran.ready.filter(|_| ran.version == version));
        ready.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    pub fn runs(&self, cluster: &str, version: &str) -> bool {
        self.running_since(cluster, version).is_some()
    }

    /// The longest that a Deployment can have kept a version after it was ready on it, as of `then`.
    pub fn time_on(&self, ran: &Ran, then: Instant) -> Duration {
        let until = self.successor(ran).map_or(then, |next| next.started_at.min(then));
        ran.ready_at_earliest.map_or(Duration::ZERO, |ready| until.saturating_duration_since(ready))
    }

    /// When a cluster's (first) Deployment was deleted, if it is gone now.
    pub fn emptied(&self, cluster: &str) -> Option<u64> {
        let mut latest = self.deployments.values().filter_map(|history| history.last());
        let here = latest.find(|last| self.short(text(&last.object, "/metadata/namespace")) == cluster)?;
        here.deleted.then_some(here.revision)
    }

    /// Every sync request, oldest first. A dry run is none, since it changes nothing.
    pub fn syncs(&self) -> Vec<&SyncRequest> {
        self.operations().filter(|sync| !sync.is_dry_run()).collect()
    }

    pub fn dry_runs_of(&self, cluster: &str) -> Vec<&SyncRequest> {
        self.operations().filter(|sync| sync.is_dry_run() && sync.cluster == cluster).collect()
    }

    pub fn syncs_of(&self, cluster: &str) -> Vec<&SyncRequest> {
        self.syncs().into_iter().filter(|sync| sync.cluster == cluster).collect()
    }

    /// The most of `clusters` that were ever in flight at once. A cluster is in flight while an
    /// app of it has an operation, and while a Deployment is on its way to a version.
    pub fn most_in_flight(&self, clusters: &[&str]) -> usize {
        let syncing = self.syncs().into_iter().map(|sync| (&sync.cluster, sync.requested, sync.ended));
        let rolling = self.ran().into_iter().map(|ran| {
            let replaced = self.successor(ran).map(|next| next.started);
            (&ran.cluster, ran.started, ran.ready.or(replaced))
        });
        let spans: Vec<_> =
            syncing.chain(rolling).filter(|(cluster, ..)| clusters.contains(&cluster.as_str())).collect();
        let in_flight_at = |moment: u64| {
            let open = spans.iter().filter(|(_, from, to)| *from <= moment && to.is_none_or(|to| moment < to));
            open.map(|(cluster, ..)| cluster).collect::<BTreeSet<_>>().len()
        };
        spans.iter().map(|(_, from, _)| in_flight_at(*from)).max().unwrap_or(0)
    }

    /// The Applications that exist now.
    pub fn apps(&self) -> Vec<&Value> {
        self.apps.values().filter_map(|history| current(history)).collect()
    }

    /// A cluster's (first) Application; `null` if it has none.
    pub fn app(&self, cluster: &str) -> &Value {
        let mut apps = self.apps().into_iter();
        apps.find(|app| self.cluster_of(app) == cluster).unwrap_or(&Value::Null)
    }

    /// The fleet's own rollout; `null` if it has none.
    pub fn rollout(&self) -> &Value {
        self.rollout_named(&self.fleet)
    }

    /// Another rollout whose name starts with the fleet's and a dash.
    pub fn rollout_named(&self, name: &str) -> &Value {
        self.rollouts.get(name).and_then(|history| current(history)).unwrap_or(&Value::Null)
    }

    pub fn phase(&self) -> &str {
        text(self.rollout(), "/status/phase")
    }

    pub fn message(&self) -> &str {
        text(self.rollout(), "/status/message")
    }

    /// The `reason` of the rollout's `waitingOn`; empty if it waits for nothing.
    pub fn waits_for(&self) -> &str {
        text(self.rollout(), "/status/waitingOn/reason")
    }

    /// Whether `words` stand anywhere in the rollout's status.
    pub fn reports(&self, words: &str) -> bool {
        self.rollout()["status"].to_string().contains(words)
    }

    /// The rollout's `attention` entry of one kind for a cluster; `null` if there is none.
    pub fn concern(&self, kind: &str, cluster: &str) -> &Value {
        let mut entries = items(self.rollout(), "/status/attention").iter();
        let found = entries.find(|entry| entry["kind"] == kind && self.short(text(entry, "/cluster")) == cluster);
        found.unwrap_or(&Value::Null)
    }

    /// One of the rollout's conditions; `null` if it is absent.
    pub fn condition(&self, kind: &str) -> &Value {
        condition(self.rollout(), kind)
    }

    /// Every version of the fleet's rollout, oldest first.
    pub fn rollout_history(&self) -> Vec<&Change> {
        self.recent(self.rollouts.get(&self.fleet))
    }

    /// Every version of an Application, by its full name.
    pub fn app_history(&self, name: &str) -> Vec<&Change> {
        self.recent(self.apps.get(name))
    }

    /// Every version of a cluster's Applications, app by app.
    pub fn app_history_of(&self, cluster: &str) -> Vec<&Change> {
        let changes = self.apps.values().flat_map(|history| self.recent(Some(history)));
        changes.filter(|change| self.cluster_of(&change.object) == cluster).collect()
    }

    /// The newest revision recorded: whatever a test does next comes after it.
    pub fn now(&self) -> u64 {
        let histories = [&self.apps, &self.rollouts, &self.deployments].into_iter().flat_map(BTreeMap::values);
        histories.filter_map(|history| Some(history.last()?.revision)).max().unwrap_or(0)
    }

    pub(crate) fn forget_history(&mut self) {
        self.since = self.now();
    }

    /// Moves what the judge times into the past, so that its tests need not wait.
    #[cfg(test)]
    pub(crate) fn age(&mut self, by: Duration) {
        self.apps.values_mut().flatten().for_each(|change| change.seen_at -= by);
        self.syncs.iter_mut().for_each(|sync| sync.requested_at -= by);
        for ran in &mut self.ran {
            ran.started_at -= by;
            ran.ready_at_earliest = ran.ready_at_earliest.map(|ready| ready - by);
        }
    }

    /// Whether this version of an object, or a later one, has been recorded.
    pub(crate) fn has_seen(&self, kind: Kind, object: &Value) -> bool {
        let histories = match kind {
            APPLICATION => &self.apps,
            ROLLOUT => &self.rollouts,
            _ => &self.deployments,
        };
        let last = histories.get(&key(kind, object)).and_then(|history| history.last());
        last.is_some_and(|last| last.revision >= revision(object))
    }

    pub(crate) fn add(&mut self, kind: Kind, seen: Seen) {
        let deleted = matches!(seen, Seen::Deleted(_));
        let (Seen::Applied(object) | Seen::Deleted(object)) = seen;
        if self.has_seen(kind, &object) {
            return;
        }
        let change = Change { revision: revision(&object), seen_at: Instant::now(), object: Arc::new(object), deleted };
        let histories = match kind {
            APPLICATION => {
                self.note_operation(&change);
                &mut self.apps
            }
            ROLLOUT => &mut self.rollouts,
            _ => {
                self.note_version(&change);
                &mut self.deployments
            }
        };
        histories.entry(key(kind, &change.object)).or_default().push(change);
    }

    fn note_operation(&mut self, change: &Change) {
        let app = &*change.object;
        let name = text(app, "/metadata/name");
        let operation = app.get("operation").filter(|_| !change.deleted);
        if let Some(open) = self.syncs.iter_mut().rfind(|sync| sync.app == name && sync.ended.is_none()) {
            if operation == Some(&open.operation) {
                return;
            }
            open.ended = Some(change.revision);
            text(app, "/status/operationState/phase").clone_into(&mut open.outcome);
        }
        if let Some(operation) = operation {
            self.syncs.push(SyncRequest {
                cluster: self.cluster_of(app).to_owned(),
                app: name.to_owned(),
                operation: operation.clone(),
                requested: change.revision,
                requested_at: change.seen_at,
                ended: None,
                outcome: String::new(),
            });
        }
    }

    fn note_version(&mut self, change: &Change) {
        let deployment = &*change.object;
        let cluster = self.short(text(deployment, "/metadata/namespace"));
        let (name, version) = (text(deployment, "/metadata/name"), version_of(deployment));
        let is_this = |ran: &Ran| ran.cluster == cluster && ran.deployment == name;
        if self.ran.iter().rfind(|ran| is_this(ran)).is_none_or(|last| last.version != version) {
            self.ran.push(Ran {
                cluster: cluster.to_owned(),
                deployment: name.to_owned(),
                version: version.to_owned(),
                started: change.revision,
                started_at: change.seen_at,
                ready: None,
                ready_at: None,
                ready_at_earliest: None,
                crashed: None,
                crashed_at: None,
            });
        }
        let Some(ran) = self.ran.iter_mut().rfind(|ran| is_this(ran)) else {
            return;
        };
        if ran.ready.is_none() && is_rolled_out(deployment) {
            ran.ready = Some(change.revision);
            ran.ready_at = Some(change.seen_at);
            ran.ready_at_earliest = last_progress(deployment).or(ran.ready_at);
        } else if ran.ready.is_some() && ran.crashed.is_none() && deployment["status"]["availableReplicas"].is_null() {
            ran.crashed = Some(change.revision);
            ran.crashed_at = Some(change.seen_at);
        }
    }

    fn operations(&self) -> impl Iterator<Item = &SyncRequest> {
        self.syncs.iter().filter(|sync| sync.requested > self.since)
    }

    /// The next version that the same Deployment was set to.
    fn successor(&self, ran: &Ran) -> Option<&Ran> {
        let same = |next: &&Ran| (&next.cluster, &next.deployment) == (&ran.cluster, &ran.deployment);
        self.ran.iter().filter(same).find(|next| next.started > ran.started)
    }

    fn recent<'a>(&self, history: Option<&'a Vec<Change>>) -> Vec<&'a Change> {
        history.into_iter().flatten().filter(|change| change.revision > self.since).collect()
    }

    fn cluster_of<'a>(&self, app: &'a Value) -> &'a str {
        self.short(text(app, "/spec/destination/namespace"))
    }

    fn short<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.fleet).map_or(name, |rest| rest.trim_start_matches('-'))
    }
}

fn key(kind: Kind, object: &Value) -> String {
    let name = text(object, "/metadata/name");
    match kind {
        APPLICATION | ROLLOUT => name.to_owned(),
        _ => format!("{}/{name}", text(object, "/metadata/namespace")),
    }
}

fn current(history: &[Change]) -> Option<&Value> {
    history.last().filter(|last| !last.deleted).map(|last| &*last.object)
}

/// By the Deployment controller's own stamp, which is rounded down to the second.
fn last_progress(deployment: &Value) -> Option<Instant> {
    let stamp: DateTime<Utc> = text(condition(deployment, "Progressing"), "/lastUpdateTime").parse().ok()?;
    Instant::now().checked_sub((Utc::now() - stamp).to_std().ok()?)
}

fn is_rolled_out(deployment: &Value) -> bool {
    let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
    // An Argo Rollout writes that number as a text.
    let observed = &status["observedGeneration"];
    observed.as_u64().or_else(|| observed.as_str()?.parse().ok()) == deployment["metadata"]["generation"].as_u64()
        && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted)
}

//! What one Application has been synced to, and since when, from Argo CD's own record.

use serde::{Deserialize, Serialize};

use crate::model::{App, OperationPhase, Time};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Running {
    pub app: String,
    /// Those of its last successful sync, one for each source. None if it has had none.
    pub revisions: Vec<String>,
    pub since: Option<Time>,
    pub health: String,
    /// A later sync, which may have applied a part of another release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unfinished {
    pub revisions: Vec<String>,
    /// False while it is under way.
    pub failed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Application {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    history: Vec<Deployment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Deployment {
    revision: String,
    revisions: Vec<String>,
    deployed_at: Option<Time>,
}

impl Running {
    /// `json` is the Application that `app` was read from.
    pub fn new(app: &App, json: &str) -> Self {
        let last = app.last_sync.as_ref();
        let revisions = last.map(|sync| sync.target.revisions.to_vec()).unwrap_or_default();
        // A repair syncs the same revisions again, and they have run since the first of those syncs.
        let history = serde_json::from_str::<Application>(json).unwrap_or_default().status.history;
        let is_on_them = |entry: &&Deployment| entry.revisions == revisions || revisions == [entry.revision.as_str()];
        let first = history.iter().rev().take_while(is_on_them).last().and_then(|entry| entry.deployed_at);
        let unfinished = app.operation.as_ref().filter(|operation| operation.phase != OperationPhase::Succeeded);
        Self {
            app: app.name.clone(),
            since: last.and_then(|sync| first.or(Time::from_timestamp(sync.started, 0))),
            health: format!("{:?}", app.health),
            unfinished: unfinished.and_then(|operation| {
                let revisions = operation.target.as_ref()?.revisions.to_vec();
                Some(Unfinished { revisions, failed: operation.has_ended() })
            }),
            revisions,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::argocd;
    use crate::view::fixtures::{at, commit};

    #[test]
    fn a_repair_does_not_restart_the_clock_and_a_failed_sync_is_shown_beside_it() {
        let source = json!({"repoURL": "https://git.example.com/shop.git", "targetRevision": "main"});
        let entry = |run, second| json!({"revision": commit(run), "source": source, "deployedAt": at(second)});
        let failed = json!({"phase": "Failed", "operation": {"sync": {"revision": commit(3)}}});
        let history = [entry(2, -900), entry(1, -600), entry(2, -300), entry(2, -60)];
        let json = json!({"spec": {"source": source}, "status": {"history": history, "operationState": failed}});
        let json = json.to_string();
        let running = Running::new(&argocd::app(&json, Default::default()), &json);
        assert_eq!((running.revisions, running.since), (vec![commit(2)], Some(at(-300))));
        assert_eq!(running.unfinished, Some(Unfinished { revisions: vec![commit(3)], failed: true }));
    }
}

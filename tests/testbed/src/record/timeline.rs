//! A record as text, for the report of a failed test.

use std::fmt;

use serde_json::Value;

use super::{Change, Record};
use crate::json_api::{items, text};

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for ran in self.ran() {
            let what = format!("{}/{}", ran.cluster, ran.deployment);
            lines.push((ran.started, ran.started_at, format!("{what} is given {}", ran.version)));
            if let Some((ready, at)) = ran.ready.zip(ran.ready_at) {
                lines.push((ready, at, format!("{what} is ready on {}", ran.version)));
            }
            if let Some((crashed, at)) = ran.crashed.zip(ran.crashed_at) {
                lines.push((crashed, at, format!("{what} has no pod left that is ready")));
            }
        }
        for sync in self.operations() {
            let what = if sync.is_dry_run() { "for a dry run at" } else { "to sync to" };
            let who = text(&sync.operation, "/initiatedBy/username");
            let line = format!("{} is asked by {who} {what} {:.7}", sync.app, sync.pins().join(" "));
            lines.push((sync.requested, sync.requested_at, line));
        }
        let mut summarise = |history: &[Change], summary: fn(&Value) -> String| {
            let mut said = String::new();
            for change in history {
                let line = format!("{}: {}", text(&change.object, "/metadata/name"), summary(&change.object));
                if line != said && change.revision > self.since {
                    lines.push((change.revision, change.seen_at, line.clone()));
                }
                said = line;
            }
        };
        self.apps.values().for_each(|history| summarise(history, app_summary));
        self.rollouts.values().for_each(|history| summarise(history, rollout_summary));

        lines.sort();
        let Some(start) = lines.iter().map(|(_, at, _)| *at).min() else {
            return writeln!(f, "nothing happened");
        };
        lines.iter().try_for_each(|(_, at, line)| writeln!(f, "{:7.2}s  {line}", (*at - start).as_secs_f32()))
    }
}

fn app_summary(app: &Value) -> String {
    // A failed operation's own message often does not say why.
    let failed =
        items(app, "/status/operationState/syncResult/resources").iter().find(|it| it["status"] == "SyncFailed");
    format!(
        "{} at {:.7}, {}, operation {:?} {:.120}{} {:.200}{}",
        text(app, "/status/sync/status"),
        text(app, "/status/sync/revision"),
        text(app, "/status/health/status"),
        text(app, "/status/operationState/phase"),
        text(app, "/status/operationState/message"),
        failed.map(|resource| format!(" ({:.300})", text(resource, "/message"))).unwrap_or_default(),
        text(app, "/status/conditions/0/message"),
        if app["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null() { "" } else { "(refreshing)" },
    )
}

fn rollout_summary(rollout: &Value) -> String {
    format!("** {}: {}", text(rollout, "/status/phase"), text(rollout, "/status/message"))
}

//! What happened in a world, in order.

use std::fmt::Write;
use std::sync::Arc;

use super::agenda::{AppId, RolloutId};
use super::git::Manifest;
use super::workloads::{Controlled, Share};
use super::{Action, World};
use crate::api::status::{RolloutStatus, Transition, Verdict};
use crate::model::{CheckCall, Health, OperationId, Target, Time, WorkloadVerb};

pub enum Fact {
    Acted(Box<Action>),
    Started,
    Crashed,
    Status {
        rollout: RolloutId,
        status: Arc<RolloutStatus>,
    },
    Event {
        rollout: RolloutId,
        event: Box<Transition>,
    },
    SyncRequested {
        app: AppId,
        id: OperationId,
        target: Target,
        /// Another operation had not ended.
        replaces: bool,
    },
    /// Anyone's. `target` is `None` if it was partial.
    SyncEnded {
        app: AppId,
        id: Option<OperationId>,
        target: Option<Target>,
        succeeded: bool,
    },
    DryRunRequested {
        app: AppId,
        target: Target,
        /// Another operation had not ended.
        replaces: bool,
    },
    DryRunEnded {
        app: AppId,
        succeeded: bool,
    },
    /// A sync pruned every resource of the app.
    Emptied {
        app: AppId,
    },
    Refreshed {
        app: AppId,
    },
    Terminated {
        app: AppId,
    },
    Marked {
        app: AppId,
        attempt: Option<u32>,
    },
    /// A write of echelon's changed a workload, which then had this template.
    Driven {
        app: AppId,
        /// Its position in the app.
        workload: usize,
        verb: WorkloadVerb,
        manifest: Manifest,
        /// The workload before and after the write, if the world keeps that.
        evidence: Option<Box<(Controlled, Controlled)>>,
    },
    Checked {
        call: Box<CheckCall>,
        verdict: Verdict,
    },
    /// The cluster got another version of the app.
    Applied {
        app: AppId,
        manifest: Manifest,
    },
    /// A sync put the app into another namespace. `Applied` follows.
    Moved {
        app: AppId,
        namespace: Arc<str>,
    },
    Pods {
        app: AppId,
        workload: usize,
        template: Manifest,
        shares: Vec<Share>,
        /// In its controller's words.
        standing: String,
        health: Health,
    },
}

impl World {
    pub(super) fn record(&mut self, fact: Fact) {
        self.timeline.push((self.agenda.now, fact));
    }

    /// The timeline, for someone who has to find out what went wrong.
    pub fn story(&self) -> String {
        let mut story = String::new();
        for (at, fact) in &self.timeline {
            let _ = writeln!(story, "{} {}", self.clock(*at), self.tell(fact));
        }
        story
    }

    pub fn clock(&self, at: Time) -> String {
        format!("{:>10.3}", (at - self.began).as_seconds_f64())
    }

    fn tell(&self, fact: &Fact) -> String {
        let name = |app: &AppId| &self.apps[*app].object.name;
        let suffix = |app: &AppId, workload: &usize| self.apps[*app].blueprints[*workload].suffix;
        let rollout_name = |id: &RolloutId| self.hub.rollouts[*id].name();
        match fact {
            Fact::Acted(action) => format!("** {action}"),
            Fact::Started => "** the controller starts".to_owned(),
            Fact::Crashed => "** the controller dies".to_owned(),
            Fact::Status { rollout, status } => {
                let run = status.run.as_ref().map_or(0, |run| run.number);
                let (phase, message) = (status.phase, &status.message);
                format!("   {} #{run} {phase:?}: {message}", rollout_name(rollout))
            }
            Fact::Event { rollout, event } => {
                format!("   {} {:?}: {}", rollout_name(rollout), event.kind, event.message)
            }
            Fact::SyncRequested { app, id, target, .. } => format!(
                "-> sync {} to {} ({}), run {} attempt {}",
                name(app),
                target.revisions.join(","),
                self.git.label(self.git.render(name(app), target)),
                id.run,
                id.attempt
            ),
            Fact::SyncEnded { app, succeeded, .. } => {
                let outcome = if *succeeded { "succeeded" } else { "failed" };
                format!("<- the sync of {} {outcome}", name(app))
            }
            Fact::DryRunRequested { app, target, .. } => {
                format!("-> dry run of {} at {}", name(app), target.revisions.join(","))
            }
            Fact::DryRunEnded { app, succeeded } => {
                format!("<- the dry run of {} {}", name(app), if *succeeded { "succeeded" } else { "failed" })
            }
            Fact::Emptied { app } => format!("<- {} has no resources left", name(app)),
            Fact::Refreshed { app } => format!("-> refresh {}", name(app)),
            Fact::Terminated { app } => format!("-> terminate the sync of {}", name(app)),
            Fact::Marked { app, attempt } => format!("-> mark {} with {attempt:?}", name(app)),
            Fact::Driven { app, workload, verb, manifest, .. } => {
                format!("-> {verb:?} {}{} on {}", name(app), suffix(app, workload), self.git.label(*manifest))
            }
            Fact::Checked { call, verdict, .. } => {
                format!("-> check {} {}: {verdict:?}", call.check.name, call.key.subject)
            }
            Fact::Applied { app, manifest } => {
                format!("<- {} runs {}", name(app), self.git.label(*manifest))
            }
            Fact::Moved { app, namespace } => format!("<- {} moves to the namespace {namespace}", name(app)),
            Fact::Pods { app, workload, shares, standing, health, .. } => {
                let (pods, suffix) = (self.census(shares), suffix(app, workload));
                format!("<- {}{suffix} has {pods} and reads {health:?} {standing}", name(app)).trim_end().to_owned()
            }
        }
    }

    /// Such as `v1:3 v2:0/1`, where the one pod of v2 is not ready.
    pub fn census(&self, shares: &[Share]) -> String {
        let tell = |&Share { manifest, pods, ready }| match self.git.label(manifest) {
            label if ready == pods => format!("{label}:{pods}"),
            label => format!("{label}:{ready}/{pods}"),
        };
        let mut words: Vec<_> = shares.iter().map(tell).collect();
        words.sort();
        if words.is_empty() { "no pods".to_owned() } else { words.join(" ") }
    }
}

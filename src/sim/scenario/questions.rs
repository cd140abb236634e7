//! What a story may ask about the status, the clusters and the timeline.

use super::Scenario;
use crate::api::status::{RolloutStatus, TransitionKind, WaitReason};
use crate::model::{App, Time, WorkloadVerb};
use crate::sim::Fact;
use crate::sim::agenda::AppId;

impl Scenario {
    /// As it is stored.
    pub fn status(&self) -> &RolloutStatus {
        &self.world.hub.rollouts[self.rollout].status
    }

    pub fn waiting_on(&self) -> Option<WaitReason> {
        self.status().waiting_on.as_ref().map(|wait| wait.reason)
    }

    pub fn run_number(&self) -> u32 {
        self.status().run.as_ref().map_or(0, |run| run.number)
    }

    /// The name of a cluster stands for its first app, here and below.
    pub(super) fn app_id(&self, name: &str) -> usize {
        let world = &self.world;
        let is_wanted = |id: &AppId| world.templated(&world.apps[*id].object.name) == Some(*id);
        let of_cluster = || world.members[*world.cluster_ids.get(name)?].apps.iter().copied().find(is_wanted);
        world.templated(name).or_else(of_cluster).unwrap_or_else(|| panic!("no app or cluster {name}"))
    }

    pub fn app(&self, name: &str) -> &App {
        &self.world.apps[self.app_id(name)].object
    }

    /// The version that the cluster's newest pods really run, or `nothing`.
    pub fn runs(&self, app: &str) -> String {
        let workload = self.world.apps[self.app_id(app)].live.workloads.first();
        workload.map_or("nothing".into(), |workload| self.world.git.label(workload.serving()))
    }

    /// The pods that get traffic, such as `v1:3 v2:0/1` if the one of v2 is not ready. A comma parts the workloads.
    pub fn pods(&self, app: &str) -> String {
        let workloads = self.world.apps[self.app_id(app)].live.workloads.iter();
        workloads.map(|workload| self.world.census(&workload.shares())).collect::<Vec<_>>().join(", ")
    }

    /// The most pods of a version that have had traffic at once in its first workload.
    pub fn most_pods(&self, name: &str, version: &str) -> i64 {
        let shares = self.world.timeline.iter().flat_map(|(_, fact)| match fact {
            Fact::Pods { app, workload: 0, shares, .. } if *app == self.app_id(name) => shares.as_slice(),
            _ => &[],
        });
        shares.filter(|it| self.world.git.label(it.manifest) == version).map(|it| it.pods).max().unwrap_or(0)
    }

    /// A workload of the app has an annotation of echelon's.
    pub fn is_marked(&self, app: &str) -> bool {
        self.world.apps[self.app_id(app)].live.workloads.iter().any(|workload| workload.is_marked())
    }

    /// What each app runs, in order of name, such as `v2 v1 v1`.
    pub fn versions(&self) -> String {
        let apps = self.world.app_ids.keys();
        apps.map(|app| self.runs(app)).collect::<Vec<_>>().join(" ")
    }

    /// Every version that reached a cluster, in order, such as `canary=v2 prod-1=v2`.
    pub fn applied(&self) -> String {
        self.list(|fact| match fact {
            Fact::Applied { app, manifest } => Some((*app, self.world.git.label(*manifest))),
            _ => None,
        })
    }

    /// Every move to another namespace, likewise, such as `canary=shop`.
    pub fn moved(&self) -> String {
        self.list(|fact| match fact {
            Fact::Moved { app, namespace } => Some((*app, namespace.to_string())),
            _ => None,
        })
    }

    /// Every sync that echelon asked for, likewise, by its revisions.
    pub fn syncs(&self) -> String {
        self.list(|fact| match fact {
            Fact::SyncRequested { app, target, .. } => Some((*app, target.revisions.join(","))),
            _ => None,
        })
    }

    /// Every dry run, likewise.
    pub fn dry_runs(&self) -> String {
        self.list(|fact| match fact {
            Fact::DryRunRequested { app, target, .. } => Some((*app, target.revisions.join(","))),
            _ => None,
        })
    }

    /// Every write that changed a workload, such as `canary=Claim canary=v2/0 canary=Release`, or `canary=api:v2/1`
    /// for the workload `-api`. An approval shows which pause it ends, so an Argo Rollout's steps 2 and 4 are 1 and 2.
    pub fn driven(&self) -> String {
        self.list(|fact| {
            let Fact::Driven { app, workload, verb, manifest, .. } = fact else {
                return None;
            };
            let blueprint = self.world.apps[*app].blueprints[*workload];
            let which = blueprint.suffix.strip_prefix('-').map(|name| format!("{name}:")).unwrap_or_default();
            let what = match verb {
                WorkloadVerb::Approve { step } => {
                    format!("{}/{}", self.world.git.label(*manifest), blueprint.pauses_up_to(*step))
                }
                WorkloadVerb::Undo { .. } => "Undo".to_owned(),
                other => format!("{other:?}"),
            };
            Some((*app, which + &what))
        })
    }

    /// Every app that echelon asked Argo CD to compare, in order.
    pub fn refreshed(&self) -> String {
        let asked = self.list(|fact| match fact {
            Fact::Refreshed { app } => Some((*app, String::new())),
            _ => None,
        });
        asked.replace('=', "")
    }

    fn list(&self, pick: impl Fn(&Fact) -> Option<(usize, String)>) -> String {
        let picked = self.world.timeline.iter().filter_map(|(_, fact)| pick(fact));
        let words = picked.map(|(app, what)| {
            let name = &self.world.apps[app].object.name;
            format!("{}={what}", name.trim_end_matches("-web"))
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// When the cluster first got this version.
    #[track_caller]
    pub fn applied_at(&self, name: &str, version: &str) -> Time {
        let found = self.world.timeline.iter().find(|(_, fact)| {
            matches!(fact, Fact::Applied { app, manifest }
                if *app == self.app_id(name) && self.world.git.label(*manifest) == version)
        });
        found.expect("it never got that version").0
    }

    pub fn events(&self) -> Vec<TransitionKind> {
        let facts = self.world.timeline.iter();
        let kinds = facts.filter_map(|(_, fact)| match fact {
            Fact::Event { event, .. } => Some(event.kind),
            _ => None,
        });
        kinds.collect()
    }
}

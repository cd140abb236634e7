//! What people and misfortune do to a world. An action on something that is not there does nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::json;

use super::agenda::{Due, RolloutId};
use super::cache::Notice;
use super::doubles::argo_rollout::Attention;
use super::git::{self, Change, Hearing};
use super::operation::Order;
use super::workloads::Controlled;
use super::{Fact, Layout, Mishap, Reach, Renaming, World};
use crate::api::budget::RolloutBudgetSpec;
use crate::api::request::Verb;
use crate::api::selector::Labels;
use crate::api::spec::{ProgressiveRolloutSpec, RolloutPolicySpec};
use crate::model::{App, Cluster};

#[derive(Clone, Debug)]
pub enum Action {
    Commit(Change),
    /// A commit on top of this revision, on a branch that no app follows.
    Cut(String, Change),
    /// Reverts the last commit of a branch.
    Revert(String, Hearing),
    /// Drops the last commit of a branch.
    ForcePush(String, Hearing),
    /// Argo CD finds that this branch is to be hydrated.
    AskHydration(String),
    /// That ends. It has brought the branch to this dry commit by these changes, or with `None` it has failed.
    EndHydration(String, Option<(String, Vec<Change>)>),
    /// Edits the ApplicationSet's template, and perhaps its layout. It reaches the apps one by one.
    EditTemplate(Change, Option<Layout>),
    /// That edit reaches this app.
    EditSources(String, Change, Option<Layout>),
    /// Gives the template another destination namespace. It reaches the apps one by one.
    EditDestination(String),
    /// That edit reaches this app.
    EditNamespace(String, String),
    /// An edit of the template replaces every app by one of another name, one by one.
    RenameApps(Renaming),
    /// That edit reaches this app.
    RenameApp(String, Renaming),
    /// Every cluster gets the app `CLUSTER-COMPONENT`, one by one, perhaps with a version of its own.
    AddComponent(String, Option<Change>),
    /// That edit reaches this cluster.
    AddApp {
        cluster: String,
        component: String,
        change: Option<Change>,
    },
    /// Deletes the Application, with its resources if `cascade`. Its set makes it again after so long.
    RecreateApp {
        app: String,
        cascade: bool,
        after: TimeDelta,
    },
    /// The set does so: the app has a new UID, and no status, operation or history.
    RemakeApp(String),

    Refresh(String),
    /// To whatever Git holds.
    SyncByHand {
        app: String,
        partial: bool,
    },
    ConfirmPruning(String),
    /// `argocd app terminate-op`.
    Terminate(String),
    /// Someone edits one of the app's resources in its cluster.
    Drift(String),
    /// Someone deletes all its resources in its cluster.
    Wipe(String),
    /// Its workload gains pods, which take so long to be ready.
    Scale(String, TimeDelta),
    /// An autoscaler sets the replicas of its first workload, unless that is a plain Deployment.
    Resize(String, i64),
    /// Someone lifts the pauses and partitions of its workloads.
    Unpause(String),
    /// The controller of its first workload will write its own status over the next one that anyone else writes.
    OverwriteStatus(String),
    /// Argo Rollouts will miss the next approval of its first workload, until that is written to again.
    MissApproval(String),
    /// Whether a mutating webhook keeps the app OutOfSync.
    Mutate(String, bool),
    /// A write to the Application that changes nothing that echelon reads.
    Touch(String),
    LabelApp {
        app: String,
        key: String,
        value: Option<String>,
    },
    /// The AppProject denies syncs for so many minutes.
    DenySyncs(i64),
    /// Likewise, with `manualSync`, so that Argo CD itself holds no operation of echelon's.
    Freeze(i64),

    LabelCluster {
        cluster: String,
        key: String,
        value: Option<String>,
    },
    AddCluster(Box<Cluster>, Vec<App>),
    RemoveCluster(String),
    SetReach(String, Reach),
    /// Argo CD's watch of this member runs so late.
    MemberLag(String, TimeDelta),
    ChecksAnswer(bool),

    /// Sets the verb's annotation, with a new id.
    Request(RolloutId, Verb, String),
    Resume(RolloutId),
    /// Something replaces the whole object, and with it the annotations.
    ReplaceRollout(RolloutId),
    EditSpec(RolloutId, Box<ProgressiveRolloutSpec>),
    SetPolicy(Option<Box<RolloutPolicySpec>>),
    /// Applies the RolloutBudget of this name, or deletes it.
    SetBudget(String, Option<Box<RolloutBudgetSpec>>),
    /// Replaces its labels.
    LabelRollout(RolloutId, Labels),
    DeleteRollout(RolloutId),
    /// Deletes it, and once its finalizer has let it go, applies its spec again, perhaps under another name.
    RecreateRollout(RolloutId, Option<String>),
    /// That second half. The rollout keeps its position, and has a new UID and no status or annotations.
    ApplyRollout(RolloutId, String),
    LoseRosters,
    /// Copies its status and the rosters.
    BackUp(RolloutId),
    /// Puts the last copy back, whatever the fleet has done since.
    Restore(RolloutId),

    /// The controller dies, and is back after so long.
    Crash(TimeDelta),
    /// Befalls the controller's Nth write from now.
    Mishap(u64, Mishap),
    /// The controller's watches run so late.
    WatchLag(TimeDelta),
    /// Its watch of Applications loses every event for so long.
    CutWatch(TimeDelta),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AddCluster(cluster, _) => {
                write!(f, "AddCluster({}, {:?})", cluster.name, cluster.labels)
            }
            Self::EditSources(app, change, _) => {
                write!(f, "EditSources({app}, {})", change.version)
            }
            Self::EditSpec(_, spec) => write!(f, "EditSpec({})", json!(spec)),
            Self::SetPolicy(spec) => write!(f, "SetPolicy({})", json!(spec)),
            Self::SetBudget(name, spec) => write!(f, "SetBudget({name}, {})", json!(spec)),
            other => write!(f, "{other:?}"),
        }
    }
}

impl World {
    pub fn act(&mut self, action: Action) {
        self.record(Fact::Acted(Box::new(action.clone())));
        self.perform(action);
    }

    pub(super) fn perform(&mut self, action: Action) -> Option<()> {
        let now = self.agenda.now;
        let app = |name: &str| self.app_ids.get(name).copied();
        let member = |name: &str| self.cluster_ids.get(name).copied();
        match action {
            Action::Commit(change) => {
                self.git.commit(&change);
                self.announce(change.branch.as_deref(), change.hearing);
            }
            Action::Cut(base, change) => self.git.cut(&base, &change)?,
            Action::Revert(branch, hearing) => {
                self.git.revert(&branch);
                self.announce(Some(&branch), hearing);
            }
            Action::ForcePush(branch, hearing) => {
                self.git.force_push(&branch, now);
                self.announce(Some(&branch), hearing);
            }
            Action::AskHydration(branch) => self.edit_hydration(&branch, |hydration| hydration.is_pending = true),
            Action::EndHydration(branch, result) => self.end_hydration(&branch, result),
            Action::EditTemplate(change, layout) => self.edit_each_app(|name| {
                change.touches(name).then(|| Action::EditSources(name.to_owned(), change.clone(), layout.clone()))
            }),
            Action::EditSources(name, change, layout) => self.edit_sources(self.templated(&name)?, &change, layout),
            Action::EditDestination(namespace) => {
                self.edit_each_app(|name| Some(Action::EditNamespace(name.to_owned(), namespace.clone())));
            }
            Action::EditNamespace(name, namespace) => self.edit_namespace(self.templated(&name)?, namespace),
            Action::RenameApps(renaming) => {
                self.edit_each_app(|name| Some(Action::RenameApp(name.to_owned(), renaming.clone())));
            }
            Action::RenameApp(name, renaming) => self.rename_app(self.templated(&name)?, &renaming),
            Action::AddComponent(component, change) => self.add_component(&component, change.as_ref()),
            Action::AddApp { cluster, component, change } => {
                self.add_sibling(member(&cluster)?, &component, change.as_ref())?;
            }
            Action::RecreateApp { app: name, cascade, after } => {
                let id = app(&name)?;
                self.delete_app(id, cascade);
                self.absent.insert(name.clone(), id);
                self.act_after(after, Action::RemakeApp(name));
            }
            Action::RemakeApp(name) => self.remake_app(&name)?,

            Action::Refresh(name) => self.ask_refresh(app(&name)?),
            Action::SyncByHand { app: name, partial } => {
                let id = app(&name).filter(|id| !self.apps[*id].is_occupied())?;
                let order = Order {
                    id: None,
                    purpose: None,
                    target: None,
                    prune: false,
                    runs_hooks: true,
                    retries: 0,
                    partial,
                };
                self.request_sync(id, order);
            }
            Action::ConfirmPruning(name) => {
                let id = app(&name)?;
                self.apps[id].running.as_mut()?.prune_confirmed = true;
                self.nudge_operation(id);
            }
            Action::Terminate(name) => {
                let id = app(&name)?;
                self.terminate(id);
            }
            Action::Drift(name) => {
                let id = app(&name)?;
                self.apps[id].live.drifted = true;
                self.show_argocd(id);
            }
            Action::Wipe(name) => {
                let id = app(&name)?;
                self.apps[id].live.clear();
                self.show_argocd(id);
                self.read_again(id);
            }
            Action::Scale(name, length) => self.scale(app(&name)?, length)?,
            Action::Unpause(name) => {
                let id = app(&name)?;
                for position in 0..self.apps[id].live.workloads.len() {
                    self.edit_workload(id, position, Controlled::unpause);
                }
            }
            Action::Resize(name, replicas) => self.resize(app(&name)?, replicas)?,
            Action::OverwriteStatus(name) => self.edit_workload(app(&name)?, 0, |it| it.overwrites_status = true)?,
            Action::MissApproval(name) => {
                self.edit_workload(app(&name)?, 0, |it| it.attention = Attention::MissesNextApproval)?;
            }
            Action::Mutate(name, mutated) => {
                let id = app(&name)?;
                self.apps[id].live.mutated = mutated;
                self.show_argocd(id);
            }
            Action::Touch(name) => self.publish(app(&name)?),
            Action::LabelApp { app: name, key, value } => {
                let id = app(&name)?;
                set_label(Arc::make_mut(&mut self.apps[id].object.labels), key, value);
                self.publish(id);
            }
            Action::DenySyncs(minutes) => {
                self.hub.deny_syncs(now, minutes, false);
                self.publish_surroundings();
            }
            Action::Freeze(minutes) => {
                self.hub.deny_syncs(now, minutes, true);
                self.publish_surroundings();
            }

            Action::LabelCluster { cluster, key, value } => {
                let id = member(&cluster)?;
                set_label(&mut Arc::make_mut(&mut self.members[id].secret).labels, key, value);
                self.publish_surroundings();
            }
            Action::AddCluster(cluster, _) if member(&cluster.name).is_some() => {}
            Action::AddCluster(cluster, apps) => {
                let cluster = self.add_member(Arc::from(cluster));
                self.publish_surroundings();
                for object in apps {
                    let id = self.add_app(object, cluster);
                    self.introduce(id);
                }
            }
            Action::RemoveCluster(name) => {
                let cluster = member(&name)?;
                self.remove_member(cluster);
                self.publish_surroundings();
                for id in self.members[cluster].apps.clone() {
                    self.delete_app(id, false);
                }
            }
            Action::SetReach(name, reach) => self.set_reach(member(&name)?, reach),
            Action::MemberLag(name, lag) => {
                let id = member(&name)?;
                self.members[id].lag = lag;
            }
            Action::ChecksAnswer(answer) => self.checks_answer = answer,

            Action::Request(id, verb, value) => self.annotate(id, |annotations, request| {
                annotations.insert(verb.annotation().to_owned(), value);
                annotations.insert(format!("{}-id", verb.annotation()), request);
            }),
            Action::Resume(id) => self.annotate(id, |annotations, _| {
                annotations.retain(|key, _| !key.starts_with(Verb::Pause.annotation()));
            }),
            Action::ReplaceRollout(id) => self.annotate(id, |annotations, _| annotations.clear()),
            Action::EditSpec(id, spec) => self.edit_rollout(id, |stored| {
                let object = Arc::make_mut(&mut stored.object);
                object.spec = *spec;
                *object.metadata.generation.get_or_insert(0) += 1;
            }),
            Action::SetPolicy(policy) => {
                self.hub.policy = policy.map(Arc::from);
                self.publish_surroundings();
            }
            Action::SetBudget(name, spec) => {
                self.hub.set_budget(&name, spec.as_deref());
                self.publish_surroundings();
            }
            Action::LabelRollout(id, labels) => {
                self.edit_rollout(id, |stored| Arc::make_mut(&mut stored.object).metadata.labels = Some(labels));
            }
            Action::DeleteRollout(id) => self.edit_rollout(id, |stored| {
                stored.deleted = !stored.has_finalizer();
                let metadata = &mut Arc::make_mut(&mut stored.object).metadata;
                metadata.deletion_timestamp = serde_json::from_value(json!(now)).ok();
            }),
            Action::RecreateRollout(id, name) => {
                let name = name.unwrap_or_else(|| self.hub.rollouts[id].name().to_owned());
                self.hub.successors.insert(id, name);
                self.perform(Action::DeleteRollout(id));
            }
            Action::ApplyRollout(id, name) => self.apply_rollout(id, &name),
            Action::BackUp(id) => self.back_up(id),
            Action::Restore(id) => self.restore(id)?,
            Action::LoseRosters => {
                self.hub.rosters.clear();
                self.controller.as_mut()?.wake_all(now);
            }

            Action::Crash(down) => self.crash(down),
            Action::Mishap(nth, mishap) => self.mishaps.extend([(self.writes + nth, mishap)]),
            Action::WatchLag(lag) => self.watch_lag = lag,
            Action::CutWatch(length) => {
                self.controller.as_mut()?.cache.cut = true;
                self.answer_after(length, Notice::Relist);
            }
        }
        Some(())
    }

    fn announce(&mut self, branch: Option<&str>, hearing: Hearing) {
        for (id, app) in self.apps.iter().enumerate() {
            let follows = app.object.sources.keys().iter().any(|key| git::is_on(key, branch));
            let delay = match hearing {
                _ if app.deleted || !follows => continue,
                #[cfg(test)]
                Hearing::Never => continue,
                Hearing::Webhook => self.agenda.draw(|timing| &timing.call),
                Hearing::Timer => TimeDelta::milliseconds(self.agenda.random.i64(0..180_000)),
            };
            self.agenda.after(delay, Due::Poll(id));
        }
    }

    pub(super) fn annotate(&mut self, id: RolloutId, edit: impl FnOnce(&mut BTreeMap<String, String>, String)) {
        self.edit_rollout(id, |stored| {
            let annotations = &mut Arc::make_mut(&mut stored.object).metadata.annotations;
            edit(annotations.get_or_insert_default(), stored.version.to_string());
        });
    }

    fn publish_surroundings(&mut self) {
        self.notify(Notice::Surroundings(self.surroundings()));
    }
}

fn set_label(labels: &mut Labels, key: String, value: Option<String>) {
    match value {
        Some(value) => labels.insert(key, value),
        None => labels.remove(&key),
    };
}

//! What people do in a story.

use serde_json::Value;

use super::setting::cluster;
use super::{Scenario, span, spec};
use crate::api::request::Verb;
use crate::model::App;
use crate::sim::doubles::json::Json;
use crate::sim::workloads::Controlled;
use crate::sim::{Action, Change, Fleet, Hearing, Renaming};

impl Scenario {
    pub fn act(&mut self, action: Action) -> &mut Self {
        self.world.act(action);
        self
    }

    pub fn commit(&mut self, change: Change) -> &mut Self {
        self.act(Action::Commit(change))
    }

    pub fn release(&mut self, version: &str) -> &mut Self {
        self.commit(Change::to(version))
    }

    pub fn revert(&mut self, hearing: Hearing) -> &mut Self {
        self.act(Action::Revert("main".into(), hearing))
    }

    pub fn refresh(&mut self, app: &str) -> &mut Self {
        self.act(Action::Refresh(self.app(app).name.clone()))
    }

    pub fn sync_by_hand(&mut self, app: &str) -> &mut Self {
        let app = self.app(app).name.clone();
        self.act(Action::SyncByHand { app, partial: false })
    }

    /// `key=value` sets a label of the cluster, and `key-` removes it.
    pub fn label(&mut self, cluster: &str, label: &str) -> &mut Self {
        assert!(self.world.cluster_ids.contains_key(cluster), "no cluster {cluster}");
        let (key, value) = match label.split_once('=') {
            Some((key, value)) => (key.into(), Some(value.into())),
            None => (label.trim_end_matches('-').into(), None),
        };
        let cluster = cluster.into();
        self.act(Action::LabelCluster { cluster, key, value })
    }

    /// Written as for [`Fleet::of`]. Its app has the sources and the workload of the first one.
    pub fn add_cluster(&mut self, word: &str) -> &mut Self {
        let (cluster, first) = (cluster(word), &self.world.apps[0]);
        let mut app = Fleet::app("web", &cluster, "web", &first.object.sources);
        (app.workloads, app.before_a_wave) = (first.object.workloads.clone(), first.object.before_a_wave.clone());
        self.act(Action::AddCluster(Box::new(cluster), vec![app]))
    }

    pub fn scale(&mut self, app: &str, length: &str) -> &mut Self {
        self.act(Action::Scale(self.app(app).name.clone(), span(length)))
    }

    /// Sets the replicas of its first workload, as an autoscaler would.
    pub fn resize(&mut self, app: &str, replicas: i64) -> &mut Self {
        self.act(Action::Resize(self.app(app).name.clone(), replicas))
    }

    /// Deletes the Application and leaves its resources. Its set makes it again after so long.
    pub fn recreate_app(&mut self, app: &str, after: &str) -> &mut Self {
        self.act(Action::RecreateApp { app: self.app(app).name.clone(), cascade: false, after: span(after) })
    }

    /// Likewise, but its resources go with it.
    pub fn recreate_app_with_cascade(&mut self, app: &str, after: &str) -> &mut Self {
        self.act(Action::RecreateApp { app: self.app(app).name.clone(), cascade: true, after: span(after) })
    }

    /// `canary-web` becomes `canary-web2` for the suffix `2`, and finds the old app's resources running.
    pub fn rename_apps(&mut self, suffix: &str, change: Option<Change>) -> &mut Self {
        self.act(Action::RenameApps(Renaming { suffix: suffix.into(), change, cascade: false }))
    }

    pub fn add_component(&mut self, component: &str, change: Option<Change>) -> &mut Self {
        self.act(Action::AddComponent(component.into(), change))
    }

    pub fn edit_destination(&mut self, namespace: &str) -> &mut Self {
        self.act(Action::EditDestination(namespace.into()))
    }

    /// Runs until the new rollout is there, with no status yet.
    #[track_caller]
    pub fn recreate_rollout(&mut self, name: Option<&str>) -> &mut Self {
        let old = self.world.hub.rollouts[self.rollout].uid().to_owned();
        self.act(Action::RecreateRollout(self.rollout, name.map(str::to_owned)));
        self.until(|scenario| scenario.world.hub.rollouts[scenario.rollout].uid() != old)
    }

    pub fn back_up(&mut self) -> &mut Self {
        self.act(Action::BackUp(self.rollout))
    }

    pub fn restore(&mut self) -> &mut Self {
        self.act(Action::Restore(self.rollout))
    }

    /// Argo CD's next comparison overwrites what is edited in the status.
    pub fn edit_app(&mut self, name: &str, edit: impl FnOnce(&mut App)) -> &mut Self {
        let id = self.app_id(name);
        edit(&mut self.world.apps[id].object);
        self.act(Action::Touch(self.app(name).name.clone()))
    }

    /// Edits its first workload, as a person would in its cluster.
    #[track_caller]
    pub fn edit_workload(&mut self, app: &str, edit: impl FnOnce(&mut Controlled)) -> &mut Self {
        self.world.edit_workload(self.app_id(app), 0, edit).expect("it is a plain Deployment");
        self
    }

    /// `kubectl set image` on its first workload, to a version that it has had or to one without flaws.
    pub fn set_image(&mut self, app: &str, version: &str) -> &mut Self {
        let (id, manifest) = (self.app_id(app), self.world.git.version(version));
        let build = self.world.build(id, 0, manifest);
        self.world.apps[id].live.workloads[0].set_template(build);
        self.world.stir(id, 0);
        self
    }

    pub fn edit_spec(&mut self, text: &str) -> &mut Self {
        self.act(Action::EditSpec(self.rollout, Box::new(spec(text))))
    }

    /// A request for the latest run.
    pub fn request(&mut self, verb: Verb, argument: &str) -> &mut Self {
        let value = format!("{}/{argument}", self.run_number());
        self.act(Action::Request(self.rollout, verb, value.trim_end_matches('/').into()))
    }

    pub fn resume(&mut self) -> &mut Self {
        self.act(Action::Resume(self.rollout))
    }
}

/// What a person can do to a workload in its cluster.
impl Controlled {
    /// Sets a field of its own object, such as `spec/paused`.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        self.edit(0, |object| object.put(path, value));
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.edit(0, |object| object.mark("annotations", key, Some(value)));
    }
}

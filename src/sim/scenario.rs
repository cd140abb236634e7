//! Scripted stories for tests. A failed one prints its timeline.

mod several;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::agenda::AppId;
use super::doubles::json::Json;
use super::git::FIRST;
use super::workloads::Controlled;
pub use super::{
    Action, Analysis, Blueprint, Change, Fact, Flaw, Fleet, Hearing, Layout, Mishap, Reach, Renaming, Shape, Timing,
    World,
};
use crate::api::request::Verb;
use crate::api::selector::Labels;
use crate::api::spec::ProgressiveRolloutSpec;
use crate::api::status::TransitionKind;
use crate::api::status::{Phase, RolloutStatus, WaitReason};
use crate::api::value;
use crate::model::{App, Cluster, Time, WorkloadVerb};

/// A Monday, 10:00 UTC.
const START: &str = "2027-01-04T10:00:00Z";

/// How long [`Scenario::until`] waits, and how far [`Scenario::settle`] looks ahead.
const PATIENCE: TimeDelta = TimeDelta::days(8);
const HORIZON: TimeDelta = TimeDelta::hours(1);
const MAX_STEPS: usize = 200_000;

pub fn span(text: &str) -> TimeDelta {
    value::duration(text).unwrap()
}

fn names(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

/// `prod-1` has the label `env: prod`, and `prod-1:region=eu,drained=true` two more.
fn cluster(word: &str) -> Cluster {
    let (name, more) = word.split_once(':').unwrap_or((word, ""));
    let env = ("env", name.split('-').next().unwrap());
    let pairs = more.split(',').filter_map(|pair| pair.split_once('='));
    let labels = [env].into_iter().chain(pairs);
    let labels: Labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
    Fleet::cluster(name, labels)
}

impl Fleet {
    /// Clusters, separated by spaces, each with the app `CLUSTER-web` of the set `web`.
    pub fn of(clusters: &str) -> Self {
        let clusters = clusters.split_whitespace().map(cluster).collect();
        let fleet = Self { clusters, ..Self::default() };
        fleet.with_apps("web")
    }

    pub fn standard() -> Self {
        Self::of("canary prod-1 prod-2 prod-3")
    }

    /// Gives each cluster these apps instead.
    pub fn with_apps(mut self, components: &str) -> Self {
        let sources = Layout::Branch("main".into()).sources(FIRST);
        self.apps.clear();
        for cluster in &self.clusters {
            let apps = components.split_whitespace();
            self.apps.extend(apps.map(|component| Self::app("web", cluster, component, &sources)));
        }
        self
    }

    pub fn with_layout(self, layout: Layout) -> Self {
        self.each_app(|app| app.sources = layout.sources(FIRST))
    }

    pub fn with_workload(self, workload: impl Into<Blueprint>) -> Self {
        self.with_workloads(&[workload.into()])
    }

    /// Gives each app these. All but the first need a name, and those of a later wave come last.
    pub fn with_workloads(mut self, blueprints: &[Blueprint]) -> Self {
        self.blueprints = blueprints.to_vec();
        self.each_app(|app| Self::equip(app, blueprints, &app.destination.namespace.clone()))
    }

    /// Every version has a PostSync hook that passes.
    pub fn with_hook(self) -> Self {
        Self { has_hook: true, ..self }
    }

    pub fn each_app(mut self, edit: impl Fn(&mut App)) -> Self {
        self.apps.iter_mut().for_each(edit);
        self
    }
}

impl Shape {
    /// `-api` makes it `web-api` in the app `web`.
    pub fn named(self, suffix: &'static str) -> Blueprint {
        Blueprint { suffix, ..self.into() }
    }

    /// Each of its pauses ends by itself after so long.
    pub fn pausing(self, length: &str) -> Blueprint {
        Blueprint { pause: Some(span(length)), ..self.into() }
    }

    pub fn analysing(self, analysis: Analysis) -> Blueprint {
        Blueprint { analysis: Some(analysis), ..self.into() }
    }
}

impl Blueprint {
    pub fn in_later_wave(self) -> Self {
        Self { is_in_later_wave: true, ..self }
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

impl Change {
    pub fn flawed(version: &str, flaw: Flaw) -> Self {
        Self { flaw: Some(flaw), ..Self::to(version) }
    }

    /// A commit that changes no app.
    pub fn unrelated() -> Self {
        Self::to("docs").touching("")
    }

    pub fn touching(mut self, apps: &str) -> Self {
        self.apps = Some(names(apps));
        self
    }

    /// The flaw shows in these clusters only.
    pub fn only_in(mut self, clusters: &str) -> Self {
        self.flawed_in = Some(names(clusters));
        self
    }

    /// The flaw shows only in the workload with this suffix.
    pub fn only_of(mut self, suffix: &'static str) -> Self {
        self.flawed_workload = Some(suffix);
        self
    }

    pub fn on(mut self, branch: &str) -> Self {
        self.branch = Some(branch.into());
        self
    }

    pub fn unheard(mut self) -> Self {
        self.hearing = Hearing::Never;
        self
    }
}

/// YAML or JSON. Without `sourceRef` it governs the set `web`; without `stages`, canary comes before prod.
pub fn spec(text: &str) -> ProgressiveRolloutSpec {
    let mut spec: Value = match text.trim() {
        "" => json!({}),
        _ => serde_saphyr::from_str(text).unwrap(),
    };
    let stage = |env| json!({"name": env, "clusters": {"selector": {"matchLabels": {"env": env}}}});
    if spec.get("sourceRef").is_none() && spec.get("applicationSelector").is_none() {
        spec["sourceRef"] = json!({"name": "web"});
    }
    if spec.get("stages").is_none() && spec.get("policyRef").is_none() {
        spec["stages"] = json!([stage("canary"), stage("prod")]);
    }
    // `env: prod` in a stage is short for a selector on that label.
    for written in spec.get_mut("stages").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(env) = written.as_object_mut().unwrap().remove("env") {
            written["clusters"]["selector"] = json!({"matchLabels": {"env": env}});
        }
    }
    serde_json::from_value(spec).unwrap()
}

pub struct Scenario {
    pub world: World,
    /// The rollout that requests and questions are about.
    pub rollout: usize,
}

impl Scenario {
    /// A fleet on v1, whose first run has succeeded.
    pub fn new(fleet: Fleet, spec: &str) -> Self {
        let mut scenario = Self::unstarted(fleet, spec, Timing::default());
        scenario.until_phase(Phase::Healthy).run("1m");
        scenario
    }

    /// The controller has yet to see it.
    pub fn unstarted(fleet: Fleet, text: &str, timing: Timing) -> Self {
        let mut world = World::new(fleet, timing, START.parse().unwrap(), 0);
        let rollout = world.add_rollout("web", spec(text));
        Self { world, rollout }
    }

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

    pub fn run(&mut self, length: &str) -> &mut Self {
        let end = self.world.now() + span(length);
        self.advance(end, |_| false);
        self.world.agenda.now = end;
        self
    }

    /// Runs until nothing more is due, or else for an hour.
    pub fn settle(&mut self) -> &mut Self {
        self.advance(self.world.now() + HORIZON, |_| false);
        self
    }

    #[track_caller]
    pub fn until(&mut self, reached: impl Fn(&Self) -> bool) -> &mut Self {
        let met = self.advance(self.world.now() + PATIENCE, reached);
        assert!(met, "the condition was never met");
        self
    }

    #[track_caller]
    pub fn until_phase(&mut self, phase: Phase) -> &mut Self {
        self.until(|scenario| scenario.status().phase == phase)
    }

    #[track_caller]
    pub fn until_waiting(&mut self, reason: WaitReason) -> &mut Self {
        self.until(|scenario| scenario.waiting_on() == Some(reason))
    }

    #[track_caller]
    pub fn until_runs(&mut self, app: &str, version: &str) -> &mut Self {
        self.until(|scenario| scenario.runs(app) == version)
    }

    fn advance(&mut self, limit: Time, reached: impl Fn(&Self) -> bool) -> bool {
        for _ in 0..MAX_STEPS {
            if reached(self) {
                return true;
            }
            if !self.world.step(limit) {
                return false;
            }
        }
        panic!("the world never comes to rest");
    }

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
    fn app_id(&self, name: &str) -> usize {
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

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let story = self.world.story();
            let lines: Vec<_> = story.lines().collect();
            eprintln!("{}", lines[lines.len().saturating_sub(400)..].join("\n"));
        }
    }
}

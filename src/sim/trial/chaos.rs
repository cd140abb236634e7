//! Random commits, faults and requests. Each trial draws a few kinds and uses only those, which
//! reaches deeper into each than an even mix of all would.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::{Value, json};

use super::draw::{self, Draw, ENVIRONMENTS, REGIONS, Template};
use crate::api::request::Verb;
use crate::model::SKIP_LABEL;
use crate::sim::{Action, Change, Flaw, Hearing, Layout, Mishap, Reach, Renaming, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Commit,
    Unrelated,
    Revert,
    Template,
    ByHand,
    Drift,
    Drain,
    Skip,
    Reshape,
    Member,
    Window,
    Checks,
    Brake,
    Retry,
    EditSpec,
    Crash,
    Roster,
    Watch,
    Scale,
    RecreateApp,
    RecreateRollout,
    NewApps,
    Destination,
    Restore,
}

const KINDS: [Kind; 24] = {
    use Kind::*;
    [
        Commit,
        Unrelated,
        Revert,
        Template,
        ByHand,
        Drift,
        Drain,
        Skip,
        Reshape,
        Member,
        Window,
        Checks,
        Brake,
        Retry,
        EditSpec,
        Crash,
        Roster,
        Watch,
        Scale,
        RecreateApp,
        RecreateRollout,
        NewApps,
        Destination,
        Restore,
    ]
};

const FLAWS: [Flaw; 18] = {
    use Flaw::*;
    [
        Degraded,
        Degraded,
        DegradesLater,
        CrashesLater,
        CrashesLater,
        Flaps,
        KillsCluster,
        NeverReady,
        PreSyncFails,
        SlowPreSync,
        PostSyncFails,
        FailsOnce,
        DoesNotRender,
        RemovesResource,
        Empties,
        PruneConfirm,
        BadMetric,
        BadMetric,
    ]
};

pub struct Chaos {
    pub random: Rng,
    pub template: Template,
    pub spec: Value,
    pub kinds: Vec<Kind>,
    versions: u32,
}

impl Chaos {
    pub fn new(mut random: Rng, template: Template, spec: Value) -> Self {
        let mut kinds = vec![Kind::Commit];
        kinds.extend((0..random.usize(1..=5)).map(|_| random.pick(&KINDS)));
        Self { random, template, spec, kinds, versions: 1 }
    }

    pub fn next(&mut self, world: &World) -> Option<Action> {
        let kind = self.random.pick(&self.kinds);
        self.action(kind, world)
    }

    pub fn action(&mut self, kind: Kind, world: &World) -> Option<Action> {
        let (app, id) = self.random.choice(&world.app_ids)?;
        let (app, member) = (app.clone(), world.member_of(*id));
        let cluster = member.secret.name.clone();
        let run = world.hub.rollouts[0].status.run.as_ref().map_or(0, |run| run.number);
        let request = |verb, argument: &str| Action::Request(0, verb, format!("{run}{argument}"));
        let toggle = |key: &str| Action::LabelCluster {
            cluster: cluster.clone(),
            key: key.to_owned(),
            value: (!member.secret.labels.contains_key(key)).then(|| "true".to_owned()),
        };
        let seconds = |random: &mut Rng, most: i64| TimeDelta::milliseconds(random.i64(0..most * 1_000));
        let hearing = self.random.pick(&[Hearing::Webhook, Hearing::Webhook, Hearing::Timer]);
        let variant = self.random.u32(..6);
        let random = &mut self.random;
        Some(match (kind, variant) {
            (Kind::Commit, _) => Action::Commit(Change { hearing, ..self.change(world) }),
            (Kind::Unrelated, _) => Action::Commit(Change { hearing, apps: Some(Vec::new()), ..Change::to("docs") }),
            (Kind::Revert, 0..4) => Action::Revert("main".to_owned(), hearing),
            (Kind::Revert, _) => Action::ForcePush("main".to_owned(), hearing),
            (Kind::Template, _) => self.edit_template(world),
            (Kind::ByHand, 0) => Action::Refresh(app),
            (Kind::ByHand, 1) => Action::Touch(app),
            (Kind::ByHand, _) => Action::SyncByHand { app, partial: variant == 2 },
            (Kind::Drift, 0..4) => Action::Drift(app),
            (Kind::Drift, _) => Action::Mutate(app, true),
            (Kind::Drain, _) => toggle("drained"),
            (Kind::Skip, 0..4) => toggle(SKIP_LABEL),
            (Kind::Skip, _) => {
                Action::LabelApp { app, key: SKIP_LABEL.to_owned(), value: random.bool().then(|| "true".to_owned()) }
            }
            (Kind::Reshape, 0..3) => {
                let env = random.pick(&ENVIRONMENTS);
                let cluster = draw::cluster(random, env, world.members.len());
                let apps = self.template.apps(&cluster);
                Action::AddCluster(Box::new(cluster), apps)
            }
            // The first cluster stays a canary: a first stage that matches nothing never opens.
            (Kind::Reshape, _) if cluster == "canary-0" => return None,
            (Kind::Reshape, 3) => Action::RemoveCluster(cluster),
            (Kind::Reshape, _) => {
                let (key, value) =
                    if variant == 4 { ("env", random.pick(&ENVIRONMENTS)) } else { ("region", random.pick(&REGIONS)) };
                Action::LabelCluster { cluster, key: key.to_owned(), value: Some(value.to_owned()) }
            }
            (Kind::Member, 0) => Action::MemberLag(cluster, seconds(random, 15)),
            (Kind::Member, _) if member.reach != Reach::Up => Action::SetReach(cluster, Reach::Up),
            (Kind::Member, _) => Action::SetReach(cluster, random.pick(&[Reach::Silent, Reach::Refusing])),
            (Kind::Window, _) if self.spec.get("policyRef").is_some() && variant < 4 => {
                let policy = json!({"windows": draw::freeze(random, world.now())});
                Action::SetPolicy(serde_json::from_value(policy).ok())
            }
            (Kind::Window, 0 | 5) => Action::Freeze(random.i64(1..8)),
            (Kind::Window, _) => Action::DenySyncs(random.i64(1..8)),
            (Kind::Checks, _) => Action::ChecksAnswer(random.bool()),
            (Kind::Brake, 0) => request(Verb::Pause, ""),
            (Kind::Brake, 1) => Action::Resume(0),
            (Kind::Brake, 2) => request(Verb::Abort, ""),
            (Kind::Brake, 3) => request(Verb::Undo, &format!("/{cluster}")),
            (Kind::Brake, _) => request(Verb::Rollback, ""),
            (Kind::Retry, 0) => request(Verb::Expedite, ""),
            (Kind::Retry, 1) => Action::Request(0, Verb::Approve, format!("{}/stage 1", run.saturating_sub(1))),
            (Kind::Retry, _) => request(Verb::Retry, ""),
            (Kind::EditSpec, _) => {
                let stage = self.spec["stages"].as_array_mut()?.last_mut()?;
                stage["maxUnavailable"] = json!(random.u32(1..=3));
                self.edit()?
            }
            (Kind::Crash, 0) => Action::Crash(seconds(random, 60)),
            (Kind::Crash, 1) => Action::Mishap(random.u64(1..6), Mishap::Refused),
            (Kind::Crash, 2) => Action::Mishap(random.u64(1..6), Mishap::ReplyLost),
            (Kind::Crash, _) => Action::Mishap(random.u64(1..6), Mishap::Crash(seconds(random, 20))),
            (Kind::Roster, 0..2) => Action::LoseRosters,
            (Kind::Roster, _) => return None,
            (Kind::Watch, 0..3) => Action::WatchLag(seconds(random, 10)),
            (Kind::Watch, _) => Action::CutWatch(seconds(random, 40)),
            (Kind::Scale, _) => Action::Scale(app, seconds(random, if variant < 3 { 5 } else { 60 })),
            (Kind::RecreateApp, _) => Action::RecreateApp { app, cascade: variant < 2, after: seconds(random, 10) },
            (Kind::RecreateRollout, _) => Action::RecreateRollout(0, (variant == 0).then(|| "shop".to_owned())),
            (Kind::NewApps, 0..4) => self.rename_apps(world),
            (Kind::NewApps, _) => self.add_component(world)?,
            (Kind::Destination, _) => {
                let namespace = random.pick(&["web", "shop", "store"]);
                self.template.namespace = Some(namespace);
                Action::EditDestination(namespace.to_owned())
            }
            (Kind::Restore, 1..) if world.hub.backups.contains_key(&0) => Action::Restore(0),
            (Kind::Restore, _) => Action::BackUp(0),
        })
    }

    /// Applies the spec as it is now.
    pub fn edit(&self) -> Option<Action> {
        Some(Action::EditSpec(0, serde_json::from_value(self.spec.clone()).ok()?))
    }

    pub fn good_change(&mut self) -> Change {
        self.versions += 1;
        Change::to(&format!("v{}", self.versions))
    }

    fn change(&mut self, world: &World) -> Change {
        let mut change = self.good_change();
        let random = &mut self.random;
        let mut some = |names: Vec<&String>| {
            let some = names.into_iter().filter(|_| random.bool()).cloned().collect();
            Some(some).filter(|_| random.one_in(3))
        };
        change.apps = some(world.app_ids.keys().collect());
        change.flawed_in = some(world.cluster_ids.keys().collect());
        change.flaw = Some(random.pick(&FLAWS)).filter(|_| random.bool());
        if self.template.layout == Layout::Chart && random.bool() {
            change.branch = Some("chart".to_owned());
        }
        change
    }

    fn rename_apps(&mut self, world: &World) -> Action {
        let change = self.random.bool().then(|| Change { apps: None, ..self.change(world) });
        if let Some(change) = &change {
            (self.template.image, self.template.own_image) = (change.version.clone(), None);
        }
        self.template.suffix.push('x');
        Action::RenameApps(Renaming { suffix: "x".to_owned(), change, cascade: self.random.one_in(3) })
    }

    /// One at most, which keeps the fleet small.
    fn add_component(&mut self, world: &World) -> Option<Action> {
        const COMPONENT: &str = "api";
        if self.template.components.contains(&COMPONENT) {
            return None;
        }
        self.template.components.push(COMPONENT);
        let change = self.random.bool().then(|| Change { apps: None, ..self.change(world) });
        self.template.own_image = change.as_ref().map(|change| change.version.clone());
        Some(Action::AddComponent(COMPONENT.to_owned(), change))
    }

    fn edit_template(&mut self, world: &World) -> Action {
        let change = match self.random.one_in(4) {
            true => Change::to(crate::sim::git::FIRST),
            false => Change { apps: None, ..self.change(world) },
        };
        if self.random.one_in(6) {
            self.template.layout = self.random.pick(&[Layout::Chart, Layout::Branch("main".to_owned())]);
        }
        (self.template.image, self.template.own_image) = (change.version.clone(), None);
        Action::EditTemplate(change, Some(self.template.layout.clone()))
    }
}

//! Git and Helm repositories, and what an app renders to at each of their revisions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;

use crate::model::{PinKey, Sources, Target, Time};

/// The name of the first revision of every branch, and of the version that it holds.
pub const FIRST: &str = "v1";

/// How long Argo CD can still sync a commit that a force push has dropped.
const ORPHAN_CACHED: TimeDelta = TimeDelta::minutes(5);

/// What is wrong with a version, or merely awkward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Its pods crash.
    Degraded,
    /// Its pods are ready, and crash a minute later.
    DegradesLater,
    /// Its pods are ready for a minute, and never again. A Deployment then reads Progressing for ever.
    CrashesLater,
    /// Its pods are ready for four seconds and then not for four, until at last they stay down.
    Flaps,
    /// Soon after its pods are ready, the cluster stops answering.
    KillsCluster,
    NeverReady,
    PreSyncFails,
    /// Its hook takes a minute.
    SlowPreSync,
    PostSyncFails,
    /// The first try of each sync fails.
    FailsOnce,
    DoesNotRender,
    RemovesResource,
    /// It renders to no resource at all.
    Empties,
    /// It removes a resource that is marked `Prune=confirm`.
    PruneConfirm,
    /// Its pods are healthy, and every check on them fails.
    BadMetric,
    /// Its pods are healthy, and an Argo Rollout's analysis of them is inconclusive.
    UnclearMetric,
}

/// How Argo CD learns of a push.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hearing {
    #[default]
    Webhook,
    /// Each app by itself, within three minutes.
    Timer,
    /// Only by a refresh.
    #[cfg(test)]
    Never,
}

/// A commit, a chart version or an edit of the template.
#[derive(Clone, Debug)]
pub struct Change {
    /// The version that the apps it touches render to. A name that was used before means that version again.
    pub version: String,
    /// A branch, or `chart`. `None` is every one.
    pub branch: Option<String>,
    /// The apps that it changes, by name. `None` is every one.
    pub apps: Option<Vec<String>>,
    pub flaw: Option<Flaw>,
    /// The clusters in which the flaw shows. `None` is every one.
    pub flawed_in: Option<Vec<String>>,
    /// The workload in which a flaw of its pods shows, by its suffix. `None` is every one.
    pub flawed_workload: Option<&'static str>,
    pub hearing: Hearing,
}

impl Change {
    pub fn to(version: &str) -> Self {
        Self {
            version: version.to_owned(),
            branch: Some("main".to_owned()),
            apps: None,
            flaw: None,
            flawed_in: None,
            flawed_workload: None,
            hearing: Hearing::default(),
        }
    }

    pub fn touches(&self, app: &str) -> bool {
        lists(self.apps.as_deref(), app)
    }
}

fn lists(names: Option<&[String]>, name: &str) -> bool {
    names.is_none_or(|names| names.iter().any(|listed| listed == name))
}

/// What an app renders to: the versions from its sources and its template, newest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Manifest([usize; 3]);

impl Manifest {
    pub const FIRST: Self = Self([0; 3]);
}

struct Commit {
    revision: String,
    parent: usize,
    /// Changes, by position, each with its version. The last that touches an app decides.
    tree: Vec<(usize, usize)>,
    orphaned: Option<Time>,
}

pub struct Git {
    changes: Vec<Change>,
    commits: Vec<Commit>,
    by_revision: HashMap<String, usize>,
    heads: BTreeMap<PinKey, usize>,
    /// The version that an edit of the template has put into these sources, by their digest.
    templates: HashMap<u64, usize>,
}

impl Default for Git {
    fn default() -> Self {
        Self {
            changes: vec![Change::to(FIRST)],
            commits: vec![Commit { revision: FIRST.to_owned(), parent: 0, tree: Vec::new(), orphaned: None }],
            by_revision: HashMap::from([(FIRST.to_owned(), 0)]),
            heads: BTreeMap::new(),
            templates: HashMap::new(),
        }
    }
}

pub fn is_on(key: &PinKey, branch: Option<&str>) -> bool {
    let name = match key.chart.as_str() {
        "" => key.target_revision.as_str(),
        _ => "chart",
    };
    branch.is_none_or(|branch| branch == name)
}

impl Git {
    pub fn follow(&mut self, sources: &Sources) {
        for key in sources.keys() {
            if !self.heads.contains_key(key) {
                self.heads.insert(key.clone(), 0);
            }
        }
    }

    pub fn commit(&mut self, change: &Change) {
        let entry = self.register(change);
        // Branches that stand at one commit share the next, so a fleet with a branch for each app stays cheap.
        let mut next = BTreeMap::new();
        self.move_heads(change.branch.as_deref(), |git, head| {
            *next.entry(head).or_insert_with(|| {
                let mut tree = git.commits[head].tree.clone();
                tree.push(entry);
                git.add(&change.version, head, tree)
            })
        });
    }

    /// Moves every branch to the newest commit, so that they share the next.
    pub fn join_branches(&mut self) {
        self.move_heads(None, |git, _| git.commits.len() - 1);
    }

    pub fn cut(&mut self, base: &str, change: &Change) -> Option<()> {
        let parent = *self.by_revision.get(base)?;
        let mut tree = self.commits[parent].tree.clone();
        tree.push(self.register(change));
        self.add(&change.version, parent, tree);
        Some(())
    }

    /// Adds a commit that undoes the last one.
    pub fn revert(&mut self, branch: &str) {
        self.move_heads(Some(branch), |git, head| {
            let tree = git.commits[git.commits[head].parent].tree.clone();
            git.add("revert", head, tree)
        });
    }

    /// Drops the last commit.
    pub fn force_push(&mut self, branch: &str, now: Time) {
        self.move_heads(Some(branch), |git, head| {
            git.commits[head].orphaned = Some(now).filter(|_| head != 0);
            git.commits[head].parent
        });
    }

    pub fn bake_into(&mut self, sources: &Sources, change: &Change) {
        let (_, version) = self.register(change);
        self.templates.insert(sources.digest(), version);
    }

    pub fn head(&self, sources: &Arc<Sources>) -> Target {
        let revision = |key| {
            let head = self.heads.get(key).copied().unwrap_or(0);
            self.commits[head].revision.clone()
        };
        Target { sources: sources.clone(), revisions: sources.keys().iter().map(revision).collect() }
    }

    /// False once one of its commits is gone for good.
    pub fn has(&self, target: &Target, now: Time) -> bool {
        target.revisions.iter().all(|revision| {
            self.find(revision).is_some_and(|commit| commit.orphaned.is_none_or(|at| now < at + ORPHAN_CACHED))
        })
    }

    pub fn render(&self, app: &str, target: &Target) -> Manifest {
        let of_source = |revision: &String| {
            let mut tree = self.find(revision)?.tree.iter().rev();
            let last = tree.find(|(change, _)| self.changes[*change].touches(app));
            last.map(|(_, version)| *version)
        };
        let mut parts = [0; 3];
        let of_template = self.templates.get(&target.sources.digest()).copied();
        for version in target.revisions.iter().filter_map(of_source).chain(of_template) {
            if !parts.contains(&version) {
                parts[2] = version;
                parts.sort_unstable_by(|a, b| b.cmp(a));
            }
        }
        Manifest(parts)
    }

    /// Those that show in a cluster, or only in its workload with this suffix.
    pub fn flaws(&self, manifest: Manifest, cluster: &str, workload: Option<&str>) -> impl Iterator<Item = Flaw> {
        manifest.0.into_iter().filter_map(move |version| {
            let change = &self.changes[version];
            let is_in_workload = change.flawed_workload.zip(workload).is_none_or(|(flawed, asked)| flawed == asked);
            change.flaw.filter(|_| is_in_workload && lists(change.flawed_in.as_deref(), cluster))
        })
    }

    /// Such as `v2`, or `v2+v3` when two sources have changed.
    pub fn label(&self, manifest: Manifest) -> String {
        let changed = manifest.0.iter().rev().filter(|version| **version != 0);
        let names: Vec<_> = changed.map(|version| self.changes[*version].version.as_str()).collect();
        match names.as_slice() {
            [] => FIRST.to_owned(),
            names => names.join("+"),
        }
    }

    /// The manifest of a version by itself, which no commit need hold.
    #[cfg(test)]
    pub fn version(&mut self, name: &str) -> Manifest {
        Manifest([self.register(&Change::to(name)).1, 0, 0])
    }

    fn find(&self, revision: &str) -> Option<&Commit> {
        self.commits.get(*self.by_revision.get(revision)?)
    }

    fn register(&mut self, change: &Change) -> (usize, usize) {
        let position = self.changes.len();
        let same = |earlier: &Change| earlier.version == change.version;
        let version = self.changes.iter().position(same).unwrap_or(position);
        self.changes.push(change.clone());
        (position, version)
    }

    /// A revision is named after its version, which keeps timelines readable.
    fn add(&mut self, name: &str, parent: usize, tree: Vec<(usize, usize)>) -> usize {
        let position = self.commits.len();
        let revision = match self.by_revision.contains_key(name) {
            true => format!("{name}.{position}"),
            false => name.to_owned(),
        };
        self.by_revision.insert(revision.clone(), position);
        self.commits.push(Commit { revision, parent, tree, orphaned: None });
        position
    }

    fn move_heads(&mut self, branch: Option<&str>, mut to: impl FnMut(&mut Self, usize) -> usize) {
        let mut heads = std::mem::take(&mut self.heads);
        for (_, head) in heads.iter_mut().filter(|(key, _)| is_on(key, branch)) {
            *head = to(self, *head);
        }
        self.heads = heads;
    }
}

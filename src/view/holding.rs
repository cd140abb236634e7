//! What each cluster runs of one rollout, as far as the runs have stored it. A sync by hand shows only in the Application.

use std::collections::HashMap;
use std::sync::Arc;

use super::clusters::{ClusterReport, ClusterState};
use super::run_apps::RunApps;
use super::wording::{shortened, some_of};
use crate::api::status::{RolloutStatus, Run};

/// One for each of an app's sources.
type Revisions = Arc<[String]>;

#[derive(Clone, Debug, Hash, PartialEq)]
pub struct Carried {
    pub app: String,
    /// `None` if nobody knows, as during a sync.
    pub runs: Option<Revisions>,
    /// The runs under way that have yet to finish with it, oldest first.
    pub coming: Vec<(u32, Revisions)>,
    /// Where a rollback is about to take it.
    pub returns_to: Option<Revisions>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub cluster: ClusterReport,
    pub apps: Vec<Carried>,
    /// The others have gone on without it, or it has not come back with them.
    pub is_straggler: bool,
}

impl Holding {
    /// In order of name.
    pub fn all(run_apps: &RunApps, status: &RolloutStatus) -> Vec<Self> {
        let mut apps: HashMap<&str, Vec<Carried>> = HashMap::new();
        for (cluster, app) in run_apps.carried(status) {
            apps.entry(cluster).or_default().push(app);
        }
        let has_passed = status.run.as_ref().is_some_and(Run::stands) && status.earlier_runs.is_empty();
        let holding = |cluster: ClusterReport| {
            use ClusterState::*;
            let is_straggler = match cluster.state {
                Failed | Undone | PartWay | Deferred | Skipped => true,
                Pending => has_passed,
                Unchanged | Done | RolledBack | InFlight | RollingBack => false,
            };
            Self { apps: apps.remove(cluster.name.as_str()).unwrap_or_default(), cluster, is_straggler }
        };
        run_apps.clusters(status).into_iter().map(holding).collect()
    }

    /// `all` are in order of name.
    pub fn find<'a>(all: &'a [Self], cluster: &str) -> Option<&'a Self> {
        all.get(all.binary_search_by(|it| it.cluster.name.as_str().cmp(cluster)).ok()?)
    }

    /// `3f2a1bc`, or several if its apps differ.
    pub fn release(&self) -> String {
        let mut names = Vec::from_iter(self.apps.iter().map(Carried::release));
        names.sort();
        names.dedup();
        some_of(&names, 2)
    }
}

impl Carried {
    pub fn release(&self) -> String {
        self.runs.as_deref().map_or("not known".to_owned(), shortened)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::request::Verb;
    use crate::sim::scenario::Scenario;
    use crate::sim::{Change, Flaw};
    use crate::view::fixtures::{stored, story};

    fn holdings(story: &Scenario) -> Vec<Holding> {
        let (rollout, run_apps) = stored(story);
        Holding::all(&run_apps, &rollout.status)
    }

    /// Moves on a second at a time. What is said to run must be what Argo CD last synced, or did a moment ago.
    fn follow(story: &mut Scenario, minutes: u32) {
        for _ in 0..minutes * 60 {
            let synced = |story: &Scenario, app: &str| story.app(app).last_sync.clone().map(|it| it.target.revisions);
            let apps = Vec::from_iter(holdings(story).into_iter().flat_map(|it| it.apps));
            for app in apps.iter().filter(|app| app.runs.is_some()) {
                assert_eq!(app.runs, synced(story, &app.app), "{}: {}", app.app, story.status().message);
            }
            story.run("1s");
        }
    }

    fn releases(story: &Scenario) -> String {
        Vec::from_iter(holdings(story).iter().map(|it| format!("{}={}", it.cluster.name, it.release()))).join(" ")
    }

    #[test]
    fn each_cluster_is_said_to_run_what_it_was_synced_to_through_several_runs_a_joiner_and_a_rollback() {
        let mut story = story("");
        follow(story.release("v2"), 6);
        follow(story.release("v3"), 1);
        assert_eq!(releases(&story), "canary=v3 prod=v1 staging=v2");
        let coming = &holdings(&story)[1].apps[0].coming;
        assert_eq!(Vec::from_iter(coming.iter().map(|(run, it)| (*run, it[0].as_str()))), [(2, "v2"), (3, "v3")]);

        follow(story.add_cluster("prod-2"), 12);
        story.settle();
        assert_eq!(releases(&story), "canary=v3 prod=v3 prod-2=v3 staging=v3");
        follow(story.commit(Change::flawed("v4", Flaw::Degraded).only_in("staging")), 8);
        assert_eq!(releases(&story), "canary=v3 prod=v3 prod-2=v3 staging=v3");
        assert_eq!(holdings(&story)[0].cluster.state, ClusterState::RolledBack);
    }

    #[test]
    fn a_cluster_that_the_release_went_round_is_a_straggler_and_one_that_waits_its_turn_is_not() {
        let stragglers = |story: &Scenario| Vec::from_iter(holdings(story).iter().map(|it| it.is_straggler));
        let mut story = story("");
        story.add_cluster("prod-2").settle().release("v2").run("1m");
        assert_eq!(stragglers(&story), [false; 4]);
        story.request(Verb::Skip, "prod-2").settle();
        assert_eq!(releases(&story), "canary=v2 prod=v2 prod-2=v1 staging=v2");
        assert_eq!(stragglers(&story), [false, false, true, false]);
    }
}

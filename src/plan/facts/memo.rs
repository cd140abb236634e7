//! What one plan works out that the next can reuse. It saves time, and changes no result.
//!
//! Between two plans few apps change, and following the strings and labels of the others is most of a plan's cost.

use std::sync::Arc;

use typed_index_collections::TiSlice;

use crate::api::spec::{ProgressiveRolloutSpec, RolloutPolicySpec};
use crate::api::status::Run;
use crate::api::strategy::Strategy;
use crate::api::validate::{Policies, resolve};
use crate::model::{App, Cluster, Roster, Snapshot};
use crate::plan::text::and_more;

use super::app::GovernedApp;
use super::arrangement::{Arrangement, Lineups, Membership, arrange};
use super::link::{Link, Linker};
use super::position::AppIndex;

/// Why there is no strategy, if there is none.
pub type Resolved = Result<Strategy, String>;

/// One for each run that has stages.
#[derive(Default)]
pub struct Memo(Vec<LaneMemo>);

#[derive(Default)]
pub struct LaneMemo {
    strategy: Option<(Ingredients, Arc<Resolved>)>,
    roster: Option<Arc<Roster>>,
    clusters: Vec<Arc<Cluster>>,
    /// These hold for the three above.
    links: Vec<Linked>,
    /// This holds for the strategy and the clusters.
    arranged: Arranged,
}

#[derive(Default)]
pub struct Arranged(Option<(Membership, Arrangement)>);

pub struct Linked {
    /// Among the apps of the last snapshot.
    pub position: usize,
    /// An app is never edited, so the same pointer means the same link.
    app: Arc<App>,
    pub link: Link,
}

/// All that a strategy is made from.
struct Ingredients {
    spec: ProgressiveRolloutSpec,
    /// The run's, and the current one.
    policies: Option<(RolloutPolicySpec, RolloutPolicySpec)>,
}

impl Memo {
    pub(in crate::plan) fn of_lanes(&mut self, lanes: usize) -> &mut [LaneMemo] {
        self.0.resize_with(lanes, LaneMemo::default);
        &mut self.0
    }
}

impl LaneMemo {
    pub(in crate::plan) fn strategy(
        &mut self,
        snapshot: &Snapshot<'_>,
        run: Option<&Run>,
        roster: Option<&Roster>,
    ) -> Arc<Resolved> {
        let both = || self::policies(snapshot, run, roster);
        let (spec, policies) = (&snapshot.rollout.spec, both().map(|both| (both.of_run, both.current)));
        let is_current = |written: &Ingredients| {
            written.spec == *spec && written.policies.as_ref().map(|(of_run, current)| (of_run, current)) == policies
        };
        if self.strategy.take_if(|(written, _)| !is_current(written)).is_some() {
            self.links.clear();
            self.arranged.0 = None;
        }
        let resolve = || {
            let policies = policies.map(|(of_run, current)| (of_run.clone(), current.clone()));
            (Ingredients { spec: spec.clone(), policies }, Arc::new(resolve_with(snapshot, both())))
        };
        self.strategy.get_or_insert_with(resolve).1.clone()
    }

    /// Links the apps that the rollout claims, or has in its roster. `strategy` is what [`Self::strategy`] last gave.
    pub(in crate::plan) fn update(
        &mut self,
        snapshot: &Snapshot<'_>,
        strategy: &Strategy,
        roster: Option<&Arc<Roster>>,
    ) -> (&[Linked], &mut Arranged) {
        let clusters = snapshot.clusters.all();
        if !clusters.iter().map(Arc::as_ptr).eq(self.clusters.iter().map(Arc::as_ptr)) {
            (self.clusters, self.arranged.0) = (clusters.to_vec(), None);
            self.links.clear();
        }
        if roster.map(Arc::as_ptr) != self.roster.as_ref().map(Arc::as_ptr) {
            self.roster = roster.cloned();
            self.links.clear();
        }
        let mut linker = Linker::new(strategy, snapshot.clusters, roster.map(Arc::as_ref));
        let mut known = std::mem::take(&mut self.links).into_iter().peekable();
        self.links.reserve(known.len());
        for (position, app) in snapshot.apps.iter().enumerate() {
            if let Some(same) = known.next_if(|linked| Arc::ptr_eq(&linked.app, app)) {
                debug_assert_eq!(Some(&same.link), linker.link(app).as_ref());
                self.links.push(Linked { position, ..same });
                continue;
            }
            // Both lists are in order of name.
            while known.next_if(|linked| linked.app.name <= app.name).is_some() {}
            self.links.extend(linker.link(app).map(|link| Linked { position, app: app.clone(), link }));
        }
        (&self.links, &mut self.arranged)
    }
}

impl Arranged {
    pub(in crate::plan) fn get(
        &mut self,
        strategy: &Strategy,
        apps: &TiSlice<AppIndex, GovernedApp<'_>>,
        membership: Membership,
        lineups: &mut Lineups,
    ) -> Result<&Arrangement, String> {
        let arrangement = match self.0.take().filter(|(known, _)| *known == membership) {
            Some((_, same)) => {
                debug_assert_eq!(Ok(&same), arrange(strategy, apps, &membership, &mut Lineups::default()).as_ref());
                lineups.adopt(&same);
                same
            }
            None => arrange(strategy, apps, &membership, lineups)?,
        };
        Ok(&self.0.insert((membership, arrangement)).1)
    }
}

/// A run keeps the policy that it began with. Between runs, the current one applies.
fn policies<'a>(snapshot: &Snapshot<'a>, run: Option<&Run>, roster: Option<&'a Roster>) -> Option<Policies<'a>> {
    let active = run.is_some_and(|run| run.outcome.is_none());
    let frozen = roster.and_then(|roster| roster.policy.as_ref()).filter(|_| active);
    snapshot.policy.map(|current| Policies { of_run: frozen.unwrap_or(current), current })
}

/// That of the latest run.
pub fn strategy_of(snapshot: &Snapshot<'_>) -> Resolved {
    resolve_with(snapshot, policies(snapshot, snapshot.status.run.as_ref(), snapshot.roster.map(Arc::as_ref)))
}

fn resolve_with(snapshot: &Snapshot<'_>, policies: Option<Policies<'_>>) -> Resolved {
    resolve(&snapshot.rollout.spec, policies).map_err(|errors| {
        let first = errors.first().map(ToString::to_string).unwrap_or_default();
        format!("{first}{}", and_more(errors.len()))
    })
}

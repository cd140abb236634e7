//! Everything that one plan may look at.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use crate::api::selector::Labels;
use crate::api::spec::{ProgressiveRollout, RolloutPolicySpec};
use crate::api::status::{RolloutStatus, StoredLane};
use crate::api::strategy::Claim;

use super::{App, CheckLog, Clusters, Peers, Project, Reading, Roster, Time};

pub const FINALIZER: &str = "echelon.dev/workloads";

pub fn has_finalizer(rollout: &ProgressiveRollout) -> bool {
    rollout.metadata.finalizers.iter().flatten().any(|name| name == FINALIZER)
}

#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    /// Its own `status` is ignored.
    pub rollout: &'a ProgressiveRollout,
    /// The last plan's status, stored or not, or else the stored one.
    pub status: &'a RolloutStatus,
    /// The one that `status.run.roster` names. `None` if it is lost for good, or there is no run.
    pub roster: Option<&'a Arc<Roster>>,
    /// One for each of `status.earlier_runs`, likewise.
    pub earlier_rosters: &'a [Option<Arc<Roster>>],
    /// The one that [`crate::plan::roster_wanted`] names.
    pub past_roster: Option<&'a Roster>,
    /// The policy that `policyRef` names, if it exists.
    pub policy: Option<&'a RolloutPolicySpec>,
    /// The ApplicationSet that `sourceRef` names, if it exists.
    pub set: Option<AppSet>,
    /// In order of name. Those that the rollout neither claims nor has in a roster may be left out.
    pub apps: &'a [Arc<App>],
    pub clusters: &'a Clusters,
    /// In order of name. Those without sync windows may be left out.
    pub projects: &'a [Arc<Project>],
    /// The older rollouts of the namespace. Those that claim none of `apps` may be left out.
    pub older_rollouts: &'a [OlderRollout],
    pub peers: &'a Peers,
    /// By app.
    pub readings: &'a HashMap<String, Reading>,
    pub checks: &'a CheckLog,
    pub obstacles: &'a [Obstacle],
    /// When this process took the rollout up. A standby watches the apps long before that, and reads no member.
    pub taken_up_at: Time,
}

impl<'a> Snapshot<'a> {
    /// Only a rollout and its fleet, as a command can read them.
    pub fn bare(rollout: &'a ProgressiveRollout, apps: &'a [Arc<App>], clusters: &'a Clusters) -> Self {
        static BLANK: LazyLock<(RolloutStatus, HashMap<String, Reading>, CheckLog, Peers)> =
            LazyLock::new(Default::default);
        let (status, readings, checks, peers) = &*BLANK;
        Self {
            rollout,
            status,
            roster: None,
            earlier_rosters: &[],
            past_roster: None,
            policy: None,
            set: None,
            apps,
            clusters,
            projects: &[],
            older_rollouts: &[],
            peers,
            readings,
            checks,
            obstacles: &[],
            taken_up_at: Time::default(),
        }
    }

    /// Each run that has stages, with its roster. Newest first.
    pub fn lanes(&self) -> impl Iterator<Item = (StoredLane<'a>, Option<&'a Arc<Roster>>)> + use<'a> {
        let earlier = self.earlier_rosters.iter().map(Option::as_ref).chain(std::iter::repeat(None));
        self.status.lanes().zip(std::iter::once(self.roster).chain(earlier))
    }

    /// The rollout's.
    pub fn annotations(&self) -> &'a Labels {
        kube::ResourceExt::annotations(self.rollout)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AppSet {
    pub rolling_sync: bool,
}

#[derive(Clone, Debug)]
pub struct OlderRollout {
    pub name: String,
    pub claim: Claim,
}

/// Trouble that only the shell can see: a spec or policy that does not decode, a check's URL that
/// is not allowed, a missing Secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    /// Names the field and the cure.
    pub message: String,
    /// True if the rollout is Stalled by it. Otherwise it is only reported.
    pub stalls: bool,
}

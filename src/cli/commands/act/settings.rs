//! What the controller will judge a request by, as far as the user may read it.

use std::sync::Arc;

use crate::api::spec::{ProgressiveRolloutSpec, RolloutPolicySpec};
use crate::api::strategy::Strategy;
use crate::api::validate::{Policies, resolve};
use crate::cli::client::{Session, object_name};
use crate::hub::Kind;
use crate::model::{Pins, Roster};
use crate::store::{self, Policy};
use crate::view::{Rollout, RunApps};

/// What the latest run has stored beside the status.
pub struct Stored {
    pub apps: RunApps,
    roster: Arc<Roster>,
}

impl Stored {
    /// `None` before the first run, and for a user who may not read the roster.
    pub async fn read(session: &Session, rollout: &Rollout) -> Option<Self> {
        let names = &rollout.status.run.as_ref()?.roster;
        let roster = Arc::new(store::load_roster(&session.hub(), &rollout.namespace, names, &[]).await.ok()?);
        Some(Self { apps: RunApps::new(roster.clone(), &rollout.status).ok()?, roster })
    }

    /// The pins of the last good release.
    pub fn good_pins(&self) -> Option<&Pins> {
        self.roster.good_pins.as_ref()
    }
}

/// The spec with its policy or, like the controller when those do not resolve, the last that did.
pub async fn strategy(session: &Session, rollout: &Rollout, stored: Option<&Stored>) -> Option<Strategy> {
    // A run keeps the policy that it began with.
    let is_under_way = rollout.run_under_way().is_ok();
    let of_run = stored.and_then(|stored| stored.apps.policy()).filter(|_| is_under_way);
    let resolved = |spec: &ProgressiveRolloutSpec, current: Option<&RolloutPolicySpec>| {
        resolve(spec, current.map(|current| Policies { of_run: of_run.unwrap_or(current), current })).ok()
    };
    let written = match rollout.decoded_spec() {
        // Without the roster, the policy of a run under way is unknown.
        Ok(spec) if spec.policy_ref.is_some() && is_under_way && stored.is_none() => None,
        Ok(spec) => resolved(&spec, policy(session, rollout, &spec).await.as_ref()),
        Err(_) => None,
    };
    let last_valid = stored.and_then(|stored| stored.roster.last_valid.as_ref());
    written.or_else(|| resolved(&last_valid?.spec, last_valid?.policy.as_ref()))
}

async fn policy(session: &Session, rollout: &Rollout, spec: &ProgressiveRolloutSpec) -> Option<RolloutPolicySpec> {
    let name = &spec.policy_ref.as_ref()?.name;
    let json = session.hub().get(Kind::POLICY, &rollout.namespace, object_name(name).ok()?.as_str()).await.ok()??;
    Policy::decode(&json).0.ok()
}

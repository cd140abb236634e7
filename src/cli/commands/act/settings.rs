//! What the controller will judge a request by, as far as the user may read it.

use crate::api::spec::{ProgressiveRolloutSpec, RolloutPolicySpec};
use crate::api::strategy::Strategy;
use crate::api::validate::{Policies, resolve};
use crate::cli::client::{Session, fleet, object_name};
use crate::hub::Kind;
use crate::store::Policy;
use crate::view::{Rollout, RunApps};

/// What the latest run has stored. `None` before the first run, and for a user who may not read the roster.
pub async fn stored(session: &Session, rollout: &Rollout) -> Option<RunApps> {
    rollout.status.run.as_ref().filter(|run| !run.roster.is_empty())?;
    fleet::run_apps(session, rollout).await.ok()
}

/// The spec with its policy or, like the controller when those do not resolve, the last that did.
pub async fn strategy(session: &Session, rollout: &Rollout, stored: Option<&RunApps>) -> Option<Strategy> {
    // A run keeps the policy that it began with.
    let is_under_way = rollout.run_under_way().is_ok();
    let of_run = stored.and_then(RunApps::policy).filter(|_| is_under_way);
    let resolved = |spec: &ProgressiveRolloutSpec, current: Option<&RolloutPolicySpec>| {
        resolve(spec, current.map(|current| Policies { of_run: of_run.unwrap_or(current), current })).ok()
    };
    let written = match rollout.decoded_spec() {
        // Without the roster, the policy of a run under way is unknown.
        Ok(spec) if spec.policy_ref.is_some() && is_under_way && stored.is_none() => None,
        Ok(spec) => resolved(&spec, policy(session, rollout, &spec).await.as_ref()),
        Err(_) => None,
    };
    let last_valid = stored.and_then(RunApps::last_valid);
    written.or_else(|| resolved(&last_valid?.spec, last_valid?.policy.as_ref()))
}

async fn policy(session: &Session, rollout: &Rollout, spec: &ProgressiveRolloutSpec) -> Option<RolloutPolicySpec> {
    let name = &spec.policy_ref.as_ref()?.name;
    let json = session.hub().get(Kind::POLICY, &rollout.namespace, object_name(name).ok()?.as_str()).await.ok()??;
    Policy::decode(&json).0.ok()
}

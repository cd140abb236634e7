//! One pass of the double of Argo Rollouts, which scales real ReplicaSets.

use anyhow::Result;
use chrono::Utc;
use serde_json::Value;

use super::member::{Member, namespace};
use super::model::Time;
use super::model::analysis::Analysis;
use super::model::argo_rollout::{self as model, Attention};
use super::model::json::Json;
use super::replica_sets::ReplicaSets;
use crate::json_api::DEPLOYMENT;

/// The real controller misses an approval now and then. The double misses the first at this index of its steps.
const MISSED_INDEX: i64 = 7;

pub(super) async fn reconcile(member: &Member, rollout: &mut Value) -> Result<Option<Time>> {
    let (namespace, uid) = (namespace(rollout).to_owned(), rollout.text("metadata/uid").to_owned());
    if member.attention.lock().unwrap().get_mut(&uid).is_some_and(|attention| attention.skips_pass(rollout)) {
        return Ok(None);
    }
    let stored = match rollout.at("spec/workloadRef/name").as_str() {
        Some(name) => Some(member.api.get(DEPLOYMENT, &namespace, name).await?),
        None => None,
    };
    let (mut referred, mut sets, mut due) = (stored.clone(), ReplicaSets::of(member, rollout).await?, Vec::new());
    let mut analyst = |run: &Analysis| member.analyses.verdict(&namespace, run, &mut due);
    let alarm = model::reconcile(rollout, referred.as_mut(), &mut sets.versions, Utc::now(), &mut analyst);
    if rollout.count("status/currentStepIndex") == MISSED_INDEX {
        member.attention.lock().unwrap().entry(uid).or_insert(Attention::MissesNextApproval);
    }
    sets.store(member, rollout).await?;
    if let Some((old, new)) = stored.zip(referred) {
        member.store(&old, &new).await?;
    }
    for run in due {
        member.analyses.measure(&member.api, run).await?;
    }
    Ok(alarm)
}

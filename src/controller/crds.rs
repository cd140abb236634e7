//! Asks the API server whether its CRDs can hold all that this echelon reads and writes.
//!
//! It reads the published OpenAPI schema, which every account may. Reading the CRDs themselves
//! would take a ClusterRole.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::fitness::{Finding, Fitness};
use crate::api::crd;
use crate::hub::{APPLY_CRDS, Hub, Kind};
use crate::quote::excerpt;
use crate::task::off_thread;

const AGAIN: Duration = Duration::from_secs(60);
/// How many of the missing parts are named.
const NAMED: usize = 3;

pub fn watch(hub: Hub, doubt: Arc<Notify>, fitness: &Fitness) -> impl Future<Output = ()> + use<> {
    let until_in_doubt = move || {
        let doubt = doubt.clone();
        async move { timeout(AGAIN, doubt.notified()).await.unwrap_or_default() }
    };
    fitness.require("CRDs", move || look(hub.clone()), until_in_doubt)
}

async fn look(hub: Hub) -> Finding {
    match hub.openapi(Kind::ROLLOUT).await {
        Ok(document) => off_thread(move || judge(&document)).await,
        // An API server that has just started publishes its CRDs a little late.
        Err(error) if error.is_not_found() => {
            Finding::Unknown(format!("echelon's CRDs are not installed, or not published yet; {APPLY_CRDS}"))
        }
        Err(error) if error.is_forbidden() => Finding::Unmet(
            "echelon's service account lacks permission to get /openapi/v3, where it checks its CRDs; \
             bind it to the ClusterRole system:discovery"
                .to_owned(),
        ),
        Err(error) => Finding::Unknown(format!("cannot read the schema of echelon's CRDs: {}", excerpt(&error.detail))),
    }
}

fn judge(document: &str) -> Finding {
    let Ok(document) = serde_json::from_str(document) else {
        return Finding::Unknown("cannot read the schema of echelon's CRDs: the answer is not JSON".to_owned());
    };
    let crd::Lacking { kinds, parts } = crd::lacking(&document);
    if kinds.is_empty() && parts.is_empty() {
        return Finding::Met;
    }
    // It publishes them one by one, too. While a kind is really gone its watch fails, and so nothing is planned.
    if parts.is_empty() {
        let kinds = kinds.join(", ");
        return Finding::Unknown(format!(
            "echelon's CRDs are not all installed, or not published yet: there is no sign of {kinds}; {APPLY_CRDS}"
        ));
    }
    let mut lacking = [parts, kinds].concat();
    if lacking.len() > NAMED {
        let rest = lacking.split_off(NAMED);
        lacking.push(format!("and {} more", rest.len()));
    }
    Finding::Unmet(format!("the CRDs are older than this echelon: they lack {}; {APPLY_CRDS}", lacking.join(", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_that_is_not_published_yet_costs_no_leader_its_lease_and_an_older_one_does() {
        let with_rollouts = |keeps_all: bool| {
            let kinds = json!([{"kind": "ProgressiveRollout"}]);
            let schema =
                json!({"x-kubernetes-group-version-kind": kinds, "x-kubernetes-preserve-unknown-fields": keeps_all});
            judge(&json!({"components": {"schemas": {"rollout": schema}}}).to_string())
        };
        assert!(matches!(with_rollouts(true), Finding::Unknown(why) if why.contains("the kind RolloutBudget")));
        assert!(matches!(with_rollouts(false), Finding::Unmet(why) if why.contains("older")));
    }
}

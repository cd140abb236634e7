//! The Argo Rollouts controller, after `syncRolloutStatusCanary` and `CalculateRolloutPhase`.
//!
//! It scales real ReplicaSets. Its progress deadline is over as soon as a new pod runs and is not
//! ready. Left out: timed pauses, analysis, services, traffic routing and `workloadRef`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Member, REPLICA_SET, has_template, is_ready, now, number, replica_set, scaled};
use crate::json_api::{POD, items, text};

const HASH: &str = "rollouts-pod-template-hash";
const REVISION: &str = "rollout.argoproj.io/revision";

pub(super) async fn reconcile(member: &Member, rollout: &Value) -> Result<Value> {
    let sets = member.owned(REPLICA_SET, rollout).await?;
    let Some(new) = newest_set(member, rollout, &sets).await? else {
        return Ok(Value::Null);
    };
    let mut pass = Pass {
        spec: &rollout["spec"],
        status: rollout["status"].clone(),
        hash: hash_of(new),
        available: number(new, "/status/availableReplicas"),
    };
    if pass.status["currentPodHash"] != pass.hash {
        pass.begin();
    } else if pass.spec["paused"] != true {
        for set in &sets {
            member.scale(set, pass.wanted_of(hash_of(set))).await?;
        }
        pass.advance();
    }
    pass.settle_abort();

    let sum = |counter| sets.iter().map(|set| number(set, counter)).sum::<i64>();
    pass.status["replicas"] = json!(sum("/status/replicas"));
    pass.status["availableReplicas"] = json!(sum("/status/availableReplicas"));
    pass.status["updatedReplicas"] = json!(number(new, "/status/replicas"));
    pass.status["observedGeneration"] = json!(rollout["metadata"]["generation"].to_string());
    let pods = member.owned(POD, new).await?;
    let stuck = pods.iter().any(|pod| pod["status"]["phase"] == "Running" && !is_ready(pod));
    let (phase, message) = pass.phase(stuck);
    pass.status["phase"] = json!(phase);
    pass.status["message"] = json!(message);
    Ok(pass.status)
}

fn hash_of(set: &Value) -> &str {
    set["metadata"]["labels"][HASH].as_str().unwrap_or_default()
}

/// The ReplicaSet of the present template, once it exists and has the highest revision.
async fn newest_set<'a>(member: &Member, rollout: &Value, sets: &'a [Value]) -> Result<Option<&'a Value>> {
    let template = &rollout["spec"]["template"];
    let hash = member.journal.hash(template);
    let revision = |set: &Value| {
        let revision = set["metadata"]["annotations"][REVISION].as_str();
        revision.and_then(|text| text.parse::<i64>().ok()).unwrap_or(0)
    };
    let highest = sets.iter().map(revision).max().unwrap_or(0);
    let next = json!({"metadata": {"annotations": {REVISION: (highest + 1).to_string()}}});
    match sets.iter().find(|set| hash_of(set) == hash || has_template(set, template, HASH)) {
        Some(set) if revision(set) == highest => return Ok(Some(set)),
        Some(set) => member.patch(REPLICA_SET, set, next).await?,
        None => {
            let set = crate::manifests::merged(replica_set(rollout, template, HASH, &hash), &next);
            member.api.create(&set).await?;
        }
    }
    Ok(None)
}

struct Pass<'a> {
    spec: &'a Value,
    status: Value,
    hash: &'a str,
    /// Pods of `hash`.
    available: i64,
}

impl Pass<'_> {
    fn replicas(&self) -> i64 {
        number(self.spec, "/replicas")
    }

    fn is_blue_green(&self) -> bool {
        self.spec["strategy"]["blueGreen"].is_object()
    }

    fn is_promoted(&self) -> bool {
        self.status["stableRS"] == self.hash
    }

    fn steps(&self) -> &[Value] {
        items(self.spec, "/strategy/canary/steps")
    }

    fn index(&self) -> usize {
        number(&self.status, "/currentStepIndex") as usize
    }

    /// The stable template skips every step, and so does the first.
    fn begin(&mut self) {
        let stable = self.status["stableRS"].as_str().unwrap_or(self.hash);
        let index = if stable == self.hash { self.steps().len() } else { 0 };
        self.status = json!({
            "currentPodHash": self.hash,
            "stableRS": stable,
            "currentStepIndex": (!self.is_blue_green()).then_some(index),
        });
    }

    fn wanted_of(&self, hash: &str) -> i64 {
        let so_far = self.steps().iter().take(self.index() + 1);
        let weight = so_far.filter_map(|step| step["setWeight"].as_i64()).next_back();
        let new = match weight {
            _ if self.status["abort"] == true && !self.is_promoted() => 0,
            _ if self.index() >= self.steps().len() => self.replicas(),
            weight => scaled(&json!(format!("{}%", weight.unwrap_or(0))), self.replicas()),
        };
        match hash {
            _ if hash == self.hash => new,
            _ if self.status["stableRS"] != hash => 0,
            _ if self.is_blue_green() => self.replicas(),
            _ => self.replicas() - new.min(self.available),
        }
    }

    fn advance(&mut self) {
        if self.status["abort"] == true || self.is_promoted() {
            return;
        }
        let scaled_up = self.available >= self.wanted_of(self.hash);
        let manual = self.spec["strategy"]["blueGreen"]["autoPromotionEnabled"] == false;
        match self.steps().get(self.index()).map(|step| step["pause"].is_object()) {
            Some(true) if !self.pause("CanaryPauseStep") => {}
            Some(false) | None if !scaled_up => {}
            Some(_) => self.status["currentStepIndex"] = json!(self.index() + 1),
            None if manual && !self.pause("BlueGreenPause") => {}
            None => self.status["stableRS"] = json!(self.hash),
        }
    }

    /// Starts a pause, or says that someone has ended it.
    fn pause(&mut self, reason: &str) -> bool {
        let started = self.status["controllerPause"] == true;
        let ended = started && items(&self.status, "/pauseConditions").is_empty();
        if !started {
            self.status["pauseConditions"] = json!([{"reason": reason, "startTime": now()}]);
        }
        self.status["controllerPause"] = json!((!ended).then_some(true));
        ended
    }

    fn settle_abort(&mut self) {
        if self.is_promoted() {
            self.status["abort"] = Value::Null;
        } else if self.status["abort"] == true && self.status["abortedAt"].is_null() {
            self.begin();
            self.status["abort"] = json!(true);
            self.status["abortedAt"] = json!(now());
        }
    }

    fn phase(&self, stuck: bool) -> (&'static str, String) {
        let counters = ["/replicas", "/updatedReplicas", "/availableReplicas"];
        let converged = counters.iter().all(|at| number(&self.status, at) == self.replicas());
        let (phase, message) = match text(&self.status, "/pauseConditions/0/reason") {
            _ if self.status["abort"] == true => ("Degraded", "RolloutAborted: the update is aborted"),
            _ if stuck => ("Degraded", "ProgressDeadlineExceeded: no progress"),
            _ if self.spec["paused"] == true => ("Paused", "manually paused"),
            "" if converged && self.is_promoted() => ("Healthy", ""),
            "" => ("Progressing", "the update is under way"),
            reason => ("Paused", reason),
        };
        (phase, message.to_owned())
    }
}

//! Argo Rollouts' AnalysisRuns, as far as a Rollout's status shows them. The shell supplies each verdict.

use serde_json::{Value, json};

use super::json::Json;
use super::{Time, Version};

/// One run, which the shell is asked about on every pass until it has ended.
pub struct Analysis<'a> {
    /// The part of the Rollout's spec that asks for it, with its `templates`.
    pub spec: &'a Value,
    /// A background run goes on until the last step, so it need never succeed.
    pub is_background: bool,
    pub began: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// With the time at which to ask again, if there is one.
    Running(Option<Time>),
    Successful,
    /// With the name of the metric.
    Failed(String),
    Inconclusive,
}

pub type Analyst<'a> = &'a mut dyn FnMut(&Analysis) -> Verdict;

/// The status of a run that begins now. Its name holds the time, since a double has nowhere else to keep it.
pub fn begin(rollout: &Value, version: &Version, now: Time) -> Value {
    let (name, began) = (rollout.text("metadata/name"), now.timestamp_millis());
    json!({"name": format!("{name}-{}-{}.{began}", version.hash, version.revision), "status": "Running"})
}

/// Brings the status of a run up to date. One that has ended keeps its verdict.
pub fn follow(run: &mut Value, spec: &Value, is_background: bool, analyst: Analyst) -> Verdict {
    match run.text("status") {
        "Successful" => return Verdict::Successful,
        "Inconclusive" => return Verdict::Inconclusive,
        _ => {}
    }
    let began = run.text("name").rsplit('.').next().and_then(|millis| millis.parse().ok());
    let began = began.and_then(Time::from_timestamp_millis).unwrap_or_default();
    let verdict = analyst(&Analysis { spec, is_background, began });
    match &verdict {
        Verdict::Running(_) => {}
        Verdict::Successful => run.put("status", "Successful"),
        Verdict::Inconclusive => run.put("status", "Inconclusive"),
        Verdict::Failed(metric) => {
            run.put("status", "Failed");
            run.put("message", format!("Metric \"{metric}\" assessed Failed due to failed (1) > failureLimit (0)"));
        }
    }
    verdict
}

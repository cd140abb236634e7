//! Whether the retries in a set's template fit within the deadline that the rollout gives a sync.

use chrono::TimeDelta;
use serde_json::Value;

use crate::api::spec::ProgressiveRolloutSpec;
use crate::api::validate;
use crate::api::value::{self, span};
use crate::cli::files::{Document, Finding};

const PATH: &str = "spec.template.spec.syncPolicy.retry";
/// More retries than this are not counted one by one.
const MOST_COUNTED: i64 = 10_000;

pub fn cut_short(set: &Document, spec: &ProgressiveRolloutSpec) -> Option<Finding> {
    let retry = &set.value["spec"]["template"]["spec"]["syncPolicy"]["retry"];
    let limit = retry["limit"].as_i64()?;
    let deadline = validate::resolve(spec, None).ok()?.stages.first()?.progress_deadline;
    let length = match limit {
        ..0 => "go on for ever".to_owned(),
        _ => {
            format!("wait {} or more in all", span(Some(waits(limit, &retry["backoff"])).filter(|it| *it >= deadline)?))
        }
    };
    let cure = "raise progressDeadline in the rollout if they should all be tried";
    let message =
        format!("these retries {length}, and the cluster fails at its deadline of {}; {cure}", span(deadline));
    Some(set.warning(PATH, message))
}

/// Argo CD multiplies by the factor before the first retry too: by default it waits 10s, 20s, 40s and so on, up to 3m.
fn waits(limit: i64, backoff: &Value) -> TimeDelta {
    let seconds = |key: &str, usual: i64| {
        let text = backoff[key].as_str().unwrap_or_default();
        let length = text.parse().ok().or_else(|| Some(value::duration(text).ok()?.num_seconds()));
        length.unwrap_or(usual).clamp(0, 86_400)
    };
    let (factor, longest) = (backoff["factor"].as_i64().unwrap_or(2).clamp(1, 1_000), seconds("maxDuration", 180));
    let each = std::iter::successors(Some(seconds("duration", 5)), |wait| Some((wait * factor).min(longest)));
    TimeDelta::seconds(each.skip(1).take(limit.min(MOST_COUNTED) as usize).sum())
}

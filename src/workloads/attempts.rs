//! When a write that a plan keeps asking for may be made again.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::object::Write;
use crate::model::WorkloadAction;
use crate::task::backoff;

/// The time that a controller gets to act on a write.
const REST: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// A busy controller wins a race or two. More than these in a row, and the next try waits.
const FREE_CONFLICTS: u32 = 3;

#[derive(Default)]
pub struct Attempts(Vec<Attempt>);

struct Attempt {
    action: WorkloadAction,
    /// An action may take several writes, to different fields. The next of them need not wait.
    fields: Value,
    again_at: Instant,
    failures: u32,
    refusal: Option<String>,
}

pub enum Outcome {
    Written,
    /// The object has changed since it was listed.
    Overtaken,
    Refused(String),
}

impl Attempts {
    /// `None` if it may be made now.
    pub fn held_until(&self, action: &WorkloadAction, write: &Write) -> Option<Instant> {
        self.find(action, write).map(|attempt| attempt.again_at).filter(|at| Instant::now() < *at)
    }

    /// Why it was refused, if that is how it last ended.
    pub fn refusal(&self, action: &WorkloadAction, write: &Write) -> Option<String> {
        self.find(action, write)?.refusal.clone()
    }

    pub fn record(&mut self, action: &WorkloadAction, write: &Write, outcome: Outcome) {
        let failures = self.find(action, write).map_or(0, |attempt| attempt.failures).saturating_add(1);
        let (wait, failures, refusal) = match outcome {
            Outcome::Written => (REST, 0, None),
            Outcome::Overtaken => (if failures <= FREE_CONFLICTS { Duration::ZERO } else { REST }, failures, None),
            Outcome::Refused(why) => (backoff(failures, REST, LONGEST_RETRY).max(REST), failures, Some(why)),
        };
        let (action, fields) = (action.clone(), fields(&write.patch));
        self.0.retain(|attempt| (&attempt.action, &attempt.fields) != (&action, &fields));
        self.0.push(Attempt { action, fields, again_at: Instant::now() + wait, failures, refusal });
    }

    /// One that was just made is kept too, since a plan may withdraw an action and ask for it again at once.
    pub fn keep(&mut self, actions: &[WorkloadAction]) {
        self.0.retain(|attempt| actions.contains(&attempt.action) || Instant::now() < attempt.again_at);
    }

    fn find(&self, action: &WorkloadAction, write: &Write) -> Option<&Attempt> {
        let fields = fields(&write.patch);
        self.0.iter().find(|attempt| attempt.action == *action && attempt.fields == fields)
    }
}

/// A patch without its values.
fn fields(patch: &Value) -> Value {
    match patch {
        Value::Object(entries) => entries.iter().map(|(key, value)| (key.clone(), fields(value))).collect(),
        _ => Value::Null,
    }
}

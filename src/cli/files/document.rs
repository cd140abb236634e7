//! One object of a file.

use std::sync::Arc;

use serde_json::Value;

use super::lines::Lines;
use crate::api::decode::nearest;
use crate::api::selector::Labels;
use crate::api::validate::FieldError;

/// A document of a file, or an item of a List.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub value: Value,
    pub file: Arc<str>,
    pub(super) lines: Lines,
}

impl Document {
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty())
    }

    /// True if it may end up in this namespace. A missing one matches any, since it is filled in when the file is applied.
    pub fn is_near(&self, namespace: Option<&str>) -> bool {
        self.namespace().zip(namespace).is_none_or(|(own, other)| own == other)
    }

    /// Those whose values are text.
    pub fn labels(&self) -> Labels {
        let written = self.value["metadata"]["labels"].as_object().into_iter().flatten();
        written.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
    }

    /// Also true when its group or its kind is misspelt, and for the rollouts of echelon's predecessors.
    pub fn is_meant_for_echelon(&self) -> bool {
        nearest(self.group(), &["echelon.dev"]).is_some()
            || nearest(self.kind(), &["ProgressiveRollout", "ProgressiveSync", "RolloutNotifier"]).is_some()
    }

    /// The line of a field such as `spec.stages[0].bake`, or else of the nearest one above it.
    pub fn line_of(&self, path: &str) -> usize {
        self.lines.find(path)
    }

    /// The error, after its file and line.
    pub fn locate(&self, error: &FieldError) -> String {
        format!("{}:{}: {error}", self.file, self.line_of(&error.path))
    }

    /// Where an error of this rollout, merged with its policy, can be fixed, and its path there.
    pub fn blame<'a>(&'a self, policy: Option<&'a Self>, error: FieldError) -> (&'a Self, FieldError) {
        let Some(policy) = policy else { return (self, error) };
        if let Some(path) = error.path.strip_prefix(&format!("RolloutPolicy {}: ", policy.name())) {
            return (policy, FieldError { path: path.to_owned(), message: error.message });
        }
        let key = error.path.split(['.', '[']).nth(1).unwrap_or_default();
        let is_inherited = self.value["spec"][key].is_null() && !policy.value["spec"][key].is_null();
        (if is_inherited { policy } else { self }, error)
    }

    fn text(&self, pointer: &str) -> &str {
        self.value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }
}

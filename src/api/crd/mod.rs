//! The CustomResourceDefinitions: derived from the types, then given the rules that the API server
//! enforces at apply time.

#[cfg(test)]
mod reference;
mod rules;
mod served;
#[cfg(test)]
mod tests;

use kube::CustomResourceExt;
use serde_json::{Value, json};

pub use self::served::{Lacking, lacking};
use super::budget::RolloutBudget;
use super::notifier::RolloutNotifier;
use super::spec::{ProgressiveRollout, RolloutPolicy};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";
const SPEC: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";

/// The rollout's, the policy's, the budget's and the notifier's.
pub fn definitions() -> [Value; 4] {
    [
        definition::<ProgressiveRollout>(),
        definition::<RolloutPolicy>(),
        definition::<RolloutBudget>(),
        definition::<RolloutNotifier>(),
    ]
}

/// All definitions, as `kubectl apply` takes them.
pub fn yaml() -> String {
    definitions().iter().map(to_yaml).collect()
}

fn to_yaml(definition: &Value) -> String {
    format!("---\n{}", serde_saphyr::to_string(definition).unwrap_or_default())
}

/// The schema of a resource's `spec`.
pub(super) fn spec_schema<K: CustomResourceExt>() -> Value {
    definition::<K>().pointer_mut(SPEC).map(Value::take).unwrap_or_default()
}

pub(super) fn status_schema() -> Value {
    let status = format!("{SCHEMA}/properties/status");
    definition::<ProgressiveRollout>().pointer_mut(&status).map(Value::take).unwrap_or_default()
}

fn definition<K: CustomResourceExt>() -> Value {
    let mut definition = json!(K::crd());
    tidy(&mut definition);
    if let Some(spec) = definition.pointer_mut(SPEC) {
        rules::add(spec, "", "spec");
    }
    definition.pointer_mut(SCHEMA).into_iter().for_each(rules::add_to_root);
    definition
}

/// Removes what the derive adds and nobody meant: defaults, nulls, and the comments' line breaks.
fn tidy(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(tidy);
        }
        Value::Object(fields) => {
            if fields.get("type").is_some_and(Value::is_string) {
                fields.remove("default");
            }
            fields.retain(|key, value| key != "nullable" && *value != json!([]));
            if let Some(Value::String(text)) = fields.get_mut("description") {
                *text = text.replace('\n', " ");
            }
            fields.values_mut().for_each(tidy);
        }
        _ => {}
    }
}

//! Holds the schemas that an API server publishes against our own. No version number is involved:
//! a schema will do if it has room for every field and value of ours, whatever else it has.

use std::sync::LazyLock;

use serde_json::Value;

use super::{SCHEMA, definitions};

static OURS: LazyLock<[Value; 4]> = LazyLock::new(definitions);

/// What the API server would prune or refuse, each in words that a message can list.
#[derive(Default)]
pub struct Lacking {
    /// Those that have no schema at all.
    pub kinds: Vec<String>,
    /// Fields and values of the others.
    pub parts: Vec<String>,
}

/// `document` is the API server's OpenAPI v3 for our group and version.
pub fn lacking(document: &Value) -> Lacking {
    let mut lacking = Lacking::default();
    for definition in &*OURS {
        let kind = definition["spec"]["names"]["kind"].as_str().unwrap_or_default();
        let mut published = document["components"]["schemas"].as_object().into_iter().flat_map(|all| all.values());
        let served = published.find(|schema| schema["x-kubernetes-group-version-kind"][0]["kind"] == kind);
        match definition.pointer(SCHEMA).zip(served) {
            Some((ours, served)) => compare(ours, served, kind, &mut lacking.parts),
            None => lacking.kinds.push(format!("the kind {kind}")),
        }
    }
    lacking
}

fn compare(ours: &Value, served: &Value, path: &str, lacking: &mut Vec<String>) {
    if served["type"].is_string() && served["type"] != ours["type"] {
        return lacking.push(format!("the new type of {path}"));
    }
    if let Some(allowed) = served["enum"].as_array() {
        match ours["enum"].as_array() {
            Some(values) => {
                let refused = values.iter().filter(|value| !allowed.contains(value));
                lacking.extend(refused.map(|value| format!("the value {value} of {path}")));
            }
            None => lacking.push(format!("the new values of {path}")),
        }
    }
    // Our specs keep an unknown key only so that a rule can refuse it.
    let keeps_anything =
        served["x-kubernetes-preserve-unknown-fields"] == true && served["x-kubernetes-validations"].is_null();
    for (name, field) in ours["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        if is_required(served, name) && !is_required(ours, name) {
            lacking.push(format!("a way to leave out {path}"));
        }
        match served["properties"].get(name) {
            Some(served) => compare(field, served, &path, lacking),
            None if keeps_anything => {}
            None => lacking.push(path),
        }
    }
    for entries in ["items", "additionalProperties"] {
        match (ours.get(entries), served.get(entries)) {
            (Some(ours), Some(served)) => compare(ours, served, &format!("{path}[]"), lacking),
            (Some(_), None) if !keeps_anything => lacking.push(format!("{path}[]")),
            _ => {}
        }
    }
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// What is lacking once the rollout's schema has `value` at `place`, or nothing for a null.
    fn after(place: &str, value: Value) -> String {
        let published = definitions().map(|definition| {
            let mut schema = definition.pointer(SCHEMA).unwrap().clone();
            schema["x-kubernetes-group-version-kind"] = json!([{"kind": definition["spec"]["names"]["kind"]}]);
            schema
        });
        let mut schemas =
            json!({"rollout": published[0], "policy": published[1], "budget": published[2], "notifier": published[3]});
        let pointer = format!("/{}", place.replace('.', "/properties/"));
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let parent = schemas.pointer_mut(parent).unwrap().as_object_mut().unwrap();
        match value {
            Value::Null => parent.remove(key),
            value => parent.insert(key.to_owned(), value),
        };
        let Lacking { kinds, parts } = lacking(&json!({"components": {"schemas": schemas}}));
        [kinds, parts].concat().join(", ").replace("ProgressiveRollout.", "")
    }

    #[test]
    fn a_schema_must_have_room_for_every_field_and_value_and_may_have_more() {
        let outcome = "rollout.status.run.outcome/enum";
        let cases = [
            ("rollout/description", json!("reworded"), ""),
            ("rollout.status.later", json!({"type": "string"}), ""),
            (outcome, json!(["Later", "Superseded", "Failed", "Succeeded"]), ""),
            (outcome, Value::Null, ""),
            ("rollout.status", json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}), ""),
            (outcome, json!(["Succeeded", "Failed"]), "the value \"Superseded\" of status.run.outcome"),
            ("rollout.status.run.pins/items.chart", Value::Null, "status.run.pins[].chart"),
            ("rollout.spec.historyLimit", Value::Null, "spec.historyLimit"),
            ("policy.spec.historyLimit", Value::Null, "RolloutPolicy.spec.historyLimit"),
            ("rollout.status.progress/type", json!("integer"), "the new type of status.progress"),
            ("rollout.status.progress/enum", json!(["1/1"]), "the new values of status.progress"),
            ("rollout.status/required", json!(["stage"]), "a way to leave out status.stage"),
            ("policy", Value::Null, "the kind RolloutPolicy"),
            ("budget", Value::Null, "the kind RolloutBudget"),
        ];
        for (place, value, want) in cases {
            assert_eq!(after(place, value), want, "{place}");
        }
    }

    #[test]
    fn an_answer_of_another_shape_has_no_room() {
        for document in [json!(null), json!([1]), json!({"components": {"schemas": {"a": 1}}})] {
            assert_eq!(lacking(&document).kinds.len(), definitions().len(), "{document}");
        }
    }
}

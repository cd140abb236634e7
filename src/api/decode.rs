//! From JSON to a spec, with a path for everything that does not fit the schema.
//!
//! serde stops at the first error and skips unknown keys. So the value is first held against the
//! CRD's own schema, which finds them all.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::budget::{RolloutBudget, RolloutBudgetSpec};
use super::crd::spec_schema;
use super::notifier::{self, RolloutNotifier, RolloutNotifierSpec};
use super::spec::{ProgressiveRollout, ProgressiveRolloutSpec, RolloutPolicy, RolloutPolicySpec};
use super::validate::field::{At, collect};
use super::validate::{FieldError, SharedBudget, budget_errors, policy_errors, rollout_errors};

static ROLLOUT: LazyLock<Value> = LazyLock::new(spec_schema::<ProgressiveRollout>);
static POLICY: LazyLock<Value> = LazyLock::new(spec_schema::<RolloutPolicy>);
static BUDGET: LazyLock<Value> = LazyLock::new(spec_schema::<RolloutBudget>);
static NOTIFIER: LazyLock<Value> = LazyLock::new(spec_schema::<RolloutNotifier>);

/// Decodes a rollout's `spec`. Its values are for [`super::validate::resolve`] to judge.
pub fn rollout(spec: &Value) -> Result<ProgressiveRolloutSpec, Vec<FieldError>> {
    strictly(salvage(spec, &ROLLOUT))
}

pub fn policy(spec: &Value) -> Result<RolloutPolicySpec, Vec<FieldError>> {
    strictly(salvage(spec, &POLICY))
}

/// Of a spec that does not decode, the fields that claim apps, if those do: a typo in a stage must
/// not hand the apps to a younger rollout.
pub fn claim_only(spec: &Value) -> ProgressiveRolloutSpec {
    let fields = ["sourceRef", "applicationSelector"].into_iter();
    let fields = fields.filter_map(|key| Some((key.to_owned(), spec.get(key)?.clone())));
    rollout(&Value::Object(fields.collect())).unwrap_or_default()
}

/// Everything that is wrong with a rollout's `spec`, in its shape and in its values.
pub fn all_rollout_errors(spec: &Value) -> Vec<FieldError> {
    let (spec, of_shape) = salvage(spec, &ROLLOUT);
    combine(of_shape, rollout_errors(&spec))
}

pub fn all_policy_errors(spec: &Value) -> Vec<FieldError> {
    let (spec, of_shape) = salvage(spec, &POLICY);
    combine(of_shape, policy_errors(&spec))
}

/// What can be decoded of a budget's `spec`, and everything that is wrong with it, in its shape and in its values.
pub fn budget_spec(spec: &Value) -> (RolloutBudgetSpec, Vec<FieldError>) {
    let (spec, of_shape) = salvage(spec, &BUDGET);
    let errors = combine(of_shape, budget_errors(&spec));
    (spec, errors)
}

pub fn budget(name: &str, spec: &Value) -> SharedBudget {
    let (spec, errors) = budget_spec(spec);
    SharedBudget::with_errors(name, &spec, errors)
}

pub fn notifier(spec: &Value) -> Result<RolloutNotifierSpec, Vec<FieldError>> {
    strictly(salvage(spec, &NOTIFIER))
}

pub fn all_notifier_errors(spec: &Value) -> Vec<FieldError> {
    let (spec, of_shape) = salvage(spec, &NOTIFIER);
    combine(of_shape, notifier::validate::resolve(&spec).err().unwrap_or_default())
}

fn strictly<T>((spec, errors): (T, Vec<FieldError>)) -> Result<T, Vec<FieldError>> {
    if errors.is_empty() { Ok(spec) } else { Err(errors) }
}

/// Leaves out what is said about stand-ins.
fn combine(mut of_shape: Vec<FieldError>, mut of_values: Vec<FieldError>) -> Vec<FieldError> {
    let misshapen: std::collections::HashSet<_> = of_shape.iter().map(|it| &*it.path).collect();
    of_values.retain(|FieldError { path, .. }| {
        let ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
        !ends.filter_map(|end| path.get(..end)).any(|ancestor| misshapen.contains(ancestor))
    });
    of_shape.append(&mut of_values);
    of_shape
}

/// The spec with a stand-in for each part that does not fit, and what was wrong with those.
fn salvage<T: DeserializeOwned + Default>(spec: &Value, schema: &Value) -> (T, Vec<FieldError>) {
    let mut decoded = None;
    let outcome = collect("spec", |at| {
        decoded = at.accept(serde_json::from_value(conform(at, spec, schema)));
    });
    (decoded.unwrap_or_default(), outcome.err().unwrap_or_default())
}

fn conform(at: At<'_>, value: &Value, schema: &Value) -> Value {
    let is_i32 = || value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let wanted = match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(fields)) => return conform_object(at, fields, schema),
        (Some("array"), Value::Array(items)) => {
            let item = |(index, item)| conform(at.index(index), item, &schema["items"]);
            return items.iter().enumerate().map(item).collect();
        }
        (Some("string"), _) if schema["enum"].is_array() => {
            let choices: Vec<_> = strings(&schema["enum"]).collect();
            if value.as_str().is_some_and(|text| choices.contains(&text)) {
                return value.clone();
            }
            format!("one of {}", choices.join(", "))
        }
        (Some("string") | None, Value::String(_))
        | (Some("boolean"), Value::Bool(_))
        | (Some("number"), Value::Number(_)) => return value.clone(),
        (Some("integer") | None, _) if is_i32() => return value.clone(),
        (Some("string"), Value::Number(_)) if schema.to_string().contains("a duration") => {
            "a duration with its unit, such as 0s or 30s".to_owned()
        }
        (Some("string"), Value::Bool(_) | Value::Number(_)) => "text: put it in quotes".to_owned(),
        (Some("string"), _) => "text".to_owned(),
        (Some("object"), _) => "a map of keys and values".to_owned(),
        (Some("array"), _) => "a list, each entry starting with \"- \"".to_owned(),
        (Some("boolean"), _) => "true or false, without quotes".to_owned(),
        (Some("integer"), _) => "a whole number, without quotes".to_owned(),
        (Some(_), _) => "a number, without quotes".to_owned(),
        (None, _) => "a count such as 3, or a percentage such as 25%".to_owned(),
    };
    at.refuse(format_args!("is {}, and must be {wanted}", describe(value)));
    stand_in(schema)
}

fn conform_object(at: At<'_>, fields: &Map<String, Value>, schema: &Value) -> Value {
    let mut object = stand_in(schema);
    for (key, value) in fields {
        let known = schema["properties"].get(key).or(schema.get("additionalProperties"));
        match known {
            None => at.key(key).refuse(unknown_key(key, schema)),
            Some(field) if value.is_null() && field["nullable"] == true => {
                (at.key(key)).refuse("is empty, which would select everything; fill it in, or remove the key")
            }
            Some(_) if value.is_null() => {}
            Some(field) => object[key] = conform(at.key(key), value, field),
        }
    }
    for key in strings(&schema["required"]) {
        let reported = fields.contains_key(key) && schema["properties"][key]["nullable"] == true;
        let given = fields.get(key).is_some_and(|value| !value.is_null());
        at.key(key).require(given || reported, "is missing; add it");
    }
    object
}

fn unknown_key(key: &str, schema: &Value) -> String {
    let known = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let known: Vec<_> = known.map(String::as_str).collect();
    match nearest(key, &known) {
        Some(meant) => format!("is not a known key; did you mean {meant}?"),
        None => format!("is not a known key; the keys here are {}", known.join(", ")),
    }
}

/// The word that this one is probably a slip for.
pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = word.get(..word.floor_char_boundary(64))?.to_lowercase();
    let distances = known.iter().map(|it| (strsim::osa_distance(&word, &it.to_lowercase()), *it));
    distances.min().filter(|(distance, it)| *distance <= 2.min(it.len() / 3)).map(|(_, it)| it)
}

/// The least value that decodes.
fn stand_in(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("object") => strings(&schema["required"]).map(|key| (key, stand_in(&schema["properties"][key]))).collect(),
        Some("array") => json!([]),
        Some("string") => strings(&schema["enum"]).next().unwrap_or_default().into(),
        Some("boolean") => false.into(),
        _ => 0.into(),
    }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "empty".to_owned(),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
        Value::String(text) => format!("{:?}", text.chars().take(64).collect::<String>()),
        scalar => scalar.to_string(),
    }
}

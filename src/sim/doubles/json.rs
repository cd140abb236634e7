//! Reading and writing Kubernetes objects by paths such as `spec/replicas`.

use chrono::SecondsFormat;
use serde_json::{Map, Value, json};

use super::Time;

pub trait Json {
    /// `null` if it is absent.
    fn at(&self, path: &str) -> &Value;

    /// Creates the objects on the way. `null` removes the field.
    fn put(&mut self, path: &str, value: impl Into<Value>);

    /// Sets or removes an entry of `annotations` or `labels`, whose keys hold slashes.
    fn mark(&mut self, map: &str, key: &str, value: Option<&str>);

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn count(&self, path: &str) -> i64 {
        self.at(path).as_i64().unwrap_or(0)
    }

    fn flag(&self, path: &str) -> bool {
        *self.at(path) == true
    }

    fn list(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn time(&self, path: &str) -> Option<Time> {
        let time = chrono::DateTime::parse_from_rfc3339(self.text(path)).ok()?;
        Some(time.to_utc())
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("metadata/annotations")[key].as_str()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.at("metadata/labels")[key].as_str()
    }

    fn replicas(&self) -> i64 {
        self.at("spec/replicas").as_i64().unwrap_or(1)
    }

    fn is_observed(&self) -> bool {
        self.at("status/observedGeneration") == self.at("metadata/generation")
    }

    fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self.list("status/conditions").iter();
        conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// Go leaves a counter out when it is 0.
    fn put_count(&mut self, path: &str, count: i64) {
        self.put(path, (count != 0).then_some(count));
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('/').fold(self, |value, key| &value[key])
    }

    fn put(&mut self, path: &str, value: impl Into<Value>) {
        put_at(self, path.split('/'), value.into());
    }

    fn mark(&mut self, map: &str, key: &str, value: Option<&str>) {
        put_at(self, ["metadata", map, key].into_iter(), value.into());
    }
}

fn put_at<'a>(target: &mut Value, mut keys: impl Iterator<Item = &'a str> + Clone, value: Value) {
    let Some(key) = keys.next() else {
        *target = value;
        return;
    };
    if !target.is_object() && !value.is_null() {
        *target = Map::new().into();
    }
    let Value::Object(fields) = target else {
        return;
    };
    if value.is_null() && keys.clone().next().is_none() {
        fields.remove(key);
    } else if let Some(field) = fields.get_mut(key) {
        put_at(field, keys, value);
    } else if !value.is_null() {
        put_at(fields.entry(key).or_insert(Value::Null), keys, value);
    }
}

/// Applies a JSON merge patch.
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        *target = patch.clone();
        return;
    };
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (key, change) in changes {
        match (change, &mut *target) {
            (Value::Null, Value::Object(fields)) => drop(fields.remove(key)),
            (change, target) => merge(&mut target[key], change),
        }
    }
}

/// Kubernetes stores whole seconds.
pub fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Replaces the condition of this type, or adds it. `None` is the status Unknown.
pub fn set_condition(object: &mut Value, kind: &str, holds: Option<bool>, reason: &str, message: &str, now: Time) {
    let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let condition = json!({
        "type": kind, "status": status, "reason": reason, "message": message,
        "lastUpdateTime": stamp(now), "lastTransitionTime": stamp(now),
    });
    remove_condition(object, kind);
    match &mut object["status"]["conditions"] {
        Value::Array(conditions) => conditions.push(condition),
        absent => *absent = Value::Array(vec![condition]),
    }
}

pub fn remove_condition(object: &mut Value, kind: &str) {
    if let Some(Value::Array(conditions)) = object["status"].get_mut("conditions") {
        conditions.retain(|condition| condition["type"] != kind);
    }
}

/// The number in a text such as `25%`.
pub fn percent(amount: &Value) -> Option<i64> {
    amount.as_str()?.strip_suffix('%')?.parse().ok()
}

/// A count, or a percentage of `total` rounded up.
pub fn share(amount: &Value, total: i64) -> Option<i64> {
    percent(amount).map(|percent| (percent * total + 99) / 100).or(amount.as_i64())
}

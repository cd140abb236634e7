//! An object of a member cluster, as plain JSON, and the patches that change one.
//!
//! Members run many versions of these kinds, so no field is required: an absent one is empty or 0.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use crate::model::ObjectRef;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The URL path of a kind's objects in a namespace.
pub fn collection_path(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}/namespaces/{}/{}s", escape(namespace), kind.to_lowercase())
}

/// Lenient reading by JSON pointer.
pub trait Fields {
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// Argo Rollouts stores some numbers as strings.
    fn number(&self, pointer: &str) -> i64 {
        let number = self.at(pointer).as_i64();
        number.or_else(|| self.text(pointer).parse().ok()).unwrap_or(0)
    }

    fn is_true(&self, pointer: &str) -> bool {
        *self.at(pointer) == true
    }

    fn has(&self, pointer: &str) -> bool {
        !self.at(pointer).is_null()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// `None` if it is absent or empty.
    fn annotation(&self, key: &str) -> Option<&str> {
        entry(self.at("/metadata/annotations"), key)
    }

    fn label(&self, key: &str) -> Option<&str> {
        entry(self.at("/metadata/labels"), key)
    }

    fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self.items("/status/conditions").iter();
        let found = conditions.find(|condition| condition.text("/type") == kind);
        found.unwrap_or(&Value::Null)
    }
}

fn entry<'a>(map: &'a Value, key: &str) -> Option<&'a str> {
    map.get(key)?.as_str().filter(|value| !value.is_empty())
}

impl Fields for Value {
    fn at(&self, pointer: &str) -> &Value {
        // No pointer here has an escape, and `Value::pointer` would copy each key to look for one.
        pointer.split('/').skip(1).fold(self, |value, key| match (value, key.parse::<usize>()) {
            (Value::Array(_), Ok(index)) => &value[index],
            _ => &value[key],
        })
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub id: ObjectRef,
    /// The one in which it was read.
    pub api_version: &'static str,
    pub json: Arc<Value>,
}

impl Fields for Object {
    fn at(&self, pointer: &str) -> &Value {
        self.json.at(pointer)
    }
}

impl Object {
    pub fn generation(&self) -> i64 {
        self.number("/metadata/generation")
    }

    /// Its controller has seen its latest spec.
    pub fn is_observed(&self) -> bool {
        self.number("/status/observedGeneration") == self.generation()
    }

    pub fn replicas(&self) -> i64 {
        let replicas = self.at("/spec/replicas").as_i64().unwrap_or(1);
        replicas.clamp(0, i32::MAX.into())
    }

    /// Each of these counters of its status equals the replicas that it wants.
    pub fn counts_all(&self, counters: &[&str]) -> bool {
        let count = |counter| self.number(&format!("/status/{counter}"));
        counters.iter().all(|counter| count(counter) == self.replicas())
    }

    pub fn edit(&self) -> Edit<'_> {
        Edit { object: self, patch: Value::Null }
    }
}

/// A JSON merge patch that the server refuses unless the object is still as it was read.
#[derive(Debug, PartialEq)]
pub struct Write {
    pub object: ObjectRef,
    pub api_version: &'static str,
    /// It goes to the status subresource.
    pub is_status: bool,
    pub patch: Value,
}

impl Write {
    pub fn path(&self) -> String {
        let ObjectRef { kind, namespace, name } = &self.object;
        let subresource = if self.is_status { "/status" } else { "" };
        format!("{}/{}{subresource}", collection_path(self.api_version, kind.kind, namespace), escape(name))
    }
}

/// Changes to an object. Each field may be set once.
#[must_use]
pub struct Edit<'a> {
    object: &'a Object,
    patch: Value,
}

impl Edit<'_> {
    /// Replaces a field whole. `null` removes it.
    pub fn set(self, pointer: &str, value: impl Into<Value>) -> Self {
        let keys: Vec<_> = pointer.split('/').skip(1).collect();
        self.set_keys(&keys, value.into())
    }

    pub fn annotate(self, key: &str, value: Option<&str>) -> Self {
        self.set_keys(&["metadata", "annotations", key], value.into())
    }

    /// Turns a flag off if it is on, and does not add it otherwise.
    pub fn clear(self, pointer: &str) -> Self {
        match self.object.is_true(pointer) {
            true => self.set(pointer, false),
            false => self,
        }
    }

    /// `None` if nothing would change.
    pub fn write(self) -> Option<Write> {
        self.write_to(false)
    }

    pub fn write_status(self) -> Option<Write> {
        self.write_to(true)
    }

    fn write_to(self, is_status: bool) -> Option<Write> {
        let Self { object, mut patch } = self;
        patch.as_object()?;
        put(&mut patch, &["metadata", "resourceVersion"], json!(object.text("/metadata/resourceVersion")));
        Some(Write { object: object.id.clone(), api_version: object.api_version, is_status, patch })
    }

    fn set_keys(mut self, keys: &[&str], value: Value) -> Self {
        let old = keys.iter().fold(&*self.object.json, |old, key| &old[key]);
        if let Some(change) = difference(old, &value) {
            put(&mut self.patch, keys, change);
        }
        self
    }
}

fn put(target: &mut Value, keys: &[&str], value: Value) {
    let Some((key, rest)) = keys.split_first() else {
        *target = value;
        return;
    };
    if !target.is_object() {
        *target = Map::new().into();
    }
    put(&mut target[key], rest, value);
}

/// The merge patch from `old` to `new`. It names each field that goes, or that field would stay.
fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let changes = old.keys().chain(new.keys()).filter_map(|key| {
        let [old, new] = [old, new].map(|fields| fields.get(key).unwrap_or(&Value::Null));
        Some((key.clone(), difference(old, new)?))
    });
    let changes: Map<_, _> = changes.collect();
    (!changes.is_empty()).then(|| changes.into())
}

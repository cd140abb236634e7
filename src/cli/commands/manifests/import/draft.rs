//! A conversion under way. It remembers where each value came from, so that an error in the result
//! can name a line of the original.

use serde_json::Value;

use crate::api::decode::{self, nearest};
use crate::api::selector::is_object_name;
use crate::api::spec::ProgressiveRolloutSpec;
use crate::api::validate::FieldError;
use crate::cli::files::{Document, Finding};

/// If one of these is lost to a typo or a wrong indent, a stage takes more than was meant.
const SELECTING: [&str; 6] = ["targets", "clusters", "selector", "matchLabels", "matchExpressions", "requeue"];

pub struct Draft<'a> {
    pub document: &'a Document,
    findings: Vec<Finding>,
    /// Paths in the result, and in the original.
    origins: Vec<(String, String)>,
}

/// A value in the original, which may be absent, and its path.
#[derive(Clone)]
pub struct Original<'a> {
    pub value: Option<&'a Value>,
    pub path: String,
}

impl<'a> Original<'a> {
    /// The value at a path of keys, such as `clusters.selector`.
    pub fn at(&self, keys: &str) -> Self {
        let value = self.value.and_then(|value| keys.split('.').try_fold(value, Value::get));
        Self { value, path: format!("{}.{keys}", self.path) }
    }

    pub fn entries(&self) -> Vec<Self> {
        let entries = self.value.and_then(Value::as_array).into_iter().flatten().enumerate();
        entries.map(|(index, it)| Self { value: Some(it), path: format!("{}[{index}]", self.path) }).collect()
    }

    pub fn or(self, other: Self) -> Self {
        if self.value.is_some() { self } else { other }
    }

    pub fn is(&self, text: &str) -> bool {
        self.value.is_some_and(|value| value == text)
    }
}

impl<'a> Draft<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self { document, findings: Vec::new(), origins: Vec::new() }
    }

    pub fn spec(&self) -> Original<'a> {
        Original { value: self.document.value.get("spec"), path: "spec".to_owned() }
    }

    pub fn warn(&mut self, about: &Original<'_>, message: impl Into<String>) {
        self.findings.push(self.document.warning(&about.path, message));
    }

    /// Notes that a place in the result stands for `source`.
    pub fn trace(&mut self, path: &str, source: &Original<'_>) {
        self.origins.push((path.to_owned(), source.path.clone()));
    }

    /// Copies a value, if there is one, to `keys` of the object that will be at `path`.
    pub fn carry(&mut self, (object, path): (&mut Value, &str), keys: &str, source: &Original<'_>) {
        self.trace(&format!("{path}.{keys}"), source);
        if let Some(value) = source.value {
            *keys.split('.').fold(object, |parent, key| &mut parent[key]) = value.clone();
        }
    }

    /// Reports every key of a map but these.
    pub fn expect_keys(&mut self, map: &Original<'_>, known: &[&str]) {
        let Some(value) = map.value else { return };
        let Some(fields) = value.as_object() else {
            return self.findings.push(self.document.error(&map.path, "must be a map of keys and values"));
        };
        for key in fields.keys().filter(|key| !known.contains(&key.as_str())) {
            let path = format!("{}.{key}", map.path);
            let hint = match nearest(key, known) {
                Some(meant) => format!("did you mean {meant}?"),
                None => format!("the keys here are {}", known.join(", ")),
            };
            self.findings.push(match nearest(key, &SELECTING) {
                Some(_) => self.document.error(&path, format!("is not a known key; {hint}")),
                None => self.document.warning(&path, format!("is not a known key, and was left out; {hint}")),
            });
        }
    }

    /// The spec, unless it or its original has an error.
    pub fn finish(mut self, spec: &Value, findings: &mut Vec<Finding>) -> Option<ProgressiveRolloutSpec> {
        if !is_object_name(self.document.name()) {
            self.findings.push(self.document.error("metadata.name", "must be an object's name"));
        }
        for FieldError { path, message } in decode::all_rollout_errors(spec) {
            self.findings.push(self.document.error(&self.origin_of(&path), message));
        }
        self.findings.sort_by_key(|finding| finding.line);
        let sound = !self.findings.iter().any(Finding::is_error);
        findings.append(&mut self.findings);
        decode::rollout(spec).ok().filter(|_| sound)
    }

    fn origin_of(&self, path: &str) -> String {
        let candidates = self.origins.iter().filter_map(|(result, original)| {
            let rest = path.strip_prefix(result.as_str())?;
            (rest.is_empty() || rest.starts_with(['.', '['])).then_some((original, rest))
        });
        let nearest = candidates.min_by_key(|(_, rest)| rest.len());
        nearest.map_or_else(|| path.to_owned(), |(original, rest)| format!("{original}{rest}"))
    }
}

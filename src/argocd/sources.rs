//! An app's sources in canonical form, so that every copy of them in an Application compares equal.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::SimilarApps;
use super::wire::{Sync, Text};
use crate::model::{App, PinKey, Sources, Target};
use crate::quote::scrub;

/// Reads the many copies in one Application, parsing each text once and keeping each value once.
pub struct Reader<'a> {
    texts: Vec<(Vec<&'a str>, Arc<Sources>)>,
    sources: Vec<Arc<Sources>>,
    revisions: Vec<Arc<[String]>>,
}

impl<'a> Reader<'a> {
    pub fn new(SimilarApps { previous, latest }: SimilarApps<'_>) -> Self {
        fn targets(app: &App) -> impl Iterator<Item = &Target> {
            let operation = app.operation.as_ref().and_then(|op| op.target.as_ref());
            let last_sync = app.last_sync.as_ref().map(|sync| &sync.target);
            [app.comparison.target.as_ref(), operation, last_sync].into_iter().flatten()
        }
        let own = previous.map(|app| app.sources.clone());
        Self {
            texts: Vec::new(),
            sources: own
                .into_iter()
                .chain(previous.into_iter().flat_map(targets).map(|target| target.sources.clone()))
                .collect(),
            revisions: latest
                .into_iter()
                .chain(previous)
                .flat_map(targets)
                .map(|target| target.revisions.clone())
                .collect(),
        }
    }

    /// The spec's sources. As for Argo CD, `sources` wins over `source`.
    pub fn spec(&mut self, source: Option<&'a RawValue>, sources: &[&'a RawValue]) -> Option<Arc<Sources>> {
        let spec = self.read(source, sources, false)?;
        self.sources.insert(0, spec.clone());
        Some(spec)
    }

    /// The one source that stands for a spec which lists none.
    pub fn derived(&mut self, source: &Value) -> Option<Arc<Sources>> {
        let spec = self.parse(&[&source.to_string()], false, false)?;
        self.sources.insert(0, spec.clone());
        Some(spec)
    }

    /// A copy of them in the status.
    pub fn copy(&mut self, source: Option<&'a RawValue>, sources: &[&'a RawValue]) -> Option<Arc<Sources>> {
        self.read(source, sources, true)
    }

    /// `None` unless every source has a revision.
    pub fn target(&mut self, sources: Arc<Sources>, revision: &Text<'_>, revisions: &[Text<'_>]) -> Option<Target> {
        let given = if sources.is_multiple() { revisions } else { std::slice::from_ref(revision) };
        if given.len() != sources.keys().len() || given.iter().any(|revision| revision.is_empty()) {
            return None;
        }
        let given = || given.iter().map(|revision| &**revision);
        let known = self.revisions.iter().find(|known| known.iter().map(String::as_str).eq(given()));
        let revisions = known.cloned().unwrap_or_else(|| given().map(str::to_owned).collect());
        self.revisions.push(revisions.clone());
        Some(Target { sources, revisions })
    }

    pub fn target_of(&mut self, sync: &Sync<'a>) -> Option<Target> {
        let sources = self.copy(sync.source, &sync.sources)?;
        self.target(sources, &sync.revision, &sync.revisions)
    }

    fn read(&mut self, source: Option<&'a RawValue>, sources: &[&'a RawValue], is_copy: bool) -> Option<Arc<Sources>> {
        let multiple = !sources.is_empty();
        let texts: Vec<_> =
            if multiple { sources.iter().map(|source| source.get()).collect() } else { vec![source?.get()] };
        let parsed = self.texts.iter().find(|(known, read)| *known == texts && read.is_multiple() == multiple);
        if let Some((_, read)) = parsed {
            return Some(read.clone());
        }
        let read = self.parse(&texts, multiple, is_copy)?;
        self.texts.push((texts, read.clone()));
        Some(read)
    }

    fn parse(&mut self, texts: &[&str], multiple: bool, is_copy: bool) -> Option<Arc<Sources>> {
        let alike = || self.sources.iter().filter(|known| known.is_multiple() == multiple);
        // The API server sorts keys and Argo CD drops what is empty, so most texts are canonical already.
        let written = format!("[{}]", texts.join(","));
        let mut plain = alike().take_while(|known| !known.json().contains(":null"));
        if let Some(known) = plain.find(|known| known.json() == written) {
            return Some(known.clone());
        }
        let values: Vec<_> = texts.iter().map(|text| canonical(text)).collect::<Option<_>>()?;
        let json = serde_json::to_string(&values).ok()?;
        let known = alike().find(|known| known.json() == json || is_copy && same_but_for_nulls(known.json(), &json));
        if let Some(known) = known {
            return Some(known.clone());
        }
        let text = |source: &Value, key| source.get(key).and_then(Value::as_str).unwrap_or("").to_owned();
        let keys = values.iter().map(|source| PinKey {
            repository: scrub(&text(source, "repoURL")),
            chart: text(source, "chart"),
            target_revision: text(source, "targetRevision"),
            tag_prefix: text(source, "tagPrefix"),
            ..PinKey::default()
        });
        let has_ref = values.iter().any(|source| source.get("ref").is_some());
        let read = Arc::new(Sources::new(json, multiple, has_ref, keys.collect()));
        self.sources.push(read.clone());
        Some(read)
    }
}

/// `None` for the empty source that Argo CD writes where there is none.
fn canonical(text: &str) -> Option<Value> {
    let mut source: Value = serde_json::from_str(text).ok()?;
    drop_empty(&mut source, "");
    source.sort_all_objects();
    source.get("repoURL")?.as_str()?;
    Some(source)
}

/// Drops what Go's `omitempty` and Argo CD's normalization would. `parent` is the key of `value`.
fn drop_empty(value: &mut Value, parent: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_empty(item, parent)),
        Value::Object(fields) => fields.retain(|key, field| match (parent, key.as_str()) {
            _ if field.is_null() => false,
            // Here an empty value means something, or the CRD requires it.
            ("helm", "valuesObject")
            | ("plugin", "parameters")
            | ("env" | "extVars" | "tlas", "name" | "value")
            | ("commonLabels" | "commonAnnotations" | "options", _) => field != &Value::Array(Vec::new()),
            ("", "plugin") => {
                drop_empty(field, key);
                true
            }
            _ => {
                drop_empty(field, key);
                !is_empty(field)
            }
        }),
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

/// A null among Helm values removes a default, so the spec's must be kept. But Argo CD writes the
/// status by merge patch, which loses them.
fn same_but_for_nulls(known: &str, copy: &str) -> bool {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(drop_nulls);
            }
            _ => {}
        }
    }
    let without_nulls = |json| {
        let mut value = serde_json::from_str(json).unwrap_or_default();
        drop_nulls(&mut value);
        value
    };
    known.contains(":null") && without_nulls(known) == without_nulls(copy)
}

//! One look at an app's workloads, each with the object that it drives, its revisions and its pods.
//!
//! It is pure: the objects come from a [`Shelf`], which the controller fills from watches and the
//! simulation from its models.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::api::strategy::Batches;
use crate::model::{ObjectRef, Reading, Time, Workload, WorkloadAction};

use super::history::Past;
use super::kinds::{self, Reference, Subject};
use super::member::Failure;
use super::object::{Fields, Object, Write, collection_path, escape};
use super::ownership::Owner;

/// All that a reading depends on, apart from the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub owner: Owner,
    /// The UID of the rollout that asks.
    pub rollout: String,
    /// What the Application lists.
    pub objects: Arc<[ObjectRef]>,
    pub batches: Batches,
}

/// Some objects of one kind in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub namespace: String,
    pub selector: Selector,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Selector {
    Name(String),
    /// As in a URL, before it is escaped.
    Labels(String),
}

pub trait Shelf {
    /// `None` if it has not been fetched. Each object has its `apiVersion` and `kind`.
    fn list(&self, source: &Source) -> Option<Result<Vec<Arc<Value>>, Failure>>;
}

#[derive(Default)]
pub struct Survey {
    subjects: Vec<Subject>,
    strays: Vec<Subject>,
    missing: Vec<ObjectRef>,
    notes: Vec<String>,
    /// Something could not be read, so nothing can be said of the app.
    error: Option<String>,
    /// Everything that it asked the shelf for.
    pub sources: Vec<Source>,
    /// The shelf lacks some of those. With them, it may ask for more.
    pub is_partial: bool,
}

/// Why an object is not in the survey.
enum Omission {
    Unfetched,
    /// It is not echelon's to drive.
    Note(String),
    Missing(String),
    /// Another object stands for it.
    Silent,
    Error(String),
}

impl Source {
    /// The URL path that lists it, with a query.
    pub fn path(&self) -> String {
        let query = match &self.selector {
            Selector::Name(name) => format!("fieldSelector={}", escape(&format!("metadata.name={name}"))),
            Selector::Labels(labels) => format!("labelSelector={}", escape(labels)),
        };
        format!("{}?{query}", collection_path(self.api_version, self.kind, &self.namespace))
    }

    /// Drops what no survey reads, since a workload may have thousands of pods.
    pub fn trim(&self, object: &mut Value) {
        let mut keep = |pointer, keys: &[&str]| {
            if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
                fields.retain(|key, _| keys.contains(&key.as_str()));
            }
        };
        if self.kind == POD {
            keep("/metadata", &["name", "uid", "resourceVersion", "labels", "ownerReferences", "deletionTimestamp"]);
            keep("/status", &["phase", "conditions"]);
            let image = |container: &Value| serde_json::json!({"image": container["image"]});
            let containers = Vec::from_iter(object.items("/spec/containers").iter().map(image));
            object.as_object_mut().map(|pod| pod.insert("spec".into(), serde_json::json!({"containers": containers})));
        } else if !matches!(self.selector, Selector::Name(_)) {
            object.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
        }
    }
}

const POD: &str = "Pod";

impl Survey {
    pub fn take(question: &Question, shelf: &impl Shelf) -> Self {
        let mut surveyor = Surveyor { shelf, question, driven: HashSet::new(), survey: Self::default() };
        // In this order, a kind that drives others comes before them.
        let mut objects = Vec::from_iter(question.objects.iter());
        objects.sort();
        for id in objects {
            let subject = surveyor.subject(id);
            let survey = &mut surveyor.survey;
            match subject {
                Ok((subject, None)) => survey.subjects.push(subject),
                Ok((subject, Some(note))) => {
                    survey.notes.extend(Some(note).filter(|note| !note.is_empty()));
                    survey.strays.push(subject);
                }
                Err(Omission::Unfetched) => survey.is_partial = true,
                Err(Omission::Silent) => {}
                Err(Omission::Note(note)) => survey.notes.push(note),
                Err(Omission::Missing(note)) => {
                    survey.missing.push(id.clone());
                    survey.notes.push(note);
                }
                Err(Omission::Error(problem)) => _ = survey.error.get_or_insert(problem),
            }
        }
        surveyor.survey
    }

    /// The caller says when it was read and how the writes stand. `known` is from its last reading that worked.
    pub fn reading(&self, now: Time, known: &[Workload]) -> Reading {
        if self.error.is_some() {
            return Reading { read_error: self.error.clone(), ..Reading::default() };
        }
        let describe = |subject: &Subject| {
            let new = subject.workload(now);
            let place = |it: &Workload| (it.state(), it.progress.step);
            let is_same =
                |old: &&Workload| (&old.object, &old.template, place(old)) == (&new.object, &new.template, place(&new));
            Workload { since: known.iter().find(is_same).map_or(now, |old| old.since), ..new }
        };
        Reading {
            workloads: self.subjects.iter().map(describe).collect(),
            strays: self.strays.iter().map(|stray| stray.workload(Time::UNIX_EPOCH)).collect(),
            missing: self.missing.clone(),
            notes: self.notes.clone(),
            ..Reading::default()
        }
    }

    pub fn write_for(&self, action: &WorkloadAction) -> Result<Option<Write>, String> {
        let mut subjects =
            self.subjects.iter().chain(&self.strays).filter(|_| self.error.is_none() && !self.is_partial);
        let subject = subjects.find(|subject| subject.own.id == action.object);
        subject.map_or(Ok(None), |subject| subject.write_for(&action.template, &action.verb))
    }
}

struct Surveyor<'a, S> {
    shelf: &'a S,
    question: &'a Question,
    /// Objects that belong under another, even if that one is left alone.
    driven: HashSet<ObjectRef>,
    survey: Survey,
}

impl<S: Shelf> Surveyor<'_, S> {
    /// With a reason, which may be empty, if it is to be left alone but for its marks.
    fn subject(&mut self, id: &ObjectRef) -> Result<(Subject, Option<String>), Omission> {
        let (Question { owner, rollout, batches, .. }, kind) = (self.question, kinds::behaviour(id.kind));
        let own = self.fetch(id)?;
        let is_driven = self.driven.contains(id);
        let mut aside = if is_driven { Some(String::new()) } else { kinds::stands_aside(&own) };
        let referred = match kind.reference(&own).filter(|_| aside.is_none()) {
            Some(reference) => Some(self.referred(id, &reference)?),
            None => None,
        };
        aside = aside.or_else(|| [&own].into_iter().chain(&referred).find_map(|object| owner.may_drive(object).err()));
        match aside {
            _ if kinds::is_marked_by(&own, rollout) => {}
            Some(_) if is_driven => return Err(Omission::Silent),
            Some(note) => return Err(Omission::Note(note)),
            None => {}
        }
        let mut subject = Subject::new(own, referred, batches, rollout);
        let (keeper, history_kind) = (subject.keeper(), subject.keeper_kind().history_kind());
        let source = |api_version, kind| Source {
            api_version,
            kind,
            namespace: keeper.id.namespace.clone(),
            selector: Selector::Labels(selector(&subject)),
        };
        let what = |objects| format!("the {objects} of {id}");
        let history = self.list(source("apps/v1", history_kind), || what("revisions"));
        let pods = self.list(source("v1", POD), || what("pods"));
        subject.learn(history?.unwrap_or_default().into_iter().map(Past), pods?.unwrap_or_default());
        Ok((subject, aside))
    }

    fn referred(&mut self, driver: &ObjectRef, reference: &Reference) -> Result<Object, Omission> {
        let Reference { api_version, kind, name } = reference;
        let (group, _) = api_version.split_once('/').unwrap_or_default();
        let at = |kind| ObjectRef { kind, namespace: driver.namespace.clone(), name: name.clone() };
        let Some(id) = kinds::of(group, kind).map(at).filter(|id| self.question.objects.contains(id)) else {
            return Err(Omission::Note(format!(
                "{driver} is left alone, since {kind:?} {name:?} is no workload of Application {}: \
                 keep both in one Application, or step it yourself",
                self.question.owner.app
            )));
        };
        let object = self.fetch(&id)?;
        // A claim that is older than the driver must be seen through, and released, before the driver can do anything.
        if kinds::is_claimed(&object) {
            return Err(Omission::Silent);
        }
        self.driven.insert(id);
        Ok(object)
    }

    /// In the first of its versions that the cluster serves.
    fn fetch(&mut self, id: &ObjectRef) -> Result<Object, Omission> {
        for &api_version in id.kind.api_versions {
            let (namespace, selector) = (id.namespace.clone(), Selector::Name(id.name.clone()));
            let source = Source { api_version, kind: id.kind.kind, namespace, selector };
            if let Some(mut found) = self.list(source, || id.to_string())? {
                let app = &self.question.owner.app;
                let missing = || Omission::Missing(format!("{id} does not exist: a sync of {app} creates it"));
                return Ok(Object { id: id.clone(), api_version, json: found.pop().ok_or_else(missing)? });
            }
        }
        Err(Omission::Missing(format!(
            "{id} cannot exist, since {} is not served: install its CRD and its controller",
            id.kind.api_versions.join(" or ")
        )))
    }

    /// `None` if the cluster does not serve it.
    fn list(&mut self, source: Source, what: impl FnOnce() -> String) -> Result<Option<Vec<Arc<Value>>>, Omission> {
        let listed = self.shelf.list(&source);
        if !self.survey.sources.contains(&source) {
            self.survey.sources.push(source);
        }
        match listed.ok_or(Omission::Unfetched)? {
            Ok(objects) => Ok(Some(objects)),
            Err(Failure::NotServed) => Ok(None),
            Err(failure) => Err(Omission::Error(format!("cannot read {}: {failure}", what()))),
        }
    }
}

/// It may match more than the workload's own, which owner references then tell apart.
fn selector(subject: &Subject) -> String {
    let labels = [subject.keeper(), subject.holder()].map(|object| object.at("/spec/selector/matchLabels").as_object());
    let labels = labels.into_iter().flatten().next().into_iter().flatten();
    Vec::from_iter(labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)))).join(",")
}

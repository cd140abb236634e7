//! One look at an app's workloads: fetches them, and pairs each with the object that it drives.

use std::collections::HashSet;
use std::sync::Arc;

use crate::api::value::Budget;
use crate::model::{ObjectRef, Time, Workload, WorkloadAction, WorkloadKind, WorkloadVerb};

use super::history;
use super::kinds::{self, Kind, Reference, Subject};
use super::member::{Failure, Member};
use super::object::{Object, Write, collection_path, escape};
use super::ownership::Owner;

/// All that a reading depends on, apart from the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub owner: Owner,
    /// The UID of the rollout that asks.
    pub rollout: String,
    /// What the Application lists.
    pub objects: Arc<[ObjectRef]>,
    pub batches: Vec<Budget>,
    pub revisions: bool,
}

#[derive(Default)]
pub struct Survey {
    subjects: Vec<Subject>,
    pub notes: Vec<String>,
}

/// Why an object is not in the survey.
enum Omission {
    /// It is not echelon's to drive.
    Note(String),
    /// It could not be read, so nothing can be said of the app.
    Error(String),
}

impl Survey {
    pub async fn take(member: &Member, question: &Question) -> Result<Self, String> {
        let mut surveyor = Surveyor { member, question, driven: HashSet::new() };
        let mut survey = Self::default();
        // In this order, a kind that drives others comes before them.
        let mut objects = question.objects.to_vec();
        objects.sort();
        for id in &objects {
            let Some(kind) = kinds::of(id.kind).filter(|_| !surveyor.driven.contains(id)) else {
                continue;
            };
            match surveyor.subject(kind, id).await {
                Ok(subject) => survey.subjects.push(subject),
                Err(Omission::Note(note)) => survey.notes.push(note),
                Err(Omission::Error(problem)) => return Err(problem),
            }
        }
        Ok(survey)
    }

    pub fn workloads(&self, now: Time) -> Vec<Workload> {
        let subjects = self.subjects.iter();
        subjects.map(|subject| subject.workload(now)).collect()
    }

    /// Removes the mark of each suspension that someone else has lifted, which would otherwise make
    /// their next one pass for echelon's.
    pub fn lapsed_suspensions(&self, app: &str) -> Vec<WorkloadAction> {
        let lapsed = self.subjects.iter().filter(|subject| subject.has_lapsed_suspension());
        let resume = |subject: &Subject| WorkloadAction {
            app: app.to_owned(),
            object: subject.own.id.clone(),
            template: subject.kind.template(subject),
            verb: WorkloadVerb::Resume,
        };
        lapsed.map(resume).collect()
    }

    pub fn write_for(&self, action: &WorkloadAction) -> Result<Option<Write>, String> {
        let mut subjects = self.subjects.iter();
        let subject = subjects.find(|subject| subject.own.id == action.object);
        subject.map_or(Ok(None), |subject| subject.write_for(&action.template, &action.verb))
    }
}

struct Surveyor<'a> {
    member: &'a Member,
    question: &'a Question,
    /// Objects that belong under another, even if that one is left alone.
    driven: HashSet<ObjectRef>,
}

impl Surveyor<'_> {
    async fn subject(&mut self, kind: &'static dyn Kind, id: &ObjectRef) -> Result<Subject, Omission> {
        let owner = &self.question.owner;
        let own = self.fetch(id, kind.name(), kind.api_versions()).await?;
        if let Some(note) = kind.stands_aside(&own) {
            return Err(Omission::Note(note));
        }
        let referred = match kind.reference(&own) {
            Some(reference) => Some(self.referred(id, &reference).await?),
            None => None,
        };
        for object in [&own].into_iter().chain(&referred) {
            owner.may_drive(object).map_err(Omission::Note)?;
        }
        let mut subject = Subject {
            kind,
            own,
            referred,
            history: Vec::new(),
            batches: self.question.batches.clone(),
            rollout: self.question.rollout.clone(),
        };
        if self.question.revisions {
            let keeper = kind.history_keeper(&subject);
            let list = self.member.get(&history::list_path(keeper)).await;
            let list =
                list.map_err(|failure| Omission::Error(format!("cannot list the revisions of {id}: {failure}")))?;
            subject.history = history::read(keeper, &list);
        }
        Ok(subject)
    }

    async fn referred(&mut self, driver: &ObjectRef, reference: &Reference) -> Result<Object, Omission> {
        let Reference { api_version, kind, name } = reference;
        let (group, _) = api_version.split_once('/').unwrap_or_default();
        let id = WorkloadKind::of(group, kind).map(|kind| ObjectRef {
            kind,
            namespace: driver.namespace.clone(),
            name: name.clone(),
        });
        let Some(id) = id.filter(|id| self.question.objects.contains(id)) else {
            return Err(Omission::Note(format!(
                "{driver} is left alone, since {kind:?} {name:?} is no workload of Application {}: \
                 keep both in one Application, or step it yourself",
                self.question.owner.app
            )));
        };
        let object = self.fetch(&id, kind, &[api_version]).await;
        // A claim that is older than the driver must still be seen through, and released.
        if !object.as_ref().is_ok_and(kinds::is_claimed) {
            self.driven.insert(id);
        }
        object
    }

    /// In the first of `api_versions` that the cluster serves.
    async fn fetch(&self, id: &ObjectRef, kind: &str, api_versions: &[&str]) -> Result<Object, Omission> {
        for api_version in api_versions {
            let collection = collection_path(api_version, kind, &id.namespace);
            let path = format!("{collection}/{}", escape(&id.name));
            return match self.member.get(&path).await {
                Ok(json) => Ok(Object { id: id.clone(), path, json }),
                Err(Failure::NotServed) => continue,
                Err(Failure::NotFound) => Err(Omission::Note(format!(
                    "{id} does not exist: a sync of {} creates it",
                    self.question.owner.app
                ))),
                Err(failure) => Err(Omission::Error(format!("cannot read {id}: {failure}"))),
            };
        }
        Err(Omission::Note(format!(
            "{id} cannot exist, since {} is not served: install its CRD and its controller",
            api_versions.join(" or ")
        )))
    }
}

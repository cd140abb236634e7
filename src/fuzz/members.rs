//! What is read from a member cluster, and the secret that leads there.

use std::sync::Arc;

use serde_json::Value;

use super::Tried;
use crate::api::strategy::Batches;
use crate::api::value::Budget;
use crate::model::WorkloadVerb::*;
use crate::model::{ObjectRef, Time, WorkloadAction};
use crate::workloads::{Failure, Owner, Question, Selector, Shelf, Source, Survey, kinds, read_cluster_config};

struct Cluster {
    objects: Vec<Value>,
    /// It drops what the controller drops before it keeps an object.
    trims: bool,
}

impl Shelf for Cluster {
    fn list(&self, source: &Source) -> Option<Result<Vec<Arc<Value>>, Failure>> {
        let is_listed = |object: &&Value| {
            let is_named = match &source.selector {
                Selector::Name(name) => object["metadata"]["name"] == **name,
                Selector::Labels(_) => true,
            };
            is_named && object["kind"] == source.kind && object["apiVersion"] == source.api_version
        };
        let mut listed = Vec::from_iter(self.objects.iter().filter(is_listed).cloned());
        listed.iter_mut().filter(|_| self.trims).for_each(|object| source.trim(object));
        Some(Ok(listed.into_iter().map(Arc::new).collect()))
    }
}

/// A list of the objects of the app `web`. Trimming them changes no reading. Every write goes to one of the app's own
/// objects under a resourceVersion, and none is made for a template that has gone.
pub fn workloads(json: &str) -> Tried {
    let objects: Vec<Value> = serde_json::from_str(json).ok()?;
    let general = vec![Budget::Count(1), Budget::Percent(50), Budget::Percent(100)];
    let question = Question {
        owner: Owner::new("web", "argocd", "argocd"),
        rollout: "r-1".to_owned(),
        objects: objects.iter().filter_map(as_workload).collect(),
        batches: Batches { general, ..Batches::default() },
    };
    let [whole, survey] =
        [false, true].map(|trims| Survey::take(&question, &Cluster { objects: objects.clone(), trims }));
    let now = Time::from_timestamp(1_800_000_000, 0)?;
    let reading = survey.reading(now, &[]);
    assert_eq!(reading, whole.reading(now, &[]));

    let mut writes = 0;
    for workload in reading.workloads.iter().chain(&reading.strays) {
        let undos = workload.revisions.iter().map(|revision| Undo { to: revision.template.clone() });
        let steps = [Approve { step: workload.progress.step }, SkipSteps, HoldPause, Retry, Finish];
        for verb in undos.chain(steps).chain([Suspend, Resume, Claim, Release, Disown, Mend]) {
            let write_for = |template: &str| {
                let (object, template, verb) = (workload.object.clone(), template.to_owned(), verb.clone());
                survey.write_for(&WorkloadAction { app: "web".to_owned(), object, template, verb }).ok().flatten()
            };
            if matches!(verb, Approve { .. } | SkipSteps | Retry | Finish) {
                assert_eq!(write_for("one that has gone"), None);
            }
            let Some(write) = write_for(&workload.template) else { continue };
            assert!(question.objects.contains(&write.object), "{write:?}");
            assert!(write.patch["metadata"]["resourceVersion"].is_string(), "{write:?}");
            writes += 1;
        }
    }
    (writes > 0).then_some(())
}

fn as_workload(object: &Value) -> Option<ObjectRef> {
    let (group, _) = object["apiVersion"].as_str()?.split_once('/')?;
    let kind = kinds::of(group, object["kind"].as_str()?)?;
    Some(ObjectRef { kind, namespace: "shop".to_owned(), name: object["metadata"]["name"].as_str()?.to_owned() })
}

/// A cluster secret's `config`. The case of its keys does not decide which settings it has.
pub fn cluster_config(json: &str) -> Tried {
    let keys = |config: &Value| {
        let tls = &config["tlsClientConfig"];
        [config, tls].map(|part| Vec::from_iter(part.as_object().into_iter().flatten().map(|(key, _)| key.clone())))
    };
    let config = read_cluster_config(json).ok()?;
    let in_lower_case = read_cluster_config(&config.to_string().to_ascii_lowercase()).ok()?;
    assert_eq!(keys(&in_lower_case), keys(&config));
    Some(())
}

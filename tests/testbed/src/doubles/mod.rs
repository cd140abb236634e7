//! Doubles of the controllers of Kruise Rollouts, CloneSets and Argo Rollouts.
//!
//! What each controller decides is in [`model`], which the simulation runs too. The files here read
//! its objects from the member's real API server, and write back what a pass has changed.

mod analysis;
mod argo_rollout;
mod clone_set;
mod kruise_rollout;
pub mod manifests;
mod member;
#[path = "../../../../src/sim/doubles/mod.rs"]
pub mod model;
mod replica_sets;
mod webhook;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use chrono::Utc;
use futures::future::join_all;
use futures::{StreamExt, stream};

use self::member::{Member, name, namespace};
use self::model::Time;
use crate::json_api::{DEPLOYMENT, POD, STATEFUL_SET, Seen};
use crate::{Bed, Kind, Task, argocd};

pub const ARGO_ROLLOUT: Kind = Kind("argoproj.io/v1alpha1", "Rollout");
pub const CLONE_SET: Kind = Kind("apps.kruise.io/v1alpha1", "CloneSet");
pub const KRUISE_ROLLOUT: Kind = Kind("rollouts.kruise.io/v1beta1", "Rollout");
pub const REPLICA_SET: Kind = Kind("apps/v1", "ReplicaSet");

const CRDS: [(&str, &str); 3] = [
    ("argo-rollout.yaml", include_str!("../../crds/argo-rollout.yaml")),
    ("kruise-cloneset.yaml", include_str!("../../crds/kruise-cloneset.yaml")),
    ("kruise-rollout.yaml", include_str!("../../crds/kruise-rollout.yaml")),
];

/// A pass that fails is made again after this long, unless a change brings it sooner.
const RETRY: chrono::TimeDelta = chrono::TimeDelta::seconds(1);

pub struct Doubles {
    _tasks: Vec<Task>,
}

impl Doubles {
    /// Installs the CRDs too, which must be there before Argo CD meets a cluster that uses them.
    pub async fn start(bed: &Bed) -> Result<Self> {
        let api = bed.member.api.clone();
        for (file, minimal) in CRDS {
            let real = argocd::upstream_crd(file)?;
            api.install_crds(real.as_deref().unwrap_or(minimal)).await?;
        }
        api.install_crds(include_str!("../../crds/argo-analysis-template.yaml")).await?;
        let member = Member::new(api);
        let tasks = vec![
            webhook::start(&bed.member, member.clone()).await?,
            Task::spawn(control(member.clone(), ARGO_ROLLOUT, &[REPLICA_SET, DEPLOYMENT])),
            Task::spawn(control(member.clone(), CLONE_SET, &[POD])),
            Task::spawn(control(member, KRUISE_ROLLOUT, &[DEPLOYMENT, CLONE_SET, STATEFUL_SET, REPLICA_SET])),
        ];
        Ok(Self { _tasks: tasks })
    }
}

/// Reconciles each object of `kind` when it or an `other` in its namespace changes, and when its last pass asked to.
async fn control(member: Member, kind: Kind<'static>, others: &'static [Kind<'static>]) {
    let watches = [&kind].into_iter().chain(others).map(|&watched| {
        let changes = member.api.watch(watched, "");
        changes.map(move |seen| (watched == kind, seen)).boxed()
    });
    let mut changes = stream::select_all(watches.collect::<Vec<_>>()).ready_chunks(256);
    let mut alarms: BTreeMap<(String, String), Option<Time>> = BTreeMap::new();
    loop {
        let first = alarms.values().flatten().min().map(|time| (*time - Utc::now()).to_std().unwrap_or_default());
        let batch = tokio::select! {
            batch = changes.next() => batch.unwrap_or_default(),
            () = tokio::time::sleep(first.unwrap_or_default()), if first.is_some() => Vec::new(),
        };
        let mut stirred = BTreeSet::new();
        for (is_own, seen) in batch {
            let (Seen::Applied(object) | Seen::Deleted(object)) = &seen;
            let key = (namespace(object).to_owned(), name(object).to_owned());
            stirred.insert(key.0.clone());
            match seen {
                _ if !is_own => {}
                Seen::Deleted(_) => drop(alarms.remove(&key)),
                Seen::Applied(_) => drop(alarms.insert(key, None)),
            }
        }
        let now = Utc::now();
        let due =
            alarms.iter_mut().filter(|(key, alarm)| stirred.contains(&key.0) || alarm.is_some_and(|at| at <= now));
        let member = &member;
        let passes = due.map(|((namespace, name), alarm)| async move {
            *alarm = reconcile(member, kind, namespace, name).await.unwrap_or_else(|error| {
                if !format!("{error:#}").contains("has been modified") {
                    eprintln!("the double for {kind:?}: {error:#}");
                }
                Some(now + RETRY)
            });
        });
        join_all(passes.collect::<Vec<_>>()).await;
    }
}

/// Returns when to make the next pass at the latest.
async fn reconcile(member: &Member, kind: Kind<'_>, namespace: &str, name: &str) -> Result<Option<Time>> {
    let Some(old) = member.api.find(kind, namespace, name).await? else {
        return Ok(None);
    };
    let mut new = old.clone();
    let alarm = match kind {
        ARGO_ROLLOUT => argo_rollout::reconcile(member, &mut new).await?,
        CLONE_SET => clone_set::reconcile(member, &mut new).await.map(|()| None)?,
        _ => kruise_rollout::reconcile(member, &mut new).await?,
    };
    member.store(&old, &new).await?;
    Ok(alarm)
}

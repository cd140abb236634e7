//! The fleet of `--fleet FILE`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::proposal::Proposal;
use crate::argocd::{self, Fleet};
use crate::cli::files;
use crate::model::Clusters;

const SECRET_TYPE: &str = "/metadata/labels/argocd.argoproj.io~1secret-type";

impl Proposal {
    /// Cluster secrets, Applications, and optionally ApplicationSets, AppProjects and rollouts. Other kinds are passed over.
    pub fn read_fleet(&self, path: &Path) -> Result<Fleet> {
        let (mut apps, mut clusters, mut sets, mut projects) =
            (Vec::<Arc<_>>::new(), Vec::new(), BTreeMap::new(), Vec::new());
        let (mut rollouts, mut elsewhere) = (Vec::new(), None);
        files::read_fleet(path, |document| {
            let json = || document.value.to_string();
            let is_near = document.is_near(self.document.namespace());
            match (document.group(), document.kind()) {
                ("argoproj.io", "Application") if is_near => {
                    apps.push(Arc::new(argocd::app(&json(), argocd::SimilarApps::default())))
                }
                ("argoproj.io", "Application") => elsewhere = document.namespace().map(str::to_owned),
                ("argoproj.io", "ApplicationSet") if is_near => {
                    sets.extend([(document.name().to_owned(), argocd::app_set(&json()))])
                }
                ("echelon.dev", "ProgressiveRollout") if is_near => rollouts.push(document.value.clone()),
                ("argoproj.io", "AppProject") => projects.push(argocd::project(&json())),
                ("", "Secret") if document.value.pointer(SECRET_TYPE).is_some_and(|kind| kind == "cluster") => {
                    clusters.push(Arc::new(argocd::cluster(&json())));
                }
                _ => {}
            }
        })?;
        let file = path.display();
        match elsewhere {
            _ if !apps.is_empty() => {}
            Some(theirs) => bail!(
                "{file} has no Applications in the rollout's namespace, {}, and has some in {theirs}",
                self.document.namespace().unwrap_or_default()
            ),
            None => bail!(
                "{file} has no Applications: it must hold the Applications and cluster secrets, which need only their labels, `name` and `server`"
            ),
        }
        apps.sort_by(|a, b| a.name.cmp(&b.name));
        apps.dedup_by(|a, b| a.name == b.name);
        Ok(Fleet {
            apps,
            clusters: Clusters::new(clusters),
            sets,
            rollouts,
            projects: argocd::projects(projects.iter(), &[]),
        })
    }
}

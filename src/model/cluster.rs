//! Argo CD's clusters and projects.

use std::collections::HashMap;
use std::sync::Arc;

use crate::api::selector::Labels;

use super::Destination;

pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
const IN_CLUSTER_NAME: &str = "in-cluster";

/// A cluster secret, without its credentials.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    /// The name that Argo CD shows, or else the secret's.
    pub name: String,
    /// Empty for the in-cluster destination when it has none.
    pub secret: String,
    /// Without a trailing slash.
    pub server: String,
    pub labels: Labels,
    pub annotations: Labels,
    /// Why its apps must wait, and the cure.
    pub problem: Option<String>,
}

/// Every cluster, in order of name, and indexed by destination.
#[derive(Debug, Default)]
pub struct Clusters {
    all: Vec<Arc<Cluster>>,
    by_server: HashMap<String, usize>,
    by_name: HashMap<String, usize>,
}

impl Clusters {
    /// Adds the in-cluster destination if no secret describes it, and marks secrets that share a server.
    pub fn new(clusters: impl IntoIterator<Item = Arc<Cluster>>) -> Self {
        let mut all: Vec<_> = clusters.into_iter().collect();
        if all.iter().all(|cluster| cluster.server != IN_CLUSTER_SERVER) {
            let (name, server) = (IN_CLUSTER_NAME.to_owned(), IN_CLUSTER_SERVER.to_owned());
            all.push(Arc::new(Cluster { name, server, ..Cluster::default() }));
        }
        all.sort_by(|a, b| (&a.name, &a.secret).cmp(&(&b.name, &b.secret)));
        let mut index = Self::default();
        for mut cluster in all {
            let position = index.all.len();
            index.by_name.entry(cluster.name.clone()).or_insert(position);
            if !cluster.server.is_empty() {
                let first = *index.by_server.entry(cluster.server.clone()).or_insert(position);
                if let Some(twin) = index.all.get_mut(first) {
                    let problem = format!(
                        "cluster secrets {} and {} have the same server, so Argo CD may use either: delete one",
                        twin.secret, cluster.secret
                    );
                    Arc::make_mut(twin).problem = Some(problem.clone());
                    Arc::make_mut(&mut cluster).problem = Some(problem);
                }
            }
            index.all.push(cluster);
        }
        index
    }

    pub fn all(&self) -> &[Arc<Cluster>] {
        &self.all
    }

    /// The cluster that an app goes to, and its position in [`Self::all`].
    pub fn find(&self, destination: &Destination) -> Option<(usize, &Arc<Cluster>)> {
        let position = match destination.server.as_str() {
            "" => self.by_name.get(&destination.name),
            server => self.by_server.get(server),
        };
        position.and_then(|&position| Some((position, self.all.get(position)?)))
    }
}

/// An AppProject's sync windows, those of its global projects included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Project {
    pub name: String,
    pub windows: Vec<ProjectWindow>,
}

/// As written in the AppProject.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProjectWindow {
    pub kind: String,
    pub schedule: String,
    pub duration: String,
    pub time_zone: String,
    pub applications: Vec<String>,
    pub namespaces: Vec<String>,
    pub clusters: Vec<String>,
    pub manual_sync: bool,
    pub and_operator: bool,
}

//! Argo CD's rules for a member cluster: how it marks an app's objects, and as whom it writes to them.

use std::collections::HashMap;

use super::project::{AppProject, ServiceAccount, lineages};
use super::settings::{Impersonation, Settings, Tracking};
use crate::model::{App, Cluster, glob};

/// Argo CD refuses a service account with one of these in its name.
const NOT_IN_A_NAME: [char; 8] = ['!', '*', '[', ']', '{', '}', '\\', '/'];

#[derive(Debug, Default)]
pub struct Access {
    pub tracking: Tracking,
    impersonation: Impersonation,
    /// By project: its own, and then those of its global projects.
    accounts: HashMap<String, Vec<ServiceAccount>>,
}

/// Whom a write to a member is made as.
#[derive(Clone, Debug, PartialEq)]
pub enum Writer {
    /// Whoever the cluster's secret stands for.
    Cluster,
    /// The user name of a service account, which is impersonated.
    Account(String),
    /// Argo CD would refuse to sync. Holds the reason and the cure.
    Nobody(String),
}

impl Access {
    pub fn new<'a>(projects: impl Iterator<Item = &'a AppProject> + Clone, settings: &Settings) -> Self {
        let accounts = lineages(projects, &settings.global_projects).map(|(name, lineage)| {
            (name.to_owned(), lineage.iter().flat_map(|project| project.accounts.clone()).collect())
        });
        Self {
            tracking: settings.tracking.clone(),
            impersonation: settings.impersonation,
            accounts: accounts.collect(),
        }
    }

    /// As whom Argo CD syncs this app, which lives in `namespace`. The app is `None` once it has been deleted.
    pub fn writer(&self, app: Option<&App>, namespace: &str, cluster: &Cluster) -> Writer {
        match (self.impersonation, app) {
            (Impersonation::Off, _) => Writer::Cluster,
            (_, Some(app)) => self.account(app, namespace, &cluster.server).unwrap_or_else(|problem| {
                Writer::Nobody(format!("Argo CD impersonates, and AppProject {} {problem}", app.project))
            }),
            (_, None) => Writer::Nobody(
                "Argo CD impersonates, and without the Application no service account is known: \
                 restore it, or remove the echelon.dev annotations yourself"
                    .to_owned(),
            ),
        }
    }

    /// The first entry that matches decides. An error ends the sentence "AppProject shop ".
    fn account(&self, app: &App, namespace: &str, server: &str) -> Result<Writer, String> {
        let destination = app.destination.namespace.as_str();
        let matches = |pattern: &str, text| {
            let problem = || format!("has the malformed pattern {pattern:?} in destinationServiceAccounts: correct it");
            glob::try_match(pattern, text).ok_or_else(problem)
        };
        for account in self.accounts.get(&*app.project).ok_or("does not exist: create it")? {
            if [matches(&account.server, server)?, matches(&account.namespace, destination)?] != [true; 2] {
                continue;
            }
            let name = &account.name;
            if name.trim().is_empty() || name.contains(NOT_IN_A_NAME) || name.contains(char::is_control) {
                return Err(format!("has the malformed defaultServiceAccount {name:?}: correct it"));
            }
            let home = if destination.is_empty() { namespace } else { destination };
            return Ok(Writer::Account(match name.contains(':') {
                true => format!("system:serviceaccount:{name}"),
                false => format!("system:serviceaccount:{home}:{name}"),
            }));
        }
        match self.impersonation {
            Impersonation::Enforced => Err(format!(
                "names no service account for namespace {destination:?} of this cluster: \
                 add one to its destinationServiceAccounts"
            )),
            _ => Ok(Writer::Cluster),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::argocd::{app, project, settings};

    const ENABLED: &str = "application.sync.impersonation.enabled";

    /// For an app in `team`, of the project `shop`, which inherits from `base`.
    fn writer(mut data: Value, namespace: &str, accounts: &[[&str; 3]]) -> String {
        let project = |name: &str, accounts: &[[&str; 3]]| {
            let entry = |[server, namespace, name]: &[&str; 3]| json!({"server": server, "namespace": namespace, "defaultServiceAccount": name});
            let spec = json!({"destinationServiceAccounts": Vec::from_iter(accounts.iter().map(entry))});
            project(&json!({"metadata": {"name": name}, "spec": spec}).to_string())
        };
        let projects = [project("shop", accounts), project("base", &[["*", "shared", "inherited"]])];
        data["globalProjects"] = "- projectName: base".into();
        let access = Access::new(projects.iter(), &settings(&json!({"data": data}).to_string()));
        let spec = json!({"project": "shop", "destination": {"name": "eu", "namespace": namespace}});
        let app = app(&json!({"metadata": {"name": "web"}, "spec": spec}).to_string(), Default::default());
        let cluster = Cluster { server: "https://eu.test".into(), ..Cluster::default() };
        format!("{:?}", access.writer(Some(&app), "team", &cluster))
    }

    #[test]
    fn the_account_is_the_one_that_argo_cd_would_sync_as() {
        let any = ["*", "*", "any"];
        let cases: [(_, _, &[_], _); _] = [
            ("it lives at the destination", "web", &[any], "serviceaccount:web:any"),
            ("or else beside the app", "", &[any], "serviceaccount:team:any"),
            ("or where it says", "web", &[["*", "*", "ops:deployer"]], "serviceaccount:ops:deployer"),
            ("the first match wins", "web", &[["https://e?.*", "w*", "first"], any], "web:first"),
            ("the server must match, not the name", "web", &[["eu", "*", "first"], any], "web:any"),
            ("and the namespace", "web", &[["*", "", "first"], any], "web:any"),
            ("a global project's are inherited", "shared", &[], "shared:inherited"),
            ("and come last", "shared", &[any], "shared:any"),
            ("no match is refused", "web", &[["*", "api", "first"]], "add one to its destinationServiceAccounts"),
            ("so is a broken pattern", "web", &[["other", "[", "first"], any], "malformed pattern"),
            ("and a broken name", "web", &[["*", "*", "a*"], any], "malformed defaultServiceAccount"),
            ("and none", "web", &[["*", "*", " "], any], "malformed defaultServiceAccount"),
        ];
        for (rule, namespace, accounts, want) in cases {
            let writer = writer(json!({ENABLED: "true"}), namespace, accounts);
            assert!(writer.contains(want), "{rule}: {writer}");
        }
    }

    #[test]
    fn argocd_cm_says_whether_an_account_is_used_and_whether_one_is_needed() {
        let any = [["*", "*", "any"]];
        assert_eq!(writer(json!({}), "web", &any), "Cluster");
        assert_eq!(writer(json!({ENABLED: "True"}), "web", &any), "Cluster");
        let optional = json!({ENABLED: "true", "application.sync.impersonation.enforced": "false"});
        assert_eq!(writer(optional.clone(), "web", &[]), "Cluster");
        assert!(writer(optional, "web", &any).contains("web:any"));
    }
}

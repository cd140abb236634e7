//! Asks the API server whether echelon may do all that it will have to, before a release needs it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::clients::Clients;
use super::fitness::{Finding, Fitness};
use super::leader::Leadership;
use crate::hub::ALL_NAMESPACES;

/// An API group, a resource and its verbs.
type Rule = (&'static str, &'static str, &'static str);

const IN_ARGOCD_NAMESPACE: [Rule; 2] =
    [("", "secrets", "get list watch"), ("argoproj.io", "appprojects", "list watch")];

const BESIDE_ROLLOUTS: [Rule; 11] = [
    ("echelon.dev", "progressiverollouts", "get list watch patch"),
    ("echelon.dev", "progressiverollouts/status", "update"),
    ("echelon.dev", "rolloutpolicies", "list watch"),
    ("echelon.dev", "rolloutbudgets", "list watch"),
    ("echelon.dev", "rolloutbudgets/status", "update"),
    ("echelon.dev", "rolloutnotifiers", "get list watch"),
    ("echelon.dev", "rolloutnotifiers/status", "update"),
    ("argoproj.io", "applications", "list watch patch"),
    ("argoproj.io", "applicationsets", "list watch"),
    ("apps", "controllerrevisions", "get list create delete"),
    ("events.k8s.io", "events", "create"),
];

const LEASE: Rule = ("coordination.k8s.io", "leases", "get update");
/// RBAC cannot limit `create` to a name.
const NEW_LEASE: Rule = ("coordination.k8s.io", "leases", "create");

const WHILE_STANDING_BY: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Permission {
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
    namespace: String,
    name: Option<String>,
}

/// `namespaces` are those that hold rollouts. What only some rollouts need, such as a check's
/// Secret, is left to their status.
pub fn needed(argocd_namespace: &str, namespaces: &[String], lease: Option<&str>) -> Vec<Permission> {
    let mut needed = Vec::new();
    let mut add = |(group, resource, verbs): Rule, namespace: &str, name: Option<&str>| {
        needed.extend(verbs.split(' ').map(|verb| Permission {
            verb,
            group,
            resource,
            namespace: namespace.to_owned(),
            name: name.map(String::from),
        }));
    };
    for rule in IN_ARGOCD_NAMESPACE {
        add(rule, argocd_namespace, None);
    }
    for namespace in namespaces {
        for rule in BESIDE_ROLLOUTS {
            add(rule, namespace, None);
        }
    }
    if lease.is_some() {
        add(NEW_LEASE, argocd_namespace, None);
        add(LEASE, argocd_namespace, lease);
    }
    needed
}

pub fn watch(
    clients: Clients,
    needed: Vec<Permission>,
    leadership: Leadership,
    fitness: &Fitness,
) -> impl Future<Output = ()> + use<> {
    let Clients { client, doubts, .. } = clients;
    fitness.require(
        "permissions",
        move || look(client.clone(), needed.clone()),
        move || until_in_doubt(doubts.permissions.clone(), leadership.clone()),
    )
}

/// A leader learns of a lost permission by being refused. A standby writes nothing, so it has to ask.
async fn until_in_doubt(forbidden: Arc<Notify>, leadership: Leadership) {
    while timeout(WHILE_STANDING_BY, forbidden.notified()).await.is_err() && leadership.holds() {}
}

async fn look(client: Client, needed: Vec<Permission>) -> Finding {
    let client = &client;
    let reviews = stream::iter(needed).map(|permission| async move {
        let allowed = permission.is_allowed(client).await?;
        Ok::<_, kube::Error>((!allowed).then(|| permission.to_string()))
    });
    let unknown = |why: &dyn fmt::Display| {
        Finding::Unknown(format!("cannot ask the API server for echelon's permissions: {why}"))
    };
    match timeout(PATIENCE, reviews.buffered(8).try_collect::<Vec<_>>()).await {
        Ok(Ok(answers)) => match answers.into_iter().flatten().collect::<Vec<_>>().join("; ").as_str() {
            "" => Finding::Met,
            missing => Finding::Unmet(format!(
                "echelon's service account lacks permission to {missing}; grant that, or upgrade the chart's roles"
            )),
        },
        Ok(Err(error)) => unknown(&error),
        Err(_) => unknown(&"no answer"),
    }
}

impl Permission {
    async fn is_allowed(&self, client: &Client) -> kube::Result<bool> {
        let mut path = self.resource.split('/').map(String::from);
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(ResourceAttributes {
                    verb: Some(self.verb.into()),
                    group: Some(self.group.into()),
                    resource: path.next(),
                    subresource: path.next(),
                    namespace: Some(self.namespace.clone()).filter(|namespace| namespace != ALL_NAMESPACES),
                    name: self.name.clone(),
                    ..Default::default()
                }),
                ..Default::default()
            },
            ..Default::default()
        };
        let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, " ({})", self.group)?;
        }
        match self.namespace.as_str() {
            ALL_NAMESPACES => write!(f, " in all namespaces"),
            namespace => write!(f, " in namespace {namespace}"),
        }
    }
}

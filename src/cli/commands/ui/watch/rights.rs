//! Which requests the user may make of one rollout. It decides only which buttons show: the API server judges each request.

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;

use crate::api::request::Signature;
use crate::cli::client::{Session, rollouts};
use crate::cli::commands::act::delivery;
use crate::cli::commands::act::request::Request;
use crate::cli::commands::ui::order::Action;
use crate::hub::Kind;
use crate::view::Rollout;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rights(pub Vec<Action>);

impl Rights {
    pub fn allow(&self, action: Action) -> bool {
        self.0.contains(&action)
    }

    pub async fn find(session: &Session, rollout: &Rollout) -> Result<Self> {
        match tokio::try_join!(may(session, rollout, "patch"), may(session, rollout, "update"))? {
            (false, _) => return Ok(Self::default()),
            (true, true) => return Ok(Self(Action::all().collect())),
            // An approver. Only the admission policy knows their verbs, and a dry run is the way to ask it.
            (true, false) => {}
        }
        let signature = Signature { by: delivery::whoami(session).await, reason: None, id: Some("trial".to_owned()) };
        let allowed = try_join_all(Action::all().map(async |action| {
            let request = match action {
                Action::Ask(verb) => Request::lasting(verb, None, ""),
                Action::Resume => Request::resume(None),
            };
            let annotations = request.annotations(rollout.run_number(), &signature);
            anyhow::Ok(rollouts::may_annotate(session, rollout, &annotations).await?.then_some(action))
        }));
        Ok(Self(allowed.await?.into_iter().flatten().collect()))
    }
}

async fn may(session: &Session, rollout: &Rollout, verb: &str) -> Result<bool> {
    let attributes = ResourceAttributes {
        group: Some(Kind::ROLLOUT.group.to_owned()),
        resource: Some(Kind::ROLLOUT.plural.to_owned()),
        namespace: Some(rollout.namespace.clone()),
        name: Some(rollout.name.clone()),
        verb: Some(verb.to_owned()),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let (params, question) = (PostParams::default(), SelfSubjectAccessReview { spec, ..Default::default() });
    let api = Api::<SelfSubjectAccessReview>::all(session.client.clone());
    let review = session.call("ask what you may do", api.create(&params, &question)).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

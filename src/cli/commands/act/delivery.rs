//! Stores a request without overwriting another. Each verb has one annotation, so requests take turns.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::Api;
use kube::api::PostParams;
use tokio::time::{Instant, sleep, timeout_at};

use super::answer::Sent;
use super::flags::RequestFlags;
use super::request::Request;
use crate::api::request::Signature;
use crate::cli::client::rollouts::Version;
use crate::cli::client::{RolloutWatch, Session};
use crate::cli::exit::{Exit, ExitError};
use crate::cli::output;
use crate::view::Rollout;

/// The controller's writes of the status conflict too, and a busy run makes several a second.
const CONFLICTS: usize = 100;
const LONGEST_BACKOFF_MS: u64 = 100;

/// The user's name, as the API server knows it. If it will not say, the request is sent without a name.
pub async fn whoami(session: &Session) -> Option<String> {
    let api = Api::<SelfSubjectReview>::all(session.client.clone());
    let (params, question) = (PostParams::default(), SelfSubjectReview::default());
    let review = session.call("ask who you are", api.create(&params, &question));
    review.await.ok()?.status?.user_info?.username
}

pub async fn store(
    session: &Session,
    rollout: &Rollout,
    request: Request,
    by: Option<String>,
    flags: &RequestFlags,
) -> Result<Sent> {
    let signature = Signature { by, reason: flags.reason.clone(), id: Some(format!("{:016x}", fastrand::u64(..))) };
    let (deadline, mut conflicts) = (Instant::now() + flags.patience(), 0);
    while conflicts < CONFLICTS {
        let newest = Version::newest(session, rollout).await?;
        request.check(&newest.rollout)?;
        if let Some(obstacle) = request.obstacle(&newest.rollout) {
            output::remark(format!("Waiting for {obstacle}."));
            let Ok(cleared) = timeout_at(deadline, until_clear(session, rollout, &request)).await else {
                bail!(ExitError(Exit::TimedOut, gave_up(&newest.rollout, &request, &obstacle)));
            };
            cleared?;
        } else if newest.annotate(session, &request.annotations(newest.rollout.run_number(), &signature)).await? {
            return Ok(Sent::new(RolloutWatch::new(session, rollout), request.annotation(), signature.id, flags));
        } else {
            conflicts += 1;
            sleep(Duration::from_millis(fastrand::u64(..LONGEST_BACKOFF_MS))).await;
        }
    }
    bail!("rollout {} changed under each of {CONFLICTS} writes, so this request is not stored: try again", rollout.name)
}

async fn until_clear(session: &Session, rollout: &Rollout, request: &Request) -> Result<()> {
    let mut watch = RolloutWatch::new(session, rollout);
    while request.obstacle(&watch.changed().await?).is_some() {}
    Ok(())
}

fn gave_up(rollout: &Rollout, request: &Request, obstacle: &str) -> String {
    let (name, namespace, key) = (&rollout.name, &rollout.namespace, request.annotation());
    format!(
        "gave up waiting for {obstacle}, so this request is not stored: check that the controller is running. `kubectl annotate progressiverollout {name} -n {namespace} {key}-` withdraws a request that has no answer"
    )
}

//! Follows one rollout through a watch.

use anyhow::{Result, bail};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};

use super::connect::Session;
use super::rollouts::api;
use crate::view::{RawRollout, Rollout};

/// Every version of one rollout, beginning with the present one.
pub struct RolloutWatch {
    session: Session,
    name: String,
    uid: String,
    /// The list under way has held the rollout.
    listed: bool,
    events: BoxStream<'static, watcher::Result<Event<RawRollout>>>,
}

pub enum Update {
    Changed(Box<Rollout>),
    /// The watch has broken, and will be tried again.
    Interrupted(anyhow::Error),
}

impl RolloutWatch {
    pub fn new(session: &Session, rollout: &Rollout) -> Self {
        let only = watcher::Config::default().fields(&format!("metadata.name={}", rollout.name));
        let events = watcher(api(session, Some(&rollout.namespace)), only);
        Self {
            session: session.clone(),
            name: rollout.name.clone(),
            uid: rollout.uid.clone(),
            listed: false,
            events: events.default_backoff().boxed(),
        }
    }

    /// Fails if the rollout is deleted or may not be watched. Safe to cancel.
    pub async fn next(&mut self) -> Result<Update> {
        while let Some(event) = self.events.next().await {
            match event {
                Ok(Event::Init) => self.listed = false,
                Ok(Event::InitDone) if self.listed => {}
                Ok(Event::Apply(raw) | Event::InitApply(raw)) if raw.metadata.uid.as_ref() == Some(&self.uid) => {
                    self.listed = true;
                    return Ok(Update::Changed(Box::new(raw.into())));
                }
                Ok(_) => break,
                Err(error) => {
                    let doing = format!("watch rollout {}", self.name);
                    return interruption(&self.session, &doing, error).map(Update::Interrupted);
                }
            }
        }
        bail!("rollout {} has been deleted", self.name)
    }

    /// The next version, however long the API server is away.
    pub async fn changed(&mut self) -> Result<Rollout> {
        loop {
            if let Update::Changed(rollout) = self.next().await? {
                return Ok(*rollout);
            }
        }
    }
}

/// Explains a watch's error: `Ok` if trying again may help, `Err` if not.
fn interruption(session: &Session, doing: &str, error: watcher::Error) -> Result<anyhow::Error> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let error = match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
        WatchError(status) => kube::Error::Api(status),
        other => return Ok(other.into()),
    };
    match &error {
        kube::Error::Api(status) if matches!(status.code, 401 | 403 | 404) => Err(session.explain(doing, &error)),
        _ => Ok(session.explain(doing, &error)),
    }
}

//! What is read only when a screen needs it: rosters, Applications, and who the user is and what they may do.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use tokio::sync::Semaphore;

use super::board::Entry;
use super::lookup::Lookup;
use super::rights::Rights;
use crate::cli::client::Session;
use crate::cli::client::fleet::{self, Forbidden, RosterCache};
use crate::cli::commands::act::delivery;
use crate::quote::excerpt;
use crate::task::off_thread;
use crate::view::{Holding, Running};

const CALLS_AT_ONCE: usize = 16;
const AFTER_A_FAILURE: Duration = Duration::from_secs(3);
/// How long a change of the user's roles may take to show.
const ROLES_HOLD: Duration = Duration::from_secs(60);
/// An app's health changes without a word in the rollout's status.
const APPS_HOLD: Duration = Duration::from_secs(10);
const FOR_GOOD: Duration = Duration::from_secs(86_400);
const CLUSTERS_REMEMBERED: usize = 64;

/// A rollout's clusters in order of name, or why they cannot be read.
pub type Clusters = Result<Vec<Holding>, String>;
type Apps = Result<Vec<Running>, String>;

/// Those of one rollout, through all its versions.
#[derive(Default)]
pub struct Lookups {
    rosters: tokio::sync::Mutex<RosterCache>,
    clusters: Lookup<Clusters>,
    rights: Lookup<Result<Rights, String>>,
    apps: Mutex<HashMap<String, Arc<Lookup<Apps>>>>,
}

pub struct Reader {
    session: Session,
    turns: Arc<Semaphore>,
    user: Lookup<Option<String>>,
}

impl Reader {
    pub fn new(session: Session) -> Self {
        Self { session, turns: Arc::new(Semaphore::new(CALLS_AT_ONCE)), user: Lookup::default() }
    }

    pub async fn user(&self) -> Option<String> {
        let session = self.session.clone();
        let ask = || async move {
            let name = delivery::whoami(&session).await;
            let holds = if name.is_some() { FOR_GOOD } else { ROLES_HOLD };
            (name, holds)
        };
        (*self.user.get(0, ask).await?).clone()
    }

    pub async fn clusters(&self, entry: &Arc<Entry>) -> Option<Arc<Clusters>> {
        let ask = || {
            let (session, entry) = (self.session.clone(), entry.clone());
            self.in_turn(FOR_GOOD, async move {
                let run_apps = entry.lookups.rosters.lock().await.run_apps(&session, &entry.rollout).await?;
                Ok(off_thread(move || Holding::all(&run_apps, &entry.rollout.status)).await)
            })
        };
        entry.lookups.clusters.get(entry.version, ask).await
    }

    pub async fn rights(&self, entry: &Arc<Entry>) -> Option<Rights> {
        let ask = || {
            let (session, entry) = (self.session.clone(), entry.clone());
            self.in_turn(ROLES_HOLD, async move { Rights::find(&session, &entry.rollout).await })
        };
        (*entry.lookups.rights.get(0, ask).await?).clone().ok()
    }

    /// What Argo CD says of the rollout's apps in one cluster.
    pub async fn apps(&self, entry: &Entry, holding: &Holding) -> Option<Arc<Apps>> {
        let lookup = {
            let mut all = entry.lookups.apps.lock().unwrap_or_else(PoisonError::into_inner);
            if all.len() > CLUSTERS_REMEMBERED {
                all.clear();
            }
            all.entry(holding.cluster.name.clone()).or_default().clone()
        };
        let mut question = DefaultHasher::new();
        (holding.cluster.state.words(), &holding.apps).hash(&mut question);
        let ask = || {
            let (session, namespace, apps) =
                (self.session.clone(), entry.rollout.namespace.clone(), holding.apps.clone());
            self.in_turn(APPS_HOLD, async move {
                let read = apps.iter().map(|it| fleet::running_app(&session, &namespace, &it.app));
                Ok(try_join_all(read).await?.into_iter().flatten().collect())
            })
        };
        lookup.get(question.finish(), ask).await
    }

    /// Gives a call's answer, and how long it holds.
    fn in_turn<T, F>(&self, holds: Duration, call: F) -> impl Future<Output = (Result<T, String>, Duration)> + use<T, F>
    where
        F: Future<Output = Result<T>>,
    {
        let turns = self.turns.clone();
        async move {
            let _turn = turns.acquire().await;
            match call.await {
                Ok(answer) => (Ok(answer), holds),
                Err(error) => (
                    Err(excerpt(&format!("{error:#}"))),
                    if error.is::<Forbidden>() { ROLES_HOLD } else { AFTER_A_FAILURE },
                ),
            }
        }
    }
}

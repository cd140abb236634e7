//! Connections to member clusters: one for each cluster, kept only while something holds it.

mod call;
mod config;
mod credentials;
mod events;
mod exec;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use chrono::Utc;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::model::{Cluster, Time};

use self::call::{Caller, DEADLINE};
pub use self::call::{Failure, MAX_OBJECTS};
#[cfg(any(test, fuzzing))]
pub use self::config::read as read_cluster_config;
use self::credentials::ClusterSecret;
pub use self::events::{Event, Events};
use self::exec::Runner;
use super::Settings;
use super::object::{Fields, escape};

/// How soon a rotated secret is noticed while the old credentials still work.
const SECRET_LIFE: Duration = Duration::from_secs(30);
/// How long the apps of a cluster share one failure to connect, before one of them tries again.
const FAILURE_LIFE: Duration = Duration::from_secs(1);
/// Each call that is under way takes a socket. All that one workload needs is listed at once.
const CALLS_AT_ONCE: usize = 6;
const PAGE: usize = 250;
/// In seconds. Renewals are then rare beside the probes, and do not all come together.
const WATCH_LENGTH: Range<u32> = 7200..14_400;

pub struct Pool {
    hub: Caller,
    hub_config: kube::Config,
    argocd_namespace: String,
    runner: Runner,
    may_write: Box<dyn Fn() -> bool + Send + Sync>,
    probe_interval: Duration,
    /// By name, secret and server.
    members: Mutex<HashMap<[String; 3], Weak<Member>>>,
}

impl Pool {
    pub fn new(mut hub_config: kube::Config, settings: Settings) -> kube::Result<Self> {
        hub_config.default_retry = false;
        Ok(Self {
            hub: Caller::new(hub_config.clone().try_into()?, Vec::new()),
            hub_config,
            argocd_namespace: settings.argocd_namespace,
            runner: Runner::new(settings.allowed_commands),
            may_write: settings.may_write,
            probe_interval: settings.probe_interval,
            members: Mutex::default(),
        })
    }

    pub fn argocd_namespace(&self) -> &str {
        &self.argocd_namespace
    }

    pub fn member(self: &Arc<Self>, cluster: &Cluster) -> Arc<Member> {
        let key = [&cluster.name, &cluster.secret, &cluster.server].map(String::clone);
        let mut members = self.members.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(member) = members.get(&key).and_then(Weak::upgrade) {
            return member;
        }
        // Sweeping only when the map would grow keeps the cost of a new member constant.
        if members.len() == members.capacity() {
            members.retain(|_, member| member.strong_count() > 0);
        }
        let member = Arc::new(Member {
            pool: self.clone(),
            name: cluster.name.clone(),
            secret: cluster.secret.clone(),
            link: tokio::sync::Mutex::default(),
            calls: Semaphore::new(CALLS_AT_ONCE),
            probed: Mutex::new(Instant::now()),
        });
        members.insert(key, Arc::downgrade(&member));
        member
    }
}

pub struct Member {
    pool: Arc<Pool>,
    name: String,
    /// Empty for the in-cluster destination when it has none.
    secret: String,
    link: tokio::sync::Mutex<Option<Link>>,
    calls: Semaphore,
    probed: Mutex<Instant>,
}

/// The outcome of the last look at the secret.
struct Link {
    session: Result<Session, String>,
    until: Instant,
}

#[derive(Clone)]
struct Session {
    caller: Caller,
    /// What it was made from.
    secret_data: Arc<Value>,
    /// When the credentials that a command gave should be renewed.
    renew_at: Option<Time>,
}

impl Session {
    fn has_expired(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= Utc::now())
    }
}

impl Member {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A message about this cluster.
    pub fn says(&self, message: &str) -> String {
        format!("cluster {}: {message}", self.name)
    }

    /// When an app that has just had its turn should ask for another. Each app that is followed holds this member once.
    pub fn next_probe(self: &Arc<Self>) -> Instant {
        let apps = u32::try_from(Arc::strong_count(self)).unwrap_or(u32::MAX);
        Instant::now() + self.pool.probe_interval.saturating_mul(apps)
    }

    /// However many apps it has, a cluster gets one probe in each interval. The error says when the next is free.
    pub fn take_probe_turn(&self) -> Result<(), Instant> {
        let mut probed = self.probed.lock().unwrap_or_else(PoisonError::into_inner);
        let (now, free_at) = (Instant::now(), *probed + self.pool.probe_interval);
        (free_at <= now).then(|| *probed = now).ok_or(free_at)
    }

    /// What `keep` makes of each object, and the list's resourceVersion. `path` has a query.
    pub async fn list<T>(&self, path: &str, keep: impl Fn(Value) -> T) -> Result<(Vec<T>, String), Failure> {
        let (mut objects, mut onward) = (Vec::new(), String::new());
        // A server may send a short page, but not for ever.
        for _ in 0..2 * MAX_OBJECTS / PAGE {
            let path = format!("{path}&limit={PAGE}{onward}");
            let mut page = self.call(async |caller| caller.get(&path).await).await?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                objects.extend(items.into_iter().map(&keep));
            }
            match (page.text("/metadata/continue"), page.text("/metadata/resourceVersion")) {
                _ if objects.len() > MAX_OBJECTS => break,
                (_, "") => return Err(Failure::Unreachable("the answer is no list".to_owned())),
                ("", version) => return Ok((objects, version.to_owned())),
                (token, _) => onward = format!("&continue={}", escape(token)),
            }
        }
        Err(Failure::TooMany)
    }

    /// Only the start of a watch has a deadline and takes a turn. It keeps a socket until it is dropped.
    pub async fn watch(&self, path: &str, version: &str) -> Result<Events, Failure> {
        let (version, seconds) = (escape(version), fastrand::u32(WATCH_LENGTH));
        let path =
            format!("{path}&watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={seconds}");
        self.call(async |caller| caller.watch(&path).await).await
    }

    /// Impersonates `account`, if there is one. `stands` is asked last, since credentials and a turn can take seconds.
    pub async fn patch(
        &self,
        path: &str,
        patch: &Value,
        account: Option<&str>,
        stands: impl FnOnce() -> bool,
    ) -> Result<(), Failure> {
        let path = format!("{path}?fieldManager=echelon");
        let write = async |caller: Caller| match ((self.pool.may_write)(), stands()) {
            (true, true) => caller.patch(&path, patch, account).await.map(drop),
            (_, false) => Err(Failure::Withdrawn),
            (false, _) => Err(Failure::NotLeading),
        };
        self.call(write).await
    }

    async fn call<T>(&self, request: impl AsyncFnOnce(Caller) -> Result<T, Failure>) -> Result<T, Failure> {
        let caller = self.caller().await.map_err(Failure::Secret)?;
        let in_turn = async {
            let _turn = self.calls.acquire().await;
            request(caller).await
        };
        let answer = timeout(DEADLINE, in_turn).await.unwrap_or(Err(Failure::Silent));
        if let Err(failure) = &answer {
            self.reconsider(failure).await;
        }
        answer
    }

    /// The secret may have changed, which would explain the failure.
    async fn reconsider(&self, failure: &Failure) {
        let mut link = self.link.lock().await;
        match (failure, link.as_mut()) {
            (Failure::NotFound | Failure::NotServed | Failure::Conflict | Failure::Expired, _) => {}
            (Failure::NotLeading | Failure::Withdrawn, _) | (_, None) => {}
            // A command's credentials can be revoked early, and pooled sockets can all be dead.
            (Failure::Unauthorized | Failure::Silent, _) => *link = None,
            (_, Some(link)) => link.until = Instant::now(),
        }
    }

    async fn caller(&self) -> Result<Caller, String> {
        if self.secret.is_empty() {
            return Ok(self.pool.hub.clone());
        }
        let mut link = self.link.lock().await;
        let session = match link.as_ref() {
            Some(Link { session, until })
                if Instant::now() < *until && !session.as_ref().is_ok_and(Session::has_expired) =>
            {
                session.clone()
            }
            old => {
                let old = old.and_then(|link| link.session.clone().ok());
                let session = self.connect(old.filter(|old| !old.has_expired())).await;
                let life = if session.is_ok() { SECRET_LIFE } else { FAILURE_LIFE };
                *link = Some(Link { session: session.clone(), until: Instant::now() + life });
                session
            }
        };
        session.map(|session| session.caller)
    }

    /// Keeps the `old` session if the secret still says the same, or if the hub cannot tell.
    async fn connect(&self, old: Option<Session>) -> Result<Session, String> {
        let (namespace, name) = (self.pool.argocd_namespace(), &self.secret);
        let path = format!("/api/v1/namespaces/{}/secrets/{}", escape(namespace), escape(name));
        let answer = timeout(DEADLINE, self.pool.hub.get(&path)).await;
        let session = match (answer.unwrap_or(Err(Failure::Silent)), old) {
            (Ok(secret), Some(old)) if *old.secret_data == *secret.at("/data") => Ok(old),
            (Ok(secret), _) => self.open(secret.at("/data")).await,
            (Err(Failure::NotFound), _) => Err("is gone: restore it".to_owned()),
            (Err(_), Some(old)) => Ok(old),
            (Err(Failure::Forbidden(_)), None) => {
                Err(format!("may not be read: allow echelon to get secrets in {namespace}"))
            }
            (Err(_), None) => Err("cannot be read: check the hub's API server".to_owned()),
        };
        session.map_err(|problem| format!("its secret {namespace}/{name} {problem}"))
    }

    async fn open(&self, data: &Value) -> Result<Session, String> {
        let mut secret = ClusterSecret::read(data)?;
        let mut renew_at = None;
        if let Some(provider) = secret.provider() {
            let issued = self.pool.runner.run(&provider).await?;
            renew_at = issued.renew_at(Utc::now());
            secret.adopt(issued);
        }
        let config = secret.client_config(&self.pool.hub_config)?;
        // Without a CA of its own, this reads the system's from disk.
        let built = tokio::task::spawn_blocking(|| kube::Client::try_from(config).ok()).await;
        // The library's own error is left out: it may quote what it could not read.
        let client = built.ok().flatten().ok_or(
            "has a token, certificate or key that cannot be used: \
             check bearerToken and tlsClientConfig",
        )?;
        Ok(Session {
            caller: Caller::new(client, secret.confidential()),
            secret_data: Arc::new(data.clone()),
            renew_at,
        })
    }
}

//! The Secret of a check or a notifier, as headers and an HTTP client. No message here quotes a value from one.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use reqwest::{Certificate, Client, ClientBuilder, redirect};
use tokio::sync::OnceCell;

use super::TIMEOUT;

const LABEL: &str = "echelon.dev/secret-type";

/// A wave of calls costs one read, and a rotated Secret is picked up within this time.
const KEPT_FOR: Duration = Duration::from_secs(5);

/// These would send the request somewhere else, or break it apart.
const RESERVED_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

/// What the Secrets of one [`Keyring`] are for.
#[derive(Clone, Copy)]
pub struct Purpose {
    /// The value of their label.
    pub label: &'static str,
    /// The keys that the caller reads itself, beside those that become headers.
    pub own_keys: &'static [&'static str],
    /// Whether calls honour `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub uses_proxy: bool,
}

pub struct Credentials {
    pub client: Client,
    pub headers: HeaderMap,
    /// Those of the purpose's own keys that the Secret has.
    pub values: BTreeMap<&'static str, String>,
    /// Longest first.
    secrets: Vec<String>,
}

#[derive(Clone)]
pub struct Unusable {
    pub message: String,
    /// It will not pass by itself.
    pub lasting: bool,
}

type Lookup = Result<Arc<Credentials>, Unusable>;
type Recent = HashMap<(String, String), (Instant, Arc<OnceCell<Lookup>>)>;

pub struct Keyring {
    hub: kube::Client,
    purpose: Purpose,
    /// Built on first use, since it reads the system's certificates.
    common_client: OnceCell<Client>,
    recent: Mutex<Recent>,
}

impl Keyring {
    pub fn new(hub: kube::Client, purpose: Purpose) -> Self {
        Self { hub, purpose, common_client: OnceCell::new(), recent: Mutex::default() }
    }

    pub async fn get(&self, namespace: &str, secret: Option<&str>) -> Lookup {
        let Some(name) = secret else {
            return Ok(Arc::new(Credentials::none(self.common_client().await?)));
        };
        let lookup = {
            let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
            recent.retain(|_, (read, _)| read.elapsed() < KEPT_FOR);
            let entry = recent.entry((namespace.to_owned(), name.to_owned()));
            entry.or_insert_with(|| (Instant::now(), Arc::default())).1.clone()
        };
        lookup.get_or_init(|| self.read(namespace, name)).await.clone()
    }

    async fn read(&self, namespace: &str, name: &str) -> Lookup {
        let unusable = |lasting, why: &str| Unusable { message: format!("Secret {namespace}/{name} {why}"), lasting };
        let secrets = Api::<Secret>::namespaced(self.hub.clone(), namespace);
        let secret = match tokio::time::timeout(TIMEOUT, secrets.get_opt(name)).await {
            Ok(Ok(secret)) => secret,
            Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
                return Err(unusable(true, "is forbidden to the controller; let it get Secrets there"));
            }
            _ => return Err(unusable(false, "could not be read from the API server")),
        };
        // One message for both, so that a rollout cannot probe for the names of other Secrets.
        let label = self.purpose.label;
        let secret = secret.filter(|it| it.labels().get(LABEL).is_some_and(|it| it == label));
        let secret =
            secret.ok_or_else(|| unusable(true, &format!("is missing, or lacks the label {LABEL}={label}")))?;
        let credentials = Credentials::from_secret(&secret, self.common_client().await?, self.purpose);
        credentials.map(Arc::new).map_err(|why| unusable(true, &why))
    }

    async fn common_client(&self) -> Result<Client, Unusable> {
        // An image with no certificates can still call plain HTTP.
        let purpose = self.purpose;
        let build = move || builder(purpose).build().or_else(|_| builder(purpose).tls_certs_only([]).build()).ok();
        let client = self
            .common_client
            .get_or_try_init(|| async { tokio::task::spawn_blocking(build).await.ok().flatten().ok_or(()) });
        client
            .await
            .cloned()
            .map_err(|()| Unusable { message: "no HTTP client could be set up".to_owned(), lasting: false })
    }
}

fn builder(purpose: Purpose) -> ClientBuilder {
    let builder = if purpose.uses_proxy { Client::builder() } else { Client::builder().no_proxy() };
    builder
        .redirect(redirect::Policy::none())
        .pool_max_idle_per_host(8)
        .user_agent(concat!("echelon/", env!("CARGO_PKG_VERSION")))
}

impl Credentials {
    fn none(client: Client) -> Self {
        Self { client, headers: HeaderMap::new(), values: BTreeMap::new(), secrets: Vec::new() }
    }

    fn from_secret(secret: &Secret, common_client: Client, purpose: Purpose) -> Result<Self, String> {
        let data = || secret.data.iter().flatten();
        // A file given to `kubectl create secret` usually ends with a newline.
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).to_owned();
        let value = |wanted: &str| data().find(|(key, _)| *key == wanted).map(|(_, it)| text(&it.0));
        let mut this = Self::none(common_client);
        this.values.extend(purpose.own_keys.iter().filter_map(|key| Some((*key, value(key)?))));
        this.secrets.extend(this.values.values().cloned());
        match (value("token"), value("username"), value("password")) {
            (None, None, None) => {}
            (Some(token), None, None) => this.add(AUTHORIZATION, &format!("Bearer {token}"))?,
            (None, Some(username), Some(password)) => {
                let pair = BASE64_STANDARD.encode(format!("{username}:{password}"));
                this.add(AUTHORIZATION, &format!("Basic {pair}"))?;
                this.secrets.push(password);
            }
            _ => return Err("must have either token, or username and password".to_owned()),
        }
        for (key, bytes) in data() {
            if let Some(name) = key.strip_prefix("header.") {
                let name = name.parse::<HeaderName>().ok();
                let name = name.filter(|name| !RESERVED_HEADERS.contains(&name.as_str()));
                this.add(name.ok_or_else(|| format!("may not set {key}; remove it"))?, &text(&bytes.0))?;
            }
        }
        match value("ca.crt") {
            Some(pem) => this.client = trusting(&pem, purpose).ok_or("has a ca.crt that holds no PEM certificate")?,
            None if this.headers.is_empty() && this.values.is_empty() => {
                let own = String::from_iter(purpose.own_keys.iter().map(|key| format!("{key}, ")));
                return Err(format!("has none of the keys {own}token, username, ca.crt and header.NAME"));
            }
            None => {}
        }
        this.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(this)
    }

    fn add(&mut self, name: HeaderName, text: &str) -> Result<(), String> {
        let mut value = HeaderValue::from_str(text)
            .map_err(|_| format!("has a line break or control character in the value for {name}"))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        self.secrets.extend(text.split(' ').next_back().map(str::to_owned));
        self.secrets.push(text.to_owned());
        Ok(())
    }

    /// Values as short as a tenant's "1" are no secret, and would garble every number.
    pub fn redact(&self, text: String) -> String {
        let secrets = self.secrets.iter().filter(|secret| secret.len() >= 4);
        secrets.fold(text, |text, secret| text.replace(secret, "***"))
    }
}

fn trusting(pem: &str, purpose: Purpose) -> Option<Client> {
    let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|it| !it.is_empty())?;
    builder(purpose).tls_certs_only(roots).build().ok()
}

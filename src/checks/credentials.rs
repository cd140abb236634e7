//! A check's Secret, as headers and an HTTP client. No message here quotes a value from one.

use std::collections::HashMap;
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
const LABEL_VALUE: &str = "check";

/// A wave of calls costs one read, and a rotated Secret is picked up within this time.
const KEPT_FOR: Duration = Duration::from_secs(5);

/// These would send the request somewhere else, or break it apart.
const RESERVED_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

pub struct Credentials {
    pub client: Client,
    pub headers: HeaderMap,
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
    /// Built on first use, since it reads the system's certificates.
    common_client: OnceCell<Client>,
    recent: Mutex<Recent>,
}

impl Keyring {
    pub fn new(hub: kube::Client) -> Self {
        Self { hub, common_client: OnceCell::new(), recent: Mutex::default() }
    }

    pub async fn get(&self, namespace: &str, secret: Option<&str>) -> Lookup {
        let Some(name) = secret else {
            let client = self.common_client().await?;
            return Ok(Arc::new(Credentials { client, headers: HeaderMap::new(), secrets: Vec::new() }));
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
        let secret = secret.filter(|it| it.labels().get(LABEL).is_some_and(|it| it == LABEL_VALUE));
        let secret =
            secret.ok_or_else(|| unusable(true, &format!("is missing, or lacks the label {LABEL}={LABEL_VALUE}")))?;
        let credentials = Credentials::from_secret(&secret, self.common_client().await?);
        credentials.map(Arc::new).map_err(|why| unusable(true, &why))
    }

    async fn common_client(&self) -> Result<Client, Unusable> {
        // An image with no certificates can still call plain HTTP.
        let build = || builder().build().or_else(|_| builder().tls_certs_only([]).build()).ok();
        let client = self
            .common_client
            .get_or_try_init(|| async { tokio::task::spawn_blocking(build).await.ok().flatten().ok_or(()) });
        client
            .await
            .cloned()
            .map_err(|()| Unusable { message: "no HTTP client could be set up".to_owned(), lasting: false })
    }
}

fn builder() -> ClientBuilder {
    Client::builder()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .pool_max_idle_per_host(8)
        .user_agent(concat!("echelon/", env!("CARGO_PKG_VERSION")))
}

impl Credentials {
    fn from_secret(secret: &Secret, common_client: Client) -> Result<Self, String> {
        let data = || secret.data.iter().flatten();
        // A file given to `kubectl create secret` usually ends with a newline.
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).to_owned();
        let value = |wanted: &str| data().find(|(key, _)| *key == wanted).map(|(_, it)| text(&it.0));
        let mut this = Self { client: common_client, headers: HeaderMap::new(), secrets: Vec::new() };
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
            Some(pem) => this.client = trusting(&pem).ok_or("has a ca.crt that holds no PEM certificate")?,
            None if this.headers.is_empty() => {
                return Err("has none of the keys token, username, ca.crt and header.NAME".to_owned());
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

fn trusting(pem: &str) -> Option<Client> {
    let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|it| !it.is_empty())?;
    builder().tls_certs_only(roots).build().ok()
}

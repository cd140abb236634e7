//! The API server that holds the rollouts and Argo CD's objects.
//!
//! Objects cross this boundary as JSON text. Each is decoded by itself, so one that is malformed
//! cannot fail a list, and none is ever logged.

use std::fmt;
use std::time::Duration;

use futures::AsyncBufRead;
use http::{Method, header};
use kube::core::Status;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use url::form_urlencoded;

pub const ALL_NAMESPACES: &str = "*";

/// The cure for CRDs that are missing or too old.
pub const APPLY_CRDS: &str = "run `echelon crd | kubectl apply --server-side -f -`";

pub const DEADLINE: Duration = Duration::from_secs(20);
/// A page is held in memory whole, and an Application can be large.
const PAGE_SIZE: &str = "200";
const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// A resource, or the part of it that concerns echelon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub group: &'static str,
    version: &'static str,
    pub plural: &'static str,
    /// A query parameter that narrows every list and watch.
    selector: Option<&'static (&'static str, &'static str)>,
}

impl Kind {
    pub const ROLLOUT: Self = Self::new("echelon.dev", "v1alpha1", "progressiverollouts");
    pub const POLICY: Self = Self::new("echelon.dev", "v1alpha1", "rolloutpolicies");
    pub const BUDGET: Self = Self::new("echelon.dev", "v1alpha1", "rolloutbudgets");
    pub const NOTIFIER: Self = Self::new("echelon.dev", "v1alpha1", "rolloutnotifiers");
    pub const APPLICATION: Self = Self::new("argoproj.io", "v1alpha1", "applications");
    pub const APPLICATION_SET: Self = Self::new("argoproj.io", "v1alpha1", "applicationsets");
    pub const PROJECT: Self = Self::new("argoproj.io", "v1alpha1", "appprojects");
    pub const REVISION: Self = Self::new("apps", "v1", "controllerrevisions");
    pub const EVENT: Self = Self::new("events.k8s.io", "v1", "events");
    pub const LEASE: Self = Self::new("coordination.k8s.io", "v1", "leases");
    pub const CLUSTER_SECRET: Self = Self {
        selector: Some(&("labelSelector", "argocd.argoproj.io/secret-type=cluster")),
        ..Self::new("", "v1", "secrets")
    };
    pub const SETTINGS: Self =
        Self { selector: Some(&("fieldSelector", "metadata.name=argocd-cm")), ..Self::new("", "v1", "configmaps") };

    const fn new(group: &'static str, version: &'static str, plural: &'static str) -> Self {
        Self { group, version, plural, selector: None }
    }

    fn url(self, namespace: &str, tail: &[&str], query: &[(&str, &str)]) -> String {
        let mut url = match self.group {
            "" => format!("/api/{}", self.version),
            group => format!("/apis/{group}/{}", self.version),
        };
        let scope = (namespace != ALL_NAMESPACES).then_some(["namespaces", namespace]);
        for segment in scope.iter().flatten().chain([&self.plural]).chain(tail) {
            url.push('/');
            url.extend(form_urlencoded::byte_serialize(segment.as_bytes()));
        }
        let mut pairs = form_urlencoded::Serializer::new(String::new());
        pairs.extend_pairs(query);
        pairs.extend_pairs(self.selector.filter(|_| tail.is_empty()));
        format!("{url}?{}", pairs.finish())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Patch {
    Merge(Value),
    Json(Value),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {verb} {kind} in namespace {namespace}: {detail}")]
pub struct HubError {
    pub verb: &'static str,
    pub kind: Kind,
    pub namespace: Box<str>,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    pub detail: String,
}

impl HubError {
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// True if the server said no, as opposed to being busy, away or ahead of us.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 405 | 413 | 422))
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }
}

/// One call, as its error will name it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub verb: &'static str,
    pub kind: Kind,
    pub namespace: &'a str,
}

impl Call<'_> {
    pub fn failed(self, code: Option<u16>, detail: impl fmt::Display) -> HubError {
        HubError {
            verb: self.verb,
            kind: self.kind,
            namespace: self.namespace.into(),
            code,
            detail: detail.to_string(),
        }
    }

    pub fn refused(self, status: &Status) -> HubError {
        let detail = match (status.code, self.verb, self.kind.group) {
            (404, "list" | "watch", "echelon.dev") => format!("its CRD is not installed; {APPLY_CRDS}"),
            (404, "list" | "watch", "argoproj.io") => "its CRD is not installed; install Argo CD".to_owned(),
            // These may come from a proxy, with any body or none.
            (code @ (429 | 503 | 504), ..) => {
                format!("the API server is busy or away (HTTP {code}: {})", crate::quote::excerpt(&status.message))
            }
            _ => status.message.clone(),
        };
        self.failed(Some(status.code), detail)
    }

    async fn finish<T>(self, reply: impl Future<Output = kube::Result<T>>) -> Result<T, HubError> {
        let silent =
            |cause: &dyn fmt::Display| self.failed(None, format_args!("the API server does not answer ({cause})"));
        match tokio::time::timeout(DEADLINE, reply).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(kube::Error::Api(status))) => Err(self.refused(&status)),
            Ok(Err(error)) => Err(silent(&crate::quote::cause(&error))),
            Err(_) => Err(silent(&format_args!("waited {DEADLINE:?}"))),
        }
    }
}

/// Every call has a deadline.
#[derive(Clone)]
pub struct Hub {
    client: kube::Client,
}

impl Hub {
    pub fn new(client: kube::Client) -> Self {
        Self { client }
    }

    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<String>, HubError> {
        let request = request(Method::GET, kind.url(namespace, &[name], &[]));
        match self.send("get", kind, namespace, request, Vec::new()).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Hands over each object, a page at a time, and returns the list's resourceVersion.
    pub async fn list(&self, kind: Kind, namespace: &str, each: impl FnMut(&str)) -> Result<String, HubError> {
        self.pages(kind, namespace, JSON, None, each).await
    }

    /// As [`Self::list`], for only the metadata of the objects that have a label.
    pub async fn list_metadata(
        &self,
        kind: Kind,
        namespace: &str,
        label: &str,
        each: impl FnMut(&str),
    ) -> Result<String, HubError> {
        self.pages(kind, namespace, METADATA_LIST, Some(label), each).await
    }

    /// The resourceVersion that a list would have now.
    pub async fn position(&self, kind: Kind, namespace: &str) -> Result<String, HubError> {
        let call = Call { verb: "list", kind, namespace };
        let url = kind.url(namespace, &[], &[("limit", "1")]);
        let request = request(Method::GET, url).header(header::ACCEPT, METADATA_LIST);
        let text = self.send(call.verb, kind, namespace, request, Vec::new()).await?;
        Ok(Page::decode(&text, call)?.metadata.resource_version)
    }

    /// The OpenAPI v3 document of the kind's group and version.
    pub async fn openapi(&self, kind: Kind) -> Result<String, HubError> {
        let url = format!("/openapi/v3/apis/{}/{}", kind.group, kind.version);
        self.send("get", kind, ALL_NAMESPACES, request(Method::GET, url).header(header::ACCEPT, JSON), Vec::new()).await
    }

    /// The changes after `version`, one event a line, until the server ends the watch.
    pub async fn watch(
        &self,
        kind: Kind,
        namespace: &str,
        version: &str,
        length: Duration,
    ) -> Result<impl AsyncBufRead + use<>, HubError> {
        let seconds = length.as_secs().to_string();
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds),
        ];
        let call = Call { verb: "watch", kind, namespace };
        let request = request(Method::GET, kind.url(namespace, &[], &query)).body(Vec::new());
        let request = request.map_err(|error| call.failed(None, error))?;
        call.finish(self.client.request_stream(request)).await
    }

    pub async fn create(&self, kind: Kind, namespace: &str, object: &Value) -> Result<String, HubError> {
        let request = write(Method::POST, kind.url(namespace, &[], WRITER), JSON);
        self.send("create", kind, namespace, request, object.to_string().into()).await
    }

    pub async fn patch(&self, kind: Kind, namespace: &str, name: &str, patch: &Patch) -> Result<String, HubError> {
        let (content_type, body) = match patch {
            Patch::Merge(body) => ("application/merge-patch+json", body),
            Patch::Json(body) => ("application/json-patch+json", body),
        };
        let request = write(Method::PATCH, kind.url(namespace, &[name], WRITER), content_type);
        self.send("patch", kind, namespace, request, body.to_string().into()).await
    }

    pub async fn update_status(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        object: &Value,
    ) -> Result<String, HubError> {
        let request = write(Method::PUT, kind.url(namespace, &[name, "status"], WRITER), JSON);
        self.send("update", kind, namespace, request, object.to_string().into()).await
    }

    /// Succeeds if the object is gone already.
    pub async fn delete(&self, kind: Kind, namespace: &str, name: &str) -> Result<(), HubError> {
        let request = request(Method::DELETE, kind.url(namespace, &[name], &[]));
        match self.send("delete", kind, namespace, request, Vec::new()).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    async fn pages(
        &self,
        kind: Kind,
        namespace: &str,
        accept: &str,
        label: Option<&str>,
        mut each: impl FnMut(&str),
    ) -> Result<String, HubError> {
        let call = Call { verb: "list", kind, namespace };
        let mut token = String::new();
        loop {
            let mut query = vec![("limit", PAGE_SIZE), ("continue", &token)];
            query.extend(label.map(|label| ("labelSelector", label)));
            let request = request(Method::GET, kind.url(namespace, &[], &query)).header(header::ACCEPT, accept);
            let text = self.send(call.verb, kind, namespace, request, Vec::new()).await?;
            let page = Page::decode(&text, call)?;
            page.items.iter().flatten().for_each(|item| each(item.get()));
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            token = page.metadata.r#continue;
        }
    }

    async fn send(
        &self,
        verb: &'static str,
        kind: Kind,
        namespace: &str,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<String, HubError> {
        let call = Call { verb, kind, namespace };
        let request = request.body(body).map_err(|error| call.failed(None, error))?;
        call.finish(self.client.request_text(request)).await
    }
}

/// The server gives a write up before [`DEADLINE`], since behind a proxy it may never learn that we have.
const WRITER: &[(&str, &str)] = &[("fieldManager", "echelon"), ("timeout", "18s")];

fn request(method: Method, url: String) -> http::request::Builder {
    http::Request::builder().method(method).uri(url)
}

fn write(method: Method, url: String, content_type: &str) -> http::request::Builder {
    request(method, url).header(header::CONTENT_TYPE, content_type)
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl<'a> Page<'a> {
    fn decode(text: &'a str, call: Call<'_>) -> Result<Self, HubError> {
        serde_json::from_str(text).map_err(|_| call.failed(None, "the answer is not a list"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

/// What every object has, whatever else is wrong with it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub namespace: String,
    pub name: String,
    pub resource_version: String,
}

impl Identity {
    pub fn of(json: &str) -> Self {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }
        serde_json::from_str(json).map_or_else(|_| Self::default(), |Object { metadata }| metadata)
    }

    pub fn version(&self) -> u64 {
        version(&self.resource_version)
    }
}

/// Within one resource, a later write has a greater resourceVersion. An object from a file has 0.
pub fn version(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}

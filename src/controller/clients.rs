//! The hub's clients. They count each request, and let only the leader write.

use std::task::{Context, Poll};

use futures::future::{self, BoxFuture, FutureExt};
use http::{Method, Request, Response, StatusCode};
use kube::client::{Body, ClientBuilder};
use kube::{Client, Config};
use tower::layer::layer_fn;
use tower::{BoxError, Service};

use super::fitness::Doubts;
use super::leader::Leadership;
use super::retry;
use crate::telemetry::Metrics;

#[derive(Clone)]
pub struct Clients {
    pub client: Client,
    /// Has connections of its own, so that a busy fleet cannot delay a renewal, and never retries.
    pub lease_client: Client,
    pub doubts: Doubts,
}

impl Clients {
    pub fn connect(mut config: Config, metrics: &Metrics, leadership: &Leadership) -> kube::Result<Self> {
        // kube's retries would run inside the guard: uncounted, and for minutes after the Lease is gone.
        config.default_retry = false;
        let doubts = Doubts::default();
        let guard = layer_fn(|inner| Guard {
            inner,
            metrics: metrics.clone(),
            leadership: leadership.clone(),
            doubts: doubts.clone(),
        });
        let client = || Ok::<_, kube::Error>(ClientBuilder::try_from(config.clone())?.with_layer(&guard).build());
        Ok(Self { client: retry::around(client()?), lease_client: client()?, doubts: doubts.clone() })
    }
}

struct Guard<S> {
    inner: S,
    metrics: Metrics,
    leadership: Leadership,
    doubts: Doubts,
}

impl<S, B> Service<Request<Body>> for Guard<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError>,
    S::Future: Send + 'static,
    B: Send + 'static,
{
    type Response = Response<B>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<B>, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let call = Call::of(&request);
        if call.is_for_the_leader() && !self.leadership.holds() {
            return future::err("this replica does not hold the lease".into()).boxed();
        }
        let mut tally = Tally { call, code: None, metrics: self.metrics.clone() };
        let doubts = self.doubts.clone();
        let note = move |answer: &Result<Response<B>, BoxError>| {
            tally.answered(answer.as_ref().ok().map(Response::status));
            match tally.code {
                Some(StatusCode::FORBIDDEN) => doubts.permissions.notify_one(),
                Some(StatusCode::UNPROCESSABLE_ENTITY) => doubts.crds.notify_one(),
                _ => {}
            }
        };
        self.inner.call(request).inspect(note).boxed()
    }
}

/// Counts a request when it is dropped, which is all that happens to one whose deadline passes.
struct Tally {
    call: Call,
    code: Option<StatusCode>,
    metrics: Metrics,
}

impl Tally {
    fn answered(&mut self, code: Option<StatusCode>) {
        self.code = code;
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let Self { call, code, metrics } = self;
        tracing::trace!(call.verb, call.resource, ?code, "API request");
        metrics.requested(call.verb, &call.resource, *code);
    }
}

/// A request in the words of RBAC.
#[derive(Debug)]
struct Call {
    verb: &'static str,
    resource: String,
}

impl Call {
    fn of<B>(request: &Request<B>) -> Self {
        let segments: Vec<_> = request.uri().path().split('/').collect();
        // A proxy such as Rancher's puts a path of its own in front.
        let root = segments.iter().position(|segment| matches!(*segment, "api" | "apis"));
        let path = match segments.get(root.unwrap_or(0)..).unwrap_or_default() {
            ["api", _version, path @ ..] => path,
            ["apis", _group, _version, path @ ..] => path,
            _ => &[],
        };
        let path = match path {
            ["namespaces", _, path @ ..] if !path.is_empty() => path,
            _ => path,
        };
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let verb = match *request.method() {
            Method::GET if query.any(|pair| pair == "watch=true") => "watch",
            Method::GET if path.len() == 1 => "list",
            Method::GET => "get",
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            _ => "delete",
        };
        let resource = match path {
            [] if segments.contains(&"openapi") => "openapi".to_owned(),
            [resource, _name, subresource] => format!("{resource}/{subresource}"),
            _ => path.first().copied().unwrap_or_default().to_owned(),
        };
        Self { verb, resource }
    }

    fn is_for_the_leader(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch")
            && !matches!(self.resource.as_str(), "leases" | "selfsubjectaccessreviews")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_named_as_rbac_names_it() {
        for (method, uri, want, for_the_leader) in [
            ("GET", "/api/v1/namespaces/argocd/secrets?&limit=500", "list secrets", false),
            ("GET", "/apis/argoproj.io/v1alpha1/applications?&watch=true", "watch applications", false),
            ("GET", "/k8s/clusters/c-1/api/v1/namespaces/api/secrets/apis", "get secrets", false),
            ("GET", "/openapi/v3/apis/echelon.dev/v1alpha1", "get openapi", false),
            ("PATCH", "/apis/a.b/v1/namespaces/n/things/x/status", "patch things/status", true),
            ("DELETE", "/apis/apps/v1/namespaces/n/controllerrevisions/leases", "delete controllerrevisions", true),
            ("PUT", "/apis/coordination.k8s.io/v1/namespaces/n/leases/echelon", "update leases", false),
        ] {
            let call = Call::of(&Request::builder().method(method).uri(uri).body(()).unwrap());
            assert_eq!(format!("{} {}", call.verb, call.resource), want);
            assert_eq!(call.is_for_the_leader(), for_the_leader, "{uri}");
        }
    }

    #[tokio::test]
    async fn a_replica_without_the_lease_reads_but_sends_no_write() {
        let metrics = Metrics::new("default", false).unwrap();
        let mut guard = Guard {
            inner: tower::service_fn(|_| future::ok::<_, BoxError>(Response::new(()))),
            metrics: metrics.clone(),
            leadership: Leadership::contested(),
            doubts: Doubts::default(),
        };
        let request = |method| Request::builder().method(method).uri("/api/v1/secrets/x").body(Body::empty()).unwrap();
        assert!(guard.call(request("GET")).await.is_ok());
        assert!(guard.call(request("PATCH")).await.is_err());
        let text = metrics.render().unwrap();
        assert!(text.contains(r#"{code="200",resource="secrets",verb="get"} 1"#) && !text.contains("patch"), "{text}");
    }
}

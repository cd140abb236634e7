//! Kruise's admission webhooks, after `handleDeployment` and `handleCloneSet`: they hold a new
//! template back in the very write that brings it, and default a CloneSet's partition.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::{Json, Router, routing::post};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{KRUISE_ROLLOUT, REPLICA_SET, name, namespace, number};
use crate::{ApiServer, JsonApi, Task};

pub(super) const IN_PROGRESS: &str = "rollouts.kruise.io/in-progressing";
pub(super) const STABLE_REVISION: &str = "rollouts.kruise.io/stable-revision";
pub(super) const WORKLOAD_TYPE: &str = "rollouts.kruise.io/workload-type";

/// It borrows the API server's own certificate, which is good for loopback.
pub(super) async fn start(server: &ApiServer) -> Result<Task> {
    let pem = std::fs::read(&server.certificate)?;
    let chain = CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(&std::fs::read(server.certificate.with_extension("key"))?)?;
    let provider = CryptoProvider::get_default().context("no TLS provider")?;
    let tls = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    let tcp = TcpListener::bind("127.0.0.1:0").await?;
    let client = json!({"url": format!("https://{}/", tcp.local_addr()?), "caBundle": BASE64.encode(pem)});

    let listener = TlsListener(tcp, Arc::new(tls).into());
    let router = Router::new().route("/", post(review)).with_state(server.api.clone());
    let task = Task::spawn(async move { drop(axum::serve(listener, router).await) });

    let hook = |group: &str, resource: &str, selector: Value| {
        json!({
            "name": format!("{resource}.kruise.example"),
            "clientConfig": client,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "objectSelector": selector,
            "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": [group], "apiVersions": ["*"], "resources": [resource]}],
        })
    };
    let labelled = json!({"matchExpressions": [{"key": WORKLOAD_TYPE, "operator": "Exists"}]});
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "kruise"},
        "webhooks": [hook("apps", "deployments", labelled), hook("apps.kruise.io", "clonesets", json!({}))],
    });
    server.api.apply(&configuration).await?;
    Ok(task)
}

async fn review(State(api): State<JsonApi>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let mut object = request["object"].clone();
    let mutated = mutate(&api, &mut object, &request["oldObject"]).await;
    let patch =
        ["metadata", "spec"].map(|part| json!({"op": "replace", "path": format!("/{part}"), "value": object[part]}));
    Json(json!({
        "apiVersion": review["apiVersion"],
        "kind": review["kind"],
        "response": {
            "uid": request["uid"],
            "allowed": mutated.is_ok(),
            "patchType": "JSONPatch",
            "patch": BASE64.encode(json!(patch).to_string()),
        },
    }))
}

async fn mutate(api: &JsonApi, new: &mut Value, old: &Value) -> Result<()> {
    let is_clone_set = new["kind"] == "CloneSet";
    if is_clone_set && new["spec"]["updateStrategy"]["partition"].is_null() {
        new["spec"]["updateStrategy"]["partition"] = json!(0);
    }
    if old.is_null() || new["metadata"]["labels"][WORKLOAD_TYPE].is_null() {
        return Ok(());
    }
    let rollouts = api.list(KRUISE_ROLLOUT, namespace(new), "").await?;
    let refers = |rollout: &&Value| rollout["spec"]["workloadRef"]["name"] == name(new);
    let Some(rollout) = rollouts.iter().find(refers) else {
        return Ok(());
    };
    if !is_clone_set && new["metadata"]["annotations"][IN_PROGRESS].is_string() {
        new["spec"]["paused"] = json!(true);
        return Ok(());
    }
    if new["spec"]["template"] == old["spec"]["template"] || new["spec"]["replicas"] == 0 {
        return Ok(());
    }
    if is_clone_set {
        new["spec"]["updateStrategy"]["partition"] = json!("100%");
    } else {
        let sets = api.list(REPLICA_SET, namespace(new), "pod-template-hash").await?;
        let Some(stable) = sets.iter().find(|set| number(set, "/spec/replicas") > 0) else {
            return Ok(());
        };
        let hash = &stable["metadata"]["labels"]["pod-template-hash"];
        new["metadata"]["labels"][STABLE_REVISION] = hash.clone();
        new["spec"]["paused"] = json!(true);
    }
    let state = json!({"rolloutName": name(rollout)});
    new["metadata"]["annotations"][IN_PROGRESS] = json!(state.to_string());
    Ok(())
}

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            if let Ok((tcp, address)) = self.0.accept().await
                && tcp.set_nodelay(true).is_ok()
                && let Ok(stream) = self.1.accept(tcp).await
            {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

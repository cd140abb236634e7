//! Serves the doubles of Kruise's admission webhooks to the member's API server.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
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

use super::KRUISE_ROLLOUT;
use super::member::{Member, name, namespace};
use super::model::json::Json as _;
use super::model::kruise_webhook::WORKLOAD_TYPE;
use super::model::{clone_set, kruise_webhook};
use super::replica_sets::ReplicaSets;
use crate::{ApiServer, Task};

/// It borrows the API server's own certificate, which is good for loopback.
pub(super) async fn start(server: &ApiServer, member: Member) -> Result<Task> {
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
    let router = Router::new().route("/", post(review)).with_state(member);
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
        "webhooks": [
            hook("apps", "deployments", labelled.clone()),
            hook("apps", "statefulsets", labelled),
            hook("apps.kruise.io", "clonesets", json!({})),
            hook("rollouts.kruise.io", "rollouts", json!({})),
        ],
    });
    server.api.apply(&configuration).await?;
    Ok(task)
}

async fn review(State(member): State<Member>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let mut object = request["object"].clone();
    let admitted = admit(&member, &mut object, &request["oldObject"]).await;
    let patch =
        ["metadata", "spec"].map(|part| json!({"op": "replace", "path": format!("/{part}"), "value": object[part]}));
    Json(json!({
        "apiVersion": review["apiVersion"],
        "kind": review["kind"],
        "response": {
            "uid": request["uid"],
            "allowed": admitted.is_ok(),
            "status": {"message": admitted.err().map(|refusal| refusal.to_string())},
            "patchType": "JSONPatch",
            "patch": BASE64.encode(json!(patch).to_string()),
        },
    }))
}

async fn admit(member: &Member, new: &mut Value, old: &Value) -> Result<()> {
    match new.text("kind") {
        "Rollout" => return refuse_other_steps(new, old),
        "CloneSet" => clone_set::admit(new),
        _ => {}
    }
    if old.is_null() || new.label(WORKLOAD_TYPE).is_none() {
        return Ok(());
    }
    let rollouts = member.api.list(KRUISE_ROLLOUT, namespace(new), "").await?;
    let refers = |rollout: &&Value| {
        (rollout.text("spec/workloadRef/kind"), rollout.text("spec/workloadRef/name")) == (new.text("kind"), name(new))
    };
    if let Some(rollout) = rollouts.iter().find(refers) {
        kruise_webhook::admit(new, old, rollout, &ReplicaSets::of(member, old).await?.versions);
    }
    Ok(())
}

fn refuse_other_steps(new: &Value, old: &Value) -> Result<()> {
    let steps = |rollout: &Value| ["canary", "blueGreen"].map(|it| rollout["spec"]["strategy"][it].list("steps").len());
    ensure!(old.text("status/phase") != "Progressing" || steps(new) == steps(old), "its steps are immutable");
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

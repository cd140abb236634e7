//! The way into a member cluster: each form of credentials, and each thing that can be wrong.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
use testbed::doubles::ARGO_ROLLOUT;
use testbed::json_api::{APP_PROJECT, CONFIG_MAP, EVENT, SECRET, text};
use testbed::manifests::merged;
use testbed::wait::until;
use testbed::{Echelon, Fleet, NAMESPACE, Task, User};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::prelude::*;
use crate::rollback::ask;
use crate::workloads::mixed::{Mixed, Runs, all_at_once};

const PROXY_LOGIN: &str = "oncall:proxy-password-MARK";

/// Replaces a cluster's credentials, for Argo CD and echelon alike.
async fn set_config(fleet: &Fleet, cluster: &str, config: Value) -> Result<()> {
    let config = merged(json!({"tlsClientConfig": {"insecure": true}}), &config);
    let patch = json!({"stringData": {"config": config.to_string()}});
    fleet.hub().patch(SECRET, NAMESPACE, &fleet.full_name(cluster), &patch).await.map(drop)
}

fn exec_config(token: &str) -> Value {
    let api_version = "client.authentication.k8s.io/v1beta1";
    let credential = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": token}});
    json!({"execProviderConfig": {
        "apiVersion": api_version,
        "command": "sh",
        "args": ["-c", "echo \"$CREDENTIAL\"; echo \"$CREDENTIAL\" >&2", token],
        "env": {"CREDENTIAL": credential.to_string()},
    }})
}

fn encoded(file: &Path) -> Result<String> {
    Ok(BASE64.encode(std::fs::read(file)?))
}

/// An HTTP proxy that demands [`PROXY_LOGIN`], and tunnels to one port whatever it is asked for.
/// Returns its URL and the count of tunnels that were not opened by Go.
async fn start_proxy(target: u16) -> Result<(String, Arc<AtomicUsize>, Task)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{PROXY_LOGIN}@{}", listener.local_addr()?);
    let tunnels = Arc::new(AtomicUsize::new(0));
    let tunnel = move |client: TcpStream, tunnels: Arc<AtomicUsize>| async move {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while client.read_line(&mut head).await? > 2 {}
        anyhow::ensure!(head.contains(&BASE64.encode(PROXY_LOGIN)));
        tunnels.fetch_add(usize::from(!head.contains("Go-http-client")), Ordering::Relaxed);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
        Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await?)
    };
    let counter = tunnels.clone();
    let task = Task::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(tunnel(client, counter.clone()));
        }
    });
    Ok((url, tunnels, task))
}

#[test]
fn every_form_of_credentials_works_stays_secret_and_is_let_go_after_the_run() {
    exclusive(async |test| {
        let names = ["prod-ca", "prod-certificate", "prod-exec", "prod-proxy"];
        let clusters = names.map(|cluster| (cluster, Runs::ArgoBlueGreen));
        let fleet = Mixed::start(test, &clusters, all_at_once(json!({"resume": "Manual"}))).await?;
        let (hub, member) = (&test.bed.hub, &test.bed.member);
        let token = member.token(User::ArgoCd);
        let [certificate, key] = &test.bed.client_certificate;
        let (proxy, tunnels, _proxy) = start_proxy(member.port).await?;
        let verified = json!({"insecure": false, "caData": encoded(&member.certificate)?, "serverName": "kubernetes"});
        let configs = [
            json!({"bearerToken": token, "tlsClientConfig": verified}),
            json!({"tlsClientConfig": {"certData": encoded(certificate)?, "keyData": encoded(key)?}}),
            exec_config(&token),
            json!({"bearerToken": token, "proxyUrl": proxy}),
        ];
        for (cluster, config) in names.iter().zip(&configs) {
            set_config(&fleet, cluster, config.clone()).await?;
        }

        test.echelon().await?.process.kill();
        let (flags, env) = (["--allow-exec-command", "sh"], [("RUST_LOG", "trace")]);
        let echelon = Echelon::spawn(hub, test.binary, &hub.server.kubeconfig(User::Echelon)?, &flags, &env)?;
        fleet.release("v2").await?;
        for cluster in names {
            fleet.until_waits(cluster, 1).await?;
        }
        let urls: Vec<_> = names.iter().map(|name| fleet.port(name).url()).chain([proxy]).collect();
        let connections = || urls.iter().map(|url| echelon.process.connections_to(url)).sum::<usize>();
        assert!(connections() >= names.len());

        // The name in the secret is the one that the certificate is checked against.
        let misnamed = merged(configs[0].clone(), &json!({"tlsClientConfig": {"serverName": "other.invalid"}}));
        set_config(&fleet, "prod-ca", misnamed).await?;
        fleet.port("prod-ca").close().await;
        fleet.port("prod-ca").open().await?;
        fleet.until("the name is refused", |seen| seen.reports("certificate not valid for name")).await?;
        set_config(&fleet, "prod-ca", json!({"bearerToken": "wrong-token-MARK"})).await?;
        fleet.until("the token is refused", |seen| seen.reports("rejects its credentials")).await?;
        set_config(&fleet, "prod-ca", configs[0].clone()).await?;
        fleet.until_waits("prod-ca", 1).await?;
        fleet.refresh(&["prod-ca"]).await?;

        ask(&fleet, "approve", "prod/step/1").await?;
        let seen = fleet.until_all("v2", "Healthy").await?;
        assert!(tunnels.load(Ordering::Relaxed) > 0);
        until("the connections are gone", || connections() == 0).await?;

        let log = echelon.process.log();
        assert!(log.contains("TRACE") || log.contains("DEBUG"), "the log is verbose");
        let statuses = seen.rollout_history().into_iter().map(|change| change.object.to_string());
        let events = json!(fleet.hub().list(EVENT, NAMESPACE, "").await?).to_string();
        let key_line = std::fs::read_to_string(key)?.lines().nth(1).context("no key")?.to_owned();
        let mut secrets = vec!["MARK".to_owned(), token, key_line, encoded(key)?, BASE64.encode(PROXY_LOGIN)];
        for cluster in names {
            let stored = fleet.hub().get(SECRET, NAMESPACE, &fleet.full_name(cluster)).await?;
            secrets.push(text(&stored, "/data/config").to_owned());
        }
        for said in statuses.chain([events, log]) {
            for secret in &secrets {
                assert_eq!(said.lines().find(|line| line.contains(secret)), None);
            }
        }
        Ok(())
    });
}

/// The token of a service account `argocd`, which may do all that Argo CD needs in a cluster, but not write a
/// Rollout's status. It has only these verbs on ReplicaSets.
async fn limited_token(fleet: &Fleet, cluster: &str, verbs: &str) -> Result<String> {
    let resources =
        "pods,configmaps,deployments.apps,clonesets.apps.kruise.io,rollouts.argoproj.io,rollouts.rollouts.kruise.io";
    kubectl(fleet, cluster, "create serviceaccount argocd").await?;
    grant(fleet, cluster, "syncs", "get,list,watch,create,patch", resources).await?;
    grant(fleet, cluster, "revisions", verbs, "replicasets.apps").await?;
    Ok(kubectl(fleet, cluster, "create token argocd").await?.trim().to_owned())
}

async fn grant(fleet: &Fleet, cluster: &str, role: &str, verbs: &str, resources: &str) -> Result<()> {
    kubectl(fleet, cluster, &format!("create role {role} --verb={verbs} --resource={resources}")).await?;
    let account = format!("{}:argocd", fleet.full_name(cluster));
    kubectl(fleet, cluster, &format!("create rolebinding {role} --role={role} --serviceaccount={account}"))
        .await
        .map(drop)
}

async fn kubectl(fleet: &Fleet, cluster: &str, command: &str) -> Result<String> {
    let namespace = fleet.full_name(cluster);
    let args: Vec<_> = command.split(' ').chain(["-n", &namespace]).collect();
    fleet.bed.member.kubectl(&args, "").await?.success()
}

#[test]
fn a_member_in_trouble_is_named_with_the_cure_and_delays_only_itself() {
    shared(async |test| {
        let names = ["prod-blind", "prod-command", "prod-cut", "prod-fine", "prod-forbids", "prod-lost", "prod-taken"];
        let clusters = names.map(|cluster| (cluster, Runs::ArgoBlueGreen));
        let fleet = Mixed::start(test, &clusters, all_at_once(json!({"resume": "Manual"}))).await?;
        let token = test.bed.member.token(User::ArgoCd);
        for (cluster, verbs) in [("prod-blind", "list"), ("prod-forbids", "list,watch")] {
            set_config(&fleet, cluster, json!({"bearerToken": limited_token(&fleet, cluster, verbs).await?})).await?;
        }
        set_config(&fleet, "prod-command", exec_config(&token)).await?;
        fleet.release("v2").await?;
        for cluster in &names[2..] {
            fleet.until_waits(cluster, 1).await?;
        }

        let is_reported = async |cluster: &str, cure: &str| {
            let object = format!("ArgoRollout {}/web", fleet.full_name(cluster));
            let is_named = |message: &str| message.contains(&object) && message.contains(cure);
            let what = format!("{cluster} is reported");
            fleet.until(&what, |seen| is_named(text(seen.concern("Member", cluster), "/message"))).await?;
            assert_eq!(fleet.approvals(cluster), [""; 0], "{cluster}");
            anyhow::Ok(())
        };
        // The status lists only five of a kind, so these are looked for before the others break.
        is_reported("prod-blind", "cannot watch").await?;
        is_reported("prod-command", "--allow-exec-command").await?;

        fleet.port("prod-cut").close().await;
        fleet.member().delete(ARGO_ROLLOUT, &fleet.full_name("prod-lost"), "web").await?;
        let mark = format!("other:argoproj.io/Rollout:{}/web", fleet.full_name("prod-taken"));
        let taken = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": mark}}});
        fleet.edit_object("prod-taken", taken).await?;
        ask(&fleet, "approve", "prod/step/1").await?;
        fleet.until_pods("prod-fine", "v2").await?;

        is_reported("prod-cut", "check the cluster").await?;
        is_reported("prod-forbids", "grant that").await?;
        is_reported("prod-lost", "does not exist").await?;
        is_reported("prod-taken", "belongs to Application \"other\"").await?;

        for cluster in ["prod-blind", "prod-command", "prod-forbids"] {
            set_config(&fleet, cluster, json!({"bearerToken": token})).await?;
        }
        fleet.port("prod-cut").open().await?;
        fleet.until_pods("prod-forbids", "v2").await?;
        fleet.until_waits("prod-blind", 1).await?;
        fleet.until_waits("prod-command", 1).await?;
        assert_ne!(fleet.record().await?.phase(), "Healthy");
        Ok(())
    });
}

/// Turns Argo CD's impersonation on with these accounts, or off without any.
async fn impersonate(fleet: &Fleet, accounts: Option<Value>) -> Result<()> {
    let switch = json!({"data": {"application.sync.impersonation.enabled": accounts.as_ref().map(|_| "true")}});
    let project = json!({"spec": {"destinationServiceAccounts": accounts}});
    fleet.hub().patch(APP_PROJECT, NAMESPACE, "default", &project).await?;
    fleet.hub().patch(CONFIG_MAP, NAMESPACE, "argocd-cm", &switch).await.map(drop)
}

#[test]
fn a_step_may_do_only_what_the_projects_service_account_may() {
    exclusive(async |test| {
        let fleet = Mixed::start(test, &[("prod-a", Runs::ArgoBlueGreen)], all_at_once(json!({}))).await?;
        // It may not read the revisions, which shows that reads are the cluster's own.
        limited_token(&fleet, "prod-a", "get").await?;
        let account = json!({"server": "https://*", "namespace": "*-prod-a", "defaultServiceAccount": "argocd"});
        impersonate(&fleet, Some(json!([account]))).await?;
        let outcome = async {
            fleet.release("v2").await?;
            let user = format!("system:serviceaccount:{}:argocd", fleet.full_name("prod-a"));
            fleet
                .until("the account is refused", |seen| {
                    let message = text(seen.concern("Member", "prod-a"), "/message");
                    message.contains(&user) && message.contains("cannot patch")
                })
                .await?;
            grant(&fleet, "prod-a", "steps", "patch", "rollouts.argoproj.io/status").await?;
            fleet.until_all("v2", "Healthy").await.map(drop)
        };
        let outcome = outcome.await;
        impersonate(&fleet, None).await?;
        outcome
    });
}

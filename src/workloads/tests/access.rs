//! Credentials, impersonation, and which objects are an app's own.

use super::*;

fn exec(script: &str) -> Value {
    json!({"execProviderConfig": {"command": "sh", "args": ["-c", script], "env": {"TOKEN": "MARK-token", "PATH": "/nowhere"}}})
}

#[tokio::test]
async fn what_is_not_the_apps_own_is_left_alone_with_a_note() {
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    for (path, patch, note) in [
        (WEB, annotated(TRACKING, "other:apps/Deployment:shop/web"), "belongs to Application \"other\""),
        (WEB, annotated(TRACKING, "team_web:apps/Deployment:shop/web"), "belongs to Application"),
        (WEB, annotated(TRACKING, "web:apps/Deployment:shop/original"), "no tracking mark of its own"),
        (ROLLOUT, json!({"metadata": {"labels": {"app.kubernetes.io/instance": "other"}}}), "belongs to"),
        (ROLLOUT, annotated("echelon.dev/skip-resume", "true"), "remove its annotation"),
        (WEB, annotated("controller.core.oam.dev/skip-resume", "true"), "remove its annotation"),
        (WEB, Value::Null, "Deployment shop/web does not exist"),
        (ROLLOUT, Value::Null, "is left to the KruiseRollout that controls it"),
        (ROLLOUT, json!({"spec": {"disabled": true}}), "is disabled"),
        (
            ROLLOUT,
            json!({"spec": {"objectRef": {"workloadRef": {"name": "api"}}}}),
            "is no workload of Application web",
        ),
    ] {
        let mut stage = Stage::new().await;
        stage.edit(path, patch);
        stage.read_until(APPROVE, |_| true).await;
        let reading = stage.read_until(APPROVE, |_| true).await;
        let noted = |said: &String| said.starts_with("cluster prod: ") && said.contains(note);
        assert!(reading.notes.iter().any(noted), "{note}: {reading:?}");
        assert_eq!((reading.workloads.len(), stage.server().writes), (0, 0), "{note}");
    }
}

#[tokio::test]
async fn broken_credentials_are_named_and_never_quoted() {
    let tls = |fields: Value| json!({"tlsClientConfig": fields});
    let garbage = BASE64.encode("MARK");
    for (config, cause) in [
        (json!("{\"bearerToken\": MARK}"), "not JSON: correct it at line 1, column 17"),
        (json!({"bearerToken": "MARK-stale"}), "rejects its credentials"),
        (json!({"bearerToken": "MARK\u{1}"}), "token, certificate or key that cannot be used"),
        (tls(json!({"keyData": "MARK!"})), "keyData that is not base64"),
        (tls(json!({"keyData": garbage})), "only one of certData and keyData"),
        (tls(json!({"keyData": garbage, "certData": garbage})), "cannot be used"),
        (tls(json!({"insecure": false, "caData": garbage})), "caData that holds no certificate"),
        (json!({"proxyUrl": "ftp://user:MARK@127.0.0.1"}), "proxyUrl that cannot be used"),
        (json!({"execProviderConfig": {"command": "/bin/sh", "args": ["MARK"]}}), "--allow-exec-command \"/bin/sh\""),
        (json!({"execProviderConfig": {"command": "sh", "env": {"LD_PRELOAD": "MARK"}}}), "remove the LD_ variables"),
        (exec("echo $TOKEN; echo $TOKEN >&2; exit 3"), "failed (exit status: 3)"),
        (exec("echo $TOKEN"), "printed no ExecCredential"),
    ] {
        let mut stage = Stage::new().await;
        stage.set_config(config);
        let error = stage.read().await.read_error.unwrap_or_default();
        assert!(error.starts_with("cluster prod: cannot read KruiseRollout shop/web: "), "{error}");
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[tokio::test]
async fn a_rotated_secret_is_followed_also_to_a_command() {
    let mut stage = Stage::new().await;
    stage.read_until(&[], is(WorkloadState::Waiting)).await;
    stage.server().token = "MARK-token-2".into();
    stage.read_until(&[], |reading| reading.read_error.is_some()).await;
    stage.set_config(exec(r#"echo "{\"status\": {\"token\": \"$TOKEN-2\"}}""#));
    stage.read_until(&[], is(WorkloadState::Waiting)).await;
}

#[tokio::test]
async fn the_in_cluster_destination_is_the_hub_with_the_secrets_token_or_else_echelons_own() {
    for (secret, config, token) in [
        ("", json!({}), "MARK-hub"),
        ("prod", json!({}), "MARK-hub"),
        ("prod", json!({"bearerToken": "MARK-own"}), "MARK-own"),
    ] {
        let mut stage = Stage::new().await;
        (stage.secret, stage.url) = (secret, crate::model::IN_CLUSTER_SERVER.into());
        stage.set_config(config);
        stage.server().token = token.into();
        let reading = stage.read().await;
        assert!(is(WorkloadState::Waiting)(&reading), "{token}: {reading:?}");
    }
}

#[tokio::test]
async fn a_command_is_told_of_its_cluster_only_if_it_asks() {
    for asks in [true, false] {
        let mut stage = Stage::new().await;
        let file = tempfile::NamedTempFile::new().unwrap();
        let script = format!(r#"echo "$KUBERNETES_EXEC_INFO" > {}"#, file.path().display());
        let more = json!({"execProviderConfig": {"provideClusterInfo": asks, "config": {"clusterName": "eu"}}});
        stage.set_config(merged(exec(&script), &more));
        stage.read().await;
        let request: Value = serde_json::from_reader(file).unwrap();
        let told = json!({"server": stage.url, "insecure-skip-tls-verify": true, "config": {"clusterName": "eu"}});
        assert_eq!(request["spec"]["cluster"], if asks { told } else { Value::Null });
    }
}

#[tokio::test]
async fn only_writes_are_made_as_the_projects_account_and_none_without_one() {
    let access = |accounts: Value| {
        let project = json!({"metadata": {"name": "shop"}, "spec": {"destinationServiceAccounts": accounts}});
        let settings = json!({"data": {"application.sync.impersonation.enabled": "true"}});
        let project = crate::argocd::project(&project.to_string());
        Access::new([project].iter(), &crate::argocd::settings(&settings.to_string()))
    };
    let mut stage = Stage::new().await;
    stage.access = access(json!([]));
    let error = stage.read_until(APPROVE, |_| true).await.write_error.unwrap_or_default();
    assert!(error.contains("AppProject shop names no service account"), "{error}");
    assert_eq!(stage.server().count("patch"), 0);

    let write = "patch rollouts as system:serviceaccount:shop:deployer";
    stage.access = access(json!([{"server": "*", "namespace": "shop", "defaultServiceAccount": "deployer"}]));
    stage.server().forbidden.push(write);
    let error = stage.read_until(APPROVE, |reading| reading.write_error.is_some()).await.write_error.unwrap();
    assert!(error.contains("grant that to the AppProject's service account"), "{error}");
    stage.server().forbidden.clear();
    stage.until(is(WorkloadState::Moving)).await;
    assert!(
        stage.server().requests.iter().all(|made| made == write || !(made.contains(" as ") || made.contains("patch")))
    );
}

//! Where a gate rests on another program's behaviour: TLS and proxies.

use testbed::json_api::{items, text};
use testbed::manifests::{merged, stage};
use testbed::{Echelon, NAMESPACE, Record, User, free_port};

use crate::prelude::*;

/// Neither server is a webhook, so an HTTP status is the proof that a call got through.
#[test]
fn a_check_trusts_only_its_secrets_ca_and_ignores_the_proxy() {
    shared(async |test| {
        let hub = &test.bed.hub;
        let secure = format!("https://127.0.0.1:{}/gate", hub.server.port);
        let plain = format!("http://{}/gate", test.echelon().await?.address);
        let checks = json!({"checks": [
            {"name": "no ca", "webhook": {"url": secure}},
            {"name": "ca", "webhook": {"url": secure, "secretRef": {"name": "hub-ca"}}},
            {"name": "plain", "webhook": {"url": plain}},
        ]});
        let spec = FleetSpec::default().clusters(&["canary"]);
        let spec = spec.rollout(json!({"stages": [stage("canary", checks)]}));
        let fleet = test.fleet_without_rollout(spec).await?;
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": "hub-ca", "namespace": NAMESPACE, "labels": {"echelon.dev/secret-type": "check"}},
            "stringData": {"ca.crt": std::fs::read_to_string(&hub.server.certificate)?},
        });
        hub.api.apply(&secret).await?;
        let flags = ["--shard", &fleet.name, "--allow-check-url", &secure, "--allow-check-url", &plain];
        let dead_proxy = format!("http://127.0.0.1:{}", free_port()?);
        let kubeconfig = hub.server.kubeconfig(User::Echelon)?;
        let env = [("HTTP_PROXY", dead_proxy.as_str())];
        let _echelon = Echelon::spawn(hub, test.binary, &kubeconfig, &flags, &env)?;
        let shard = json!({"metadata": {"labels": {"echelon.dev/shard": fleet.name}}});
        hub.api.create(&merged(fleet.rollout_manifest(), &shard)).await?;
        fleet.until_phase("Healthy").await?;

        fleet.release("v2").await?;
        let answered = |seen: &Record| {
            let checks = items(seen.rollout(), "/status/stages/0/checks").iter();
            let mut pairs = checks.zip(["certificate", "HTTP 4", "HTTP 404"]);
            pairs.len() == 3 && pairs.all(|(check, words)| text(check, "/value").contains(words))
        };
        fleet.until("each check has its answer", answered).await
    });
}

//! `echelon ui` on the real API server, most of it in a real browser.

use std::net::TcpListener;
use std::path::PathBuf;

use anyhow::Context;
use serde_json::Value;
use testbed::browser::{Browser, with_browser};
use testbed::chart::{self, Release};
use testbed::json_api::{items, parse_yaml, text};
use testbed::manifests::stage;
use testbed::{Fleet, Hub, NAMESPACE, Port, Ui, User, run};

use crate::prelude::*;

const REASON: &str = "<img src=x onerror=alert(1)> looks fine";

async fn gated_fleet(test: &Test) -> Result<std::sync::Arc<Fleet>> {
    let stages = [stage("canary", json!({})), stage("prod", json!({"approval": "Manual"}))];
    test.fleet(FleetSpec::small().rollout(json!({"stages": stages}))).await
}

async fn kubectl(hub: &Hub, line: &str) -> Result<String> {
    hub.server.kubectl(&Vec::from_iter(line.split(' ')), "").await?.success()
}

/// A kubeconfig for a service account, through the server's own address or another.
async fn kubeconfig_of(hub: &Hub, account: &str, namespace: &str, url: &str) -> Result<(PathBuf, String)> {
    let token = kubectl(hub, &format!("create token {account} -n {namespace}")).await?.trim().to_owned();
    Ok((hub.server.kubeconfig_with(url, &token)?, token))
}

async fn grant(hub: &Hub, account: &str, role: &str) -> Result<()> {
    let line =
        format!("create rolebinding {account} --role=echelon.echelon.{role} --serviceaccount={NAMESPACE}:{account}");
    kubectl(hub, &line).await.map(drop)
}

fn path(fleet: &Fleet) -> String {
    format!("rollouts/{NAMESPACE}/{}", fleet.name)
}

#[test]
fn a_release_is_watched_approved_and_rolled_back_and_an_old_page_approves_no_newer_run() {
    with_browser(shared, async |test: &Test| {
        let (hub, mut page) = (&test.bed.hub, Browser::start(&test.bed.hub.sandbox)?);
        let fleet = gated_fleet(test).await?;
        let ui = Ui::start(&hub.sandbox, test.binary, &hub.server.admin_kubeconfig, &[]).await?;
        page.open(&ui.url("")).await?;
        page.sees(".rows", &fleet.name).await?;
        page.call(&["press", "/"]).await?;
        page.call(&["type", &fleet.name]).await?;
        page.call(&["until", "document.querySelectorAll('.rows li').length === 1"]).await?;
        page.call(&["until", &format!("location.href === '{}/?q={}'", ui.origin, fleet.name)]).await?;
        page.ensure_sound(1440, "light").await?;
        page.follow(&fleet.name).await?;

        fleet.release("v2").await?;
        page.push("Approve run 2 for prod").await?;
        page.sees("dialog", &format!("This lets run 2 of {} into stage prod", fleet.name)).await?;
        page.ensure_sound(390, "dark").await?;
        let v3 = fleet.release("v3").await?;
        page.sees("#now", "Approve run 3 for prod").await?;
        page.push("Approve run 2 for prod").await?;
        page.sees("dialog", "meant for run 2").await?;
        let seen = fleet.settle().await?;
        assert_eq!((seen.version("prod-1"), seen.waits_for()), ("v1", "Approval"));
        assert_eq!(seen.rollout()["metadata"]["annotations"]["echelon.dev/approve"], Value::Null);

        // From here to the answer, only the keyboard is used.
        page.call(&["press", "Escape"]).await?;
        page.call(&["until", "document.querySelector('main').contains(document.activeElement)"]).await?;
        page.call(&["tabTo", "Approve run 3 for prod"]).await?;
        page.ensure_sound(390, "light").await?;
        page.call(&["press", "Enter"]).await?;
        page.sees("dialog", "This lets run 3").await?;
        page.call(&["type", &format!("{REASON}\n")]).await?;
        page.sees("dialog", "Stage prod is approved for run 3").await?;
        page.call(&["press", "Enter"]).await?;
        fleet.until_released("v3").await?;
        page.sees("h1", "Healthy").await?;
        page.ensure_sound(1440, "dark").await?;

        page.follow("Runs").await?;
        page.sees(".timeline", &format!("by admin: \"{REASON}\"")).await?;
        page.ensure_sound(390, "light").await?;
        page.follow("What runs where").await?;
        page.sees("table", &v3[..7]).await?;
        page.open(&format!("{}/clusters/{}", ui.origin, fleet.full_name("prod-1"))).await?;
        page.sees("dd", &format!("{} since", &v3[..7])).await?;
        page.ensure_sound(1440, "dark").await?;

        page.follow(&fleet.name).await?;
        page.push("Roll back run 3").await?;
        page.call(&["click", "checkbox", "A whole stage at a time"]).await?;
        page.sees("dialog", "100% of a stage at a time").await?;
        page.push("Roll back run 3").await?;
        page.sees("dialog", "Returning 2 apps").await?;
        page.push("Close").await?;
        page.sees("h1", "Rolled back").await?;
        let seen = fleet.record().await?;
        assert!(seen.runs("canary", "v1") && seen.runs("prod-1", "v1"));
        assert_eq!(seen.versions("prod-1").iter().filter(|version| **version == "v2").count(), 0);
        page.ensure_sound(1440, "light").await
    });
}

#[test]
fn roles_decide_what_shows_and_what_is_accepted_and_a_lost_cluster_is_told() {
    with_browser(shared, async |test: &Test| {
        let (hub, mut page) = (&test.bed.hub, Browser::start(&test.bed.hub.sandbox)?);
        let (fleet, port) = (gated_fleet(test).await?, Port::forward_to(hub.server.port).await?);
        let start = async |account: &str, url: &str| {
            kubectl(hub, &format!("create serviceaccount {account}")).await?;
            let (kubeconfig, token) = kubeconfig_of(hub, account, NAMESPACE, url).await?;
            anyhow::Ok((Ui::start(&hub.sandbox, test.binary, &kubeconfig, &[]).await?, token))
        };
        let (viewer, token) = start("page-viewer", &port.url()).await?;
        page.open(&viewer.url(&path(&fleet))).await?;
        page.sees("#forbidden", "You may not see the rollouts of namespace argocd").await?;
        page.ensure_sound(1440, "light").await?;
        grant(hub, "page-viewer", "viewer").await?;
        fleet.release("v2").await?;
        page.sees("#now", &format!("echelon approve {} --stage prod --run 2", fleet.name)).await?;
        page.sees("#clusters", &fleet.full_name("prod-1")).await?;
        assert_eq!(page.requests_offered().await?, json!([]));
        assert!(!viewer.view(&path(&fleet), "page-viewer").await?.1.contains(&token));

        // The buttons are only a courtesy: a request that is made without one is refused by the API server.
        let uid = fleet.record().await?.rollout()["metadata"]["uid"].as_str().context("no UID")?.to_owned();
        let order = format!("action=approve&namespace={NAMESPACE}&name={}&uid={uid}&run=2&stage=prod", fleet.name);
        page.call(&["evaluate", &format!("document.querySelector('#skip').dataset.ask = '{order}'")]).await?;
        page.call(&["evaluate", "document.querySelector('#skip').click()"]).await?;
        page.sees("dialog", "This lets run 2").await?;
        page.push("Approve run 2 for prod").await?;
        page.sees("dialog", "cannot patch").await?;
        page.sees("dialog h2", "Not confirmed").await?;
        page.push("Close").await?;

        port.close().await;
        page.sees("#outage", "The cluster does not answer").await?;
        page.ensure_sound(390, "dark").await?;
        fleet.release("v3").await?;
        fleet.until_says("--run 3").await?;
        port.open().await?;
        page.sees("#now", "--run 3").await?;
        page.call(&["until", "!document.querySelector('#outage')"]).await?;
        viewer.process.kill();
        page.sees("#trouble", "The page has lost echelon ui").await?;

        grant(hub, "page-approver", "approver").await?;
        let (approver, _) = start("page-approver", &hub.server.url()).await?;
        page.open(&approver.origin).await?;
        page.sees("#trouble", "Open the URL that echelon ui printed").await?;
        page.open(&approver.url(&path(&fleet))).await?;
        page.sees("#now", "Approve run 3 for prod").await?;
        assert_eq!(page.requests_offered().await?, json!(["Pause at run 3", "Approve run 3 for prod"]));
        assert_eq!(fleet.record().await?.version("prod-1"), "v1");
        page.push("Approve run 3 for prod").await?;
        page.sees("dialog", "This lets run 3").await?;
        page.push("Approve run 3 for prod").await?;
        assert!(fleet.until_released("v3").await?.reports("page-approver"));
        Ok(())
    });
}

#[test]
fn a_simulation_needs_no_kubeconfig_and_works_under_a_proxys_path() {
    with_browser(shared, async |test: &Test| {
        let (sandbox, file) = (&test.bed.hub.sandbox, format!("{}/examples/demo.yaml", chart::ROOT));
        let flags = ["--simulate", "-f", &file, "--clusters=130", "--url=http://127.0.0.1/tools/echelon"];
        let (ui, mut page) =
            (Ui::start(sandbox, test.binary, &sandbox.path("none"), &flags).await?, Browser::start(sandbox)?);
        page.open(&ui.url("tools/echelon/rollouts/argocd/shop")).await?;
        page.push("300×").await?;
        page.sees("#changes", "v2 on 130 clusters").await?;
        page.sees("h1", "Healthy").await?;
        page.push("Push a bad release").await?;
        page.sees("#now", "Roll back run 3").await?;
        page.push("Stop").await?;
        page.sees("[aria-pressed=true]", "Stop").await?;
        page.ensure_sound(1440, "dark").await?;
        page.call(&["evaluate", "document.querySelector('.cells .failed').click()"]).await?;
        page.sees(".presence", "failed in run 3").await?;
        assert_eq!(page.call(&["url"]).await?, format!("{}/tools/echelon/clusters/cluster-001", ui.origin));
        page.follow("What runs where").await?;
        page.sees(".behind", "cluster-001").await?;
        page.ensure_sound(390, "light").await
    });
}

#[test]
fn the_charts_copy_shows_everything_changes_nothing_and_reads_no_secret() {
    shared(async |test| {
        let (hub, fleet) = (
            &test.bed.hub,
            test.fleet(
                FleetSpec::default().clusters(&["canary"]).rollout(json!({"stages": [stage("canary", json!({}))]})),
            )
            .await?,
        );
        let is_the_copy = |it: &&Value| it["kind"] == "Deployment" && it["metadata"]["name"] == "page-echelon-ui";
        assert!(!chart::render(&hub.sandbox, "page", &json!({})).await?.iter().any(|it| is_the_copy(&it)));
        let values = json!({"ui": {"enabled": true}, "uiUrl": "https://ops.example.com/echelon", "admissionPolicy": {"enabled": false}});
        let release = Release::install(hub, "page", values).await?;
        let pod = &release.objects.iter().find(is_the_copy).context("no Deployment")?["spec"]["template"]["spec"];
        let account = pod["serviceAccountName"].as_str().context("no account")?;
        let flags = items(pod, "/containers/0/args").iter().filter_map(Value::as_str).skip(1);
        let flags = Vec::from_iter(flags.filter(|flag| !flag.starts_with("--listen=")));
        let (kubeconfig, _) = kubeconfig_of(hub, account, chart::NAMESPACE, &hub.server.url()).await?;
        let ui = Ui::start(&hub.sandbox, test.binary, &kubeconfig, &flags).await?;
        assert_eq!(ui.token, "");

        let cluster = format!("echelon/clusters/{}", fleet.full_name("canary"));
        assert!(!ui.view(&cluster, " since ").await?.1.contains("data-ask"));
        assert_eq!(ui.post("act", "action=pause").await?.0, 403);
        let user = format!("--as={}", chart::user(account));
        for asked in ["get secrets", "list secrets", "patch progressiverollouts.echelon.dev"] {
            let answer = hub
                .server
                .kubectl(&Vec::from_iter(["auth", "can-i", &user].into_iter().chain(asked.split(' '))), "")
                .await?;
            assert_eq!(answer.stdout.trim(), "no", "{asked}");
        }
        assert_eq!(hub.server.writes_by(&chart::user(account))?, [""; 0]);
        Ok(())
    });
}

#[test]
fn argo_cds_link_leads_to_a_rollouts_page() -> Result<()> {
    let settings = parse_yaml(&std::fs::read_to_string(format!("{}/examples/argocd/argocd-cm.yaml", chart::ROOT))?)?;
    let links = parse_yaml(&format!("links:\n{}", text(&settings[0], "/data/resource.links")))?;
    let url = text(&links[0], "/links/0/url");
    assert!(url.ends_with("/rollouts/{{.resource.metadata.namespace}}/{{.resource.metadata.name}}"), "{url}");
    Ok(())
}

#[test]
fn what_keeps_it_from_starting_gets_one_line_and_the_cure() {
    shared(async |test| {
        test.echelon().await?;
        let (hub, busy) = (&test.bed.hub, TcpListener::bind("127.0.0.1:0")?);
        let (busy_address, usual) = (busy.local_addr()?.to_string(), &hub.server.admin_kubeconfig);
        let without_crds = test.bed.member.kubeconfig(User::Admin)?;
        let unknown_user = hub.server.kubeconfig_with(&hub.server.url(), "expired-secret")?;
        let cases = [
            (usual, busy_address.as_str(), "is in use: choose another port with --listen"),
            (usual, "0.0.0.0:0", "add --read-only"),
            (&hub.sandbox.path("missing"), "127.0.0.1:0", "pass --kubeconfig FILE"),
            (&without_crds, "127.0.0.1:0", "echelon crd | kubectl apply"),
            (&unknown_user, "127.0.0.1:0", "log in again"),
        ];
        for (kubeconfig, address, cure) in cases {
            let mut command = hub.sandbox.command(test.binary);
            command.env("KUBECONFIG", kubeconfig).args(["ui", "--no-open", "--listen", address]);
            let error = run(command, "").await?.failure()?;
            assert!(error.contains(cure) && error.lines().count() == 1 && !error.contains("expired-secret"), "{error}");
        }
        Ok(())
    });
}

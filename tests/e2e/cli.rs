//! The commands, as a person on call and a pipeline use them.

use std::process::Stdio;

use serde_json::Value;
use testbed::json_api::{DEPLOYMENT, ROLLOUT, items, text};
use testbed::manifests::{self, merged, stage, version_of};
use testbed::{Echelon, Fleet, NAMESPACE, Output, Port, run};

use crate::gates::until_waiting;
use crate::prelude::*;

/// `echelon VERB ROLLOUT ARGUMENTS…`, from `VERB ARGUMENTS…`.
pub async fn on(test: &Test, fleet: &Fleet, line: &str) -> Result<Output> {
    let mut words: Vec<_> = line.split(' ').collect();
    words.insert(1, &fleet.name);
    test.echelon().await?.cli(&words).await
}

#[track_caller]
pub fn assert_ends(output: &Output, code: i32, words: &str) {
    let all = format!("{} {}", output.stdout, output.stderr);
    let unwrapped = Vec::from_iter(all.split_whitespace()).join(" ");
    assert!(output.code == Some(code) && unwrapped.contains(words), "wanted {code} and {words:?}: {output:#?}");
}

fn parsed(output: Output) -> Result<Value> {
    Ok(serde_json::from_str(&output.success()?)?)
}

#[test]
fn a_pipeline_gets_the_outcome_of_its_own_commit() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let wait = async |arguments: String| on(test, &fleet, &format!("wait --revision {arguments}")).await;
        assert_ends(&on(test, &fleet, "wait").await?, 0, "run 1");

        let v2 = fleet.commit_version("v2").await?;
        assert_ends(&wait(format!("{v2} --timeout 1s")).await?, 5, "no Application has reported");
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        fleet.refresh_all().await?;
        assert_ends(&wait(format!("{} --stage canary", &v2[..7])).await?, 0, "passed stage canary");
        assert_ends(&wait(format!("{v2} --stage cannary")).await?, 1, "no stage");
        assert_ends(&on(test, &fleet, "wait --timeout 0s").await?, 5, "prod");

        fleet.until_given("prod-1", "v2").await?;
        let v3 = fleet.release("v3").await?;
        assert_ends(&wait(v2).await?, 4, "Superseded");
        fleet.set_fate("prod-1", "v2", Fate::Works).await?;
        let new = parsed(wait(format!("{v3} -o json")).await?)?;
        assert_eq!((&new["outcome"], &new["run"]), (&json!("Done"), &json!(3)));
        assert!(fleet.record().await?.runs("prod-1", "v3"));

        assert_ends(&wait(fleet.unrelated_commit().await?).await?, 0, "needs no run");
        assert_ends(&wait(fleet.release("bad").await?).await?, 3, &fleet.full_name("canary"));
        assert_ends(&wait(fleet.unrelated_commit().await?).await?, 3, "starts no run");
        assert_ends(&wait(fleet.release("v4").await?).await?, 0, "run 5");
        Ok(())
    });
}

#[test]
fn a_run_is_paused_aborted_retried_and_rolled_back() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let cli = async |line: &str| on(test, &fleet, line).await;
        let (canary, prod) = (fleet.full_name("canary"), fleet.full_name("prod-1"));
        assert_ends(&cli("abort").await?, 1, "no run under way");
        assert_ends(&cli("detach").await?, 0, "Safe");

        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        let v2 = fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        assert_ends(&cli("pause --reason incident-7").await?, 0, &format!("1 in flight: {canary}"));
        assert_ends(&cli("pause").await?, 0, "Paused already");
        assert_ends(&cli("retry").await?, 1, "nothing to retry");
        assert_ends(&cli("detach").await?, 3, &fleet.app_name("prod-1"));
        let status = parsed(cli("status -o json").await?)?;
        assert_eq!((&status["phase"], &status["needsPerson"]), (&json!("Paused"), &json!(true)));
        assert_eq!(status["commands"], json!([format!("echelon resume {} --run 2", fleet.name)]));
        let cells = items(&status, "/clusters").iter();
        let cells = Vec::from_iter(cells.map(|it| (text(it, "/name"), text(it, "/state"))));
        assert_eq!(cells, [(&*canary, "InFlight"), (&*prod, "Pending")]);

        cli("resume").await?.success()?;
        let seen = fleet.record().await?;
        let annotations = seen.rollout()["metadata"]["annotations"].to_string();
        assert!(!annotations.contains("echelon.dev/pause"), "{annotations}");
        assert_ends(&cli("abort").await?, 0, &format!("1 pending: {prod}"));
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        fleet.until_phase("Failed").await?.assert_untouched(&["prod-1"]);
        cli("retry").await?.success()?;
        assert_ends(&cli(&format!("wait --revision {v2}")).await?, 0, "run 3");

        assert_ends(
            &cli("rollback --to 9").await?,
            1,
            "9 is not an earlier successful run in the history, which has: 1",
        );
        assert_ends(&cli("rollback --to 1").await?, 0, &format!("2 rolled back: {canary}, {prod}"));
        let seen = fleet.record().await?;
        assert!(seen.runs("canary", "v1") && seen.runs("prod-1", "v1"));

        let history = parsed(cli("history -o json").await?)?;
        let verbs = items(&history, "/runs/1/actions").iter().map(|it| text(it, "/verb"));
        assert_eq!(Vec::from_iter(verbs), ["pause", "resume", "abort", "retry"]);
        assert_ends(&cli("history").await?, 0, r#"pause, by admin: "incident-7""#);
        Ok(())
    });
}

#[test]
fn undo_reports_what_it_changes_and_only_a_dry_run_changes_nothing() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::default().clusters(&["canary"])).await?;
        let canary = fleet.full_name("canary");
        let undo = async |more: &str| on(test, &fleet, &format!("undo --cluster {canary}{more}")).await;
        let version = async || {
            let deployment = fleet.member().get(DEPLOYMENT, &canary, "web").await?;
            anyhow::Ok(version_of(&deployment).to_owned())
        };
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;

        assert_ends(&undo("x").await?, 1, &format!("the nearest are: {canary}"));
        assert_ends(&undo(" --dry-run").await?, 0, "Deployment");
        assert_ends(&undo(" --to-revision 9").await?, 3, "revision 9");
        assert_eq!(version().await?, "v2");
        assert_ends(&undo("").await?, 0, "Deployment");
        assert_eq!(version().await?, "v1");
        Ok(())
    });
}

#[test]
fn many_rollouts_are_listed_and_paused_at_once() {
    shared(async |test| {
        let (hub, echelon) = (&test.bed.hub.api, test.echelon().await?);
        let fleet = test.empty_fleet(FleetSpec::small()).await?;
        let create = async |name: &str, patch: Value| {
            let name = format!("{}-{name}", fleet.name);
            let spec = json!({"applicationSelector": {"matchLabels": {"team": name}}, "stages": [{"name": "all"}]});
            let rollout =
                merged(manifests::rollout(&name, &spec), &json!({"metadata": {"labels": {"team": fleet.name}}}));
            hub.create(&merged(rollout, &patch)).await.map(|_| name)
        };
        let (one, two) = (create("one", json!({})).await?, create("two", json!({"spec": {"paused": true}})).await?);
        let elsewhere = json!({"team": null, "echelon.dev/shard": "unserved"});
        let unserved = create("unserved", json!({"metadata": {"labels": elsewhere}})).await?;
        let team = format!("team={}", fleet.name);
        let is_paused = async |name: &str| {
            let rollout = hub.get(ROLLOUT, NAMESPACE, name).await?;
            anyhow::Ok(rollout["metadata"]["annotations"]["echelon.dev/pause"] == "0")
        };

        assert_ends(&echelon.cli(&["pause", "--all", "-l", &team]).await?, 0, "2 rollouts");
        assert_eq!([is_paused(&one).await?, is_paused(&two).await?, is_paused(&unserved).await?], [true, true, false]);
        let list = echelon.cli(&["status", "-A", "-l", &team]).await?;
        assert_ends(&list, 0, &format!("Not started (2) {NAMESPACE}/{one}"));
        let resumed = echelon.cli(&["resume", "-l", &team]).await?;
        assert_ends(&resumed, 0, &format!("spec.paused still holds {two}"));
        assert!(!is_paused(&one).await?);
        assert_ends(&echelon.cli(&["resume", &two]).await?, 1, "spec.paused still holds");

        let unanswered = echelon.cli(&["pause", &unserved, "--timeout", "1s"]).await?;
        assert_ends(&unanswered, 5, "the controller has not answered");
        assert!(is_paused(&unserved).await?);

        let mut tab = echelon.command(&["--", "echelon", "status", "-n", NAMESPACE, &one[..one.len() - 1]]);
        tab.envs([("ECHELON_COMPLETE", "bash"), ("_CLAP_COMPLETE_INDEX", "4")]);
        assert_eq!(run(tab, "").await?.success()?, one);
        Ok(())
    });
}

/// A kubeconfig for an account that may do only `verbs`, and only to rollouts.
async fn account(test: &Test, name: &str, verbs: &str) -> Result<String> {
    let server = &test.bed.hub.server;
    let kubectl = async |line: String| server.kubectl(&Vec::from_iter(line.split(' ')), "").await?.success();
    kubectl(format!("create serviceaccount {name}")).await?;
    kubectl(format!("create role {name} --verb={verbs} --resource=progressiverollouts")).await?;
    kubectl(format!("create rolebinding {name} --role={name} --serviceaccount={NAMESPACE}:{name}")).await?;
    let token = kubectl(format!("create token {name}")).await?;
    let path = server.kubeconfig_with(&server.url(), token.trim())?;
    Ok(path.display().to_string())
}

#[test]
fn a_user_who_may_only_touch_rollouts_can_look_and_approve() {
    shared(async |test| {
        let stages = [stage("canary", json!({"approval": "Manual"}))];
        let spec = FleetSpec::default().clusters(&["canary"]).rollout(json!({"stages": stages}));
        let fleet = test.fleet(spec).await?;
        let reader = account(test, "reader", "get").await?;
        let approver = account(test, "approver", "get,list,watch,patch").await?;
        let cli = async |line: &str, user: &str| on(test, &fleet, &format!("{line} --kubeconfig {user}")).await;
        let v2 = fleet.release("v2").await?;
        until_waiting(&fleet, "Approval").await?;

        let status = cli("status", &reader).await?;
        assert_ends(&status, 0, "Needs approval");
        assert_ends(&status, 0, "you may not get controllerrevisions.apps");
        assert_ends(&cli("approve", &reader).await?, 1, "ask for a Role");
        assert_ends(&cli("approve", &approver).await?, 0, "up to 1 cluster");
        assert_ends(&cli(&format!("wait --revision {v2}"), &approver).await?, 0, "run 2");
        assert_ends(&cli("history", &reader).await?, 0, "by system:serviceaccount:argocd:approver");
        Ok(())
    });
}

#[test]
fn each_way_to_miss_the_rollout_gets_one_line_and_the_cure() {
    shared(async |test| {
        let (hub, echelon) = (&test.bed.hub, test.echelon().await?);
        let port = Port::forward_to(hub.server.port).await?;
        port.close().await;
        let path = |path: std::path::PathBuf| path.display().to_string();
        let kubeconfigs = [
            (path(hub.sandbox.path("absent")), "pass --kubeconfig FILE"),
            (path(hub.sandbox.file("broken", "users: [{token: marked-token\n")?), "does not parse"),
            (path(hub.server.kubeconfig_with(&port.url(), "none")?), "check the network"),
            (path(hub.server.kubeconfig_with(&hub.server.url(), "expired")?), "log in again"),
            (path(test.bed.member.admin_kubeconfig.clone()), "echelon crd | kubectl apply"),
            (account(test, "stranger", "delete").await?, "ask for a Role"),
            (path(hub.server.admin_kubeconfig.clone()), "no rollout missing in namespace argocd"),
        ];
        for (kubeconfig, cure) in kubeconfigs {
            let output = echelon.cli(&["status", "missing", "--kubeconfig", &kubeconfig]).await?;
            assert_ends(&output, 1, cure);
            assert_eq!(output.stderr.lines().count(), 1, "{output:#?}");
            assert!(output.stdout.is_empty() && !output.stderr.contains("marked-token"));
        }
        assert_ends(&echelon.cli(&["status", "--context", "other"]).await?, 1, "get-contexts");
        as_a_kubectl_plugin(test).await?;
        into_a_closed_pipe(echelon)
    });
}

async fn as_a_kubectl_plugin(test: &Test) -> Result<()> {
    let hub = &test.bed.hub;
    let plugins = hub.sandbox.folder("plugins")?;
    std::os::unix::fs::symlink(test.binary, plugins.join("kubectl-echelon"))?;
    let mut kubectl = hub.sandbox.command("kubectl");
    kubectl.env("PATH", format!("{}:{}", plugins.display(), std::env::var("PATH")?));
    kubectl.args(["echelon", "status", "--help"]);
    assert_ends(&run(kubectl, "").await?, 0, "Usage: kubectl echelon status");
    Ok(())
}

fn into_a_closed_pipe(echelon: &Echelon) -> Result<()> {
    let (reader, writer) = std::io::pipe()?;
    drop(reader);
    let mut command = echelon.command(&["crd"]);
    let output = command.stdout(writer).stderr(Stdio::piped()).output()?;
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    Ok(())
}

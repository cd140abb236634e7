//! The Helm chart: its values, its installation and removal, and what it lets the controller do.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde_json::Value;
use testbed::chart::{self, ROOT, Release};
use testbed::json_api::{APPLICATION, CRD, DEPLOYMENT, ROLLOUT, items, parse_yaml, text};
use testbed::manifests::{self, merged};
use testbed::wait::{eventually, until};
use testbed::{Echelon, GitRepo, Hub, Kind, NAMESPACE, run};

use crate::prelude::*;

const ROLE: Kind = Kind("rbac.authorization.k8s.io/v1", "Role");

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn read_folder(path: &str) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(format!("{ROOT}/{path}"))? {
        let entry = entry?;
        files.insert(entry.file_name().display().to_string(), std::fs::read_to_string(entry.path())?);
    }
    Ok(files)
}

/// A chart can read no file outside itself.
#[test]
fn the_charts_copies_are_up_to_date() -> Result<()> {
    for folder in ["crds", "dashboards"] {
        let copy = format!("charts/echelon/files/{folder}");
        ensure!(read_folder(folder)? == read_folder(&copy)?, "run: cp {folder}/* {copy}/");
    }
    let metadata = std::fs::read_to_string(format!("{ROOT}/charts/echelon/Chart.yaml"))?;
    let metadata = &parse_yaml(&metadata)?[0];
    assert_eq!([&metadata["version"], &metadata["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    Ok(())
}

/// `helm upgrade --reuse-values` gives the chart the defaults of the version before.
#[test]
fn the_chart_renders_the_same_without_the_values_that_are_new() {
    shared(async |test| {
        let sandbox = &test.bed.hub.sandbox;
        let (policy, lacking) = (
            json!({"networkPolicy": {"enabled": true}}),
            json!({
                "ui": null, "uiUrl": null, "allowedNotifyUrls": null,
                "rbac": {"teams": null, "impersonate": null}, "networkPolicy": {"enabled": true, "notifyEgress": null},
            }),
        );
        assert_eq!(chart::render(sandbox, "old", &lacking).await?, chart::render(sandbox, "old", &policy).await?);
        Ok(())
    });
}

#[test]
fn a_misspelt_or_ill_typed_value_is_refused_with_its_path() {
    shared(async |test| {
        for (values, words) in [
            (json!({"replicaCount": 2}), ["replicaCount", "not allowed"]),
            (json!({"replicas": "two"}), ["/replicas", "integer"]),
            (json!({"metrics": {"serviceMonitor": {"enable": true}}}), ["/metrics/serviceMonitor", "'enable'"]),
            (json!({"resources": {"request": {"cpu": 1}}}), ["/resources", "'request'"]),
            (json!({"shards": ["Team A"]}), ["/shards/0", "pattern"]),
            (json!({"rbac": {"viewers": ["oncall"]}}), ["/rbac/viewers/0", "object"]),
            (json!({"rbac": {"teams": [{"name": "shop", "rollouts": []}]}}), ["/rbac/teams/0/rollouts", "minItems"]),
            (
                json!({"rbac": {"teams": [{"name": "shop", "namespace": "elsewhere", "rollouts": ["web"]}]}}),
                ["team shop", "applicationNamespaces"],
            ),
            (json!({"ui": {"enabled": true}, "networkPolicy": {"enabled": true}}), ["ui.from", "sign-in proxy"]),
            (json!({"serviceAccount": {"create": false}}), ["serviceAccount.name", "needed"]),
            (
                json!({"admissionPolicy": {"enabled": false}, "rbac": {"approvers": [{"kind": "Group", "name": "oncall"}]}}),
                ["rbac.approvers", "could edit the spec"],
            ),
        ] {
            let error = chart::helm(&test.bed.hub.sandbox, &["template"], &values).await?.failure()?;
            assert!(words.iter().all(|word| error.contains(word)), "{values}: {error}");
        }
        Ok(())
    });
}

#[test]
fn every_option_renders_objects_that_a_restricted_namespace_accepts() {
    shared(async |test| {
        test.echelon().await?;
        let hub = &test.bed.hub;
        let mut values = json!({
            "image": {"digest": format!("sha256:{}", "0".repeat(64))},
            "imagePullSecrets": [{"name": "pull"}],
            "applicationNamespaces": ["default"],
            "shards": ["1"],
            "ipv6": true,
            "allowedCheckUrls": ["https://example.invalid/#a: b"],
            "allowedExecCommands": ["/plugins/auth"],
            "serviceAccount": {"annotations": {"example.invalid/role": "echelon"}},
            "rbac": {
                "viewers": [{"kind": "Group", "name": "developers"}],
                "workloadNamespaces": ["default"],
                "impersonate": {"default": ["deployer"]},
            },
            "metrics": {"perCluster": true, "serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}},
            "dashboards": {"enabled": true},
            "ui": {"enabled": true, "from": [{"podSelector": {"matchLabels": {"app": "sign-in"}}}]},
            "networkPolicy": {"enabled": true, "metricsFrom": [{"podSelector": {}}]},
            "nodeSelector": {"pool": "platform"},
            "tolerations": [{"key": "platform", "operator": "Exists"}],
            "podLabels": {"team": "platform"},
            "extraEnv": [{"name": "HOME", "value": "/plugins"}],
            "extraVolumes": [{"name": "plugins", "emptyDir": {}}],
            "extraVolumeMounts": [{"name": "plugins", "mountPath": "/plugins"}],
        });
        let apply = async |values: &Value| {
            let mut objects = chart::render(&hub.sandbox, "options", values).await?;
            // Prometheus's operator is not installed, and the CRDs are already.
            objects.retain(|object| object["apiVersion"] != "monitoring.coreos.com/v1" && object["kind"] != CRD.1);
            let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
            let args = ["create", "--dry-run=server", "--warnings-as-errors", "--output=json", "--filename=-"];
            hub.server.kubectl(&args, &list.to_string()).await
        };
        let accepted = apply(&values).await?.success()?;
        for given in [
            "echelon@sha256:0",
            "\"pull\"",
            "\"pool\"",
            "Exists",
            "\"deployer\"",
            "/plugins/auth",
            "echelon-fleet.json",
            "NetworkPolicy",
            "--read-only",
            "sign-in",
        ] {
            assert!(accepted.contains(given), "{given} was lost");
        }

        values["securityContext"] = json!({"allowPrivilegeEscalation": true});
        assert!(apply(&values).await?.failure()?.contains("restricted"));
        Ok(())
    });
}

#[test]
fn helm_upgrades_the_crds_and_leaves_them_and_every_rollout_behind() {
    shared(async |test| {
        let hub = Hub::start().await?;
        let helm = async |args: &[&str]| {
            let mut command = hub.sandbox.command("helm");
            command.env("KUBECONFIG", &hub.server.admin_kubeconfig);
            command.args(args).args(["--namespace", chart::NAMESPACE]);
            run(command, "").await?.success()
        };
        let older = hub.sandbox.folder("older")?;
        copy_chart(test, &older).await?;
        for crd in std::fs::read_dir(older.join("echelon/files/crds"))? {
            let path = crd?.path();
            std::fs::write(&path, std::fs::read_to_string(&path)?.replace("maxDegraded", "oldField"))?;
        }
        let schema =
            async || anyhow::Ok(hub.api.get(CRD, "", "progressiverollouts.echelon.dev").await?["spec"].to_string());
        helm(&["install", "echelon", &format!("{}/echelon", older.display()), "--create-namespace"]).await?;
        assert!(schema().await?.contains("oldField"));
        helm(&["upgrade", "echelon", &format!("{ROOT}/charts/echelon")]).await?;
        assert!(!schema().await?.contains("oldField"));

        let spec = json!({"applicationSelector": {"matchLabels": {"team": "web"}}, "stages": [{"name": "all"}]});
        let rollout = manifests::rollout("web", &spec);
        eventually("a rollout is stored", || hub.api.create(&rollout)).await?;
        helm(&["uninstall", "echelon"]).await?;
        assert!(hub.api.list(DEPLOYMENT, chart::NAMESPACE, "").await?.is_empty());
        assert!(hub.api.list(ROLE, NAMESPACE, "").await?.is_empty());
        assert_crds_stay(&hub).await?;
        hub.api.get(ROLLOUT, NAMESPACE, "web").await.map(drop)
    });
}

async fn copy_chart(test: &Test, folder: &std::path::Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut copy = test.bed.hub.sandbox.command("cp");
    copy.arg("-R").arg(format!("{ROOT}/charts/echelon")).arg(folder);
    run(copy, "").await?.success().map(drop)
}

async fn assert_crds_stay(hub: &Hub) -> Result<()> {
    for name in ["progressiverollouts.echelon.dev", "rolloutpolicies.echelon.dev", "rolloutbudgets.echelon.dev"] {
        let crd = hub.api.get(CRD, "", name).await?;
        assert!(crd["metadata"]["deletionTimestamp"].is_null(), "{name} is being deleted");
    }
    Ok(())
}

/// Waits until an Application satisfies `condition`.
pub async fn until_app(hub: &Hub, name: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually(what, || async {
        let app = hub.api.get(APPLICATION, NAMESPACE, name).await?;
        ensure!(condition(&app), "its status is {}", app["status"]);
        Ok(app)
    })
    .await
}

#[test]
fn argo_cd_installs_the_chart_heals_it_and_removes_it_without_a_rollout_or_an_app() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let hub = &test.bed.hub;
        let git = GitRepo::create(&hub.sandbox, "platform").await?;
        copy_chart(test, format!("{}/charts", git.url().trim_start_matches("file://")).as_ref()).await?;
        git.commit("Add the chart").await?;
        // Its roles and its policy must not reach the other tests.
        hub.api.apply(&namespace("elsewhere")).await?;
        let example = std::fs::read_to_string(format!("{ROOT}/examples/argocd/application.yaml"))?;
        let here = json!({
            "metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]},
            "spec": {
                "source": {"repoURL": git.url(), "helm": {"valuesObject": {
                    "argocdNamespace": "elsewhere", "dashboards": {"enabled": true}, "networkPolicy": {"enabled": true},
                }}},
                "destination": {"namespace": "gitops"},
            },
        });
        hub.api.create(&merged(parse_yaml(&example)?.remove(0), &here)).await?;
        let synced = |app: &Value| {
            text(app, "/status/sync/status") == "Synced" && text(app, "/status/operationState/phase") == "Succeeded"
        };
        let app = until_app(hub, "echelon", "the chart is Synced", synced).await?;
        assert!(items(&app, "/status/resources").iter().any(|resource| resource["kind"] == CRD.1));
        let created = hub.api.get(Kind("v1", "Namespace"), "", "gitops").await?;
        assert_eq!(created["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "restricted");

        hub.api.patch(DEPLOYMENT, "gitops", "echelon", &json!({"spec": {"replicas": 5}})).await?;
        eventually("the edit is healed", || async {
            ensure!(hub.api.get(DEPLOYMENT, "gitops", "echelon").await?["spec"]["replicas"] == 2);
            Ok(())
        })
        .await?;
        until_app(hub, "echelon", "the chart is Synced again", synced).await?;
        let refresh = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "hard"}}});
        hub.api.patch(APPLICATION, NAMESPACE, "echelon", &refresh).await?;
        let answered = |app: &Value| app["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null();
        assert!(synced(&until_app(hub, "echelon", "the chart is rendered afresh", answered).await?));

        hub.api.delete(APPLICATION, NAMESPACE, "echelon").await?;
        eventually("the chart is removed", || async {
            ensure!(hub.api.find(APPLICATION, NAMESPACE, "echelon").await?.is_none());
            Ok(())
        })
        .await?;
        assert!(hub.api.list(DEPLOYMENT, "gitops", "").await?.is_empty());
        assert_crds_stay(hub).await?;
        let seen = fleet.record().await?;
        assert_eq!((seen.phase(), seen.apps().len()), ("Healthy", 2));
        Ok(())
    });
}

#[test]
fn the_controller_reads_no_secret_of_another_namespace() {
    shared(async |test| {
        test.echelon().await?;
        let user = format!("--as={}", chart::user("echelon"));
        for (args, allowed) in [
            ("get secrets --namespace=argocd", true),
            ("get secrets --namespace=kube-system", false),
            ("get secrets --namespace=echelon", false),
            ("get secrets --all-namespaces", false),
            ("get configmaps --namespace=argocd", false),
        ] {
            let args: Vec<_> = args.split(' ').chain([user.as_str()]).collect();
            let answer = test.bed.hub.server.kubectl(&args, "").await?;
            assert_eq!(!answer.stderr.contains("Forbidden"), allowed, "{args:?}: {}", answer.stderr);
        }
        Ok(())
    });
}

/// Also holds the chart to the least that works: a permission that the controller does not ask for fails this.
#[test]
fn each_missing_permission_is_named_in_the_log_and_at_readyz_until_it_is_granted() {
    shared(async |test| {
        test.echelon().await?;
        let hub = &test.bed.hub;
        let values = json!({"shards": ["denied"], "admissionPolicy": {"enabled": false}});
        let release = Release::install(hub, "denied", values).await?;
        let leader = release.start(hub, test.binary, "denied", "leader").await?;
        let ours = |role: &&Value| role["kind"] == "Role" && !text(role, "/metadata/name").ends_with(".viewer");
        let roles: Vec<_> = release.objects.iter().filter(ours).collect();
        let mut granted = Vec::new();
        for role in &roles {
            for rule in items(role, "/rules") {
                let (verbs, resource) = (items(rule, "/verbs"), text(rule, "/resources/0"));
                granted.extend(verbs.iter().map(|verb| format!("{} {resource} ", text(verb, ""))));
            }
            hub.api.apply(&merged((*role).clone(), &json!({"rules": []}))).await?;
        }
        // Only global projects need argocd-cm, so echelon warns and does without.
        granted.retain(|permission| !permission.contains("configmaps"));
        assert!(granted.contains(&"patch applications ".to_owned()), "{granted:?}");

        let standby = release.spawn(hub, test.binary, "denied", "standby")?;
        for replica in [&standby, &leader] {
            until_named(replica, &granted).await?;
        }
        for role in roles {
            hub.api.apply(role).await?;
        }
        tokio::try_join!(standby.until_ready(), leader.until_ready()).map(drop)
    });
}

async fn until_named(replica: &Echelon, permissions: &[String]) -> Result<()> {
    let unnamed = |text: &str| permissions.iter().find(|permission| !text.contains(*permission));
    eventually("/readyz names every permission", || async {
        let (code, body) = replica.get("/readyz").await?;
        ensure!(code == 503 && unnamed(&body).is_none(), "{:?} is not in {code} {body}", unnamed(&body));
        Ok(())
    })
    .await?;
    until("the log names every permission", || unnamed(&replica.process.log()).is_none()).await
}

#[test]
fn a_further_namespace_gets_its_rollouts_looked_after() {
    shared(async |test| {
        test.echelon().await?;
        let hub = &test.bed.hub;
        hub.api.apply(&namespace("team")).await?;
        let values =
            json!({"shards": ["team"], "applicationNamespaces": ["team"], "admissionPolicy": {"enabled": false}});
        let release = Release::install(hub, "team", values).await?;
        let _replica = release.start(hub, test.binary, "team", "only").await?;
        let spec = json!({"applicationSelector": {"matchLabels": {"team": "web"}}, "stages": [{"name": "all"}]});
        let there = json!({"metadata": {"namespace": "team", "labels": {"echelon.dev/shard": "team"}}});
        hub.api.create(&merged(manifests::rollout("web", &spec), &there)).await?;
        eventually("the rollout has a status", || async {
            ensure!(hub.api.get(ROLLOUT, "team", "web").await?["status"]["phase"] == "Initial");
            Ok(())
        })
        .await
    });
}

//! `wait`, when a commit reaches the apps as an edit of their specs.

use anyhow::ensure;
use serde_json::Value;
use testbed::json_api::{APPLICATION, APPLICATION_SET, text};
use testbed::manifests::{deployment, merged, stage};
use testbed::wait::eventually;
use testbed::{Fleet, NAMESPACE};

use super::{assert_ends, cli};
use crate::prelude::*;

/// Its name does not begin with the fleet's, so the record does not take it for one of the apps.
fn parent_of(fleet: &Fleet) -> String {
    format!("parent-of-{}", fleet.name)
}

/// An Application that applies the repository's folder `parent/` to the hub, by itself.
async fn create_parent(fleet: &Fleet) -> Result<()> {
    let parent = json!({
        "apiVersion": APPLICATION.0, "kind": APPLICATION.1, "metadata": {"name": parent_of(fleet), "namespace": NAMESPACE},
        "spec": {
            "project": "default",
            "source": {"repoURL": fleet.git.url(), "targetRevision": "HEAD", "path": "parent"},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": NAMESPACE},
            "syncPolicy": {"automated": {}, "syncOptions": ["Validate=false"]},
        },
    });
    fleet.hub().create(&parent).await?;
    eventually("the parent is Synced", || async {
        let parent = fleet.hub().get(APPLICATION, NAMESPACE, &parent_of(fleet)).await?;
        let is_at_rest = text(&parent, "/status/sync/status") == "Synced" && parent["operation"].is_null();
        ensure!(is_at_rest, "{}", parent["status"]);
        Ok(())
    })
    .await
}

async fn refresh_parent(fleet: &Fleet) -> Result<()> {
    let refresh = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
    fleet.hub().patch(APPLICATION, NAMESPACE, &parent_of(fleet), &refresh).await.map(drop)
}

/// An object as one would write it in Git.
fn manifest(live: &Value) -> Value {
    let metadata =
        json!({"name": live["metadata"]["name"], "namespace": NAMESPACE, "labels": live["metadata"]["labels"]});
    let object =
        json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata, "spec": live["spec"]});
    merged(json!({}), &object)
}

fn one_canary() -> FleetSpec {
    let spec = FleetSpec::default().clusters(&["canary"]).file("next/deployment.yaml", deployment("web", "bad"));
    spec.rollout(json!({"stages": [stage("canary", json!({}))]}))
}

#[test]
fn wait_follows_the_run_that_a_parent_starts_after_the_apps_have_heard() {
    shared(async |test| {
        test.echelon().await?;
        let fleet = test.empty_fleet(one_canary()).await?;
        fleet.add_cluster("canary", json!({})).await?;
        let child = |path: &str| {
            let labels = json!({"fleet": fleet.name});
            json!({
                "apiVersion": APPLICATION.0, "kind": APPLICATION.1,
                "metadata": {"name": fleet.app_name("canary"), "namespace": NAMESPACE, "labels": labels},
                "spec": {
                    "project": "default",
                    "source": {"repoURL": fleet.git.url(), "targetRevision": "main", "path": path},
                    "destination": {"server": fleet.port("canary").url(), "namespace": fleet.full_name("canary")},
                    "syncPolicy": {"syncOptions": ["Validate=false"]},
                },
            })
        };
        fleet.git.write("parent/child.json", child("web"))?;
        fleet.git.commit("Add the app").await?;
        create_parent(&fleet).await?;
        fleet.deploy().await?;
        let by_label = json!({"sourceRef": null, "applicationSelector": {"matchLabels": {"fleet": fleet.name}}});
        fleet.hub().create(&merged(fleet.rollout_manifest(), &json!({"spec": by_label}))).await?;
        fleet.until_phase("Healthy").await?;

        fleet.git.write("parent/child.json", child("next"))?;
        let wait = format!("wait --revision {}", fleet.git.commit("Move the app").await?);
        fleet.refresh_all().await?;
        let early = cli(test, &fleet, &format!("{wait} --timeout 0s")).await?;
        assert_ends(&early, 5, &[&format!("yet to compare the parent Application {}", parent_of(&fleet))]);
        let (ending, ()) = tokio::try_join!(cli(test, &fleet, &wait), refresh_parent(&fleet))?;
        assert_ends(&ending, 3, &["run 2", "Degraded"]);
        assert_eq!(fleet.record().await?.version("canary"), "bad");
        fleet.hub().delete(APPLICATION, NAMESPACE, &parent_of(&fleet)).await
    });
}

#[test]
fn wait_gives_the_sets_parent_and_its_git_generator_their_turn() {
    shared(async |test| {
        let fleet = test.fleet(one_canary()).await?;
        let mut set = manifest(&fleet.hub().get(APPLICATION_SET, NAMESPACE, &fleet.name).await?);
        let git = json!({"repoURL": fleet.git.url(), "revision": "main", "files": [{"path": "app.json"}], "requeueAfterSeconds": 8});
        set["spec"]["generators"][0]["matrix"]["generators"][1] = json!({"git": git});
        set["spec"]["template"]["spec"]["source"]["path"] = "{{folder}}".into();
        fleet.git.write("app.json", json!({"app": "web", "folder": "web"}))?;
        fleet.git.write("parent/set.json", set)?;
        fleet.git.commit("Generate the app from Git").await?;
        fleet.refresh_all().await?;
        create_parent(&fleet).await?;

        let wait = format!("wait --revision {}", fleet.unrelated_commit().await?);
        assert_ends(&cli(test, &fleet, &format!("{wait} --timeout 0s")).await?, 5, &["the parent Application"]);
        let (ending, ()) = tokio::try_join!(cli(test, &fleet, &wait), refresh_parent(&fleet))?;
        assert_ends(&ending, 0, &["the Git generator of ApplicationSet", "it changes no app"]);

        fleet.hub().delete(APPLICATION, NAMESPACE, &parent_of(&fleet)).await?;
        fleet.git.write("app.json", json!({"app": "web", "folder": "next"}))?;
        let wait = format!("wait --revision {}", fleet.git.commit("Move the app").await?);
        fleet.refresh_all().await?;
        assert_ends(&cli(test, &fleet, &wait).await?, 3, &["run 2", "Degraded"]);
        Ok(())
    });
}

//! A controller among CRDs, roles and statuses of another version. Each test has a hub of its own.

use anyhow::ensure;
use serde_json::Value;
use testbed::chart::{self, Release};
use testbed::json_api::{CRD, EVENT, ROLLOUT, items, text};
use testbed::wait::eventually;
use testbed::{Echelon, Hub, Kind, NAMESPACE, manifests};

use crate::lifecycle::until_not_ready;
use crate::prelude::*;

const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
const ROLLOUTS: &str = "progressiverollouts.echelon.dev";
const WAIT_REASONS: &str = "/status/properties/waitingOn/properties/reason/enum";

/// The chart, with its roles and nothing more, and a rollout that has no status yet.
async fn installed(test: &Test) -> Result<(Hub, Release)> {
    let hub = Hub::start().await?;
    Echelon::install_crds(&hub, test.binary).await?;
    let release = Release::install(&hub, "echelon", json!({"admissionPolicy": {"enabled": false}})).await?;
    let spec = json!({"applicationSelector": {"matchLabels": {"team": "web"}}, "stages": [{"name": "all"}]});
    hub.api.create(&manifests::rollout("web", &spec)).await?;
    Ok((hub, release))
}

/// Edits what lies at a pointer below the schema's top fields, and waits until that is published.
async fn edit_crd(hub: &Hub, pointer: &str, edit: impl FnOnce(&mut Value)) -> Result<()> {
    let mut versions = hub.api.get(CRD, "", ROLLOUTS).await?["spec"]["versions"].take();
    let fields = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"];
    edit(fields.pointer_mut(pointer).unwrap());
    let mark = format!("edit {}", fastrand::u64(..));
    fields["status"]["description"] = mark.as_str().into();
    hub.api.patch(CRD, "", ROLLOUTS, &json!({"spec": {"versions": versions}})).await?;
    eventually("the edit is published", || async {
        ensure!(hub.api.get_path("/openapi/v3/apis/echelon.dev/v1alpha1").await?.contains(&mark), "it is not");
        Ok(())
    })
    .await
}

async fn holder(hub: &Hub) -> Result<String> {
    let lease = hub.api.find(LEASE, NAMESPACE, "echelon-default").await?.unwrap_or_default();
    Ok(text(&lease, "/spec/holderIdentity").to_owned())
}

async fn until_observed(hub: &Hub, generation: u64) -> Result<()> {
    eventually(&format!("the status describes generation {generation}"), || async {
        let rollout = hub.api.get(ROLLOUT, NAMESPACE, "web").await?;
        ensure!(rollout["status"]["observedGeneration"] == generation, "it is {}", rollout["status"]);
        Ok(())
    })
    .await
}

#[test]
fn a_controller_writes_nothing_until_it_has_its_crds_and_its_permissions() {
    shared(async |test| {
        let (hub, release) = installed(test).await?;
        let writes = || hub.server.writes_by(&chart::user("echelon"));
        let is_ours = |role: &&Value| role["kind"] == "Role" && text(role, "/metadata/name").ends_with(".rollouts");
        let role = release.objects.iter().find(is_ours).unwrap();
        let rules: Vec<_> = items(role, "/rules").iter().filter(|rule| rule["resources"][0] != "events").collect();
        hub.api.apply(&manifests::merged(role.clone(), &json!({"rules": rules}))).await?;
        let lose_a_field = |run: &mut Value| drop(run.as_object_mut().unwrap().remove("held"));
        edit_crd(&hub, "/status/properties/run/properties", lose_a_field).await?;

        let echelon = release.spawn(&hub, test.binary, "default", "new")?;
        until_not_ready(&echelon, "lacks permission to create events").await?;
        until_not_ready(&echelon, "status.run.held").await?;
        until_not_ready(&echelon, "echelon crd | kubectl apply").await?;
        assert_eq!(writes()?, [""; 0]);

        Echelon::install_crds(&hub, test.binary).await?;
        eventually("only the permission is missing", || async {
            ensure!(!echelon.get("/readyz").await?.1.contains("CRD"), "the CRDs still are");
            Ok(())
        })
        .await?;
        assert_eq!(writes()?, [""; 0]);
        hub.api.apply(role).await?;
        echelon.until_ready().await?;
        until_observed(&hub, 1).await?;

        // A leader whose CRDs are rolled back makes way for the replicas that they belong to.
        edit_crd(&hub, WAIT_REASONS, |values| values.as_array_mut().unwrap().retain(|value| value != "Bake")).await?;
        until_not_ready(&echelon, "bake").await?;
        eventually("it has let go", || async {
            ensure!(holder(&hub).await?.is_empty(), "it holds the lease");
            ensure!(!echelon.get("/metrics").await?.1.contains("echelon_rollout_phase"), "it reports on rollouts");
            Ok(())
        })
        .await?;
        hub.api.patch(ROLLOUT, NAMESPACE, "web", &json!({"spec": {"historyLimit": 3}})).await?;
        Echelon::install_crds(&hub, test.binary).await?;
        until_observed(&hub, 2).await?;
        assert_eq!(holder(&hub).await?, "new");
        Ok(())
    });
}

#[test]
fn newer_crds_are_accepted_and_a_newer_status_is_shown_but_never_overwritten() {
    shared(async |test| {
        let (hub, release) = installed(test).await?;
        edit_crd(&hub, WAIT_REASONS, |values| values.as_array_mut().unwrap().push("Eclipse".into())).await?;
        edit_crd(&hub, "/status/properties", |fields| fields["moon"] = json!({"type": "string"})).await?;
        let wait = json!({"reason": "Eclipse", "since": "2027-01-01T00:00:00Z"});
        let statuses = [
            ("value", "Eclipse", json!({"phase": "Waiting", "message": "it is dark", "waitingOn": wait})),
            ("field", "status.moon", json!({"phase": "Waiting", "message": "it is dark", "moon": "full"})),
        ];
        for (name, _, status) in &statuses {
            let spec = json!({"applicationSelector": {"matchLabels": {"team": name}}, "stages": [{"name": "all"}]});
            hub.api.create(&manifests::rollout(name, &spec)).await?;
            eventually("the server stores the newer status", || async {
                let stored = hub.api.patch_status(ROLLOUT, NAMESPACE, name, &json!({"status": status})).await?;
                ensure!(stored["status"] == *status, "it has {}", stored["status"]);
                Ok(())
            })
            .await?;
        }

        let echelon = release.start(&hub, test.binary, "default", "old").await?;
        until_observed(&hub, 1).await?;
        for (name, unknown, status) in &statuses {
            let shown = echelon.cli(&["status", name]).await?.success()?;
            assert!(shown.contains("Waiting") && shown.contains("it is dark"), "{shown}");
            eventually("an Event and a metric say why nothing happens", || async {
                let events = hub.api.list(EVENT, NAMESPACE, "").await?;
                ensure!(events.iter().any(|event| text(event, "/note").contains(unknown)), "no Event does");
                let stalled = format!(r#"echelon_rollout_stalled{{rollout_namespace="argocd",rollout="{name}"}} 1"#);
                ensure!(echelon.get("/metrics").await?.1.contains(&stalled), "no metric does");
                Ok(())
            })
            .await?;
            assert_eq!(hub.api.get(ROLLOUT, NAMESPACE, name).await?["status"], *status);
        }
        Ok(())
    });
}

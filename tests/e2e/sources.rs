//! Releases that are not a plain commit: template edits, chart versions, several sources.

use testbed::{HelmRepo, manifests};

use crate::prelude::*;

#[test]
fn editing_the_template_is_a_release_and_so_is_editing_it_back() {
    shared(async |test| {
        let image = |version| json!({"source": {"kustomize": {"images": [format!("{}:{version}", manifests::IMAGE)]}}});
        let spec =
            FleetSpec::small().file("web/kustomization.yaml", "resources: [deployment.yaml]").template(image("v1"));
        let fleet = test.fleet(spec).await?;

        for version in ["v2", "v1"] {
            fleet.edit_template(image(version)).await?;
            let seen = fleet.until_released(version).await?;
            seen.assert_sequence(version, &["canary", "prod-1"]);
            seen.assert_syncs_each(1);
            fleet.forget_history().await?;
        }
        Ok(())
    });
}

#[test]
fn a_chart_and_its_values_from_git_are_both_pinned() {
    shared(async |test| {
        let charts = HelmRepo::start(&test.bed.hub.sandbox).await?;
        let template = manifests::deployment("web", "{{ .Chart.Version }}-{{ .Values.flavour }}").to_string();
        charts.publish("web", "1.0.0", &template).await?;
        let sources = json!({"source": null, "sources": [
            {"repoURL": charts.url(), "chart": "web", "targetRevision": "1.*", "helm": {"valueFiles": ["$values/values.yaml"]}},
            {"repoURL": "$REPO", "targetRevision": "main", "ref": "values"},
        ]});
        let spec = FleetSpec::small().file("values.yaml", "flavour: plain").template(sources);
        let fleet = test.fleet(spec).await?;

        let expect_release = async |version: &str, pins: [&str; 2]| {
            let seen = fleet.until_released(version).await?;
            seen.assert_sequence(version, &["canary", "prod-1"]);
            seen.assert_syncs_each(1);
            for sync in seen.syncs() {
                assert_eq!(sync.pins(), pins);
                assert_eq!(sync.operation["sync"]["sources"], seen.app(&sync.cluster)["spec"]["sources"]);
            }
            fleet.forget_history().await
        };
        fleet.git.write("values.yaml", "flavour: spicy")?;
        let sha = fleet.git.commit("Change the values").await?;
        fleet.refresh_all().await?;
        expect_release("1.0.0-spicy", ["1.0.0", &sha]).await?;

        charts.publish("web", "1.1.0", &template).await?;
        fleet.hard_refresh_all().await?;
        expect_release("1.1.0-spicy", ["1.1.0", &sha]).await
    });
}

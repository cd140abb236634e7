//! The resource as kubectl and Argo CD meet it.

use serde_json::Value;
use testbed::NAMESPACE;
use testbed::json_api::{APPLICATION, CRD, ROLLOUT, items, text};
use testbed::manifests::{merged, rollout};
use testbed::wait::eventually;

use crate::prelude::*;

/// A valid rollout that governs nothing, with `edit` merged into its spec.
fn rollout_with(name: &str, edit: &Value) -> Value {
    let spec = json!({"applicationSelector": {"matchLabels": {"team": "nobody"}}, "stages": [{"name": "all"}]});
    rollout(name, &merged(spec, edit))
}

#[test]
fn a_spec_that_cannot_work_is_refused_with_the_field_and_the_cure() {
    shared(async |test| {
        test.echelon().await?;
        let stage = |fields: Value| json!({"stages": [merged(json!({"name": "all"}), &fields)]});
        let cases = [
            (json!({"stages": []}), ["spec.stages", "at least"]),
            (json!({"stages": [{"name": "twice"}, {"name": "twice"}]}), ["spec.stages", "name"]),
            (stage(json!({"maxUnavailable": 0})), ["stages[0].maxUnavailable", "a count from 1"]),
            (stage(json!({"maxClusters": "0%"})), ["stages[0].maxClusters", "a count from 1"]),
            (stage(json!({"maxUnavailable": "150%"})), ["stages[0].maxUnavailable", "100%"]),
            (json!({"minHealthy": "a while"}), ["spec.minHealthy", "duration"]),
            (json!({"requeue": {"selector": {}}}), ["spec.requeue", "selector"]),
            (json!({"onFailure": "Panic"}), ["spec.onFailure", "Halt"]),
            (json!({"applicationSelector": null}), ["sourceRef", "applicationSelector"]),
            (json!({"pasued": true}), ["spec", "paused"]),
            (
                stage(json!({"clusters": {"selector": {"matchLabel": {}}}})),
                ["stages[0].clusters.selector", "matchLabels"],
            ),
        ];
        let hub = &test.bed.hub;
        let apply = async |edit: &Value| {
            let flags = ["create", "--dry-run=server", "--validate=false", "--filename=-"];
            hub.server.kubectl(&flags, &rollout_with("refused", edit).to_string()).await
        };
        apply(&json!({})).await?.success()?;
        for (edit, words) in cases {
            let refusal = apply(&edit).await?.failure().map_err(|error| error.context(edit.to_string()))?;
            assert!(words.iter().all(|word| refusal.contains(word)), "{edit} is refused with: {refusal}");
        }
        Ok(())
    });
}

/// Argo CD applies without strict validation, so a plain schema would drop the key in silence.
#[test]
fn argo_cd_cannot_sync_a_rollout_with_a_misspelt_key() {
    shared(async |test| {
        test.echelon().await?;
        let fleet = test.empty_fleet(FleetSpec::default().clusters(&[])).await?;
        let name = format!("{}-from-git", fleet.name);
        let with_stage = |stage: Value| rollout_with(&name, &json!({"stages": [stage]}));
        let selector = json!({"matchLabels": {"env": "canary"}});
        let good = with_stage(json!({"name": "canary", "clusters": {"selector": selector}}));
        let app = format!("{}-hub", fleet.name);
        fleet
            .hub()
            .create(&json!({
                "apiVersion": APPLICATION.0, "kind": APPLICATION.1,
                "metadata": {"name": app, "namespace": NAMESPACE, "labels": {"fleet": fleet.name}},
                "spec": {
                    "project": "default",
                    "source": {"repoURL": fleet.git.url(), "targetRevision": "main", "path": "rollouts"},
                    "destination": {"server": "https://kubernetes.default.svc", "namespace": NAMESPACE},
                },
            }))
            .await?;

        for (manifest, outcome) in [
            (good.clone(), "Succeeded"),
            (with_stage(json!({"name": "canary", "clusters": {"selecter": selector}})), "Failed"),
            (with_stage(json!({"name": "canary", "aproval": "Manual"})), "Failed"),
        ] {
            fleet.git.write("rollouts/rollout.yaml", &manifest)?;
            let sha = fleet.git.commit("Edit the rollout").await?;
            let sync = json!({"operation": {"sync": {"revision": sha}}, "status": {"operationState": null}});
            fleet.hub().patch(APPLICATION, NAMESPACE, &app, &sync).await?;
            let ended = |seen: &testbed::Record| {
                seen.syncs().into_iter().find(|sync| sync.pins() == [&sha] && sync.ended.is_some()).cloned()
            };
            fleet.until("the sync ends", |seen| ended(seen).is_some()).await?;
            assert_eq!(ended(&fleet.record().await?).map(|sync| sync.outcome).as_deref(), Some(outcome), "{manifest}");
            assert_eq!(fleet.hub().get(ROLLOUT, NAMESPACE, &name).await?["spec"], good["spec"]);
        }
        Ok(())
    });
}

#[test]
fn kubectl_get_shows_phase_stage_progress_and_message() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.release("v2-bad").await?;
        let seen = fleet.until_phase("Failed").await?;

        let table = test.bed.hub.server.kubectl(&["get", "progressiverollouts", &fleet.name], "").await?.success()?;
        let rows: Vec<Vec<_>> = table
            .lines()
            .map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect())
            .collect();
        let cell = |column| rows[0].iter().position(|name| *name == column).map(|index| rows[1][index]);
        assert_eq!(cell("PHASE"), Some("Failed"), "{table}");
        assert_eq!(cell("STAGE"), Some("canary"), "{table}");
        assert!(cell("PROGRESS").is_some_and(|progress| progress.starts_with("0/")), "{table}");
        assert_eq!(cell("MESSAGE"), Some(seen.message()), "{table}");
        Ok(())
    });
}

#[test]
fn kubectl_explain_documents_every_field() {
    fn undocumented(path: &str, schema: &Value, found: &mut Vec<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            if text(field, "/description").is_empty() {
                found.push(path.clone());
            }
            undocumented(&path, field.get("items").unwrap_or(field), found);
        }
    }
    shared(async |test| {
        test.echelon().await?;
        let hub = &test.bed.hub;
        let crd = hub.api.get(CRD, "", "progressiverollouts.echelon.dev").await?;
        let fields = &items(&crd, "/spec/versions")[0]["schema"]["openAPIV3Schema"]["properties"];
        let mut found = Vec::new();
        for top in ["spec", "status"] {
            undocumented(top, &fields[top], &mut found);
        }
        assert_eq!(found, [""; 0]);

        // The server publishes a new CRD's documentation a moment after it serves the CRD.
        let explained = eventually("kubectl can explain the resource", || async {
            hub.server.kubectl(&["explain", "progressiverollouts.spec.stages.maxUnavailable"], "").await?.success()
        })
        .await?;
        let stored = text(fields, "/spec/properties/stages/items/properties/maxUnavailable/description");
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(!stored.is_empty() && words(&explained).contains(&words(stored)), "{explained}");
        Ok(())
    });
}

use super::*;

/// The specs that come out, read back from the printed YAML, and what is said about them.
fn import(text: &str) -> (Vec<Value>, String) {
    let mut findings = Vec::new();
    let manifests = convert(&Catalog::from_text(text), &mut findings);
    let mut page = output::Page::new(80);
    findings.iter().for_each(|finding| page.line(finding.draw()));
    let yaml = to_yaml(&manifests).unwrap();
    let printed = if yaml.is_empty() { Catalog::default() } else { Catalog::from_text(&yaml) };
    (printed.documents().map(|it| it.value["spec"].clone()).collect(), page.render(false))
}

fn old(kind: &str, spec: &str) -> String {
    format!("apiVersion: deployment.skyscanner.net/v1alpha1\nkind: {kind}\nmetadata: {{name: shop}}\nspec:\n{spec}")
}

fn set(steps: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: shop}}\nspec:
  template: {{spec: {{syncPolicy: {{automated: {{prune: true, allowEmpty: true, selfHeal: true}}}}}}}}
  strategy:
    type: RollingSync
    deletionOrder: Reverse
    rollingSync:
      steps: {steps}"
    )
}

#[test]
fn the_earlier_schema_keeps_its_topology_its_requeue_and_its_pruning() {
    let (specs, said) = import(&old("ProgressiveRollout", "  sourceRef: {name: web}
  stages:
    - {name: beside, maxClusters: 2, topologyKey: zone, clusters: {selector: {matchLabels: {live: 'yes', tier: '010', arm: 'y'}}}}
    - name: inside
      maxClusters: 5
      maxUnavailable: 50%
      clusters: {topologyKey: zone}
      requeue: {selector: {matchLabels: {drained: 'true'}}, attempts: 3, interval: 1m}
      owner: oncall"));
    let want = json!({
        "sourceRef": {"kind": "ApplicationSet", "name": "web"},
        "sync": {"prune": true},
        "stages": [
            {"name": "beside", "maxClusters": 2,
             "clusters": {"topologyKey": "zone", "selector": {"matchLabels": {"live": "yes", "tier": "010", "arm": "y"}}}},
            {"name": "inside", "maxClusters": 5, "maxUnavailable": "50%", "clusters": {"topologyKey": "zone"},
             "requeue": {"selector": {"matchLabels": {"drained": "true"}}, "attempts": 3, "interval": "1m"}},
        ],
    });
    assert_eq!(specs, [want]);
    assert!(
        said.contains("f:9: warning: ProgressiveRollout/shop: spec.stages[1].maxClusters: now also counts"),
        "{said}"
    );
    assert!(
        said.contains("f:13: warning: ProgressiveRollout/shop: spec.stages[1].owner: is not a known key"),
        "{said}"
    );
}

#[test]
fn the_later_schema_prunes_only_on_request() {
    let stages = "  stages: [{name: a, maxParallel: 2, maxTargets: 4, targets: {clusters: {selector: {}}}}]";
    let stage = json!([{"name": "a", "maxUnavailable": 2, "maxClusters": 4, "clusters": {"selector": {}}}]);
    for (kind, head, sync) in [
        ("ProgressiveRollout", "  sourceRef: {name: web}", json!(null)),
        ("ProgressiveSync", "  appSetRef: {name: web}\n  syncOptions: {prune: true}", json!({"prune": true})),
    ] {
        let (specs, _) = import(&old(kind, &format!("{head}\n{stages}")));
        assert_eq!((&specs[0]["stages"], &specs[0]["sync"]), (&stage, &sync), "{kind}");
        assert_eq!(specs[0]["sourceRef"]["name"], "web");
    }
}

#[test]
fn rolling_sync_steps_become_stages_of_applications() {
    let term = json!([{"key": "ring", "operator": "In", "values": ["a"]}]);
    let (specs, said) = import(&set(&format!("[{{matchExpressions: {term}}}, {{maxUpdate: 0}}, {{maxUpdate: 10%}}]")));
    let want = json!([
        {"name": "step 1", "maxUnavailable": "100%", "applications": {"selector": {"matchExpressions": term}}},
        {"name": "step 2", "approval": "Manual"},
        {"name": "step 3", "maxUnavailable": "10%", "applications": {"maxParallel": 1}},
    ]);
    assert_eq!(specs[0]["stages"], want);
    assert_eq!(specs[0]["drift"], "Repair");
    assert_eq!(specs[0]["sync"], json!({"prune": true, "allowEmpty": true, "retry": {"limit": 5}}));
    for words in [
        "f:8: warning: ApplicationSet/shop: spec.strategy.deletionOrder: has no equivalent",
        "automated: remove automated sync",
        "f:6: warning: ApplicationSet/shop: spec.strategy: remove RollingSync",
    ] {
        assert!(said.contains(words), "{words} in {said}");
    }
}

#[test]
fn a_slip_in_a_selector_never_selects_everything() {
    let stage = |fields: &str| {
        old("ProgressiveSync", &format!("  appSetRef: {{name: web}}\n  stages: [{{name: a, {fields}}}]"))
    };
    let cases = [
        (
            stage("targets: {clusters: {selector: {matchExpression: []}}}"),
            "spec.stages[0].targets.clusters.selector.matchExpression: is not a known key; did you mean matchExpressions?",
        ),
        (stage("targets: {clusters: {selector: {labels: {a: b}}}}"), "selector.labels: is not a known key"),
        (stage("targets: {clusters: {selecter: {}}}"), "did you mean selector?"),
        (stage("targets: {clusters: {matchLabels: {a: b}}}"), "clusters.matchLabels: is not a known key"),
        (stage("targets: {clusters: {selector: null}}"), "would select everything"),
        (stage("targets: [prod]"), "targets: must be a map"),
        (stage("target: {}"), "did you mean targets?"),
        (stage("maxTargets: 0"), "spec.stages[0].maxTargets: must be a count from 1"),
        (set("[{matchExpression: []}]"), "steps[0].matchExpression: is not a known key"),
        (set("[{matchLabels: {a: b}}]"), "steps[0].matchLabels: is not a known key"),
        (
            set("[{matchExpressions: [{key: a, operator: In, value: [b]}]}]"),
            "steps[0].matchExpressions[0].value: is not",
        ),
        (set("[]"), "rollingSync.steps: add at least one"),
    ];
    for (text, want) in cases {
        let (specs, said) = import(&text);
        assert!(specs.is_empty() && said.contains(want) && said.contains(": error: "), "{text}\n{said}");
    }
}

#[test]
fn retries_that_outlast_the_deadline_are_pointed_out() {
    let cases = [
        ("{limit: 5}", ""),
        ("{limit: 7}", "wait 11m10s or more in all, and the cluster fails at its deadline of 10m"),
        ("{limit: 3, backoff: {duration: '120', maxDuration: 10m}}", "wait 22m or more"),
        ("{limit: -1}", "go on for ever"),
    ];
    for (retry, want) in cases {
        let (specs, said) = import(&set("[{}]").replace("syncPolicy: {", &format!("syncPolicy: {{retry: {retry}, ")));
        let warning = said.lines().find(|line| line.contains("syncPolicy.retry: these retries"));
        assert_eq!(warning.is_some(), !want.is_empty(), "{retry}: {said}");
        assert!(specs.len() == 1 && said.contains(want), "{retry}: {said}");
    }
}

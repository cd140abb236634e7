use super::*;
use crate::cli::output::Page;

fn rollout(name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: echelon.dev/v1alpha1, kind: ProgressiveRollout, metadata: {{name: {name}}}, spec: {{sourceRef: {{name: web}}, {spec}}}}}\n"
    )
}

fn with_set(spec: &str) -> String {
    rollout("web", "stages: [{name: all}]")
        + &format!("---\n{{kind: ApplicationSet, metadata: {{name: web}}, spec: {{{spec}}}}}\n")
}

fn with_policy(spec: &str) -> String {
    let policy = "apiVersion: echelon.dev/v1alpha1, kind: RolloutPolicy, metadata: {name: p}";
    rollout("web", "policyRef: {name: p}") + &format!("---\n{{{policy}, spec: {{{spec}}}}}\n")
}

fn printed(text: &str) -> String {
    let mut page = Page::new(80);
    draw(&examine(&Catalog::from_text(text), Vec::new()), &mut page);
    page.render(false)
}

#[test]
fn every_error_is_shown_at_once_with_its_line_and_its_cure() {
    let text = "\
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web-{{ .Release.Name }}
spec:
  sourceRef: {name: web}
  onFailure: Rollback
  requeue:
    selector:
      matchLabels:
        drained: true
  stages:
    - name: canary
      aproval: Manual
      bake: 30
      clusters:
        selector:
    - name: canary
      maxUnavailable: 150%
      minHealthy: 5M
    - maxClusters: 0
windows: []
";
    insta::assert_snapshot!(printed(text));
}

#[test]
fn what_is_legal_but_likely_wrong_gets_a_warning() {
    let prod = "clusters: {selector: {matchLabels: {env: prod}}}";
    let dev = prod.replace("prod", "dev");
    let selecting = "generators: [{matrix: {generators: [{clusters: {selector: {matchLabels: {env: prod}}}}]}}]";
    let finalizer = "template: {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}}";
    let requeue = "requeue: {selector: {matchLabels: {drained: 'true'}}}";
    let branch = "template: {spec: {source: {targetRevision: '{{ .branch }}'}}}";
    let cases = [
        (rollout("web", "stages: [{name: a, maxClusters: 1}, {name: b}]"), ""),
        (
            rollout("web", &format!("stages: [{{name: a, maxClusters: 1}}, {{name: b, {prod}}}]")),
            "stages[0]: no stage takes the remainder: clusters beyond",
        ),
        (rollout("web", &format!("stages: [{{name: a, maxClusters: 1, {prod}}}, {{name: b, {prod}}}]")), ""),
        (rollout("web", &format!("stages: [{{name: a, {dev}}}, {{name: b, {prod}}}]")), ""),
        (with_set(selecting), "spec.generators[0].matrix.generators[0].clusters.selector: removal is not staged"),
        (with_set("generators: [{git: {directories: [{path: '*'}]}}]"), "git.directories: removal is not staged"),
        (with_set("generators: [{clusters: {}}]"), ""),
        (with_set(&format!("{selecting}, syncPolicy: {{preserveResourcesOnDeletion: true}}")), ""),
        (with_set(&format!("{selecting}, syncPolicy: {{applicationsSync: create-update}}")), ""),
        (
            with_set(&format!("{selecting}, syncPolicy: {{preserveResourcesOnDeletion: true}}, {finalizer}")),
            "removal is not staged",
        ),
        (
            with_policy("expedite: {firstStage: b}, stages: [{name: a}]")
                .replace("policyRef: {name: p}", "stages: [{name: a}]"),
            "not one of this policy's stages",
        ),
        (rollout("web", &format!("stages: [{{name: a, {requeue}}}, {{name: b}}]")), "stages[1]: has no requeue"),
        (rollout("web", &format!("{requeue}, stages: [{{name: a, {requeue}}}, {{name: b}}]")), ""),
        (rollout("web", "minHealthy: 10m, stages: [{name: a}]"), "cannot pass within"),
        (rollout("web", "policyRef: {name: p}"), "not among the files"),
        (with_policy("stages: [{name: a}]"), ""),
        (with_policy("stages: [{name: a, maxClusters: 1}]"), "f:4: warning: RolloutPolicy/p: spec.stages[0]"),
        (with_set("template: {spec: {syncPolicy: {automated: {}}}}"), "remove automated sync"),
        (with_set("template: {spec: {syncPolicy: {automated: {enabled: false}}}}"), ""),
        (with_set("strategy: {type: RollingSync}"), "remove RollingSync"),
        (
            with_set("template: {spec: {source: {helm: {values: 'sha: $ARGOCD_APP_REVISION'}}}}"),
            "helm.values: uses ARGOCD_APP_REVISION",
        ),
        (
            with_set(&format!("generators: [{{list: {{elements: [{{branch: a}}, {{branch: b}}]}}}}], {branch}")),
            "does not vouch",
        ),
        (with_set(&format!("generators: [{{list: {{elements: [{{branch: a}}, {{branch: a}}]}}}}], {branch}")), ""),
        (
            with_set(
                "generators: [{list: {template: {spec: {source: {targetRevision: b}}}}}], template: {spec: {source: {targetRevision: a}}}",
            ),
            "does not vouch",
        ),
    ];
    for (text, want) in cases {
        let (got, summary) =
            (printed(&text), if want.is_empty() { "0 errors, 0 warnings" } else { "0 errors, 1 warning" });
        assert!(got.contains(want) && got.contains(summary), "{text}{got}");
    }
}

#[test]
fn what_the_controller_would_refuse_is_an_error() {
    let after = |name, upstream| rollout(name, &format!("after: {{rollout: {upstream}}}, stages: [{{name: a}}]"));
    let valid = rollout("web", "stages: [{name: a}]");
    let cases = [
        (valid.replace("metadata: {", "metadata: {labels: {live: yes}, "), "metadata.labels.live: must be text"),
        (after("a", "b") + &after("b", "a"), "a cycle (a after b after a)"),
        (with_policy("drift: Repair"), "add stages here or to RolloutPolicy p"),
        (with_policy("stages: []"), "RolloutPolicy/p: spec.stages: add at least one"),
        (
            rollout("web", "stages: [{name: a}],\n expedite: {\n firstStage: b}"),
            "f:4: error: ProgressiveRollout/web: spec.expedite.firstStage: \"b\" is not a stage; name one of: a",
        ),
        (
            with_policy("stages: [{name: a}],\n expedite: {firstStage: b}"),
            "f:5: error: RolloutPolicy/p: spec.expedite.firstStage",
        ),
        (valid.replace("v1alpha1", "v1"), "must be echelon.dev/v1alpha1"),
        (valid.replace("echelon.dev", "echelon.io"), "must be echelon.dev/v1alpha1"),
        (valid.replace("ProgressiveRollout", "Rollout"), "must be ProgressiveRollout"),
        (valid.replace("echelon.dev", "deployment.skyscanner.net"), "echelon import"),
        ("kind: ConfigMap".to_owned(), "no resource of echelon.dev"),
    ];
    for (text, want) in cases {
        let got = printed(&text);
        assert!(got.contains(want), "{text}{got}");
        assert!(!examine(&Catalog::from_text(&text), Vec::new()).valid, "{text}");
    }
}

#[test]
fn long_bakes_get_a_note_on_pipeline_that_is_no_warning() {
    let stages =
        |first, last| format!("stages: [{{name: a, maxClusters: 1, bake: {first}}}, {{name: b, bake: {last}}}]");
    let under = |mode, first, last| rollout("web", &format!("onNewRelease: {mode}, {}", stages(first, last)));
    let cases = [
        (rollout("web", &stages("1h", "0s")), "web: spec.onNewRelease: the stages before the last bake for 1h"),
        (under("Restart", "59m", "5h"), ""),
        (under("Finish", "10m", "2h"), "under Finish, stage a gets no commit"),
        (under("Pipeline", "5h", "5h"), ""),
        (rollout("web", "stages: [{name: a, bake: 5h}]"), ""),
        (with_policy(&stages("2h", "0s")), "note: RolloutPolicy/p: spec.onNewRelease"),
    ];
    for (text, want) in cases {
        let got = printed(&text);
        assert_eq!(got.contains("note: "), !want.is_empty(), "{text}{got}");
        assert!(got.contains(want) && got.contains("0 errors, 0 warnings"), "{text}{got}");
    }
}

#[test]
fn what_is_wrong_between_rollouts_and_budgets_is_named_with_its_field() {
    let budget = |spec: &str| {
        format!(
            "---\n{{apiVersion: echelon.dev/v1alpha1, kind: RolloutBudget, metadata: {{name: b}}, spec: {{{spec}}}}}\n"
        )
    };
    let waiting = |name: &str, on: &str| rollout(name, &format!("{on}, stages: [{{name: all}}]"));
    let plain = |metadata: &str| rollout(metadata, "stages: [{name: all}]");
    let ring = waiting("a", "dependsOn: [{rollout: d}, {rollout: b}]")
        + &waiting("b", "after: {rollout: c}")
        + &waiting("c", "dependsOn: [{rollout: a}]")
        + &plain("d");
    let shards = plain("a, labels: {tier: addon}") + &plain("c, labels: {echelon.dev/shard: east}");
    let of_tier =
        |tier: &str| budget(&format!("rollouts: {{selector: {{matchLabels: {{tier: {tier}}}}}}}, maxUnavailable: 1"));
    let cases = [
        (
            waiting("a", "dependsOn: [{rollout: z}]"),
            "warning: ProgressiveRollout/a: spec.dependsOn[0].rollout: rollout z is not",
        ),
        (
            waiting("a", "dependsOn: [{rollout: a}]"),
            "error: ProgressiveRollout/a: spec.dependsOn[0].rollout: is a cycle (a after a)",
        ),
        (
            ring.clone(),
            "error: ProgressiveRollout/a: spec.dependsOn[1].rollout: is a cycle (a after b after c after a)",
        ),
        (ring.clone(), "error: ProgressiveRollout/b: spec.after.rollout: is a cycle (b after c after a after b)"),
        (ring, "4 resources checked: 3 errors, 0 warnings"),
        (budget("maxUnavailable: 0"), "error: RolloutBudget/b: spec.maxUnavailable: "),
        (budget("maxRolloutsPerCluster: 0"), "error: RolloutBudget/b: spec.maxRolloutsPerCluster: "),
        (budget("maxUnavailable: 1"), "1 resource checked: 0 errors, 0 warnings"),
        (
            shards.clone() + &budget("maxUnavailable: 1"),
            "error: RolloutBudget/b: spec.rollouts: selects rollout c of shard east and",
        ),
        (shards.clone() + &of_tier("addon"), "3 resources checked: 0 errors, 0 warnings"),
        (shards + &of_tier("adon"), "warning: RolloutBudget/b: spec.rollouts.selector: selects none"),
    ];
    for (text, words) in cases {
        assert!(printed(&text).contains(words), "{words}: {}", printed(&text));
    }
}

# For `promtool test rules`, on the chart's rules with stuckAfter 1h and waitingForPersonAfter 4h.
# An alert is compared by its labels; the first test also reads an alert's words.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a failure pages once, as a failure, and ends with the retry
    interval: 1m
    input_series:
      - series: echelon_rollout_phase{namespace="echelon", rollout_namespace="argocd", rollout="web", phase="Failed"}
        values: 0x9 1x300 0x9
      - series: echelon_rollout_stalled{namespace="echelon", rollout_namespace="argocd", rollout="web"}
        values: 0x9 1x300 0x9
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", rollout_namespace="argocd", rollout="web", reason="Retry", needs_person="true"}
        values: _x10 600x300 stale
      - series: echelon_leader{namespace="echelon", shard="default"}
        values: 1x320
    alert_rule_test:
      - eval_time: 10m
        alertname: EchelonRolloutFailed
        exp_alerts:
          - exp_labels: {severity: critical, namespace: echelon, rollout_namespace: argocd, rollout: web}
            exp_annotations:
              summary: The release of argocd/web has failed or was rolled back.
              description: "See: echelon status web -n argocd"
              runbook_url: https://example.invalid/runbook#echelonrolloutfailed
    promql_expr_test:
      - {eval_time: 9m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 300m, expr: *firing, exp_samples: [{labels: '{alertname="EchelonRolloutFailed"}', value: 1}]}
      - {eval_time: 315m, expr: *firing, exp_samples: []}

  - name: only a rollout that neither moves nor waits by design is stuck
    interval: 1m
    input_series:
      - series: echelon_rollout_phase{namespace="echelon", rollout="drained", phase="Waiting"}
        values: 1x100
      - series: echelon_rollout_last_progress_timestamp_seconds{namespace="echelon", rollout="drained"}
        values: 0x100
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", rollout="drained", reason="Drained", needs_person="false"}
        values: 0x100
      - series: echelon_rollout_phase{namespace="echelon", rollout="slow", phase="Progressing"}
        values: 1x100
      - series: echelon_rollout_last_progress_timestamp_seconds{namespace="echelon", rollout="slow"}
        values: 0x49 3000x50
      - series: echelon_rollout_phase{namespace="echelon", rollout="baking", phase="Waiting"}
        values: 1x100
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", rollout="baking", reason="Bake", needs_person="false"}
        values: 0x100
      - series: echelon_rollout_phase{namespace="echelon", rollout="just-approved", phase="Waiting"}
        values: 1x100
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", rollout="just-approved", reason="Approval", needs_person="true"}
        values: 0x90 stale
      - series: echelon_rollout_phase{namespace="another-echelon", rollout="theirs", phase="Progressing"}
        values: 1x100
    promql_expr_test:
      - {eval_time: 59m, expr: &stuck 'count by (rollout) (ALERTS{alertname="EchelonRolloutStuck", alertstate="firing"})', exp_samples: []}
      - {eval_time: 100m, expr: *stuck, exp_samples: [{labels: '{rollout="drained"}', value: 1}]}

  - name: a wait for a dependency is stuck only if that has no run under way
    interval: 1m
    input_series:
      - series: echelon_rollout_phase{namespace="echelon", rollout="ingress", phase="Waiting"}
        values: 1x100
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", rollout="ingress", reason="Dependency", dependency="certs"}
        values: 0x100
      - series: echelon_runs_under_way{namespace="echelon", rollout="certs"}
        values: 1x100
      - series: echelon_rollout_phase{namespace="echelon", rollout="mesh", phase="Waiting"}
        values: 1x100
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", rollout="mesh", reason="Dependency", dependency="cni"}
        values: 0x100
      - series: echelon_runs_under_way{namespace="echelon", rollout="cni"}
        values: 0x100
      - series: echelon_rollout_phase{namespace="echelon", rollout="dns", phase="Waiting"}
        values: 1x100
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", rollout="dns", reason="Budget"}
        values: 0x100
    promql_expr_test:
      - {eval_time: 100m, expr: *stuck, exp_samples: [{labels: '{rollout="mesh"}', value: 1}]}

  - name: a canary that keeps moving and baking hides no run that is stuck in production
    interval: 1m
    input_series:
      - series: echelon_rollout_phase{namespace="echelon", rollout="busy", phase="Waiting"}
        values: 1x100
      - series: echelon_rollout_last_progress_timestamp_seconds{namespace="echelon", rollout="busy"}
        values: 0+60x100
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", rollout="busy", reason="Bake", needs_person="false"}
        values: 0+60x100
      - series: echelon_stage_last_progress_timestamp_seconds{namespace="echelon", rollout="busy", stage="staging", position="002"}
        values: 0+60x100
      - series: echelon_stage_last_progress_timestamp_seconds{namespace="echelon", rollout="busy", stage="prod", position="003"}
        values: 0x100
      - series: echelon_rollout_phase{namespace="echelon", rollout="alone", phase="Waiting"}
        values: 1x100
      - series: echelon_rollout_last_progress_timestamp_seconds{namespace="echelon", rollout="alone"}
        values: 0x100
      - series: echelon_stage_last_progress_timestamp_seconds{namespace="echelon", rollout="alone", stage="canary", position="001"}
        values: 0x100
    promql_expr_test:
      - {eval_time: 59m, expr: *stuck, exp_samples: []}
      - eval_time: 70m
        expr: count by (rollout, stage) (ALERTS{alertname="EchelonRolloutStuck", alertstate="firing"})
        exp_samples:
          - {labels: '{rollout="busy", stage="prod"}', value: 1}
          - {labels: '{rollout="alone", stage="canary"}', value: 1}

  - name: starvation warns once it lasts, and ends when a release gets through
    interval: 1m
    input_series:
      - series: echelon_rollout_attention{namespace="echelon", rollout="web", kind="Starved"}
        values: 1x30 stale
      - series: echelon_rollout_attention{namespace="echelon", rollout="api", kind="Drifted"}
        values: 1x40
      - series: echelon_leader{namespace="echelon", shard="default"}
        values: 1x40
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="EchelonRolloutStarved"}', value: 1}]}
      - {eval_time: 35m, expr: *firing, exp_samples: []}

  - name: a change of leader does not restart the wait for a person
    interval: 1m
    input_series:
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", pod="a", rollout="web", reason="Approval", needs_person="true"}
        values: 0x119 stale
      - series: echelon_rollout_waiting_since_timestamp_seconds{namespace="echelon", pod="b", rollout="web", reason="Approval", needs_person="true"}
        values: _x121 0x130
      - series: echelon_leader{namespace="echelon", pod="a", shard="default"}
        values: 1x119 stale
      - series: echelon_leader{namespace="echelon", pod="b", shard="default"}
        values: 0x120 1x130
    promql_expr_test:
      - {eval_time: 121m, expr: *firing, exp_samples: []}
      - {eval_time: 239m, expr: *firing, exp_samples: []}
      - {eval_time: 240m, expr: *firing, exp_samples: [{labels: '{alertname="EchelonWaitingForPerson"}', value: 1}]}

  - name: there is no leader when all stand by, and when all are gone
    interval: 1m
    input_series:
      - series: echelon_leader{namespace="echelon", pod="a", shard="default"}
        values: 1x4 0x9 stale
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: []}
      - eval_time: 8m
        expr: &leaderless count by (alertname, shard) (ALERTS{alertstate="firing"})
        exp_samples: &default [{labels: '{alertname="EchelonNoLeader", shard="default"}', value: 1}]
      - {eval_time: 16m, expr: *leaderless, exp_samples: *default}

  - name: bad configuration and errors warn once they last
    interval: 1m
    input_series:
      - series: echelon_rollout_stalled{namespace="echelon", rollout="web"}
        values: 1x30
      - series: echelon_reconciles_total{namespace="echelon", result="error"}
        values: 0+2x30
      - series: echelon_leader{namespace="echelon", shard="default"}
        values: 1x30
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="EchelonRolloutStalled"}', value: 1}
          - {labels: '{alertname="EchelonReconcileErrors"}', value: 1}

  - name: a notifier warns when it keeps failing or has dropped a message, and not for a short outage
    interval: 1m
    input_series:
      - series: echelon_notifier_failing{namespace="echelon", notifier="revoked"}
        values: 1x60
      - series: echelon_notifier_failing{namespace="echelon", notifier="blip"}
        values: 1x10 0x50
      - series: echelon_notifier_dropped_total{namespace="echelon", notifier="full"}
        values: 0 0 1x58
    promql_expr_test:
      - eval_time: 14m
        expr: &notifiers count by (notifier) (ALERTS{alertstate="firing", alertname="EchelonNotifierFailing"})
        exp_samples: []
      - eval_time: 20m
        expr: *notifiers
        exp_samples: [{labels: '{notifier="revoked"}', value: 1}, {labels: '{notifier="full"}', value: 1}]
      - {eval_time: 50m, expr: *notifiers, exp_samples: [{labels: '{notifier="revoked"}', value: 1}]}

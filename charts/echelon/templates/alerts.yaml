{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
{{- $ours := printf "namespace=%q" $.Release.Namespace }}
{{- $each := "namespace, rollout_namespace, rollout" }}
{{- $rollout := "{{ $labels.rollout_namespace }}/{{ $labels.rollout }}" }}
{{- $look := "See: echelon status {{ $labels.rollout }} -n {{ $labels.rollout_namespace }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "echelon.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (include "echelon.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: echelon
      # The rules on rollouts look back two minutes, so that a change of leader does not restart their clocks.
      rules:
        - alert: EchelonRolloutFailed
          expr: max by ({{ $each }}) (max_over_time(echelon_rollout_phase{ {{- $ours }}, phase=~"Failed|RollingBack|RolledBack"}[2m])) == 1
          {{- include "echelon.alert" (list . "critical" "echelonrolloutfailed") | nindent 10 }}
            summary: The release of {{ $rollout }} has failed or was rolled back.
            description: {{ quote $look }}

        - alert: EchelonRolloutStalled
          expr: >-
            max by ({{ $each }}) (max_over_time(echelon_rollout_stalled{ {{- $ours }}}[2m])) == 1
            unless on ({{ $each }}) max_over_time(echelon_rollout_phase{ {{- $ours }}, phase=~"Failed|RollingBack|RolledBack"}[2m]) == 1
          for: 15m
          {{- include "echelon.alert" (list . "warning" "echelonrolloutstalled") | nindent 10 }}
            summary: The rollout {{ $rollout }} cannot work until its configuration is mended.
            description: {{ quote $look }}

        # The first part looks at each stage by itself, since a canary that keeps moving would hide a run that is stuck in production.
        # A wait for a dependency is by design only while that has a run under way, which raises its own alerts.
        - alert: EchelonRolloutStuck
          expr: >-
            sgn(time() - max by ({{ $each }}, stage) (max_over_time(echelon_stage_last_progress_timestamp_seconds{ {{- $ours }}}[2m])) >= 300)
            or on ({{ $each }})
            max by ({{ $each }}) (max_over_time(echelon_rollout_phase{ {{- $ours }}, phase=~"Initial|Progressing|Waiting|RollingBack|Terminating"}[2m])) == 1
            unless on ({{ $each }}) time() - max_over_time(echelon_rollout_last_progress_timestamp_seconds{ {{- $ours }}}[2m]) < 300
            unless on ({{ $each }}) echelon_rollout_waiting_since_timestamp_seconds{ {{- $ours }}, needs_person="true"}
            unless on ({{ $each }}) echelon_rollout_waiting_since_timestamp_seconds{ {{- $ours }}, reason=~"Bake|Window|Upstream|Budget"}
            unless on ({{ $each }}) (echelon_rollout_waiting_since_timestamp_seconds{ {{- $ours }}, reason="Dependency"}
            and on (namespace, rollout_namespace, dependency) label_replace(echelon_runs_under_way{ {{- $ours }}} > 0, "dependency", "$1", "rollout", "(.*)"))
          for: {{ .stuckAfter }}
          {{- include "echelon.alert" (list . "warning" "echelonrolloutstuck") | nindent 10 }}
            summary: The rollout {{ $rollout }} has not moved for {{ .stuckAfter }}.
            description: {{ quote $look }}

        - alert: EchelonWaitingForPerson
          expr: >-
            max by ({{ $each }}, reason) (max_over_time(
            echelon_rollout_waiting_since_timestamp_seconds{ {{- $ours }}, needs_person="true", reason!~"Retry|Configuration"}[2m]))
          for: {{ .waitingForPersonAfter }}
          {{- include "echelon.alert" (list . "warning" "echelonwaitingforperson") | nindent 10 }}
            summary: The rollout {{ $rollout }} has waited {{ .waitingForPersonAfter }} for a person ({{ "{{ $labels.reason }}" }}).
            description: {{ quote $look }}

        - alert: EchelonRolloutStarved
          expr: max by ({{ $each }}) (max_over_time(echelon_rollout_attention{ {{- $ours }}, kind="Starved"}[2m])) > 0
          for: 15m
          {{- include "echelon.alert" (list . "warning" "echelonrolloutstarved") | nindent 10 }}
            summary: New commits keep restarting {{ $rollout }}, so its last stage gets no release.
            description: {{ quote $look }}
        {{- $rule := . }}
        {{- range include "echelon.shards" $ | fromJsonArray }}

        - alert: EchelonNoLeader
          expr: >-
            absent(echelon_leader{ {{- $ours }}, shard={{ quote . }}})
            or max by (namespace, shard) (echelon_leader{ {{- $ours }}, shard={{ quote . }}}) == 0
          for: 3m
          {{- include "echelon.alert" (list $rule "critical" "echelonnoleader") | nindent 10 }}
            summary: No replica of echelon leads the shard {{ "{{ $labels.shard }}" }}, so its releases stand still.
            description: "See: kubectl describe pods -n {{ $.Release.Namespace }} -l app.kubernetes.io/name=echelon"
        {{- end }}

        # A drop counts for half an hour, so that a single one outlasts the wait.
        - alert: EchelonNotifierFailing
          expr: >-
            max by (namespace, notifier_namespace, notifier) (max_over_time(echelon_notifier_failing{ {{- $ours }}}[2m])) == 1
            or sgn(sum by (namespace, notifier_namespace, notifier) (increase(echelon_notifier_dropped_total{ {{- $ours }}}[30m])) > 0)
          for: 15m
          {{- include "echelon.alert" (list . "warning" "echelonnotifierfailing") | nindent 10 }}
            summary: The notifier {{ "{{ $labels.notifier_namespace }}/{{ $labels.notifier }}" }} cannot deliver, or has dropped messages.
            description: {{ quote "See: kubectl describe rolloutnotifier {{ $labels.notifier }} -n {{ $labels.notifier_namespace }}" }}

        - alert: EchelonReconcileErrors
          expr: sum by (namespace) (rate(echelon_reconciles_total{ {{- $ours }}, result="error"}[5m])) > 0
          for: 15m
          {{- include "echelon.alert" (list . "warning" "echelonreconcileerrors") | nindent 10 }}
            summary: echelon has met errors for 15m.
            description: "See: kubectl logs -n {{ $.Release.Namespace }} -l app.kubernetes.io/name=echelon"
{{- end }}
{{- end }}

{{- /* Takes the rule's values, a severity and the runbook's heading. It leaves `annotations` open. */}}
{{- define "echelon.alert" -}}
{{- $values := index . 0 -}}
labels: {{- merge (dict) $values.alertLabels (dict "severity" (index . 1)) | toYaml | nindent 2 }}
annotations:
{{- if $values.runbookUrl }}
  runbook_url: {{ printf "%s#%s" $values.runbookUrl (index . 2) | quote }}
{{- end }}
{{- end }}

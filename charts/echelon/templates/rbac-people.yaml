{{- define "echelon.rules.viewer" -}}
- apiGroups: [echelon.dev]
  resources: [progressiverollouts, rolloutpolicies, rolloutbudgets]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list]
{{- end }}

{{- /* `approve` is no verb of Kubernetes. It tells the admission policy to limit what `patch` may change. */}}
{{- define "echelon.rules.approver" -}}
{{ include "echelon.rules.viewer" . }}
- apiGroups: [echelon.dev]
  resources: [progressiverollouts]
  verbs: [patch, approve]
{{- end }}

{{- /* An approver's rules, with the last one narrowed to the team's rollouts. */}}
{{- define "echelon.rules.team" -}}
{{ include "echelon.rules.approver" . }}
  resourceNames: {{ toJson .rollouts }}
{{- end }}

{{- if and .Values.rbac.approvers (not .Values.admissionPolicy.enabled) }}
{{- fail "rbac.approvers needs admissionPolicy.enabled: without the policy, an approver could edit the spec" }}
{{- end }}

{{- range .Values.rbac.teams }}
{{- if not $.Values.admissionPolicy.enabled }}
{{- fail "rbac.teams needs admissionPolicy.enabled: without the policy, an approver could edit the spec" }}
{{- end }}
{{- if not (has (.namespace | default $.Values.argocdNamespace) (include "echelon.namespaces" $ | fromJsonArray)) }}
{{- fail (printf "rbac.teams: the namespace of team %s must be argocdNamespace or among applicationNamespaces, where the policy holds" .name) }}
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- range .Values.rbac.teams }}
{{- include "echelon.role" (dict "root" $ "role" (printf "approver.%s" .name) "namespace" (.namespace | default $.Values.argocdNamespace) "subjects" .approvers "rules" (include "echelon.rules.team" .)) }}
{{- end }}
{{- range include "echelon.namespaces" . | fromJsonArray }}
{{- include "echelon.role" (dict "root" $ "role" "viewer" "namespace" . "subjects" $.Values.rbac.viewers "rules" (include "echelon.rules.viewer" $)) }}
{{- if $.Values.admissionPolicy.enabled }}
{{- include "echelon.role" (dict "root" $ "role" "approver" "namespace" . "subjects" $.Values.rbac.approvers "rules" (include "echelon.rules.approver" $)) }}
{{- end }}
{{- end }}
{{- end }}

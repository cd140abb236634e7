{{- define "echelon.rules.viewer" -}}
- apiGroups: [echelon.dev]
  resources: [progressiverollouts, rolloutpolicies]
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

{{- if and .Values.rbac.approvers (not .Values.admissionPolicy.enabled) }}
{{- fail "rbac.approvers needs admissionPolicy.enabled: without the policy, an approver could edit the spec" }}
{{- end }}

{{- if .Values.rbac.create }}
{{- range include "echelon.namespaces" . | fromJsonArray }}
{{- include "echelon.role" (dict "root" $ "role" "viewer" "namespace" . "subjects" $.Values.rbac.viewers "rules" (include "echelon.rules.viewer" $)) }}
{{- if $.Values.admissionPolicy.enabled }}
{{- include "echelon.role" (dict "root" $ "role" "approver" "namespace" . "subjects" $.Values.rbac.approvers "rules" (include "echelon.rules.approver" $)) }}
{{- end }}
{{- end }}
{{- end }}

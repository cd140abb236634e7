{{- /* The controller checks the same list when it starts: src/controller/permissions.rs. */}}
{{- define "echelon.rules.argocd" -}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [argocd-cm]
  verbs: [list, watch]
- apiGroups: [argoproj.io]
  resources: [appprojects]
  verbs: [list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, update]
  resourceNames:
    {{- range include "echelon.shards" . | fromJsonArray }}
    - echelon-{{ . }}
    {{- end }}
{{- end }}

{{- define "echelon.rules.rollouts" -}}
- apiGroups: [echelon.dev]
  resources: [progressiverollouts]
  verbs: [get, list, watch, patch]
- apiGroups: [echelon.dev]
  resources: [progressiverollouts/status, rolloutbudgets/status]
  verbs: [update]
- apiGroups: [echelon.dev]
  resources: [rolloutpolicies, rolloutbudgets]
  verbs: [list, watch]
- apiGroups: [echelon.dev]
  resources: [rolloutnotifiers]
  verbs: [get, list, watch]
- apiGroups: [echelon.dev]
  resources: [rolloutnotifiers/status]
  verbs: [update]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [list, watch, patch]
- apiGroups: [argoproj.io]
  resources: [applicationsets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, create, delete]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}

{{- define "echelon.rules.workloads" -}}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
- apiGroups: [apps.kruise.io]
  resources: [clonesets, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
- apiGroups: [argoproj.io, rollouts.kruise.io]
  resources: [rollouts]
  verbs: [get, list, watch, patch]
- apiGroups: [argoproj.io, rollouts.kruise.io]
  resources: [rollouts/status]
  verbs: [patch]
- apiGroups: [apps]
  resources: [replicasets, controllerrevisions]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
{{- end }}

{{- define "echelon.rules.impersonate" -}}
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: {{ toJson . }}
  verbs: [impersonate]
{{- end }}

{{- if .Values.rbac.create }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (include "echelon.serviceAccount" .) "namespace" .Release.Namespace) }}
{{- include "echelon.role" (dict "root" . "role" "argocd" "namespace" .Values.argocdNamespace "subjects" $subjects "rules" (include "echelon.rules.argocd" .)) }}
{{- range include "echelon.namespaces" . | fromJsonArray }}
{{- include "echelon.role" (dict "root" $ "role" "rollouts" "namespace" . "subjects" $subjects "rules" (include "echelon.rules.rollouts" $)) }}
{{- end }}
{{- range .Values.rbac.workloadNamespaces }}
{{- include "echelon.role" (dict "root" $ "role" "workloads" "namespace" . "subjects" $subjects "rules" (include "echelon.rules.workloads" $)) }}
{{- end }}
{{- range $namespace, $accounts := .Values.rbac.impersonate }}
{{- include "echelon.role" (dict "root" $ "role" "impersonate" "namespace" $namespace "subjects" $subjects "rules" (include "echelon.rules.impersonate" $accounts)) }}
{{- end }}
{{- end }}

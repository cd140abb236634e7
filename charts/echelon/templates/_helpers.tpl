{{- define "echelon.name" -}}
{{- ternary .Release.Name (printf "%s-echelon" .Release.Name) (contains "echelon" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{/* For objects outside the release's namespace, where two releases of one name must not meet. */}}
{{- define "echelon.globalName" -}}
{{ include "echelon.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "echelon.selector" -}}
app.kubernetes.io/name: echelon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "echelon.labels" -}}
{{ include "echelon.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "echelon.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "echelon.name" .) }}
{{- else -}}
{{ required "serviceAccount.name is needed when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end -}}
{{- end }}

{{- define "echelon.image" -}}
{{- with .Values.image -}}
image: {{ ternary (printf "%s:%s" .repository (.tag | default $.Chart.AppVersion)) (printf "%s@%s" .repository .digest) (empty .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* The two lists below are JSON, since a template can only return text. */}}
{{- define "echelon.shards" -}}
{{ prepend .Values.shards "default" | uniq | toJson }}
{{- end }}

{{/* The namespaces that may hold rollouts. */}}
{{- define "echelon.namespaces" -}}
{{ prepend .Values.applicationNamespaces .Values.argocdNamespace | uniq | toJson }}
{{- end }}

{{/* A role and, if it has subjects, its binding. */}}
{{- define "echelon.role" -}}
{{- $name := printf "%s.%s" (include "echelon.globalName" .root) .role }}
{{- $metadata := dict "name" $name "namespace" .namespace "labels" (include "echelon.labels" .root | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | nindent 2 }}
{{- with .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

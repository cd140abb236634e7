{{- define "echelon.rules.ui" -}}
- apiGroups: [echelon.dev]
  resources: [progressiverollouts, rolloutbudgets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [get]
{{- end }}

{{- if (.Values.ui).enabled }}
{{- $name := printf "%s-ui" (include "echelon.name" .) }}
{{- if has "ui" .Values.shards }}
{{- fail "ui.enabled: the shard named ui has a Deployment of the same name; rename the shard" }}
{{- end }}
{{- if and .Values.networkPolicy.enabled (not .Values.ui.from) }}
{{- fail "ui.from is needed with networkPolicy.enabled: name the pods of your sign-in proxy, or [{namespaceSelector: {}}] for all" }}
{{- end }}
{{- /* Its own name keeps its pods out of the controller's Service and NetworkPolicy. */}}
{{- $selector := dict "app.kubernetes.io/name" "echelon-ui" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict) $selector (include "echelon.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ .Values.ui.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $labels .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: ui
          {{- include "echelon.image" . | nindent 10 }}
          args:
            - ui
            - --listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:8080
            - --read-only
            - --no-token
            - --no-open
            {{- range include "echelon.namespaces" . | fromJsonArray }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- with .Values.uiUrl }}
            - {{ printf "--url=%s" . | quote }}
            {{- end }}
            {{- /* Some proxies send the name of the Service as the host. */}}
            {{- range list $name (printf "%s.%s" $name .Release.Namespace) (printf "%s.%s.svc" $name .Release.Namespace) (printf "%s.%s.svc.cluster.local" $name .Release.Namespace) }}
            - --url=http://{{ . }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          {{- range list "livenessProbe" "readinessProbe" }}
          {{ . }}:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.ui.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - name: http
      port: 80
      targetPort: http
{{- with .Values.ui.from }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: http
          protocol: TCP
      from: {{- toYaml . | nindent 8 }}
  egress: {{- $.Values.networkPolicy.egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $account := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace }}
{{- range include "echelon.namespaces" . | fromJsonArray }}
{{- include "echelon.role" (dict "root" $ "role" "ui" "namespace" . "subjects" (list $account) "rules" (include "echelon.rules.ui" $)) }}
{{- end }}
{{- end }}
{{- end }}

{{- range $shard := include "echelon.shards" . | fromJsonArray }}
{{- with $ }}
{{- $name := include "echelon.name" . }}
{{- if ne $shard "default" }}{{ $name = printf "%s-%s" $name $shard }}{{ end }}
{{- $selector := merge (dict "echelon.dev/shard" $shard) (include "echelon.selector" . | fromYaml) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "echelon.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector (include "echelon.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "echelon.serviceAccount" . | quote }}
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: echelon
          {{- include "echelon.image" . | nindent 10 }}
          args:
            - controller
            - --listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:8080
            - --argocd-namespace={{ .Values.argocdNamespace }}
            {{- range include "echelon.namespaces" . | fromJsonArray }}
            - --watch-namespace={{ . }}
            {{- end }}
            - --leader-elect
            - --shard={{ $shard }}
            - --log-format={{ .Values.logging.format }}
            {{- if .Values.metrics.perCluster }}
            - --cluster-metrics
            {{- end }}
            {{- range .Values.allowedCheckUrls }}
            - {{ printf "--allow-check-url=%s" . | quote }}
            {{- end }}
            {{- range .Values.allowedNotifyUrls }}
            - {{ printf "--allow-notify-url=%s" . | quote }}
            {{- end }}
            {{- with .Values.uiUrl }}
            - {{ printf "--ui-url=%s" . | quote }}
            {{- end }}
            {{- range .Values.allowedExecCommands }}
            - {{ printf "--allow-exec-command=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: RUST_LOG
              value: {{ .Values.logging.level }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          # The end of the log says why the controller stopped, and this shows it in `kubectl describe`.
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field, $value := pick .Values "initContainers" "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
        {{- end }}
      {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "echelon.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A replica that is not ready, for a missing permission say, must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}

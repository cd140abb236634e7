{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "echelon.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "echelon.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "echelon.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: metrics
          protocol: TCP
      {{- with .metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- $egress := .egress }}
  {{- if and .egress $.Values.allowedNotifyUrls }}{{ $egress = concat .egress (.notifyEgress | default list) }}{{ end }}
  egress: {{- $egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
{{- end }}

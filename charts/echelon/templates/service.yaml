apiVersion: v1
kind: Service
metadata:
  name: {{ include "echelon.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "echelon.labels" . | nindent 4 }}
spec:
  # Each replica is scraped by itself.
  clusterIP: None
  selector: {{- include "echelon.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "echelon.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "echelon.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "echelon.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.metrics.serviceMonitor.interval }}
{{- end }}

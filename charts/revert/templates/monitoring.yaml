{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "revert.metadata" (list . .Values.podMonitor.additionalLabels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "revert.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .Values.podMonitor.interval }}}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "revert.metadata" (list . dict) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "revert.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "revert.metadata" (list . .Values.serviceMonitor.additionalLabels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "revert.identity" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "revert.metadata" (list . .Values.prometheusRule.additionalLabels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "revert.metadata" (list . .Values.dashboard.additionalLabels) | nindent 2 }}
data:
  revert.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}

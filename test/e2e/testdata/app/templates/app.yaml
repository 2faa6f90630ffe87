apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "web:v1"}]
{{- if and .Values.service (not .Values.canary) }}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
{{- end }}
{{- if .Values.canary }}
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: web
  annotations: {canary-revert.io/drain: {{ .Values.drain }}}
spec:
  provider: kubernetes
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  service: {port: 80, targetPort: 8080}
  analysis: {interval: 10s, threshold: 1, iterations: 1}
{{- end }}

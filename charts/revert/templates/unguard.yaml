{{- if .Values.uninstall.unguard -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "revert.name" . }}-unguard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "revert.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  activeDeadlineSeconds: {{ add (int .Values.uninstall.timeoutSeconds) 45 }}
  template:
    metadata:
      labels: {{- merge (include "revert.identity" . | fromYaml) (dict "app.kubernetes.io/component" "unguard") .Values.podLabels .Values.commonLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "revert.pod" . | nindent 6 }}
      containers:
        - {{ include "revert.container" . | indent 10 | trim }}
          args:
            - unguard
            {{- include "revert.sharedArgs" . | trim | nindent 12 }}
            {{- if not .Values.namespace }}
            - --all-namespaces
            {{- end }}
            {{- with .Values.watchLabelSelector }}
            - {{ print "--selector=" . | quote }}
            {{- else }}
            - --all
            {{- end }}
            - --timeout={{ int .Values.uninstall.timeoutSeconds }}s
{{- end }}

{{- if .Values.uninstallHook.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: jobgate-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: {{ .Values.uninstallHook.activeDeadlineSeconds }}
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "jobgate.podLabels" (list . "uninstall") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "jobgate.podSettings" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: uninstall
          {{- include "jobgate.containerSettings" . | nindent 10 }}
          args: [uninstall, --namespace, {{ .Release.Namespace | quote }}, --yes]
{{- end }}

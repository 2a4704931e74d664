{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobgate-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labelsWith" (list . .Values.grafanaDashboard.labels) | nindent 4 }}
data:
  jobgate.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}

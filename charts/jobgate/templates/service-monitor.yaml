{{- if and .Values.serviceMonitor.enabled (not .Values.webhook.url) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: jobgate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jobgate
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}

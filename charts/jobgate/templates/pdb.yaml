{{- if and .Values.podDisruptionBudget.enabled (not .Values.webhook.url) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobgate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  # A broken jobgate must not stop a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "jobgate.serverSelector" . | nindent 6 }}
{{- end }}

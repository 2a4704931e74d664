{{- if and .Values.networkPolicy.enabled (not .Values.webhook.url) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobgate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  # The uninstall hook too, which needs the API server where the namespace denies by default.
  podSelector:
    matchLabels:
      app.kubernetes.io/name: jobgate
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: {{ include "jobgate.webhookPort" . }}
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports:
        - port: {{ include "jobgate.metricsPort" . }}
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - port: {{ . }}
        {{- end }}
      {{- with .Values.networkPolicy.apiServerTo }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}

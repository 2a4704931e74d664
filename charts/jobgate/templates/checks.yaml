{{- /* Rules that span several values, for which a schema error would not name the remedy. */}}
{{- if and .Values.certManager.enabled (or .Values.tls.existingSecret .Values.tls.caBundle) }}
{{- fail "certManager.enabled and tls.* are two sources for one certificate: set only one of them" }}
{{- end }}
{{- if and .Values.webhook.url (or .Values.certManager.enabled .Values.tls.existingSecret) }}
{{- fail "with webhook.url there is no pod to mount a certificate in: set tls.caBundle, and start jobgate with --tls-cert-file and --tls-key-file" }}
{{- end }}
{{- if and .Values.tls.existingSecret (not .Values.tls.caBundle) }}
{{- fail "tls.existingSecret needs tls.caBundle, the PEM certificate of its issuer: add --set-file tls.caBundle=ca.crt" }}
{{- end }}
{{- if and .Values.tls.caBundle (not .Values.tls.existingSecret) (not .Values.webhook.url) }}
{{- fail "tls.caBundle needs tls.existingSecret: set both, or neither to let jobgate issue its own certificates" }}
{{- end }}
{{- if eq (include "jobgate.webhookPort" .) (include "jobgate.metricsPort" .) }}
{{- fail "ports.webhook and ports.metrics are the same port: change one of them" }}
{{- end }}

{{- define "jobgate.webhookMetadata" -}}
name: jobgate
labels:
  {{- include "jobgate.labels" . | nindent 2 }}
annotations:
  # AKS would edit each namespaceSelector, which conflicts with a server-side apply. They leave out kube-system already.
  admissions.enforcer/disabled: 'true'
  {{- if or .Values.certManager.enabled .Values.tls.caBundle }}
  # Stops replicas that issue their own certificates, left from the revision before, from overwriting the caBundle.
  jobgate.dev/ca-bundle: external
  {{- if .Values.certManager.enabled }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/jobgate-tls
  {{- end }}
  {{- end }}
{{- end }}

{{/* Takes (list $ path). */}}
{{- define "jobgate.webhookClient" -}}
{{- $ := index . 0 }}
{{- $path := index . 1 -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
clientConfig:
  {{- if $.Values.webhook.url }}
  url: {{ print (trimSuffix "/" $.Values.webhook.url) $path | quote }}
  {{- else }}
  service:
    name: jobgate
    namespace: {{ $.Release.Namespace | quote }}
    port: {{ $.Values.service.port }}
    path: {{ $path }}
  {{- end }}
  {{- with $.Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{/* Takes a list of operations. The caller may go on with more match expressions. */}}
{{- define "jobgate.jobRules" -}}
rules:
  - apiGroups: [batch]
    apiVersions: [v1]
    resources: [jobs]
    operations: {{ toJson . }}
    scope: Namespaced
objectSelector:
  matchExpressions:
    - key: jobgate.dev/ignore
      operator: NotIn
      values: ['true', 'True', 'TRUE']
{{- end }}

{{/* Takes the CEL variable that holds the Job. */}}
{{- define "jobgate.notFromCronJob" -}}
- name: not-from-a-cronjob
  expression: >-
    !{{ . }}.metadata.?ownerReferences.orValue([]).exists(owner,
    owner.kind == 'CronJob' && owner.?controller.orValue(false))
{{- end }}

# The server adds a trusted copy of each entry, as it does to the mutating configuration.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "jobgate.webhookMetadata" . | nindent 2 }}
webhooks:
  # Only a Job that /mutate has held can be a duplicate, so a first run is spared this call.
  - name: validate.jobgate.dev
    failurePolicy: {{ .Values.failurePolicy }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "jobgate.webhookClient" (list . "/validate") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
    {{- include "jobgate.jobRules" (list "CREATE") | nindent 4 }}
        - key: jobgate.dev/held
          operator: Exists

  # Audit mode refuses nothing, even while jobgate is down.
  - name: audit.jobgate.dev
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "jobgate.webhookClient" (list . "/audit") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "audit") | nindent 4 }}
    {{- include "jobgate.jobRules" (list "CREATE") | nindent 4 }}
    matchConditions:
      {{- include "jobgate.notFromCronJob" "object" | nindent 6 }}

  # Records the outcome of a Job that is deleted as soon as it finishes. It never blocks a deletion.
  - name: delete.jobgate.dev
    failurePolicy: Ignore
    timeoutSeconds: 5
    {{- include "jobgate.webhookClient" (list . "/validate") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "enforce" "audit") | nindent 4 }}
    {{- include "jobgate.jobRules" (list "DELETE") | nindent 4 }}
    matchConditions:
      {{- include "jobgate.notFromCronJob" "oldObject" | nindent 6 }}
      - name: not-by-jobgate
        expression: request.userInfo.username != '{{ include "jobgate.user" . }}'

  # Tells the server that its cache of policies is about to be stale, and limits their number.
  - name: policies.jobgate.dev
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "jobgate.webhookClient" (list . "/validate") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "enforce" "audit") | nindent 4 }}
    rules:
      - apiGroups: [jobgate.dev]
        apiVersions: [v1]
        resources: [jobpolicies]
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
      # A namespaceSelector passes every request for a cluster-scoped object.
      - apiGroups: [jobgate.dev]
        apiVersions: [v1]
        resources: [clusterjobpolicies]
        operations: [CREATE, UPDATE, DELETE]
        scope: Cluster

  # Helm 3 sends nothing for an unchanged Job, so a release's failed Jobs are deleted as its next revision begins.
  - name: releases.jobgate.dev
    failurePolicy: Ignore
    timeoutSeconds: {{ min 5 .Values.webhook.timeoutSeconds }}
    {{- include "jobgate.webhookClient" (list . "/validate") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
    rules:
      - apiGroups: ['']
        apiVersions: [v1]
        # A review shows the whole object, so it covers only what jobgate may read.
        resources: [configmaps{{ if include "jobgate.readsHelmReleases" . }}, secrets{{ end }}]
        operations: [CREATE]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - key: owner
          operator: In
          values: [helm]
        - key: status
          operator: In
          values: [pending-upgrade, pending-rollback]

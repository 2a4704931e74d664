# These entries call paths that anyone can call, which answer from the request alone. The server adds a trusted copy of
# each, whose path holds a secret and so cannot be rendered.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "jobgate.webhookMetadata" . | nindent 2 }}
webhooks:
  # Its trusted copy is called first, and always fails open. This one applies failurePolicy if the copy got no answer.
  - name: mutate.jobgate.dev
    failurePolicy: {{ .Values.failurePolicy }}
    # While jobgate is down a sender waits for both, and the API server allows a request about 30 s.
    timeoutSeconds: {{ min (eq .Values.failurePolicy "Fail" | ternary 30 3) .Values.webhook.timeoutSeconds }}
    # A later webhook may rewrite the pod template, which changes the version.
    reinvocationPolicy: IfNeeded
    {{- include "jobgate.webhookClient" (list . "/mutate") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
    {{- include "jobgate.jobRules" (list "CREATE") | nindent 4 }}
    {{- if eq .Values.failurePolicy "Ignore" }}
        # Spares the second call for a Job that the trusted copy has labelled.
        - key: jobgate.dev/version-hash
          operator: DoesNotExist
    {{- else }}
    # The server leaves a CronJob's Jobs alone anyway, and a condition makes the API server convert every Job for CEL.
    # That is worth it only where they would otherwise be refused while jobgate is down.
    matchConditions:
      {{- include "jobgate.notFromCronJob" "object" | nindent 6 }}
    {{- end }}

  - name: update.jobgate.dev
    failurePolicy: {{ .Values.failurePolicy }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    # A second call would take the TTL that the first took off for one that the manifest has dropped.
    reinvocationPolicy: Never
    {{- include "jobgate.webhookClient" (list . "/mutate") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
    {{- include "jobgate.jobRules" (list "UPDATE") | nindent 4 }}
    matchConditions:
      {{- include "jobgate.notFromCronJob" "object" | nindent 6 }}
      - name: not-an-update-by-jobgate
        expression: request.userInfo.username != '{{ include "jobgate.user" . }}'
      # Finalizers must come off even while jobgate is down.
      - name: not-being-deleted
        expression: '!has(oldObject.metadata.deletionTimestamp)'
      # The object selector also matches on the old object. Adding the label must work while jobgate is down.
      - name: not-ignored
        expression: "!(object.metadata.?labels[?'jobgate.dev/ignore'].orValue('') in ['true', 'True', 'TRUE'])"

  # Sees only pods that ask to wait. The policy jobgate-pods-while-down decides on those that get no answer.
  - name: pods.jobgate.dev
    failurePolicy: Ignore
    timeoutSeconds: {{ min 3 .Values.webhook.timeoutSeconds }}
    # A later webhook may rewrite the pod's images, or put it on a node.
    reinvocationPolicy: IfNeeded
    {{- include "jobgate.webhookClient" (list . "/mutate") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
    rules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    objectSelector:
      matchLabels:
        jobgate.dev/wait: 'true'

  # Has the kubelet report the end of a failed container's log. Nothing else depends on it, so it waits little.
  - name: job-pods.jobgate.dev
    failurePolicy: Ignore
    timeoutSeconds: {{ min 2 .Values.webhook.timeoutSeconds }}
    reinvocationPolicy: Never
    {{- include "jobgate.webhookClient" (list . "/mutate") | nindent 4 }}
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
    rules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - key: batch.kubernetes.io/controller-uid
          operator: Exists
        - key: jobgate.dev/ignore
          operator: NotIn
          values: ['true']
    {{- if not .Values.history.terminationMessages }}
    matchConditions:
      - name: keeps-output
        expression: 'false'
    {{- end }}

# RBAC cannot limit a patch to some fields. This leaves jobgate each caBundle, and its trusted copies of the chart's entries.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobgate-webhooks
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: by-jobgate
      expression: request.userInfo.username == '{{ include "jobgate.user" . }}'
  variables:
    - name: before
      expression: dyn(oldObject).?webhooks.orValue([])
    - name: after
      expression: dyn(object).?webhooks.orValue([])
    # Each trusted entry, with the chart's entry that it copies.
    - name: originals
      expression: >-
        {'trusted.jobgate.dev': 'update.jobgate.dev', 'trusted-create.jobgate.dev': 'mutate.jobgate.dev'
        {{- range list "mutate" "pods" "job-pods" "validate" "audit" "delete" "policies" "releases" }},
        'trusted-{{ . }}.jobgate.dev': '{{ . }}.jobgate.dev'
        {{- end }}}
    # The entries that are new, or that differ in more than their caBundle.
    - name: written
      expression: >-
        variables.after.filter(entry, !variables.before.exists(old, old.name == entry.name &&
        (entry.map(key, key) + old.map(key, key)).all(key, key == 'clientConfig' || entry[?key] == old[?key]) &&
        ['url', 'service'].all(key, entry.clientConfig[?key] == old.clientConfig[?key])))
  validations:
    - expression: >-
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(key,
        dyn(object).metadata[?key] == dyn(oldObject).metadata[?key])
      reason: Forbidden
      message: jobgate may not change the metadata of its webhook configurations
    - expression: >-
        variables.written.all(entry, entry.name in variables.originals) &&
        variables.before.all(old, old.name in variables.originals || variables.after.exists(entry, entry.name == old.name))
      reason: Forbidden
      message: jobgate may change nothing but the caBundle of the chart's webhook entries, and may add only its trusted ones
    # The selector on the version-hash is what makes the chart's entry a fallback, so a copy leaves it out.
    - expression: >-
        variables.written.all(entry, entry.failurePolicy == 'Ignore' &&
        variables.before.exists(old, old.timeoutSeconds >= entry.timeoutSeconds) &&
        variables.before.exists(old, old.name == variables.originals[?entry.name].orValue('') &&
        (entry.map(key, key) + old.map(key, key)).all(key, entry[?key] == old[?key] ||
        key in ['name', 'clientConfig', 'failurePolicy', 'reinvocationPolicy', 'timeoutSeconds', 'objectSelector']) &&
        entry.?objectSelector.?matchLabels == old.?objectSelector.?matchLabels &&
        entry.?objectSelector.?matchExpressions.orValue([]).filter(term, term.key != 'jobgate.dev/held' || entry.name != 'trusted-create.jobgate.dev') ==
        old.?objectSelector.?matchExpressions.orValue([]).filter(term, term.key != 'jobgate.dev/version-hash') &&
        ['name', 'namespace', 'port'].all(key, entry.clientConfig.?service[?key] == old.clientConfig.?service[?key]) &&
        entry.clientConfig.?url.orValue('https://').split('/')[2] == old.clientConfig.?url.orValue('https://').split('/')[2]))
      reason: Forbidden
      message: a trusted entry of jobgate's must match the same requests as the chart's entry, call the same server, and fail open
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobgate-webhooks
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  policyName: jobgate-webhooks
  validationActions: [Deny]

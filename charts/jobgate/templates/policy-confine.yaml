# RBAC cannot select namespaces by label, so this narrows the writes that the ClusterRole grants.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobgate-confine
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, jobs/status]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE, DELETE]
  matchConditions:
    - name: by-jobgate
      expression: request.userInfo.username == '{{ include "jobgate.user" . }}'
  variables:
    - name: enforced
      expression: >-
        !(request.namespace in {{ include "jobgate.excludedNamespaces" . }}) &&
        has(namespaceObject.metadata.labels) && 'jobgate.dev/mode' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['jobgate.dev/mode'] == 'enforce'
    - name: before
      expression: dyn(oldObject)
    - name: after
      expression: dyn(object)
    - name: plainUpdate
      expression: >-
        request.operation == 'UPDATE' && request.?subResource.orValue('') == '' &&
        variables.after.metadata.?ownerReferences == variables.before.metadata.?ownerReferences &&
        variables.after.metadata.?finalizers == variables.before.metadata.?finalizers
    {{- range $name, $path := dict "Spec" "spec" "Labels" "metadata.?labels.orValue({})" "Annotations" "metadata.?annotations.orValue({})" }}
    - name: changed{{ $name }}
      expression: >-
        variables.after.{{ $path }}.filter(key,
        variables.after.{{ $path }}[?key] != variables.before.{{ $path }}[?key]) +
        variables.before.{{ $path }}.filter(key, !(key in variables.after.{{ $path }}))
    {{- end }}
    {{- range $name := list "before" "after" }}
    - name: {{ $name }}Stamp
      expression: variables.{{ $name }}.metadata.?annotations[?'jobgate.dev/stamp'].orValue('')
    # The member of the stamp's JSON that holds the TTL which jobgate removed, or ''.
    - name: {{ $name }}Ttl
      expression: variables.{{ $name }}Stamp.find(',"ttlSeconds":[0-9]+')
    {{- end }}
    # A hold must be released after its namespace has left enforce.
    - name: releasesHold
      expression: >-
        variables.plainUpdate && 'jobgate.dev/held' in variables.before.metadata.?labels.orValue({}) &&
        variables.changedSpec.all(key, key in ['parallelism', 'completions']) &&
        variables.afterTtl in ['', variables.beforeTtl] &&
        (variables.changedLabels + variables.changedAnnotations).all(key, key.startsWith('jobgate.dev/'))
    # A Job also gets its TTL back, which the stamp then forgets, and loses the label that guards it.
    - name: restoresTtl
      expression: >-
        request.resource.resource == 'jobs' && variables.plainUpdate &&
        variables.changedLabels.all(key,
        key == 'jobgate.dev/ttl-guard' && !(key in variables.after.metadata.?labels.orValue({}))) &&
        variables.changedAnnotations.all(key, key == 'jobgate.dev/stamp') &&
        variables.afterStamp == variables.beforeStamp.replace(variables.beforeTtl, '') &&
        variables.changedSpec.all(key, key == 'ttlSecondsAfterFinished' && !(key in variables.before.spec) &&
        variables.beforeTtl == ',"ttlSeconds":' + string(variables.after.spec[key]))
    # And jobgate then gives up its ownership of what it restored, in managedFields.
    - name: changesNothing
      expression: >-
        variables.plainUpdate &&
        size(variables.changedSpec + variables.changedLabels + variables.changedAnnotations) == 0
    # A gate, too, must come off in any namespace.
    - name: removesOwnGate
      expression: >-
        request.resource.resource == 'pods' && variables.plainUpdate &&
        variables.after.metadata.?generateName == variables.before.metadata.?generateName &&
        size(variables.changedLabels + variables.changedAnnotations) == 0 &&
        variables.changedSpec == ['schedulingGates'] &&
        variables.after.spec.?schedulingGates.orValue([]).map(gate, gate.name) ==
        variables.before.spec.?schedulingGates.orValue([]).map(gate, gate.name).filter(name, name != 'jobgate.dev/wait')
  validations:
    - expression: request.resource.resource != 'pods' || request.operation != 'UPDATE' || variables.removesOwnGate
      reason: Forbidden
      message: jobgate may change nothing on a pod but to remove its own scheduling gate
    - expression: >-
        variables.enforced || variables.releasesHold || variables.restoresTtl || variables.changesNothing ||
        variables.removesOwnGate
      reason: Forbidden
      message: jobgate may change Jobs and pods only in namespaces labelled jobgate.dev/mode=enforce
    - expression: >-
        request.resource.resource != 'pods' || request.operation != 'DELETE' ||
        variables.before.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.?controller.orValue(false) && (owner.apiVersion == 'batch/v1' && owner.kind == 'Job' ||
        owner.apiVersion == 'apps/v1' && owner.kind in ['StatefulSet', 'DaemonSet'] &&
        variables.before.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'jobgate.dev/wait')))
      reason: Forbidden
      message: jobgate may delete only the pods of Jobs, and those of StatefulSets and DaemonSets that still have its gate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobgate-confine
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  policyName: jobgate-confine
  validationActions: [Deny]

# The API server keeps the order while jobgate is down. Neither policy refuses what jobgate has admitted.
{{- $failurePolicy := (.Values.waitFor).failurePolicy | default "Fail" }}
{{- $action := eq $failurePolicy "Fail" | ternary "Deny" "Warn" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobgate-pods-while-down
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  failurePolicy: {{ $failurePolicy }}
  paramKind:
    apiVersion: jobgate.dev/v1
    kind: RolloutRecord
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
    # A missing parameter refuses a pod before any expression is evaluated, so only a label can exempt one.
    objectSelector:
      matchExpressions:
        - key: jobgate.dev/wait
          operator: In
          values: ['true']
        - key: jobgate.dev/ignore
          operator: NotIn
          values: ['true', 'True', 'TRUE']
        - key: jobgate.dev/revision
          operator: DoesNotExist
  variables:
    - name: revisionLabels
      expression: >-
        ['controller-revision-hash', 'pod-template-hash', 'rollouts-pod-template-hash', 'batch.kubernetes.io/controller-uid']
        .filter(name, name in object.metadata.labels)
    - name: revision
      expression: >-
        size(variables.revisionLabels) > 0 ? object.metadata.labels[variables.revisionLabels[0]] :
        object.metadata.?annotations[?'jobgate.dev/wait-for'].orValue('') + ' ' +
        object.spec.containers.map(container, container.image).join(' ')
    - name: keys
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false))
        .map(owner, owner.uid + ' ' + variables.revision)
  validations:
    - expression: params.spec.revisions.exists(revision, revision.key in variables.keys)
      reason: Forbidden
      message: jobgate did not answer, so a pod of a new revision cannot wait for its prerequisites. See jobgate doctor
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobgate-pods-while-down
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  policyName: jobgate-pods-while-down
  validationActions: [{{ $action }}]
  # Without a namespace, it is that of the pod. Where there is no record, nothing has been let through.
  paramRef:
    name: jobgate
    parameterNotFoundAction: Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobgate-jobs-while-down
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  failurePolicy: {{ $failurePolicy }}
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE, UPDATE]
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
  matchConditions:
    - name: asks-for-a-wait-or-a-queue
      expression: >-
        object.metadata.?annotations[?'jobgate.dev/wait-for'].orValue('').contains('/') ||
        object.metadata.?annotations[?'jobgate.dev/concurrency'].orValue('').trim() == 'queue'
    - name: not-ignored
      expression: "!(object.metadata.?labels[?'jobgate.dev/ignore'].orValue('') in ['true', 'True', 'TRUE'])"
  variables:
    - name: isHeld
      expression: object.metadata.?labels[?'jobgate.dev/held'].hasValue()
    - name: controllers
      expression: object.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false))
    # jobgate does not read the annotations of these Jobs. A Helm operator is the one controller whose own they are.
    - name: isLeftAlone
      expression: >-
        size(variables.controllers) > 0 && !request.?options.?fieldManager.orValue('').matches('(^|[-_.])helm[0-9]?($|[-_.])') ||
        object.spec.?managedBy.orValue('kubernetes.io/job-controller') != 'kubernetes.io/job-controller' ||
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'CronJob') ||
        ['cronjob.kubernetes.io/instantiate', 'batch.kubernetes.io/cronjob-scheduled-timestamp',
        'kueue.x-k8s.io/queue-name', 'kueue.x-k8s.io/prebuilt-workload-name'].exists(name,
        name in object.metadata.annotations || name in object.metadata.?labels.orValue({}))
  validations:
    - expression: request.operation != 'CREATE' || 'jobgate.dev/stamp' in object.metadata.annotations || variables.isLeftAlone
      reason: Forbidden
      message: jobgate did not answer, so this Job cannot wait for its prerequisites or its turn. See jobgate doctor
    # Applying a held Job again would put its parallelism back.
    - expression: >-
        request.operation != 'UPDATE' || !variables.isHeld || object.spec.parallelism == 0 ||
        oldObject.spec.parallelism != 0 || request.userInfo.username == '{{ include "jobgate.user" . }}'
      reason: Forbidden
      message: jobgate did not answer, and this update would start a Job that is waiting. See jobgate doctor
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobgate-jobs-while-down
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  policyName: jobgate-jobs-while-down
  validationActions: [{{ $action }}]

# Warns whoever asks jobgate for something that it will not do. It refuses nothing, and makes no call to jobgate.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobgate-warnings
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE, UPDATE]
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    objectSelector:
      matchExpressions:
        - key: jobgate.dev/ignore
          operator: NotIn
          values: ['true', 'True', 'TRUE']
  matchConditions:
    # A controller would only log the warning.
    - name: not-by-a-controller
      expression: >-
        !request.userInfo.username.startsWith('system:serviceaccount:kube-system:') &&
        !(request.userInfo.username in ['system:kube-controller-manager', '{{ include "jobgate.user" . }}'])
  variables:
    - name: mode
      expression: >-
        !(request.namespace in {{ include "jobgate.excludedNamespaces" . }}) &&
        has(namespaceObject.metadata.labels) && 'jobgate.dev/mode' in namespaceObject.metadata.labels ?
        namespaceObject.metadata.labels['jobgate.dev/mode'] : ''
    - name: pod
      expression: "request.resource.resource == 'pods' ? dyn(object) : dyn(object).spec.template"
    - name: hasLabel
      expression: variables.pod.?metadata.?labels[?'jobgate.dev/wait'].orValue('') == 'true'
    - name: hasAnnotation
      expression: variables.pod.?metadata.?annotations[?'jobgate.dev/wait-for'].hasValue()
    - name: hasSetting
      expression: >-
        request.resource.resource == 'jobs' && has(object.metadata.annotations) &&
        ['run', 'on-duplicate', 'version', 'series', 'ignore-fields', 'ignore-inputs', 'rerun', 'bound-to', 'wait-for',
        'wait-timeout', 'start-timeout', 'concurrency', 'ttl', 'argo-hook', 'replace'].exists(name,
        'jobgate.dev/' + name in object.metadata.annotations)
  validations:
    - expression: variables.mode == 'enforce' || !(variables.hasLabel || variables.hasAnnotation)
      message: the pods will not wait, because the namespace is not labelled jobgate.dev/mode=enforce
    - expression: variables.mode in ['enforce', 'audit'] || !variables.hasSetting
      message: the Job's jobgate.dev annotations have no effect, because the namespace is not labelled jobgate.dev/mode=enforce
    # The webhook says this of a Job and of a pod.
    - expression: request.resource.group != 'apps' || variables.hasLabel == variables.hasAnnotation
      message: the pods will not wait unless their template has both the label jobgate.dev/wait=true and the annotation jobgate.dev/wait-for
    - expression: >-
        request.resource.group != 'apps' || variables.hasAnnotation ||
        ![object.metadata, variables.pod.?metadata.orValue({})].exists(m,
        dyn(m).?annotations.orValue({}).exists(name, name.matches('(?i)^job-?gate[^/]*/wait[-_]?for$')))
      message: the pods will not wait, because the annotation must be jobgate.dev/wait-for, on the pod template
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobgate-warnings
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  policyName: jobgate-warnings
  validationActions: [Warn]

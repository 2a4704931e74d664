# jobgate may create RoleBindings, and RBAC cannot limit where or for whom. This leaves it one, in labelled namespaces.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobgate-bindings
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [rolebindings]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: by-jobgate
      expression: request.userInfo.username == '{{ include "jobgate.user" . }}'
  validations:
    - expression: >-
        !(request.namespace in {{ include "jobgate.excludedNamespaces" . }}) &&
        has(namespaceObject.metadata.labels) && 'jobgate.dev/mode' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['jobgate.dev/mode'] in ['enforce', 'audit']
      reason: Forbidden
      message: jobgate may bind its role only in namespaces labelled jobgate.dev/mode
    # A finalizer would keep the binding in force after its deletion.
    - expression: >-
        object.metadata.name == 'jobgate-namespace' && !has(object.metadata.finalizers) &&
        object.roleRef.kind == 'ClusterRole' && object.roleRef.name == 'jobgate-namespace' &&
        object.?subjects.orValue([]).all(subject, subject.kind == 'ServiceAccount' &&
        subject.name == 'jobgate' && subject.?namespace.orValue('') == '{{ .Release.Namespace }}')
      reason: Forbidden
      message: jobgate may bind only the ClusterRole jobgate-namespace, under that name, to its own ServiceAccount
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobgate-bindings
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  policyName: jobgate-bindings
  validationActions: [Deny]

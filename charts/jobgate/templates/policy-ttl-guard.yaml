# Argo CD would report a removed TTL as drift for ever, so its Jobs keep the field and the deletion is refused instead.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobgate-ttl-guard
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [DELETE]
    {{- include "jobgate.namespaceSelector" (list . "enforce") | nindent 4 }}
    objectSelector:
      matchExpressions:
        - key: jobgate.dev/ttl-guard
          operator: In
          values: ['true']
        - key: jobgate.dev/ignore
          operator: NotIn
          values: ['true', 'True', 'TRUE']
  matchConditions:
    # Where controllers share one user, the TTL controller is known by its request. The namespace controller deletes
    # in the background, and the garbage collector deletes only objects that have an owner.
    - name: by-the-ttl-controller
      expression: >-
        request.userInfo.username == 'system:serviceaccount:kube-system:ttl-after-finished-controller' ||
        (request.userInfo.username == 'system:kube-controller-manager' &&
        request.?options.?propagationPolicy.orValue('') == 'Foreground' &&
        request.?options.?preconditions.?uid.hasValue() &&
        has(oldObject.spec.ttlSecondsAfterFinished) &&
        !has(oldObject.metadata.ownerReferences) &&
        !has(oldObject.metadata.deletionTimestamp))
  validations:
    - expression: >-
        !oldObject.?status.?conditions.orValue([]).exists(condition,
        condition.type == 'Complete' && condition.status == 'True')
      reason: Forbidden
      message: >-
        jobgate keeps this completed Job past its TTL, so that its deployer does not run it again.
        To let the TTL delete it, set the annotation jobgate.dev/ttl to keep in its manifest.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobgate-ttl-guard
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  policyName: jobgate-ttl-guard
  validationActions: [Deny]

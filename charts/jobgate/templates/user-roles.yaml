apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobgate-view
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [jobgate.dev]
    resources: [jobruns, jobpolicies, rolloutrecords]
    verbs: [get, list, watch]
---
# A role of its own, so that it can be bound for the whole cluster to people who may see only their namespace.
# No role but cluster-admin may write a ClusterJobPolicy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobgate-view-cluster-policies
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [jobgate.dev]
    resources: [clusterjobpolicies]
    verbs: [get, list, watch]
---
# Whoever could write a JobRun could have a Job skipped, so editors may only delete one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobgate-edit
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
  - apiGroups: [jobgate.dev]
    resources: [jobruns]
    verbs: [get, list, watch, delete, deletecollection]
  - apiGroups: [jobgate.dev]
    resources: [jobpolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# For mark-done and adopt. It is aggregated to no other role: bind it, in a namespace, to those who may have a Job skipped.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobgate-record
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
rules:
  - apiGroups: [jobgate.dev]
    resources: [jobruns]
    verbs: [get, list, watch, create, update]
  - apiGroups: [jobgate.dev]
    resources: [jobpolicies]
    verbs: [get, list]

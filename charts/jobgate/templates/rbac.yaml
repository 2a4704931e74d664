apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobgate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
---
# docs/security.md gives the reason for each rule.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobgate
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
rules:
  # A hold and a scheduling gate must end after their namespace has lost its label. The policy jobgate-confine
  # refuses every other patch there.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, patch]
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [resourcequotas]
    verbs: [list, watch]
  # When a namespace loses its label, its kept Jobs get their TTL back, and their runs are updated so that they stay.
  - apiGroups: [jobgate.dev]
    resources: [jobruns]
    verbs: [get, list, watch, update]
  - apiGroups: [jobgate.dev]
    resources: [jobpolicies, clusterjobpolicies]
    verbs: [list, watch]
  # A namespace's record is deleted after it has lost its label.
  - apiGroups: [jobgate.dev]
    resources: [rolloutrecords]
    verbs: [get, list, watch, delete]
  # For the uninstall hook.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    resourceNames: [jobgate-pods-while-down, jobgate-jobs-while-down]
    verbs: [delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get]
  # The policy jobgate-webhooks limits what a patch may change.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [jobgate]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [jobgate-namespace]
    verbs: [get, list, watch]
  {{- if include "jobgate.managesBindings" . }}
  # RBAC cannot limit a create to a name or to labelled namespaces. The policy jobgate-bindings does.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [jobgate-namespace]
    verbs: [delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [jobgate-namespace]
    verbs: [get, bind]
  {{- end }}
  {{- if .Values.replace.enabled }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobgate
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobgate
subjects:
  - kind: ServiceAccount
    name: jobgate
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobgate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create to a name.
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [jobgate-ca, jobgate-keys]
    verbs: [get, list, watch, update]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [jobgate]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobgate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobgate
subjects:
  - kind: ServiceAccount
    name: jobgate
    namespace: {{ .Release.Namespace | quote }}

# What jobgate may do in a namespace that has opted in. A RoleBinding of the same name grants it there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobgate-namespace
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [delete{{ if .Values.replace.enabled }}, create{{ end }}]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [delete]
  # Only an Event tells why a pod is refused, or why its volume cannot be mounted.
  - apiGroups: ['']
    resources: [events]
    verbs: [list]
  - apiGroups: [jobgate.dev]
    resources: [jobruns]
    verbs: [create, delete]
  - apiGroups: [jobgate.dev]
    resources: [rolloutrecords]
    verbs: [create, update]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: ['']
    resources: [configmaps, serviceaccounts, services, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- range (.Values.waitFor).resources }}
  {{- $parts := splitn "." 2 . }}
  - apiGroups: [{{ $parts._1 | quote }}]
    resources: [{{ $parts._0 | quote }}]
    verbs: [get, list, watch]
  {{- end }}
  {{- if .Values.rbac.readSecrets }}
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get{{ if include "jobgate.readsHelmReleases" . }}, list{{ end }}]
  {{- end }}
{{- if and (include "jobgate.readsHelmReleases" .) .Values.rbac.recordNamespaces }}
---
# For namespaces that hold Helm's release Secrets for others, as Flux's does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobgate-helm-releases
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
rules:
  - apiGroups: ['']
    resources: [secrets, configmaps]
    verbs: [get, list]
{{- range .Values.rbac.recordNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobgate-helm-releases
  namespace: {{ . | quote }}
  labels:
    {{- include "jobgate.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobgate-helm-releases
subjects:
  - kind: ServiceAccount
    name: jobgate
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{- /*
Helm refuses a manifest whose kind the cluster does not know yet. So in the revision that brings the CRD, the policies
are hooks. Helm never updates or deletes what a hook has left, so later revisions adopt those as ordinary objects.
One that has changed or gone is first deleted, by an empty hook of the same name.
*/}}
{{- $hasCrd := .Capabilities.APIVersions.Has "jobgate.dev/v1/ClusterJobPolicy" }}
{{- range $name, $spec := .Values.clusterJobPolicies }}
{{- if $spec }}
---
apiVersion: jobgate.dev/v1
kind: ClusterJobPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "jobgate.labels" $ | nindent 4 }}
  {{- if not $hasCrd }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
  {{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
{{- if $hasCrd }}
{{- range (lookup "jobgate.dev/v1" "ClusterJobPolicy" "" "").items }}
{{- $marks := .metadata.annotations | default dict }}
{{- $isOutdated := ne (toJson .spec) (toJson (get ($.Values.clusterJobPolicies | default dict) .metadata.name)) }}
{{- if and $isOutdated (hasKey $marks "helm.sh/hook") (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) }}
---
apiVersion: jobgate.dev/v1
kind: ClusterJobPolicy
metadata:
  name: {{ quote .metadata.name }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  settings: {}
{{- end }}
{{- end }}
{{- end }}

{{- $config := dict
  "failurePolicy" .Values.failurePolicy
  "readSecrets" .Values.rbac.readSecrets
  "helmReleases" (not (empty (include "jobgate.readsHelmReleases" .)))
  "manageBindings" (not (empty (include "jobgate.managesBindings" .)))
  "recordNamespaces" .Values.rbac.recordNamespaces
  "detectRepairs" (.Values.defaults).detectRepairs
  "argoCdNamespace" .Values.argoCd.namespace
  "historyPerNamespace" .Values.history.perNamespace
  "historyTotal" .Values.history.total
  "terminationMessages" .Values.history.terminationMessages
  "waitForResources" (.Values.waitFor).resources
  "replace" .Values.replace.enabled
  "argoCdLabelTracking" .Values.argoCd.labelTracking
  "historyPerSeries" .Values.history.perSeries
  "historyMaxAgeDays" (float64 .Values.history.maxAgeDays)
  "finishedJobMaxAgeDays" (float64 .Values.finishedJobs.maxAgeDays)
  "finishedJobsPerNamespace" .Values.finishedJobs.maxPerNamespace
-}}
# The server watches this, so a change needs no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobgate-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
data:
  config.json: |
    {{- toPrettyJson $config | nindent 4 }}

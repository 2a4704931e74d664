{{/* A cluster has one jobgate, so no name depends on the release. */}}

{{- define "jobgate.labels" -}}
app.kubernetes.io/name: jobgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_." }}
{{- end }}

{{/* The component keeps the uninstall hook's pod out of the Service and the PodDisruptionBudget. */}}
{{- define "jobgate.serverSelector" -}}
app.kubernetes.io/name: jobgate
app.kubernetes.io/component: server
{{- end }}

{{/* Takes (list $ component). The chart's own labels win, because selectors depend on them. */}}
{{- define "jobgate.podLabels" -}}
{{- $ := index . 0 }}
{{- $own := set (include "jobgate.labels" $ | fromYaml) "app.kubernetes.io/component" (index . 1) }}
{{- toYaml (merge $own $.Values.podLabels) }}
{{- end }}

{{/* Takes (list $ extraLabels). */}}
{{- define "jobgate.labelsWith" -}}
{{- toYaml (merge (include "jobgate.labels" (index . 0) | fromYaml) (index . 1)) }}
{{- end }}

{{- define "jobgate.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:jobgate
{{- end }}

{{- define "jobgate.excludedNamespaces" -}}
{{ list "kube-system" .Release.Namespace | uniq | toJson }}
{{- end }}

{{/* These two are empty for no. A value that an older release lacks counts as true, as under --reuse-values. */}}
{{- define "jobgate.readsHelmReleases" -}}
{{ if and .Values.rbac.readSecrets (ne (toString .Values.rbac.helmReleases) "false") }}true{{ end }}
{{- end }}

{{- define "jobgate.managesBindings" -}}
{{ if ne (toString .Values.rbac.manageBindings) "false" }}true{{ end }}
{{- end }}

{{/* Half of the memory limit, in MiB. The rest is for Node itself, buffers and new objects. Empty with no limit. */}}
{{- define "jobgate.heapMiB" -}}
{{- with ((.Values.resources).limits).memory }}
{{- $unit := regexFind "[kMGT]i?$|Ki$" (toString .) }}
{{- $bytes := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- with divf (mulf (trimSuffix $unit (toString .)) (get $bytes $unit)) 2097152 | int }}{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes (list $ mode...). */}}
{{- define "jobgate.namespaceSelector" -}}
namespaceSelector:
  matchExpressions:
    - key: jobgate.dev/mode
      operator: In
      values: {{ rest . | toJson }}
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ include "jobgate.excludedNamespaces" (first .) }}
{{- end }}

{{/* With --reuse-values, an upgrade from a release that lacks these values has none. */}}
{{- define "jobgate.webhookPort" }}{{ (.Values.ports).webhook | default 8443 | int }}{{ end }}
{{- define "jobgate.metricsPort" }}{{ (.Values.ports).metrics | default 9090 | int }}{{ end }}

{{/* The Secret to mount. Empty when jobgate issues its own certificates. */}}
{{- define "jobgate.tlsSecret" -}}
{{ ternary "jobgate-tls" .Values.tls.existingSecret .Values.certManager.enabled }}
{{- end }}

{{/* What the server's and the uninstall hook's pods share. */}}
{{- define "jobgate.podSettings" -}}
serviceAccountName: jobgate
enableServiceLinks: false
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) }}
{{- /* OpenShift gives each namespace a range of users, and refuses a pod that names one outside it. */}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- range $key := list "runAsUser" "runAsGroup" }}
{{- if eq (get $context $key | toString) "65532" }}
{{- $context = omit $context $key }}
{{- end }}
{{- end }}
{{- end }}
securityContext:
  {{- toYaml $context | nindent 2 }}
{{- end }}

{{- define "jobgate.containerSettings" -}}
{{- $image := .Values.image }}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

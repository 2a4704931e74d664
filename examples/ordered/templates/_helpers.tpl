{{/* The migration or the query of the chosen version, quoted. Takes (list $ KEY). */}}
{{- define "ordered.sql" -}}
{{- $values := (first .).Values }}
{{- $version := get $values.versions (toString $values.version) }}
{{- if not $version }}
{{- fail (printf "version is %v: use --set-string version=V, with one of %s" $values.version (keys $values.versions | sortAlpha | join ", ")) }}
{{- end }}
{{- get $version (last .) | quote }}
{{- end }}

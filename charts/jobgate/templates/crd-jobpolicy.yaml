{{- define "jobgate.matchExpressions" -}}
matchExpressions:
  type: array
  maxItems: 32
  items:
    type: object
    required: [key, operator]
    properties:
      key: { type: string, minLength: 1, maxLength: 317 }
      operator: { type: string, enum: [In, NotIn, Exists, DoesNotExist] }
      values: { type: array, maxItems: 64, items: { type: string, maxLength: 63 } }
    x-kubernetes-validations:
      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
        message: In and NotIn need values, and Exists and DoesNotExist take none
{{- end }}
{{- /* Takes (list names group). Matches the type as kubectl does: in any case, and with a version or the start of its group. */}}
{{- define "jobgate.typePattern" -}}
(?i:({{ first . }})([.](v1[.])?{{ range splitList "" (last .) }}({{ replace "." "[.]" . }}{{ end }}{{ repeat (len (last .)) ")?" }})?)
{{- end }}
{{- $job := include "jobgate.typePattern" (list "jobs?" "batch") }}
{{- $crd := include "jobgate.typePattern" (list "crds?|customresourcedefinitions?" "apiextensions.k8s.io") }}
{{- $data := include "jobgate.typePattern" (list "secrets?|configmaps?|cm" "") }}
{{- $account := include "jobgate.typePattern" (list "serviceaccounts?|sa" "") }}
{{- $core := include "jobgate.typePattern" (list "services?|svc|persistentvolumeclaims?|pvc" "") }}
{{- $apps := include "jobgate.typePattern" (list "deployments?|deploy|statefulsets?|sts" "apps") }}
{{- $daemonSet := include "jobgate.typePattern" (list "daemonsets?|ds" "apps") }}
{{- /* Helm deletes the first of these placeholders from what it renders, so its space is in brackets. */}}
{{- $filled := "!self.matches('<no[ ]value>|<nil>|[{$][{]')" }}
{{- $starred := "[a-z0-9*]([-a-z0-9*]*[a-z0-9*])?" }}
{{- $name := "[a-z0-9]([-a-z0-9]*[a-z0-9])?" }}
{{- $object := printf "%s([.]%s)*" $name $name }}
{{- $type := printf "%s([.]%s){2,}" $name $name }}
{{- range $kind := list "JobPolicy" "ClusterJobPolicy" }}
{{- $isCluster := hasPrefix "Cluster" $kind }}
{{- $plural := lower $kind | replace "policy" "policies" }}
---
# A template, and not in crds/, so that helm upgrade updates it. Fields may be added, never changed or removed.
# Rules take the place of patterns, because their messages can give an example.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.jobgate.dev
  labels:
    {{- include "jobgate.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: jobgate.dev
  scope: {{ ternary "Cluster" "Namespaced" $isCluster }}
  names:
    kind: {{ $kind }}
    listKind: {{ $kind }}List
    plural: {{ $plural }}
    singular: {{ lower $kind }}
    {{- /* kubectl ignores -n for a cluster-scoped kind, so kubectl delete jobgate --all -n shop would reach every namespace. */}}
    {{- if not $isCluster }}
    categories: [jobgate]
    {{- end }}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        {{- if $isCluster }}
        - { name: Namespaces, type: string, jsonPath: .spec.namespaceSelector }
        {{- end }}
        - { name: Names, type: string, jsonPath: .spec.selector.names }
        - { name: Labels, type: string, jsonPath: .spec.selector.matchLabels }
        - { name: Settings, type: string, jsonPath: .spec.settings }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          type: object
          {{- if $isCluster }}
          description: Gives jobgate settings to Jobs in the namespaces that have opted in. A Job's own annotation wins, and so does a JobPolicy.
          {{- else }}
          description: Gives jobgate settings to the Jobs of its namespace that it selects. A Job's own annotation wins.
          {{- end }}
          required: [spec]
          properties:
            spec:
              type: object
              required: [settings]
              properties:
                {{- if $isCluster }}
                namespaceSelector:
                  type: object
                  description: By the namespace's labels. An empty selector selects every namespace that has opted in.
                  properties:
                    matchLabels: { type: object, maxProperties: 64, additionalProperties: { type: string, maxLength: 63 } }
                    {{- include "jobgate.matchExpressions" . | nindent 20 }}
                {{- end }}
                selector:
                  type: object
                  description: All of its parts must match. An empty selector selects every Job.
                  properties:
                    names:
                      type: array
                      # An empty list is a template value that was not set, and would select every Job.
                      minItems: 1
                      maxItems: 32
                      description: Patterns with * and ?, for the Job's generateName if it has one, else for its name.
                      items:
                        type: string
                        maxLength: 253
                        x-kubernetes-validations:
                          - rule: self.matches('^[-a-z0-9.*?]+$')
                            messageExpression: >-
                              '"' + self + '" is not valid. Use a name with * and ?, such as "migrate-*"'
                    matchLabels:
                      type: object
                      maxProperties: 64
                      description: Labels of the Job or, where it lacks them, of its pod template.
                      additionalProperties: { type: string, maxLength: 63 }
                    {{- include "jobgate.matchExpressions" . | nindent 20 }}
                settings:
                  type: object
                  description: The same settings as the jobgate.dev/ annotations.
                  properties:
                    run:
                      type: string
                      enum: [once, on-change, on-deploy, once-ever, always, never]
                      description: Has no effect on test, delete, rollback and SyncFail hooks.
                    onDuplicate: { type: string, enum: [reject, skip] }
                    version:
                      type: string
                      maxLength: 262144
                      description: The hash is then of the series and this text alone.
                      x-kubernetes-validations:
                        - rule: self.trim() != ''
                          message: must be a text that is not empty, such as "1.4.2"
                        - rule: {{ quote $filled }}
                          message: holds a placeholder that the template did not fill in. Give it a value, such as "1.4.2"
                    series:
                      type: string
                      maxLength: 253
                      description: What counts as the same Job.
                      x-kubernetes-validations:
                        - rule: self.trim() != ''
                          message: must be a text that is not empty, such as "db-migrate"
                        - rule: {{ quote $filled }}
                          message: holds a placeholder that the template did not fill in. Give it a value, such as "db-migrate"
                    ignoreFields:
                      type: array
                      maxItems: 32
                      description: Pod labels, pod annotations and environment variables to leave out of the hash.
                      items:
                        type: string
                        maxLength: 329
                        x-kubernetes-validations:
                          - rule: self.matches('^(?i:labels?|annotations?|env)/[-A-Za-z0-9_./*]{1,317}$')
                            messageExpression: >-
                              '"' + self + '" is not valid. Use label/KEY, annotation/KEY or env/NAME, such as "annotation/rollme"'
                    ignoreInputs:
                      type: array
                      maxItems: 32
                      description: Inputs whose change does not rerun the Job.
                      items:
                        type: string
                        maxLength: 522
                        x-kubernetes-validations:
                          - rule: self.matches('^({{ $account }}|{{ $data }}/{{ $starred }}([.]{{ $starred }})*(/[-A-Za-z0-9_.*]+)?)$') && !self.matches('/[^/]{254}')
                            messageExpression: >-
                              '"' + self + '" is not valid. Use secret/NAME or configmap/NAME, either with /KEY, or serviceaccount'
                    rerun:
                      type: string
                      maxLength: 253
                      description: A new value runs the Job once more.
                      x-kubernetes-validations:
                        - rule: self.trim() != ''
                          message: must be a text that is not empty, such as "2026-01-15"
                    concurrency: { type: string, enum: [allow, queue] }
                    boundTo:
                      type: array
                      maxItems: 32
                      description: A run counts only while these objects keep their UIDs.
                      items:
                        type: string
                        maxLength: 280
                        x-kubernetes-validations:
                          - rule: >-
                              self.matches('^({{ $data }}|{{ $core }}|{{ $apps }})/{{ $name }}([.]{{ $name }})*$')
                              && !self.matches('/.{254}')
                            messageExpression: >-
                              '"' + self + '" is not valid. Use KIND/NAME, where KIND is pvc, configmap, secret, service, statefulset or deployment, such as "pvc/data-db-0"'
                    waitFor:
                      type: array
                      maxItems: 32
                      description: What must be ready first.
                      items:
                        type: string
                        maxLength: 600
                        x-kubernetes-validations:
                          - rule: >-
                              self.matches('^({{ $job }}/{{ $object }}(@[!-+.-~-]+)?|{{ $crd }}/{{ $type }}|({{ $core }}|{{ $apps }}|{{ $daemonSet }})/{{ $object }}|{{ $data }}/{{ $object }}(/[-A-Za-z0-9_.]+)?|(?i:{{ $type }})/{{ $object }}(=[A-Za-z][-A-Za-z0-9_./]*)?)$')
                              && !self.matches('^([^/]*/)?[^/@=]{254}|^{{ $data }}/[^/]+/.{254}')
                            messageExpression: >-
                              '"' + self + '" is not valid. Use KIND/NAME, such as "statefulset/db", "job/migrate@1.4.2" or "crd/widgets.example.com"'
                    {{- range list "waitTimeout" "startTimeout" }}
                    {{ . }}:
                      type: string
                      maxLength: 21
                      x-kubernetes-validations:
                        - rule: self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$') && self.matches('[1-9]')
                          messageExpression: >-
                            '"' + self + '" is not valid. Use a duration above zero in h, m and s, such as "90s", "5m" or "1h30m"'
                    {{- end }}
                    ttl: { type: string, enum: [remove, guard, keep] }
                    argoHook: { type: string, enum: [PreSync, Sync, PostSync, none] }
                    replace: { type: boolean }
{{- end }}

{{- if not .Values.webhook.url }}
{{- $tlsSecret := include "jobgate.tlsSecret" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobgate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* On the host's network two pods cannot share a node, so a new pod may need the old one's place. */}}
      maxUnavailable: {{ if .Values.hostNetwork }}1{{ else }}0{{ end }}
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "jobgate.serverSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "jobgate.podLabels" (list . "server") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "jobgate.podSettings" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # The delay, then the longest that the API server waits for a review.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 30 }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "jobgate.serverSelector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: jobgate
          {{- include "jobgate.containerSettings" . | nindent 10 }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            # Every address: IPv6 and IPv4, or IPv4 alone on a node without IPv6.
            - --host=
            - --port={{ include "jobgate.webhookPort" . }}
            - --metrics-port={{ include "jobgate.metricsPort" . }}
            - --log-level={{ .Values.logLevel }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}
            {{- range $name, $value := .Values.kubeApi }}
            - --kube-api-{{ $name }}={{ int $value }}
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-cert-file=/etc/jobgate/tls/tls.crt
            - --tls-key-file=/etc/jobgate/tls/tls.key
            {{- end }}
          {{- with include "jobgate.heapMiB" . }}
          env:
            # This replaces the image's NODE_OPTIONS, so it repeats the first flag.
            - name: NODE_OPTIONS
              value: --max-semi-space-size=8 --max-old-space-size={{ . }}
          {{- end }}
          ports:
            - name: webhook
              containerPort: {{ include "jobgate.webhookPort" . }}
            - name: metrics
              containerPort: {{ include "jobgate.metricsPort" . }}
          startupProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 3
          {{- if $tlsSecret }}
          volumeMounts:
            - name: tls
              mountPath: /etc/jobgate/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ $tlsSecret | quote }}
          {{- end }}
{{- end }}

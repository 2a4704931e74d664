apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      # No old pod goes until a new one is ready, so all of them outlive a failed migration.
      maxUnavailable: 0
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
        app.kubernetes.io/version: {{ .Values.version | quote }}
        jobgate.dev/wait: 'true'
      annotations:
        jobgate.dev/wait-for: job/migrate@{{ .Values.version }}
    spec:
      containers:
        - name: app
          image: {{ .Values.image | quote }}
          command:
            - sh
            - -ec
            - |
              trap 'exit 0' TERM
              # Like most apps, it exits unless its schema is there.
              psql --command "$QUERY"
              sleep infinity &
              wait
          env:
            - name: QUERY
              value: {{ include "ordered.sql" (list . "query") }}
          envFrom:
            - secretRef: { name: db }
          readinessProbe:
            exec:
              command: [sh, -c, 'psql --command "$QUERY"']
            periodSeconds: 2
            timeoutSeconds: 5

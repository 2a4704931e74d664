# An ordinary Job. When the version changes, jobgate replaces the finished one.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  labels:
    app.kubernetes.io/version: {{ .Values.version | quote }}
  annotations:
    jobgate.dev/wait-for: statefulset/db
    # jobgate finds a database's claim by itself. But this app runs on PostgreSQL's image, and would pass for a second one.
    jobgate.dev/bound-to: pvc/data-db-0
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: {{ .Values.ttlSeconds }}
  template:
    metadata:
      labels:
        app.kubernetes.io/version: {{ .Values.version | quote }}
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: {{ .Values.image | quote }}
          command:
            - psql
            - --command
            - {{ include "ordered.sql" (list . "migration") }}
          envFrom:
            - secretRef: { name: db }

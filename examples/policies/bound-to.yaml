# A new volume is an empty database, so the migration runs again although its version is the same.
apiVersion: jobgate.dev/v1
kind: JobPolicy
metadata:
  name: migrate-with-volume
spec:
  selector:
    names: [migrate]
  settings:
    boundTo: [pvc/data-db-0]

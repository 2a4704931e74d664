# A new volume is an empty database, so the migration runs again although its version is the same.
# bound-to names that volume, where jobgate would not find the database by itself, or would find several.
apiVersion: jobgate.dev/v1
kind: JobPolicy
metadata:
  name: migrate-with-volume
spec:
  selector:
    names: [migrate]
  settings:
    boundTo: [pvc/data-db-0]

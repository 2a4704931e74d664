# For Jobs whose names carry a timestamp or a build number: migrate-20260114, migrate-4711.
# To jobgate each name is another Job until a series says that they are one.
apiVersion: jobgate.dev/v1
kind: JobPolicy
metadata:
  name: migrate-series
spec:
  selector:
    names: ['migrate-*']
  settings:
    series: migrate

# For Jobs whose names carry a revision or a timestamp: migrate-7, migrate-20260114.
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

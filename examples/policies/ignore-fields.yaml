# For a chart that puts a random annotation on its pods, which makes every render look like a new version.
apiVersion: jobgate.dev/v1
kind: JobPolicy
metadata:
  name: ignore-rollme
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: shop
  settings:
    ignoreFields: [annotation/rollme]

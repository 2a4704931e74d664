apiVersion: jobgate.dev/v1
kind: Mutate
metadata:
  name: jobgate
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: ./jobgate-mutate

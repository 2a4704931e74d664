# For Jobs whose result depends on more than their manifest: they issue certificates, or check the cluster.
apiVersion: jobgate.dev/v1
kind: JobPolicy
metadata:
  name: always-run
spec:
  selector:
    names: ['*-admission-create', '*-admission-patch', '*-certgen', '*-check']
  settings:
    run: always

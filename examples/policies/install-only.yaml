# Argo CD cannot tell an install from an upgrade, so a chart's install-only hook runs again with every new version.
# With a constant version it runs once for each installation, whatever becomes of its image or its inputs.
apiVersion: jobgate.dev/v1
kind: JobPolicy
metadata:
  name: install-only
  annotations:
    # In the same Application, the policy must exist before a pre-install hook is created.
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/sync-wave: '-100'
spec:
  selector:
    names: ['*-create-admin']
  settings:
    version: installed

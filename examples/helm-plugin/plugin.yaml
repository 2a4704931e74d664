# A Helm 4 post-renderer. It needs jobgate on PATH.
#
#   helm plugin install examples/helm-plugin
#   helm upgrade --install shop ./chart --post-renderer jobgate
apiVersion: v1
type: postrenderer/v1
name: jobgate
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    # Helm appends --post-renderer-args, and the last --sender wins.
    - command: jobgate
      args: [mutate, --sender=helm]

# It needs jobgate on PATH.
#
#   kustomize build --enable-alpha-plugins --enable-exec examples/kustomize
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
transformers:
  - jobgate.yaml

apiVersion: v2
name: jobgate
description: An admission webhook that makes a Kubernetes Job run exactly when it should
type: application
version: 0.2.0
appVersion: 0.2.0
# ValidatingAdmissionPolicy and webhook match conditions are stable from 1.30.
kubeVersion: '>=1.30.0-0'
keywords: [job, admission-webhook, helm-hooks, argocd, flux]

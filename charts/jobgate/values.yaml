image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: jobgate
  # Default: the chart's appVersion.
  tag: ''
  # sha256:... Takes the place of the tag.
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What happens to a new Job in an enforce namespace when jobgate cannot answer: Ignore runs it, Fail refuses it.
failurePolicy: Ignore

# jobgate reads Secrets only in namespaces labelled jobgate.dev/mode, and in recordNamespaces.
rbac:
  # Lets jobgate get the Secrets that a Job consumes. Without it, such a Job is never skipped.
  readSecrets: true
  # With readSecrets, also lets it list Secrets, to find Helm's release Secrets. See docs/security.md.
  helmReleases: true
  # Other namespaces that hold Helm's release Secrets, such as flux-system. They must exist.
  recordNamespaces: []
  # jobgate binds the ClusterRole jobgate-namespace wherever the label is. With false, you make those RoleBindings.
  manageBindings: true

defaults:
  # Runs a hook on every deploy unless it is plainly a migration. See docs/concepts.md.
  detectRepairs: true

replace:
  # Replace a finished Job when an update changes an immutable field. Needs the right to create Jobs.
  enabled: true

argoCd:
  # No Job inherits the label app.kubernetes.io/instance. Needed only if Argo CD tracks by that label, and an
  # Application has the name of a Helm release that it does not manage.
  labelTracking: false
  # Where Applications are, unless a Job names another namespace for its own.
  namespace: argocd

history:
  # JobRuns kept for each series.
  perSeries: 50
  # JobRuns kept in each namespace. Those that have gone unused for longest go first.
  perNamespace: 50000
  # JobRuns kept in all. The namespaces that have the most lose theirs first. Raise the memory limit with it.
  total: 100000
  # Store the end of a failed container's output in its JobRun, with its Secrets masked. People who may read JobRuns see it.
  terminationMessages: true
  # Days that a JobRun is kept after it last ran or matched.
  maxAgeDays: 365

finishedJobs:
  # Days after which a completed Job that lost its TTL, and that no deployer manages, is deleted.
  maxAgeDays: 30
  # Jobs that a namespace keeps past their TTL. The oldest go first. Those of Argo CD and Flux do not count.
  maxPerNamespace: 100

waitFor:
  # While jobgate is down, Fail refuses a Job that asks for a wait or a queue, and the pods of a revision that asks to
  # wait and was not let through. Ignore starts them out of order.
  failurePolicy: Fail
  # Custom resources that jobgate may read for wait-for, as PLURAL.GROUP, such as certificates.cert-manager.io.
  resources: []

# ClusterJobPolicies by name. Each holds the policy's spec: namespaceSelector, selector and settings.
clusterJobPolicies: {}

webhook:
  # Base URL of a jobgate that runs outside the cluster. The chart then renders no Deployment, Service or PDB.
  url: ''
  timeoutSeconds: 10

# For a control plane that reaches nodes but not pods, as on EKS with an overlay network.
hostNetwork: false
# What the pods listen on. With hostNetwork, these must be free on the nodes.
ports:
  webhook: 8443
  metrics: 9090

service:
  port: 443
  # ipFamilyPolicy and ipFamilies are passed on. Default: the cluster's primary family.

# Limits each replica's requests to the API server. Default: {qps: 300, burst: 1000}. A qps of 0 means no limit.
kubeApi: {}

# By default jobgate issues and rotates its own certificates. Set certManager or tls to mount a pair instead.
certManager:
  enabled: false
  # An issuer that fills in ca.crt, such as {name: internal-ca, kind: ClusterIssuer}. Default: a CA of the chart's own.
  issuerRef: {}
tls:
  # A kubernetes.io/tls Secret for jobgate.<namespace>.svc.
  existingSecret: ''
  # The PEM certificates that verify the mounted pair.
  caBundle: ''

replicaCount: 2
logLevel: info
# How long a stopping replica keeps answering, so that the Service drops it first.
shutdownDelaySeconds: 5

# See docs/operations.md. The server's heap is capped at half of the memory limit.
resources:
  requests:
    cpu: 50m
    memory: 192Mi
  limits:
    memory: 384Mi

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

podLabels: {}
podAnnotations: {}
priorityClassName: ''
nodeSelector: {}
tolerations: []
affinity: {}
# Default: spread over nodes and zones where the scheduler can.
topologySpreadConstraints: []

# On OpenShift, which assigns its own, the user and group 65532 are left out.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

uninstallHook:
  # Runs `jobgate uninstall` before the release is deleted, so that no Job stays held.
  enabled: true
  activeDeadlineSeconds: 180

networkPolicy:
  enabled: false
  # Each list holds NetworkPolicy peers. An empty one allows any address.
  webhookFrom: []
  metricsFrom: []
  apiServerTo: []
  apiServerPorts: [443, 6443]

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: '1'

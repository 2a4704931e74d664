# Holds an Argo CD sync until two CRDs are established, and fails it after five minutes.
# jobgate does the waiting and completes the Job itself, so there is no pod, no script and no RBAC.
# The namespace needs the label jobgate.dev/mode=enforce.
apiVersion: batch/v1
kind: Job
metadata:
  name: wait-for-crds
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    jobgate.dev/run: never
    jobgate.dev/wait-for: crd/widgets.example.com, crd/gadgets.example.com
    jobgate.dev/wait-timeout: 5m
spec:
  # If jobgate does not see this Job, its pod cannot start, and this deadline fails the sync.
  # Keep it longer than wait-timeout, since it also runs during the wait.
  activeDeadlineSeconds: 360
  backoffLimit: 0
  # Kubernetes demands a pod template. This one meets the restricted Pod Security Standard.
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: unused
          image: jobgate.invalid/never-pulled:1
          imagePullPolicy: Never
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]

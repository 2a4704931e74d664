# With no selector, this is the default for its namespace: Jobs get jobgate's labels and are otherwise left as they are.
# A Job asks for more by an annotation, such as jobgate.dev/run: once.
apiVersion: jobgate.dev/v1
kind: JobPolicy
metadata:
  name: only-jobs-that-ask
spec:
  settings:
    run: always
    ttl: keep
    argoHook: none
    replace: false

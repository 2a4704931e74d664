apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  labels:
    team: payments
spec:
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels:
        app: shop
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: busybox:1.37
          command: [echo, migrated]

# Not kept after an uninstall: jobgate makes a record again from the pods that are running. The parameter of an admission
# policy is a custom resource because the API server would cache every ConfigMap of the cluster for one that is.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutrecords.jobgate.dev
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  group: jobgate.dev
  scope: Namespaced
  names: { kind: RolloutRecord, listKind: RolloutRecordList, plural: rolloutrecords, singular: rolloutrecord }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: The revisions of a namespace's waiting workloads that jobgate has let through. Their pods do not wait.
          required: [spec]
          properties:
            spec:
              type: object
              required: [revisions]
              properties:
                revisions:
                  type: array
                  items:
                    type: object
                    required: [key, template, workload, controller]
                    properties:
                      key:
                        type: string
                        description: >-
                          What the API server knows its pods by while jobgate is down. It is the UID of their
                          controller and their revision label or, if they have none, their wait-for and images.
                      template: { type: string, description: 'A digest of its pod template, which a restart leaves as it is.' }
                      workload: { type: string, description: 'As KIND/NAME.' }
                      label: { type: string, description: 'The value of the label by which its controller marks it.' }
                      controller:
                        type: object
                        description: The owner of its pods.
                        required: [apiVersion, kind, name, uid]
                        properties:
                          apiVersion: { type: string }
                          kind: { type: string }
                          name: { type: string }
                          uid: { type: string }

# A template, and not in crds/, so that helm upgrade updates it. Fields may be added, never changed or removed.
{{- define "jobgate.jobIdentity" -}}
type: object
required: [name, uid]
properties:
  name: { type: string }
  uid: { type: string }
{{- end }}
{{- define "jobgate.boundObject" -}}
type: object
required: [kind, name]
properties:
  kind: { type: string }
  name: { type: string }
  uid: { type: string, description: Absent if the object did not exist. }
  hook: { type: boolean, description: It is made anew for each deploy. }
{{- end }}
{{- define "jobgate.failure" -}}
type: object
properties:
  reason: { type: string, description: "The container's, or else the Job's." }
  container: { type: string }
  exitCode: { type: integer }
  message: { type: string, description: "The end of the container's output, with the values of its Secrets masked." }
{{- end }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobruns.jobgate.dev
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: jobgate.dev
  scope: Namespaced
  names: { kind: JobRun, listKind: JobRunList, plural: jobruns, singular: jobrun, categories: [jobgate] }
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Series, type: string, jsonPath: .spec.series }
        - { name: Version, type: string, jsonPath: .spec.version }
        - { name: Outcome, type: string, jsonPath: .spec.outcome }
        - { name: Started, type: date, jsonPath: .spec.startedAt }
        - { name: Finished, type: date, jsonPath: .spec.finishedAt }
        - { name: Duplicates, type: integer, jsonPath: .spec.duplicates.stopped }
        - { name: Job, type: string, jsonPath: .spec.job.name, priority: 1 }
        - { name: Hash, type: string, jsonPath: .spec.versionHash, priority: 1 }
        - { name: Reason, type: string, jsonPath: .spec.reason, priority: 1 }
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            The latest run of one version of one series of Jobs. jobgate writes it. Delete it to let the Job run the
            next time that it is created. There is no status, because backup tools leave status out.
          required: [spec]
          properties:
            spec:
              type: object
              required: [recipe, series, versionHash, version, job, row, sender, outcome, startedAt, sequence, superseded, reason, duplicates]
              properties:
                recipe: { type: integer, minimum: 1, description: The version of the recipe that made versionHash. }
                series: { type: string, description: What counts as the same Job. }
                versionHash: { type: string, maxLength: 63, description: The Job's jobgate.dev/version-hash. }
                version: { type: string, description: 'For people: the version setting, the app version or the image tag.' }
                job:
                  description: The Job that claimed this run.
                  {{- include "jobgate.jobIdentity" . | nindent 18 }}
                row: { type: integer, minimum: 1, description: 'The kind of Job: 1 managed, 2 event-hook, 3 upgrade-hook, 4 argo-cd, 5 release, 6 direct.' }
                sender: { type: string, description: 'helm, argo-cd, flux or other.' }
                outcome:
                  type: string
                  enum: [Running, Complete, Failed, Abandoned, Forgotten]
                  description: >-
                    Only Complete counts. Abandoned means that the Job went before it was seen to finish. Forgotten
                    means that it completed and its Job was then deleted, which still lets waiting pods start.
                startedAt: { type: string, format: date-time }
                finishedAt: { type: string, format: date-time }
                finishedVersion:
                  type: string
                  description: The Job's resource version when it finished. It orders what happened in the same second.
                sequence:
                  type: integer
                  format: int64
                  minimum: 0
                  description: The order of starts within the series. 0 for a run that was recorded after a later one.
                superseded: { type: boolean, description: Another version of the series has started since. }
                undoneBy: { type: string, description: A delete or rollback hook of the same release that has run since. }
                undoneOn: { type: string, description: 'SyncFail, if undoneBy is such a hook.' }
                completions: { type: integer, minimum: 0, description: What the Job asked for when it started. }
                partial: { type: boolean, description: 'It completed with part of its work undone, so it does not count.' }
                recordedLate:
                  type: boolean
                  description: This JobRun was stored after its Job had finished, so another version may have run in between.
                rerunRequested: { type: boolean, description: 'An update changed a Job back to this version, so it runs again.' }
                evicted:
                  type: array
                  items: { type: string }
                  description: Finished Jobs that jobgate deleted. Applying one of them again is skipped, not rejected.
                forgetWith:
                  description: A deployer's ordinary Job. Deleting it forgets this run.
                  {{- include "jobgate.jobIdentity" . | nindent 18 }}
                keptFor:
                  type: string
                  description: The UID that was in forgetWith, until that Job was to be replaced or to expire.
                replacedAt:
                  type: string
                  description: When an update replaced its Job. Whoever waits for that Job then waits for the new one.
                awaitedByPods: { type: boolean, description: 'Written by earlier releases, and not used.' }
                cause: { type: string, description: 'Why the Job ran, in one word.' }
                reason: { type: string, description: Why the Job ran. }
                failure:
                  {{- include "jobgate.failure" . | nindent 18 }}
                earlier:
                  type: object
                  description: Counts every earlier attempt, where earlierAttempts keeps only the last few.
                  required: [ran, failed]
                  properties:
                    ran: { type: integer, format: int64, minimum: 0 }
                    failed: { type: integer, format: int64, minimum: 0 }
                earlierAttempts:
                  type: array
                  description: The last few runs of this version before this one, oldest first.
                  items:
                    type: object
                    required: [job, reason, startedAt, outcome]
                    properties:
                      job: { type: string }
                      cause: { type: string }
                      reason: { type: string }
                      startedAt: { type: string, format: date-time }
                      finishedAt: { type: string, format: date-time }
                      outcome: { type: string }
                      failure:
                        {{- include "jobgate.failure" . | nindent 24 }}
                rerunTokens:
                  type: array
                  items: { type: string }
                  description: The last values of the rerun setting that this version has run for.
                versions:
                  type: array
                  items: { type: string }
                  description: The names for its version that wait-for accepts.
                images:
                  type: array
                  items: { type: string }
                  description: Of its main containers. A wait-for without a version follows the image.
                release: { type: string, description: 'The release or application of the Job, as in helm/shop. For people only.' }
                recordedBy: { type: string, description: 'Who recorded it with mark-done or adopt, by their own word.' }
                policies:
                  type: array
                  items: { type: string }
                  description: The JobPolicies that gave the Job a setting.
                parts:
                  type: object
                  additionalProperties: { type: string }
                  description: Short digests of the Job's parts, to say what differs. Those that begin with k are keyed.
                duplicates:
                  type: object
                  required: [stopped, audited]
                  properties:
                    stopped: { type: integer, format: int64, minimum: 0, description: Duplicates skipped or rejected. }
                    audited: { type: integer, format: int64, minimum: 0, description: Duplicates that ran in audit mode. }
                    rejected: { type: integer, format: int64, minimum: 0, description: 'Of stopped, the rejections.' }
                    wouldReject: { type: integer, format: int64, minimum: 0, description: 'Of audited, the rejections.' }
                    couldSkip:
                      type: integer
                      format: int64
                      minimum: 0
                      description: Argo CD hooks that ran in audit mode, and that run on-change would have skipped.
                    secondsSaved:
                      type: integer
                      format: int64
                      minimum: 0
                      description: For each duplicate that was stopped, how long the run had taken that it matched.
                    ground: { type: string, description: Of the last duplicate. }
                    lastAt: { type: string, format: date-time }
                    lastStoppedAt: { type: string, format: date-time }
                    burst: { type: integer, format: int64, minimum: 0, description: Duplicates in the hour from burstSince. }
                    burstSince: { type: string, format: date-time }
                    lastJob: { type: string, description: The UID of the last Job that was counted. }
                context:
                  type: object
                  description: What the run depended on when it started. Absent if jobgate did not see it start.
                  properties:
                    owner:
                      {{- include "jobgate.boundObject" . | nindent 22 }}
                    serviceAccount:
                      {{- include "jobgate.boundObject" . | nindent 22 }}
                    boundTo:
                      type: array
                      items:
                        {{- include "jobgate.boundObject" . | nindent 24 }}
                    keyId: { type: string, description: Identifies the key of the digests. }
                    inputs:
                      type: array
                      description: The ConfigMaps and Secrets that the Job consumed.
                      items:
                        type: object
                        required: [kind, name, state]
                        properties:
                          kind: { type: string }
                          name: { type: string }
                          state:
                            type: string
                            enum: [Present, Absent, Unreadable, Unsettled]
                            description: Unsettled means that it was written while the run was under way.
                          digests:
                            type: object
                            additionalProperties: { type: string }
                            description: A keyed digest for each key, or one for all of them under *.
                          writtenAt: { type: string, format: date-time }
                          lastDigests:
                            type: object
                            additionalProperties: { type: string }
                            description: For an unsettled input, its digests when the run ended.
                    release:
                      type: object
                      description: Helm's release, at the last revision in which the Job ran or was skipped.
                      required: [installedAt, revision, digest]
                      properties:
                        installedAt: { type: string }
                        revision: { type: integer, format: int64 }
                        digest: { type: string, description: A keyed digest of the chart and the values. }
                        storedIn: { type: string, description: "The namespace of Helm's release Secret, if it is not the Job's." }
                        skipped: { type: boolean, description: The Job did not run in this revision. }
                    deploy: { type: string, description: A digest of the revision of Argo CD's or Flux's source. }
                    provisional:
                      type: string
                      description: marked or adopted. The first Job that matches the run fills the gaps in this context.
                    awaitsWitnesses:
                      type: boolean
                      description: The Job ran before its release had objects. The first to appear become witnesses.
                    installation:
                      type: object
                      required: [identified, releases]
                      properties:
                        identified:
                          type: boolean
                          description: If false, the Job's release is not known.
                        releases:
                          type: array
                          items:
                            type: object
                            required: [id, witnesses]
                            properties:
                              id: { type: string }
                              witnesses:
                                type: array
                                description: The installation is the same while one of these survives.
                                items:
                                  type: object
                                  required: [kind, name, uid, createdAt]
                                  properties:
                                    kind: { type: string }
                                    name: { type: string }
                                    uid: { type: string }
                                    createdAt: { type: string, format: date-time }

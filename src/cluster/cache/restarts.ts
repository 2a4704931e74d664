/** Under `restartPolicy: OnFailure`, Kubernetes deletes the pod as its Job fails. This remembers how it last failed. */
import { controllerOf } from '../../rules/job/job.js';
import { lastFailed, type FailedContainer, type PodWithStatus } from '../../rules/runs/attempts.js';
import { PODS } from '../client/resources.js';
import type { WatchHandlers } from '../client/watch.js';
import type { JobIndex } from './job-index.js';

export const RESTARTING_PODS = {
  resource: PODS,
  labelSelector: 'batch.kubernetes.io/controller-uid',
  fieldSelector: 'spec.restartPolicy=OnFailure',
};

export interface Restarts extends WatchHandlers<PodWithStatus> {
  lastFailedOf(jobUid: string): FailedContainer | undefined;
}

export function createRestarts(jobs: JobIndex): Restarts {
  const byJob = new Map<string, FailedContainer>();

  function take(pod: PodWithStatus): void {
    const job = jobs.get(controllerOf(pod)?.uid ?? '');
    if (!job || job.untouched || job.namespace !== pod.metadata.namespace) return;
    const failed = lastFailed([pod], byJob.get(job.uid));
    if (!failed) return;
    if (!byJob.has(job.uid)) for (const uid of byJob.keys()) if (!jobs.get(uid)) byJob.delete(uid);
    byJob.set(job.uid, failed);
  }

  return {
    onObject: take,
    onDeleted: take,
    lastFailedOf: (uid) => byJob.get(uid),
  };
}

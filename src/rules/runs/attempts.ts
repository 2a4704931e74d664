/** The tries at one version of a Job, for the person who asks why it failed after the Job and its pods are gone. */
import type { V1Pod } from '@kubernetes/client-node';
import type { Job, KubeObject, Raw } from '../job/job.js';
import { clip } from '../job/text.js';

export interface Failure {
  /** The container's, such as `OOMKilled`, or else the Job's, such as `DeadlineExceeded`. */
  reason?: string;
  container?: string;
  exitCode?: number;
  /** The user's own text. */
  message?: string;
}

export interface Attempt {
  job: string;
  /** Why it ran: in one word, and in a sentence. */
  cause?: string;
  reason: string;
  startedAt: string;
  finishedAt?: string;
  outcome: 'Running' | 'Complete' | 'Failed' | 'Abandoned';
  failure?: Failure;
}

export type PodWithStatus = KubeObject & Raw<V1Pod>;

const MAX_MESSAGE_LENGTH = 1024;

/** A sidecar is stopped after the container that failed, often with an exit code of its own, so it comes second. */
function failedIn({ spec, status }: PodWithStatus): (Failure & { finishedAt?: string })[] {
  const failed = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])].flatMap(
    ({ name, state, lastState }) => {
      const end = state?.terminated ?? lastState?.terminated;
      return end?.exitCode ? { container: name, ...end } : [];
    },
  );
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  const own = failed.filter(({ container }) => !sidecars.some(({ name }) => name === container));
  return own.length > 0 ? own : failed;
}

/** Of the container that failed last. Kubernetes deletes pods that still run when their Job fails, so there may be none. */
export function failureOf(job: Job, pods: readonly PodWithStatus[], keepsMessages: boolean): Failure {
  const failed = pods
    .flatMap(failedIn)
    .sort((a, b) => (a.finishedAt ?? '').localeCompare(b.finishedAt ?? ''))
    .at(-1);
  const ofJob = job.status?.conditions?.find(({ type }) => type === 'Failed')?.reason;
  const message = keepsMessages && failed?.message ? clip(failed.message, MAX_MESSAGE_LENGTH) : undefined;
  const reason = failed?.reason ?? pods.find(({ status }) => status?.reason)?.status?.reason ?? ofJob;
  return { reason, container: failed?.container, exitCode: failed?.exitCode, message };
}

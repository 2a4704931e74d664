/** The tries at one version of a Job, for the person who asks why it failed after the Job and its pods are gone. */
import type { V1ContainerStateTerminated, V1ContainerStatus, V1Pod } from '@kubernetes/client-node';
import type { Job, KubeObject, PodSpec, Raw } from '../job/job.js';
import { START_TIMEOUT } from '../job/state.js';

export interface Failure {
  /** The container's, such as `OOMKilled`, or else the Job's, such as `DeadlineExceeded`. */
  reason?: string;
  container?: string;
  exitCode?: number;
  /** The end of the container's output, or its termination message. It is the user's own text. */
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

/** A container that exited with an error, and what it could have read. */
export interface FailedContainer extends Raw<V1ContainerStateTerminated> {
  container: string;
  podSpec?: PodSpec;
  podCreatedAt?: string;
}

export const statusesOf = ({ status }: PodWithStatus): Raw<V1ContainerStatus>[] => [
  ...(status?.initContainerStatuses ?? []),
  ...(status?.containerStatuses ?? []),
];

export const isSidecar = ({ spec }: PodWithStatus, container: string): boolean =>
  spec?.initContainers?.some(({ name, restartPolicy }) => name === container && restartPolicy === 'Always') ?? false;

/** The kubelet makes up an exit code for a container that it cannot find as its pod is deleted. */
const isRealEnd = (end: Raw<V1ContainerStateTerminated> | undefined): boolean =>
  end !== undefined && end.reason !== 'ContainerStatusUnknown';

/** A sidecar is stopped after the container that failed, often with an exit code of its own, so it comes second. */
function failedIn(pod: PodWithStatus): FailedContainer[] {
  const failed = statusesOf(pod).flatMap(({ name, state, lastState }) => {
    // The deletion of a pod stops a container that was just restarted, which is not why its Job failed.
    const ends = [state?.terminated, lastState?.terminated];
    const end = (pod.metadata.deletionTimestamp ? ends.reverse() : ends).find(isRealEnd);
    return end?.exitCode
      ? { ...end, container: name, podSpec: pod.spec, podCreatedAt: pod.metadata.creationTimestamp }
      : [];
  });
  const own = failed.filter(({ container }) => !isSidecar(pod, container));
  return own.length > 0 ? own : failed;
}

/** Kubernetes deletes pods that still run when their Job fails. `remembered` is from a pod that may have gone. */
export function lastFailed(pods: readonly PodWithStatus[], remembered?: FailedContainer): FailedContainer | undefined {
  // The kubelet drops the message of a container whose log it has removed, so of two reports of one exit the first counts.
  return (
    [...pods.flatMap(failedIn), ...(remembered?.message ? [remembered] : [])]
      .sort((a, b) => (a.finishedAt ?? '').localeCompare(b.finishedAt ?? ''))
      .at(-1) ?? remembered
  );
}

/** Without the container's output, which may hold the values of Secrets. */
export function failureOf(job: Job, pods: readonly PodWithStatus[], failed = lastFailed(pods)): Failure {
  const ofJob = job.status?.conditions?.find(({ type }) => type === 'Failed');
  if (ofJob?.reason === START_TIMEOUT) return { reason: ofJob.reason, message: ofJob.message };
  const reason = failed?.reason ?? pods.find(({ status }) => status?.reason)?.status?.reason ?? ofJob?.reason;
  return { reason, container: failed?.container, exitCode: failed?.exitCode };
}

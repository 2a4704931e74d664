/** What the pods of an unfinished Job show: whether it has begun its work, and what keeps it from doing so. */
import type { CoreV1Event, V1ContainerStatus } from '@kubernetes/client-node';
import type { Job, KubeObject, Raw } from '../job/job.js';
import { clip } from '../job/text.js';
import { isHeld } from '../plan/stamp.js';
import { isSidecar, statusesOf, type PodWithStatus } from '../runs/attempts.js';
import { isLive } from './pod.js';

export type KubeEvent = KubeObject & Raw<CoreV1Event>;

/** Why a Job's pod cannot start. Scripts read the causes. */
export interface Blockage {
  cause: 'Image' | 'Config' | 'Volume' | 'Runtime' | 'NoNode' | 'NoPod';
  /** In words, which quote Kubernetes. */
  detail: string;
  sinceMs: number;
  pod?: string;
}

/** Most blockages end by themselves sooner: a Secret or a volume is about to be made, or a registry has faltered. */
export const STUCK_AFTER_MS = 30_000;
/** How long an autoscaler gets to add the node that it has promised. */
const SCALE_UP_MS = 600_000;
const MAX_DETAIL_LENGTH = 400;

/** By the reason of a waiting container, or of a Warning Event on its pod. */
const CAUSES = new Map<string | undefined, Blockage['cause']>([
  ['ErrImagePull', 'Image'],
  ['ImagePullBackOff', 'Image'],
  ['ErrImageNeverPull', 'Image'],
  ['InvalidImageName', 'Image'],
  ['CreateContainerConfigError', 'Config'],
  ['CreateContainerError', 'Runtime'],
  ['FailedCreatePodSandBox', 'Runtime'],
  ['FailedMount', 'Volume'],
  ['FailedAttachVolume', 'Volume'],
]);

const OPENINGS: Record<Blockage['cause'], string> = {
  Image: 'its image cannot be pulled',
  Config: 'its container cannot be set up',
  Volume: 'a volume cannot be mounted',
  Runtime: 'the node cannot create its container',
  NoNode: 'no node can take its pod',
  NoPod: 'its pod is refused',
};

const msOf = (time: string | undefined): number => (time ? Date.parse(time) : 0);
const lastSeenMs = (event: KubeEvent): number => msOf(event.lastTimestamp ?? event.metadata.creationTimestamp);

function blockage(cause: Blockage['cause'], message: string | undefined, sinceMs: number, pod?: string): Blockage {
  const detail = [OPENINGS[cause], message].filter(Boolean).join(': ');
  return { cause, detail: clip(detail, MAX_DETAIL_LENGTH), sinceMs, pod };
}

/** Oldest first. Their times are only to the second. */
function eventsOn({ metadata }: KubeObject, events: readonly KubeEvent[]): KubeEvent[] {
  const versionOf = (event: KubeEvent): number => Number(event.metadata.resourceVersion);
  return events
    .filter(({ involvedObject, source }) => involvedObject.uid === metadata.uid && source?.component !== 'jobgate')
    .sort((a, b) => lastSeenMs(a) - lastSeenMs(b) || versionOf(a) - versionOf(b));
}

/**
 * The kubelet reports on a pod only when it has dealt with every container. Until a postStart hook or the next pull has
 * ended, a container that runs is still said to be waiting, and only an Event shows otherwise.
 */
function hasStaleStatus(pod: PodWithStatus, events: readonly KubeEvent[]): boolean {
  const begun = events.filter(({ reason }) => reason === 'Created' || reason === 'Started');
  return statusesOf(pod).some(
    (one) =>
      !hasStarted(one) && begun.some(({ involvedObject }) => involvedObject.fieldPath?.endsWith(`{${one.name}}`)),
  );
}

function blockageOfPod(pod: PodWithStatus, events: readonly KubeEvent[], nowMs: number): Blockage | undefined {
  const { name, creationTimestamp } = pod.metadata;
  const scheduled = pod.status?.conditions?.find(({ type }) => type === 'PodScheduled');
  const statuses = statusesOf(pod);
  const ends = statuses.map(({ state, lastState }) => (state?.terminated ?? lastState?.terminated)?.finishedAt);
  // The pod's own times do not show when its scheduling gate came off, or when a slow pull failed.
  const [warnedAt] = events
    .flatMap(({ type, metadata }) => (type === 'Warning' && metadata.creationTimestamp) || [])
    .sort();
  const sinceMs = Math.max(...[creationTimestamp, scheduled?.lastTransitionTime, warnedAt, ...ends].map(msOf));
  if (scheduled?.reason === 'Unschedulable') {
    const isPromised = events.some(({ reason }) => reason === 'TriggeredScaleUp' || reason === 'Nominated');
    return isPromised && nowMs - sinceMs < SCALE_UP_MS
      ? undefined
      : blockage('NoNode', scheduled.message, sinceMs, name);
  }
  for (const { state, image } of statuses) {
    const cause = CAUSES.get(state?.waiting?.reason);
    // The runtime's own error may quote the container's environment.
    const message = cause === 'Runtime' ? undefined : (state?.waiting?.message ?? image);
    if (cause) return blockage(cause, message, sinceMs, name);
  }
  // A volume that cannot be mounted shows nowhere but in an Event.
  const last = events.at(-1);
  const cause = statuses.some(hasStarted) ? undefined : CAUSES.get(last?.reason);
  return cause && blockage(cause, last?.message, sinceMs, name);
}

/** Undefined while any of the Job's pods is getting on. `events` may hold those of other objects too. */
export function blockageOf(
  job: Job,
  pods: readonly PodWithStatus[],
  events: readonly KubeEvent[],
  nowMs: number,
): Blockage | undefined {
  const blockages = pods.filter(isLive).map((pod) => {
    const own = eventsOn(pod, events);
    return hasStaleStatus(pod, own) ? undefined : blockageOfPod(pod, own, nowMs);
  });
  if (blockages.length > 0)
    return blockages.every((one) => one !== undefined) ? blockages.sort((a, b) => b.sinceMs - a.sinceMs)[0] : undefined;

  const ofJob = eventsOn(job, events);
  const refusals = ofJob.slice(ofJob.findLastIndex(({ reason }) => reason !== 'FailedCreate') + 1);
  if (!refusals[0] || job.status?.active) return undefined;
  const lastPodMs = Math.max(0, ...pods.map(({ metadata }) => msOf(metadata.creationTimestamp)));
  const sinceMs = Math.max(lastPodMs, msOf(refusals[0].firstTimestamp ?? refusals[0].metadata.creationTimestamp));
  return blockage('NoPod', refusals.at(-1)?.message?.replace(/^.*?Error creating: /, ''), sinceMs);
}

export const isStuck = ({ sinceMs }: Blockage, nowMs: number): boolean => nowMs - sinceMs >= STUCK_AFTER_MS;

/** Whether a container is running, other than a sidecar. */
export const isWorking = (pod: PodWithStatus): boolean =>
  statusesOf(pod).some(({ name, state }) => state?.running && !isSidecar(pod, name));

function hasStarted({ state, lastState, restartCount }: Raw<V1ContainerStatus>): boolean {
  return !state?.waiting || lastState?.terminated !== undefined || restartCount > 0;
}

/** Whether the kubelet has reported the start of any of its containers. */
export const showsStart = (pod: PodWithStatus): boolean => statusesOf(pod).some(hasStarted);

/** Whether it is known that none of the Job's containers has ever started. */
export function hasNeverStarted(job: Job, pods: readonly PodWithStatus[], blocked: Blockage | undefined): boolean {
  const { active = 0, succeeded, failed, terminating, uncountedTerminatedPods: ended, conditions } = job.status ?? {};
  // Suspending a Job deletes its pods without counting them.
  const hadPods =
    succeeded || failed || terminating || ended?.succeeded?.length || ended?.failed?.length || conditions?.length;
  if (hadPods || pods.length < active) return false;
  if (pods.some(showsStart)) return false;
  if (blocked) return true;
  // With nothing in the way, a pod on a node may be running already, and a missing one is being created just now.
  return pods.length > 0 ? pods.every(({ spec }) => !spec?.nodeName) : isHeld(job);
}

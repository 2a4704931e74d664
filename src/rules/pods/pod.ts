/** Reading a pod that asks to wait. */
import { imagesOf } from '../job/image.js';
import {
  controllerOf,
  isIgnored,
  type KubeObject,
  type PodSpec,
  type StoredMetadata,
  type StringMap,
} from '../job/job.js';
import { POD_GATE, WAIT_FOR_ANNOTATION, WAIT_LABEL } from '../job/names.js';
import { quote } from '../job/text.js';
import { invalidPartOf, objectOf, SYNTAX, type Prerequisite } from '../plan/setting-values.js';

export interface Pod extends KubeObject {
  spec?: PodSpec;
  status?: { phase?: string };
}

export interface StoredPod extends Pod {
  metadata: StoredMetadata;
}

/** What a pod asks to wait for. `problem` says why the list is empty, where that is a mistake. */
export interface PodWaits {
  prerequisites: Prerequisite[];
  problem?: string;
  /** It asks for an order that cannot be understood. */
  isInvalid?: boolean;
}

/** What the question of a pod's wait needs to know of the pod. */
export interface WaitingPod {
  prerequisites: readonly Prerequisite[];
  /** As KIND/NAME. */
  workload: string;
  images: readonly string[];
  createdMs: number;
  hasController: boolean;
}

/** A chart may well give all of its pods the same annotations, also those of the Job that the rest wait for. */
function withoutSelf(pod: Pod, asked: Prerequisite[]): PodWaits {
  const own = workloadOf(pod);
  const prerequisites = asked.filter((one) => objectOf(one) !== own);
  if (prerequisites.length > 0 || asked.length === 0) return { prerequisites };
  const problem = `${WAIT_FOR_ANNOTATION}: ${quote(own)} is the pod's own workload, so the pod does not wait. Name another`;
  return { prerequisites, problem };
}

export function podWaitsIn(pod: Pod): PodWaits {
  const { labels, annotations } = pod.metadata;
  if (labels?.[WAIT_LABEL] !== 'true' || isIgnored(pod)) return { prerequisites: [] };
  const text = annotations?.[WAIT_FOR_ANNOTATION];
  if (text === undefined) {
    const problem = `the label ${WAIT_LABEL} has no effect without the annotation ${WAIT_FOR_ANNOTATION}. Put both on the pod template`;
    return { prerequisites: [], problem };
  }
  const prerequisites = SYNTAX['wait-for'].parse(text);
  if (prerequisites) return withoutSelf(pod, prerequisites);
  const problem = `${WAIT_FOR_ANNOTATION}: ${quote(invalidPartOf('wait-for', text))} is not valid. Use ${SYNTAX['wait-for'].expected}`;
  return { prerequisites: [], problem, isInvalid: true };
}

/** The place of jobgate's gate among the pod's scheduling gates. */
export function gateIndexOf({ spec }: Pod): number | undefined {
  const index = spec?.schedulingGates?.findIndex(({ name }) => name === POD_GATE) ?? -1;
  return index < 0 ? undefined : index;
}

export const isGated = (pod: Pod): boolean => gateIndexOf(pod) !== undefined && !pod.metadata.deletionTimestamp;

export const hasEnded = ({ status }: Pod): boolean => status?.phase === 'Succeeded' || status?.phase === 'Failed';

export const isLive = (pod: Pod): boolean => !pod.metadata.deletionTimestamp && !hasEnded(pod);

export const isPastGate = (pod: Pod): boolean => gateIndexOf(pod) === undefined && isLive(pod);

/** The workload as `wait-for` would name it, or else the pod itself. A Deployment's name begins that of its ReplicaSets. */
export function workloadOf(pod: Pod): string {
  const { kind = 'pod', name = pod.metadata.name ?? '' } = controllerOf(pod) ?? {};
  const suffix = `-${pod.metadata.labels?.['pod-template-hash']}`;
  if (kind === 'ReplicaSet' && name.endsWith(suffix)) return `deployment/${name.slice(0, -suffix.length)}`;
  return `${kind.toLowerCase()}/${name}`;
}

export function waitingPodOf(pod: Pod): WaitingPod {
  return {
    prerequisites: podWaitsIn(pod).prerequisites,
    workload: workloadOf(pod),
    images: imagesOf(pod),
    createdMs: Date.parse(pod.metadata.creationTimestamp ?? ''),
    hasController: controllerOf(pod) !== undefined,
  };
}

/** A Service without a selector has no pods of its own. */
export const isSelectedBy = (selector: StringMap | undefined, labels: StringMap = {}): boolean =>
  Object.keys(selector ?? {}).length > 0 && Object.entries(selector!).every(([key, value]) => labels[key] === value);

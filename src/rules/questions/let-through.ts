/** Which revisions have been let through, and which has their workload moved on from? */
import type { V1StatefulSet } from '@kubernetes/client-node';
import { without, type Job, type KubeObject, type Raw, type StringMap } from '../job/job.js';
import { outcomeOf } from '../job/state.js';
import { DAEMON_SET_GENERATION, idOf, type Revision } from '../pods/revision.js';
import { isObserved } from '../prerequisites/kind.js';
import { canonicalMap, canonicalPod } from '../version/canonical-pod.js';

/** A pod's controller, or a Deployment. What is read of the other kinds has the same shape in a StatefulSet. */
export type PodController = KubeObject & Pick<Raw<V1StatefulSet>, 'spec' | 'status'>;

/** `wanted`: it has pods, or its controller is about to create some. `gone`: its controller will never create another. */
export type Use = 'wanted' | 'idle' | 'gone';

/** The API server counts this up with each change of a DaemonSet's template. */
const TEMPLATE_GENERATION = 'deprecated.daemonset.template.generation';
/** A third of what etcd takes, and room for some 1,500 revisions. */
const MAX_RECORD_BYTES = 512 * 1024;

export const isAmong = (revision: Revision, listed: readonly Revision[]): boolean =>
  listed.some((other) => idOf(other) === idOf(revision));

/** Those that `kubectl rollout restart` may have made this one from. They count if their controller is not gone. */
export const sameTemplateAs = ({ workload, template }: Revision, listed: readonly Revision[]): Revision[] =>
  listed.filter((other) => other.workload === workload && other.template === template);

const partitionOf = ({ spec }: PodController): number => spec?.updateStrategy?.rollingUpdate?.partition ?? 0;

/** For a revision that has no pod. `object` is what now has the name of its controller. */
export function useOf({ controller: { kind, uid }, label }: Revision, object: PodController | undefined): Use {
  if (object?.metadata.uid !== uid || object.metadata.deletionTimestamp) return 'gone';
  if (kind === 'Job') return outcomeOf(object as unknown as Job) ? 'gone' : 'wanted';
  if (label === undefined || !object.spec?.replicas) return 'idle';
  const { updateRevision, currentRevision } = object.status ?? {};
  const creates =
    kind === 'ReplicaSet' || label === updateRevision || (label === currentRevision && partitionOf(object) > 0);
  return creates ? 'wanted' : 'idle';
}

/**
 * An idle revision stays until another of its workload takes over, so a workload can come back from zero replicas, and
 * roll back from a rollout that never started. To return to it after that is a rollout, which waits.
 */
export function revisionsToKeep(revisions: readonly { revision: Revision; use: Use }[]): Revision[] {
  const withUse = (wanted: Use): Revision[] =>
    revisions.flatMap(({ revision, use }) => (use === wanted ? revision : []));
  const movedOn = new Set(withUse('wanted').map(({ workload }) => workload));
  const idle = withUse('idle').filter(({ workload }) => !movedOn.has(workload));
  let bytes = 0;
  const fits = (revision: Revision): boolean =>
    (bytes += Buffer.byteLength(JSON.stringify(revision))) <= MAX_RECORD_BYTES;
  const kept = new Set([...withUse('wanted'), ...idle.toReversed()].filter(fits));
  return revisions.map(({ revision }) => revision).filter((revision) => kept.has(revision));
}

/** A Deployment removes the gated pods of an old revision by itself. These two may wait for one to become ready. */
export const keepsOldPods = ({ controller: { kind } }: Revision): boolean =>
  kind === 'StatefulSet' || kind === 'DaemonSet';

/** Whether a pod's workload still asks for its revision. `unknown`: the workload has a change that it has yet to act on. */
export type Currency = 'current' | 'outdated' | 'unknown';

function templateOf({ spec }: PodController): string {
  const { metadata, spec: pod = {} } = spec?.template ?? {};
  const labels = without(metadata?.labels, ['pod-template-hash']);
  return JSON.stringify([canonicalMap(labels), canonicalMap(metadata?.annotations ?? {}), canonicalPod(pod)]);
}

/** `object` has the name of the pod's controller, and `deployment` is the owner of that, if it is a ReplicaSet. */
export function currencyOf(
  { name, labels }: { name: string; labels: StringMap },
  { controller, label }: Revision,
  object: PodController | undefined,
  deployment: PodController | undefined,
): Currency {
  if (object?.metadata.uid !== controller.uid) return 'current';
  const { metadata, spec, status } = object;
  const outdatedIf = (isOutdated: boolean): Currency => (isOutdated ? 'outdated' : 'current');
  if (controller.kind === 'DaemonSet')
    return outdatedIf(Number(labels[DAEMON_SET_GENERATION]) < Number(metadata.annotations?.[TEMPLATE_GENERATION]));
  if (controller.kind !== 'StatefulSet')
    return outdatedIf(deployment !== undefined && templateOf(deployment) !== templateOf(object));
  if (!isObserved(object, status?.observedGeneration)) return 'unknown';
  // Below its partition, a StatefulSet would create the same pod again.
  const position = Number(/\d+$/.exec(name)?.[0]) - (spec?.ordinals?.start ?? 0);
  return outdatedIf(label !== status?.updateRevision && position >= partitionOf(object));
}

/** The pods that carry the label to wait: those at the gate, and of the others only their revisions. */
import type { Missing } from '../../rules/facts/observation.js';
import type { StringMap } from '../../rules/job/job.js';
import {
  gateIndexOf,
  isGated,
  isPastGate,
  waitingPodOf,
  type StoredPod,
  type WaitingPod,
} from '../../rules/pods/pod.js';
import { idOf, revisionOf, type Revision } from '../../rules/pods/revision.js';
import type { PodIdentity } from '../client/pods.js';
import type { Store } from './informer.js';

export interface GatedPod extends PodIdentity, WaitingPod {
  gateIndex: number | undefined;
  labels: StringMap;
  revision: Revision | undefined;
  /** What the controller last found missing, the unready Services behind that, and the Event that it gave. */
  finding?: { missing: readonly Missing[]; services: readonly Missing[]; message: string };
  /** Since when every attempt to judge or release it has failed. */
  failingSinceMs?: number;
}

export interface PodListener {
  onGated(pod: GatedPod): void;
  /** `isUnseen`: it has left the watch with its gate on, so it was either deleted or lost its label. */
  onGone(pod: GatedPod, isUnseen: boolean): void;
  /** A revision has its first pod past the gate, or has lost its last. */
  onRunning(namespace: string): void;
}

export interface PodIndex extends Store<StoredPod> {
  gated(uid: string): GatedPod | undefined;
  allGated(): GatedPod[];
  /** The revisions that have a pod past the gate, which has neither ended nor been deleted. */
  runningIn(namespace: string): Revision[];
}

export function summarizePod(pod: StoredPod): GatedPod {
  const { namespace, name, uid, labels = {} } = pod.metadata;
  return { namespace, name, uid, labels, gateIndex: gateIndexOf(pod), revision: revisionOf(pod), ...waitingPodOf(pod) };
}

interface Running {
  namespace: string;
  revision: Revision;
  pods: number;
}

export function createPodIndex(listener: () => PodListener): PodIndex {
  const gated = new Map<string, GatedPod>();
  const runningByPod = new Map<string, Running>();
  const runningByNamespace = new Map<string, Map<string, Running>>();

  function join(uid: string, namespace: string, revision: Revision): void {
    const all = runningByNamespace.get(namespace) ?? new Map<string, Running>();
    const running = all.get(idOf(revision)) ?? { namespace, revision, pods: 0 };
    runningByNamespace.set(namespace, all.set(idOf(revision), running));
    runningByPod.set(uid, running);
    if (running.pods++ === 0) listener().onRunning(namespace);
  }

  function leave(running: Running | undefined): void {
    if (!running || --running.pods > 0) return;
    const { namespace, revision } = running;
    runningByNamespace.get(namespace)?.delete(idOf(revision));
    if (runningByNamespace.get(namespace)?.size === 0) runningByNamespace.delete(namespace);
    listener().onRunning(namespace);
  }

  function setRunning(uid: string, pod: StoredPod | undefined): void {
    const before = runningByPod.get(uid);
    const revision = pod && revisionOf(pod);
    if (revision) join(uid, pod.metadata.namespace, revision);
    else runningByPod.delete(uid);
    leave(before);
  }

  function dropGated(uid: string, isUnseen: boolean): void {
    const pod = gated.get(uid);
    gated.delete(uid);
    if (pod) listener().onGone(pod, isUnseen);
  }

  return {
    runningIn: (namespace) => [...(runningByNamespace.get(namespace)?.values() ?? [])].map(({ revision }) => revision),
    gated: (uid) => gated.get(uid),
    allGated: () => [...gated.values()],
    keyOf: ({ metadata }) => metadata.uid,
    keys: () => new Set([...gated.keys(), ...runningByPod.keys()]),
    put(pod) {
      const { uid } = pod.metadata;
      setRunning(uid, isPastGate(pod) ? pod : undefined);
      if (!isGated(pod)) return dropGated(uid, false);
      // The same object, since the controller may be at work on it.
      const summary = Object.assign(gated.get(uid) ?? {}, summarizePod(pod));
      gated.set(uid, summary);
      listener().onGated(summary);
    },
    remove(uid) {
      dropGated(uid, true);
      setRunning(uid, undefined);
    },
  };
}

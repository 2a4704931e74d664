/** The pods that carry the label to wait: those at the gate, and of the others only their siblings and awaited Jobs. */
import { objectOf, type Prerequisite } from '../../rules/plan/setting-values.js';
import { gateIndexOf, isGated, siblingKeyOf, podWaitsIn, workloadOf, type StoredPod } from '../../rules/pods/pod.js';
import type { PodIdentity } from '../client/pods.js';
import type { Store } from './informer.js';
import { createTally } from './tally.js';

/** For so long after a controller's last pod has gone, its next one still counts as a replacement. */
const REMEMBER_MS = 600_000;

export interface GatedPod extends PodIdentity {
  createdMs: number;
  gateIndex: number | undefined;
  siblingKey: string | undefined;
  /** As KIND/NAME. */
  workload: string;
  prerequisites: readonly Prerequisite[];
  /** What the controller last found missing, and the Event that it gave. */
  finding?: { missing: readonly Prerequisite[]; message: string };
  /** Since when every attempt to judge or release it has failed. */
  failingSinceMs?: number;
}

export interface PodListener {
  onGated(pod: GatedPod): void;
  /** `isUnseen`: it has left the watch with its gate on, so it was either deleted or lost its label. */
  onGone(pod: GatedPod, isUnseen: boolean): void;
  onFirstPast(siblingKey: string): void;
}

export interface PodIndex extends Store<StoredPod> {
  gated(uid: string): GatedPod | undefined;
  allGated(): GatedPod[];
  hasPastGate(siblingKey: string | undefined): boolean;
  /** Whether any pod names this Job, at the gate or past it. */
  waitForJob(namespace: string, name: string): boolean;
}

export function summarizePod(pod: StoredPod): GatedPod {
  const { namespace, name, uid, creationTimestamp } = pod.metadata;
  return {
    namespace,
    name,
    uid,
    createdMs: Date.parse(creationTimestamp),
    gateIndex: gateIndexOf(pod),
    siblingKey: siblingKeyOf(namespace, pod),
    workload: workloadOf(pod),
    prerequisites: podWaitsIn(pod).prerequisites,
  };
}

const jobsAwaitedBy = (pod: StoredPod): string[] =>
  podWaitsIn(pod).prerequisites.flatMap((one) =>
    one.kind === 'job' ? `${pod.metadata.namespace}/${objectOf(one)}` : [],
  );

export function createPodIndex(nowMs: () => number, listener: () => PodListener): PodIndex {
  const gated = new Map<string, GatedPod>();
  const past = createTally();
  const awaited = createTally();
  /** Oldest first. */
  const rememberedUntilMs = new Map<string, number>();

  const hasPastGate = (key: string | undefined): boolean =>
    key !== undefined && (past.has(key) || (rememberedUntilMs.get(key) ?? 0) > nowMs());

  function remember(key: string): void {
    rememberedUntilMs.set(key, nowMs() + REMEMBER_MS);
    for (const [old, untilMs] of rememberedUntilMs) {
      if (untilMs > nowMs()) break;
      rememberedUntilMs.delete(old);
    }
  }

  /** Without a key, the pod is no longer past the gate, or has no controller. */
  function setPast(uid: string, key: string | undefined): void {
    const isFirst = !hasPastGate(key);
    past.set(uid, key === undefined ? [] : [key]).forEach(remember);
    if (key === undefined) return;
    rememberedUntilMs.delete(key);
    if (isFirst) listener().onFirstPast(key);
  }

  function dropGated(uid: string, isUnseen: boolean): void {
    const pod = gated.get(uid);
    gated.delete(uid);
    if (pod) listener().onGone(pod, isUnseen);
  }

  return {
    hasPastGate,
    waitForJob: (namespace, name) => awaited.has(`${namespace}/job/${name}`),
    gated: (uid) => gated.get(uid),
    allGated: () => [...gated.values()],
    keyOf: ({ metadata }) => metadata.uid,
    keys: () => new Set([...gated.keys(), ...past.holders(), ...awaited.holders()]),
    put(pod) {
      const { uid, namespace } = pod.metadata;
      awaited.set(uid, jobsAwaitedBy(pod));
      if (isGated(pod)) {
        // The same object, since the controller may be at work on it.
        const summary = Object.assign(gated.get(uid) ?? {}, summarizePod(pod));
        gated.set(uid, summary);
        return listener().onGated(summary);
      }
      dropGated(uid, false);
      setPast(uid, gateIndexOf(pod) === undefined ? siblingKeyOf(namespace, pod) : undefined);
    },
    remove(uid) {
      awaited.set(uid, []);
      dropGated(uid, true);
      setPast(uid, undefined);
    },
  };
}

/** Takes the gate off a pod once its prerequisites are ready, and until then says what it waits for. */
import { isDeepStrictEqual } from 'node:util';
import { awaitedBy, objectsBehind } from '../../cluster/cache/order.js';
import { summarizePod, type GatedPod, type PodListener } from '../../cluster/cache/pod-index.js';
import type { EventReason } from '../../cluster/client/events.js';
import { readMode } from '../../cluster/client/namespaces.js';
import { refetchPod, removeGate } from '../../cluster/client/pods.js';
import { PODS } from '../../cluster/client/resources.js';
import { isGated } from '../../rules/pods/pod.js';
import { podStartsRegardless, podWaits } from '../../rules/questions/waits.js';
import { cycleFrom } from '../../rules/verdict/cycles.js';
import { sayOfPod } from '../../rules/verdict/say.js';
import type { GateRemoval, PodVerdict } from '../../rules/verdict/verdict.js';
import { DONE, type Next } from '../../runtime/next.js';
import { createQueue } from '../../runtime/queue.js';
import type { ControllerDeps } from '../deps.js';
import { reportFailure } from '../report.js';
import { topics } from '../topics.js';

const PER_NAMESPACE = 8;
const BUSY_NAMESPACES = 3;
/** A shorter run of errors is not worth an Event. */
const PATIENCE_MS = 10_000;
/** Without the cause, which may tell of objects that the pod's sender may not read. */
const FAILING =
  'still gated: jobgate cannot check its prerequisites, or cannot remove its gate. It keeps trying, and its log has the cause';

export interface PodGates extends PodListener {
  /** At the gated pods of one namespace, or of all. */
  look(namespace?: string): void;
  wake(topic: string): void;
  stop(): Promise<void>;
}

/** `wakeWaiters` reaches every Job and pod that waits on a topic. */
export function createPodGates(deps: ControllerDeps, wakeWaiters: (topic: string) => void): PodGates {
  const { api, view, leader } = deps;
  const unseen = new Map<string, GatedPod>();
  const podOf = (uid: string): GatedPod | undefined => view.pods.gated(uid) ?? unseen.get(uid);

  function tell({ namespace, name, uid }: GatedPod, reason: EventReason, message: string): void {
    deps.events.emit(PODS, { metadata: { namespace, name, uid } }, reason, message);
    deps.log.info({ namespace, pod: name, reason }, message);
  }

  async function release(pod: GatedPod, cause: GateRemoval): Promise<Next> {
    if (await removeGate(api, pod, pod.gateIndex)) tell(pod, 'Released', sayOfPod({ outcome: 'start', cause }));
    return DONE;
  }

  /** A Job that waits for the pod's workload may be in a cycle now, or out of one. */
  function spreadChange({ namespace, workload }: GatedPod): void {
    const topic = topics.workload(namespace, workload);
    if (topic) wakeWaiters(topic);
  }

  function wait(pod: GatedPod, verdict: PodVerdict & { outcome: 'wait' }): Next {
    const { namespace, uid, workload, finding: before } = pod;
    const [{ missing, cycle }, message] = [verdict, sayOfPod(verdict)];
    const known = awaitedBy(view, namespace, workload);
    pod.finding = { missing, message };
    pod.failingSinceMs = undefined;
    if (message !== before?.message) tell(pod, cycle ? 'WaitCycle' : 'Waiting', message);
    if (!isDeepStrictEqual(known, awaitedBy(view, namespace, workload))) spreadChange(pod);
    return deps.waits.next(missing, { uid, isWaiting: () => leader.isLeading() && view.pods.gated(uid) !== undefined });
  }

  function tellOfFailure(pod: GatedPod): void {
    pod.failingSinceMs ??= deps.nowMs();
    if (deps.nowMs() - pod.failingSinceMs < PATIENCE_MS || pod.finding?.message === FAILING) return;
    pod.finding = { missing: pod.finding?.missing ?? [], message: FAILING };
    tell(pod, 'Waiting', FAILING);
  }

  async function judge(pod: GatedPod): Promise<Next> {
    const { namespace, prerequisites, workload } = pod;
    const why = podStartsRegardless({
      // The watch may not yet show a namespace that has just opted in.
      isEnforced:
        view.modeOf(namespace) === 'enforce' || (await readMode(api, namespace, deps.ownNamespace)) === 'enforce',
      prerequisites,
      hasSiblingPastGate: view.pods.hasPastGate(pod.siblingKey),
    });
    if (why) return release(pod, why);
    const missing = await deps.observer.missingForPod(
      { namespace, prerequisites, policies: view.policiesIn(namespace) },
      workload,
    );
    const cycle = cycleFrom(workload, objectsBehind(view, namespace, missing), (node) =>
      awaitedBy(view, namespace, node),
    );
    const verdict = podWaits({ missing, cycle });
    return verdict.outcome === 'start' ? release(pod, verdict.cause) : wait(pod, verdict);
  }

  async function reconcile(uid: string): Promise<Next> {
    const [watched, lost] = [view.pods.gated(uid), unseen.get(uid)];
    if (leader.isLeading() && lost && !watched) {
      const pod = await refetchPod(api, lost);
      const now = pod && isGated(pod) ? summarizePod(pod) : undefined;
      if (now?.prerequisites.length === 0) await release(now, 'unasked');
    }
    unseen.delete(uid);
    return leader.isLeading() && watched ? judge(watched) : DONE;
  }

  const queue = createQueue({
    concurrency: PER_NAMESPACE * BUSY_NAMESPACES,
    lanes: { of: (uid) => podOf(uid)?.namespace ?? '', concurrency: PER_NAMESPACE },
    work: reconcile,
    onError(uid, error) {
      const pod = podOf(uid);
      reportFailure(deps, { queue: 'pods', namespace: pod?.namespace, pod: pod?.name }, error);
      if (pod) tellOfFailure(pod);
    },
  });

  function lookAt(isDue: (pod: GatedPod) => boolean): void {
    if (leader.isLeading()) for (const pod of view.pods.allGated()) if (isDue(pod)) queue.add(pod.uid);
  }

  return {
    onGated: ({ uid }) => void (leader.isLeading() && queue.add(uid)),
    onGone(pod, isUnseen) {
      if (!leader.isLeading()) return;
      if (isUnseen) unseen.set(pod.uid, pod);
      // Also ends what the queue keeps for it.
      queue.add(pod.uid);
      if (pod.finding && awaitedBy(view, pod.namespace, pod.workload).length === 0) spreadChange(pod);
    },
    onFirstPast: (key) => lookAt(({ siblingKey }) => siblingKey === key),
    look: (namespace) => lookAt((pod) => namespace === undefined || pod.namespace === namespace),
    wake: (topic) => queue.wake(topic),
    stop: () => queue.stop(),
  };
}

/** Takes the gate off a pod once its prerequisites are ready, and until then says what it waits for. */
import { isDeepStrictEqual } from 'node:util';
import { awaitedBy, objectsBehind } from '../../cluster/cache/order.js';
import { summarizePod, type GatedPod, type PodListener } from '../../cluster/cache/pod-index.js';
import type { EventReason } from '../../cluster/client/events.js';
import { readModeOrDeletion } from '../../cluster/client/namespaces.js';
import { deleteGatedPod, refetchPod, removeGate } from '../../cluster/client/pods.js';
import { PODS } from '../../cluster/client/resources.js';
import { readCurrency } from '../../cluster/client/rollouts.js';
import type { Missing } from '../../rules/facts/observation.js';
import { objectOf } from '../../rules/plan/setting-values.js';
import { isGated } from '../../rules/pods/pod.js';
import type { Trigger } from '../../rules/prerequisites/kind.js';
import { keepsOldPods } from '../../rules/questions/let-through.js';
import { podStartsRegardless, podWaits } from '../../rules/questions/waits.js';
import { cycleFrom } from '../../rules/verdict/cycles.js';
import { sayOfPod } from '../../rules/verdict/say.js';
import type { GateRemoval, PodVerdict } from '../../rules/verdict/verdict.js';
import { DONE, type Next } from '../../runtime/next.js';
import { createQueue } from '../../runtime/queue.js';
import type { ControllerDeps } from '../deps.js';
import { reportFailure } from '../report.js';
import { topics } from '../topics.js';
import { createRollouts } from './rollouts.js';

const PER_NAMESPACE = 8;
const BUSY_NAMESPACES = 3;
/** A shorter run of errors is not worth an Event. */
const PATIENCE_MS = 10_000;
/** Without the cause, which may tell of objects that the pod's sender may not read. */
const FAILING =
  'still gated: jobgate cannot check its prerequisites, or cannot remove its gate. It keeps trying, and its log has the cause';

export interface PodGates extends PodListener {
  /** At the gated pods and the RolloutRecord of one namespace, or of all. */
  look(namespace?: string): void;
  wake(topic: string): void;
  stop(): Promise<void>;
}

/** `wakeWaiters` reaches every Job and pod that waits on a topic. */
export function createPodGates(deps: ControllerDeps, wakeWaiters: (topic: string) => void): PodGates {
  const { api, view, leader } = deps;
  const rollouts = createRollouts(deps);
  const unseen = new Map<string, GatedPod>();
  const podOf = (uid: string): GatedPod | undefined => view.pods.gated(uid) ?? unseen.get(uid);

  function tell({ namespace, name, uid }: GatedPod, reason: EventReason, message: string): void {
    deps.events.emit(PODS, { metadata: { namespace, name, uid } }, reason, message);
    deps.log.info({ namespace, pod: name, reason }, message);
  }

  async function release(pod: GatedPod, cause: GateRemoval): Promise<Next> {
    if (cause === 'ready' || cause === 'let-through') await rollouts.letThrough(pod);
    if (await removeGate(api, pod, pod.gateIndex)) tell(pod, 'Released', sayOfPod({ outcome: 'start', cause }, pod));
    return DONE;
  }

  /** A Job that waits for one of these may be in a cycle now, or out of one. */
  function spreadChange(namespace: string, nodes: readonly string[]): void {
    for (const node of nodes) for (const topic of topics.workload(namespace, node)) wakeWaiters(topic);
  }

  function wait(
    pod: GatedPod,
    verdict: PodVerdict & { outcome: 'wait' },
    services: Missing[],
    triggers: Trigger[],
  ): Next {
    const { namespace, uid, workload, finding: before } = pod;
    const [{ missing, cycle, untilMs = Infinity }, message] = [verdict, sayOfPod(verdict, pod)];
    const nodes = [workload, ...[...services, ...(before?.services ?? [])].map(objectOf)];
    const known = nodes.map((node) => awaitedBy(view, namespace, node));
    pod.finding = { missing, services, message };
    pod.failingSinceMs = undefined;
    if (message !== before?.message) tell(pod, cycle ? 'WaitCycle' : 'Waiting', message);
    spreadChange(
      namespace,
      nodes.filter((node, index) => !isDeepStrictEqual(known[index], awaitedBy(view, namespace, node))),
    );
    const waiter = { uid, isWaiting: () => leader.isLeading() && view.pods.gated(uid) !== undefined };
    const causes = [...missing, ...services, ...triggers.map((trigger) => ({ triggers: [trigger] }))];
    return deps.waits.next(causes, waiter, untilMs - deps.nowMs());
  }

  function tellOfFailure(pod: GatedPod): void {
    pod.failingSinceMs ??= deps.nowMs();
    if (deps.nowMs() - pod.failingSinceMs < PATIENCE_MS || pod.finding?.message === FAILING) return;
    pod.finding = { missing: [], services: [], ...pod.finding, message: FAILING };
    tell(pod, 'Waiting', FAILING);
  }

  /** The Services that are not ready, among all that these waits lead to. */
  async function servicesBehind(namespace: string, missing: readonly Missing[]): Promise<Missing[]> {
    const services = missing.filter(({ kind }) => kind === 'service');
    const nodes = new Set(objectsBehind(view, namespace, missing));
    for (const node of nodes) {
      const [kind = '', name = ''] = node.split('/');
      if (kind === 'service' && !services.some((one) => one.name === name))
        services.push(...(await deps.observer.missing({ namespace, prerequisites: [{ kind, name }], policies: [] })));
      for (const next of awaitedBy(view, namespace, node, services)) nodes.add(next);
    }
    return services;
  }

  async function judgeRollout(pod: GatedPod): Promise<Next> {
    const { namespace, prerequisites, workload, revision } = pod;
    const nowMs = deps.nowMs();
    const policies = view.policiesIn(namespace);
    const missing = await deps.observer.missingForPod({ namespace, prerequisites, policies, pod });
    const services = await servicesBehind(namespace, missing);
    const cycle = cycleFrom(workload, objectsBehind(view, namespace, missing), (node) =>
      awaitedBy(view, namespace, node, services),
    );
    // After the prerequisites, because a deploy changes a workload before its Job.
    const isKept = revision !== undefined && keepsOldPods(revision);
    const { currency = 'current', trigger } =
      revision && (isKept || missing.length === 0) ? await readCurrency(api, pod, revision) : {};
    const verdict = podWaits(pod, { missing, cycle, currency, isKept, nowMs });
    if (verdict.outcome === 'start') return release(pod, verdict.cause);
    if (verdict.outcome === 'wait') return wait(pod, verdict, services, trigger ? [trigger] : []);
    if (await deleteGatedPod(api, pod)) tell(pod, 'Outdated', sayOfPod(verdict, pod));
    return DONE;
  }

  async function judge(pod: GatedPod): Promise<Next> {
    const { namespace } = pod;
    // The watch may not yet show a namespace that has just opted in.
    const mode =
      view.modeOf(namespace) === 'enforce' ? 'enforce' : await readModeOrDeletion(api, namespace, deps.ownNamespace);
    if (mode === 'deleted') return DONE;
    const why = podStartsRegardless(pod, mode === 'enforce');
    if (why) return release(pod, why);
    return (await rollouts.isLetThrough(pod)) ? release(pod, 'let-through') : judgeRollout(pod);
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

  function look(namespace?: string): void {
    if (!leader.isLeading()) return;
    for (const one of namespace === undefined ? new Set([...view.optedIn(), ...view.rollouts.keys()]) : [namespace])
      rollouts.look(one);
    for (const pod of view.pods.allGated())
      if (namespace === undefined || pod.namespace === namespace) queue.add(pod.uid);
  }

  return {
    onGated: ({ uid }) => void (leader.isLeading() && queue.add(uid)),
    onGone(pod, isUnseen) {
      const { namespace, uid, workload, finding } = pod;
      if (!leader.isLeading()) return;
      if (isUnseen) unseen.set(uid, pod);
      // Also ends what the queue keeps for it.
      queue.add(uid);
      if (finding && awaitedBy(view, namespace, workload).length === 0)
        spreadChange(namespace, [workload, ...finding.services.map(objectOf)]);
    },
    onRunning: (namespace) => rollouts.look(namespace),
    look,
    wake: (topic) => queue.wake(topic),
    stop: async () => void (await Promise.all([queue.stop(), rollouts.stop()])),
  };
}

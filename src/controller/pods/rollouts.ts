/** Keeps each namespace's RolloutRecord, by which the API server admits pods while jobgate is down. */
import type { GatedPod } from '../../cluster/cache/pod-index.js';
import { readMode } from '../../cluster/client/namespaces.js';
import {
  deleteRecord,
  findController,
  findRecord,
  resourceOfController,
  saveRecord,
} from '../../cluster/client/rollouts.js';
import { idOf, type Revision } from '../../rules/pods/revision.js';
import { isAmong, revisionsToKeep, sameTemplateAs, useOf, type Use } from '../../rules/questions/let-through.js';
import { againIn, DONE, type Next } from '../../runtime/next.js';
import { createQueue } from '../../runtime/queue.js';
import type { ControllerDeps } from '../deps.js';
import { reportFailure } from '../report.js';

const UNTIL_LISTED_MS = 250;

export interface Rollouts {
  isLetThrough(pod: GatedPod): Promise<boolean>;
  /** Comes before the gate is removed, so that no revision runs that an outage would keep from healing. */
  letThrough(pod: GatedPod): Promise<void>;
  look(namespace: string): void;
  stop(): Promise<void>;
}

export function createRollouts(deps: ControllerDeps): Rollouts {
  const { api, view, leader } = deps;
  const listedIn = (namespace: string): readonly Revision[] => view.rollouts.letThroughIn(namespace) ?? [];

  async function readUse(namespace: string, revision: Revision): Promise<Use> {
    return resourceOfController(revision) ? useOf(revision, await findController(api, namespace, revision)) : 'idle';
  }

  /** Adds the revisions that run, and `starting`, and drops those that are of no more use. */
  async function update(namespace: string, starting: Revision[] = []): Promise<void> {
    const record = await findRecord(api, namespace);
    const listed = record?.spec.revisions ?? [];
    if (starting.some((revision) => isAmong(revision, listed))) return;
    const running = [...view.pods.runningIn(namespace), ...starting];
    const gated = view.pods.allGated().flatMap((pod) => (pod.namespace === namespace && pod.revision) || []);
    const hasPods = new Set([...running, ...gated].map(idOf));
    const uses = [];
    for (const [id, revision] of new Map([...listed, ...running].map((one) => [idOf(one), one])))
      uses.push({ revision, use: hasPods.has(id) ? 'wanted' : await readUse(namespace, revision) });
    const kept = revisionsToKeep(uses);
    if (kept.map(idOf).join() !== listed.map(idOf).join()) await saveRecord(api, namespace, record, kept);
  }

  const inTurn = (namespace: string, task: () => Promise<void>): Promise<void> =>
    deps.withLock(`rollouts/${namespace}`, task);

  async function reconcile(namespace: string): Promise<Next> {
    if (!leader.isLeading()) return DONE;
    if (view.watches.pods?.position() === undefined) return againIn(UNTIL_LISTED_MS);
    const listed = view.rollouts.letThroughIn(namespace);
    if (view.modeOf(namespace) === 'enforce') {
      const running = view.pods.runningIn(namespace);
      const isSettled = running.length === (listed?.length ?? 0) && running.every((one) => isAmong(one, listed ?? []));
      if (!isSettled) await inTurn(namespace, () => update(namespace));
    } else if (listed && (await readMode(api, namespace, deps.ownNamespace)) !== 'enforce')
      await deleteRecord(api, namespace);
    return DONE;
  }

  const queue = createQueue({
    concurrency: 4,
    work: reconcile,
    onError: (namespace, error) => reportFailure(deps, { queue: 'rollouts', namespace }, error),
  });

  return {
    async isLetThrough({ namespace, revision }) {
      if (!revision) return false;
      const known = [...listedIn(namespace), ...view.pods.runningIn(namespace)];
      if (isAmong(revision, known)) return true;
      // A workload that was deleted and created again has a new controller, and perhaps a new database.
      for (const other of sameTemplateAs(revision, known)) {
        if (other.controller.uid === revision.controller.uid) return true;
        if (useOf(other, await findController(api, namespace, other)) !== 'gone') return true;
      }
      return false;
    },
    async letThrough({ namespace, revision }) {
      const isListed = (): boolean => !revision || isAmong(revision, listedIn(namespace));
      if (!isListed()) await inTurn(namespace, async () => void (isListed() || (await update(namespace, [revision!]))));
    },
    look: (namespace) => void (leader.isLeading() && queue.add(namespace)),
    stop: () => queue.stop(),
  };
}

/** What waits for what, read with the user's own rights. */
import { tolerating, type KubeApi } from '../../cluster/client/api.js';
import { findJob } from '../../cluster/client/jobs.js';
import { listGatedPods } from '../../cluster/client/pods.js';
import type { Missing } from '../../rules/facts/observation.js';
import type { Job, StringMap } from '../../rules/job/job.js';
import { isDecided } from '../../rules/job/state.js';
import { objectOf, partsOfName, type Prerequisite } from '../../rules/plan/setting-values.js';
import { isHeld } from '../../rules/plan/stamp.js';
import { isSelectedBy, waitingPodOf, workloadOf, type StoredPod, type WaitingPod } from '../../rules/pods/pod.js';
import type { UnreadyState } from '../../rules/prerequisites/kind.js';
import { versionsOf } from '../../rules/runs/job-run.js';
import { describeState } from '../../rules/verdict/say.js';
import { createReader } from './observer.js';
import { readVisiblePolicies } from './policies.js';

/** A prerequisite that is not ready. Scripts read these names. */
export interface Link {
  prerequisite: string;
  /** In words, and in one word for programs. */
  state: string;
  cause: UnreadyState;
  /** The chain has come back to something that is waiting for it. */
  cycle: boolean;
  /** Given only the first time that the chain reaches an object. */
  waitsFor: Link[];
}

export interface Chains {
  ofJob(name: string): Promise<Link[]>;
  ofPod(pod: StoredPod): Promise<Link[]>;
}

/** One prerequisite, and the Job or the pod that waits for it. */
type Wait = { prerequisite: Prerequisite } & ({ waiter: Job } | { pod: WaitingPod });

const waitsOf = (pod: WaitingPod): Wait[] => pod.prerequisites.map((prerequisite) => ({ prerequisite, pod }));

export async function createChains(api: KubeApi, namespace: string, ownNamespace: string): Promise<Chains> {
  const [{ observer }, { policies = [] } = {}] = await Promise.all([
    createReader(api, ownNamespace),
    tolerating([403, 404], readVisiblePolicies(api, namespace)),
  ]);
  let gated: Promise<StoredPod[] | undefined> | undefined;

  /** A held Job's own prerequisites, or those of the gated pods of a workload or behind a Service. */
  async function waitsBehind(node: string, version?: string, selector?: StringMap): Promise<Wait[]> {
    const [kind, name = ''] = node.split('/');
    const job = kind === 'job' ? await tolerating([403], findJob(api, namespace, name)) : undefined;
    if (job && isHeld(job) && !isDecided(job)) {
      const plan = observer.plan(job, policies);
      const isMeant = version === undefined || versionsOf(plan).includes(version);
      return isMeant ? plan.settings['wait-for'].map((prerequisite) => ({ prerequisite, waiter: plan.sent })) : [];
    }
    const pods = (await (gated ??= tolerating([403], listGatedPods(api, namespace)))) ?? [];
    const all = pods
      .filter((pod) => workloadOf(pod) === node || isSelectedBy(selector, pod.metadata.labels))
      .flatMap((pod) => waitsOf(waitingPodOf(pod)));
    return [...new Map(all.map((one) => [`${one.prerequisite.kind}/${one.prerequisite.name}`, one])).values()];
  }

  async function missingOf({ prerequisite, ...who }: Wait): Promise<Missing | undefined> {
    const query = { namespace, prerequisites: [prerequisite], policies, ...who };
    const missing = await tolerating([403], 'pod' in query ? observer.missingForPod(query) : observer.missing(query));
    return missing
      ? missing[0]
      : { ...prerequisite, state: 'Unreadable', detail: 'unknown: you may not read it', triggers: [] };
  }

  async function follow(waits: Wait[], path: string[], seen: Set<string>): Promise<Link[]> {
    const links: Link[] = [];
    for (const wait of waits) {
      const one = await missingOf(wait);
      if (!one) continue;
      const node = objectOf(one);
      const cycle = path.includes(node);
      const isNew = !cycle && !seen.has(node);
      seen.add(node);
      const behind = isNew ? await waitsBehind(node, partsOfName(one)[1], one.selector) : [];
      const [state, waitsFor] = [one.detail ?? describeState(one), await follow(behind, [...path, node], seen)];
      links.push({ prerequisite: `${one.kind}/${one.name}`, state, cause: one.state, cycle, waitsFor });
    }
    return links;
  }

  return {
    ofJob: async (name) => follow(await waitsBehind(`job/${name}`), [`job/${name}`], new Set()),
    ofPod: (pod) => follow(waitsOf(waitingPodOf(pod)), [workloadOf(pod)], new Set()),
  };
}

export const linksIn = (chain: readonly Link[]): Link[] => chain.flatMap((link) => [link, ...linksIn(link.waitsFor)]);

/** A line for each link, indented below what waits for it. */
export function drawChain(chain: readonly Link[], depth = 0): string[] {
  const indent = depth === 0 ? '' : `${'   '.repeat(depth - 1)}└─ `;
  return chain.flatMap(({ prerequisite, state, cycle, waitsFor }) => [
    `${indent}${prerequisite} (${state})${cycle ? ', which closes a cycle' : ''}`,
    ...drawChain(waitsFor, depth + 1),
  ]);
}

export const chainRows = (chain: readonly Link[]): string[][] =>
  drawChain(chain).map((line, index) => [index === 0 ? 'Waits for:' : '', line]);

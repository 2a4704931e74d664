/** What waits for what, read with the user's own rights. */
import { hasStatus, tolerating, type KubeApi } from '../../cluster/client/api.js';
import { findJob } from '../../cluster/client/jobs.js';
import { readPolicies } from '../../cluster/client/namespaces.js';
import { listGatedPods } from '../../cluster/client/pods.js';
import type { KubeObject } from '../../rules/job/job.js';
import { isDecided } from '../../rules/job/state.js';
import { objectOf, partsOfName, type Prerequisite } from '../../rules/plan/setting-values.js';
import { isHeld } from '../../rules/plan/stamp.js';
import { podWaitsIn, workloadOf, type StoredPod } from '../../rules/pods/pod.js';
import type { UnreadyState } from '../../rules/prerequisites/kind.js';
import { versionsOf } from '../../rules/runs/job-run.js';
import { describeState } from '../../rules/verdict/say.js';
import { createReader } from './observer.js';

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

interface Waiting {
  prerequisites: readonly Prerequisite[];
  waiter?: KubeObject;
}

export async function createChains(api: KubeApi, namespace: string, ownNamespace: string): Promise<Chains> {
  const [{ observer }, policies = []] = await Promise.all([
    createReader(api, ownNamespace),
    tolerating([403, 404], readPolicies(api, namespace)),
  ]);
  let gated: Promise<StoredPod[] | undefined> | undefined;

  /** A held Job's own prerequisites, or those of a workload's gated pods. */
  async function waitingOf(node: string, version?: string): Promise<Waiting> {
    const [kind, name = ''] = node.split('/');
    const job = kind === 'job' ? await tolerating([403], findJob(api, namespace, name)) : undefined;
    if (job && isHeld(job) && !isDecided(job)) {
      const plan = observer.plan(job, policies);
      const isMeant = version === undefined || versionsOf(plan).includes(version);
      return { prerequisites: isMeant ? plan.settings['wait-for'] : [], waiter: plan.sent };
    }
    const pods = (await (gated ??= tolerating([403], listGatedPods(api, namespace)))) ?? [];
    const all = pods.filter((pod) => workloadOf(pod) === node).flatMap((pod) => podWaitsIn(pod).prerequisites);
    return { prerequisites: [...new Map(all.map((one) => [`${one.kind}/${one.name}`, one])).values()] };
  }

  async function stateOf(
    one: Prerequisite,
    waiter: KubeObject | undefined,
    workload: string,
  ): Promise<Pick<Link, 'state' | 'cause'> | undefined> {
    try {
      const query = { namespace, prerequisites: [one], policies, waiter };
      const [missing] = await (waiter ? observer.missing(query) : observer.missingForPod(query, workload));
      return missing && { state: missing.detail ?? describeState(missing), cause: missing.state };
    } catch (error) {
      if (hasStatus(error, 403)) return { state: 'unknown: you may not read it', cause: 'Unreadable' };
      throw error;
    }
  }

  async function follow({ prerequisites, waiter }: Waiting, path: string[], seen: Set<string>): Promise<Link[]> {
    const links: Link[] = [];
    for (const one of prerequisites) {
      const state = await stateOf(one, waiter, path.at(-1)!);
      if (state === undefined) continue;
      const node = objectOf(one);
      const cycle = path.includes(node);
      const isNew = !cycle && !seen.has(node);
      seen.add(node);
      const waitsFor = isNew ? await follow(await waitingOf(node, partsOfName(one)[1]), [...path, node], seen) : [];
      links.push({ prerequisite: `${one.kind}/${one.name}`, ...state, cycle, waitsFor });
    }
    return links;
  }

  return {
    ofJob: async (name) => follow(await waitingOf(`job/${name}`), [`job/${name}`], new Set()),
    ofPod: (pod) => follow(podWaitsIn(pod), [workloadOf(pod)], new Set()),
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

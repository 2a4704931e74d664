/** What `status` finds out. Scripts read these names. */
import type { KubeApi } from '../../cluster/client/api.js';
import type { Failure } from '../../rules/runs/attempts.js';
import type { Chains } from '../shared/chain.js';

/** One look at one namespace. */
export interface Reading {
  api: KubeApi;
  namespace: string;
  chains(): Promise<Chains>;
}

/** `Blocked`: it waits for a Job that has failed, or in a cycle. `Started`: a workload's pods are past their gate. */
export type State =
  | 'Waiting'
  | 'Running'
  | 'Stuck'
  | 'Blocked'
  | 'Failed'
  | 'Complete'
  | 'Skipped'
  | 'Started'
  | 'Suspended'
  | 'Abandoned';

/** A Job, or a workload whose pods wait. */
export interface Step {
  /** As KIND/NAME. */
  name: string;
  version?: string;
  state: State;
  /** It waits from its creation until its start. */
  createdAt: string;
  startedAt?: string;
  finishedAt?: string;
  /** Why it is in this state, in words. */
  cause?: string;
  failure?: Failure;
  next?: { remedy: string; command: string };
}

export interface ReleaseStatus {
  namespace: string;
  /** As in `helm/shop`. Null for the Jobs that belong to no release. */
  release: string | null;
  revision?: number;
  state: 'Failed' | 'Stuck' | 'Progressing' | 'Settled';
  steps: Step[];
}

/** A step, and what is needed to place it. */
export interface Found extends Step {
  release: string | undefined;
  /** Of the finished steps of one series, only the last is shown. */
  series: string;
  /** The same for the Jobs of one deploy, where that is known. */
  deploy?: string;
  revision?: number;
  /** It is shown after later deploys too, as long as it exists. */
  stays?: boolean;
}

export const isUnfinished = ({ state }: Step): boolean => ['Waiting', 'Running', 'Stuck', 'Blocked'].includes(state);

const byTime = (a: Step, b: Step): number =>
  (a.startedAt ?? '').localeCompare(b.startedAt ?? '') ||
  a.createdAt.localeCompare(b.createdAt) ||
  a.name.localeCompare(b.name);

/** Those that have started, in that order, and then those that wait: Jobs before workloads. */
function inOrder(steps: Found[]): Found[] {
  const waiting = steps.filter(({ startedAt }) => !startedAt).sort(byTime);
  const isJob = ({ name }: Step): boolean => name.startsWith('job/');
  return [
    ...steps.filter(({ startedAt }) => startedAt).sort(byTime),
    ...waiting.filter(isJob),
    ...waiting.filter((step) => !isJob(step)),
  ];
}

function stateOf(steps: readonly Step[]): ReleaseStatus['state'] {
  const has = (...states: State[]): boolean => steps.some(({ state }) => states.includes(state));
  if (has('Failed')) return 'Failed';
  if (has('Stuck', 'Blocked')) return 'Stuck';
  return steps.some(isUnfinished) ? 'Progressing' : 'Settled';
}

/** The last deploy among the steps of one release. */
export function lastDeployOf(namespace: string, release: string | undefined, all: readonly Found[]): ReleaseStatus {
  const byAge = all.toSorted((a, b) => a.createdAt.localeCompare(b.createdAt) || (a.revision ?? 0) - (b.revision ?? 0));
  const latest = new Map(byAge.map((step) => [step.series, step]));
  const newest = byAge.findLast(({ deploy }) => deploy !== undefined);
  const isCurrent = (step: Found): boolean =>
    latest.get(step.series) === step && (step.stays || step.deploy === undefined || step.deploy === newest?.deploy);
  const steps = inOrder(byAge.filter((step) => isUnfinished(step) || isCurrent(step))).map(
    ({ release, series, deploy, revision, stays, ...step }): Step => step,
  );
  return { namespace, release: release ?? null, revision: newest?.revision, state: stateOf(steps), steps };
}

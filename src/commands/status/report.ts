/** What `status` finds out. Scripts read these names. */
import type { KubeApi } from '../../cluster/client/api.js';
import type { Failure } from '../../rules/runs/attempts.js';
import { DAY_MS } from '../../rules/runs/history.js';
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

/** A Job that was deleted before its end has not done its work either. */
export const hasFailed = ({ state }: Step): boolean => state === 'Failed' || state === 'Abandoned';

export const endMsOf = (step: Step, nowMs: number): number =>
  isUnfinished(step) ? nowMs : Date.parse(step.finishedAt ?? step.createdAt);

const isJob = ({ name }: Step): boolean => name.startsWith('job/');

const byTime = (a: Step, b: Step): number =>
  (a.startedAt ?? '').localeCompare(b.startedAt ?? '') ||
  a.createdAt.localeCompare(b.createdAt) ||
  a.name.localeCompare(b.name);

/** Those that have started, in that order, and then those that wait: Jobs before workloads. */
function inOrder(steps: Found[]): Found[] {
  const waiting = steps.filter(({ startedAt }) => !startedAt).sort(byTime);
  return [
    ...steps.filter(({ startedAt }) => startedAt).sort(byTime),
    ...waiting.filter(isJob),
    ...waiting.filter((step) => !isJob(step)),
  ];
}

function stateOf(steps: readonly Step[]): ReleaseStatus['state'] {
  const has = (...states: State[]): boolean => steps.some(({ state }) => states.includes(state));
  if (steps.some(hasFailed)) return 'Failed';
  if (has('Stuck', 'Blocked')) return 'Stuck';
  return steps.some(isUnfinished) ? 'Progressing' : 'Settled';
}

/** The hooks that a failure sets off are created within this time. */
const AFTERMATH_MS = 60_000;

/** When the last Job was created that followed a pause. A failure ends its deploy, so one before that is of another. */
function resumedMsOf(jobs: readonly Found[]): number {
  let [resumedMs, busyUntilMs] = [0, 0];
  for (const job of jobs) {
    if (Date.parse(job.createdAt) > busyUntilMs + AFTERMATH_MS) resumedMs = Date.parse(job.createdAt);
    busyUntilMs = Math.max(busyUntilMs, endMsOf(job, Infinity));
  }
  return resumedMs;
}

/** The last deploy among the steps of one release. `deployed` is Helm's current revision, if that is known to have succeeded. */
export function lastDeployOf(
  namespace: string,
  release: string | undefined,
  all: readonly Found[],
  deployed?: { number: number; createdMs: number },
): ReleaseStatus {
  const byAge = all.toSorted((a, b) => a.createdAt.localeCompare(b.createdAt) || (a.revision ?? 0) - (b.revision ?? 0));
  const latest = new Map(byAge.map((step) => [step.series, step]));
  const newest = byAge.findLast(({ deploy }) => deploy !== undefined);
  const resumedMs = release === undefined ? 0 : resumedMsOf(byAge.filter(isJob));

  function isOfLastDeploy(step: Found): boolean {
    const createdMs = Date.parse(step.createdAt);
    if (hasFailed(step) && createdMs < (deployed?.createdMs ?? 0)) return false;
    if (step.deploy !== undefined) return step.deploy === newest?.deploy;
    // Most Jobs of Argo CD and Flux do not say which sync they are of, and may have another name in each.
    return !isJob(step) || createdMs >= resumedMs - (hasFailed(step) ? 0 : DAY_MS);
  }
  const isCurrent = (step: Found): boolean => latest.get(step.series) === step && (step.stays || isOfLastDeploy(step));
  const steps = inOrder(byAge.filter((step) => isUnfinished(step) || isCurrent(step))).map(
    ({ release, series, deploy, revision, stays, ...step }): Step => step,
  );
  const revision = deployed?.number ?? newest?.revision;
  return { namespace, release: release ?? null, revision, state: stateOf(steps), steps };
}

/** Reads what a Job or a pod waits for. */
import { deployerOf, type Sender } from '../../rules/deployers/deployers.js';
import type { Deploy } from '../../rules/facts/deploy.js';
import { NOT_ASKED, valueOf, type Fact } from '../../rules/facts/fact.js';
import type { Missing } from '../../rules/facts/observation.js';
import type { Job, KubeObject } from '../../rules/job/job.js';
import { outcomeOf } from '../../rules/job/state.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { partsOfName, type Prerequisite } from '../../rules/plan/setting-values.js';
import { stampedOrigin } from '../../rules/plan/stamp.js';
import type { Awaited, Reads, Unready } from '../../rules/prerequisites/kind.js';
import { prerequisiteKind } from '../../rules/prerequisites/kinds.js';
import { jobMeant, runMeant, whyNotCompleted } from '../../rules/questions/completed.js';
import { releaseOf } from '../../rules/runs/context.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { find, list } from '../client/api.js';
import { findJob } from '../client/jobs.js';
import { JOBS } from '../client/resources.js';
import type { DeployFinder, ReaderDeps } from '../deployers/finder.js';
import { EVERY_RUN } from '../ledger/ledger.js';

export interface WaitQuery {
  namespace: string;
  prerequisites: readonly Prerequisite[];
  policies: readonly JobPolicy[];
  /** The Job that waits. Without one, a pod is asking. */
  waiter?: KubeObject;
}

export type FinderOf = (sender: Sender) => DeployFinder | undefined;

/** The Job may have been a hook, deleted on success. Its series is its name unless a setting says otherwise. */
async function runsOf({ ledger }: ReaderDeps, { namespace, name, detail }: Awaited): Promise<JobRun[]> {
  const ofSeries = await ledger.ofSeries(namespace, name, detail === undefined ? undefined : EVERY_RUN);
  return ofSeries.length > 0 ? ofSeries : ledger.ofJob(namespace, name);
}

/** The deploy of the release that the Job, or else its run, belongs to. */
async function deployOf(
  finderOf: FinderOf,
  { namespace, name }: Awaited,
  job?: Job,
  run?: JobRun,
): Promise<Fact<Deploy | undefined>> {
  const origin = (job && stampedOrigin(job)) ?? run?.spec;
  if (!origin) return NOT_ASKED;
  const release = (job && deployerOf(origin).releases?.of(job, 'Job')) || releaseOf(run?.spec.context);
  return (release && (await finderOf(origin.sender)?.ofRelease({ namespace, release, name, job, run }))) || NOT_ASKED;
}

async function completed(
  deps: ReaderDeps,
  finderOf: FinderOf,
  query: WaitQuery,
  awaited: Awaited,
): Promise<Unready | undefined> {
  const { namespace, name, detail: version } = awaited;
  const triggers = [{ resource: JOBS, namespace, name }];
  const job = await findJob(deps.api, namespace, name);
  const seen = { name, version, job, waiter: query.waiter, policies: query.policies, runs: [], deploy: NOT_ASKED };
  const live = jobMeant(seen);
  if (live && outcomeOf(live) !== 'Complete') return { state: whyNotCompleted(seen)!, triggers };

  // A Job that has completed speaks for itself while the ledger is out of reach.
  const runs = await (live ? runsOf(deps, awaited).catch(() => []) : runsOf(deps, awaited));
  const run = runMeant({ ...seen, runs });
  const deploy = (live ?? run) ? await deployOf(finderOf, awaited, job, run) : NOT_ASKED;
  const state = whyNotCompleted({ ...seen, runs, deploy });
  // A deploy can also end without creating the Job, and no watch of Jobs tells of that.
  const ending = state === 'NotSent' ? (valueOf(deploy)?.underWay?.trigger ?? []) : [];
  if (state) return { state, triggers: [triggers, ending].flat() };
  // The deploy may have created the Job, and even ended, since that was read.
  const now = deploy === NOT_ASKED ? undefined : await findJob(deps.api, namespace, name);
  return now && now.metadata.uid !== job?.metadata.uid ? completed(deps, finderOf, query, awaited) : undefined;
}

export async function readMissing(deps: ReaderDeps, finderOf: FinderOf, query: WaitQuery): Promise<Missing[]> {
  const reads: Reads = {
    config: deps.config(),
    get: (target) => find(deps.api, target),
    list: (resource, namespace, labelSelector) => list(deps.api, { resource, namespace, labelSelector }),
    completed: (awaited) => completed(deps, finderOf, query, awaited),
  };
  const check = async (prerequisite: Prerequisite): Promise<Missing[]> => {
    const [{ kind }, [name, detail]] = [prerequisite, partsOfName(prerequisite)];
    const unready = await prerequisiteKind(kind)!.check({ namespace: query.namespace, kind, name, detail }, reads);
    return unready ? [{ ...prerequisite, ...unready }] : [];
  };
  return (await Promise.all(query.prerequisites.map(check))).flat();
}

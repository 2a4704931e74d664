/** Reads what a Job or a pod waits for. */
import { deployerOf, type Sender } from '../../rules/deployers/deployers.js';
import { NOT_ASKED, valueOf } from '../../rules/facts/fact.js';
import type { Missing } from '../../rules/facts/observation.js';
import type { Job, StoredJob } from '../../rules/job/job.js';
import { HASH_LABEL } from '../../rules/job/names.js';
import { outcomeOf } from '../../rules/job/state.js';
import { isPastTtl } from '../../rules/plan/expiry.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { partsOfName, type Prerequisite } from '../../rules/plan/setting-values.js';
import { stampedOrigin } from '../../rules/plan/stamp.js';
import type { WaitingPod } from '../../rules/pods/pod.js';
import type { Awaited, Reads, Trigger, Unready } from '../../rules/prerequisites/kind.js';
import { prerequisiteKind } from '../../rules/prerequisites/kinds.js';
import {
  isComingInSeries,
  isNextInSeries,
  jobMeant,
  namesSeries,
  runMeant,
  versionMeant,
  whyNotCompleted,
  type AwaitedJob,
} from '../../rules/questions/completed.js';
import { releaseOf } from '../../rules/runs/context.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { find, list, visit } from '../client/api.js';
import { findJob } from '../client/jobs.js';
import { JOBS } from '../client/resources.js';
import type { DeployFinder, ReaderDeps } from '../deployers/finder.js';
import { EVERY_RUN } from '../ledger/ledger.js';

export interface WaitQuery {
  namespace: string;
  prerequisites: readonly Prerequisite[];
  policies: readonly JobPolicy[];
  /** Who waits: a Job, or a pod. */
  waiter?: Job;
  pod?: WaitingPod;
}

export interface WaitDeps extends ReaderDeps {
  finderOf(sender: Sender): DeployFinder | undefined;
  /** For a Job that is past its TTL. */
  runsAgain(job: StoredJob, policies: readonly JobPolicy[]): Promise<boolean>;
}

/** The Job may have been a hook, deleted on success. Its series is its name unless a setting says otherwise. */
async function runsOf({ ledger }: ReaderDeps, namespace: string, seen: AwaitedJob): Promise<JobRun[]> {
  const { name, version } = seen;
  let runs = await ledger.ofSeries(namespace, name, version === undefined ? undefined : EVERY_RUN);
  if (runs.length === 0) return ledger.ofJob(namespace, name);
  const needsOlder = !jobMeant(seen) && versionMeant({ ...seen, runs }) !== version;
  if (needsOlder) runs = await ledger.ofSeries(namespace, name, EVERY_RUN);
  return runs;
}

async function deployOf(deps: WaitDeps, namespace: string, seen: AwaitedJob): Promise<AwaitedJob['deploy']> {
  const [{ name, job }, run] = [seen, runMeant(seen)];
  const origin = (job && stampedOrigin(job)) ?? run?.spec;
  const release = (job && origin && deployerOf(origin).releases?.of(job, 'Job')) || releaseOf(run?.spec.context);
  const finder = origin && release && (jobMeant(seen) ?? run) ? deps.finderOf(origin.sender) : undefined;
  const isOfSeries = namesSeries(seen) ? (manifest: Job) => isComingInSeries(seen, manifest) : undefined;
  return finder && release ? finder.ofRelease({ namespace, release, name, job, run, isOfSeries }) : NOT_ASKED;
}

async function jobInRevision({ api }: ReaderDeps, namespace: string, { deploy }: AwaitedJob): Promise<Job | undefined> {
  const intent = valueOf(deploy)?.underWay?.intent;
  return intent?.to === 'apply' ? await findJob(api, namespace, intent.job.metadata.name ?? '') : undefined;
}

async function nextInSeries({ api }: ReaderDeps, namespace: string, seen: AwaitedJob): Promise<StoredJob | undefined> {
  let next: StoredJob | undefined;
  const unsuccessful = { resource: JOBS, namespace, labelSelector: HASH_LABEL, fieldSelector: 'status.successful=0' };
  await visit<StoredJob>(api, unsuccessful, (job) => void (next ??= isNextInSeries(seen, job) ? job : undefined));
  return next;
}

/** Helm creates a Job only in a deploy. Argo CD and Flux do so at any time, which only a rollout waits for. */
function mayRunAgain({ job, pod, deploy: fact, nowMs }: AwaitedJob): boolean {
  const deploy = valueOf(fact);
  return Boolean(deploy?.revision ? deploy.underWay?.intent : deploy && pod) && isPastTtl(job!, nowMs);
}

const uidOf = (job: Job | undefined): string | undefined => job?.metadata.uid;

async function completed(deps: WaitDeps, query: WaitQuery, awaited: Awaited): Promise<Unready | undefined> {
  const { policies, waiter, pod } = query;
  const { namespace, name, detail: version } = awaited;
  const triggersOf = (found?: Job): Trigger[] =>
    [...new Set([name, found?.metadata.name ?? name])].map((one) => ({ resource: JOBS, namespace, name: one }));
  const nowMs = deps.api.nowMs();
  const job = await findJob(deps.api, namespace, name);
  const seen: AwaitedJob = { name, version, waiter, pod, job, policies, nowMs, runs: [], deploy: NOT_ASKED };
  const live = jobMeant(seen);
  if (live && outcomeOf(live) !== 'Complete') return { state: whyNotCompleted(seen)!, triggers: triggersOf() };

  // A Job that has completed speaks for itself while the ledger is out of reach.
  seen.runs = await (live ? runsOf(deps, namespace, seen).catch(() => []) : runsOf(deps, namespace, seen));
  seen.deploy = await deployOf(deps, namespace, seen);
  const bySeries = namesSeries(seen) ? { ...seen } : undefined;
  if (bySeries) seen.job = await jobInRevision(deps, namespace, seen);
  if (jobMeant(seen) && mayRunAgain(seen)) seen.runsAgain = await deps.runsAgain(seen.job as StoredJob, policies);
  const state = whyNotCompleted(seen);
  // A deploy can also end without creating the Job, and no watch of Jobs tells of that.
  const ending = state === 'NotSent' ? (valueOf(seen.deploy)?.underWay?.trigger ?? []) : [];
  if (state) return { state, triggers: [triggersOf(seen.job), ending].flat() };

  // The deploy may have created the Job, and even ended, since that was read.
  const next = bySeries && (await nextInSeries(deps, namespace, bySeries));
  if (next) return { state: outcomeOf(next) ? 'Failed' : 'NotComplete', triggers: triggersOf(next) };
  const now = seen.deploy === NOT_ASKED ? job : await findJob(deps.api, namespace, name);
  return uidOf(now) === uidOf(job) ? undefined : completed(deps, query, awaited);
}

export async function readMissing(deps: WaitDeps, query: WaitQuery): Promise<Missing[]> {
  const reads: Reads = {
    config: deps.config(),
    get: (target) => find(deps.api, target),
    list: (resource, namespace, labelSelector) => list(deps.api, { resource, namespace, labelSelector }),
    completed: (awaited) => completed(deps, query, awaited),
  };
  const check = async (prerequisite: Prerequisite): Promise<Missing[]> => {
    const [{ kind }, [name, detail]] = [prerequisite, partsOfName(prerequisite)];
    const unready = await prerequisiteKind(kind)!.check({ namespace: query.namespace, kind, name, detail }, reads);
    return unready ? [{ ...prerequisite, ...unready }] : [];
  };
  return (await Promise.all(query.prerequisites.map(check))).flat();
}

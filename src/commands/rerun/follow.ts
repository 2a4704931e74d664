/** Follows a Job to its end. It polls, so that `get` on Jobs is all that it needs. */
import { setTimeout as sleep } from 'node:timers/promises';
import { tolerating, type KubeApi } from '../../cluster/client/api.js';
import { podsOf, refetchJob } from '../../cluster/client/jobs.js';
import { createClusterLedger } from '../../cluster/ledger/ledger.js';
import type { StoredJob } from '../../rules/job/job.js';
import { REASON_ANNOTATION } from '../../rules/job/names.js';
import { endingOf, outcomeOf } from '../../rules/job/state.js';
import { isHeld, readStamp } from '../../rules/plan/stamp.js';
import { failureOf, type Attempt, type Failure, type PodWithStatus } from '../../rules/runs/attempts.js';
import { attemptsOf, type JobRun } from '../../rules/runs/job-run.js';

type Outcome = Attempt['outcome'];

export interface RerunResult {
  /** `NotRun`: jobgate ended it without a pod. */
  outcome: Outcome | 'NotRun';
  failure?: Failure;
  run?: JobRun;
}

const POLL_MS = 500;
/** For the server to write the outcome. */
const RECORD_WAIT_MS = 10_000;

async function podsIfAllowed(api: KubeApi, job: StoredJob): Promise<PodWithStatus[]> {
  return (await tolerating([403], podsOf<PodWithStatus>(api, job))) ?? [];
}

async function progressOf(api: KubeApi, job: StoredJob): Promise<string> {
  if (isHeld(job)) return job.metadata.annotations?.[REASON_ANNOTATION] ?? 'held';
  const { active = 0, succeeded = 0, failed = 0 } = job.status ?? {};
  const waits = (await podsIfAllowed(api, job))
    .flatMap(({ status }) => [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])])
    .flatMap(({ state }) => state?.waiting?.reason ?? []);
  return [`pods: ${active} active, ${succeeded} succeeded, ${failed} failed`, ...new Set(waits)].join(', ');
}

/** Only a Job that jobgate admitted is sure to get one. */
async function recordOf(api: KubeApi, job: StoredJob): Promise<JobRun | undefined> {
  const { namespace, name, uid } = job.metadata;
  for (const untilMs = Date.now() + RECORD_WAIT_MS; ; await sleep(POLL_MS)) {
    const runs = await tolerating([403], createClusterLedger(api).ofJob(namespace, name));
    const run = runs?.find(({ spec }) => spec.job.uid === uid && spec.outcome !== 'Running');
    if (run || !runs || !readStamp(job) || Date.now() > untilMs) return run;
  }
}

async function endingAt(api: KubeApi, job: StoredJob, outcome: Outcome): Promise<RerunResult> {
  const idle = endingOf(job);
  if (idle) return { outcome: 'NotRun', failure: { reason: idle.reason, message: idle.message } };
  const failure = outcome === 'Failed' ? failureOf(job, await podsIfAllowed(api, job)) : undefined;
  const run = await recordOf(api, job);
  return { outcome, failure: run?.spec.failure ?? failure, run };
}

export async function follow(
  api: KubeApi,
  created: StoredJob,
  untilMs: number,
  tell: (progress: string) => Promise<void>,
): Promise<RerunResult> {
  for (let told = ''; Date.now() < untilMs; await sleep(POLL_MS)) {
    const job = await refetchJob(api, created.metadata);
    if (!job) {
      // A short TTL can take a Job between two looks.
      const run = await recordOf(api, created);
      const last = run && attemptsOf(run).at(-1);
      return { outcome: last?.outcome ?? 'Abandoned', failure: last?.failure, run };
    }
    const outcome = outcomeOf(job);
    if (outcome) return endingAt(api, job, outcome);
    const progress = await progressOf(api, job);
    if (progress !== told) await tell((told = progress));
  }
  return { outcome: 'Running' };
}

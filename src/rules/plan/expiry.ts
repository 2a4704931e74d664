/** Stands in for the TTL controller, for Jobs whose TTL jobgate removed or guarded. */
import { deployerOf } from '../deployers/deployers.js';
import type { Job } from '../job/job.js';
import { GUARD_LABEL } from '../job/names.js';
import { endingOf, finishedAtOf, outcomeOf } from '../job/state.js';
import { originFrom, roleOf } from './kinds.js';
import { readStamp } from './stamp.js';

export interface Expiry {
  /** When the TTL is due, and the pods go. */
  dueMs: number;
  /** From when it would be gone without jobgate, and so is in nobody's way. */
  goneMs: number;
  /** Its deployer would send it again at once. */
  resent: boolean;
  /** What becomes of the Job: it goes with them, goes when old, or stays while its run counts. */
  job: 'delete' | 'age' | 'keep';
}

const FATES = { foreign: 'delete', hook: 'delete', resource: 'keep', task: 'age' } as const;

/** A skip takes milliseconds. With a TTL of 0 the Job could be gone before its deployer has begun to watch it. */
const MIN_TTL_WITHOUT_POD_SECONDS = 10;
/** The same for one that would be kept but for a quota. The next Job may have to wait this long for its place. */
const MIN_KEPT_WITHOUT_POD_SECONDS = 3;

/** Undefined while the Job is not finished, and where its TTL is not in jobgate's hands. */
export function expiryOf(job: Job): Expiry | undefined {
  const stamp = readStamp(job);
  const finishedAt = finishedAtOf(job);
  const guarded = job.metadata.labels?.[GUARD_LABEL] === 'true';
  const own = job.spec.ttlSecondsAfterFinished;
  const ttlSeconds = own === undefined ? stamp?.ttlSeconds : guarded ? own : undefined;
  if (!stamp || !finishedAt || ttlSeconds === undefined) return undefined;

  const stays = outcomeOf(job) === 'Complete' && !job.metadata.generateName;
  const fate = stays ? FATES[roleOf(originFrom(stamp))] : 'delete';
  const graceSeconds = fate === 'delete' ? MIN_TTL_WITHOUT_POD_SECONDS : MIN_KEPT_WITHOUT_POD_SECONDS;
  const leastSeconds = endingOf(job) ? graceSeconds : 0;
  const afterMs = (seconds: number): number => Date.parse(finishedAt) + seconds * 1000;
  const resent = fate === 'keep' && deployerOf(stamp).sendsMissingJobs;
  return { dueMs: afterMs(Math.max(ttlSeconds, leastSeconds)), goneMs: afterMs(ttlSeconds), resent, job: fate };
}

/** Without jobgate this Job would be gone by now. */
export const isPastTtl = (job: Job, nowMs: number): boolean => (expiryOf(job)?.goneMs ?? Infinity) <= nowMs;

/** The TTL controller is about to delete this Job, so a deletion now is nobody's wish to run it again. */
export function isDueForTtlController(job: Job, nowMs: number): boolean {
  const ttlSeconds = job.spec.ttlSecondsAfterFinished;
  const finishedAt = finishedAtOf(job);
  if (ttlSeconds === undefined || !finishedAt || job.metadata.labels?.[GUARD_LABEL] === 'true') return false;
  return nowMs >= Date.parse(finishedAt) + ttlSeconds * 1000;
}

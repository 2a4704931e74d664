/**
 * A review can be forged by whoever knows its path, so a Job that jobgate creates for a review's caller starts held.
 * The API server then retries the caller's update against the new Job. The answer to that second review confirms the
 * Job, and only a real request gets such an answer stored.
 */
import { hash } from 'node:crypto';
import type { V1UserInfo } from '@kubernetes/client-node';
import type { Job } from '../job/job.js';
import { HELD_PARALLELISM_ANNOTATION, STAMP_ANNOTATION } from '../job/names.js';
import { asSent, readStamp, type Stamp } from '../plan/stamp.js';
import { canonicalMap } from '../version/canonical-pod.js';

/** The longest that a webhook may take, and so the latest that the API server's retry can come. */
const CONFIRM_WITHIN_MS = 30_000;

export const UNCONFIRMED_REASON = 'the update for which jobgate created this Job was never stored';

/**
 * A digest, since whoever may read the Job need not learn who updates it. It covers all that the check of the caller's
 * rights took from the review, or a forger could add a powerful group to the name of anyone who updates Jobs.
 */
export function callerOf({ user, fieldManager }: { user: V1UserInfo; fieldManager?: string }): string {
  const { username, uid, groups, extra } = user;
  return hash('sha256', JSON.stringify([username, uid, groups, canonicalMap(extra ?? {}), fieldManager])).slice(0, 32);
}

/** Undefined for a Job that awaits no confirmation. */
export function confirmByMs(job: Job): number | undefined {
  const createdMs = Date.parse(job.metadata.creationTimestamp ?? '');
  return readStamp(job)?.awaits === undefined ? undefined : createdMs + CONFIRM_WITHIN_MS;
}

function withStamp(job: Job, change: Partial<Stamp>, more = {}): Job {
  const stamp = JSON.stringify({ ...readStamp(job), ...change });
  const annotations = { ...job.metadata.annotations, ...more, [STAMP_ANNOTATION]: stamp };
  return { ...job, metadata: { ...job.metadata, annotations } };
}

/**
 * The hold is in the Job itself, since the webhook that would add it may be down. `trial` is the Job after a dry run:
 * it has the default `completions`, which the API server does not give to a Job that sets `parallelism`.
 */
export function heldFor(caller: string, job: Job, trial: Job): Job {
  const { completions, parallelism = 1 } = asSent(trial).spec;
  const held = withStamp(job, { awaits: caller }, { [HELD_PARALLELISM_ANNOTATION]: String(parallelism) });
  return { ...held, spec: { ...job.spec, completions, parallelism: 0 } };
}

/** The update, which confirms the Job if it is the awaited one. */
export function confirmedBy(caller: string, old: Job, updated: Job, nowMs: number): Job {
  const isAwaited = readStamp(old)?.awaits === caller && nowMs < (confirmByMs(old) ?? 0);
  return isAwaited ? withStamp(updated, { awaits: undefined }) : updated;
}

/** How many Jobs a namespace may keep past their TTL. */
import type { Expiry } from './expiry.js';

export interface Capacity {
  maxKept: number;
  /** The tightest quota on the number of Jobs. */
  quota?: number;
}

/** Of a quota, this much or half of it stays free of kept Jobs, for new ones that come faster than the old can go. */
const MIN_SPARE = 10;
/** With fewer free places than this, a quota has no room for any kept Job. */
export const NEARLY_FULL = 3;

export const isKept = ({ expiry }: { expiry?: Expiry }, nowMs: number): boolean =>
  expiry !== undefined && expiry.job !== 'delete' && expiry.dueMs <= nowMs;

/**
 * Of all the Jobs of a namespace, the kept ones that must go, oldest first. Those that a deployer would send again at
 * once are as many as its source has, and to delete one starts a loop. So they go last, for a nearly full quota.
 */
export function jobsToEvict<T extends { expiry?: Expiry }>(
  jobs: readonly T[],
  { maxKept, quota = Infinity }: Capacity,
  nowMs: number,
): T[] {
  const kept = jobs
    .filter((job) => isKept(job, nowMs))
    .sort((a, b) => Number(a.expiry!.resent) - Number(b.expiry!.resent) || a.expiry!.dueMs - b.expiry!.dueMs);
  const unwatched = kept.filter(({ expiry }) => !expiry!.resent).length;
  const overSpare = Math.min(unwatched, jobs.length - Math.min(quota - MIN_SPARE, Math.floor(quota / 2)));
  return kept.slice(0, Math.max(0, unwatched - maxKept, overSpare, jobs.length - (quota - NEARLY_FULL)));
}

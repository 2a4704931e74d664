/** Gives a Job its TTL back, once jobgate no longer keeps the Job or deletes it in the TTL controller's place. */
import type { Job } from '../job/job.js';
import { GUARD_LABEL, STAMP_ANNOTATION } from '../job/names.js';
import { readStamp } from '../plan/stamp.js';
import type { JobChange } from './hold.js';

/** Whether jobgate has removed the Job's TTL, or guards the Job against it. */
export const isTtlWithheld = (job: Job): boolean =>
  job.metadata.labels?.[GUARD_LABEL] !== undefined || readStamp(job)?.ttlSeconds !== undefined;

/**
 * The stamp forgets the TTL, or it would come back again after the Job's sender has dropped it. A TTL that the sender
 * has set in the meantime stays. The admission policy jobgate-confine allows exactly this change.
 */
export function restoreTtlChange(job: Job): JobChange {
  const { ttlSeconds, ...stamp } = readStamp(job) ?? {};
  return {
    metadata: {
      labels: { [GUARD_LABEL]: null },
      annotations: ttlSeconds === undefined ? undefined : { [STAMP_ANNOTATION]: JSON.stringify(stamp) },
    },
    spec: { ttlSecondsAfterFinished: job.spec.ttlSecondsAfterFinished ?? ttlSeconds },
  };
}

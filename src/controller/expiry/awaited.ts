import { valueOf } from '../../rules/facts/fact.js';
import type { StoredJob } from '../../rules/job/job.js';
import { expiryOf } from '../../rules/plan/expiry.js';
import { roleOf } from '../../rules/plan/kinds.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { ControllerDeps } from '../deps.js';

/** A Helm that crashed leaves its revision pending for ever. */
const MAX_WAIT_MS = 3_600_000;
const MIN_POLL_MS = 2000;

/**
 * Under `--wait-for-jobs`, Helm takes a Job that has gone for an error. If the revision that created this Job is still
 * pending, resolves to when to look again.
 */
export async function pauseForHelmMs(deps: ControllerDeps, job: StoredJob, plan: Plan): Promise<number | undefined> {
  const { namespace, creationTimestamp } = job.metadata;
  const waitedMs = deps.nowMs() - (expiryOf(job)?.dueMs ?? 0);
  if (roleOf(plan.origin) !== 'resource' || waitedMs > MAX_WAIT_MS) return undefined;
  const head = valueOf(await deps.observer.helm.revisionOf(namespace, plan))?.head;
  const isAwaited = head?.status.startsWith('pending') && head.createdMs <= Date.parse(creationTimestamp);
  return isAwaited ? Math.max(MIN_POLL_MS, waitedMs / 10) : undefined;
}

import { planStored } from '../rules/plan/plan.js';
import { FAILED_BEFORE, runsAgainWithRelease } from '../rules/questions/finished-job.js';
import type { ClusterGate, Gate } from './gate.js';
import { ALLOW, type Answer } from './response.js';
import type { ReleaseReview } from './review.js';

/**
 * Helm 3 sends no request for a Job that has not changed, but it creates one that is missing. Helm writes the Secret of
 * a new revision before it touches any object, so that is the moment to delete the release's failed Jobs.
 */
export async function prepareForRelease(gate: Gate, cluster: ClusterGate, review: ReleaseReview): Promise<Answer> {
  const { namespace, release, user, dryRun } = review;
  if (dryRun || !gate.config().replace) return ALLOW;
  for (const name of cluster.failedJobsOf(namespace, release)) {
    const job = await cluster.findJob(namespace, name);
    if (!job || !runsAgainWithRelease(job, planStored(job, await gate.policies(namespace)), release)) continue;
    if (await cluster.mayReplace(user, job)) await cluster.removeForReplacement(job, `replaced: ${FAILED_BEFORE}`);
  }
  return ALLOW;
}

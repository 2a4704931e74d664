/** Helm and Argo CD apply custom resources after Jobs, so a Job may meet the last revision of its own JobPolicy. */
import { DEPLOYERS } from '../deployers/deployers.js';
import { isHook } from '../job/hooks.js';
import type { Job, StoredJob } from '../job/job.js';
import { describePolicies, policiesFor, policyId, type JobPolicy } from './policy.js';

/** Counted from a creation time that is cut to the second, so at least 3 s. */
const GRACE_MS = 4000;

const isLate = (job: Job, policy: JobPolicy): boolean =>
  !isHook(policy) && Object.values(DEPLOYERS).some((deployer) => deployer.appliesLater?.(policy, job));

/** Takes the policies that select the Job. */
export function latePolicyWarnings(job: Job, selected: readonly JobPolicy[]): string[] {
  return selected
    .filter((policy) => isLate(job, policy))
    .map(
      (policy) =>
        `${describePolicies([policyId(policy)])} is deployed with this Job but after it, so a change to it can come ` +
        'too late. Make it an earlier hook or sync wave',
    );
}

/**
 * How much longer to put off ending a Job without a pod, because the next revision of its policy may be on its way.
 * Waiting does nothing for a hook: its deployer sends no more until the hook has ended.
 */
export function latePolicyGraceMs(sent: StoredJob, policies: readonly JobPolicy[], nowMs: number): number {
  if (isHook(sent) || !policiesFor(sent, policies).some((policy) => isLate(sent, policy))) return 0;
  const ageMs = nowMs - Date.parse(sent.metadata.creationTimestamp);
  return Math.min(Math.max(GRACE_MS - ageMs, 0), GRACE_MS);
}

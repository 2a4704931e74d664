/**
 * The paths that the chart's entries call, and that anyone who reaches the port can call too. Nothing here sees the
 * cluster, so no answer can tell of a run, a policy or an object. Verdicts are given on the trusted paths.
 */
import { patchBetween } from '../rules/edits/json-patch.js';
import { isIgnored } from '../rules/job/job.js';
import { planJob, whyLeftAlone } from '../rules/plan/plan.js';
import { readStamp } from '../rules/plan/stamp.js';
import type { Config } from '../runtime/config.js';
import { ALLOW, UNDECIDED, type Answer } from './response.js';
import type { CreateReview, Review } from './review.js';
import { keptUpdate } from './update.js';

export interface UntrustedDeps {
  failurePolicy: Config['failurePolicy'];
  /** jobgate's own. */
  username: string;
  nowMs: number;
}

/** The trusted entry is called first, and fails open. A Job that it has not stamped shows that it got no answer. */
function isUnchecked({ job, fieldManager }: CreateReview): boolean {
  if (readStamp(job)) return false;
  const plan = planJob(job, { policies: [], fieldManager });
  // Another program's Job is stamped only while it is held.
  return plan.origin.kind !== 'managed' && !whyLeftAlone(plan);
}

export function mutateUntrusted({ failurePolicy, username, nowMs }: UntrustedDeps, review: Review): Answer {
  if (review.operation === 'CREATE') return failurePolicy === 'Fail' && isUnchecked(review) ? UNDECIDED : ALLOW;
  const keeps = review.operation === 'UPDATE' && !isIgnored(review.job) && review.user.username !== username;
  return keeps ? { allowed: true, patch: patchBetween(review.job, keptUpdate(review, nowMs)) } : ALLOW;
}

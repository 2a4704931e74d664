import { patchBetween } from '../rules/edits/json-patch.js';
import { keptJob, planUpdate, withTtlHandled } from '../rules/edits/on-update.js';
import { withoutIdleWrite } from '../rules/edits/owned-fields.js';
import { callerOf, confirmedBy } from '../rules/edits/unconfirmed.js';
import type { Job } from '../rules/job/job.js';
import { refuseSettings, reporter, type AdmissionDeps } from './gate.js';
import type { Answer } from './response.js';
import type { UpdateReview } from './review.js';

/** An update keeps jobgate's marks and a hold. That takes only the request. */
export function keptUpdate(review: UpdateReview, nowMs: number): Job {
  const { old, job, fieldManager } = review;
  return confirmedBy(callerOf(review), old, keptJob(old, job, fieldManager), nowMs);
}

/** Applies the settings, which policies have a say in, to the result of `keptUpdate`. `job` is what the answer leaves. */
export async function patchUpdate(
  deps: AdmissionDeps,
  review: UpdateReview,
  kept: Job,
): Promise<{ answer: Answer; job: Job }> {
  const { gate } = deps;
  const { old, namespace, dryRun } = review;
  const tell = reporter(deps, 'mutate', review);
  const { before, plan } = planUpdate(old, kept, await gate.policies(namespace));
  // A bad value that is already stored must not block the update that would, say, suspend the Job.
  const errors = plan.errors.filter((error) => !before.errors.includes(error));
  if (errors.length > 0) return { answer: refuseSettings(tell, plan, errors), job: kept };

  if (!dryRun) await gate.notice(namespace, review.job, 'UPDATE');
  const job = withoutIdleWrite(old, kept, withTtlHandled(kept, plan.settings.ttl));
  const patch = patchBetween(review.job, job);
  tell(plan, { outcome: 'patch', cause: 'Update', patched: patch.length > 0 });
  const warnings = plan.warnings.filter((warning) => !before.warnings.includes(warning));
  return { answer: { allowed: true, patch, warnings }, job };
}

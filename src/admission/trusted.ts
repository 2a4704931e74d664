import { planCreate, type AdmissionDeps, type ClusterGate } from './gate.js';
import { replace } from './replace.js';
import { ALLOW, type Answer } from './response.js';
import type { Review } from './review.js';
import { rejectionOf } from './validate.js';

/** Whatever is written on a review's word happens here, on the path that only the API server knows. */
export async function trusted(
  deps: AdmissionDeps,
  cluster: ClusterGate,
  review: Review,
  deadlineMs: number,
): Promise<Answer> {
  if (review.operation === 'UPDATE') return replace(deps, cluster, review, deadlineMs);
  if (review.operation !== 'CREATE' || review.dryRun) return ALLOW;
  // The denial itself is left to /validate, which sees the Job after every mutating webhook.
  const rejection = await rejectionOf(deps.gate, review, await planCreate(deps.gate, review));
  if (rejection) await cluster.countRejection(rejection.run, rejection.message);
  return ALLOW;
}

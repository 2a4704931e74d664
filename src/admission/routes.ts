/** Which operation each route hands a review to. With a cluster, only the API server knows the paths of these routes. */
import { isIgnored } from '../rules/job/job.js';
import { WAIT_LABEL } from '../rules/job/names.js';
import { MAX_POLICIES } from '../rules/plan/policy.js';
import { prepareForNewJob, patchNewJob, validateNewJob } from './create.js';
import { noticeDeletion } from './delete.js';
import type { AdmissionDeps, ClusterGate } from './gate.js';
import { outputPatch } from './job-pod.js';
import { gateNewPod } from './pod.js';
import { prepareForRelease } from './release.js';
import { replace } from './replace.js';
import { ALLOW, type Answer } from './response.js';
import type { PodReview, Review, UpdateReview } from './review.js';
import { keptUpdate, patchUpdate } from './update.js';

const refuse = (problem: string): Answer => ({ allowed: false, code: 400, message: `${problem}.` });

function validatePolicy(cluster: ClusterGate, { namespace, dryRun, creates }: Review & { creates: boolean }): Answer {
  const limit = namespace
    ? `namespace may have ${MAX_POLICIES} JobPolicies`
    : `cluster may have ${MAX_POLICIES} ClusterJobPolicies`;
  if (creates && cluster.policyCountIn(namespace) >= MAX_POLICIES)
    return refuse(`a ${limit}. Delete one, or let one select several Jobs`);
  if (!dryRun) cluster.expectPolicy(namespace);
  return ALLOW;
}

async function admitPod(cluster: ClusterGate, review: PodReview): Promise<Answer> {
  const gated = review.pod.metadata.labels?.[WAIT_LABEL] === 'true' ? gateNewPod(cluster, review) : ALLOW;
  const output = gated.allowed ? await outputPatch(cluster, review) : [];
  return gated.allowed && output.length > 0 ? { ...gated, patch: [...(gated.patch ?? []), ...output] } : gated;
}

export async function mutate(deps: AdmissionDeps, review: Review, deadlineMs: number): Promise<Answer> {
  if (review.operation === 'INVALID') return refuse(review.problem);
  if (review.operation === 'DELETE') return noticeDeletion(deps, review);
  if (review.operation === 'CREATE' && !isIgnored(review.job)) return patchNewJob(deps, review, deadlineMs);
  // With a cluster, `mutateUntrusted` and `trusted` each do a half of this.
  if (review.operation === 'UPDATE' && !isIgnored(review.job))
    return (await patchUpdate(deps, review, keptUpdate(review, deps.gate.nowMs()))).answer;
  // Without a cluster, nothing would take the gate off again.
  return review.operation === 'POD' && deps.gate.cluster ? admitPod(deps.gate.cluster, review) : ALLOW;
}

export async function validate(deps: AdmissionDeps, review: Review): Promise<Answer> {
  const { gate } = deps;
  if (review.operation === 'INVALID') return refuse(review.problem);
  if (review.operation === 'DELETE') return noticeDeletion(deps, review);
  if (review.operation === 'CREATE' && !isIgnored(review.job)) return validateNewJob(deps, review);
  if (review.operation === 'UPDATE' && !review.dryRun) await gate.notice(review.namespace, review.job, 'UPDATE');
  if (review.operation === 'RELEASE' && gate.cluster) return prepareForRelease(gate, gate.cluster, review);
  return review.operation === 'POLICY' && gate.cluster ? validatePolicy(gate.cluster, review) : ALLOW;
}

async function update(
  deps: AdmissionDeps,
  cluster: ClusterGate,
  review: UpdateReview,
  deadlineMs: number,
): Promise<Answer> {
  const { answer: first, job } = await patchUpdate(deps, review, review.job);
  if (!first.allowed) return first;
  const second = await replace(deps, cluster, { ...review, job }, deadlineMs);
  if (!second.allowed) return second;
  const both = [first, second];
  return {
    allowed: true,
    patch: both.flatMap(({ patch = [] }) => patch),
    warnings: both.flatMap(({ warnings = [] }) => warnings),
  };
}

/** The last of jobgate's mutating entries. It replaces a finished Job, or clears the way for a new one. */
export async function trusted(
  deps: AdmissionDeps,
  cluster: ClusterGate,
  review: Review,
  deadlineMs: number,
): Promise<Answer> {
  if (review.operation === 'UPDATE') return isIgnored(review.job) ? ALLOW : update(deps, cluster, review, deadlineMs);
  return review.operation === 'CREATE' && !review.dryRun ? prepareForNewJob(deps, cluster, review) : ALLOW;
}

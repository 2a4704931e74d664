/** A new Job: patched and perhaps held at /mutate, and rejected at /validate if it is a duplicate. */
import { patchBetween } from '../rules/edits/json-patch.js';
import { admittedJob, HOOK_ON_LIVE_JOB_WARNING } from '../rules/edits/on-create.js';
import { isIgnored } from '../rules/job/job.js';
import { REASON_ANNOTATION } from '../rules/job/names.js';
import { runsEveryTime } from '../rules/plan/defaults.js';
import { isUntouched, whyLeftAlone, type Plan } from '../rules/plan/plan.js';
import { hasRoomForMarks, isHeld } from '../rules/plan/stamp.js';
import { LOOP_WARNING } from '../rules/runs/job-run.js';
import { holdOf } from '../rules/verdict/decide.js';
import { isPastTtl } from '../rules/verdict/expiry.js';
import { say } from '../rules/verdict/say.js';
import type { Hold, Judgement } from '../rules/verdict/verdict.js';
import {
  isFromJobgate,
  planCreate,
  refuseSettings,
  reporter,
  type AdmissionDeps,
  type ClusterGate,
  type Gate,
} from './gate.js';
import { ALLOW, type Answer } from './response.js';
import type { CreateReview } from './review.js';

const MAKE_WAY: Hold = { outcome: 'hold', cause: 'Held', purpose: 'make-way' };

function warningsFor(plan: Plan, looping: boolean): string[] {
  const warnings = [...plan.warnings];
  if (!hasRoomForMarks(plan.sent) && !isUntouched(plan))
    warnings.push(`this Job runs unchecked: it is ${whyLeftAlone(plan)}`);
  if (looping) warnings.push(LOOP_WARNING);
  if (plan.origin.kind === 'argo-cd' && plan.settings['argo-hook'] !== 'none') warnings.push(HOOK_ON_LIVE_JOB_WARNING);
  return warnings;
}

export async function patchNewJob(deps: AdmissionDeps, review: CreateReview, deadlineMs: number): Promise<Answer> {
  const { gate } = deps;
  const { job, namespace, dryRun } = review;
  const tell = reporter(deps, 'mutate', review);
  const plan = await planCreate(gate, review);
  if (plan.errors.length > 0) return refuseSettings(tell, plan, plan.errors);

  const what = whyLeftAlone(plan);
  const gated = gate.cluster !== undefined && what === undefined;
  const { related, looping } = gated ? await gate.recall(namespace, plan) : { related: false, looping: false };
  // Only a held Job reaches the trusted path, on which the old one can be deleted.
  const displaces = gate.cluster?.mayBeInTheWay(namespace, job.metadata.name ?? '');
  const hold = gated ? (holdOf(plan, related) ?? (displaces ? MAKE_WAY : undefined)) : undefined;
  if (!dryRun) await gate.cluster?.awaitQuota(namespace, job.metadata.name, deadlineMs);
  if (hold && !dryRun) gate.cluster?.expectHeldJob();
  const { argoCdLabelTracking } = gate.config();
  const patch = patchBetween(
    job,
    admittedJob(job, plan, { argoCdLabelTracking, holdReason: hold && say(hold, plan), nowMs: gate.nowMs() }),
  );

  tell(
    plan,
    what
      ? { outcome: 'ignore', cause: 'Untouched', what }
      : { outcome: 'patch', cause: 'Create', patched: patch.length > 0 },
  );
  return { allowed: true, patch, warnings: warningsFor(plan, looping) };
}

/** A Job that is past its TTL takes no name. */
export async function isNameTaken(gate: Gate, { namespace, job: { metadata } }: CreateReview): Promise<boolean> {
  const namesake = metadata.name ? await gate.cluster?.findJob(namespace, metadata.name) : undefined;
  return namesake !== undefined && !isPastTtl(namesake, gate.nowMs());
}

/** The rejection of a new Job, confirmed by fresh reads. */
async function rejectionOf(
  gate: Gate,
  review: CreateReview,
  cached: Plan,
): Promise<{ plan: Plan; verdict: Judgement & { cause: 'Duplicate' } } | undefined> {
  const { namespace, dryRun } = review;
  // Without a cluster nothing can be held, and so nothing skipped.
  const rejects = !gate.cluster || cached.settings['on-duplicate'] === 'reject';
  // jobgate tries a replacement out under another name, and has decided on it already.
  if (!rejects || (dryRun && isFromJobgate(gate, review))) return undefined;
  if (runsEveryTime(cached) || !(await gate.recall(namespace, cached)).related) return undefined;

  const { plan, verdict } = await gate.confirm(namespace, cached, false);
  if (verdict.outcome !== 'reject') return undefined;
  // A denial would hide the AlreadyExists that clients know how to handle.
  return (await isNameTaken(gate, review)) ? undefined : { plan, verdict };
}

export async function validateNewJob(deps: AdmissionDeps, review: CreateReview): Promise<Answer> {
  const { job } = review;
  const tell = reporter(deps, 'validate', review);
  const plan = await planCreate(deps.gate, review);
  if (plan.errors.length > 0) return refuseSettings(tell, plan, plan.errors);
  if (whyLeftAlone(plan)) return ALLOW;

  const rejection = await rejectionOf(deps.gate, review, plan);
  if (rejection) {
    tell(rejection.plan, rejection.verdict);
    return { allowed: false, code: 403, message: say(rejection.verdict, rejection.plan) };
  }
  const hold = isHeld(job) ? (holdOf(plan, true) ?? MAKE_WAY) : undefined;
  if (hold) tell(plan, hold, job.metadata.annotations?.[REASON_ANNOTATION]);
  else tell(plan, { outcome: 'admit', cause: plan.settings.run === 'always' ? 'Always' : 'Admitted' });
  return ALLOW;
}

/** Counts a rejection, or clears the Job's name. The denial is left to /validate, which sees every webhook's patches. */
export async function prepareForNewJob(
  { gate }: AdmissionDeps,
  cluster: ClusterGate,
  review: CreateReview,
): Promise<Answer> {
  const {
    namespace,
    job: {
      metadata: { name = '' },
    },
  } = review;
  const rejection = await rejectionOf(gate, review, await planCreate(gate, review));
  if (rejection) await cluster.countRejection(rejection.verdict.run, say(rejection.verdict, rejection.plan));
  const namesake =
    !rejection && cluster.mayBeInTheWay(namespace, name) ? await cluster.findJob(namespace, name) : undefined;
  if (namesake && !isIgnored(namesake) && isPastTtl(namesake, gate.nowMs())) await cluster.makeWay(namesake);
  return ALLOW;
}

/** A new Job: patched and perhaps held at /mutate, and rejected at /validate if it is a duplicate. */
import { patchBetween } from '../rules/edits/json-patch.js';
import { admittedJob, HOOK_ON_LIVE_JOB_WARNING } from '../rules/edits/on-create.js';
import { isIgnored } from '../rules/job/job.js';
import { IGNORE_LABEL, REASON_ANNOTATION } from '../rules/job/names.js';
import { runsEveryTime } from '../rules/plan/defaults.js';
import { isPastTtl } from '../rules/plan/expiry.js';
import { isUntouched, whyLeftAlone, type Plan } from '../rules/plan/plan.js';
import { hasRoomForMarks, isHeld, readStamp } from '../rules/plan/stamp.js';
import { admit, admitByManifest, admitted } from '../rules/questions/admit.js';
import { givesWayToDeploy } from '../rules/questions/finished-job.js';
import { LOOP_WARNING } from '../rules/runs/job-run.js';
import { requestOf } from '../rules/runs/tokens.js';
import { say } from '../rules/verdict/say.js';
import type { Duplicate, Hold } from '../rules/verdict/verdict.js';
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

const MAX_JOB_BYTES = 2 ** 20;
const OR_IGNORE = `or label the Job ${IGNORE_LABEL}=true`;

/** One jobgate serves every namespace, so no sender may fill its memory. */
function limitPassedBy({ cluster }: Gate, { bytes, namespace }: CreateReview): string | undefined {
  if (bytes > MAX_JOB_BYTES) return `the Job is larger than 1 MiB. Move its data to a ConfigMap, ${OR_IGNORE}`;
  return cluster?.isLedgerOverfull(namespace)
    ? `jobgate's history is full, and ${namespace} has more than its share of JobRuns. Delete its finished Jobs, raise the chart value history.total, ${OR_IGNORE}`
    : undefined;
}

function warningsFor(plan: Plan, looping: boolean): string[] {
  const warnings = [...plan.warnings];
  if (!hasRoomForMarks(plan.sent) && !isUntouched(plan))
    warnings.push(`this Job runs unchecked: it is ${whyLeftAlone(plan)}`);
  if (looping) warnings.push(LOOP_WARNING);
  if (plan.origin.kind === 'argo-cd' && plan.settings['argo-hook'] !== 'none') warnings.push(HOOK_ON_LIVE_JOB_WARNING);
  return warnings;
}

/** Without a cluster, nothing would end a hold. */
async function holdFromMemory(
  gate: Gate,
  { namespace, job }: CreateReview,
  plan: Plan,
  awaits: string | undefined,
): Promise<{ hold?: Hold; looping?: boolean }> {
  if (!gate.cluster) return {};
  const { related, looping } = await gate.recall(namespace, plan);
  const displacesKeptJob = gate.cluster.mayBeInTheWay(namespace, job.metadata.name ?? '');
  const answer = admit(plan, { hasRelatedRun: related, displacesKeptJob, awaits });
  return { hold: answer.outcome === 'hold' ? answer : undefined, looping };
}

export async function patchNewJob(deps: AdmissionDeps, review: CreateReview, deadlineMs: number): Promise<Answer> {
  const { gate } = deps;
  const { job, namespace, dryRun } = review;
  const tell = reporter(deps, 'mutate', review);
  const plan = await planCreate(gate, review);
  const settled = admitByManifest(plan);
  if (settled?.cause === 'BadSetting') return refuseSettings(tell, plan, settled.errors);

  const limit = !settled && limitPassedBy(gate, review);
  if (limit) return { allowed: false, code: 403, message: `${limit}.` };
  const awaits = isFromJobgate(gate, review) ? readStamp(job)?.awaits : undefined;
  // Taking jobgate's marks off a Job that it leaves alone would end the hold.
  if (settled && awaits) return ALLOW;

  const { hold, looping = false } = settled ? {} : await holdFromMemory(gate, review, plan, awaits);
  if (!dryRun) await gate.cluster?.awaitQuota(namespace, job.metadata.name, deadlineMs);
  if (hold && !dryRun) gate.cluster?.expectHeldJob();
  const { argoCdLabelTracking } = gate.config();
  const patch = patchBetween(
    job,
    admittedJob(job, plan, { argoCdLabelTracking, holdReason: hold && say(hold, plan), nowMs: gate.nowMs(), awaits }),
  );

  tell(plan, settled ?? { outcome: 'patch', cause: 'Create', patched: patch.length > 0 });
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
): Promise<{ plan: Plan; verdict: Duplicate } | undefined> {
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
  const settled = admitByManifest(plan);
  if (settled) return settled.cause === 'BadSetting' ? refuseSettings(tell, plan, settled.errors) : ALLOW;

  const rejection = await rejectionOf(deps.gate, review, plan);
  if (rejection) {
    tell(rejection.plan, rejection.verdict);
    return { allowed: false, code: 403, message: say(rejection.verdict, rejection.plan) };
  }
  if (isHeld(job))
    tell(
      plan,
      admit(plan, { hasRelatedRun: true, displacesKeptJob: true }),
      job.metadata.annotations?.[REASON_ANNOTATION],
    );
  else tell(plan, admitted(plan));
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
  const plan = await planCreate(gate, review);
  const rejection = await rejectionOf(gate, review, plan);
  if (rejection) await cluster.countRejection(rejection.verdict, say(rejection.verdict, rejection.plan));
  const namesake =
    !rejection && cluster.mayBeInTheWay(namespace, name) ? await cluster.findJob(namespace, name) : undefined;
  if (!namesake || isIgnored(namesake)) return ALLOW;
  const isDeployOverRerun =
    plan.origin.sender === 'helm' && !requestOf(review.job) && givesWayToDeploy(namesake, gate.nowMs());
  if (isPastTtl(namesake, gate.nowMs())) await cluster.makeWay(namesake);
  else if (isDeployOverRerun && (await cluster.mayReplace(review.user, namesake)))
    await cluster.removeForReplacement(namesake, 'replaced: a deploy goes before jobgate rerun');
  return ALLOW;
}

import { patchBetween } from '../rules/edits/json-patch.js';
import { admittedJob } from '../rules/edits/on-create.js';
import { isIgnored } from '../rules/job/job.js';
import { whyLeftAlone, type Plan } from '../rules/plan/plan.js';
import { admit } from '../rules/questions/admit.js';
import { say } from '../rules/verdict/say.js';
import { badSettings, type Verdict } from '../rules/verdict/verdict.js';
import { publicOutcome } from '../runtime/decisions.js';
import { isNameTaken } from './create.js';
import { planCreate, type AdmissionDeps, type Gate } from './gate.js';
import { ALLOW, type Answer } from './response.js';
import type { Review } from './review.js';

async function forecast(gate: Gate, namespace: string, plan: Plan): Promise<{ plan: Plan; verdict: Verdict }> {
  if (plan.errors.length > 0) return { plan, verdict: badSettings(plan.errors) };
  const { outcome } = admit(plan, { hasRelatedRun: (await gate.recall(namespace, plan)).related });
  return outcome === 'hold' ? gate.confirm(namespace, plan, true) : { plan, verdict: { outcome, cause: 'Admitted' } };
}

/** Says what `enforce` would do, and does none of it. */
export async function audit({ gate, report }: AdmissionDeps, review: Review): Promise<Answer> {
  if (review.operation !== 'CREATE' || isIgnored(review.job)) return ALLOW;
  const { job, namespace, dryRun } = review;
  const cached = await planCreate(gate, review);
  if (whyLeftAlone(cached)) return ALLOW;

  const { plan, verdict } = await forecast(gate, namespace, cached);
  const [outcome, message] = [publicOutcome(verdict), say(verdict, plan, 'would')];
  // The request is about to fail with AlreadyExists, as it would in enforce mode.
  if (outcome !== 'run' && (await isNameTaken(gate, review))) {
    return ALLOW;
  }
  report({ stage: 'audit', mode: 'audit', namespace, dryRun, plan, verdict });

  const { argoCdLabelTracking } = gate.config();
  const patch = patchBetween(job, admittedJob(job, plan, { argoCdLabelTracking, holdReason: undefined }));
  const warnings = [...plan.warnings];
  if (outcome !== 'run') warnings.push(`audit: ${message}`);
  if (job.spec.ttlSecondsAfterFinished !== undefined && plan.settings.ttl !== 'keep') {
    warnings.push(`audit: would ${plan.settings.ttl} ttlSecondsAfterFinished`);
  }
  const paths = patch.map(({ op, path }) => `${op} ${path}`).join(', ');
  return { allowed: true, warnings, audit: { verdict: outcome, message, 'version-hash': plan.hash, patch: paths } };
}

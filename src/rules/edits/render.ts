import { senderOf, type Sender } from '../deployers/deployers.js';
import { isHook } from '../job/hooks.js';
import { hasOwner, isIgnored, type Job, type StringMap } from '../job/job.js';
import { inheritedLabels } from '../job/labels.js';
import { ARGO_HOOK, JOB_NAME_LABELS, PREFIX, RENDERED_RUN_ANNOTATION } from '../job/names.js';
import { classify } from '../plan/classify.js';
import { planJob, policiesBehind } from '../plan/plan.js';
import type { JobPolicy, PolicyId } from '../plan/policy.js';
import { missingArgoAnnotations } from './on-create.js';

export interface RenderEdits {
  /** The keys to add. */
  labels: StringMap;
  annotations: StringMap;
  removeTtl: boolean;
  /** Those that gave the Job a setting. */
  policies: PolicyId[];
  errors: string[];
  warnings: string[];
}

export interface RenderOptions {
  /** Who will send the result. */
  sender?: Sender;
  policies: readonly JobPolicy[];
  argoCdLabelTracking?: boolean;
}

/** A file seldom shows who will send it. Argo CD is who honours the hook, and its `on-change` skips less than `once`. */
function likelySender(job: Job): Sender {
  const sender = senderOf(job);
  return sender === 'other' && !hasOwner(job) ? 'argo-cd' : sender;
}

function labelsToAdd(job: Job, argoCdLabelTracking: boolean): StringMap {
  const inherited = inheritedLabels(job, !argoCdLabelTracking);
  const { name, labels } = job.metadata;
  if (Object.keys(labels ?? {}).length > 0 || Object.keys(inherited).length === 0 || job.spec.manualSelector)
    return inherited;
  // Only a Job without labels gets `job-name` from the API server. Write it out, or add none where the name is not known.
  return name ? { ...inherited, ...Object.fromEntries(JOB_NAME_LABELS.map((key) => [key, name])) } : {};
}

/** The patches for a manifest, before any deployer has seen it. */
export function renderEdits(job: Job, options: RenderOptions): RenderEdits {
  const origin = classify(job, { sender: options.sender ?? likelySender(job) });
  const plan = planJob(job, { policies: options.policies, origin });
  const { settings, sources, errors, warnings } = plan;
  if (origin.kind === 'managed' || isIgnored(job)) {
    return { labels: {}, annotations: {}, removeTtl: false, policies: [], errors: [], warnings: [] };
  }

  // In the manifest the annotation makes a real hook, so what would harm Argo CD's live Job is right here.
  const phase = origin.kind === 'argo-cd' && !sources['argo-hook'] ? 'PostSync' : settings['argo-hook'];
  const annotations = missingArgoAnnotations(job, phase);
  if (ARGO_HOOK in annotations) {
    // A hook in the manifest is an event-hook, so the defaults of the Job's present kind are written out.
    if (!sources.run) annotations[RENDERED_RUN_ANNOTATION] = annotations[`${PREFIX}run`] = settings.run;
    if (!sources.replace && !isHook(job)) annotations[`${PREFIX}replace`] = String(settings.replace);
  }

  const labels = labelsToAdd(job, options.argoCdLabelTracking ?? false);
  const hasTtl = typeof job.spec.ttlSecondsAfterFinished === 'number';
  const removeTtl = hasTtl && (settings.ttl === 'remove' || (settings.ttl === 'guard' && !sources.ttl));
  return { labels, annotations, removeTtl, policies: policiesBehind(plan), errors, warnings };
}

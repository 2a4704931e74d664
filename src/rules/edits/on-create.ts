import { deployerOf } from '../deployers/deployers.js';
import { argoAnnotationsFor } from '../job/hooks.js';
import { hasOwner, podLabelsOf, type Job, type StringMap } from '../job/job.js';
import { cameWithoutLabels, inheritedLabels } from '../job/labels.js';
import {
  GUARD_LABEL,
  HASH_LABEL,
  HELD_LABEL,
  HELD_PARALLELISM_ANNOTATION,
  HELM_RELEASE,
  INSTANCE_LABEL,
  JOB_NAME_LABELS,
  REASON_ANNOTATION,
  STAMP_ANNOTATION,
} from '../job/names.js';
import { whyLeftAlone, type Plan } from '../plan/plan.js';
import { newStamp, readStamp, type Stamp } from '../plan/stamp.js';
import { withTtlDisowned } from './owned-fields.js';

export const HOOK_ON_LIVE_JOB_WARNING =
  'with a hook annotation on the live Job, Argo CD no longer sees it fail or change, and does not run it as a hook. ' +
  'Add the annotation at render time with `jobgate mutate` instead';

/** The Argo CD annotations that the Job lacks. */
export function missingArgoAnnotations(job: Job, phase: string): StringMap {
  const own = job.metadata.annotations ?? {};
  return Object.fromEntries(Object.entries(argoAnnotationsFor(job, phase)).filter(([key]) => !(key in own)));
}

export interface CreateOptions {
  argoCdLabelTracking: boolean;
  holdReason: string | undefined;
  nowMs?: number;
  /** For a Job that jobgate creates: the caller whose update must confirm it. */
  awaits?: string;
}

/**
 * An Argo CD that tracks by the instance label takes any Job with that label for its application's, and prunes it or
 * deletes it with the application. It does not track an object that has an owner. If it tracked its own Jobs that
 * way, they would have the label already. And a label that names the Job's own Helm release is that release's.
 */
function mayInheritInstance({ sent, origin }: Plan): boolean {
  const release = sent.metadata.annotations?.[HELM_RELEASE];
  return hasOwner(sent) || origin.sender === 'argo-cd' || podLabelsOf(sent)[INSTANCE_LABEL] === release;
}

function withPatches(job: Job, plan: Plan, stamp: Stamp, argoCdLabelTracking: boolean): Job {
  const { sent, origin, settings } = plan;
  const { name } = sent.metadata;
  const bare = readStamp(job)?.bare === true || cameWithoutLabels(sent);
  const addedLabels = inheritedLabels(sent, !argoCdLabelTracking && mayInheritInstance(plan));
  if (bare && name) for (const key of JOB_NAME_LABELS) if (!sent.metadata.labels?.[key]) addedLabels[key] = name;
  const addedAnnotations = missingArgoAnnotations(sent, settings['argo-hook']);

  const labels: StringMap = { ...sent.metadata.labels, ...addedLabels, [HASH_LABEL]: plan.hash };
  const annotations = { ...sent.metadata.annotations, ...addedAnnotations, ...deployerOf(origin).againstDrift?.(sent) };
  const spec = { ...sent.spec };
  Object.assign(
    stamp,
    { labels: Object.keys(addedLabels), annotations: Object.keys(addedAnnotations) },
    bare && { bare },
  );

  // A negative TTL is left for the API server to refuse.
  if ((spec.ttlSecondsAfterFinished ?? -1) >= 0) {
    if (settings.ttl === 'guard') labels[GUARD_LABEL] = 'true';
    if (settings.ttl === 'remove') {
      stamp.ttlSeconds = spec.ttlSecondsAfterFinished;
      delete spec.ttlSecondsAfterFinished;
    }
  }
  return withTtlDisowned({ ...sent, metadata: { ...sent.metadata, labels, annotations }, spec });
}

/** The Job as it is to be stored. Another program's Job carries marks only while it is held. */
export function admittedJob(
  job: Job,
  plan: Plan,
  { argoCdLabelTracking, holdReason, nowMs, awaits }: CreateOptions,
): Job {
  const { sent, origin } = plan;
  const isManaged = origin.kind === 'managed';
  // A negative parallelism is left for the API server to refuse.
  const holds = holdReason !== undefined && (sent.spec.parallelism ?? 1) >= 0;
  if (whyLeftAlone(plan) || (isManaged && !holds)) return sent;

  const stamp: Stamp = { ...newStamp(origin), replaces: readStamp(job)?.replaces, awaits };
  if (plan.settings.concurrency === 'queue') stamp.queuedAtMs = nowMs;
  const { metadata, spec } = isManaged ? sent : withPatches(job, plan, stamp, argoCdLabelTracking);
  const hold = holds && {
    [HELD_PARALLELISM_ANNOTATION]: String(spec.parallelism ?? 1),
    [REASON_ANNOTATION]: holdReason,
  };
  const labels = { ...metadata.labels, ...(holds && { [HELD_LABEL]: 'true' }) };
  const annotations = { ...metadata.annotations, ...hold, [STAMP_ANNOTATION]: JSON.stringify(stamp) };
  return { ...sent, metadata: { ...metadata, labels, annotations }, spec: holds ? { ...spec, parallelism: 0 } : spec };
}

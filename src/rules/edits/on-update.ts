import { deployerOf } from '../deployers/deployers.js';
import { podLabelsOf, without, type Job, type JobSpec, type StringMap } from '../job/job.js';
import { missingGeneratedLabels } from '../job/labels.js';
import {
  GENERATED_LABELS,
  GUARD_LABEL,
  HELD_LABEL,
  HELD_PARALLELISM_ANNOTATION,
  MARK_ANNOTATIONS,
  MARK_LABELS,
  STAMP_ANNOTATION,
} from '../job/names.js';
import { outcomeOf } from '../job/state.js';
import { classify } from '../plan/classify.js';
import { originFrom, storedOrigin } from '../plan/kinds.js';
import { planJob, planStored, type Plan } from '../plan/plan.js';
import type { JobPolicy } from '../plan/policy.js';
import { asSent, hasRoomForMarks, heldParallelismOf, readStamp, stampedOrigin, type Stamp } from '../plan/stamp.js';
import { withTtlDisowned } from './owned-fields.js';
import { isManifestPut, isWholeManifest, mayBeRetry } from './replacement.js';

function withMarksOf(old: StringMap | undefined, sent: StringMap | undefined, marks: readonly string[]): StringMap {
  const kept = Object.entries(old ?? {}).filter(([key]) => marks.includes(key));
  return { ...without(sent, marks), ...Object.fromEntries(kept) };
}

/** Puts back the added keys that the update drops. Returns those still jobgate's: a changed one is the sender's now. */
function restoreAdded(added: string[], old: StringMap | undefined, updated: StringMap): string[] {
  const stored = new Map(Object.entries(old ?? {}));
  for (const key of added) if (stored.has(key) && !Object.hasOwn(updated, key)) updated[key] = stored.get(key)!;
  return added.filter((key) => stored.has(key) && updated[key] === stored.get(key));
}

/** The one case in which a Job changes its kind. Under the old one, Argo CD would see a removed TTL as drift for ever. */
function isTakenOverByArgo(stamp: Stamp, updated: Job): boolean {
  return ['release', 'direct'].includes(originFrom(stamp).kind) && classify(asSent(updated)).kind === 'argo-cd';
}

/** An update with jobgate's marks, and the keys that it added, as they were. */
function withMarksKept(old: Job, sent: Job): Job {
  const labels = withMarksOf(old.metadata.labels, sent.metadata.labels, MARK_LABELS);
  let annotations = withMarksOf(old.metadata.annotations, sent.metadata.annotations, MARK_ANNOTATIONS);
  const stamp = readStamp(old);
  if (stamp) {
    // A manifest brings its own TTL, or has none. A copy of the stored Job has it in its stamp.
    if (isManifestPut(sent) && !readStamp(sent)) stamp.ttlSeconds = undefined;
    stamp.labels = restoreAdded(stamp.labels, old.metadata.labels, labels);
    stamp.annotations = restoreAdded(stamp.annotations, old.metadata.annotations, annotations);
    if (isTakenOverByArgo(stamp, { ...sent, metadata: { ...sent.metadata, labels, annotations } })) {
      // A hook annotation that is not in its manifest would hide the Job from Argo CD.
      annotations = without(annotations, stamp.annotations);
      Object.assign(stamp, storedOrigin({ kind: 'argo-cd', sender: 'argo-cd' }), { annotations: [] });
    }
    annotations[STAMP_ANNOTATION] = JSON.stringify(stamp);
  }
  return { ...sent, metadata: { ...sent.metadata, labels, annotations } };
}

export interface UpdatePlans {
  before: Plan;
  plan: Plan;
}

export function planUpdate(old: Job, sent: Job, policies: readonly JobPolicy[]): UpdatePlans {
  const before = planStored(old, policies);
  const marked = withMarksKept(old, sent);
  return { before, plan: planJob(marked, { policies, origin: stampedOrigin(marked) ?? before.origin }) };
}

/**
 * A PUT of a manifest lacks what the API server generated, and a patch can remove it. That must fail neither on a completed
 * Job, which without jobgate would often be gone, nor on the replacement that the API server's retry of the update meets.
 */
function specWithGenerated(old: Job, sent: Job): JobSpec {
  const { selector = old.spec.selector, manualSelector, template } = sent.spec;
  if (
    manualSelector ||
    old.spec.manualSelector ||
    !selector ||
    !(outcomeOf(old) === 'Complete' || mayBeRetry(old, sent))
  )
    return { ...sent.spec };
  const generated = Object.entries(podLabelsOf(old)).filter(([key]) => GENERATED_LABELS.includes(key));
  const labels = { ...Object.fromEntries(generated), ...podLabelsOf(sent) };
  return {
    ...sent.spec,
    selector,
    template: { ...template, metadata: { ...template.metadata, labels } },
  };
}

/** Keeps a held Job at no parallelism, and notes what it is to get back. */
function keepHold(old: Job, { spec, metadata }: Job, stamp: Stamp): void {
  const [heldParallelism, parallelism] = [heldParallelismOf(old), spec.parallelism ?? 1];
  if (heldParallelism === undefined || parallelism < 0) return;
  if (spec.completionMode === 'Indexed' && parallelism > 0 && spec.completions === parallelism) {
    stamp.completions = spec.completions === old.spec.completions ? undefined : spec.completions;
    spec.completions = old.spec.completions;
  }
  metadata.annotations = {
    ...metadata.annotations,
    [HELD_PARALLELISM_ANNOTATION]: String(parallelism || heldParallelism),
  };
  metadata.labels = { ...metadata.labels, [HELD_LABEL]: 'true' };
  spec.parallelism = 0;
}

/** The update with jobgate's marks and any hold still in place. No policy bears on that. */
export function keptJob(old: Job, sent: Job, manager?: string): Job {
  const marked = withMarksKept(old, sent);
  const stamp: Stamp | undefined = readStamp(marked);
  if (!stamp) return marked;
  if (!hasRoomForMarks(asSent(marked)) && stamp.awaits === undefined) return asSent(marked);
  // The API server gives a Job that has lost its last label those of its template, but jobgate's marks hide that.
  const hasLabels = (job: Job): boolean => Object.keys(asSent(job).metadata.labels ?? {}).length > 0;
  const owed = hasLabels(old) && !hasLabels(marked) ? missingGeneratedLabels(marked) : {};
  stamp.labels.push(...Object.keys(owed));
  const labels = { ...marked.metadata.labels, ...owed };
  const annotations = { ...marked.metadata.annotations, ...deployerOf(originFrom(stamp)).againstDrift?.(marked) };
  const updated = {
    ...marked,
    metadata: { ...marked.metadata, labels, annotations },
    spec: specWithGenerated(old, marked),
  };

  if ((updated.spec.ttlSecondsAfterFinished ?? -1) >= 0 || isWholeManifest(old, marked, manager))
    stamp.ttlSeconds = undefined;
  keepHold(old, updated, stamp);
  updated.metadata.annotations[STAMP_ANNOTATION] = JSON.stringify(stamp);
  return updated;
}

/** Takes the result of `keptJob`, and keeps its TTL off or guarded. */
export function withTtlHandled(kept: Job, ttl: Plan['settings']['ttl']): Job {
  const stamp = readStamp(kept);
  if (!stamp) return kept;
  const labels = { ...without(kept.metadata.labels, [GUARD_LABEL]) };
  const spec = { ...kept.spec };
  if ((spec.ttlSecondsAfterFinished ?? -1) >= 0) {
    if (ttl === 'guard') labels[GUARD_LABEL] = 'true';
    if (ttl === 'remove') {
      stamp.ttlSeconds = spec.ttlSecondsAfterFinished;
      delete spec.ttlSecondsAfterFinished;
    }
  }
  const annotations = { ...kept.metadata.annotations, [STAMP_ANNOTATION]: JSON.stringify(stamp) };
  return withTtlDisowned({ ...kept, metadata: { ...kept.metadata, labels, annotations }, spec });
}

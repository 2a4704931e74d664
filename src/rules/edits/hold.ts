/** The writes that end a hold. */
import type { Job, JsonObject, ManagedFieldsEntry, StringMap } from '../job/job.js';
import { missingGeneratedLabels } from '../job/labels.js';
import {
  FIELD_MANAGER,
  HASH_LABEL,
  HELD_LABEL,
  HELD_PARALLELISM_ANNOTATION,
  MARK_ANNOTATIONS,
  MARK_LABELS,
  REASON_ANNOTATION,
  RECORD_ANNOTATION,
  STAMP_ANNOTATION,
} from '../job/names.js';
import { doesWork, endingOf, isDecided } from '../job/state.js';
import { clip } from '../job/text.js';
import { heldParallelismOf, isHeld, readStamp, recordMark, stampedOrigin } from '../plan/stamp.js';
import { TTL, writesTemplate } from './owned-fields.js';
import { confirmByMs, UNCONFIRMED_REASON } from './unconfirmed.js';

const MAX_ANNOTATED_REASON = 2048;

type Marks = Record<string, string | null | undefined>;

/** A merge patch: null removes a key. */
export interface JobChange {
  metadata?: {
    labels?: Marks;
    annotations?: Marks;
    managedFields?: ManagedFieldsEntry[];
  };
  spec?: JsonObject;
}

export function hasHoldMarks({ metadata }: Job): boolean {
  return (
    metadata.labels?.[HELD_LABEL] !== undefined || metadata.annotations?.[HELD_PARALLELISM_ANNOTATION] !== undefined
  );
}

/** Says why the Job is as it is: in words for people, and by its cause for jobgate. */
export function reasonAnnotations(job: Job, reason: string, cause?: string): Record<string, string | undefined> {
  const stamp = readStamp(job);
  return {
    [REASON_ANNOTATION]: clip(reason, MAX_ANNOTATED_REASON),
    [STAMP_ANNOTATION]: stamp && JSON.stringify({ ...stamp, hold: cause }),
  };
}

/** A Job that jobgate created, and that its caller has not confirmed, starts no pod however its hold ends. */
export const parallelismAfterHold = (job: Job): number | undefined =>
  isHeld(job) && readStamp(job)?.awaits !== undefined ? 0 : heldParallelismOf(job);

/** What the hold took from the spec. Scaling an Indexed Job needs both fields equal, so `parallelism` may follow later. */
function restoredSpec(job: Job): JsonObject {
  const parallelism = parallelismAfterHold(job);
  const completions = parallelism && !isDecided(job) ? readStamp(job)?.completions : undefined;
  return { completions, parallelism: completions ?? parallelism };
}

/** Another program would take any mark that is left for drift. */
function withMarks(job: Job, labels: Marks, annotations: Marks): JobChange {
  const removed = (keys: readonly string[]): Marks => Object.fromEntries(keys.map((key) => [key, null]));
  const metadata =
    stampedOrigin(job)?.kind === 'managed'
      ? { labels: removed(MARK_LABELS), annotations: removed(MARK_ANNOTATIONS) }
      : {
          labels: { ...labels, [HELD_LABEL]: null },
          annotations: { ...annotations, [HELD_PARALLELISM_ANNOTATION]: null },
        };
  return { metadata, spec: restoredSpec(job) };
}

/** Ends the hold, or clears what a release by hand left of it. */
export function releaseChange(job: Job, reason: string, cause?: string): JobChange {
  // With its parallelism back, a Job that met its deadline in the hold would be recorded as one that ran.
  const record = endingOf(job) || doesWork(job) ? {} : { [RECORD_ANNOTATION]: recordMark(job, '') };
  const why = isHeld(job) && confirmByMs(job) !== undefined ? `not started: ${UNCONFIRMED_REASON}. Delete it` : reason;
  return withMarks(job, {}, { ...reasonAnnotations(job, why, cause), ...record });
}

export interface Settlement {
  runName: string;
  reason?: string;
  /** The hash under fresh policies, which admission may not have seen. */
  hash?: string;
}

/** The generated labels that the Job is owed, with the stamp that owns up to them. */
function owedLabels(job: Job): { labels: StringMap; stamp: string | undefined } {
  const stamp = readStamp(job);
  const labels = stamp?.bare ? missingGeneratedLabels(job) : {};
  return {
    labels,
    stamp: stamp && JSON.stringify({ ...stamp, labels: [...stamp.labels, ...Object.keys(labels)], hold: undefined }),
  };
}

/** For a paused Job, which is not settled until it is resumed. Undefined if it is owed nothing. */
export function owedLabelsChange(job: Job): JobChange | undefined {
  const { labels, stamp } = owedLabels(job);
  return Object.keys(labels).length > 0
    ? { metadata: { labels, annotations: { [STAMP_ANNOTATION]: stamp } } }
    : undefined;
}

/** Marks the Job as known to the ledger, gives it the labels that it is owed, and ends any hold. */
export function settleChange(job: Job, { runName, reason, hash }: Settlement): JobChange {
  const { labels, stamp } = owedLabels(job);
  const annotations = {
    [REASON_ANNOTATION]: reason,
    [RECORD_ANNOTATION]: recordMark(job, runName),
    [STAMP_ANNOTATION]: stamp,
  };
  return withMarks(job, { ...labels, [HASH_LABEL]: stamp && hash }, annotations);
}

const specFieldsOf = (entry: ManagedFieldsEntry): JsonObject => entry.fieldsV1?.['f:spec'] ?? {};
const isOwn = (entry: ManagedFieldsEntry): boolean => entry.manager === FIELD_MANAGER && !entry.subresource;

export function ownsRestoredField({ metadata }: Job): boolean {
  const restored = (entry: ManagedFieldsEntry): boolean =>
    ['f:parallelism', TTL].some((key) => key in specFieldsOf(entry));
  return metadata.managedFields?.some((entry) => isOwn(entry) && restored(entry)) ?? false;
}

/**
 * Restoring a field makes jobgate its owner, and the sender's next server-side apply of another value would conflict.
 * This hands the TTL back to the Job's sender, and any other field to whoever owned it in `held`, or to nobody.
 */
export function disownChange(job: Job, held?: Job): JobChange {
  const taken = job.metadata.managedFields?.filter(isOwn).flatMap((entry) => Object.keys(specFieldsOf(entry))) ?? [];
  const sender = job.metadata.managedFields?.find(writesTemplate);
  const managedFields = job.metadata.managedFields?.map((entry): ManagedFieldsEntry => {
    const { 'f:spec': spec, ...others } = entry.fieldsV1 ?? {};
    if (isOwn(entry)) return { ...entry, fieldsV1: others };
    const before = held?.metadata.managedFields?.find(
      ({ manager, operation, subresource }) =>
        manager === entry.manager && operation === entry.operation && !subresource,
    );
    const had = { ...(before && !entry.subresource && specFieldsOf(before)), ...(entry === sender && { [TTL]: {} }) };
    const owed = Object.entries(had).filter(([key]) => taken.includes(key));
    return owed.length > 0
      ? { ...entry, fieldsV1: { ...others, 'f:spec': { ...spec, ...Object.fromEntries(owed) } } }
      : entry;
  });
  return { metadata: { managedFields } };
}

/** Without jobgate a Job past its TTL would be gone, and nobody's server-side apply would conflict with its last. */
export function ownerlessChange({ metadata: { managedFields = [] } }: Job): JobChange | undefined {
  // With no entry at all, the API server would make one up that owns everything.
  const others = managedFields.filter((entry) => entry.subresource || isOwn(entry));
  return others.length > 0 && others.length < managedFields.length
    ? { metadata: { managedFields: others } }
    : undefined;
}

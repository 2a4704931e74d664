/** An UPDATE that a Job cannot take, turned into a new Job. */
import { podLabelsOf, without, type Job, type ManagedFieldsEntry } from '../job/job.js';
import { GENERATED_LABELS, LAST_APPLIED, WOULD_REPLACE_ANNOTATION } from '../job/names.js';
import { clip, listOf } from '../job/text.js';
import { asSent, readStamp } from '../plan/stamp.js';
import { canonical, canonicalPod } from '../version/canonical-pod.js';
import { writesTemplate } from './owned-fields.js';

/** Any other field is taken to be immutable, as those that newer versions of Kubernetes add mostly are. */
const MUTABLE_FIELDS = [
  'parallelism',
  'activeDeadlineSeconds',
  'backoffLimit',
  'maxFailedIndexes',
  'ttlSecondsAfterFinished',
  'suspend',
  'podReplacementPolicy',
  'manualSelector',
];

function comparable(job: Job, field: string): string | undefined {
  const { spec } = job;
  if (field === 'selector' && !spec.manualSelector) return undefined;
  if (field !== 'template') return JSON.stringify(canonical(spec[field], field));
  const metadata = { ...spec.template.metadata, labels: without(podLabelsOf(job), GENERATED_LABELS) };
  return JSON.stringify([canonical(metadata, 'metadata'), canonicalPod(spec.template.spec ?? {})]);
}

/** The fields of `spec` that differ and that Kubernetes would refuse to change. */
export function immutableChanges(old: Job, updated: Job): string[] {
  const { completionMode, completions, parallelism } = updated.spec;
  const elastic = completionMode === 'Indexed' && completions === parallelism;
  const mutable = elastic ? [...MUTABLE_FIELDS, 'completions'] : MUTABLE_FIELDS;
  return [...new Set(['template', ...Object.keys(old.spec), ...Object.keys(updated.spec)])].filter(
    (field) => !mutable.includes(field) && comparable(old, field) !== comparable(updated, field),
  );
}

/** The update with the stored Job's immutable fields, so that the API server accepts it. */
export function withImmutablesOf(old: Job, updated: Job, fields: readonly string[]): Job {
  return {
    ...updated,
    spec: { ...updated.spec, ...Object.fromEntries(fields.map((field) => [field, old.spec[field]])) },
  };
}

const entryOf = (job: Job, manager: string | undefined, operation: string): ManagedFieldsEntry | undefined =>
  job.metadata.managedFields?.find(
    (entry) => entry.manager === manager && entry.operation === operation && !entry.subresource,
  );

/** Only a PUT of a manifest has no UID at admission. A patch is applied to the stored Job first. */
export const isManifestPut = (updated: Job): boolean => !updated.metadata.uid;

/** A review does not say whether it comes from a server-side apply. Any other write renews its manager's Update entry. */
export function isServerSideApply(old: Job, updated: Job, manager: string | undefined): boolean {
  const [before, after] = [entryOf(old, manager, 'Update'), entryOf(updated, manager, 'Update')];
  const patched =
    after !== undefined &&
    (after.time !== before?.time || JSON.stringify(after).length > JSON.stringify(before).length);
  return !isManifestPut(updated) && entryOf(updated, manager, 'Apply') !== undefined && !patched;
}

export function ownsTemplate({ metadata }: Job, manager: string | undefined): boolean {
  return (metadata.managedFields ?? []).some((entry) => entry.manager === manager && writesTemplate(entry));
}

/** Whether what the update leaves out is what its manifest leaves out. Any other patch names only what it changes. */
export function isWholeManifest(old: Job, updated: Job, manager: string | undefined): boolean {
  const reapplied =
    updated.metadata.annotations?.[LAST_APPLIED] !== old.metadata.annotations?.[LAST_APPLIED] &&
    manager !== 'kubectl-edit';
  return reapplied || (isServerSideApply(old, updated, manager) && ownsTemplate(updated, manager));
}

/** The API server is about to answer this with a conflict. */
export const isStale = (old: Job, { metadata: { resourceVersion } }: Job): boolean =>
  resourceVersion !== undefined && resourceVersion !== old.metadata.resourceVersion;

/** Whether this may be the update that `old` was made for. A PUT still names the replaced resourceVersion, or none. */
export function mayBeRetry(old: Job, updated: Job): boolean {
  const replaces = readStamp(old)?.replaces;
  if (replaces === undefined || !isManifestPut(updated)) return replaces !== undefined;
  if ((updated.metadata.resourceVersion ?? '') !== replaces) return false;
  // With no version to go by, the retry is known by asking for nothing new.
  const [before, after] = [asSent(old).spec, asSent(updated).spec];
  return replaces !== '' || MUTABLE_FIELDS.every((field) => before[field] === after[field]);
}

/** The longest that a webhook may take, and so the oldest that a Job made during this request can be. */
const SAME_REQUEST_MS = 30_000;

/** The API server's retry of a PUT, which now meets the replacement while still naming the old Job's resourceVersion. */
export function isRetriedPut(old: Job, updated: Job, nowMs: number): boolean {
  return (
    isManifestPut(updated) &&
    mayBeRetry(old, updated) &&
    nowMs - Date.parse(old.metadata.creationTimestamp ?? '') < SAME_REQUEST_MS &&
    immutableChanges(old, updated).length === 0
  );
}

const MAX_IMAGES_SHOWN = 10;
const MAX_IMAGE_LENGTH = 512;

function imagesOf({ spec }: Job): Map<string, string> {
  const { initContainers, containers } = spec.template.spec ?? {};
  const all = [...(initContainers ?? []), ...(containers ?? [])];
  return new Map(all.map(({ name, image }) => [name, clip(image ?? '', MAX_IMAGE_LENGTH)]));
}

/** Adds the images that change to the words for a difference. Any other value could be an environment's secret. */
export function withImageChanges(text: string, old: Job, updated: Job): string {
  const [before, after] = [imagesOf(old), imagesOf(updated)];
  const changes = [...new Set([...before.keys(), ...after.keys()])]
    .filter((name) => before.get(name) !== after.get(name))
    .map((name) => `image ${before.get(name) ?? 'none'} to ${after.get(name) ?? 'none'}`);
  return changes.length > 0 ? `${text} (${listOf([...new Set(changes)], MAX_IMAGES_SHOWN)})` : text;
}

/**
 * Gives a dry run a difference to report in place of the one that it cannot have. The caller is made the annotation's
 * owner, because Argo CD's server-side diff leaves out whatever a webhook added.
 */
export function withDifference(job: Job, manager: string | undefined, text: string): Job {
  const own = entryOf(job, manager, 'Apply');
  const owning = (entry: ManagedFieldsEntry): ManagedFieldsEntry => {
    const metadata = entry.fieldsV1?.['f:metadata'] ?? {};
    const annotations = { ...(metadata['f:annotations'] as object), [`f:${WOULD_REPLACE_ANNOTATION}`]: {} };
    return { ...entry, fieldsV1: { ...entry.fieldsV1, 'f:metadata': { ...metadata, 'f:annotations': annotations } } };
  };
  const { annotations, managedFields } = job.metadata;
  return {
    ...job,
    metadata: {
      ...job.metadata,
      annotations: { ...annotations, [WOULD_REPLACE_ANNOTATION]: text },
      managedFields: own ? managedFields?.map((entry) => (entry === own ? owning(entry) : entry)) : managedFields,
    },
  };
}

/** Reads `managedFields`, which name every field that a client wrote and none that a webhook or the API server did. */
import { without, type Job, type JsonObject, type ManagedFieldsEntry } from '../job/job.js';
import { fieldsOwnedBy } from '../job/managed-fields.js';
import { FIELD_MANAGER, STAMP_ANNOTATION } from '../job/names.js';
import { readStamp } from '../plan/stamp.js';
import { canonical } from '../version/canonical-pod.js';

export const TTL = 'f:ttlSecondsAfterFinished';

export const writesTemplate = (entry: ManagedFieldsEntry): boolean =>
  entry.fieldsV1?.['f:spec']?.['f:template'] !== undefined;

/** A field that jobgate took off must have no owner, or the next manager to send it would conflict with the last. */
export function withTtlDisowned(job: Job): Job {
  const owns = (entry: ManagedFieldsEntry): boolean => TTL in (entry.fieldsV1?.['f:spec'] ?? {});
  if (job.spec.ttlSecondsAfterFinished !== undefined || !job.metadata.managedFields?.some(owns)) return job;
  const managedFields = job.metadata.managedFields.map((entry) => {
    const { [TTL]: ttl, ...spec } = entry.fieldsV1?.['f:spec'] ?? {};
    return owns(entry) ? { ...entry, fieldsV1: { ...entry.fieldsV1, 'f:spec': spec } } : entry;
  });
  return { ...job, metadata: { ...job.metadata, managedFields } };
}

/**
 * The API server notes the time of an update before admission takes the TTL off again. If that was all that differed,
 * the old entries are put back, so that nothing is stored and a client such as Ansible sees no change.
 */
export function withoutIdleWrite(old: Job, sent: Job, admitted: Job): Job {
  function contentOf(job: Job): string {
    const { managedFields = [], annotations, ...metadata } = job.metadata;
    // An apply takes a share in the fields that it names, even if it changes none.
    const applies = managedFields
      .filter(({ operation }) => operation === 'Apply')
      .map(({ time, ...entry }) => JSON.stringify(entry));
    // The stamp is JSON, whose keys may have changed their order on the way.
    const rest = { ...metadata, annotations: without(annotations, [STAMP_ANNOTATION]), stamp: readStamp(job) };
    return JSON.stringify([canonical(rest, 'metadata'), canonical(job.spec, 'spec'), applies.sort()]);
  }
  const lostTtl = sent.spec.ttlSecondsAfterFinished !== admitted.spec.ttlSecondsAfterFinished;
  const { managedFields, annotations } = old.metadata;
  const isIdle = lostTtl && managedFields && contentOf(old) === contentOf(admitted);
  return isIdle ? { ...admitted, metadata: { ...admitted.metadata, managedFields, annotations } } : admitted;
}

/** The Job with only the fields that these entries own, and its TTL. */
export function ownedPart(job: Job, entries: ManagedFieldsEntry[]): Job {
  const owned = fieldsOwnedBy(job, entries);
  return {
    metadata: owned.metadata ?? {},
    spec: { ...(owned.spec ?? job.spec), ttlSecondsAfterFinished: job.spec.ttlSecondsAfterFinished },
  };
}

/** The field manager under which the Job's sender wrote it. */
export const senderManagerOf = ({ metadata }: Job): string | undefined =>
  metadata.managedFields?.find(writesTemplate)?.manager;

export function senderOwnsAnnotation({ metadata }: Job, key: string): boolean {
  const owns = (entry: ManagedFieldsEntry): boolean =>
    `f:${key}` in ((entry.fieldsV1?.['f:metadata']?.['f:annotations'] as JsonObject | undefined) ?? {});
  return (metadata.managedFields ?? []).some((entry) => writesTemplate(entry) && owns(entry));
}

/**
 * Whoever creates a Job owns all of it, and a server-side apply conflicts with that, even under the same manager. These
 * are the entries that give a Job made in the place of `original` the owners which that had.
 */
export function ownersRestored(job: Job, original: Job): ManagedFieldsEntry[] | undefined {
  const isClient = (entry: ManagedFieldsEntry): boolean => !entry.subresource && entry.manager !== FIELD_MANAGER;
  const clients = original.metadata.managedFields?.filter(isClient) ?? [];
  const others = job.metadata.managedFields?.filter((entry) => !isClient(entry)) ?? [];
  return clients.length > 0 ? [...clients, ...others] : undefined;
}

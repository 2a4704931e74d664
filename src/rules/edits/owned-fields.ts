/** Reads `managedFields`, which name every field that a client wrote and none that a webhook or the API server did. */
import { isObject, type Job, type JsonObject, type ManagedFieldsEntry } from '../job/job.js';
import { FIELD_MANAGER } from '../job/names.js';

export const TTL = 'f:ttlSecondsAfterFinished';

/** The union of several `fieldsV1`, indexed so that a list's owned items are found in one pass. */
interface FieldSet {
  members: Map<string, FieldSet>;
  /** For a list of objects, the fields that identify an item, such as `name`. */
  listKeys?: string[];
}

const keyOfItem = (item: JsonObject, listKeys: string[]): string =>
  `k:${JSON.stringify(listKeys.map((field) => item[field]))}`;

function include(set: FieldSet, fieldsV1: unknown): FieldSet {
  for (const [written, child] of Object.entries(isObject(fieldsV1) ? fieldsV1 : {})) {
    const item = written.startsWith('k:') ? (JSON.parse(written.slice(2)) as JsonObject) : undefined;
    const key = item ? keyOfItem(item, (set.listKeys ??= Object.keys(item))) : written;
    set.members.set(key, include(set.members.get(key) ?? { members: new Map() }, child));
  }
  return set;
}

/** The part of a value that is in the set. A set without members stands for the whole value. */
function within(value: unknown, { members, listKeys }: FieldSet): unknown {
  if (members.size === 0) return value;
  const child = (item: unknown, key: string): unknown[] => (members.has(key) ? [within(item, members.get(key)!)] : []);
  if (Array.isArray(value))
    return value.flatMap((item) =>
      child(item, listKeys && isObject(item) ? keyOfItem(item, listKeys) : `v:${JSON.stringify(item)}`),
    );
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([field, item]) => child(item, `f:${field}`).map((kept) => [field, kept])),
  );
}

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

/** The Job with only the fields that these entries own, and its TTL. */
export function ownedPart(job: Job, entries: ManagedFieldsEntry[]): Job {
  const fields = entries.reduce<FieldSet>((set, { fieldsV1 }) => include(set, fieldsV1), { members: new Map() });
  const owned = within(job, fields) as Partial<Job>;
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

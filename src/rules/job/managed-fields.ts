/** Picks out of an object the fields that entries of its `managedFields` name. */
import { isObject, type JsonObject, type ManagedFieldsEntry } from './job.js';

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

/** With no entry, the whole object. */
export function fieldsOwnedBy<T>(object: T, entries: ManagedFieldsEntry[]): Partial<T> {
  const fields = entries.reduce<FieldSet>((set, { fieldsV1 }) => include(set, fieldsV1), { members: new Map() });
  return within(object, fields) as Partial<T>;
}

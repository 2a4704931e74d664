import type { DataObject } from '../job/job.js';
import { resource } from '../job/resource.js';
import { inObject, isNameAndKey, type PrerequisiteKind } from './kind.js';

function lacksKey({ data, binaryData }: DataObject, key?: string): string | undefined {
  return key === undefined || Object.hasOwn({ ...data, ...binaryData }, key) ? undefined : 'it lacks that key';
}

export const configMap = inObject(resource('/api/v1', 'ConfigMap'), lacksKey, { accepts: isNameAndKey });

const readableSecret = inObject(resource('/api/v1', 'Secret'), lacksKey, { polled: true });

export const secret: PrerequisiteKind = {
  accepts: isNameAndKey,
  check: async (awaited, reads) =>
    reads.config.readSecrets ? readableSecret.check(awaited, reads) : { state: 'SecretsForbidden', triggers: [] },
};

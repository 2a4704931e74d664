/** Reads the values that a failed container may have printed. They go nowhere but into the masking of its output. */
import { ALL_KEYS, inputSourcesOf, type InputSource } from '../../rules/job/inputs.js';
import type { DataObject, PodSpec } from '../../rules/job/job.js';
import type { FailedContainer } from '../../rules/runs/attempts.js';
import { counterpart, type Input } from '../../rules/runs/context.js';
import { find, type KubeApi } from '../client/api.js';
import { SECRETS } from '../client/resources.js';
import { lastWriteMs } from './inputs.js';

/** A pod may have waited for its Secret to be created. Any other write may have replaced a value that it saw. */
function isAsSeenBy({ podCreatedAt = '', startedAt = '' }: FailedContainer, secret: DataObject): boolean {
  const [createdMs, writtenMs] = [Date.parse(secret.metadata.creationTimestamp ?? ''), lastWriteMs(secret)];
  return writtenMs <= Date.parse(podCreatedAt) || (writtenMs === createdMs && createdMs <= Date.parse(startedAt));
}

export const secretsOf = ({ podSpec }: FailedContainer): InputSource[] =>
  inputSourcesOf(podSpec ?? {}).filter(({ kind }) => kind === 'Secret');

/** Undefined if some value that the container saw may not be among them. `atStart` are the inputs of its run. */
export async function readSecretValues(
  api: KubeApi,
  namespace: string,
  failed: FailedContainer,
  atStart: readonly Input[] | undefined,
): Promise<string[] | undefined> {
  async function valuesOf(source: InputSource): Promise<string[] | undefined> {
    const secret = await find<DataObject>(api, { resource: SECRETS, namespace, name: source.name });
    const then = counterpart(source, atStart);
    if (!secret) return then?.state === 'Absent' && !isRequired(failed, source) ? [] : undefined;
    // Removing a key leaves no time behind.
    const hasLostKey = Object.keys(then?.digests ?? {}).some(
      (key) => key !== ALL_KEYS && !(key in (secret.data ?? {})),
    );
    if (hasLostKey || !isAsSeenBy(failed, secret)) return undefined;
    // Decoding garbles a binary value, which a program is likely to print in base64.
    return Object.values(secret.data ?? {}).flatMap((value) => [Buffer.from(value, 'base64').toString(), value]);
  }
  const values = await Promise.all(secretsOf(failed).map(valuesOf));
  return values.every((some) => some !== undefined) ? values.flat() : undefined;
}

/** The container started, so a Secret that its pod cannot do without was there, if only for a while. */
function isRequired({ podSpec }: FailedContainer, { name }: InputSource): boolean {
  const withoutOptional = JSON.stringify(podSpec ?? {}, (_key, value: { optional?: boolean } | null) =>
    value?.optional === true ? undefined : value,
  );
  return counterpart({ kind: 'Secret', name }, inputSourcesOf(JSON.parse(withoutOptional) as PodSpec)) !== undefined;
}

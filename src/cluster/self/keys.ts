import { randomBytes } from 'node:crypto';
import { createDigester, type Digester } from '../../rules/job/inputs.js';
import { timestamp, type DataObject, type StringMap } from '../../rules/job/job.js';
import { KEYS_SECRET } from '../../rules/job/names.js';
import { DamagedObject } from '../../runtime/errors.js';
import { find, tolerating, type KubeApi } from '../client/api.js';
import { SECRETS } from '../client/resources.js';

/** Kept apart from the CA, so that replacing a certificate never reruns a Job. */
export interface Keys {
  digester: Digester;
  /** The secret part of the paths on which only the API server calls. */
  webhookToken: string;
  data: StringMap;
}

const DIGEST_KEY = 'digest-key';
const TOKEN = 'webhook-token';
/** Every replica accepts the next token long before any of them publishes it, so a rotation loses no review. */
const NEXT_TOKEN = 'next-webhook-token';
const PREVIOUS_TOKEN = 'previous-webhook-token';
const ROTATED_AT = 'webhook-token-rotated-at';

const TOKEN_LIFETIME_MS = 3_600_000;
/** For API servers that have yet to load the new path. */
const PREVIOUS_TOKEN_GRACE_MS = 60_000;

const random = (): string => randomBytes(32).toString('base64');
const hexOf = (base64: string): string => Buffer.from(base64, 'base64').toString('hex');
const rotatedAtMs = (data: StringMap): number => Date.parse(Buffer.from(data[ROTATED_AT] ?? '', 'base64').toString());

export const rotationDueMs = ({ data }: Pick<Keys, 'data'>): number => rotatedAtMs(data) + TOKEN_LIFETIME_MS;

export function acceptedTokens({ webhookToken, data }: Keys, nowMs: number): string[] {
  const previous = nowMs < rotatedAtMs(data) + PREVIOUS_TOKEN_GRACE_MS ? data[PREVIOUS_TOKEN] : undefined;
  return [webhookToken, ...[data[NEXT_TOKEN], previous].flatMap((token) => (token ? hexOf(token) : []))];
}

/** A Secret with no next token gets one, and keeps its current token for one more period. */
function rotated(data: StringMap, nowMs: number): StringMap {
  const [current, next] = [data[TOKEN], data[NEXT_TOKEN]];
  return {
    ...data,
    ...(current && next && { [PREVIOUS_TOKEN]: current, [TOKEN]: next }),
    [NEXT_TOKEN]: random(),
    [ROTATED_AT]: Buffer.from(timestamp(nowMs)).toString('base64'),
  };
}

function keysIn({ data = {} }: DataObject, namespace: string): Keys {
  const [key, token] = [data[DIGEST_KEY], data[TOKEN]];
  if (!key || !token) {
    throw new DamagedObject(
      `Secret ${KEYS_SECRET} in ${namespace} lacks ${DIGEST_KEY} or ${TOKEN}`,
      'Restore it, or delete it to get new keys',
    );
  }
  return { digester: createDigester(Buffer.from(key, 'base64')), webhookToken: hexOf(token), data };
}

export async function readKeys(api: KubeApi, namespace: string): Promise<Keys | undefined> {
  const secret = await find<DataObject>(api, { resource: SECRETS, namespace, name: KEYS_SECRET });
  return secret && keysIn(secret, namespace);
}

/**
 * Creates the Secret, or rotates its token if that is due. Of replicas that write at once, the first wins. A deleted
 * Secret is restored from `known`.
 */
export async function ensureKeys(api: KubeApi, namespace: string, known?: Keys): Promise<Keys> {
  const target = { resource: SECRETS, namespace };
  const secret = await find<DataObject>(api, { ...target, name: KEYS_SECRET });
  if (secret) {
    const keys = keysIn(secret, namespace);
    if (api.nowMs() < rotationDueMs(keys)) return keys;
    const body = { ...secret, data: rotated(keys.data, api.nowMs()) };
    await tolerating([409], api.send({ method: 'PUT', ...target, name: KEYS_SECRET, body }));
  } else {
    const data = known?.data ?? rotated({ [DIGEST_KEY]: random(), [TOKEN]: random() }, api.nowMs());
    await tolerating([409], api.send({ method: 'POST', ...target, body: { metadata: { name: KEYS_SECRET }, data } }));
  }
  const written = await readKeys(api, namespace);
  if (!written) throw new Error(`Secret ${KEYS_SECRET} was deleted as soon as it was written`);
  return written;
}

/**
 * Anyone who can reach the port can post a review that names any user. The API server does not authenticate to
 * webhooks unless its own configuration says so, but it can be given a path that others do not know. The chart must
 * render the same every time, so the server adds those entries itself.
 */
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../rules/job.js';
import {
  HELD_LABEL,
  MUTATE_WEBHOOK,
  TRUSTED_CREATE_WEBHOOK,
  TRUSTED_WEBHOOK,
  WEBHOOK_CONFIGURATION,
} from '../rules/names.js';
import { find, type KubeApi } from './api.js';
import { MUTATING_WEBHOOKS } from './resources.js';

interface Webhook {
  name: string;
  clientConfig: { url?: string; service?: { path?: string }; caBundle?: string };
  rules?: { operations: string[] }[];
  objectSelector?: { matchExpressions?: { key: string; operator: string }[] };
  failurePolicy?: string;
  reinvocationPolicy?: string;
}

export const TRUSTED_ROUTE = '/trusted';

/**
 * One entry for updates, and one for held new Jobs. A single entry would need a match condition to tell those from
 * other new Jobs, which costs the API server far more for each Job than a label selector does.
 */
function trustedEntriesFrom(mutate: Webhook, token: string): Webhook[] {
  const { url, service } = mutate.clientConfig;
  const retarget = (path = ''): string => `${path.replace(/\/mutate$/, '')}${TRUSTED_ROUTE}/${token}`;
  const entry = (name: string, operation: string): Webhook => ({
    ...mutate,
    name,
    clientConfig: {
      ...mutate.clientConfig,
      ...(service ? { service: { ...service, path: retarget(service.path) } } : { url: retarget(url) }),
    },
    rules: (mutate.rules ?? []).map((rule) => ({ ...rule, operations: [operation] })),
    // Never Fail: the error that a sender then gets would hold the URL.
    failurePolicy: 'Ignore',
    reinvocationPolicy: 'Never',
  });
  const matchExpressions = [
    ...(mutate.objectSelector?.matchExpressions ?? []),
    { key: HELD_LABEL, operator: 'Exists' },
  ];
  return [
    entry(TRUSTED_WEBHOOK, 'UPDATE'),
    { ...entry(TRUSTED_CREATE_WEBHOOK, 'CREATE'), objectSelector: { ...mutate.objectSelector, matchExpressions } },
  ];
}

/** Keeps the entries last, and like the chart's own in all else. A missing configuration is left missing. */
export async function ensureTrustedEntry(api: KubeApi, token: string): Promise<void> {
  const target = { resource: MUTATING_WEBHOOKS, name: WEBHOOK_CONFIGURATION };
  const configuration = await find<KubeObject & { webhooks?: Webhook[] }>(api, target);
  const mutate = configuration?.webhooks?.find(({ name }) => name === MUTATE_WEBHOOK);
  if (!configuration?.webhooks || !mutate) return;
  const webhooks = [
    ...configuration.webhooks.filter(({ name }) => name !== TRUSTED_WEBHOOK && name !== TRUSTED_CREATE_WEBHOOK),
    ...trustedEntriesFrom(mutate, token),
  ];
  if (isDeepStrictEqual(webhooks, configuration.webhooks)) return;
  const { resourceVersion } = configuration.metadata;
  await api.send({ method: 'PATCH', ...target, body: { metadata: { resourceVersion }, webhooks } });
}

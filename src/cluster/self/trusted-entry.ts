/**
 * Anyone who can reach the port can post a review that names any user. The API server does not authenticate to
 * webhooks unless its own configuration says so, but it can be given a path that others do not know. The chart must
 * render the same every time, so the server adds those entries itself.
 */
import { isDeepStrictEqual } from 'node:util';
import {
  HELD_LABEL,
  MUTATE_WEBHOOK,
  TRUSTED_CREATE_WEBHOOK,
  TRUSTED_WEBHOOK,
  UPDATE_WEBHOOK,
  WEBHOOK_CONFIGURATION,
} from '../../rules/job/names.js';
import type { KubeApi } from '../client/api.js';
import { MUTATING_WEBHOOKS } from '../client/resources.js';
import { findConfiguration, type Webhook } from './webhooks.js';

export const TRUSTED_ROUTE = '/trusted';

function trustedCopy(original: Webhook, name: string, token: string): Webhook {
  const { url, service } = original.clientConfig;
  const retarget = (path = ''): string => `${path.replace(/\/mutate$/, '')}${TRUSTED_ROUTE}/${token}`;
  const address = service ? { service: { ...service, path: retarget(service.path) } } : { url: retarget(url) };
  const clientConfig = { ...original.clientConfig, ...address };
  // Never Fail: the error that a sender then gets would hold the URL.
  return { ...original, name, clientConfig, failurePolicy: 'Ignore', reinvocationPolicy: 'Never' };
}

/** By a label selector, which costs the API server far less for each new Job than a match condition would. */
function forHeldJobs(webhook: Webhook): Webhook {
  const matchExpressions = [
    ...(webhook.objectSelector?.matchExpressions ?? []),
    { key: HELD_LABEL, operator: 'Exists' },
  ];
  return { ...webhook, objectSelector: { ...webhook.objectSelector, matchExpressions } };
}

/** Keeps the entries last, and like the chart's own in all else. A missing configuration is left missing. */
export async function ensureTrustedEntry(api: KubeApi, token: string): Promise<void> {
  const configuration = await findConfiguration(api, MUTATING_WEBHOOKS);
  const [create, update] = [MUTATE_WEBHOOK, UPDATE_WEBHOOK].map((wanted) =>
    configuration?.webhooks?.find(({ name }) => name === wanted),
  );
  if (!configuration?.webhooks || !create || !update) return;
  const webhooks = [
    ...configuration.webhooks.filter(({ name }) => name !== TRUSTED_WEBHOOK && name !== TRUSTED_CREATE_WEBHOOK),
    trustedCopy(update, TRUSTED_WEBHOOK, token),
    forHeldJobs(trustedCopy(create, TRUSTED_CREATE_WEBHOOK, token)),
  ];
  if (isDeepStrictEqual(webhooks, configuration.webhooks)) return;
  const { resourceVersion } = configuration.metadata;
  const body = { metadata: { resourceVersion }, webhooks };
  await api.send({ method: 'PATCH', resource: MUTATING_WEBHOOKS, name: WEBHOOK_CONFIGURATION, body });
}

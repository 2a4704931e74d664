/**
 * Anyone who can reach the port can post a review that names any user. The API server does not authenticate to
 * webhooks unless its own configuration says so, but it can be given a path that others do not know. The chart must
 * render the same every time, so the server adds the entries with that path itself, as copies of the chart's.
 */
import { isDeepStrictEqual } from 'node:util';
import { HASH_LABEL, HELD_LABEL, WEBHOOK_CONFIGURATION } from '../../rules/job/names.js';
import type { KubeApi, Resource } from '../client/api.js';
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../client/resources.js';
import { CONFIGURATION_RESOURCES, findConfiguration, type Webhook } from './webhooks.js';

export const TRUSTED_ROUTE = '/trusted';

export interface TrustedEntry {
  resource: Resource;
  name: string;
  /** The chart's entry that it copies. */
  original: string;
  /** What follows the token in its path. */
  route: string;
  /** What goes wrong without it. */
  loss: string;
}

const entry = (resource: Resource, name: string, original: string, route: string, loss: string): TrustedEntry => ({
  resource,
  name: `${name}.jobgate.dev`,
  original: `${original}.jobgate.dev`,
  route,
  loss,
});

const NEW_JOBS = entry(MUTATING_WEBHOOKS, 'trusted-mutate', 'mutate', '/mutate', 'no new Job is checked');
const UPDATES = entry(MUTATING_WEBHOOKS, 'trusted', 'update', '', 'no Job is replaced');
const HELD_JOBS = entry(MUTATING_WEBHOOKS, 'trusted-create', 'mutate', '', 'no rejection is counted');

/** In the order in which they are called. The chart's policy jobgate-webhooks lists the same entries. */
export const TRUSTED_ENTRIES: readonly TrustedEntry[] = [
  NEW_JOBS,
  entry(MUTATING_WEBHOOKS, 'trusted-pods', 'pods', '/mutate', 'no new revision of a waiting workload can start'),
  UPDATES,
  HELD_JOBS,
  entry(MUTATING_WEBHOOKS, 'trusted-job-pods', 'job-pods', '/mutate', 'no output of a failed container is kept'),
  entry(VALIDATING_WEBHOOKS, 'trusted-validate', 'validate', '/validate', 'no duplicate is rejected'),
  entry(VALIDATING_WEBHOOKS, 'trusted-audit', 'audit', '/audit', 'audit mode gives no warning'),
  entry(
    VALIDATING_WEBHOOKS,
    'trusted-delete',
    'delete',
    '/validate',
    'a Job that is deleted at once may go unrecorded',
  ),
  entry(VALIDATING_WEBHOOKS, 'trusted-policies', 'policies', '/validate', 'a new JobPolicy may apply late'),
  entry(VALIDATING_WEBHOOKS, 'trusted-releases', 'releases', '/validate', 'Helm 3 does not run a failed Job again'),
];

export const trustedPath = ({ route }: Pick<TrustedEntry, 'route'>, token: string): string =>
  `${TRUSTED_ROUTE}/${token}${route}`;

/** A label selector costs the API server far less for each new Job than a match condition would. */
function selectorOf(trusted: TrustedEntry, { objectSelector }: Webhook): Webhook['objectSelector'] {
  if (!objectSelector?.matchExpressions) return objectSelector;
  // The chart's entry for new Jobs passes over those that its trusted copy has labelled.
  const matchExpressions = objectSelector.matchExpressions.filter(({ key }) => key !== HASH_LABEL);
  if (trusted === HELD_JOBS) matchExpressions.push({ key: HELD_LABEL, operator: 'Exists' });
  return { ...objectSelector, matchExpressions };
}

/** None if the chart's entry is missing. */
function copiesOf(trusted: TrustedEntry, webhooks: Webhook[], token: string): Webhook[] {
  const named = (wanted: string): Webhook | undefined => webhooks.find(({ name }) => name === wanted);
  const original = named(trusted.original);
  if (!original) return [];
  const { url = '', service } = original.clientConfig;
  const path = trustedPath(trusted, token);
  const address = service ? { service: { ...service, path } } : { url: url.replace(/\/[a-z]+$/, path) };
  // The chart shortens the timeout of its own entry for new Jobs, which has little to do.
  const { timeoutSeconds } = (trusted.original === NEW_JOBS.original && named(UPDATES.original)) || original;
  return [
    {
      ...original,
      name: trusted.name,
      clientConfig: { ...original.clientConfig, ...address },
      objectSelector: selectorOf(trusted, original),
      timeoutSeconds,
      // Never Fail: the error that a sender then gets would hold the URL.
      failurePolicy: 'Ignore',
      ...(trusted === HELD_JOBS && { reinvocationPolicy: 'Never' }),
    },
  ];
}

async function ensureEntriesOf(api: KubeApi, resource: Resource, token: string): Promise<void> {
  const configuration = await findConfiguration(api, resource);
  if (!configuration?.webhooks) return;
  const charts = configuration.webhooks.filter(({ name }) => !TRUSTED_ENTRIES.some((one) => one.name === name));
  const copies = TRUSTED_ENTRIES.flatMap((trusted) => copiesOf(trusted, charts, token));
  // The chart's entry for new Jobs must see whether its copy has answered.
  const isFirst = ({ name }: Webhook): boolean => name === NEW_JOBS.name;
  const webhooks = [...copies.filter(isFirst), ...charts, ...copies.filter((copy) => !isFirst(copy))];
  if (isDeepStrictEqual(webhooks, configuration.webhooks)) return;
  const { resourceVersion } = configuration.metadata;
  const body = { metadata: { resourceVersion }, webhooks };
  await api.send({ method: 'PATCH', resource, name: WEBHOOK_CONFIGURATION, body });
}

/** A missing configuration is left missing. The validating one comes first, so that a Job which is held is also validated. */
export async function ensureTrustedEntries(api: KubeApi, token: string): Promise<void> {
  for (const resource of CONFIGURATION_RESOURCES.toReversed()) await ensureEntriesOf(api, resource, token);
}

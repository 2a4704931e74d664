/** Checks of the webhook configurations. No address is ever printed: the trusted entry's holds a secret. */
import { tolerating } from '../../cluster/client/api.js';
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../cluster/client/resources.js';
import { readKeys } from '../../cluster/self/keys.js';
import { findConfiguration, type Webhook } from '../../cluster/self/webhooks.js';
import {
  KEYS_SECRET,
  MUTATE_WEBHOOK,
  PODS_WEBHOOK,
  TRUSTED_CREATE_WEBHOOK,
  TRUSTED_WEBHOOK,
  UPDATE_WEBHOOK,
  WEBHOOK_CONFIGURATION,
} from '../../rules/job/names.js';
import {
  failed,
  inspectServer,
  orOk,
  restoreChart,
  unchecked,
  type Diagnostic,
  type Finding,
  type Subject,
} from './check.js';

const EXPECTED = [
  { resource: MUTATING_WEBHOOKS, entries: [MUTATE_WEBHOOK, UPDATE_WEBHOOK, PODS_WEBHOOK] },
  {
    resource: VALIDATING_WEBHOOKS,
    entries: ['validate', 'audit', 'delete', 'policies'].map((name) => `${name}.jobgate.dev`),
  },
];

const TRUSTED_ENTRIES = [
  { entry: TRUSTED_WEBHOOK, loss: 'no Job is replaced' },
  { entry: TRUSTED_CREATE_WEBHOOK, loss: 'no rejection is counted' },
];

async function checkTrustedEntries(subject: Subject, webhooks: Webhook[]): Promise<Finding[]> {
  const read = await tolerating(
    [403],
    readKeys(subject.api, subject.ownNamespace).then((keys) => ({ keys })),
  );
  const secret = `Secret ${subject.ownNamespace}/${KEYS_SECRET}`;
  const remedy = `The server writes it. ${inspectServer(subject)}`;
  const problems = TRUSTED_ENTRIES.flatMap(({ entry, loss }) => {
    const { url, service } = webhooks.find(({ name }) => name === entry)?.clientConfig ?? {};
    const address = url ?? service?.path;
    if (address === undefined) return failed(`the entry ${entry} is missing, so ${loss}`, remedy);
    const isStale = read?.keys && !address.endsWith(`/${read.keys.webhookToken}`);
    return isStale ? failed(`the entry ${entry} is out of date, so ${loss}`, remedy) : [];
  });
  if (!read)
    problems.push(unchecked(`could not check that the trusted entries are up to date: you may not read ${secret}`));
  else if (!read.keys) problems.push(failed(`${secret} is missing`, remedy));
  return problems;
}

export const checkWebhooks: Diagnostic = async (subject) => {
  const problems: Finding[] = [];
  for (const { resource, entries } of EXPECTED) {
    const configuration = await findConfiguration(subject.api, resource);
    const webhooks = configuration?.webhooks ?? [];
    const missing = entries.filter((entry) => !webhooks.some(({ name }) => name === entry));
    const fault = configuration ? `lacks ${missing.join(', ')}` : 'is missing';
    if (missing.length > 0)
      problems.push(failed(`${resource.kind} ${WEBHOOK_CONFIGURATION} ${fault}`, restoreChart(subject)));
    else if (resource === MUTATING_WEBHOOKS) problems.push(...(await checkTrustedEntries(subject, webhooks)));
  }
  return orOk(problems, 'both configurations have all their entries');
};

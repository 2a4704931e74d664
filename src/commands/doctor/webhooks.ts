/** Checks of the webhook configurations. No address is ever printed: a trusted entry's holds a secret. */
import { tolerating } from '../../cluster/client/api.js';
import { acceptedTokens, readKeys } from '../../cluster/self/keys.js';
import { TRUSTED_ENTRIES, trustedPath, type TrustedEntry } from '../../cluster/self/trusted-entry.js';
import { CONFIGURATION_RESOURCES, findConfiguration, type Webhook } from '../../cluster/self/webhooks.js';
import { KEYS_SECRET, WEBHOOK_CONFIGURATION } from '../../rules/job/names.js';
import { failed, inspectServer, orOk, restoreChart, unchecked, type Diagnostic, type Finding } from './check.js';

/** Without `tokens`, any address will do. */
function faultOf(trusted: TrustedEntry, webhooks: Webhook[], tokens: string[] | undefined): string | undefined {
  const { url, service } = webhooks.find(({ name }) => name === trusted.name)?.clientConfig ?? {};
  const address = url ?? service?.path;
  if (address === undefined) return 'missing';
  return tokens?.every((token) => !address.endsWith(trustedPath(trusted, token))) ? 'out of date' : undefined;
}

export const checkWebhooks: Diagnostic = async (subject) => {
  const { api, ownNamespace, nowMs } = subject;
  const read = await tolerating(
    [403],
    readKeys(api, ownNamespace).then((keys) => ({ tokens: keys && acceptedTokens(keys, nowMs) })),
  );
  const remedy = `The server writes it. ${inspectServer(subject)}`;
  const problems: Finding[] = [];
  let isInstalled = false;
  for (const resource of CONFIGURATION_RESOURCES) {
    const configuration = await findConfiguration(api, resource);
    const webhooks = configuration?.webhooks ?? [];
    const entries = TRUSTED_ENTRIES.filter((trusted) => trusted.resource === resource);
    const originals = [...new Set(entries.map(({ original }) => original))];
    const missing = originals.filter((original) => !webhooks.some(({ name }) => name === original));
    if (missing.length > 0) {
      const fault = configuration ? `lacks ${missing.join(', ')}` : 'is missing';
      problems.push(failed(`${resource.kind} ${WEBHOOK_CONFIGURATION} ${fault}`, restoreChart(subject)));
      continue;
    }
    isInstalled = true;
    for (const trusted of entries) {
      const fault = faultOf(trusted, webhooks, read?.tokens);
      if (fault) problems.push(failed(`the entry ${trusted.name} is ${fault}, so ${trusted.loss}`, remedy));
    }
  }
  const secret = `Secret ${ownNamespace}/${KEYS_SECRET}`;
  if (!read)
    problems.push(unchecked(`could not check that the trusted entries are up to date: you may not read ${secret}`));
  else if (isInstalled && !read.tokens) problems.push(failed(`${secret} is missing`, remedy));
  return orOk(problems, 'both configurations have all their entries');
};

import { X509Certificate } from 'node:crypto';
import { CONFIGURATION_RESOURCES, findConfiguration, isMounted, type Webhook } from '../../cluster/self/webhooks.js';
import { timestamp } from '../../rules/job/job.js';
import { CA_SECRET } from '../../rules/job/names.js';
import { certificatesIn } from '../../tls/pem.js';
import { failed, inspectServer, orOk, restoreChart, warning, type Diagnostic } from './check.js';

const EXPIRY_WARNING_MS = 14 * 86_400_000;

/** When the last certificate of the entry's bundle expires. -Infinity if it has none. */
function expiryMsOf({ clientConfig }: Webhook): number {
  const certificates = certificatesIn(Buffer.from(clientConfig.caBundle ?? '', 'base64').toString());
  return Math.max(...certificates.map((pem) => Date.parse(new X509Certificate(pem).validTo)));
}

export const checkCertificates: Diagnostic = async (subject) => {
  const found = await Promise.all(CONFIGURATION_RESOURCES.map((resource) => findConfiguration(subject.api, resource)));
  const configurations = found.filter((configuration) => configuration !== undefined);
  const webhooks = configurations.flatMap((configuration) => configuration.webhooks ?? []);
  if (webhooks.length === 0) return [failed('there is no webhook to hold a caBundle', restoreChart(subject))];

  const mounted = configurations.some(isMounted);
  const remedy = mounted
    ? "The certificate is mounted. Check cert-manager's CA injector, or set the chart value tls.caBundle to a valid CA"
    : `The server publishes it from Secret ${CA_SECRET}. ${inspectServer(subject)}`;
  const bare = webhooks.filter((webhook) => expiryMsOf(webhook) === -Infinity).map(({ name }) => name);
  if (bare.length > 0) return [failed(`the caBundle of ${bare.join(', ')} holds no certificate`, remedy)];

  const expiryMs = Math.min(...webhooks.map(expiryMsOf));
  const when = timestamp(expiryMs);
  if (expiryMs <= subject.nowMs) return [failed(`the CA expired at ${when}`, remedy)];
  if (new Set(webhooks.map(({ clientConfig }) => clientConfig.caBundle)).size > 1) {
    return [failed('the entries do not all have the same caBundle', remedy)];
  }
  if (expiryMs - subject.nowMs < EXPIRY_WARNING_MS) return [warning(`the CA expires at ${when}`, remedy)];
  return orOk([], `the ${mounted ? 'mounted' : 'self-issued'} CA is valid until ${when}`);
};

/** jobgate's webhook configurations. */
import type * as k8s from '@kubernetes/client-node';
import type { KubeObject, Raw } from '../../rules/job/job.js';
import { WEBHOOK_CONFIGURATION } from '../../rules/job/names.js';
import { find, type KubeApi, type Resource } from '../client/api.js';
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../client/resources.js';

export const CONFIGURATION_RESOURCES = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS];

/** A trusted entry's address holds a secret. */
export type Webhook = Raw<k8s.V1MutatingWebhook>;
export type WebhookConfiguration = KubeObject & { webhooks?: Webhook[] };

/** The chart says so for mounted certificates. Replicas of the revision before must then let go of the caBundle. */
export const isMounted = ({ metadata }: WebhookConfiguration): boolean =>
  metadata.annotations?.['jobgate.dev/ca-bundle'] === 'external';

export function findConfiguration(api: KubeApi, resource: Resource): Promise<WebhookConfiguration | undefined> {
  return find(api, { resource, name: WEBHOOK_CONFIGURATION });
}

/** Where the chart is installed. A webhook that is called by URL shows that only in the namespaces it leaves out. */
export function ownNamespaceIn(configuration: WebhookConfiguration | undefined): string | undefined {
  const { clientConfig, namespaceSelector } = configuration?.webhooks?.[0] ?? {};
  const excluded = namespaceSelector?.matchExpressions?.find(({ key }) => key === 'kubernetes.io/metadata.name');
  return clientConfig?.service?.namespace ?? excluded?.values?.at(-1);
}

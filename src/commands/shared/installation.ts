/** What a user can learn of the installation. Most users may read little of it. */
import { find, tolerating, type KubeApi } from '../../cluster/client/api.js';
import { modeOf } from '../../cluster/client/namespaces.js';
import { MUTATING_WEBHOOKS, NAMESPACES } from '../../cluster/client/resources.js';
import { findConfiguration, ownNamespaceIn } from '../../cluster/self/webhooks.js';
import type { KubeObject } from '../../rules/job/job.js';
import { DEFAULT_NAMESPACE, MODE_LABEL, type Mode } from '../../rules/job/names.js';

export type ModeSeen = Mode | 'off' | 'unknown';

export async function findOwnNamespace(api: KubeApi, flag?: string): Promise<string> {
  return (
    flag ?? ownNamespaceIn(await tolerating([403], findConfiguration(api, MUTATING_WEBHOOKS))) ?? DEFAULT_NAMESPACE
  );
}

/** False for a user who may not look. */
export async function isUninstalled(api: KubeApi): Promise<boolean> {
  const absent = findConfiguration(api, MUTATING_WEBHOOKS).then((configuration) => configuration === undefined);
  return (await tolerating([403], absent)) ?? false;
}

export async function findMode(api: KubeApi, name: string, ownNamespace: string): Promise<ModeSeen> {
  const reading = find<KubeObject>(api, { resource: NAMESPACES, name, metadataOnly: true });
  const mode = reading.then((namespace): ModeSeen => modeOf(namespace, ownNamespace) ?? 'off');
  return (await tolerating([403], mode)) ?? 'unknown';
}

export const optInCommand = (namespace: string, mode: string): string =>
  `kubectl label namespace ${namespace} ${MODE_LABEL}=${mode} --overwrite`;

export function describeMode(mode: Exclude<ModeSeen, 'enforce'>, namespace: string): string {
  return {
    audit: `namespace ${namespace} is audited, so jobgate stops nothing there`,
    off: `namespace ${namespace} has not opted in with the label ${MODE_LABEL}`,
    unknown: `you may not read namespace ${namespace}, so it is taken to be in enforce mode`,
  }[mode];
}

import type { KubeObject } from '../../rules/job/job.js';
import { MODE_LABEL, type Mode } from '../../rules/job/names.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { find, list, type KubeApi } from './api.js';
import { JOB_POLICIES, NAMESPACES } from './resources.js';

/** Undefined for a namespace that has not opted in, cannot, or is going away. */
export function modeOf(namespace: KubeObject | undefined, ownNamespace: string): Mode | undefined {
  const { name, labels, deletionTimestamp } = namespace?.metadata ?? {};
  if (name === 'kube-system' || name === ownNamespace || deletionTimestamp) return undefined;
  const mode = labels?.[MODE_LABEL];
  return mode === 'enforce' || mode === 'audit' ? mode : undefined;
}

export async function readMode(api: KubeApi, name: string, ownNamespace: string): Promise<Mode | undefined> {
  return modeOf(await find(api, { resource: NAMESPACES, name, metadataOnly: true }), ownNamespace);
}

/** `deleted` also for a namespace that is still terminating. */
export async function readModeOrDeletion(
  api: KubeApi,
  name: string,
  ownNamespace: string,
): Promise<Mode | 'deleted' | undefined> {
  const namespace = await find<KubeObject>(api, { resource: NAMESPACES, name, metadataOnly: true });
  return !namespace || namespace.metadata.deletionTimestamp ? 'deleted' : modeOf(namespace, ownNamespace);
}

export function readPolicies(api: KubeApi, namespace: string): Promise<JobPolicy[]> {
  return list(api, { resource: JOB_POLICIES, namespace });
}

export async function namespaceExists(api: KubeApi, name: string): Promise<boolean> {
  return (await find(api, { resource: NAMESPACES, name, metadataOnly: true })) !== undefined;
}

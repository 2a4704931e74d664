import type { KubeObject } from '../../rules/job/job.js';
import { MODE_LABEL, type Mode } from '../../rules/job/names.js';
import { namespaceKeysOf, policyId, selectsNamespace, type JobPolicy } from '../../rules/plan/policy.js';
import { find, hasStatus, list, tolerating, type KubeApi } from './api.js';
import { CLUSTER_JOB_POLICIES, JOB_POLICIES, NAMESPACES } from './resources.js';

export const canOptIn = (name: string | undefined, ownNamespace: string): boolean =>
  name !== 'kube-system' && name !== ownNamespace;

/** Undefined for a namespace that has not opted in, cannot, or is going away. */
export function modeOf(namespace: KubeObject | undefined, ownNamespace: string): Mode | undefined {
  const { name, labels, deletionTimestamp } = namespace?.metadata ?? {};
  if (!canOptIn(name, ownNamespace) || deletionTimestamp) return undefined;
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

export interface PolicyOptions {
  /** Policies that are about to be applied, in any namespace. Each takes the place of the stored one of its name. */
  upcoming?: readonly JobPolicy[];
  /** For a person: called, in place of an error, if the cluster's policies or the namespace's labels may not be read. */
  onRefusal?: () => void;
}

/** The namespace's own policies, and the cluster's that select it. */
export async function readPolicies(
  api: KubeApi,
  namespace: string,
  { upcoming = [], onRefusal }: PolicyOptions = {},
): Promise<JobPolicy[]> {
  function refused(error: unknown): undefined {
    if (!onRefusal || !hasStatus(error, 403)) throw error;
    onRefusal();
  }
  const [own, shared = []] = await Promise.all([
    list<JobPolicy>(api, { resource: JOB_POLICIES, namespace }),
    tolerating([404], list<JobPolicy>(api, { resource: CLUSTER_JOB_POLICIES })).catch(refused),
  ]);
  const coming = upcoming.filter(({ metadata }) => (metadata.namespace || namespace) === namespace);
  const all = [...new Map([...own, ...shared, ...coming].map((policy) => [policyId(policy), policy])).values()];
  const everywhere = all.filter((policy) => namespaceKeysOf(policy).length === 0);
  if (everywhere.length === all.length) return all;
  const found = await find<KubeObject>(api, { resource: NAMESPACES, name: namespace, metadataOnly: true }).catch(
    refused,
  );
  return found ? all.filter((policy) => selectsNamespace(policy, found.metadata.labels)) : everywhere;
}

export async function namespaceExists(api: KubeApi, name: string): Promise<boolean> {
  return (await find(api, { resource: NAMESPACES, name, metadataOnly: true })) !== undefined;
}

import type { KubeApi } from '../../cluster/client/api.js';
import { readPolicies } from '../../cluster/client/namespaces.js';
import type { JobPolicy } from '../../rules/plan/policy.js';

export const HIDDEN_POLICIES =
  'you may not read the ClusterJobPolicies that select this namespace, so any setting that they give is left out. ' +
  'An administrator can bind the ClusterRole jobgate-view-cluster-policies';

export interface VisiblePolicies {
  policies: JobPolicy[];
  /** A ClusterJobPolicy may be missing from them. */
  isPartial: boolean;
}

/** Most people may read only their own namespace, and a command tells them all that it can from there. */
export async function readVisiblePolicies(
  api: KubeApi,
  namespace: string,
  upcoming?: readonly JobPolicy[],
): Promise<VisiblePolicies> {
  let isPartial = false;
  const policies = await readPolicies(api, namespace, { upcoming, onRefusal: () => (isPartial = true) });
  return { policies, isPartial };
}

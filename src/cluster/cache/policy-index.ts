import type { StringMap } from '../../rules/job/job.js';
import { selectsNamespace, type JobPolicy } from '../../rules/plan/policy.js';

/** In place of a namespace, for a ClusterJobPolicy. */
export const CLUSTER_WIDE = '';

export interface PolicyIndex {
  /** The namespace's own policies and, if it has opted in, the cluster's that select it. */
  in(namespace: string): readonly JobPolicy[];
  countIn(namespace: string): number;
  /** Returns the namespaces whose policies may have changed. */
  put(policy: JobPolicy, exists: boolean): string[];
  /** Takes no labels for a namespace that has not opted in. Returns whether other policies apply there now. */
  label(namespace: string, labels: StringMap | undefined): boolean;
}

export function createPolicyIndex(): PolicyIndex {
  const stored = new Map<string, JobPolicy[]>();
  const optedIn = new Map<string, { labels: StringMap; policies: JobPolicy[] }>();

  const storedIn = (namespace: string): JobPolicy[] => stored.get(namespace) ?? [];
  const policiesIn = (namespace: string): JobPolicy[] => optedIn.get(namespace)?.policies ?? storedIn(namespace);

  function label(namespace: string, labels: StringMap | undefined): boolean {
    const before = policiesIn(namespace);
    const shared = storedIn(CLUSTER_WIDE).filter((policy) => selectsNamespace(policy, labels));
    if (labels) optedIn.set(namespace, { labels, policies: [...storedIn(namespace), ...shared] });
    else optedIn.delete(namespace);
    const after = policiesIn(namespace);
    return before.length !== after.length || before.some((policy, index) => policy !== after[index]);
  }

  return {
    in: policiesIn,
    countIn: (namespace) => storedIn(namespace).length,
    label,
    put(policy, exists) {
      const { namespace = CLUSTER_WIDE, name } = policy.metadata;
      const remaining = storedIn(namespace).filter(({ metadata }) => metadata.name !== name);
      if (exists) remaining.push(policy);
      if (remaining.length > 0) stored.set(namespace, remaining);
      else stored.delete(namespace);
      const refresh = (one: string): boolean => label(one, optedIn.get(one)?.labels);
      if (namespace === CLUSTER_WIDE) return [...optedIn.keys()].filter(refresh);
      refresh(namespace);
      return [namespace];
    },
  };
}

import { podLabelsOf, without, type Job, type KubeObject, type StringMap } from '../job/job.js';
import { GENERATED_LABELS } from '../job/names.js';
import { matchesPattern } from '../job/pattern.js';
import { show } from '../job/text.js';

interface Requirement {
  key: string;
  operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
  values?: string[];
}

interface LabelSelector {
  matchLabels?: StringMap;
  matchExpressions?: Requirement[];
}

/** A JobPolicy, or a ClusterJobPolicy. Only the latter has a `namespaceSelector`. */
export interface JobPolicy extends KubeObject {
  spec?: {
    namespaceSelector?: LabelSelector;
    selector?: LabelSelector & { names?: string[] };
    settings?: Record<string, string | boolean | string[] | undefined>;
  };
}

/** A review goes through all the policies of its namespace. This limits new ones: those that are stored all count. */
export const MAX_POLICIES = 500;

export const CLUSTER_POLICY = 'ClusterJobPolicy';

export const isClusterPolicy = ({ kind }: JobPolicy): boolean => kind === CLUSTER_POLICY;

/** How JobRuns and JSON name a policy: `NAME` for a JobPolicy, and `ClusterJobPolicy/NAME`. */
export type PolicyId = string;

export const policyId = (policy: JobPolicy): PolicyId =>
  (isClusterPolicy(policy) ? `${CLUSTER_POLICY}/` : '') + (policy.metadata.name ?? '');

export const isClusterPolicyId = (id: PolicyId): boolean => id.startsWith(`${CLUSTER_POLICY}/`);

/** Such as `JobPolicy a, b; ClusterJobPolicy c`. */
export function describePolicies(ids: readonly PolicyId[]): string {
  const own = ids.filter((id) => !isClusterPolicyId(id));
  const shared = ids.filter(isClusterPolicyId).map((id) => id.slice(CLUSTER_POLICY.length + 1));
  return Object.entries({ JobPolicy: own, [CLUSTER_POLICY]: shared })
    .flatMap(([kind, names]) => (names.length > 0 ? `${kind} ${names.map(show).join(', ')}` : []))
    .join('; ');
}

function meets({ key, operator, values = [] }: Requirement, labels: StringMap): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

function requirementsOf({ matchLabels, matchExpressions }: LabelSelector = {}): Requirement[] {
  const equalities = Object.entries(matchLabels ?? {}).map(([key, value]): Requirement => ({
    key,
    operator: 'In',
    values: [value],
  }));
  return [...equalities, ...(matchExpressions ?? [])];
}

/** The labels of a namespace that decide whether the policy applies there. */
export const namespaceKeysOf = ({ spec }: JobPolicy): string[] =>
  requirementsOf(spec?.namespaceSelector).map(({ key }) => key);

export const selectsNamespace = ({ spec }: JobPolicy, labels: StringMap = {}): boolean =>
  requirementsOf(spec?.namespaceSelector).every((requirement) => meets(requirement, labels));

/** For a namespace of which only these labels are known. */
export const maySelectNamespace = ({ spec }: JobPolicy, known: StringMap): boolean =>
  requirementsOf(spec?.namespaceSelector).every((one) => !Object.hasOwn(known, one.key) || meets(one, known));

export const patternsOf = ({ spec }: JobPolicy): string[] => spec?.selector?.names ?? [];

/** Each of these outweighs all those after it. */
function rankOf(policy: JobPolicy): number {
  const strengths = [
    !isClusterPolicy(policy),
    patternsOf(policy).length > 0,
    requirementsOf(policy.spec?.selector).length > 0,
    namespaceKeysOf(policy).length > 0,
  ];
  return strengths.reduce((rank, has) => rank * 2 + Number(has), 0);
}

/**
 * The policies that select the Job, strongest first, and then in the order of their own names. Takes those that apply
 * in its namespace. Only what is the same before and after admission is matched, so a generated name is not.
 */
export function policiesFor(job: Job, policies: readonly JobPolicy[]): JobPolicy[] {
  if (policies.length === 0) return [];
  const name = job.metadata.generateName || (job.metadata.name ?? '');
  const labels = without({ ...podLabelsOf(job), ...job.metadata.labels }, GENERATED_LABELS);
  const selects = (policy: JobPolicy): boolean =>
    (patternsOf(policy).length === 0 || patternsOf(policy).some((pattern) => matchesPattern(pattern, name))) &&
    requirementsOf(policy.spec?.selector).every((requirement) => meets(requirement, labels));
  return policies
    .filter(selects)
    .map((policy) => ({ policy, rank: rankOf(policy), name: policy.metadata.name ?? '' }))
    .sort((a, b) => b.rank - a.rank || (a.name < b.name ? -1 : 1))
    .map(({ policy }) => policy);
}

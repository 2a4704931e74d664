import { list, tolerating } from '../../cluster/client/api.js';
import { modeOf } from '../../cluster/client/namespaces.js';
import { CLUSTER_JOB_POLICIES, JOB_POLICIES, JOB_RUNS, JOBS } from '../../cluster/client/resources.js';
import { readReleaseHooks } from '../../cluster/deployers/helm-releases.js';
import type { Job } from '../../rules/job/job.js';
import { MODE_LABEL } from '../../rules/job/names.js';
import {
  describePolicies,
  isClusterPolicy,
  policyId,
  selectsNamespace,
  type JobPolicy,
} from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { HIDDEN_POLICIES, readVisiblePolicies, type VisiblePolicies } from '../shared/policies.js';
import { describeUnmatched, selectingNone, UNMATCHED_REMEDY } from '../shared/unmatched.js';
import { orOk, unchecked, warning, type Diagnostic, type Finding, type Subject } from './check.js';
import { readNamespaces } from './namespaces.js';

/** Those of the policies that select nothing in the namespace, and why Helm's hooks could not all be read. */
async function unmatchedIn(
  { api }: Subject,
  namespace: string,
  policies: JobPolicy[],
): Promise<{ unmatched: JobPolicy[]; unread?: string }> {
  const [jobs, runs] = await Promise.all([
    list<Job>(api, { resource: JOBS, namespace }),
    tolerating([404], list<JobRun>(api, { resource: JOB_RUNS, namespace })),
  ]);
  const suspects = selectingNone(policies, jobs, runs);
  if (suspects.length === 0) return { unmatched: [] };
  const { releases, unread } = await readReleaseHooks(api, namespace);
  const hooks = releases.flatMap((release) => release.jobs);
  return { unmatched: selectingNone(suspects, hooks), unread: unread[0] };
}

const findingOn = (policy: JobPolicy, unread: string | undefined): Finding =>
  unread
    ? unchecked(`${describeUnmatched(policy)} that could be read, but ${unread}`)
    : warning(`${describeUnmatched(policy)}, Helm hook or run on record`, UNMATCHED_REMEDY);

/** One Job in any namespace will do for a ClusterJobPolicy, so the search for each ends at the first. */
async function checkAcrossNamespaces(subject: Subject, policies: JobPolicy[]): Promise<Finding[]> {
  const namespaces = (await readNamespaces(subject)).filter((one) => modeOf(one, subject.ownNamespace));
  const idle = policies.filter(
    (policy) => !namespaces.some(({ metadata }) => selectsNamespace(policy, metadata.labels)),
  );
  let open = policies.filter((policy) => !idle.includes(policy));
  let unread: string | undefined;
  for (const { metadata } of namespaces) {
    const here = open.filter((policy) => selectsNamespace(policy, metadata.labels));
    if (here.length === 0) continue;
    const found = await unmatchedIn(subject, metadata.name ?? '', here);
    open = open.filter((policy) => !here.includes(policy) || found.unmatched.includes(policy));
    unread ??= found.unread;
  }
  const remedy = `Check its namespaceSelector against: kubectl get namespaces -l ${MODE_LABEL} --show-labels`;
  return [
    ...idle.map((one) =>
      warning(`${describePolicies([policyId(one)])} selects no namespace that has opted in`, remedy),
    ),
    ...open.map((policy) => findingOn(policy, unread)),
  ];
}

/** A missing CRD is another check's to report. */
async function readAll({ api, namespace }: Subject): Promise<VisiblePolicies> {
  const none = { policies: [], isPartial: false };
  if (namespace) return (await tolerating([404], readVisiblePolicies(api, namespace))) ?? none;
  const lists = [JOB_POLICIES, CLUSTER_JOB_POLICIES].map((resource) =>
    tolerating([404], list<JobPolicy>(api, { resource })),
  );
  return { ...none, policies: (await Promise.all(lists)).flatMap((policies) => policies ?? []) };
}

export const checkJobPolicies: Diagnostic = async (subject) => {
  const { policies, isPartial } = await readAll(subject);
  const [own, shared] = [policies.filter((policy) => !isClusterPolicy(policy)), policies.filter(isClusterPolicy)];
  const problems: Finding[] = [];
  for (const name of new Set(own.map(({ metadata }) => metadata.namespace ?? ''))) {
    const its = own.filter(({ metadata }) => metadata.namespace === name);
    const { unmatched, unread } = await unmatchedIn(subject, name, its);
    problems.push(...unmatched.map((policy) => findingOn(policy, unread)));
  }
  if (!subject.namespace && shared.length > 0) problems.push(...(await checkAcrossNamespaces(subject, shared)));
  const summary = [
    own.length > 0 ? 'every JobPolicy matches a Job' : 'there is no JobPolicy',
    ...(shared.length > 0 ? [`in force: ${describePolicies(shared.map(policyId))}`] : []),
  ];
  return [...orOk(problems, summary.join('; ')), ...(isPartial ? [unchecked(HIDDEN_POLICIES)] : [])];
};

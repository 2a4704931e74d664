/** A policy that selects no Job is most often a misspelt name, and then a Job goes without its setting. */
import type { Job } from '../../rules/job/job.js';
import { show } from '../../rules/job/text.js';
import { patternsOf, policiesFor, policyId, type JobPolicy } from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';

const hasSelector = ({ spec }: JobPolicy): boolean =>
  Object.values<object>({ ...spec?.selector }).some((part) => Object.keys(part).length > 0);

/** Whether it gave a setting to a Job that may be gone, or has a name that such a Job had. */
function selectedOnce(policy: JobPolicy, { spec }: JobRun): boolean {
  const named = (name: string): Job => ({ metadata: { name }, spec: { template: {} } });
  return (
    Boolean(spec.policies?.includes(policyId(policy))) ||
    (patternsOf(policy).length > 0 &&
      [spec.job.name, spec.series].some((name) => policiesFor(named(name), [policy]).length > 0))
  );
}

export function selectingNone(policies: JobPolicy[], jobs: Job[], runs: JobRun[] = []): JobPolicy[] {
  const selects = (policy: JobPolicy, job: Job): boolean => {
    const [its, home] = [policy.metadata.namespace, job.metadata.namespace];
    return (!its || !home || its === home) && policiesFor(job, [policy]).length > 0;
  };
  return policies.filter(
    (policy) =>
      hasSelector(policy) &&
      !jobs.some((job) => selects(policy, job)) &&
      !runs.some((run) => selectedOnce(policy, run)),
  );
}

export function describeUnmatched({ kind = 'JobPolicy', metadata: { namespace, name = '' } }: JobPolicy): string {
  return `${kind} ${show(namespace ? `${namespace}/${name}` : name)} matches no Job`;
}

export const UNMATCHED_REMEDY =
  "Check its selector against the Job's name or generateName and its labels, or delete it";

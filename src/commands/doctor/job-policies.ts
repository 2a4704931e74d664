import { list, tolerating } from '../../cluster/client/api.js';
import { JOB_POLICIES, JOB_RUNS, JOBS } from '../../cluster/client/resources.js';
import { readReleaseHooks } from '../../cluster/deployers/helm-releases.js';
import type { Job } from '../../rules/job/job.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { describeUnmatched, selectingNone, UNMATCHED_REMEDY } from '../shared/unmatched.js';
import { orOk, unchecked, warning, type Diagnostic, type Finding, type Subject } from './check.js';

async function unmatchedIn({ api }: Subject, namespace: string, policies: JobPolicy[]): Promise<Finding[]> {
  const [jobs, runs] = await Promise.all([
    list<Job>(api, { resource: JOBS, namespace }),
    tolerating([404], list<JobRun>(api, { resource: JOB_RUNS, namespace })),
  ]);
  const suspects = selectingNone(policies, jobs, runs);
  if (suspects.length === 0) return [];
  const { releases, unread } = await readReleaseHooks(api, namespace);
  const hooks = releases.flatMap((release) => release.jobs);
  return selectingNone(suspects, hooks).map((policy) =>
    unread[0]
      ? unchecked(`${describeUnmatched(policy)} in sight, but ${unread[0]}`)
      : warning(`${describeUnmatched(policy)}, Helm hook or run on record`, UNMATCHED_REMEDY),
  );
}

export const checkJobPolicies: Diagnostic = async (subject) => {
  const { api, namespace } = subject;
  // A missing CRD is another check's to report.
  const policies = (await tolerating([404], list<JobPolicy>(api, { resource: JOB_POLICIES, namespace }))) ?? [];
  const problems: Finding[] = [];
  for (const name of new Set(policies.map(({ metadata }) => metadata.namespace ?? ''))) {
    const its = policies.filter(({ metadata }) => metadata.namespace === name);
    problems.push(...(await unmatchedIn(subject, name, its)));
  }
  return orOk(problems, policies.length > 0 ? 'every JobPolicy matches a Job' : 'there is no JobPolicy');
};

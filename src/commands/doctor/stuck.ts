/** The check for Jobs whose pods cannot start. */
import { visit } from '../../cluster/client/api.js';
import { JOBS } from '../../cluster/client/resources.js';
import type { StoredJob } from '../../rules/job/job.js';
import { isDecided, isPaused } from '../../rules/job/state.js';
import { planStored, whyLeftAlone } from '../../rules/plan/plan.js';
import { formatDuration } from '../shared/duration.js';
import { findMode } from '../shared/installation.js';
import { findStuck } from '../shared/stuck.js';
import { failed, orOk, type Diagnostic, type Finding } from './check.js';

export const checkStuckJobs: Diagnostic = async ({ api, namespace: scope, ownNamespace, nowMs }) => {
  const unready: StoredJob[] = [];
  await visit<StoredJob>(api, { resource: JOBS, namespace: scope }, (job) => {
    if (!isDecided(job) && !isPaused(job) && !job.status?.ready && !whyLeftAlone(planStored(job, [])))
      unready.push(job);
  });
  const problems: Finding[] = [];
  for (const job of unready) {
    const { namespace, name } = job.metadata;
    const stuck = (await findMode(api, namespace, ownNamespace)) === 'off' ? undefined : await findStuck(api, job);
    if (!stuck) continue;
    const message = `Job ${namespace}/${name} has been stuck for ${formatDuration(nowMs - Date.parse(stuck.since))}`;
    problems.push(failed(`${message}: ${stuck.detail}`, `${stuck.remedy}: ${stuck.command}`));
  }
  return orOk(problems, 'no Job is stuck');
};

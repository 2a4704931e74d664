import { lastDigestOf } from '../checks/revisions.js';
import { deployerOf } from '../deployers/deployers.js';
import type { Deploy } from '../facts/deploy.js';
import { isApplied } from '../job/job.js';
import type { Plan } from '../plan/plan.js';
import type { JobRun } from '../runs/job-run.js';
import type { GroundRule } from './ground.js';

/** Had jobgate not deleted the finished Job, this apply would have found it and done nothing. */
export const isAppliedAgain = ({ spec }: JobRun, { sent }: Plan): boolean =>
  isApplied(sent) && !spec.superseded && Boolean(spec.evicted?.includes(sent.metadata.name ?? ''));

/** An upgrade with the chart and values of the revision before it, which succeeded, or no upgrade at all. */
function isIdle(run: JobRun, { operation, revision: now }: Deploy): boolean {
  if (!now || now.jobThatRan !== undefined || lastDigestOf(run, now) !== now.digest) return false;
  if (operation !== 'upgrade') return operation === 'none';
  const before = now.earlier.find(({ number }) => number === now.revision - 1);
  return ['deployed', 'superseded'].includes(before?.status ?? '') && before?.content?.digest === now.digest;
}

/** A reconciler creates the Job again, and nothing was deployed. */
export const repeat: GroundRule = {
  offeredBy({ sent, origin, settings }) {
    if (deployerOf(origin).reconciles(sent)) return 'a reconciler creates it again, and nothing was deployed';
    return settings.run === 'once' && isApplied(sent) ? 'it is applied again, and nothing has changed' : undefined;
  },
  holds({ run, plan }, deploy) {
    const { sendsMissingJobs, releases } = deployerOf(plan.origin);
    if (!releases) return isAppliedAgain(run, plan);
    if (!sendsMissingJobs) return deploy !== undefined && isIdle(run, deploy);
    // Argo CD and Flux create an unchanged ordinary Job only because it is missing.
    return (
      plan.settings.run !== 'on-deploy' || (deploy?.source !== undefined && deploy.source === run.spec.context?.deploy)
    );
  },
};

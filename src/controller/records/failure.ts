import { podsOf } from '../../cluster/client/jobs.js';
import type { StoredJob } from '../../rules/job/job.js';
import { doesWork, outcomeOf } from '../../rules/job/state.js';
import { failureOf, type Failure, type PodWithStatus } from '../../rules/runs/attempts.js';
import type { ControllerDeps } from '../deps.js';

/** Why a Job failed, from its pods while they last. The outcome is not to wait for them. */
export async function readFailure(deps: ControllerDeps, job: StoredJob): Promise<Failure | undefined> {
  if (outcomeOf(job) !== 'Failed' || !doesWork(job)) return undefined;
  const pods = await podsOf<PodWithStatus>(deps.api, job).catch(() => []);
  return failureOf(job, pods, deps.config().terminationMessages);
}

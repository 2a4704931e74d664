import { podsOf } from '../../cluster/client/jobs.js';
import { readSecretValues, secretsOf } from '../../cluster/facts/secret-values.js';
import type { StoredJob } from '../../rules/job/job.js';
import { doesWork, outcomeOf } from '../../rules/job/state.js';
import { failureOf, lastFailed, type Failure, type PodWithStatus } from '../../rules/runs/attempts.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { keptOutput } from '../../rules/runs/output.js';
import type { ControllerDeps } from '../deps.js';

/** Why a Job failed, from its pods while they last. The outcome is not to wait for them. */
export async function readFailure(deps: ControllerDeps, job: StoredJob, run?: JobRun): Promise<Failure | undefined> {
  if (outcomeOf(job) !== 'Failed' || !doesWork(job)) return undefined;
  const { namespace, uid } = job.metadata;
  const pods = await podsOf<PodWithStatus>(deps.api, job).catch(() => []);
  const failed = lastFailed(pods, deps.view.restarts.lastFailedOf(uid));
  const failure = failureOf(job, pods, failed);
  const { terminationMessages, readSecrets } = deps.config();
  if (!failure.container || !failed?.message || !terminationMessages) return failure;
  if (!readSecrets && secretsOf(failed).length > 0) return failure;
  const values = await readSecretValues(deps.api, namespace, failed, run?.spec.context?.inputs).catch(() => undefined);
  return values ? { ...failure, message: keptOutput(failed.message, values) } : failure;
}

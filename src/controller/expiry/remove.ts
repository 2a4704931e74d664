import { deleteJob } from '../../cluster/client/jobs.js';
import { JOBS } from '../../cluster/client/resources.js';
import { amend } from '../../cluster/ledger/ledger.js';
import type { StoredJob } from '../../rules/job/job.js';
import { outcomeOf } from '../../rules/job/state.js';
import { expiryOf } from '../../rules/plan/expiry.js';
import { type JobRun } from '../../rules/runs/job-run.js';
import { outlivingJob, replaced, tiedTo } from '../../rules/runs/transitions.js';
import { requestOf } from '../../rules/runs/tokens.js';
import type { ControllerDeps } from '../deps.js';
import type { Recorder } from '../records/recorder.js';

/** The Job is about to go, and not by a person's wish, so its run is not to be forgotten with it. */
export async function keepRunOf(
  { ledger }: Pick<ControllerDeps, 'ledger'>,
  job: StoredJob,
  runName: string | undefined,
  change = (run: JobRun): JobRun | undefined => outlivingJob(run, job, false),
): Promise<JobRun | undefined> {
  const run = runName ? await ledger.get(job.metadata.namespace, runName) : undefined;
  return amend(ledger, run, change);
}

/** Undoes `keepRunOf`, for a Job that did not go after all. */
export async function tieRunTo({ ledger }: ControllerDeps, job: StoredJob, run: JobRun | undefined): Promise<void> {
  await amend(ledger, run, (now) => tiedTo(now, job));
}

/** jobgate's own deletions skip its webhook, so the outcome is taken here. */
async function removeJob(
  deps: ControllerDeps,
  recorder: Recorder,
  job: StoredJob,
  change: (run: JobRun) => JobRun | undefined,
): Promise<void> {
  const kept = await keepRunOf(deps, job, await recorder.observe(job, 'enforce'), change);
  try {
    // A Job that is replaced because it never started may have been released just now.
    await deleteJob(deps.api, job, { ifUnchanged: !outcomeOf(job) && requestOf(job) === undefined });
  } catch (error) {
    await tieRunTo(deps, job, kept);
    throw error;
  }
}

export const removeForReplacement = (deps: ControllerDeps, recorder: Recorder, job: StoredJob): Promise<void> =>
  removeJob(deps, recorder, job, (run) => replaced(run, job, deps.nowMs()));

/** Deletes a Job that is past its TTL or is to run again, and says why. */
export async function expire(deps: ControllerDeps, recorder: Recorder, job: StoredJob, why: string): Promise<void> {
  await removeJob(deps, recorder, job, (run) => outlivingJob(run, job, expiryOf(job)?.job === 'age'));
  deps.log.info({ namespace: job.metadata.namespace, job: job.metadata.name }, `deleted: ${why}`);
  deps.events.emit(JOBS, job, 'Expired', `deleted: ${why}`);
}

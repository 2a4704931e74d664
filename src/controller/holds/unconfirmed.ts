import { deleteJob } from '../../cluster/client/jobs.js';
import { JOBS } from '../../cluster/client/resources.js';
import { UNCONFIRMED_REASON } from '../../rules/edits/unconfirmed.js';
import type { StoredJob } from '../../rules/job/job.js';
import { againIn, DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';

/** For an update that was admitted just in time, and has yet to be stored. */
const GRACE_MS = 2000;

/** A Job that jobgate created is deleted unless its caller's update confirms it. That update brings it back here. */
export async function awaitConfirmation(deps: ControllerDeps, job: StoredJob, byMs: number): Promise<Next> {
  const leftMs = byMs + GRACE_MS - deps.nowMs();
  if (leftMs > 0) return againIn(leftMs);
  await deleteJob(deps.api, job);
  deps.log.warn({ namespace: job.metadata.namespace, job: job.metadata.name }, `deleted: ${UNCONFIRMED_REASON}`);
  deps.events.emit(JOBS, job, 'Unconfirmed', `deleted: ${UNCONFIRMED_REASON}`);
  return DONE;
}

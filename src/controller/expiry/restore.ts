import type { KubeApi } from '../../cluster/client/api.js';
import { changeJob, endHold } from '../../cluster/client/jobs.js';
import type { Ledger } from '../../cluster/ledger/ledger.js';
import { restoreTtlChange } from '../../rules/edits/ttl.js';
import type { StoredJob } from '../../rules/job/job.js';
import { recordNameOf } from '../../rules/plan/stamp.js';
import { isPastTtl } from '../../rules/plan/expiry.js';
import { keepRunOf } from './remove.js';

/**
 * Leaves the Job to the TTL controller. A Job that is past its TTL then goes at once, which is nobody's request to run
 * it again, so its run stays on record. jobgate may not see who deletes a younger Job, so that run goes with its Job.
 */
export async function restoreTtl(deps: { api: KubeApi; ledger: Ledger }, job: StoredJob): Promise<void> {
  const { api } = deps;
  if (isPastTtl(job, api.nowMs())) await keepRunOf(deps, job, recordNameOf(job));
  const restored = await changeJob(api, job, restoreTtlChange(job));
  // With no change, this only hands the field back to the Job's sender.
  if (restored) await endHold(api, restored, undefined);
}

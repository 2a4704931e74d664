/** Creates the Job, in place of the finished one if that is still there. */
import { hasStatus, tolerating, type KubeApi } from '../../cluster/client/api.js';
import { deleteJob, restoreOwners } from '../../cluster/client/jobs.js';
import { JOBS } from '../../cluster/client/resources.js';
import type { StoredJob } from '../../rules/job/job.js';
import { REQUEST_ANNOTATION } from '../../rules/job/names.js';
import { messageOf, UserError } from '../../runtime/errors.js';
import type { Cluster } from '../shared/connect.js';
import type { RerunSource } from './source.js';

/** The mark keeps the deletion from forgetting the run. On a Job that stays, it would do the same to a person's. */
async function deleteMarked(api: KubeApi, live: StoredJob): Promise<void> {
  const { namespace, name, uid, annotations } = live.metadata;
  const mark = (value: string | null): Promise<unknown> => {
    const body = { metadata: { uid, annotations: { [REQUEST_ANNOTATION]: value } } };
    return tolerating([404], api.send({ method: 'PATCH', resource: JOBS, namespace, name, body }));
  };
  await mark(uid);
  try {
    await deleteJob(api, live);
  } catch (error) {
    await mark(annotations?.[REQUEST_ANNOTATION] ?? null).catch(() => undefined);
    throw error;
  }
}

export async function start(
  { api, namespace }: Cluster,
  { job, plan, live, fieldManager }: RerunSource,
): Promise<StoredJob> {
  const create = (): Promise<StoredJob> =>
    api.send({ method: 'POST', resource: JOBS, namespace, query: { fieldManager }, body: job });
  if (!live) return create();
  const { name } = live.metadata;
  await deleteMarked(api, live);
  const created = await create().catch((error) => {
    if (hasStatus(error, 409))
      throw new UserError(`someone else sent Job ${name} just now. Try again when it has finished`);
    const remedy = `To run it: jobgate forget ${plan.series} -n ${namespace}, then deploy`;
    throw new UserError(`Job ${name} was deleted, but could not be created again: ${messageOf(error)}. ${remedy}`);
  });
  await restoreOwners(api, created, live);
  return created;
}

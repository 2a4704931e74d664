/** Creates the Job, in place of the finished one if that is still there. At each step it gives way to a deploy. */
import { hasStatus, type KubeApi } from '../../cluster/client/api.js';
import { deleteJob, restoreOwners } from '../../cluster/client/jobs.js';
import { JOBS } from '../../cluster/client/resources.js';
import { writesTemplate } from '../../rules/edits/owned-fields.js';
import { helmDeletePoliciesOf, helmEventsOf } from '../../rules/job/hooks.js';
import type { StoredJob } from '../../rules/job/job.js';
import { REQUEST_ANNOTATION } from '../../rules/job/names.js';
import { show } from '../../rules/job/text.js';
import { messageOf, UserError } from '../../runtime/errors.js';
import type { Cluster } from '../shared/connect.js';
import type { FindDeploy } from './deploys.js';
import type { RerunSource } from './source.js';

export const overtakenBySomeone = (name = ''): UserError =>
  new UserError(`someone else deleted or created Job ${name} just now. Try again when they are done`);

const overtakenByHelm = (release: string): UserError =>
  new UserError(
    `Helm began to change release ${show(release)} just now, and goes first. Try again when helm status shows that it is done`,
  );

/** The mark keeps the deletion from forgetting the run. On a Job that stays, it would do the same to a person's. */
async function deleteMarked(api: KubeApi, live: StoredJob, giveWay: () => Promise<void>): Promise<void> {
  const { namespace, name, uid, annotations } = live.metadata;
  const target = { resource: JOBS, namespace, name };
  const mark = (value: string | null): Promise<unknown> =>
    api.send({ method: 'PATCH', ...target, body: { metadata: { uid, annotations: { [REQUEST_ANNOTATION]: value } } } });
  try {
    await mark(uid);
    await giveWay();
    // Unlike deleteJob, this fails if the Job is gone: whoever deleted it is about to create it.
    await api.send({ method: 'DELETE', ...target, body: { preconditions: { uid }, propagationPolicy: 'Background' } });
  } catch (error) {
    await mark(annotations?.[REQUEST_ANNOTATION] ?? null).catch(() => undefined);
    // A patch that meets another Job of this name gets 422, for changing its UID.
    throw hasStatus(error, 404, 409, 422) ? overtakenBySomeone(name) : error;
  }
}

/** Whether the Job's deployer may apply onto it server-side, which would conflict with the fields of a plain create. */
function meetsApply({ job, live }: RerunSource): boolean {
  if (live) return live.metadata.managedFields?.find(writesTemplate)?.operation === 'Apply';
  return job.metadata.name !== undefined && !helmDeletePoliciesOf(job).includes('before-hook-creation');
}

function create({ api, namespace }: Cluster, source: RerunSource): Promise<StoredJob> {
  const { job, fieldManager } = source;
  const request = { resource: JOBS, namespace, query: { fieldManager } };
  if (!meetsApply(source)) return api.send({ method: 'POST', ...request, body: job });
  // With a resource version that no Job has, an apply can create a Job but cannot change anyone else's.
  const body = { ...job, metadata: { ...job.metadata, resourceVersion: '1' } };
  return api.send({ method: 'PATCH', ...request, name: job.metadata.name, body, serverSideApply: true });
}

export async function start(cluster: Cluster, source: RerunSource, findDeploy: FindDeploy): Promise<StoredJob> {
  const { api, namespace } = cluster;
  const { job, plan, live } = source;
  const { name } = job.metadata;
  async function giveWay(): Promise<void> {
    const release = await findDeploy(source);
    if (release) throw overtakenByHelm(release);
  }

  if (live) await deleteMarked(api, live, giveWay);
  const created = await giveWay()
    .then(() => create(cluster, source))
    .catch((error) => {
      if (hasStatus(error, 409)) throw overtakenBySomeone(name);
      if (!live || error instanceof UserError) throw error;
      const remedy = `To run it: jobgate forget ${plan.series} -n ${namespace}, then deploy`;
      throw new UserError(`Job ${name} was deleted, but could not be created again: ${messageOf(error)}. ${remedy}`);
    });
  // Helm deletes a hook and waits until no Job has its name. It needs any other Job to stay.
  const release = helmEventsOf(job).length > 0 ? await findDeploy(source) : undefined;
  if (release) {
    await deleteJob(api, created);
    throw overtakenByHelm(release);
  }
  if (live) await restoreOwners(api, created, live);
  return created;
}

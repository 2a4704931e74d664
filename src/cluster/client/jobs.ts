import { disownChange, ownsRestoredField, parallelismAfterHold, type JobChange } from '../../rules/edits/hold.js';
import { ownersRestored } from '../../rules/edits/owned-fields.js';
import { controllerOf, type Job, type JobStatus, type KubeObject, type StoredJob } from '../../rules/job/job.js';
import { isDecided } from '../../rules/job/state.js';
import { ApiError, find, hasStatus, onFresh, tolerating, visit, type KubeApi } from './api.js';
import { JOBS, PODS } from './resources.js';

export function findJob(api: KubeApi, namespace: string, name: string): Promise<StoredJob | undefined> {
  return find(api, { resource: JOBS, namespace, name });
}

/** The Job with this UID. Another of the same name is another Job. */
export async function refetchJob(
  api: KubeApi,
  { namespace, name, uid }: { namespace: string; name: string; uid: string },
): Promise<StoredJob | undefined> {
  const job = await findJob(api, namespace, name);
  return job?.metadata.uid === uid ? job : undefined;
}

/** Nothing differs but the progress that the Job controller reports. */
export function isSameBut(progressed: StoredJob, job: StoredJob): boolean {
  const essence = (of: StoredJob): string => {
    const { labels, annotations, deletionTimestamp } = of.metadata;
    return JSON.stringify([of.spec, labels, annotations, deletionTimestamp, isDecided(of)]);
  };
  return essence(progressed) === essence(job);
}

/**
 * Patches the Job only if it is still as it was read, so that a verdict never lands on a Job that someone else has
 * released. Fails with 409 otherwise. Resolves to undefined if the Job is gone.
 */
function patchUnchanged(
  api: KubeApi,
  job: StoredJob,
  subresource: string | undefined,
  patchOf: (current: StoredJob) => JobChange & { status?: JobStatus },
): Promise<StoredJob | undefined> {
  const { namespace, name } = job.metadata;
  async function reread(): Promise<StoredJob | undefined> {
    const current = await refetchJob(api, job.metadata);
    if (current && !isSameBut(current, job)) throw new ApiError(409, `Job ${name} has changed`);
    return current;
  }
  return onFresh(job, reread, (current) => {
    const patch = patchOf(current);
    const body = { ...patch, metadata: { ...patch.metadata, resourceVersion: current.metadata.resourceVersion } };
    return tolerating(
      [404],
      api.send<StoredJob>({ method: 'PATCH', resource: JOBS, namespace, name, subresource, body }),
    );
  });
}

export function changeJob(api: KubeApi, job: StoredJob, change: JobChange): Promise<StoredJob | undefined> {
  return patchUnchanged(api, job, undefined, () => change);
}

/** Newer API servers demand `SuccessCriteriaMet` before `Complete`. 1.30 refuses it unless there is a success policy. */
export async function writeStatus(
  api: KubeApi,
  job: StoredJob,
  statusOf: (current: StoredJob) => JobStatus,
): Promise<StoredJob | undefined> {
  try {
    return await patchUnchanged(api, job, 'status', (current) => ({ status: statusOf(current) }));
  } catch (error) {
    if (!hasStatus(error, 422)) throw error;
    return patchUnchanged(api, job, 'status', (current) => {
      const status = statusOf(current);
      return {
        status: { ...status, conditions: status.conditions?.filter(({ type }) => type !== 'SuccessCriteriaMet') },
      };
    });
  }
}

/** Makes a change that ends a hold. `onEnded` is called once it has, and `held` is the Job as it was while held. */
export async function endHold(
  api: KubeApi,
  job: StoredJob,
  change: JobChange | undefined,
  { held = job, onEnded }: { held?: StoredJob; onEnded?: () => void } = {},
): Promise<void> {
  let released = change ? await changeJob(api, job, change) : job;
  if (!released) return;
  onEnded?.();
  const parallelism = parallelismAfterHold(job) ?? released.spec.parallelism;
  if (change && parallelism !== released.spec.parallelism)
    released = await changeJob(api, released, { spec: { parallelism } });
  if (released && ownsRestoredField(released))
    await patchUnchanged(api, released, undefined, (current) => disownChange(current, held));
}

/** Gives a Job that was made in the place of `original` the field managers of that one. */
export async function restoreOwners(api: KubeApi, job: StoredJob, original: Job): Promise<void> {
  const { namespace, name } = job.metadata;
  await onFresh(
    job,
    () => refetchJob(api, job.metadata),
    async (current) => {
      const metadata = {
        managedFields: ownersRestored(current, original),
        resourceVersion: current.metadata.resourceVersion,
      };
      if (metadata.managedFields)
        await api.send({ method: 'PATCH', resource: JOBS, namespace, name, body: { metadata } });
    },
  );
}

/** Without a propagation policy, a Job's pods would be orphaned. `ifUnchanged` fails with 409 if the Job has changed. */
export async function deleteJob(
  api: KubeApi,
  job: StoredJob,
  { dryRun = false, ifUnchanged = false } = {},
): Promise<void> {
  const { namespace, name, uid, resourceVersion } = job.metadata;
  const preconditions = ifUnchanged ? { uid, resourceVersion } : { uid };
  // With a body, the API server takes no option from the query.
  const body = { preconditions, propagationPolicy: 'Background', dryRun: dryRun ? ['All'] : undefined };
  await tolerating(
    ifUnchanged ? [404] : [404, 409],
    api.send({ method: 'DELETE', resource: JOBS, namespace, name, body }),
  );
}

export async function podsOf<T extends KubeObject>(api: KubeApi, job: StoredJob, metadataOnly = false): Promise<T[]> {
  const { namespace, uid } = job.metadata;
  // A selector of the sender's own may match anyone's pods, so ownership decides.
  const labelSelector = job.spec.manualSelector ? undefined : `batch.kubernetes.io/controller-uid=${uid}`;
  const pods: T[] = [];
  await visit<T>(api, { resource: PODS, namespace, labelSelector, metadataOnly }, (pod) => {
    if (controllerOf(pod)?.uid === uid) pods.push(pod);
  });
  return pods;
}

export async function deletePodsOf(api: KubeApi, job: StoredJob): Promise<void> {
  const { namespace } = job.metadata;
  for (const { metadata } of await podsOf(api, job, true)) {
    const body = { preconditions: { uid: metadata.uid } };
    await tolerating(
      [404, 409],
      api.send({ method: 'DELETE', resource: PODS, namespace, name: metadata.name, body, metadataOnly: true }),
    );
  }
}

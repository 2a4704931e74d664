/** The RolloutRecord of a namespace, and the controllers that it names. */
import { controllerOf, type KubeObject, type StringMap } from '../../rules/job/job.js';
import type { Revision } from '../../rules/pods/revision.js';
import type { Trigger } from '../../rules/prerequisites/kind.js';
import { currencyOf, keepsOldPods, type Currency, type PodController } from '../../rules/questions/let-through.js';
import { find, tolerating, type KubeApi, type Resource } from './api.js';
import type { PodIdentity } from './pods.js';
import { CONTEXT_RESOURCES, JOBS, REPLICA_SETS, ROLLOUT_RECORDS } from './resources.js';

/** The chart's policy jobgate-pods-while-down reads the record by this name. */
export const RECORD_NAME = 'jobgate';

export interface RolloutRecord extends KubeObject {
  spec: { revisions: Revision[] };
}

export const findRecord = (api: KubeApi, namespace: string): Promise<RolloutRecord | undefined> =>
  find(api, { resource: ROLLOUT_RECORDS, namespace, name: RECORD_NAME });

/** A compare-and-swap against `old`, which fails with 409 when it loses. */
export function saveRecord(
  api: KubeApi,
  namespace: string,
  old: RolloutRecord | undefined,
  revisions: Revision[],
): Promise<RolloutRecord> {
  const metadata = old?.metadata ?? { name: RECORD_NAME };
  const body = { apiVersion: 'jobgate.dev/v1', kind: ROLLOUT_RECORDS.kind, metadata, spec: { revisions } };
  const request = { resource: ROLLOUT_RECORDS, namespace, body };
  return api.send(old ? { ...request, method: 'PUT', name: RECORD_NAME } : { ...request, method: 'POST' });
}

export async function deleteRecord(api: KubeApi, namespace: string): Promise<void> {
  await tolerating([404], api.send({ method: 'DELETE', resource: ROLLOUT_RECORDS, namespace, name: RECORD_NAME }));
}

const CONTROLLERS = [REPLICA_SETS, CONTEXT_RESOURCES.StatefulSet, CONTEXT_RESOURCES.DaemonSet, JOBS];

/** Undefined for a kind that jobgate may not read. */
export const resourceOfController = ({ controller: { apiVersion, kind } }: Revision): Resource | undefined =>
  CONTROLLERS.find((one) => one.kind === kind && one.root === `/apis/${apiVersion}`);

export async function findController(
  api: KubeApi,
  namespace: string,
  revision: Revision,
): Promise<PodController | undefined> {
  const resource = resourceOfController(revision);
  return resource && find(api, { resource, namespace, name: revision.controller.name });
}

/** `trigger` is the workload, whose change may change the answer. */
export async function readCurrency(
  api: KubeApi,
  pod: PodIdentity & { labels: StringMap },
  revision: Revision,
): Promise<{ currency: Currency; trigger?: Trigger }> {
  const { namespace } = pod;
  const object = await findController(api, namespace, revision);
  const owner = object && revision.controller.kind === REPLICA_SETS.kind ? controllerOf(object) : undefined;
  const ofOwner = owner?.kind === 'Deployment' && {
    resource: CONTEXT_RESOURCES.Deployment,
    namespace,
    name: owner.name,
  };
  const deployment = ofOwner ? await find<PodController>(api, ofOwner) : undefined;
  const resource = keepsOldPods(revision) ? resourceOfController(revision) : undefined;
  const trigger = ofOwner || (resource && { resource, namespace, name: revision.controller.name });
  return { currency: currencyOf(pod, revision, object, deployment), trigger };
}

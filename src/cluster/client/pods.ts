import { POD_GATE } from '../../rules/job/names.js';
import { gateIndexOf, isGated, type StoredPod } from '../../rules/pods/pod.js';
import { retry } from '../../runtime/retry.js';
import { find, hasStatus, tolerating, visit, type KubeApi } from './api.js';
import { PODS } from './resources.js';

export interface PodIdentity {
  namespace: string;
  name: string;
  uid: string;
}

/** A JSON Patch whose test fails gets 422. */
const ON_CHANGE = { attempts: 3, pauseMs: (error: unknown) => (hasStatus(error, 409, 422) ? 0 : undefined) };

export async function refetchPod(api: KubeApi, { namespace, name, uid }: PodIdentity): Promise<StoredPod | undefined> {
  const pod = await find<StoredPod>(api, { resource: PODS, namespace, name });
  return pod?.metadata.uid === uid ? pod : undefined;
}

/** Not by label, which may have been taken off a pod that is still gated. */
export async function listGatedPods(api: KubeApi, namespace?: string): Promise<StoredPod[]> {
  const pods: StoredPod[] = [];
  await visit<StoredPod>(api, { resource: PODS, namespace, fieldSelector: 'spec.nodeName=' }, (pod) => {
    if (!isGated(pod)) return;
    const containers = pod.spec?.containers?.map(({ name, image }) => ({ name, image }));
    pods.push({ metadata: pod.metadata, spec: { containers, schedulingGates: pod.spec?.schedulingGates } });
  });
  return pods;
}

/** Resolves to whether this call removed jobgate's gate. `lastIndex` is where it was last seen among the pod's gates. */
export function removeGate(api: KubeApi, identity: PodIdentity, lastIndex: number | undefined): Promise<boolean> {
  const { namespace, name, uid } = identity;
  return retry(ON_CHANGE, async (attempt) => {
    const index = attempt === 1 ? lastIndex : await refetchPod(api, identity).then((pod) => pod && gateIndexOf(pod));
    if (index === undefined) return false;
    const path = `/spec/schedulingGates/${index}`;
    const body = [
      { op: 'test', path: '/metadata/uid', value: uid },
      { op: 'test', path: `${path}/name`, value: POD_GATE },
      { op: 'remove', path },
    ];
    return (
      (await tolerating([404], api.send({ method: 'PATCH', resource: PODS, namespace, name, body }))) !== undefined
    );
  });
}

/** Resolves to whether this call deleted the pod. The policy jobgate-confine refuses that once its gate is off. */
export async function deleteGatedPod(api: KubeApi, { namespace, name, uid }: PodIdentity): Promise<boolean> {
  const body = { preconditions: { uid } };
  return (
    (await tolerating([404, 409], api.send({ method: 'DELETE', resource: PODS, namespace, name, body }))) !== undefined
  );
}

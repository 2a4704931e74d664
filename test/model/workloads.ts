/** Stands in for the controllers of a Deployment and a StatefulSet with one replica, whose pods are ready once started. */
import { CONTEXT_RESOURCES, PODS, REPLICA_SETS } from '../../src/cluster/client/resources.js';
import type { Cluster } from '../fixtures/cluster/cluster.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import type { Store, Stored } from '../fixtures/cluster/store.js';

export const RESTARTED_AT = 'kubectl.kubernetes.io/restartedAt';
export const isGated = (pod: Stored) => pod.spec.schedulingGates?.length > 0;

const hashOf = ({ metadata: { annotations } }: Stored) => `${annotations.release}-${annotations[RESTARTED_AT] ?? ''}`;
const ownerOf = (kind: string, { metadata: { name, uid } }: Stored) => ({
  apiVersion: 'apps/v1',
  kind,
  name,
  uid,
  controller: true,
});

/** Returns one pass of the controller of the workload `app`. */
export function createWorkloadController(
  store: Store,
  cluster: Cluster,
  kind: 'Deployment' | 'StatefulSet',
  onRefused: (pod: Stored) => void,
) {
  const resource = CONTEXT_RESOURCES[kind];
  const label = kind === 'Deployment' ? 'pod-template-hash' : 'controller-revision-hash';
  const podOf = (hash: string) => store.all('pods').find(({ metadata }) => metadata.labels[label] === hash);
  const remove = (pod?: Stored) => pod && cluster.write('DELETE', PODS, pod.metadata.name);

  /** As the policy jobgate-pods-while-down has it. */
  async function create(name: string, { metadata, spec }: Stored, owner: Stored) {
    const hash = hashOf({ metadata });
    const body = {
      metadata: { ...metadata, name, labels: { ...metadata.labels, [label]: hash }, ownerReferences: [owner] },
      spec,
    };
    const { pod, isReviewed } = await cluster.replicas.reviewPod(body);
    const listed = store.get('rolloutrecords', NAMESPACE, 'jobgate')?.spec.revisions ?? [];
    if (isReviewed || listed.some(({ key }) => key === `${owner.uid} ${hash}`))
      cluster.write('POST', PODS, undefined, pod);
    else onRefused(pod);
  }

  async function syncDeployment(deployment: Stored) {
    const { template } = deployment.spec;
    const name = `app-${hashOf(template)}`;
    const scale = (set: string, replicas: number) =>
      store.get('replicasets', NAMESPACE, set)!.spec.replicas !== replicas &&
      cluster.write('PATCH', REPLICA_SETS, set, { spec: { replicas } });
    const metadata = { name, ownerReferences: [ownerOf(kind, deployment)] };
    if (!store.get('replicasets', NAMESPACE, name))
      cluster.write('POST', REPLICA_SETS, undefined, { metadata, spec: { template } });
    scale(name, 1);
    const serves = (set: Stored) => podOf(hashOf(set.spec.template)) && !isGated(podOf(hashOf(set.spec.template))!);
    const old = store.all('replicasets').filter((set) => set.metadata.name !== name && set.spec.replicas > 0);
    // With maxUnavailable: 0, one old pod stays until the new one is ready, even if that old pod is gated.
    const stays = serves(deployment) ? undefined : (old.find(serves) ?? old[0]);
    for (const set of old) if (set !== stays) scale(set.metadata.name, 0);
    for (const set of store.all('replicasets')) {
      const pod = podOf(hashOf(set.spec.template));
      if (set.spec.replicas === 0) remove(pod);
      else if (!pod) await create(set.metadata.name, set.spec.template, ownerOf('ReplicaSet', set));
    }
  }

  async function syncStatefulSet(set: Stored) {
    const { template } = set.spec;
    const [updateRevision, pod] = [hashOf(template), store.get('pods', NAMESPACE, 'app-0')];
    const status = { updateRevision, observedGeneration: set.metadata.generation };
    if (set.status?.observedGeneration !== status.observedGeneration)
      store.handle(
        { method: 'PATCH', resource, namespace: NAMESPACE, name: 'app', subresource: 'status', body: { status } },
        'controller',
      );
    if (!pod) await create('app-0', template, ownerOf(kind, set));
    // It does not replace a pod that has never been ready.
    else if (!isGated(pod) && pod.metadata.labels[label] !== updateRevision) remove(pod);
  }

  return async () => {
    const workload = store.get(resource.plural, NAMESPACE, 'app');
    if (workload) await (kind === 'Deployment' ? syncDeployment : syncStatefulSet)(workload);
  };
}

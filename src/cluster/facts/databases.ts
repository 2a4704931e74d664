import {
  databasesAmong,
  hasClaims,
  holderOfPod,
  holderOfWorkload,
  storageOf,
  type Database,
  type Holder,
  type Storage,
} from '../../rules/facts/databases.js';
import { visit, type KubeApi } from '../client/api.js';
import { CONTEXT_RESOURCES, PODS } from '../client/resources.js';

/** Workloads are read as well as pods, because one that was just applied has no pod yet. */
export async function readDatabases(api: KubeApi, namespace: string): Promise<Database[]> {
  const holders: Holder[] = [];
  const keep = (holder: Holder | undefined): void => void (holder && holders.push(holder));
  await Promise.all([
    ...[CONTEXT_RESOURCES.StatefulSet, CONTEXT_RESOURCES.Deployment].map((resource) =>
      visit(api, { resource, namespace }, (workload) => keep(holderOfWorkload(resource.kind, workload))),
    ),
    visit(api, { resource: PODS, namespace, fieldSelector: 'spec.restartPolicy=Always' }, (pod) =>
      keep(holderOfPod(pod)),
    ),
  ]);
  const claims: Storage[] = [];
  const resource = CONTEXT_RESOURCES.PersistentVolumeClaim;
  if (holders.some(hasClaims))
    await visit(api, { resource, namespace, metadataOnly: true }, (claim) =>
      claims.push(storageOf(resource.kind, claim)),
    );
  return databasesAmong(holders, claims);
}

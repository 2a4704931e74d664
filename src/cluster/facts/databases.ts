import {
  claimsOf,
  databasesAmong,
  hasClaims,
  holderOfPod,
  holderOfWorkload,
  storageOf,
  type Database,
  type Holder,
  type Storage,
} from '../../rules/facts/databases.js';
import type { Job } from '../../rules/job/job.js';
import { hasEnded } from '../../rules/pods/pod.js';
import { visit, type KubeApi } from '../client/api.js';
import { CONTEXT_RESOURCES, PODS } from '../client/resources.js';

/** Workloads are read as well as pods, because one that was just applied has no pod yet. */
export async function readDatabases(api: KubeApi, namespace: string, job: Job): Promise<Database[]> {
  const holders: Holder[] = [];
  const keep = (holder: Holder | undefined): void => void (holder && holders.push(holder));
  await Promise.all([
    ...[CONTEXT_RESOURCES.StatefulSet, CONTEXT_RESOURCES.Deployment].map((resource) =>
      visit(api, { resource, namespace }, (workload) => keep(holderOfWorkload(resource.kind, workload))),
    ),
    // An evicted pod stays in the API, while its storage is gone.
    visit(api, { resource: PODS, namespace, fieldSelector: 'spec.restartPolicy=Always' }, (pod) =>
      keep(hasEnded(pod) ? undefined : holderOfPod(pod)),
    ),
  ]);
  const claims: Storage[] = [];
  const resource = CONTEXT_RESOURCES.PersistentVolumeClaim;
  const mounted = claimsOf(job.spec.template.spec);
  if (holders.some(hasClaims) || mounted.length > 0)
    await visit(api, { resource, namespace, metadataOnly: true }, (claim) =>
      claims.push(storageOf(resource.kind, claim)),
    );
  // A Job that mounts a claim may keep its work there, as with SQLite.
  const own = claims
    .filter(({ name }) => mounted.includes(name))
    .map((storage) => ({ workload: `persistentvolumeclaim/${storage.name}`, onClaims: true, storage }));
  return [...databasesAmong(holders, claims), ...own];
}

/** Finds the databases of a namespace, and the storage that holds their data. */
import type { V1Pod, V1StatefulSet } from '@kubernetes/client-node';
import { repositoryOf } from '../job/image.js';
import { controllerOf, type KubeObject, type PodSpec, type Raw } from '../job/job.js';
import { workloadOf } from '../pods/pod.js';

/** By the last part of the image's repository. A cache holds nothing that a migration made. */
const DATABASE_IMAGE =
  /^(postgres(ql)?(-repmgr|-\d+)?|postgis|pgvector|timescaledb(-ha)?|spilo-\d+|crunchy-postgres|mysql(-server|-\d+)?|mariadb(-galera|-\d+)?|percona(-server(-mongodb)?|-xtradb-cluster)?|mongo(db(-community-server|-sharded)?)?|cockroach|yugabyte|cassandra|scylla|clickhouse(-server)?|couchdb|neo4j|arangodb|influxdb|elasticsearch|opensearch|oracle-(xe|free))$/;

/** A Deployment or a StatefulSet. */
export type Workload = KubeObject & Partial<Pick<Raw<V1StatefulSet>, 'spec' | 'status'>>;

/** A workload, or one pod, that keeps data. */
export interface Holder {
  /** As KIND/NAME. A pod goes by its workload. */
  workload: string;
  object: Storage;
  isPod: boolean;
  /** It has asked for pods, and its controller has seen that. */
  expectsPods: boolean;
  claims: string[];
  /** A StatefulSet's claims are named one of these and a number. */
  claimPrefixes: string[];
}

export interface Storage {
  kind: string;
  name: string;
  createdAt: string;
  resourceVersion: string;
}

export interface Database {
  workload: string;
  onClaims: boolean;
  /** Its oldest claim or, with no claim, its oldest pod. Absent if it should have one and has none. */
  storage?: Storage;
}

export const storageOf = (kind: string, { metadata }: KubeObject): Storage => ({
  kind,
  name: metadata.name ?? '',
  createdAt: metadata.creationTimestamp ?? '',
  resourceVersion: metadata.resourceVersion ?? '',
});

/** Init containers do not count: they often use a database's image as its client. */
const runsDatabase = (pod: PodSpec | undefined): boolean =>
  (pod?.containers ?? []).some(({ image = '' }) => {
    const repository = repositoryOf(image);
    return DATABASE_IMAGE.test(repository.split('/').at(-1)!) || repository.endsWith('mssql/server');
  });

export const claimsOf = (pod: PodSpec | undefined): string[] =>
  (pod?.volumes ?? []).flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []);

export function holderOfWorkload(kind: string, workload: Workload): Holder | undefined {
  const { metadata, spec, status } = workload;
  const claimPrefixes = (spec?.volumeClaimTemplates ?? []).map((claim) => `${claim.metadata?.name}-${metadata.name}-`);
  const claims = claimsOf(spec?.template?.spec);
  const hasClaims = kind === 'StatefulSet' && claims.length + claimPrefixes.length > 0;
  if (!hasClaims && !runsDatabase(spec?.template?.spec)) return undefined;
  const expectsPods = spec?.replicas !== 0 && Boolean(status?.observedGeneration);
  const name = `${kind.toLowerCase()}/${metadata.name}`;
  return { workload: name, object: storageOf(kind, workload), isPod: false, expectsPods, claims, claimPrefixes };
}

/** The pod of a Job, or one that is not meant to stay, uses a database's image as its client. */
export function holderOfPod(pod: KubeObject & Pick<Raw<V1Pod>, 'spec'>): Holder | undefined {
  const isTask = controllerOf(pod)?.kind === 'Job' || (pod.spec?.restartPolicy ?? 'Always') !== 'Always';
  if (isTask || pod.metadata.deletionTimestamp || !runsDatabase(pod.spec)) return undefined;
  const [workload, object] = [workloadOf(pod), storageOf('Pod', pod)];
  return { workload, object, isPod: true, expectsPods: false, claims: claimsOf(pod.spec), claimPrefixes: [] };
}

export const hasClaims = ({ claims, claimPrefixes }: Holder): boolean => claims.length + claimPrefixes.length > 0;

const mounts = ({ claims, claimPrefixes }: Holder, name: string): boolean =>
  claims.includes(name) || claimPrefixes.includes(name.replace(/\d+$/, ''));

export function databasesAmong(holders: readonly Holder[], claims: readonly Storage[]): Database[] {
  const byWorkload = new Map<string, Holder[]>();
  for (const holder of holders) byWorkload.set(holder.workload, [...(byWorkload.get(holder.workload) ?? []), holder]);
  return [...byWorkload].map(([workload, group]) => {
    const onClaims = group.some(hasClaims);
    const stores = onClaims
      ? claims.filter(({ name }) => group.some((holder) => mounts(holder, name)))
      : group.flatMap(({ isPod, object }) => (isPod ? object : []));
    const [oldest] = stores.toSorted((a, b) => a.createdAt.localeCompare(b.createdAt));
    // One that has never had storage is as young as its workload.
    const storage = oldest ?? (group.some(({ expectsPods }) => expectsPods) ? undefined : group[0]!.object);
    return { workload, onClaims, storage };
  });
}

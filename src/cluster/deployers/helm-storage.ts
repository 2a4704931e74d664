/** Reads the Secrets, or ConfigMaps, in which Helm keeps the revisions of its releases. Each is unpacked once. */
import type { Digester } from '../../rules/job/inputs.js';
import type { DataObject } from '../../rules/job/job.js';
import { find, visit, type KubeApi, type Resource } from '../client/api.js';
import { CONFIG_MAPS, SECRETS } from '../client/resources.js';
import { summarize, type HelmRevision } from './helm-record.js';

/** After Helm's storage drivers. */
export const DRIVERS = [SECRETS, CONFIG_MAPS];

/** What a list shows of a revision, without its content. */
export interface RevisionHead {
  resource: Resource;
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  release: string;
  number: number;
  status: string;
  createdMs: number;
}

export interface HelmStorage {
  /** Newest first. Without `release`, of every release. */
  list(resource: Resource, namespace: string, release?: string): Promise<RevisionHead[]>;
  /** Undefined for one that is gone, damaged or too large. Only with `current` is each hook's `lastRun` up to date. */
  read(head: RevisionHead, current?: boolean): Promise<HelmRevision | undefined>;
}

export const isUnderWay = ({ status }: Pick<RevisionHead, 'status'>): boolean => /^(pending|uninstalling)/.test(status);

/** The newest revision of each release. */
export const latestOfEach = (heads: readonly RevisionHead[]): RevisionHead[] => [
  ...new Map(heads.toReversed().map((head) => [head.release, head])).values(),
];

/** In the unit of `HelmRevision.size`: some 10 MiB of memory. */
const MAX_CACHED_SIZE = 2_000_000;
const ENTRY_SIZE = 1000;

interface Cached {
  resourceVersion: string;
  revision: Promise<HelmRevision | undefined>;
  size: number;
}

/** `hookKinds` are the kinds of hook whose manifests are kept. */
export function createHelmStorage(
  api: KubeApi,
  digester: () => Digester | undefined,
  hookKinds = ['Job'],
): HelmStorage {
  /** Least recently used first. */
  const cache = new Map<string, Cached>();

  async function unpack({ resource, namespace, name, uid }: RevisionHead): Promise<HelmRevision | undefined> {
    const object = await find<DataObject>(api, { resource, namespace, name });
    const stored = object?.metadata.uid === uid ? object.data?.release : undefined;
    if (stored === undefined) return undefined;
    const text = resource === SECRETS ? Buffer.from(stored, 'base64').toString() : stored;
    return summarize(Buffer.from(text, 'base64'), digester(), hookKinds);
  }

  function trim(): void {
    let size = [...cache.values()].reduce((sum, entry) => sum + entry.size, 0);
    for (const [key, entry] of cache) {
      if (size <= MAX_CACHED_SIZE) return;
      cache.delete(key);
      size -= entry.size;
    }
  }

  return {
    async list(resource, namespace, release) {
      if (release !== undefined && !/^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$/.test(release)) return [];
      const heads: RevisionHead[] = [];
      const labelSelector = release === undefined ? 'owner=helm' : `owner=helm,name=${release}`;
      await visit(api, { resource, namespace, labelSelector, metadataOnly: true }, ({ metadata }) => {
        const { name = '', uid = '', resourceVersion = '', labels = {}, creationTimestamp = '' } = metadata;
        const facts = { release: labels.name ?? '', number: Number(labels.version), status: labels.status ?? '' };
        if (facts.number > 0)
          heads.push({
            resource,
            namespace,
            name,
            uid,
            resourceVersion,
            ...facts,
            createdMs: Date.parse(creationTimestamp),
          });
      });
      return heads.sort((a, b) => b.number - a.number);
    },
    async read(head, current = false) {
      const { uid, resourceVersion } = head;
      const key = `${uid}/${digester()?.keyId}`;
      const kept = cache.get(key);
      const isFresh = kept && (!current || kept.resourceVersion === resourceVersion);
      const entry = isFresh ? kept : { resourceVersion, revision: unpack(head), size: ENTRY_SIZE };
      cache.delete(key);
      cache.set(key, entry);
      try {
        const revision = await entry.revision;
        entry.size = ENTRY_SIZE + (revision?.size ?? 0);
        if (!isFresh) trim();
        return revision;
      } catch (error) {
        cache.delete(key);
        throw error;
      }
    },
  };
}

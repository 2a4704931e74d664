/** The latest revision of each Helm release in a namespace. Most hooks are deleted when they succeed, but it still has them. */
import type { Job, KubeObject } from '../../rules/job/job.js';
import { show } from '../../rules/job/text.js';
import { tolerating, type KubeApi } from '../client/api.js';
import { jobOf, type HelmRevision } from './helm-record.js';
import { createHelmStorage, DRIVERS, isUnderWay, latestOfEach } from './helm-storage.js';

export interface ReleaseHooks {
  release: string;
  revision: number;
  /** When that revision began, to the second. */
  createdMs: number;
  /** Helm is at work on it. */
  isBusy: boolean;
  record?: HelmRevision;
  /** Its hooks that are Jobs of this namespace, and those that are bindings. */
  jobs: Job[];
  bindings: KubeObject[];
}

const BINDING_KINDS = ['RoleBinding', 'ClusterRoleBinding'];

/** `unread` says what is missing from them. */
export async function readReleaseHooks(
  api: KubeApi,
  namespace: string,
  drivers = DRIVERS,
): Promise<{ releases: ReleaseHooks[]; unread: string[] }> {
  const storage = createHelmStorage(api, () => undefined, ['Job', ...BINDING_KINDS]);
  const releases: ReleaseHooks[] = [];
  const unread: string[] = [];
  for (const driver of drivers) {
    const heads = await tolerating([403], storage.list(driver, namespace));
    if (!heads) unread.push(`you may not list ${driver.kind}s, where Helm can store its releases`);
    for (const head of latestOfEach(heads ?? []).filter(({ status }) => status !== 'uninstalled')) {
      const { release, number: revision, createdMs } = head;
      const record = await tolerating([403], storage.read(head));
      if (!record) unread.push(`the release Secret of ${show(release)} cannot be read`);
      const hooks = record?.hooks ?? [];
      const jobs = hooks
        .flatMap((hook) => jobOf(hook) ?? [])
        .filter(({ metadata }) => (metadata.namespace || namespace) === namespace);
      const bindings = hooks.flatMap(({ kind, object }) => (object && BINDING_KINDS.includes(kind) ? object : []));
      releases.push({ release, revision, createdMs, isBusy: isUnderWay(head), record, jobs, bindings });
    }
  }
  return { releases, unread };
}

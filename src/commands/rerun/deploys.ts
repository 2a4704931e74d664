/** Helm writes a release Secret before it touches any Job, so a change in those Secrets announces a deploy. */
import { list, tolerating } from '../../cluster/client/api.js';
import { readReleaseHooks } from '../../cluster/deployers/helm-releases.js';
import type { KubeObject } from '../../rules/job/job.js';
import { HELM_RELEASE } from '../../rules/job/names.js';
import type { Cluster } from '../shared/connect.js';
import type { RerunSource } from './source.js';

/** Resolves to the name of the Job's release if Helm has changed that release, and otherwise to undefined. */
export type FindDeploy = (source: RerunSource) => Promise<string | undefined>;

const lackingFrom = (others: KubeObject[], secrets: KubeObject[]): KubeObject[] => {
  const versions = new Set(others.map(({ metadata }) => metadata.resourceVersion));
  return secrets.filter(({ metadata }) => !versions.has(metadata.resourceVersion));
};

/** Notices the deploys that begin from now on. Where there is none, asking takes one small read. */
export async function noticeDeploys({ api, namespace, helmStorage }: Cluster): Promise<FindDeploy> {
  const options = { resource: helmStorage, namespace, labelSelector: 'owner=helm,status!=superseded' };
  const read = async (): Promise<KubeObject[]> =>
    (await tolerating([403], list(api, { ...options, metadataOnly: true }))) ?? [];
  const before = await read();
  return async ({ job, plan }) => {
    if (plan.origin.sender !== 'helm') return undefined;
    const now = await read();
    const changed = [...lackingFrom(before, now), ...lackingFrom(now, before)].map((of) => of.metadata.labels?.name);
    if (changed.length === 0) return undefined;
    const { name, annotations } = job.metadata;
    if (annotations?.[HELM_RELEASE]) return changed.find((release) => release === annotations[HELM_RELEASE]);
    // A hook does not name its release.
    const { releases } = await readReleaseHooks(api, namespace, [helmStorage]);
    const owners = releases.filter(({ jobs }) => jobs.some(({ metadata }) => metadata.name === name));
    return changed.find((release) => owners.length === 0 || owners.some((owner) => owner.release === release));
  };
}

/** When jobgate last could not see a namespace. A run from before then may have been followed by one that it missed. */
import type { DataObject } from '../../rules/job/job.js';
import { find, type KubeApi } from '../client/api.js';
import { CONFIG_MAPS } from '../client/resources.js';

export const GAPS_CONFIG_MAP = 'jobgate-sight';
/** Beside the names of namespaces, none of which can have a dot. */
export const EVERYWHERE = 'all.namespaces';

/** Timestamps by namespace. */
export type Gaps = ReadonlyMap<string, string>;

export const gapsIn = (map: DataObject | undefined): Gaps => new Map(Object.entries(map?.data ?? {}));

export function findGapsConfigMap(api: KubeApi, ownNamespace: string): Promise<DataObject | undefined> {
  return find(api, { resource: CONFIG_MAPS, namespace: ownNamespace, name: GAPS_CONFIG_MAP });
}

export function unseenUntil(gaps: Gaps, namespace: string): string | undefined {
  return [gaps.get(namespace), gaps.get(EVERYWHERE)]
    .filter((time) => time !== undefined)
    .sort()
    .at(-1);
}

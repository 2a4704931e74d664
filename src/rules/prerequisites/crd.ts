import type { V1CustomResourceDefinition } from '@kubernetes/client-node';
import type { KubeObject, Raw } from '../job/job.js';
import { resource } from '../job/resource.js';
import { isType, type PrerequisiteKind, type UnreadyState } from './kind.js';

export type Crd = KubeObject & Raw<V1CustomResourceDefinition>;

export const CRDS = resource('/apis/apiextensions.k8s.io/v1', 'CustomResourceDefinition');

export function crdFault(found: Crd | undefined): UnreadyState | undefined {
  if (!found) return 'NotFound';
  if (found.metadata.deletionTimestamp) return 'BeingDeleted';
  const established = found.status?.conditions?.some(({ type, status }) => type === 'Established' && status === 'True');
  return established ? undefined : 'NotEstablished';
}

/** The state may be exact, because discovery tells every user this much. */
export const crd: PrerequisiteKind = {
  accepts: isType,
  async check({ name }, reads) {
    const target = { resource: CRDS, name };
    const state = crdFault(await reads.get<Crd>(target));
    return state && { state, triggers: [target] };
  },
};

import type { V1DaemonSet } from '@kubernetes/client-node';
import type { KubeObject, Raw } from '../job/job.js';
import { resource } from '../job/resource.js';
import { inObject, isObserved } from './kind.js';

const KIND = resource('/apis/apps/v1', 'DaemonSet');

/** As `kubectl rollout status` judges it. That has no answer for `OnDelete`, where available pods are all there is to ask. */
export const daemonSetRolledOut = inObject<KubeObject & Raw<V1DaemonSet>>(KIND, (set) => {
  const {
    observedGeneration,
    desiredNumberScheduled: wanted = 0,
    updatedNumberScheduled: updated = 0,
    numberAvailable = 0,
  } = set.status ?? {};
  if (!isObserved(set, observedGeneration)) return 'its rollout has not begun';
  if (set.spec?.updateStrategy?.type !== 'OnDelete' && updated < wanted)
    return `${updated} of ${wanted} pods are updated`;
  return numberAvailable < wanted ? `${numberAvailable} of ${wanted} pods are available` : undefined;
});

import type { V1StatefulSet } from '@kubernetes/client-node';
import type { KubeObject, Raw } from '../job/job.js';
import { resource } from '../job/resource.js';
import { inObject, isObserved } from './kind.js';

const KIND = resource('/apis/apps/v1', 'StatefulSet');

/** As `kubectl rollout status` judges it. That has no answer for `OnDelete`, where ready replicas are all there is to ask. */
export const statefulSetRolledOut = inObject<KubeObject & Raw<V1StatefulSet>>(KIND, (set) => {
  const {
    observedGeneration,
    readyReplicas = 0,
    updatedReplicas = 0,
    currentRevision,
    updateRevision,
  } = set.status ?? {};
  const { replicas = 0, updateStrategy: { type, rollingUpdate } = {} } = set.spec ?? {};
  if (!observedGeneration || !isObserved(set, observedGeneration)) return 'its rollout has not begun';
  if (readyReplicas < replicas) return `${readyReplicas} of ${replicas} replicas are ready`;
  if (type === 'OnDelete') return undefined;
  if (!rollingUpdate)
    return updateRevision === currentRevision ? undefined : `${updatedReplicas} of ${replicas} replicas are updated`;
  const wanted = replicas - (rollingUpdate.partition ?? replicas);
  return updatedReplicas < wanted ? `${updatedReplicas} of ${wanted} replicas are updated` : undefined;
});

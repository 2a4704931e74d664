import type { V1Deployment } from '@kubernetes/client-node';
import type { KubeObject, Raw } from '../job/job.js';
import { resource } from '../job/resource.js';
import { inObject, isObserved } from './kind.js';

const KIND = resource('/apis/apps/v1', 'Deployment');

/** As `kubectl rollout status` judges it. */
export const deploymentRolledOut = inObject<KubeObject & Raw<V1Deployment>>(KIND, (deployment) => {
  const {
    observedGeneration,
    replicas = 0,
    updatedReplicas = 0,
    availableReplicas = 0,
    conditions,
  } = deployment.status ?? {};
  const wanted = deployment.spec?.replicas ?? 0;
  if (!isObserved(deployment, observedGeneration)) return 'its rollout has not begun';
  if (conditions?.some(({ type, reason }) => type === 'Progressing' && reason === 'ProgressDeadlineExceeded'))
    return 'its rollout is past its deadline';
  if (updatedReplicas < wanted) return `${updatedReplicas} of ${wanted} replicas are updated`;
  if (replicas > updatedReplicas) return `${replicas - updatedReplicas} old replicas are left`;
  return availableReplicas < updatedReplicas
    ? `${availableReplicas} of ${updatedReplicas} replicas are available`
    : undefined;
});

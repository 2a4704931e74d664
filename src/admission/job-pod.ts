/** Almost no program writes a termination message, so the kubelet is asked to use the end of the log instead. */
import type { PatchOperation } from '../rules/edits/json-patch.js';
import { controllerOf } from '../rules/job/job.js';
import type { ClusterGate } from './gate.js';
import type { PodReview } from './review.js';

const POLICY = 'FallbackToLogsOnError';
/** Within the time that the webhooks for pods have. */
const MAX_LOOKUP_MS = 1500;

/** The same answer may have to gate the pod, and must not be lost for the sake of its output. */
function orFalse(lookup: Promise<boolean>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(false), MAX_LOOKUP_MS);
    void lookup.then(resolve, () => resolve(false)).finally(() => clearTimeout(timer));
  });
}

/** The pod is changed and not its Job, whose template is immutable and is compared with its manifest. */
export async function outputPatch(cluster: ClusterGate, { namespace, pod }: PodReview): Promise<PatchOperation[]> {
  const owner = controllerOf(pod);
  if (owner?.kind !== 'Job' || !(await orFalse(cluster.keepsOutputOf({ namespace, ...owner })))) return [];
  return (['initContainers', 'containers'] as const).flatMap((list) =>
    (pod.spec?.[list] ?? []).map((_, index) => ({
      op: 'add' as const,
      path: `/spec/${list}/${index}/terminationMessagePolicy`,
      value: POLICY,
    })),
  );
}

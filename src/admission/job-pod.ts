/** Almost no program writes a termination message, so the kubelet is asked to use the end of the log instead. */
import type { PatchOperation } from '../rules/edits/json-patch.js';
import { controllerOf } from '../rules/job/job.js';
import { within } from '../runtime/within.js';
import type { ClusterGate } from './gate.js';
import type { PodReview } from './review.js';

const POLICY = 'FallbackToLogsOnError';
/** Within the time that the webhooks for pods have. */
const MAX_LOOKUP_MS = 1500;

/** The pod is changed and not its Job, whose template is immutable and is compared with its manifest. */
export async function outputPatch(cluster: ClusterGate, { namespace, pod }: PodReview): Promise<PatchOperation[]> {
  const owner = controllerOf(pod);
  if (owner?.kind !== 'Job') return [];
  // The same answer may have to gate the pod, and must not be lost for the sake of its output.
  const lookup = within(MAX_LOOKUP_MS, 'the Job was not found in time', cluster.keepsOutputOf({ namespace, ...owner }));
  if (!(await lookup.catch(() => false))) return [];
  return (['initContainers', 'containers'] as const).flatMap((list) =>
    (pod.spec?.[list] ?? []).map((_, index) => ({
      op: 'add' as const,
      path: `/spec/${list}/${index}/terminationMessagePolicy`,
      value: POLICY,
    })),
  );
}

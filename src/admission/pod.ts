/** Gates a new pod, from memory alone. Whether its prerequisites are ready is for the controller to find out. */
import { POD_GATE, WAIT_LABEL } from '../rules/job/names.js';
import { gateIndexOf, podWaitsIn } from '../rules/pods/pod.js';
import type { ClusterGate } from './gate.js';
import { ALLOW, type Answer } from './response.js';
import type { PodReview } from './review.js';

const GATES = '/spec/schedulingGates';
const ALREADY_PLACED = `the label ${WAIT_LABEL} has no effect on a pod that sets nodeName. Use a nodeSelector instead`;

export function gateNewPod(cluster: ClusterGate, { namespace, pod }: PodReview): Answer {
  const { prerequisites, problem } = podWaitsIn(pod);
  if (problem) return { allowed: true, warnings: [problem] };
  if (prerequisites.length === 0) return ALLOW;
  const index = gateIndexOf(pod);
  // The API server refuses a pod that has both a node and a gate. Another webhook may have given it the node since.
  if (pod.spec?.nodeName) {
    const patch = index === undefined ? undefined : [{ op: 'remove' as const, path: `${GATES}/${index}` }];
    return { allowed: true, warnings: [ALREADY_PLACED], patch };
  }
  if (index !== undefined || cluster.hasSiblingPastGate(namespace, pod)) return ALLOW;
  cluster.expectGatedPod();
  const value = [...(pod.spec?.schedulingGates ?? []), { name: POD_GATE }];
  return { allowed: true, patch: [{ op: 'add', path: GATES, value }] };
}

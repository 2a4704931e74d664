/** Gates a new pod, from memory alone. Whether its prerequisites are ready is for the controller to find out. */
import { POD_GATE, REVISION_LABEL, WAIT_LABEL } from '../rules/job/names.js';
import { gateIndexOf, podWaitsIn } from '../rules/pods/pod.js';
import { revisionOf, templateDigestOf } from '../rules/pods/revision.js';
import type { ClusterGate } from './gate.js';
import type { Answer } from './response.js';
import type { PodReview } from './review.js';

const ALREADY_PLACED = `a pod that sets nodeName cannot wait, as the label ${WAIT_LABEL} asks. Use a nodeSelector instead`;

export function gateNewPod(cluster: ClusterGate, { namespace, pod }: PodReview): Answer {
  const template = templateDigestOf(pod);
  // The label also tells the policy jobgate-pods-while-down that jobgate has answered.
  const label = { op: 'add', path: `/metadata/labels/${REVISION_LABEL.replace('/', '~1')}`, value: template } as const;
  const { prerequisites, problem, isInvalid } = podWaitsIn(pod);
  const admitted: Answer = { allowed: true, patch: [label], warnings: problem ? [problem] : undefined };
  const revision = revisionOf(pod, template);
  if (prerequisites.length === 0 && !isInvalid) return admitted;
  if (revision && cluster.isLetThrough(namespace, revision)) return admitted;
  // A controller shows nobody a warning, but it reports a refusal in its status and its Events.
  if (isInvalid || pod.spec?.nodeName) return { allowed: false, code: 400, message: `${problem ?? ALREADY_PLACED}.` };
  if (gateIndexOf(pod) !== undefined) return admitted;
  cluster.expectGatedPod();
  const value = [...(pod.spec?.schedulingGates ?? []), { name: POD_GATE }];
  return { allowed: true, patch: [label, { op: 'add', path: '/spec/schedulingGates', value }] };
}

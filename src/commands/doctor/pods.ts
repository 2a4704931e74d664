/** Checks of the pods that jobgate has gated. */
import { listGatedPods } from '../../cluster/client/pods.js';
import { WAIT_FOR_ANNOTATION } from '../../rules/job/names.js';
import { listOf } from '../../rules/job/text.js';
import type { StoredPod } from '../../rules/pods/pod.js';
import { revisionOf } from '../../rules/pods/revision.js';
import { createChains, drawChain, linksIn } from '../shared/chain.js';
import { formatDuration } from '../shared/duration.js';
import { findMode } from '../shared/installation.js';
import { failed, inspectServer, orOk, warning, type Diagnostic, type Finding, type Subject } from './check.js';

/** Several times what a replica takes to come on duty. */
const STUCK_MS = 60_000;
/** A Deployment's default progress deadline. */
const LONG_MS = 600_000;

async function findingsOn(subject: Subject, pod: StoredPod): Promise<Finding[]> {
  const { api, ownNamespace } = subject;
  const { namespace, name, creationTimestamp } = pod.metadata;
  const gatedMs = subject.nowMs - Date.parse(creationTimestamp);
  const isEnforced = ['enforce', 'unknown'].includes(await findMode(api, namespace, ownNamespace));
  const chain = isEnforced ? await (await createChains(api, namespace, ownNamespace)).ofPod(pod) : [];
  const since = `pod ${namespace}/${name} has been gated for ${formatDuration(gatedMs)}`;
  if (chain.length === 0) {
    const release = `kubectl patch pod ${name} -n ${namespace} -p '{"spec":{"schedulingGates":[{"name":"jobgate.dev/wait","$patch":"delete"}]}}'`;
    const remedy = `${inspectServer(subject)}. To let the pod go: ${release}`;
    return gatedMs < STUCK_MS ? [] : [failed(`${since}, and has nothing to wait for`, remedy)];
  }
  const waiting = `${since}, waiting for ${listOf(drawChain(chain.map((link) => ({ ...link, waitsFor: [] }))))}`;
  const explain = `jobgate explain pod/${name} -n ${namespace}`;
  const links = linksIn(chain);
  if (links.some(({ cycle }) => cycle))
    return [failed(`${waiting}, in a cycle`, `Take one of the waits out of ${WAIT_FOR_ANNOTATION}: ${explain}`)];
  const isTroubled = gatedMs >= LONG_MS || links.some(({ cause }) => cause === 'Failed');
  return isTroubled ? [warning(waiting, `Fix what it waits for, or roll back: ${explain}`)] : [];
}

export const checkPods: Diagnostic = async (subject) => {
  const gated = await listGatedPods(subject.api, subject.namespace);
  // The pods of a revision wait for the same things, so the oldest speaks for them.
  const newestFirst = gated.toSorted((a, b) =>
    b.metadata.creationTimestamp.localeCompare(a.metadata.creationTimestamp),
  );
  const speakers = new Map(newestFirst.map((pod) => [revisionOf(pod)?.key ?? pod.metadata.uid, pod]));
  const problems: Finding[] = [];
  for (const pod of speakers.values()) problems.push(...(await findingsOn(subject, pod)));
  return orOk(problems, gated.length > 0 ? `${gated.length} gated, and none stuck` : 'no pod is gated');
};

/** The steps of workloads whose pods wait behind jobgate's gate, or have done so. */
import { find } from '../../cluster/client/api.js';
import { CONTEXT_RESOURCES } from '../../cluster/client/resources.js';
import { DEPLOYERS } from '../../rules/deployers/deployers.js';
import { imagesOf, parseImage } from '../../rules/job/image.js';
import type { KubeObject } from '../../rules/job/job.js';
import { isGated, isLive, workloadOf, type StoredPod } from '../../rules/pods/pod.js';
import type { PodWithStatus } from '../../rules/runs/attempts.js';
import { linksIn, type Link } from '../shared/chain.js';
import type { Found, Reading, Step } from './report.js';

export type LabelledPod = StoredPod & PodWithStatus;

const KINDS = [CONTEXT_RESOURCES.Deployment, CONTEXT_RESOURCES.StatefulSet, CONTEXT_RESOURCES.DaemonSet];

/** `subject` is what `jobgate explain` takes. `otherwise` is for a wait that has no prerequisite behind it. */
export function waitingFor(
  chain: readonly Link[],
  subject: string,
  namespace: string,
  otherwise = 'waiting for jobgate to let it start',
): Pick<Step, 'state' | 'cause' | 'next'> {
  const links = linksIn(chain);
  const isCycle = links.some(({ cycle }) => cycle);
  const awaited = chain.map(({ prerequisite, state }) => `${prerequisite} (${state})`).join(', ');
  return {
    state: isCycle || links.some(({ cause }) => cause === 'Failed') ? 'Blocked' : 'Waiting',
    cause: awaited ? `waiting for ${awaited}${isCycle ? ', in a cycle' : ''}` : otherwise,
    next: { remedy: 'To see the whole chain', command: `jobgate explain ${subject} -n ${namespace}` },
  };
}

const releaseMarkedOn = (object: KubeObject, kind: string): string | undefined =>
  Object.values(DEPLOYERS)
    .map(({ releases }) => releases?.of(object, kind))
    .find(Boolean);

async function releaseOfWorkload(
  { api, namespace }: Reading,
  workload: string,
  pod: LabelledPod,
): Promise<string | undefined> {
  const [kind, name = ''] = workload.split('/');
  const resource = KINDS.find((one) => one.kind.toLowerCase() === kind);
  const object = resource && (await find<KubeObject>(api, { resource, namespace, name, metadataOnly: true }));
  return object ? releaseMarkedOn(object, resource.kind) : releaseMarkedOn(pod, 'Pod');
}

const conditionOf = ({ status }: PodWithStatus, wanted: string): { lastTransitionTime?: string } | undefined =>
  status?.conditions?.find(({ type, status: is }) => type === wanted && is === 'True');

async function stepOfWorkload(reading: Reading, name: string, pods: LabelledPod[]): Promise<Found> {
  const byAge = pods.toSorted((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
  const gated = byAge.findLast(isGated);
  const pod = gated ?? byAge.at(-1)!;
  const { labels, creationTimestamp: createdAt } = pod.metadata;
  const version = labels?.['app.kubernetes.io/version'] ?? parseImage(imagesOf(pod)[0] ?? '').tag;
  const step = { name, series: name, version, createdAt, release: await releaseOfWorkload(reading, name, pod) };
  const ready = `${pods.filter((one) => conditionOf(one, 'Ready')).length} of ${pods.length} pods are ready`;
  if (!gated) {
    const startedAt = conditionOf(pod, 'PodScheduled')?.lastTransitionTime ?? createdAt;
    return { ...step, state: 'Started', startedAt, finishedAt: startedAt, cause: ready };
  }
  const chain = await (await reading.chains()).ofPod(gated);
  const wait = waitingFor(chain, `pod/${gated.metadata.name}`, reading.namespace);
  return { ...step, ...wait, cause: `${wait.cause}; ${ready}` };
}

/** A Job's own step tells of its pods. */
export async function stepsOfWorkloads(reading: Reading, pods: readonly LabelledPod[]): Promise<Found[]> {
  const live = pods.filter(isLive);
  const names = [...new Set(live.map(workloadOf))].filter((name) => !name.startsWith('job/'));
  const steps: Found[] = [];
  for (const name of names)
    steps.push(
      await stepOfWorkload(
        reading,
        name,
        live.filter((pod) => workloadOf(pod) === name),
      ),
    );
  return steps;
}

import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Json } from './client.js';
import { eventually } from './eventually.js';

export type Outcome = 'succeed' | 'fail';
/**
 * What a pod does. A function is called once for each pod, which runs until the function has answered. Under the
 * scheduler, a pod that always restarts never ends: it becomes Ready instead.
 */
export type PodBehaviour = Outcome | 'run' | ((pod: Json) => Outcome | 'run' | Promise<Outcome | 'run'>);

export type Kubelet = ReturnType<typeof startKubelet>;

/** Some tests stop jobgate, or block its writes. */
const RECORD_WAIT_MS = 5000;

const jobNameOf = (pod: Json) => pod.metadata.ownerReferences?.find((owner: Json) => owner.kind === 'Job')?.name;
const isFinished = (pod: Json) => ['Succeeded', 'Failed'].includes(pod.status.phase);

function statusFor(pod: Json, step: Outcome | 'run', startedAt: string | undefined) {
  // It was deleted before any container started.
  if (!startedAt) return { phase: 'Failed' };
  const now = new Date().toISOString();
  const log = step === 'fail' ? pod.metadata.annotations?.['example.test/log'] : undefined;
  const terminated = {
    reason: step === 'fail' ? 'Error' : 'Completed',
    exitCode: step === 'fail' ? 1 : 0,
    startedAt,
    finishedAt: now,
  };
  // No container here writes a termination message, so there is one only where the kubelet is asked to use the log.
  const messageOf = (container: Json) =>
    container.terminationMessagePolicy === 'FallbackToLogsOnError' ? log : undefined;
  const stateOf = (container: Json) =>
    step === 'run' ? { running: { startedAt } } : { terminated: { ...terminated, message: messageOf(container) } };
  return {
    phase: { run: 'Running', succeed: 'Succeeded', fail: 'Failed' }[step],
    containerStatuses: pod.spec.containers.map((one: Json) => ({
      name: one.name,
      image: one.image,
      state: stateOf(one),
    })),
  };
}

/** Stands in for the nodes: moves pods to their end, and remembers every pod that it ever saw. */
export function startKubelet(api: Client, { scheduled = false } = {}) {
  const stopping = new AbortController();
  const seen = new Map<string, Json>();
  /** When each pod was started. */
  const started = new Map<string, string>();
  const settled = new Set<string>();
  const behaviours = new Map<string, PodBehaviour>();
  const endingAtOnce = new Set<string>();

  async function report(pod: Json, step: Outcome | 'run', more: object = {}) {
    const { name, namespace, uid } = pod.metadata;
    if (settled.has(uid)) return;
    if (step !== 'run') settled.add(uid);
    const patch = { metadata: { uid }, status: { ...statusFor(pod, step, started.get(uid)), ...more } };
    // Retried, because the API server may be restarting.
    await eventually(
      () =>
        api.patch('Pod', name, patch, { namespace, subresource: 'status' }).catch((error) => {
          if (!stopping.signal.aborted && ![404, 409].includes(error.status)) throw error;
        }),
      { timeoutMs: 120_000, intervalMs: 250 },
    );
  }

  /** Most real pods take long enough for jobgate to record its start, without which the run has no context. */
  async function end(pod: Json, outcome: Outcome) {
    const name = jobNameOf(pod);
    async function isRecorded() {
      const { annotations = {} } = (await api.find('Job', name, { namespace: pod.metadata.namespace }))?.metadata ?? {};
      return !('jobgate.dev/stamp' in annotations) || 'jobgate.dev/record' in annotations;
    }
    const waits = name && !endingAtOnce.has(pod.metadata.namespace);
    if (waits) await eventually(isRecorded, { timeoutMs: RECORD_WAIT_MS }).catch(() => undefined);
    await report(pod, outcome);
  }

  async function serve(pod: Json, behaviour: PodBehaviour) {
    await report(pod, 'run');
    if (typeof behaviour === 'function') await behaviour(pod);
    const ready = { type: 'Ready', status: 'True', lastTransitionTime: new Date().toISOString() };
    await report(pod, 'run', { conditions: [ready] });
  }

  /** A pod that has a node stays until that node confirms its end. */
  async function confirmDeletion({ metadata: { namespace, name, uid } }: Json) {
    const options = { gracePeriodSeconds: 0, preconditions: { uid } };
    await api.request('DELETE', `/api/v1/namespaces/${namespace}/pods/${name}`, options).catch((error) => {
      if (!stopping.signal.aborted && ![404, 409].includes(error.status)) throw error;
    });
  }

  async function start(pod: Json) {
    started.set(pod.metadata.uid, new Date().toISOString());
    const behaviour = behaviours.get(pod.metadata.namespace) ?? 'succeed';
    if (scheduled && pod.spec.restartPolicy === 'Always') return serve(pod, behaviour);
    if (behaviour === 'run') return report(pod, 'run');
    if (typeof behaviour !== 'function') return end(pod, behaviour);
    await report(pod, 'run');
    const step = await behaviour(pod);
    if (step !== 'run') await report(pod, step);
  }

  // A failure in here is left unhandled, which fails the test run.
  function observe(pod: Json) {
    const mayStart = scheduled ? pod.spec.nodeName : !pod.spec.schedulingGates;
    seen.set(pod.metadata.uid, pod);
    if (scheduled && pod.metadata.deletionGracePeriodSeconds > 0) void confirmDeletion(pod);
    if (isFinished(pod)) return;
    if (pod.metadata.deletionTimestamp) void report(pod, 'fail');
    else if (mayStart && !started.has(pod.metadata.uid)) void start(pod);
  }

  async function listAndWatch() {
    const { items, metadata } = await api.request('GET', '/api/v1/pods');
    items.forEach(observe);
    const path = `/api/v1/pods?watch=true&resourceVersion=${metadata.resourceVersion}`;
    for await (const line of createInterface(await api.open('GET', path, { signal: stopping.signal }))) {
      const { type, object } = JSON.parse(line);
      if (type === 'ERROR') return;
      observe(object);
    }
  }

  async function keepWatching() {
    while (!stopping.signal.aborted) await listAndWatch().catch(() => sleep(200));
  }
  void keepWatching();

  async function podsEver(namespace: string, job?: string | RegExp) {
    // The watch may be a moment behind.
    (await api.list('Pod', { namespace })).forEach(observe);
    const matches = (name = '') => (job instanceof RegExp ? job.test(name) : job === undefined || job === name);
    return [...seen.values()].filter((pod) => pod.metadata.namespace === namespace && matches(jobNameOf(pod)));
  }

  return {
    /** Oldest first, deleted ones included. */
    podsEver,
    /** Those that were started, in that order. */
    podsStarted: (namespace: string) =>
      [...started.keys()].map((uid) => seen.get(uid)).filter((pod) => pod.metadata.namespace === namespace),
    /** Applies to pods created from now on. */
    setBehaviour: (namespace: string, behaviour: PodBehaviour) => void behaviours.set(namespace, behaviour),
    /** Pods in this namespace no longer wait for jobgate's record of their start. */
    endAtOnce: (namespace: string) => void endingAtOnce.add(namespace),
    /** Waits until a pod is running, then ends all that are. */
    async finish(namespace: string, job?: string | RegExp, outcome: Outcome = 'succeed') {
      const pods = await eventually(async () => {
        const running = (await podsEver(namespace, job)).filter(
          (pod) => pod.status.phase === 'Running' && !settled.has(pod.metadata.uid),
        );
        if (running.length === 0) throw new Error(`No pod of ${job ?? 'any Job'} is running in ${namespace}`);
        return running;
      });
      await Promise.all(pods.map((pod) => end(pod, outcome)));
    },
    stop: () => stopping.abort(),
  };
}

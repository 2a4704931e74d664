import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Json } from './client.js';
import { eventually } from './eventually.js';

export type Outcome = 'succeed' | 'fail';
/**
 * What a pod does. A function is called once for each pod, which runs until the function has answered. A pod
 * that always restarts never ends: it becomes Ready instead.
 */
export type PodBehaviour = Outcome | 'run' | ((pod: Json) => Outcome | 'run' | Promise<Outcome | 'run'>);

export type Kubelet = ReturnType<typeof startKubelet>;

/** Some tests stop jobgate, or block its writes. */
const RECORD_WAIT_MS = 5000;
/** Until a failed container starts again, or a missing Secret is looked for again. */
const RETRY_MS = 250;

const jobNameOf = (pod: Json) => pod.metadata.ownerReferences?.find((owner: Json) => owner.kind === 'Job')?.name;
const isFinished = (pod: Json) => ['Succeeded', 'Failed'].includes(pod.status.phase);

/** The latest start of a pod's containers, and how they ended before it. */
interface Start {
  startedAt: string;
  restartCount: number;
  last?: (container: Json) => object;
}

function endOf(pod: Json, outcome: Outcome, { startedAt }: Start) {
  const finishedAt = new Date().toISOString();
  const [reason, exitCode] = outcome === 'fail' ? ['Error', 1] : ['Completed', 0];
  const log = outcome === 'fail' ? pod.metadata.annotations?.['example.test/log'] : undefined;
  // No container here writes a termination message, so there is one only where the kubelet is asked to use the log.
  return ({ terminationMessagePolicy }: Json) => {
    const message = terminationMessagePolicy === 'FallbackToLogsOnError' ? log : undefined;
    return { terminated: { reason, exitCode, startedAt, finishedAt, message } };
  };
}

const statusOf = (pod: Json, phase: string, stateOf: (container: Json) => object, start?: Start) => ({
  phase,
  containerStatuses: pod.spec.containers.map((one: Json) => ({
    name: one.name,
    image: one.image,
    state: stateOf(one),
    lastState: start?.last?.(one),
    restartCount: start?.restartCount,
  })),
});

/** The Secrets and ConfigMaps without which a pod cannot start. Those of its volumes come first. */
function needsOf({ spec }: Json) {
  const containers = [...(spec.initContainers ?? []), ...spec.containers];
  const sources = (spec.volumes ?? []).flatMap((volume: Json) => volume.projected?.sources ?? volume);
  const need = (kind: 'Secret' | 'ConfigMap', ref: Json, isVolume = false) =>
    ref && !ref.optional ? [{ kind, name: ref.secretName ?? ref.name, isVolume }] : [];
  return [
    ...sources.flatMap(({ secret, configMap }: Json) => [
      ...need('Secret', secret, true),
      // The controller that publishes this one does not run here.
      ...need('ConfigMap', configMap?.name !== 'kube-root-ca.crt' && configMap, true),
    ]),
    ...containers
      .flatMap(({ env = [], envFrom = [] }) => [...env.map(({ valueFrom = {} }) => valueFrom), ...envFrom])
      .flatMap((from) => [
        ...need('Secret', from.secretRef ?? from.secretKeyRef),
        ...need('ConfigMap', from.configMapRef ?? from.configMapKeyRef),
      ]),
  ];
}

/**
 * Stands in for the nodes: moves pods to their end, and remembers every pod that it ever saw. Unless `scheduled`, it
 * also takes the scheduler's part.
 */
export function startKubelet(api: Client, { scheduled = false } = {}) {
  const stopping = new AbortController();
  const seen = new Map<string, Json>();
  /** The behaviour of each pod, as it was when the pod could first have started. */
  const claimed = new Map<string, PodBehaviour>();
  const admitted = new Set<string>();
  const started = new Map<string, Start>();
  const settled = new Set<string>();
  const behaviours = new Map<string, PodBehaviour>();
  const endingAtOnce = new Set<string>();

  const isOver = ({ metadata: { uid } }: Json) => stopping.signal.aborted || settled.has(uid);

  /** Retried, because the API server may be restarting. The pod, or its namespace, may be going. */
  async function patiently(call: () => Promise<unknown>) {
    const attempt = () =>
      call().catch((error) => {
        if (!stopping.signal.aborted && ![403, 404, 409].includes(error.status)) throw error;
      });
    await eventually(attempt, { timeoutMs: 120_000, intervalMs: 250 });
  }

  async function report(pod: Json, status: Json) {
    const { name, namespace, uid } = pod.metadata;
    if (settled.has(uid)) return;
    if (isFinished({ status })) settled.add(uid);
    await patiently(() => api.patch('Pod', name, { metadata: { uid }, status }, { namespace, subresource: 'status' }));
  }

  function reportRunning(pod: Json, more: object = {}) {
    const start = started.get(pod.metadata.uid)!;
    const running = { startedAt: start.startedAt };
    return report(pod, { ...statusOf(pod, 'Running', () => ({ running }), start), ...more });
  }

  function reportEnd(pod: Json, outcome: Outcome) {
    const start = started.get(pod.metadata.uid);
    const phase = outcome === 'fail' ? 'Failed' : 'Succeeded';
    return report(pod, start ? statusOf(pod, phase, endOf(pod, outcome, start), start) : { phase });
  }

  async function restart(pod: Json) {
    const start = started.get(pod.metadata.uid)!;
    const last = endOf(pod, 'fail', start);
    const waiting = { reason: 'CrashLoopBackOff' };
    await report(
      pod,
      statusOf(pod, 'Running', () => ({ waiting }), { ...start, last }),
    );
    await sleep(RETRY_MS);
    if (isOver(pod)) return;
    started.set(pod.metadata.uid, { startedAt: new Date().toISOString(), restartCount: start.restartCount + 1, last });
    await run(pod);
  }

  const exit = (pod: Json, outcome: Outcome): Promise<void> =>
    outcome === 'fail' && pod.spec.restartPolicy === 'OnFailure' ? restart(pod) : reportEnd(pod, outcome);

  /** Most real pods take long enough for jobgate to record its start, without which the run has no context. */
  async function end(pod: Json, outcome: Outcome) {
    const name = jobNameOf(pod);
    async function isRecorded() {
      const { annotations = {} } = (await api.find('Job', name, { namespace: pod.metadata.namespace }))?.metadata ?? {};
      return !('jobgate.dev/stamp' in annotations) || 'jobgate.dev/record' in annotations;
    }
    const waits = name && !endingAtOnce.has(pod.metadata.namespace);
    if (waits) await eventually(isRecorded, { timeoutMs: RECORD_WAIT_MS }).catch(() => undefined);
    await exit(pod, outcome);
  }

  async function serve(pod: Json, behaviour: PodBehaviour) {
    await reportRunning(pod);
    if (typeof behaviour === 'function') await behaviour(pod);
    const ready = { type: 'Ready', status: 'True', lastTransitionTime: new Date().toISOString() };
    await reportRunning(pod, { conditions: [ready] });
  }

  async function run(pod: Json) {
    const behaviour = claimed.get(pod.metadata.uid)!;
    if (pod.spec.restartPolicy === 'Always') return serve(pod, behaviour);
    if (behaviour === 'run') return reportRunning(pod);
    if (typeof behaviour !== 'function') return end(pod, behaviour);
    await reportRunning(pod);
    const step = await behaviour(pod);
    if (step !== 'run') await exit(pod, step);
  }

  async function start(pod: Json) {
    const { namespace, uid } = pod.metadata;
    for (const { kind, name, isVolume } of needsOf(pod)) {
      const message = `${kind.toLowerCase()} "${name}" not found`;
      const waiting = isVolume ? { reason: 'ContainerCreating' } : { reason: 'CreateContainerConfigError', message };
      const exists = () => api.find(kind, name, { namespace }).catch(() => undefined);
      if (await exists()) continue;
      await report(
        pod,
        statusOf(pod, 'Pending', () => ({ waiting })),
      );
      while (!isOver(pod) && !(await exists())) await sleep(RETRY_MS);
    }
    if (isOver(pod)) return;
    started.set(uid, { startedAt: new Date().toISOString(), restartCount: 0 });
    await run(pod);
  }

  function bind({ metadata: { namespace, name, uid } }: Json) {
    const binding = { apiVersion: 'v1', kind: 'Binding', metadata: { name, uid }, target: { name: 'node' } };
    return patiently(() => api.request('POST', `/api/v1/namespaces/${namespace}/pods/${name}/binding`, binding));
  }

  /** A pod that has a node stays until that node confirms its end. */
  async function stop(pod: Json) {
    const { namespace, name, uid, deletionGracePeriodSeconds } = pod.metadata;
    if (!isFinished(pod)) await reportEnd(pod, 'fail');
    const options = { gracePeriodSeconds: 0, preconditions: { uid } };
    if (deletionGracePeriodSeconds > 0)
      await patiently(() => api.request('DELETE', `/api/v1/namespaces/${namespace}/pods/${name}`, options));
  }

  // A failure in here is left unhandled, which fails the test run.
  function observe(pod: Json) {
    const { namespace, uid, deletionTimestamp } = pod.metadata;
    const { nodeName, schedulingGates } = pod.spec;
    seen.set(uid, pod);
    if (deletionTimestamp) return void stop(pod);
    if (isFinished(pod) || (!nodeName && (scheduled || schedulingGates))) return;
    if (!claimed.has(uid)) {
      claimed.set(uid, behaviours.get(namespace) ?? 'succeed');
      if (!nodeName) void bind(pod);
    }
    if (!nodeName || admitted.has(uid)) return;
    admitted.add(uid);
    void start(pod);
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
    /** Waits until a pod is running, then ends all that are, except those that always restart. */
    async finish(namespace: string, job?: string | RegExp, outcome: Outcome = 'succeed') {
      const pods = await eventually(async () => {
        const running = (await podsEver(namespace, job)).filter(
          ({ metadata, spec, status }) =>
            status.phase === 'Running' && spec.restartPolicy !== 'Always' && !settled.has(metadata.uid),
        );
        if (running.length === 0) throw new Error(`No pod of ${job ?? 'any Job'} is running in ${namespace}`);
        return running;
      });
      await Promise.all(pods.map((pod) => end(pod, outcome)));
    },
    stop: () => stopping.abort(),
  };
}

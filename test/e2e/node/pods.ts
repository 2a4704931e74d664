import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Json } from '../testbed/client.js';

/** Remembers the last state of every pod, also of those that are deleted. */
export function rememberPods(api: Client) {
  const stopping = new AbortController();
  const pods = new Map<string, Json>();

  function observe(pod: Json) {
    const known = pods.get(pod.metadata.uid);
    const isStale = known && Number(known.metadata.resourceVersion) > Number(pod.metadata.resourceVersion);
    if (!isStale) pods.set(pod.metadata.uid, pod);
  }

  /** A watch without a resource version begins with every pod that exists. */
  async function watch() {
    const response = await api.open('GET', '/api/v1/pods?watch=true', { signal: stopping.signal });
    for await (const line of createInterface(response)) {
      const { object } = JSON.parse(line);
      if (object.kind === 'Pod') observe(object);
    }
  }

  void (async () => {
    while (!stopping.signal.aborted) await watch().catch(() => sleep(200));
  })();

  return {
    /** Oldest first. */
    async podsEver(namespace: string, job?: string | RegExp) {
      // The watch may be a moment behind.
      (await api.list('Pod', { namespace })).forEach(observe);
      const matches = (name = '') => (job instanceof RegExp ? job.test(name) : job === undefined || job === name);
      return [...pods.values()].filter(
        ({ metadata }) => metadata.namespace === namespace && matches(metadata.labels?.['job-name']),
      );
    },
    stop: () => stopping.abort(),
  };
}

export const isReady = ({ status }: Json) =>
  status.conditions?.some((condition: Json) => condition.type === 'Ready' && condition.status === 'True') ?? false;

export const restartsOf = (pods: Json[]) =>
  pods.flatMap(({ status }) => status.containerStatuses ?? []).reduce((sum, { restartCount }) => sum + restartCount, 0);
